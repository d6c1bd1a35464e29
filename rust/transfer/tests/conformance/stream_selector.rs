//! One wait for many streams.

use std::io::{ErrorKind::WouldBlock, Read, Write};
use std::net::Shutdown;
use std::thread::scope;

use ferroverbs_transfer::stream::*;

use crate::fixture::assert_error;
use crate::pair::*;
use crate::streams::*;

fn selected(selector: &Selector, timeout: Option<std::time::Duration>) -> Vec<(u64, Ready)> {
    let mut events = Vec::new();
    selector.select(&mut events, timeout).unwrap();
    events.iter().map(|it| (it.token, it.ready)).collect()
}

#[test]
fn one_thread_serves_the_clients_of_every_device() {
    const EACH: usize = 12;
    crate::fixture::within_time_limit(|| {
        let (devices, selector) = (Device::all(), Selector::new().unwrap());
        let listeners = Vec::from_iter(
            devices.iter().map(|it| Listener::bind(it.any_port(), &stream_options(it)).unwrap()),
        );
        (0..)
            .zip(&listeners)
            .for_each(|(token, it)| selector.register(it, token, Ready::READ).unwrap());
        scope(|scope| {
            for (device, listener) in devices.iter().zip(&listeners).flat_map(|it| [it; EACH]) {
                scope.spawn(|| {
                    let mut stream =
                        connect(listener.local_address(), &stream_options(device)).unwrap();
                    for round in 0..30 {
                        let mut echo = vec![0; 1 + 97 * usize::from(round)];
                        stream.write_all(&pattern(echo.len(), round)).unwrap();
                        stream.read_exact(&mut echo).unwrap();
                        assert!(echo == pattern(echo.len(), round));
                    }
                });
            }
            let (mut served, mut left) = (Vec::new(), EACH * devices.len());
            while left > 0 {
                for (token, _) in selected(&selector, None) {
                    let Some(index) = (token as usize).checked_sub(listeners.len()) else {
                        let stream = listeners[token as usize].try_accept().unwrap().unwrap();
                        selector
                            .register(&stream, (listeners.len() + served.len()) as u64, Ready::READ)
                            .unwrap();
                        served.push(stream);
                        continue;
                    };
                    let (stream, mut bytes) = (&served[index], [0; 4096]);
                    match stream.try_read(&mut bytes).unwrap() {
                        0 => (left, ()) = (left - 1, stream.close()),
                        len => assert_eq!(stream.try_write(&bytes[..len]).unwrap(), len),
                    }
                }
            }
        });
        assert_eq!(selected(&selector, Some(MOMENT)), []);
    });
}

#[test]
fn a_member_is_reported_for_as_long_as_its_interest_holds() {
    on_every_device(|device| {
        let (selector, (mut a, b)) = (Selector::new().unwrap(), streams(device));
        let written = fill(&b, 1000);
        selector.register(&b, 7, Ready::all()).unwrap();
        assert_eq!(selected(&selector, Some(MOMENT)), []);
        a.write_all(b"x").unwrap();
        a.shutdown(Shutdown::Write).unwrap();
        assert_eq!([PATIENCE, NOW].map(|it| selected(&selector, it)), [[(7, Ready::READ)]; 2]);

        selector.register(&b, 8, !Ready::READ).unwrap();
        assert_eq!(selected(&selector, Some(MOMENT)), []);
        assert_eq!(b.try_read(&mut [0; 2]).unwrap(), 1);
        assert_eq!(selected(&selector, PATIENCE), [(8, Ready::END)]);

        selector.register(&b, 9, Ready::WRITE | Ready::FAILED).unwrap();
        assert_eq!(b.try_write(b"x").unwrap_err().kind(), WouldBlock);
        a.read_exact(&mut vec![0; written.len()]).unwrap();
        assert_eq!(selected(&selector, PATIENCE), [(9, Ready::WRITE)]);

        selector.register(&b, 10, Ready::FAILED).unwrap();
        a.reset();
        assert_eq!(selected(&selector, PATIENCE), [(10, Ready::FAILED)]);
        b.close();
        assert_eq!(selected(&selector, NOW), []);
        assert_error(selector.register(&b, 0, Ready::READ), ErrorKind::Closed, "closed");
    });
}

#[test]
fn a_stream_moves_between_selectors_and_back_to_blocking() {
    on_every_device(|device| {
        let ([one, other], (mut a, mut b)) =
            ([(); 2].map(|()| Selector::new().unwrap()), streams(device));
        for selector in [&one, &other, &one] {
            selector.register(&b, 1, Ready::READ).unwrap();
            assert!(
                b.read(&mut [0]).unwrap_err().to_string().contains("registered with a selector")
            );
            assert_eq!(selected(selector, Some(MOMENT)), []);
            scope(|scope| {
                scope.spawn(|| (std::thread::sleep(MOMENT), a.write_all(b"x").unwrap()));
                assert_eq!(selected(selector, PATIENCE), [(1, Ready::READ)]);
            });
            selector.deregister(&b).unwrap();
            assert_eq!((selected(selector, NOW), b.read(&mut [0]).unwrap()), (vec![], 1));
        }
        one.register(&b, 1, Ready::READ).unwrap();
        assert_error(other.register(&b, 1, Ready::READ), ErrorKind::WrongState, "another selector");
        drop(one);
        scope(|scope| {
            scope.spawn(|| (std::thread::sleep(MOMENT), a.close()));
            assert_eq!(rest(&b), b"");
        });
    });
}

#[test]
fn a_wake_ends_one_wait_whether_that_has_begun_or_not() {
    crate::fixture::within_time_limit(|| {
        let selector = Selector::new().unwrap();
        (0..3).for_each(|_| selector.wake());
        assert_eq!(selected(&selector, None), []);
        let start = std::time::Instant::now();
        scope(|scope| {
            scope.spawn(|| (std::thread::sleep(MOMENT), selector.wake()));
            assert_eq!(selected(&selector, None), []);
            assert!(start.elapsed() >= MOMENT);
        });
    });
}
