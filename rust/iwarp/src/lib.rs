//! iWARP as state machines: no I/O, no clock and no `unsafe`.
//!
//! This is a part of `ferroverbs`, and not API: any release may change it.
//!
//! A connection opens with one [`Greeting`] each way (MPA: RFC 5044 and RFC 6581). After that each
//! direction is a run of frames, which an [`Encoder`] writes and a [`Decoder`] reads. A frame holds
//! one [`Segment`] of a message (DDP: RFC 5041; RDMAP: RFC 5040 and RFC 7306).
//!
//! Both work on a frame's head alone, so that its payload can go straight between a socket and its
//! place in memory.
//!
//! ```
//! use iwarp::{Decoder, Encoder, Segment};
//!
//! let segment = Segment::Send { offset: 0, last: true, solicited: false };
//! let mut wire = Vec::new();
//! let open = Encoder::new(true).begin(&segment, 5, &mut wire);
//! wire.extend(b"hello");
//! open.close(&mut wire);
//!
//! let frame = Decoder::new(true).decode(&wire)?.expect("the frame is whole");
//! assert_eq!(frame.segment, segment);
//! assert_eq!(&wire[frame.head_len()..][..frame.payload_len()], b"hello");
//! # Ok::<(), iwarp::Terminate>(())
//! ```
#![forbid(unsafe_code)]

mod atomic;
mod cause;
mod decoder;
mod encoder;
mod greeting;
mod layout;
mod segment;

pub use atomic::Operation;
pub use cause::Cause;
pub use decoder::{Decoder, Frame};
pub use encoder::{Encoder, OpenFrame};
pub use greeting::{BadGreeting, Enhancement, Greeting, Parsed, ReadySignals, Role};
pub use segment::{AtomicRequest, ReadRequest, Segment, Tagged, Terminate};

/// The most payload that a frame is given: with its head, within the 64,768 bytes that MPA allows.
pub const MAX_PAYLOAD: usize = 63 * 1024;

/// The most payload with which any frame fits a TCP segment of this size (RFC 5044, section 4.5).
pub fn payload_within(tcp_segment: usize) -> usize {
    const UNTAGGED_HEADER: usize = 18;
    /// The RFC's least.
    const SMALLEST_ULPDU: usize = 128;
    let ulpdu = tcp_segment.saturating_sub(6 + tcp_segment % 4).max(SMALLEST_ULPDU);
    (ulpdu - UNTAGGED_HEADER).min(MAX_PAYLOAD)
}

/// The longest frame that a peer can describe, from its length field to its CRC.
pub const MAX_FRAME: usize = layout::frame_len(u16::MAX as usize);
