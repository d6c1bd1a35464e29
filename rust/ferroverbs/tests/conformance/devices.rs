use ferroverbs::*;

use crate::fixture::*;

#[test]
fn a_device_is_listed_and_opened_once_however_its_name_is_typed() {
    on_every_device(|device| {
        assert!(device_names().iter().any(|name| name == device.name()));
        assert_eq!(
            Context::open(&format!(" {}\n", device.name().to_uppercase())).unwrap(),
            device.context
        );
        assert_error(Context::open("mlx99"), ErrorKind::NoDevice, device.name());
    });
}

#[test]
fn a_device_describes_itself_and_its_ports() {
    on_every_device(|device| {
        let attributes = device.context.attributes();
        assert!(
            attributes.completion_vectors >= 1
                && attributes.max_elements >= 1
                && (attributes.max_initiator_depth >= 1)
                    == device.has(Capabilities::RELIABLE_CONNECTIONS)
        );
        let port = device.context.query_port(1).unwrap();
        assert_eq!(port.state, PortState::Active);
        assert_ne!(device.context.query_gid(1, 0).unwrap(), Gid::default());
        assert!(
            device.context.addresses().contains(&device.any_port())
                || !device.has(Capabilities::RELIABLE_CONNECTIONS)
        );
        let entry = device.context.query_gid_entry(1, 0).unwrap();
        let is_roce =
            port.link_layer == LinkLayer::Ethernet && attributes.transport == Transport::InfiniBand;
        assert_eq!(matches!(entry.kind, Some(GidType::RoceV1 | GidType::RoceV2)), is_roce);
        assert!(entry.interface.is_some() || !is_roce);
        assert_error(
            device.context.query_port(attributes.ports + 1),
            ErrorKind::InvalidArgument,
            "has ports 1 to",
        );
        assert_error(
            device.context.query_gid(1, port.gid_table_len),
            ErrorKind::InvalidArgument,
            "beyond",
        );
    });
}

#[test]
fn every_completion_vector_can_be_chosen_and_no_other() {
    on_every_device(|device| {
        let on = |vector| {
            let mut options = CompletionQueueOptions::new(10);
            options.vector = vector;
            device.context.create_completion_queue(options)
        };
        let vectors = device.context.attributes().completion_vectors;
        assert!((0..vectors).all(|vector| on(vector).unwrap().capacity() >= 10));
        assert_error(on(vectors), ErrorKind::InvalidArgument, "completion vector");
    });
}

/// On Soft-iWARP each takes one page, so together they try every offset in a mebibyte.
#[test]
fn many_small_queues_can_exist_at_once() {
    on_every_device(|device| {
        let create = |_| device.context.create_completion_queue(CompletionQueueOptions::new(1));
        let queues: Vec<_> = (0..256).map(create).collect();
        assert_eq!(queues.iter().position(Result::is_err), None);
    });
}

#[test]
fn parents_may_be_dropped_before_their_children() {
    on_every_device(|device| {
        let (mut client, server) = device.pair();
        let target = server.holding(b"alive", OPEN);
        drop((server.domain, server.completions, server.events));
        assert_eq!(
            client.run(SendRequest::read(client.blank(5, SINK), target.remote())).slices()[0]
                .to_vec(),
            b"alive"
        );
    });
}

#[test]
fn a_setting_that_makes_no_sense_is_named() {
    assert_error(settings::set("peer.timout", "1s"), ErrorKind::InvalidArgument, "peer.timeout");
}
