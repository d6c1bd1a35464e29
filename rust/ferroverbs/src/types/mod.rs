//! Plain data: opcodes, statuses, attributes, events, the C layouts, errors and settings.

#[macro_use]
mod macros;

mod address;
mod address_vector;
mod async_event;
mod completion;
mod connection;
mod device;
mod error;
mod fault;
mod limits;
mod memory;
mod opcode;
mod queue_pair;
pub(crate) mod raw;
mod refusal;
mod resource_id;
pub mod settings;
mod shared;
pub(crate) mod transition;

pub(crate) use address::*;
pub use address_vector::*;
pub use async_event::*;
pub use completion::*;
pub use connection::*;
pub use device::*;
pub use error::*;
pub use fault::*;
pub use limits::*;
pub use memory::*;
pub use opcode::*;
pub use queue_pair::*;
pub use refusal::*;
pub use resource_id::*;
pub use shared::*;
