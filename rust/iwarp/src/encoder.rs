//! Writes one direction's frames.

use zerocopy::IntoBytes;

use crate::layout::{self, CRC_FIELD, LENGTH_FIELD, opcode};
use crate::{AtomicRequest, MAX_PAYLOAD, Operation, Segment, Tagged, Terminate};

/// Writes frames, and numbers their messages.
#[derive(Debug)]
pub struct Encoder {
    crc: bool,
    sequence_numbers: [u32; 4],
}

/// A frame whose head is written, and whose payload comes next.
#[derive(Debug)]
#[must_use = "a frame needs its trailer"]
pub struct OpenFrame {
    start: usize,
    segment_len: usize,
    crc: bool,
}

impl Encoder {
    /// An encoder for a new connection, on which CRCs are on or off.
    pub fn new(crc: bool) -> Self {
        Self { crc, sequence_numbers: layout::FIRST_SEQUENCE_NUMBERS }
    }

    /// Appends the head of a frame with `payload_len` bytes of payload.
    ///
    /// # Panics
    /// If that is more than [`MAX_PAYLOAD`].
    #[inline]
    pub fn begin(&mut self, segment: &Segment, payload_len: usize, out: &mut Vec<u8>) -> OpenFrame {
        let start = out.len();
        match *segment {
            Segment::Send { offset, last, solicited } => {
                let opcode = if solicited { opcode::SEND_SOLICITED } else { opcode::SEND };
                self.untagged(opcode, offset, last, out);
            }
            Segment::Write { to, last } => tagged(opcode::WRITE, to, last, out),
            Segment::ReadResponse { to, last } => tagged(opcode::READ_RESPONSE, to, last, out),
            Segment::ReadRequest(read) => {
                let (sink, len, source) = (read.sink.into(), read.len.into(), read.source.into());
                let body = layout::ReadRequest { sink, len, source };
                self.whole(opcode::READ_REQUEST, body.as_bytes(), out);
            }
            Segment::Immediate { data, solicited } => {
                let opcode =
                    if solicited { opcode::IMMEDIATE_SOLICITED } else { opcode::IMMEDIATE };
                self.whole(opcode, &data, out);
            }
            Segment::AtomicRequest(request) => {
                self.whole(opcode::ATOMIC_REQUEST, atomic_body(request).as_bytes(), out);
            }
            Segment::AtomicResponse { id, original } => {
                let body = layout::AtomicResponse { id: id.into(), original: original.into() };
                self.whole(opcode::ATOMIC_RESPONSE, body.as_bytes(), out);
            }
            Segment::Terminate(cause) => self.terminate_head(&cause.into(), out),
        }
        self.open(start, payload_len, out)
    }

    /// Appends a whole frame that has no payload.
    pub fn put(&mut self, segment: &Segment, out: &mut Vec<u8>) {
        self.begin(segment, 0, out).close(out);
    }

    /// Appends a whole Terminate message. Nothing may follow it.
    pub fn terminate(&mut self, terminate: &Terminate, out: &mut Vec<u8>) {
        let start = out.len();
        self.terminate_head(terminate, out);
        self.open(start, 0, out).close(out);
    }

    #[inline]
    fn open(&self, start: usize, payload_len: usize, out: &mut [u8]) -> OpenFrame {
        assert!(payload_len <= MAX_PAYLOAD, "{payload_len} bytes do not fit in a frame");
        let segment_len = out.len() - start - LENGTH_FIELD + payload_len;
        out[start..][..LENGTH_FIELD].copy_from_slice(&(segment_len as u16).to_be_bytes());
        OpenFrame { start, segment_len, crc: self.crc }
    }

    fn terminate_head(&mut self, terminate: &Terminate, out: &mut Vec<u8>) {
        let (quotes, quotation) = terminate.quotation();
        let body = layout::Terminate { cause: terminate.cause.0.into(), quotes: quotes.into() };
        self.whole(opcode::TERMINATE, body.as_bytes(), out);
        out.extend_from_slice(quotation);
    }

    fn whole(&mut self, opcode: u8, body: &[u8], out: &mut Vec<u8>) {
        self.untagged(opcode, 0, true, out);
        out.extend_from_slice(body);
    }

    #[inline]
    fn untagged(&mut self, opcode: u8, offset: u32, last: bool, out: &mut Vec<u8>) {
        let queue = layout::queue_of(opcode);
        let number = &mut self.sequence_numbers[queue];
        let header = layout::Untagged {
            key_to_invalidate: 0.into(),
            queue: (queue as u32).into(),
            sequence_number: (*number).into(),
            offset: offset.into(),
        };
        *number = number.wrapping_add(last.into());
        control(0, opcode, last, out);
        out.extend_from_slice(header.as_bytes());
    }
}

impl OpenFrame {
    /// Appends the padding and the CRC field.
    ///
    /// With CRCs off the payload need not be in `out`: the caller sends it in its place.
    ///
    /// # Panics
    /// If CRCs are on, and exactly the payload has not been appended.
    #[inline]
    pub fn close(self, out: &mut Vec<u8>) {
        let unpadded = LENGTH_FIELD + self.segment_len;
        let padding = layout::frame_len(self.segment_len) - CRC_FIELD - unpadded;
        assert!(!self.crc || out.len() - self.start == unpadded, "a CRC needs the whole payload");
        out.resize(out.len() + padding, 0);
        let crc = if self.crc { crc32c::crc32c(&out[self.start..]) } else { 0 };
        out.extend_from_slice(&crc.to_le_bytes());
    }
}

#[inline]
fn control(tagged: u8, opcode: u8, last: bool, out: &mut Vec<u8>) {
    let ddp = tagged | if last { layout::LAST } else { 0 } | layout::DDP_VERSION;
    let start = layout::Start { segment_len: 0.into(), ddp, rdmap: layout::RDMAP_VERSION | opcode };
    out.extend_from_slice(start.as_bytes());
}

#[inline]
fn tagged(opcode: u8, to: Tagged, last: bool, out: &mut Vec<u8>) {
    control(layout::TAGGED, opcode, last, out);
    out.extend_from_slice(layout::Tagged::from(to).as_bytes());
}

fn atomic_body(request: AtomicRequest) -> layout::AtomicRequest {
    let (operation, fields) = match request.operation {
        Operation::FetchAdd { add, boundaries } => {
            (layout::FETCH_ADD, [add, boundaries, 0, u64::MAX])
        }
        Operation::CompareSwap { compare, compare_mask, swap, swap_mask } => {
            (layout::COMPARE_SWAP, [swap, swap_mask, compare, compare_mask])
        }
    };
    let [add_or_swap, add_or_swap_mask, compare, compare_mask] = fields.map(Into::into);
    layout::AtomicRequest {
        operation: operation.into(),
        id: request.id.into(),
        target: request.target.into(),
        add_or_swap,
        add_or_swap_mask,
        compare,
        compare_mask,
    }
}
