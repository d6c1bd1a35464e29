//! Requests that a vendor's driver treats otherwise than the software drivers do.
#![allow(unsafe_code)]

use std::ptr::null;
use std::time::Duration;

use ferroverbs::cm::EventKind;
use ferroverbs::*;
use ferroverbs_transfer::{RemoteRegion, TransferOptions, Worker, WorkerOptions};

use crate::fixture::*;
use crate::log::warnings;
use crate::strict::*;

fn element(slice: &Slice) -> raw::Element {
    let (address, key) = (slice.remote().address, slice.region().local_key());
    raw::Element { address, length: slice.len() as u32, key }
}

fn request(opcode: Opcode, elements: *const raw::Element, count: u32) -> raw::SendRequest {
    let (opcode, flags) = (opcode.code(), SendFlags::SIGNALED.bits());
    raw::SendRequest { opcode, flags, elements, element_count: count, ..Default::default() }
}

#[test]
fn a_worker_reads_only_into_memory_that_iwarp_takes() {
    under(&IWARP, || {
        let mut options = WorkerOptions::default();
        (options.progress_thread, options.timeout) = (true, Duration::from_secs(3));
        let [client, server] = [0, 1].map(|_| Worker::with_options(&options).unwrap());
        let (peer, _) = join(&client, &server, server.listen(adapter().any_port()).unwrap());
        let mut shown = server.allocate(5).unwrap();
        shown.write(0, b"hello");
        let private = client.domain().allocate(5, LOCAL).unwrap().into_slice();
        for sink in [vec![0; 5].into(), ferroverbs_transfer::Buffer::from(private)] {
            let request = peer.get(sink, &RemoteRegion::from(&shown), &TransferOptions::new());
            request.wait(PATIENCE).unwrap();
            assert_eq!(request.finish().unwrap().buffer.into_vec(), b"hello");
        }
        // Each side asks by now whether the other is alive.
        std::thread::sleep(options.timeout + Duration::from_secs(1));
        peer.send(1, b"still there").unwrap();
        client.close().unwrap();
    });
}

#[test]
fn a_read_that_iwarp_rejects_is_explained() {
    under(&["siw0=e810-iwarp"], || {
        let (mut client, server) = adapter().pair();
        let source = server.blank(8, OPEN);
        client.post(SendRequest::read(client.blank(8, LOCAL), source.remote()));
        client.outcome().check().unwrap_err();
        assert_eq!(warnings("remote write").len(), 1);
    });
}

#[test]
fn an_empty_list_of_elements_may_point_anywhere() {
    under(&["rxe0=e810-roce", "siw0=x722", "siw0=erdma", "siw0=cxgb4"], || {
        let (mut client, mut server) = adapter().pair();
        let neighbour = client.blank(8, OPEN);
        for elements in [null(), &element(&neighbour) as *const _] {
            let send = request(Opcode::Send, elements, 0);
            let write = raw::SendRequest { next: &send, ..request(Opcode::Write, elements, 0) };
            let receive = raw::ReceiveRequest { id: 0, next: null(), elements, element_count: 0 };
            // SAFETY: they have no memory.
            unsafe {
                server.queue_pair.post_receive_raw(&receive).unwrap();
                client.queue_pair.post_send_raw(&write).unwrap();
                client.queue_pair.post_send_raw(&request(Opcode::Read, elements, 0)).unwrap();
            }
            (0..3).for_each(|_| drop(client.success()));
            assert_eq!(server.success().byte_len(), 0);
        }
    });
}

#[test]
fn an_empty_element_does_not_reach_a_shared_queue() {
    under(&["rxe0=mlx5"], || {
        let (domain, mut completions) =
            (adapter().context.create_protection_domain().unwrap(), adapter().queue(8));
        let shared = domain.create_shared_receive_queue(4, 2).unwrap();
        let mut options = QueuePairOptions::new(&completions);
        options.shared_receive_queue = Some(&shared);
        let (mut client, _id, _queue_pair) = adapter().connect_to(&domain, options);
        let inbox = holding(&domain, &[0; 2], OPEN);
        let list = [raw::Element { length: 0, ..element(&inbox) }, element(&inbox)];
        let receive =
            raw::ReceiveRequest { id: 0, next: null(), elements: list.as_ptr(), element_count: 2 };
        // SAFETY: the memory is next read after the completion.
        unsafe { shared.post_receive_raw(&receive) }.unwrap();
        client.run(SendRequest::send(client.holding(b"hi", LOCAL)));
        next(&mut completions).check().unwrap();
        assert_eq!(inbox.to_vec(), b"hi");
    });
}

#[test]
fn a_full_shared_queue_refuses_even_if_its_driver_names_no_request() {
    under(&["siw0=cxgb4"], || {
        let domain = adapter().context.create_protection_domain().unwrap();
        let shared = domain.create_shared_receive_queue(4, 1).unwrap();
        let post =
            |_| shared.post_receive(ReceiveRequest::new(holding(&domain, &[0], LOCAL))).err();
        assert_eq!((0..100).find_map(post).map(|it| it.reason), Some(Refusal::QueueFull));
    });
}

#[test]
fn a_write_and_a_send_keep_their_flags_on_chelsio() {
    under(&["siw0=cxgb4"], || {
        let (mut client, mut server) = adapter().pair();
        let target = server.blank(4, OPEN);
        server.expect_message(16);
        let write = SendRequest::write(client.holding(b"data", LOCAL), target.remote());
        let send = SendRequest::send(client.blank(16, LOCAL));
        client.queue_pair.post_sends(&mut vec![write.flags(SendFlags::INLINE), send]).unwrap();
        client.success();
        server.success();
        assert_eq!(target.to_vec(), b"data");
    });
}

#[test]
fn immediate_data_is_offered_by_the_iwarp_adapters_that_have_it() {
    under(&IWARP, || {
        let offers = |capability| adapter().has(capability);
        assert_eq!(offers(Capabilities::WRITE_WITH_IMMEDIATE), !has_profile("x722"));
        assert_eq!(offers(Capabilities::SEND_WITH_IMMEDIATE), has_profile("erdma"));
    });
}

#[test]
fn a_request_after_the_end_is_flushed_or_refused_for_that_reason() {
    under(&[&INFINIBAND[..], &IWARP].concat(), || {
        let (mut client, server) = adapter().pair();
        server.id.disconnect().unwrap();
        expect(&client.events, EventKind::Disconnected);
        match client.queue_pair.post_receive(ReceiveRequest::new(client.blank(8, LOCAL))) {
            Ok(()) => assert_eq!(client.outcome().status(), Status::Flushed),
            Err(refused) => assert_eq!(Error::from(refused).kind(), ErrorKind::Connection),
        }
    });
}

#[test]
fn a_departed_peers_last_messages_arrive_though_no_receive_can_be_posted_again() {
    under(&["siw0=cxgb4", "siw0=erdma", "rxe0=bnxt_re"], || {
        let (client, server) = (worker(), Worker::new().unwrap());
        let address = server.listen(adapter().any_port()).unwrap();
        let connecting = client.start_connect(address).unwrap();
        let peer = server.accept(PATIENCE).unwrap().unwrap();
        connecting.wait_connected(PATIENCE).unwrap();
        (0..24).for_each(|number| connecting.send(1, &[number; 3000]).unwrap());
        client.close().unwrap();
        std::thread::sleep(MOMENT);
        // The answer meets the refusal before any completion has been polled.
        let _ = peer.send(2, b"too late");
        for number in 0..24 {
            assert_eq!(peer.receive(1, PATIENCE).unwrap().bytes, [number; 3000]);
        }
        assert_error(peer.receive(1, PATIENCE), ErrorKind::Connection, "has ended");
    });
}

#[test]
fn a_poll_that_stops_short_hides_nothing_from_a_thread_about_to_sleep() {
    under(&["rxe0=e810-roce"], || {
        let (mut client, server) = adapter().pair();
        (0..2).for_each(|_| client.expect_message(8));
        server.id.disconnect().unwrap();
        expect(&client.events, EventKind::Disconnected);
        std::thread::sleep(MOMENT);
        next(&mut client.completions);
        client.completions.arm(Notify::Next).unwrap();
        assert!(client.completions.poll_one().unwrap().is_some());
    });
}

#[test]
fn a_poll_does_not_write_to_memory_that_is_gone() {
    under(&["rxe0=mlx5"], || {
        let (mut client, mut server) = adapter().pair();
        let inbox = server.domain.allocate(8, LOCAL).unwrap().into_slice();
        let elements = &element(&inbox);
        let receive = raw::ReceiveRequest { id: 0, next: null(), elements, element_count: 1 };
        // SAFETY: nothing refers to the memory.
        unsafe { server.queue_pair.post_receive_raw(&receive) }.unwrap();
        client.run(SendRequest::send(client.holding(b"hi", LOCAL)));
        drop(inbox);
        server.success();
        assert_eq!(negotiations(), 2, "librdmacm's own queue pairs negotiate at both ends");
    });
}
