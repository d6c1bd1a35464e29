//! Serves byte streams, from Rust or from Java, and sends each its own bytes back.
//!
//! ```sh
//! cargo run --example echo 127.0.0.1:7471
//! ```

use std::{io, thread};

use ferroverbs_transfer::stream::{Listener, StreamOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).ok_or("usage: echo IP:PORT")?;
    let listener = Listener::bind(address.trim().parse()?, &StreamOptions::default())?;
    println!("listening on port {}", listener.local_address().port());
    loop {
        let stream = listener.accept(None)?;
        thread::spawn(move || {
            if let Err(cause) = io::copy(&mut &stream, &mut &stream) {
                eprintln!("{}: {cause}", stream.peer_address());
            }
        });
    }
}
