//! Who gets a stream: the secret, the backlog, and peers that are plain verbs and break the rules.

use std::io::{Read, Write};

use ferroverbs::cm::{Connection, EventKind};
use ferroverbs::{RemoteAddress, SendRequest};
use ferroverbs_transfer::stream::*;

use crate::fixture::{LOCAL, OPEN, Shorthand, assert_error};
use crate::pair::*;
use crate::streams::*;

fn with_secret(device: &Device, secret: Option<&str>) -> StreamOptions {
    let mut options = stream_options(device);
    options.secret = secret.map(|it| Secret::new(it).unwrap());
    options
}

/// Connects, and has yet to speak. Also gives the byte that it lets the listener's side read.
fn stranger(
    device: &Device,
    listener: &Listener,
    version: u8,
    payload: u32,
) -> Result<(Connection, Slice)> {
    let stranger = Connection::prepare(listener.local_address(), &device.options()).unwrap();
    (0..40).for_each(|_| stranger.expect_message(5000));
    let (pulse, mut parameters) = (stranger.blank(1, OPEN), device.options().parameters);
    let RemoteAddress { address, key } = pulse.remote();
    let terms = [&payload.to_le_bytes()[..], &key.to_le_bytes(), &address.to_le_bytes()].concat();
    parameters.private_data = [&b"FVST"[..], &[version, 0, 0, 16], &[0; 16], &terms].concat();
    stranger.id.connect(&parameters).unwrap();
    stranger.events.wait(PATIENCE).unwrap().unwrap().require(EventKind::Established)?;
    device.let_settle();
    Ok((stranger, pulse))
}

#[test]
fn only_a_stream_with_the_listeners_secret_is_connected() {
    on_every_device(|device| {
        let [guarded, open] = [Some("sesame"), None]
            .map(|it| Listener::bind(device.any_port(), &with_secret(device, it)).unwrap());
        for (secret, listener, words) in [
            (None, &guarded, "the listener there needs a secret"),
            (Some("a guess"), &guarded, "has another secret"),
            (Some("sesame"), &open, "has no secret"),
        ] {
            assert_error(
                connect(listener.local_address(), &with_secret(device, secret)),
                ErrorKind::Denied,
                words,
            );
            assert!(listener.try_accept().unwrap().is_none());
        }
        connect(guarded.local_address(), &with_secret(device, Some("sesame")))
            .unwrap()
            .write_all(b"in")
            .unwrap();
        assert_eq!(rest(&guarded.accept(PATIENCE).unwrap()), b"in");
    });
}

#[test]
fn another_program_or_version_and_bad_options_are_refused_by_name() {
    on_every_device(|device| {
        let (mut options, own) = (stream_options(device), worker(device, |_| {}));
        let listener = Listener::bind(device.any_port(), &options).unwrap();
        let address = listener.local_address();
        assert_error(
            own.connect(address),
            ErrorKind::Connection,
            "not a transfer worker, but a byte stream",
        );
        let refused = connect(own.listen(device.any_port()).unwrap(), &options);
        assert_error(refused, ErrorKind::Connection, "not a byte stream, but a transfer worker");
        assert!(
            stranger(device, &listener, 2, 4096).is_err()
                && stranger(device, &listener, 1, 0).is_err()
        );
        drop(listener);
        assert_eq!(connect(address, &options).unwrap_err().errno(), libc::ECONNREFUSED);
        options.buffer_size = Some(100);
        assert_error(
            connect(address, &options),
            ErrorKind::InvalidArgument,
            "the buffer size is 100",
        );
    });
}

#[test]
fn a_call_that_nobody_answers_times_out() {
    on_every_device(|device| {
        let deaf = ferroverbs::cm::Listener::bind(device.any_port(), &device.options()).unwrap();
        let mut options = stream_options(device);
        options.timeout = 4 * MOMENT;
        assert_error(
            connect(deaf.local_address(), &options),
            ErrorKind::TimedOut,
            "did not answer",
        );
    });
}

#[test]
fn clients_wait_while_the_backlog_is_full_and_a_close_resets_those_in_it() {
    on_every_device(|device| {
        let mut options = stream_options(device);
        options.backlog = 1;
        let listener = Listener::bind(device.any_port(), &options).unwrap();
        let _first = connect(listener.local_address(), &options).unwrap();
        let mut second = Stream::start_connect(None, listener.local_address(), &options).unwrap();
        std::thread::sleep(MOMENT);
        assert!(!second.finish_connect().unwrap());
        listener.accept(PATIENCE).unwrap();
        eventually(|| second.finish_connect().unwrap().then_some(()));
        listener.close();
        assert_eq!(second.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_silent_client_is_never_accepted_and_loses_its_place() {
    on_every_device(|device| {
        let mut options = stream_options(device);
        (options.backlog, options.timeout) = (1, 10 * MOMENT);
        let listener = Listener::bind(device.any_port(), &options).unwrap();
        let (mut silent, _pulse) = stranger(device, &listener, 1, 4096).unwrap();
        assert!(silent.outcome().check().is_err());
        let healthy = connect(listener.local_address(), &stream_options(device)).unwrap();
        assert_eq!(
            Some(listener.accept(PATIENCE).unwrap().peer_address()),
            healthy.local_address()
        );
    });
}

#[test]
fn garbage_ends_only_its_own_stream() {
    on_every_device(|device| {
        let (selector, (mut bystander, seen)) = (Selector::new().unwrap(), streams(device));
        selector.register(&seen, 0, Ready::FAILED).unwrap();
        let listener = Listener::bind(device.any_port(), &stream_options(device)).unwrap();
        for (packets, words) in [
            (vec![vec![0; 3]], "no header"),
            (vec![vec![0, 4, 0, 0]], "no header"),
            (vec![vec![1, 0, 0, 0]], "never got"),
            (vec![vec![0, 1, 0, 0], vec![0; 5]], "after its end"),
            (vec![vec![0; 5]; 33], "overspent"),
            (vec![vec![0; 5000]], "was reset"),
        ] {
            let (stranger, _pulse) = stranger(device, &listener, 1, 4096).unwrap();
            let send =
                |bytes: &[u8]| stranger.post(SendRequest::send(stranger.holding(bytes, LOCAL)));
            send(&[0; 4]);
            let victim = listener.accept(PATIENCE).unwrap();
            selector.register(&victim, 1, Ready::FAILED).unwrap();
            packets.iter().for_each(|packet| send(packet));
            let mut events = Vec::new();
            selector.select(&mut events, PATIENCE).unwrap();
            assert_eq!(Vec::from_iter(events.iter().map(|it| it.token)), [1]);
            assert_error(victim.failure().map_or(Ok(()), Err), ErrorKind::Connection, words);
        }
        bystander.write_all(b"fine").unwrap();
        assert_eq!(eventually(|| seen.try_read(&mut [0; 9]).ok()), 4);
    });
}
