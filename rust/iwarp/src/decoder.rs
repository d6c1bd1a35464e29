//! Reads one direction's frames, and trusts nothing in them.

use zerocopy::FromBytes;

use crate::layout::{self, CRC_FIELD, LENGTH_FIELD, TAGGED_HEAD, UNTAGGED_HEAD, opcode};
use crate::segment::Quotable;
use crate::{AtomicRequest, Cause, Operation, ReadRequest, Segment, Terminate};

/// Reads frames, and checks their versions, lengths, order and CRCs.
#[derive(Debug)]
pub struct Decoder {
    crc: bool,
    sequence_numbers: [u32; 4],
    /// Where the next segment of a send must start.
    send_offset: u32,
}

/// A frame's head. Its payload follows in the stream, and then a trailer to skip.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// What the head says.
    pub segment: Segment,
    head_len: u16,
    segment_len: u16,
    head: Quotable,
}

impl Frame {
    /// How many bytes were decoded.
    #[inline]
    pub fn head_len(&self) -> usize {
        self.head_len.into()
    }

    /// How many bytes of payload follow the head.
    #[inline]
    pub fn payload_len(&self) -> usize {
        LENGTH_FIELD + usize::from(self.segment_len) - self.head_len()
    }

    /// How many bytes follow the payload, before the next frame.
    #[inline]
    pub fn trailer_len(&self) -> usize {
        layout::frame_len(self.segment_len.into()) - self.head_len() - self.payload_len()
    }

    /// The Terminate message that refuses this frame.
    pub fn refuse(&self, cause: Cause) -> Terminate {
        Terminate { cause, culprit: Some(self.head) }
    }
}

impl Decoder {
    /// A decoder for a new connection, on which CRCs are on or off.
    pub fn new(crc: bool) -> Self {
        Self { crc, sequence_numbers: layout::FIRST_SEQUENCE_NUMBERS, send_offset: 0 }
    }

    /// Decodes the frame that `bytes` starts with, or gives `None` and changes nothing if more are
    /// needed. With CRCs on, it needs the whole frame.
    ///
    /// An error is the message to send before closing the connection.
    #[inline]
    pub fn decode(&mut self, bytes: &[u8]) -> Result<Option<Frame>, Terminate> {
        let Ok((start, _)) = layout::Start::read_from_prefix(bytes) else { return Ok(None) };
        let segment_len = start.segment_len.get();
        if self.crc {
            let Some(frame) = bytes.get(..layout::frame_len(segment_len.into())) else {
                return Ok(None);
            };
            let (covered, crc) = frame.split_at(frame.len() - CRC_FIELD);
            if crc32c::crc32c(covered).to_le_bytes() != crc {
                return Err(Cause::CRC.into());
            }
        }
        let head_len = head_len(&start);
        let Some(payload_len) = (LENGTH_FIELD + usize::from(segment_len)).checked_sub(head_len)
        else {
            return Err(Cause::BAD_OPERATION.into());
        };
        let Some(head) = bytes.get(..head_len) else { return Ok(None) };
        let quotable = Quotable::of(head);
        match self.segment(&start, &head[size_of_val(&start)..], payload_len) {
            Ok(segment) => {
                Ok(Some(Frame { segment, head_len: head_len as u16, segment_len, head: quotable }))
            }
            Err(cause) => Err(Terminate { cause, culprit: Some(quotable) }),
        }
    }

    #[inline]
    fn segment(
        &mut self,
        start: &layout::Start,
        header: &[u8],
        payload_len: usize,
    ) -> Result<Segment, Cause> {
        let (tagged, last) = (start.ddp & layout::TAGGED != 0, start.ddp & layout::LAST != 0);
        if start.ddp & layout::DDP_VERSION_MASK != layout::DDP_VERSION {
            return Err(if tagged { Cause::TAGGED_VERSION } else { Cause::UNTAGGED_VERSION });
        }
        if start.rdmap & layout::RDMAP_VERSION_MASK != layout::RDMAP_VERSION {
            return Err(Cause::RDMAP_VERSION);
        }
        let opcode = start.rdmap & layout::OPCODE_MASK;
        if !tagged {
            return self.untagged(opcode, last, header, payload_len);
        }
        let to = read::<layout::Tagged>(header)?.into();
        match opcode {
            opcode::WRITE => Ok(Segment::Write { to, last }),
            opcode::READ_RESPONSE => Ok(Segment::ReadResponse { to, last }),
            _ => Err(Cause::UNEXPECTED_OPCODE),
        }
    }

    #[inline]
    fn untagged(
        &mut self,
        opcode: u8,
        last: bool,
        header: &[u8],
        payload_len: usize,
    ) -> Result<Segment, Cause> {
        let (header, body) =
            layout::Untagged::read_from_prefix(header).map_err(|_| Cause::BAD_OPERATION)?;
        let (queue, offset) = (layout::queue_of(opcode), header.offset.get());
        let segment = match opcode {
            opcode::SEND | opcode::SEND_SOLICITED => {
                Segment::Send { offset, last, solicited: opcode == opcode::SEND_SOLICITED }
            }
            // The peer is gone either way, and its reason is worth more than its numbering.
            opcode::TERMINATE => {
                return Ok(Segment::Terminate(Cause(read::<layout::Terminate>(body)?.cause.get())));
            }
            _ => whole_message(opcode, body)?,
        };
        let is_send = matches!(segment, Segment::Send { .. });
        if header.queue.get() as usize != queue {
            return Err(Cause::QUEUE_NUMBER);
        } else if header.sequence_number.get() != self.sequence_numbers[queue] {
            return Err(Cause::SEQUENCE_NUMBER);
        } else if offset != if queue == 0 { self.send_offset } else { 0 } {
            return Err(Cause::MESSAGE_OFFSET);
        } else if !is_send && (!last || offset > 0 || payload_len > 0) {
            return Err(Cause::BAD_OPERATION);
        }
        if is_send {
            let end = offset.checked_add(payload_len as u32).ok_or(Cause::TOO_LONG)?;
            self.send_offset = if last { 0 } else { end };
        }
        self.sequence_numbers[queue] = self.sequence_numbers[queue].wrapping_add(last.into());
        Ok(segment)
    }
}

/// The head takes in the body of a message that has one.
#[inline]
fn head_len(start: &layout::Start) -> usize {
    if start.ddp & layout::TAGGED != 0 {
        return TAGGED_HEAD;
    }
    let body = match start.rdmap & layout::OPCODE_MASK {
        opcode::READ_REQUEST => size_of::<layout::ReadRequest>(),
        opcode::TERMINATE => size_of::<layout::Terminate>(),
        opcode::IMMEDIATE | opcode::IMMEDIATE_SOLICITED => size_of::<u64>(),
        opcode::ATOMIC_REQUEST => size_of::<layout::AtomicRequest>(),
        opcode::ATOMIC_RESPONSE => size_of::<layout::AtomicResponse>(),
        _ => 0,
    };
    UNTAGGED_HEAD + body
}

fn whole_message(opcode: u8, body: &[u8]) -> Result<Segment, Cause> {
    Ok(match opcode {
        opcode::READ_REQUEST => {
            let layout::ReadRequest { sink, len, source } = read(body)?;
            Segment::ReadRequest(ReadRequest {
                source: source.into(),
                sink: sink.into(),
                len: len.get(),
            })
        }
        opcode::IMMEDIATE | opcode::IMMEDIATE_SOLICITED => Segment::Immediate {
            data: read(body)?,
            solicited: opcode == opcode::IMMEDIATE_SOLICITED,
        },
        opcode::ATOMIC_REQUEST => Segment::AtomicRequest(atomic_request(&read(body)?)?),
        opcode::ATOMIC_RESPONSE => {
            let layout::AtomicResponse { id, original } = read(body)?;
            Segment::AtomicResponse { id: id.get(), original: original.get() }
        }
        opcode::SEND_INVALIDATE | opcode::SEND_SOLICITED_INVALIDATE => {
            return Err(Cause::CANNOT_INVALIDATE);
        }
        _ => return Err(Cause::UNEXPECTED_OPCODE),
    })
}

fn atomic_request(body: &layout::AtomicRequest) -> Result<AtomicRequest, Cause> {
    let (value, mask) = (body.add_or_swap.get(), body.add_or_swap_mask.get());
    let operation = match body.operation.get() & layout::OPERATION_MASK {
        layout::FETCH_ADD => Operation::FetchAdd { add: value, boundaries: mask },
        layout::COMPARE_SWAP => Operation::CompareSwap {
            compare: body.compare.get(),
            compare_mask: body.compare_mask.get(),
            swap: value,
            swap_mask: mask,
        },
        _ => return Err(Cause::UNEXPECTED_OPCODE),
    };
    Ok(AtomicRequest { id: body.id.get(), target: body.target.into(), operation })
}

#[inline]
fn read<T: FromBytes>(bytes: &[u8]) -> Result<T, Cause> {
    T::read_from_bytes(bytes).map_err(|_| Cause::BAD_OPERATION)
}
