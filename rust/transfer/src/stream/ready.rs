//! What a stream or a listener is ready for.

bitflags::bitflags! {
    /// What would not block now, or what a [`Selector`](super::Selector) is to watch for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Ready: u8 {
        /// A read or an accept would not block.
        const READ = 1;
        /// A write would not block. A stream that is connecting has this once it has connected or failed.
        const WRITE = 1 << 1;
        /// The input has ended, and all of it has been read.
        const END = 1 << 2;
        /// The connection has failed. What arrived before can still be read.
        const FAILED = 1 << 3;
    }
}
