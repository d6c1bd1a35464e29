use ferroverbs::QueuePairState::*;
use ferroverbs::*;

use crate::fixture::*;

pub(crate) fn connect(device: &Device, queue_pair: &QueuePair, peer: u32, access: Access) {
    queue_pair.modify(&QueuePairAttributes::init(1, access)).unwrap();
    queue_pair
        .modify(&QueuePairAttributes::ready_to_receive(device.own_address(), peer, 100))
        .unwrap();
    let mut ready = QueuePairAttributes::ready_to_send(100);
    // Soft-RoCE takes a retry count of 7 to mean without limit.
    (ready.timeout, ready.retry_count) = (Some(18), Some(4));
    queue_pair.modify(&ready).unwrap();
}

/// Runs `test` on two queue pairs in the reset state, or checks that the device says it has none.
fn with_two(
    device: &Device,
    test: impl FnOnce(&ProtectionDomain, &mut CompletionQueue, [QueuePair; 2]),
) {
    let (domain, mut queue) =
        (device.context.create_protection_domain().unwrap(), device.queue(16));
    let made = [0, 1].map(|_| domain.create_queue_pair(QueuePairOptions::new(&queue)));
    if device.has(Capabilities::MANUAL_CONNECTION) {
        test(&domain, &mut queue, made.map(Result::unwrap));
    } else {
        made.into_iter().for_each(|refused| device.assert_unsupported(refused));
    }
}

fn exchange(
    domain: &ProtectionDomain,
    queue: &mut CompletionQueue,
    from: &QueuePair,
    to: &QueuePair,
) {
    to.post_receive(ReceiveRequest::new(holding(domain, &[0; 8], LOCAL))).unwrap();
    from.post_send(SendRequest::send(holding(domain, b"by hand", LOCAL))).unwrap();
    let both = [next(queue), next(queue)];
    both.iter().for_each(|completion| completion.check().unwrap());
    let received =
        both.iter().find(|completion| completion.opcode() == CompletionOpcode::Receive).unwrap();
    assert_eq!((payload(received), received.queue_pair()), (b"by hand".to_vec(), to.number()));
}

#[test]
fn queue_pairs_pass_through_every_state_and_start_again() {
    on_every_device(|device| {
        with_two(device, |domain, queue, [one, other]| {
            for _ in 0..2 {
                assert_eq!(one.state().unwrap(), Reset);
                assert_eq!(
                    one.post_receive(ReceiveRequest::new([])).unwrap_err().reason,
                    Refusal::WrongState
                );
                connect(device, &one, other.number(), OPEN);
                connect(device, &other, one.number(), OPEN);
                let found = one.query().unwrap();
                assert_eq!(
                    (found.state, found.destination_queue_pair, found.rnr_retry_count),
                    (Some(ReadyToSend), Some(other.number()), Some(7))
                );
                exchange(domain, queue, &one, &other);
                for state in [SendQueueDrained, ReadyToSend] {
                    // A queue pair leaves the drained state only once the draining is over.
                    eventually(|| one.modify(&QueuePairAttributes::for_state(state)).ok());
                    assert_eq!(one.state().unwrap(), state);
                }
                exchange(domain, queue, &one, &other);
                exchange(domain, queue, &other, &one);
                for state in [Error, Reset] {
                    [&one, &other]
                        .iter()
                        .for_each(|it| it.modify(&QueuePairAttributes::for_state(state)).unwrap());
                }
            }
        });
    });
}

#[test]
fn a_queue_pair_can_be_its_own_peer() {
    on_every_device(|device| {
        with_two(device, |domain, queue, [alone, _]| {
            connect(device, &alone, alone.number(), OPEN);
            exchange(domain, queue, &alone, &alone);
        });
    });
}

#[test]
fn a_queue_pair_serves_only_the_operations_that_it_allows() {
    on_every_device(|device| {
        with_two(device, |domain, queue, [one, other]| {
            connect(device, &one, other.number(), OPEN);
            connect(device, &other, one.number(), Access::REMOTE_WRITE);
            let target = domain.allocate(8, OPEN).unwrap().into_slice();
            for _ in 0..2 {
                one.post_send(SendRequest::write(holding(domain, &[1; 8], LOCAL), target.remote()))
                    .unwrap();
                next(queue).check().unwrap();
            }
            one.post_send(SendRequest::read(holding(domain, &[0; 8], SINK), target.remote()))
                .unwrap();
            assert_ne!(next(queue).status(), Status::Success);
        });
    });
}

#[test]
fn a_send_to_a_destroyed_peer_runs_out_of_retries() {
    on_every_device(|device| {
        with_two(device, |domain, queue, [one, other]| {
            connect(device, &one, other.number(), OPEN);
            connect(device, &other, one.number(), OPEN);
            exchange(domain, queue, &one, &other);
            drop(other);
            one.post_send(SendRequest::send([])).unwrap();
            assert_eq!(next(queue).status(), Status::RetriesExceeded);
        });
    });
}

#[test]
fn a_refused_step_names_what_it_lacks_and_forbids() {
    on_every_device(|device| {
        with_two(device, |_, _, [one, _]| {
            assert_error(
                one.modify(&QueuePairAttributes::ready_to_send(0)),
                ErrorKind::WrongState,
                "no step from Reset to ReadyToSend",
            );
            let mut step = QueuePairAttributes::init(1, OPEN);
            (step.port, step.partition_index, step.timeout) = (None, None, Some(3));
            assert_error(
                one.modify(&step),
                ErrorKind::InvalidArgument,
                "lacks partition index, port; it forbids timeout",
            );
            assert_error(
                one.modify(&QueuePairAttributes::init(9, OPEN)),
                ErrorKind::InvalidArgument,
                "not 9",
            );
            assert_eq!(one.state().unwrap(), Reset);
        });
    });
}
