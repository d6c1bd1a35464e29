//! What two `tcp0` ends tell each other, beyond iWARP.
//!
//! Each message is an empty write. iWARP checks neither the key nor the address of one, so the key
//! says which message it is and the address is its argument.

use iwarp::{Frame, Segment, Tagged};

/// Covers these messages, and how costs are counted.
pub(super) const VERSION: u8 = 1;

/// What a request's frame costs besides its payload: the memory that holding it takes.
pub(super) const FRAME_COST: usize = 160;

const HELLO: u32 = u32::from_be_bytes(*b"fvbH");
const ACKNOWLEDGE: u32 = u32::from_be_bytes(*b"fvbA");
const ASK: u32 = u32::from_be_bytes(*b"fvb?");
const RESERVE: u32 = u32::from_be_bytes(*b"fvbR");

/// In a hello's address, the version lies above so many bits of budget.
const BUDGET_BITS: u32 = 56;
const MOST_BUDGET: u64 = (1 << BUDGET_BITS) - 1;

#[derive(Clone, Copy)]
pub(super) enum Control {
    /// Each end's first frame. The budget is the cost that it holds while a send lacks its receive.
    Hello { version: u8, budget: u64 },
    /// The total cost of the requests that its sender has served.
    Acknowledge(u64),
    /// Its sender waits for an acknowledgement.
    Ask,
    /// A request that is served once there is a receive, which stays for the next send.
    Reserve,
}

impl Control {
    pub(super) fn of(frame: &Frame) -> Option<Self> {
        match frame.segment {
            Segment::Write { to, last: true } if frame.payload_len() == 0 => Self::at(to),
            _ => None,
        }
    }

    /// What an empty write to this place means.
    pub(super) fn at(Tagged { key, address }: Tagged) -> Option<Self> {
        Some(match key {
            HELLO => Self::Hello {
                version: (address >> BUDGET_BITS) as u8,
                budget: address & MOST_BUDGET,
            },
            ACKNOWLEDGE => Self::Acknowledge(address),
            ASK => Self::Ask,
            RESERVE => Self::Reserve,
            _ => return None,
        })
    }

    pub(super) fn segment(self) -> Segment {
        let (key, address) = match self {
            Self::Hello { version, budget } => {
                (HELLO, u64::from(version) << BUDGET_BITS | budget.min(MOST_BUDGET))
            }
            Self::Acknowledge(cost) => (ACKNOWLEDGE, cost),
            Self::Ask => (ASK, 0),
            Self::Reserve => (RESERVE, 0),
        };
        Segment::Write { to: Tagged { key, address }, last: true }
    }
}

/// The cost of a request's frame.
pub(super) fn cost(payload_len: usize) -> u64 {
    (FRAME_COST + payload_len) as u64
}
