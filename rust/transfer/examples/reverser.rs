//! Connects to a worker, in Rust or in Java, and reverses bytes for it until it says stop.
//!
//! ```sh
//! cargo run --example reverser 127.0.0.1:7471
//! ```

use ferroverbs_transfer::{ANY_TAG, Id, Message, RemoteRegion, TransferOptions, Worker};

/// The bytes are the message, and come back as one.
const BY_MESSAGE: u64 = 1;
/// The message describes a region. The remote id `done` tells that it is reversed in place.
const IN_PLACE: u64 = 2;

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let address = std::env::args().nth(1).ok_or("usage: reverser IP:PORT")?;
    let peer = Worker::new()?.connect(address.trim().parse()?)?;
    loop {
        match peer.receive(ANY_TAG, None)? {
            Message { tag: BY_MESSAGE, mut bytes, .. } => {
                bytes.reverse();
                peer.send(BY_MESSAGE, &bytes)?;
            }
            Message { tag: IN_PLACE, bytes, .. } => {
                let region = RemoteRegion::from_bytes(&bytes)?;
                let get =
                    peer.get(vec![0; region.size().try_into()?], &region, &TransferOptions::new());
                let mut bytes = get.finish()?.buffer.into_vec();
                bytes.reverse();
                peer.put(bytes, &region, &TransferOptions::new().remote_id(Id::new(b"done")?))
                    .finish()?;
            }
            _ => return Ok(peer.close()?),
        }
    }
}
