//! The reasons that a Terminate message can give.

use std::fmt;

/// Why a stream ends: the layer, error type and error code of a Terminate message, in 16 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cause(pub u16);

macro_rules! causes {
    ($($name:ident = $code:literal, $words:literal;)*) => {
        impl Cause {
            $(
                #[doc = concat!("Means that ", $words, ".")]
                pub const $name: Self = Self($code);
            )*

            fn words(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some($words),)*
                    _ => None,
                }
            }
        }
    };
}

causes! {
    LOCAL_FAILURE = 0x0000, "its sender had a failure of its own";
    SOURCE_KEY = 0x0100, "a read or atomic operation has an invalid key";
    SOURCE_BOUNDS = 0x0101, "a read or atomic operation lies outside its region";
    ACCESS_RIGHTS = 0x0102, "the region lacks the right";
    SOURCE_FOREIGN = 0x0103, "a read or atomic operation has another connection's key";
    SOURCE_WRAP = 0x0104, "the address of a read or atomic operation wraps around";
    RDMAP_VERSION = 0x0205, "the RDMAP version is not 1";
    UNEXPECTED_OPCODE = 0x0206, "the opcode is unknown or out of place";
    BAD_OPERATION = 0x0207, "the operation is malformed, or cannot be served";
    CANNOT_INVALIDATE = 0x0209, "the key cannot be invalidated";
    PLACEMENT_FAILURE = 0x1000, "the receive's memory could not be written";
    SINK_KEY = 0x1100, "a write or response has an invalid key";
    SINK_BOUNDS = 0x1101, "a write or response lies outside its region";
    SINK_FOREIGN = 0x1102, "a write or response has another connection's key";
    SINK_WRAP = 0x1103, "the address of a write or response wraps around";
    TAGGED_VERSION = 0x1104, "the DDP version of a tagged segment is not 1";
    QUEUE_NUMBER = 0x1201, "the queue number does not fit the opcode";
    NO_RECEIVE = 0x1202, "no receive was posted";
    SEQUENCE_NUMBER = 0x1203, "the message sequence number is out of order";
    MESSAGE_OFFSET = 0x1204, "the message offset is out of order";
    TOO_LONG = 0x1205, "the message is longer than the receive";
    UNTAGGED_VERSION = 0x1206, "the DDP version of an untagged segment is not 1";
    CRC = 0x2002, "a frame's CRC is wrong";
    READ_DEPTH = 0x2006, "more reads at once were asked for than can be served";
    NO_READY_SIGNAL = 0x2007, "the two ends share no ready-to-receive signal";
}

impl Cause {
    /// Whether a key, its bounds or its rights were violated.
    pub fn is_access_violation(self) -> bool {
        matches!(self.0 >> 8, 0x01 | 0x11) && self != Self::TAGGED_VERSION
    }

    /// Whether the Terminate message quotes the offending header. Failures of one's own, and those
    /// of the framing, have none.
    pub(crate) fn quotes_header(self) -> bool {
        matches!(self.0 >> 8, 0x01 | 0x02 | 0x11 | 0x12)
    }

    pub(crate) fn is_from_rdmap(self) -> bool {
        self.0 >> 12 == 0
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (layer, kind, code) = (self.0 >> 12, self.0 >> 8 & 0xf, self.0 & 0xff);
        let words = self.words().unwrap_or("the cause is unspecified");
        write!(f, "{words} (iWARP layer {layer}, error type {kind}, code {code:#04x})")
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
