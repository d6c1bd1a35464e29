//! SEND, RDMA WRITE and RDMA READ between two threads, with no `unsafe`.
//!
//! Run it with `cargo run --example three_operations [ADDRESS]`. The address is one of this host's,
//! such as `192.0.2.1:0`. An adapter that serves it is used, and otherwise `shm0`.
#![forbid(unsafe_code)]

use std::time::Duration;

use ferroverbs::cm::{Connection, ConnectionOptions, EventKind, Listener};
use ferroverbs::{Access, ReceiveRequest, RemoteAddress, SendRequest};

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(10));
const TEXT: &[u8] = b"written from afar";

fn main() -> Outcome {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:0".into()).trim().parse()?;
    let listener = Listener::bind(address, &ConnectionOptions::default())?;
    let address = listener.local_address();
    let server = std::thread::spawn(move || serve(&listener));

    let mut client = Connection::prepare(address, &ConnectionOptions::default())?;
    // An iWARP adapter reads only into memory that peers may write.
    let mut memory =
        client.domain.allocate(4096, Access::LOCAL_WRITE | Access::REMOTE_WRITE)?.into_slice();
    client.queue_pair.post_receive(ReceiveRequest::new(memory.split_to(12)))?;
    client.establish()?;

    // On iWARP the client speaks first.
    client.queue_pair.post_send(SendRequest::send([]))?;
    let mut board = [0; 12];
    for _ in 0..2 {
        let completion = client.next_completion(PATIENCE)?;
        completion.check()?;
        completion.slices().iter().for_each(|answer| answer.read(0, &mut board));
    }
    let board = RemoteAddress::from_bytes(board);

    let mut text = memory.split_to(TEXT.len());
    text.write(0, TEXT);
    client.queue_pair.post_send(SendRequest::write(text, board))?;
    client.queue_pair.post_send(SendRequest::read(memory.split_to(TEXT.len()), board))?;
    client.next_completion(PATIENCE)?.check()?;
    let read = client.next_completion(PATIENCE)?;
    read.check()?;
    assert_eq!(read.slices()[0].to_vec(), TEXT);
    println!("sent, wrote and read back on {}", client.domain.context().name());

    client.id.disconnect()?;
    server.join().expect("the server panicked")
}

/// Tells the client where it may write, and then makes no call until the client is done.
fn serve(listener: &Listener) -> Outcome {
    let (mut server, _) = listener.prepare(PATIENCE)?;
    let rights = Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_READ;
    let board = server.domain.allocate(TEXT.len(), rights)?.into_slice();
    server.queue_pair.post_receive(ReceiveRequest::new([]))?;
    server.establish()?;
    server.next_completion(PATIENCE)?.check()?;

    let answer = server.domain.register(board.remote().to_bytes().to_vec(), Access::empty())?;
    server.queue_pair.post_send(SendRequest::send(answer.into_slice()))?;
    server.next_completion(PATIENCE)?.check()?;

    server
        .events
        .wait(PATIENCE)?
        .ok_or("the client never finished")?
        .require(EventKind::Disconnected)?;
    assert_eq!(board.to_vec(), TEXT);
    Ok(())
}
