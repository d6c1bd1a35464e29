use ferroverbs::*;

use crate::fixture::*;

const QUEUE_KEY: u32 = 0x1111;
const ROUTING_HEADER: usize = 40;

#[test]
fn a_datagram_reaches_the_queue_pair_that_it_names() {
    on_every_device(|device| {
        let (domain, mut queue) =
            (device.context.create_protection_domain().unwrap(), device.queue(8));
        let mut options = QueuePairOptions::new(&queue);
        options.kind = QueuePairType::Datagram;
        if !device.has(Capabilities::DATAGRAMS) {
            device.assert_unsupported(domain.create_queue_pair(options));
            return device
                .assert_unsupported(domain.create_address_handle(&AddressVector::new(1, 1, None)));
        }
        let [sender, receiver] = [0, 1].map(|_| {
            let queue_pair = domain.create_queue_pair(options).unwrap();
            queue_pair.modify(&QueuePairAttributes::init_datagram(1, QUEUE_KEY)).unwrap();
            queue_pair
                .modify(&QueuePairAttributes::for_state(QueuePairState::ReadyToReceive))
                .unwrap();
            let mut ready = QueuePairAttributes::for_state(QueuePairState::ReadyToSend);
            ready.send_psn = Some(0);
            queue_pair.modify(&ready).unwrap();
            queue_pair
        });
        let port = domain.create_address_handle(&device.own_address()).unwrap();
        let write = SendRequest::write([], RemoteAddress::default());
        assert_eq!(sender.post_send(SendRequest::send([])).unwrap_err().reason, Refusal::Malformed);
        assert_eq!(
            sender.post_send(write.to(&port, 1, 1)).unwrap_err().reason,
            Refusal::Unsupported
        );

        receiver.post_receive(ReceiveRequest::new(holding(&domain, &[0; 100], LOCAL))).unwrap();
        let datagram = SendRequest::send_with_immediate(holding(&domain, b"hello", LOCAL), 77);
        sender.post_send(datagram.to(&port, receiver.number(), QUEUE_KEY)).unwrap();
        let is_receive = |it: &Completion| it.opcode() == CompletionOpcode::Receive;
        let received = [next(&mut queue), next(&mut queue)].into_iter().find(is_receive).unwrap();
        assert_eq!(
            (&payload(&received)[ROUTING_HEADER..], received.immediate()),
            (&b"hello"[..], Some(77))
        );
        assert_eq!(received.as_raw().source_queue_pair, sender.number());
    });
}
