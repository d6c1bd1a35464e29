//! Registered memory.

mod backing;
mod region;
mod share;
mod slice;
mod slices;

pub use backing::Pages;
pub use region::MemoryRegion;
pub use share::Share;
pub use slice::Slice;
pub use slices::Slices;
