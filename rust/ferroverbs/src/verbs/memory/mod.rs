//! Registered memory.

mod backing;
mod region;
mod slice;
mod slices;

pub use backing::Pages;
pub use region::MemoryRegion;
pub use slice::Slice;
pub use slices::Slices;
