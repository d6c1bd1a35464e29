use ferroverbs::*;

use crate::fixture::*;

fn sharing<'a>(
    completions: &'a CompletionQueue,
    shared: &'a SharedReceiveQueue,
) -> QueuePairOptions<'a> {
    let mut options = QueuePairOptions::new(completions);
    options.shared_receive_queue = Some(shared);
    options
}

#[test]
fn queue_pairs_draw_from_one_queue_until_its_limit() {
    on_devices_with(Capabilities::SHARED_RECEIVE_QUEUE, |device| {
        let domain = device.context.create_protection_domain().unwrap();
        let shared = domain.create_shared_receive_queue(8, 1).unwrap();
        let mut queues = [device.queue(8), device.queue(8)];
        let mut connections =
            [0, 1].map(|index| device.connect_to(&domain, sharing(&queues[index], &shared)));
        for id in 0..6 {
            shared
                .post_receive(ReceiveRequest::new(holding(&domain, &[0; 8], LOCAL)).id(id))
                .unwrap();
        }
        shared.arm_limit(3).unwrap();
        assert_eq!(shared.query().unwrap().limit, 3);

        for id in 0..5 {
            let (client, _, queue_pair) = &mut connections[id % 2];
            client.run(SendRequest::send(client.holding(&[id as u8; 3], LOCAL)));
            let received = next(&mut queues[id % 2]);
            assert_eq!((received.id(), received.queue_pair()), (id as u64, queue_pair.number()));
            assert_eq!(payload(&received), [id as u8; 3]);
        }
        expect_async(device.context, shared.id(), AsyncEventKind::SharedQueueLimitReached);
        assert_eq!(
            connections[0].2.post_receive(ReceiveRequest::new([])).unwrap_err().reason,
            Refusal::SharedQueue
        );

        let shared = shared.close().unwrap_err();
        drop(connections);
        assert_eq!(shared.close().unwrap().len(), 1);
    });
}

#[test]
fn a_message_waits_for_the_shared_queue_to_be_refilled() {
    on_devices_with(
        Capabilities::RECEIVER_NOT_READY | Capabilities::SHARED_RECEIVE_QUEUE,
        |device| {
            let (domain, mut queue) =
                (device.context.create_protection_domain().unwrap(), device.queue(8));
            let shared = domain.create_shared_receive_queue(1, 1).unwrap();
            let (mut client, _id, _queue_pair) =
                device.connect_to(&domain, sharing(&queue, &shared));
            client.post(SendRequest::send([]));
            std::thread::sleep(MOMENT);
            shared.post_receive(ReceiveRequest::new([]).id(1)).unwrap();
            client.success();
            assert_eq!(next(&mut queue).id(), 1);
        },
    );
}

#[test]
fn a_shared_queue_has_limits_and_a_domain() {
    on_devices_with(Capabilities::SHARED_RECEIVE_QUEUE, |device| {
        let domain = device.context.create_protection_domain().unwrap();
        let shared = domain.create_shared_receive_queue(4, 1).unwrap();
        (0..shared.query().unwrap().depth)
            .for_each(|_| shared.post_receive(ReceiveRequest::new([])).unwrap());
        assert_eq!(
            shared.post_receive(ReceiveRequest::new([])).unwrap_err().reason,
            Refusal::QueueFull
        );
        assert_error(shared.arm_limit(1000), ErrorKind::InvalidArgument, "limit is 1000");
        let other = device.context.create_protection_domain().unwrap();
        assert_error(
            other.create_queue_pair(sharing(&device.queue(1), &shared)),
            ErrorKind::Foreign,
            "another protection domain",
        );
    });
}
