//! A byte stream's order, flow control and ends.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, WouldBlock};
use std::io::{IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::thread::scope;

use ferroverbs_transfer::stream::*;

use crate::fixture::{as_client, assert_error};
use crate::pair::*;

pub(crate) const BUFFER: usize = 64 << 10;

/// A small buffer, so that short tests fill it.
pub(crate) fn stream_options(device: &Device) -> StreamOptions {
    let mut options = StreamOptions::default();
    (options.device, options.buffer_size) = (Some(device.context), Some(BUFFER));
    options.timeout = PATIENCE.unwrap();
    options
}

pub(crate) fn connect(address: SocketAddr, options: &StreamOptions) -> Result<Stream> {
    as_client(|| Stream::connect(address, options))
}

fn pair_of(device: &Device, client: &StreamOptions, server: &StreamOptions) -> (Stream, Stream) {
    let listener = Listener::bind(device.any_port(), server).unwrap();
    (connect(listener.local_address(), client).unwrap(), listener.accept(PATIENCE).unwrap())
}

pub(crate) fn streams(device: &Device) -> (Stream, Stream) {
    pair_of(device, &stream_options(device), &stream_options(device))
}

pub(crate) fn rest(mut stream: &Stream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Writes in pieces until it has had no room for a moment, and returns what it took.
pub(crate) fn fill(mut stream: &Stream, piece: usize) -> Vec<u8> {
    let (bytes, mut taken) = (pattern(4 * BUFFER, 3), 0);
    stream.set_write_timeout(Some(MOMENT));
    loop {
        match stream.write(&bytes[taken..][..piece]) {
            Ok(len) => taken += len,
            Err(cause) => break assert_eq!(cause.kind(), TimedOut),
        }
    }
    bytes[..taken].to_vec()
}

#[test]
fn bytes_arrive_in_order_both_ways_at_once_in_pieces_of_any_size() {
    on_every_device(|device| {
        let mut usual = stream_options(device);
        usual.buffer_size = None;
        let (a, b) = pair_of(device, &usual, &stream_options(device));
        assert_eq!(
            (a.local_address(), b.local_address()),
            (Some(b.peer_address()), Some(a.peer_address()))
        );
        assert_eq!(a.device(), Some(device.context));
        scope(|scope| {
            for (seed, mut from, mut to) in [(1, &a, &b), (2, &b, &a)] {
                let piece = |dice: &mut fastrand::Rng| 1 + (dice.usize(..1 << 17) >> dice.u8(..17));
                scope.spawn(move || {
                    let (bytes, mut dice) = (pattern(2_000_003, seed), fastrand::Rng::with_seed(7));
                    let mut left = &bytes[..];
                    while !left.is_empty() {
                        let (one, other) = left[..piece(&mut dice).min(left.len())].split_at(1);
                        left = &left
                            [from.write_vectored(&[one, &[], other].map(IoSlice::new)).unwrap()..];
                    }
                    from.shutdown(Shutdown::Write).unwrap();
                });
                scope.spawn(move || {
                    let (mut bytes, mut dice) = (Vec::new(), fastrand::Rng::with_seed(8));
                    while (&mut to).take(piece(&mut dice) as u64).read_to_end(&mut bytes).unwrap()
                        > 0
                    {}
                    assert!(bytes == pattern(2_000_003, seed));
                });
            }
        });
    });
}

#[test]
fn a_reader_that_waits_holds_its_writer_at_the_buffers_size() {
    on_every_device(|device| {
        for piece in [1, 100, BUFFER] {
            let (a, mut b) = streams(device);
            let written = fill(&a, piece);
            assert!((BUFFER..BUFFER + BUFFER / 8).contains(&written.len()), "{}", written.len());
            assert_eq!(a.try_write(b"x").unwrap_err().kind(), WouldBlock);
            // The other direction is not held up.
            b.write_all(b"back").unwrap();
            (&a).read_exact(&mut [0; 4]).unwrap();
            // The writer makes no further call, and yet all comes.
            let mut bytes = vec![0; written.len()];
            b.read_exact(&mut bytes).unwrap();
            assert!(bytes == written);
        }
    });
}

#[test]
fn a_close_does_not_wait_for_the_reader_and_delivers_everything() {
    on_every_device(|device| {
        let (a, b) = streams(device);
        let written = fill(&a, 10);
        assert_error(a.close_and_wait(Some(MOMENT)), ErrorKind::TimedOut, "have not arrived");
        assert!(rest(&b) == written);
        a.close_and_wait(PATIENCE).unwrap();
        assert!(b.failure().is_none());
        assert_eq!((&b).write(b"late").unwrap_err().kind(), BrokenPipe);
        b.close_and_wait(PATIENCE).unwrap();
    });
}

#[test]
fn a_half_close_leaves_the_other_direction_open() {
    on_every_device(|device| {
        let (mut a, mut b) = streams(device);
        a.write_all(b"question").unwrap();
        a.shutdown(Shutdown::Write).unwrap();
        assert_eq!(a.write(b"more").unwrap_err().kind(), BrokenPipe);
        assert_eq!(rest(&b), b"question");
        b.write_all(b"answer").unwrap();
        drop(b);
        assert_eq!(rest(&a), b"answer");

        let (mut a, b) = streams(device);
        a.write_all(b"unwanted").unwrap();
        b.shutdown(Shutdown::Read).unwrap();
        assert_eq!(rest(&b), b"");
        // Nobody calls `b` again.
        a.write_all(&pattern(3 * BUFFER, 0)).unwrap();
    });
}

#[test]
fn an_answer_to_a_peer_that_has_closed_does_not_cost_the_rest_of_the_input() {
    on_every_device(|device| {
        let (mut a, mut b) = streams(device);
        a.write_all(b"last words").unwrap();
        a.close_and_wait(PATIENCE).unwrap();
        b.write_all(b"noted").unwrap();
        assert_eq!(rest(&b), b"last words");
        assert_error(b.close_and_wait(PATIENCE), ErrorKind::Connection, "before it had read all");
    });
}

#[test]
fn two_ends_that_close_with_full_buffers_do_not_wait_for_each_other() {
    on_every_device(|device| {
        let (a, b) = streams(device);
        assert!(!fill(&a, 10).is_empty() && !fill(&b, 10).is_empty());
        a.close();
        for stream in [b, a] {
            assert_error(
                stream.close_and_wait(PATIENCE),
                ErrorKind::Connection,
                "before it had read all",
            );
        }
    });
}

#[test]
fn a_reset_fails_the_peer_behind_the_bytes_that_had_come() {
    on_every_device(|device| {
        let (mut a, mut b) = streams(device);
        a.write_all(b"ab").unwrap();
        b.read_exact(&mut [0]).unwrap();
        a.reset();
        assert_error(a.shutdown(Shutdown::Both), ErrorKind::Closed, "closed");
        let failure = eventually(|| b.write(b"x").err());
        assert_eq!((failure.kind(), b.read(&mut [0; 9]).unwrap()), (ConnectionReset, 1));
        assert_eq!(b.read(&mut [0]).unwrap_err().kind(), ConnectionReset);
    });
}

#[test]
fn a_reader_that_never_reads_is_reset_after_the_linger() {
    on_every_device(|device| {
        let mut impatient = stream_options(device);
        impatient.linger = MOMENT;
        let (a, mut b) = pair_of(device, &impatient, &stream_options(device));
        fill(&a, 10);
        assert_error(a.close_and_wait(None), ErrorKind::TimedOut, "has not taken the last bytes");
        assert_eq!(b.read_to_end(&mut Vec::new()).unwrap_err().kind(), ConnectionReset);
    });
}

#[test]
fn a_timeout_costs_nothing_and_a_close_ends_every_wait() {
    on_every_device(|device| {
        let (mut a, mut b) = streams(device);
        b.set_read_timeout(Some(MOMENT));
        assert_eq!(b.read(&mut [0]).unwrap_err().kind(), TimedOut);
        assert_eq!(b.try_read(&mut [0]).unwrap_err().kind(), WouldBlock);
        a.write_all(b"x").unwrap();
        b.set_read_timeout(None);
        assert_eq!(b.read(&mut [0; 2]).unwrap(), 1);

        let listener = Listener::bind(device.any_port(), &stream_options(device)).unwrap();
        assert_error(listener.accept(Some(MOMENT)), ErrorKind::TimedOut, "accept");
        scope(|scope| {
            let waits = [
                scope.spawn(|| (&b).read(&mut [0]).unwrap_err()),
                scope.spawn(|| (&b).write_all(&vec![0; 3 * BUFFER]).unwrap_err()),
                scope.spawn(|| listener.accept(None).unwrap_err().into()),
            ];
            std::thread::sleep(MOMENT);
            b.close();
            listener.close();
            assert!(
                waits.into_iter().all(|it| it.join().unwrap().to_string().contains("is closed"))
            );
        });
    });
}

#[test]
fn a_stream_goes_on_after_it_has_been_idle_and_keeps_what_was_unread() {
    on_every_device(|device| {
        let mut options = stream_options(device);
        options.buffer_size = Some(1 << 20);
        let (mut a, mut b) = pair_of(device, &options, &options);
        let bytes = pattern(3 << 20, 5);
        a.write_all(&bytes[..LONG]).unwrap();
        let mut first = vec![0; 40_000];
        b.read_exact(&mut first).unwrap();
        // Long enough for both ends to give their pages back.
        std::thread::sleep(std::time::Duration::from_millis(3300));
        scope(|scope| {
            scope.spawn(|| a.write_all(&bytes[LONG..]).map(|()| a.close()).unwrap());
            assert!([first, rest(&b)].concat() == bytes);
        });
    });
}
