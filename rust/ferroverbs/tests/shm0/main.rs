//! Tests that meddle with a connection's shared memory. They have a process to themselves, so as to find it.

#[allow(dead_code, reason = "it serves the conformance suite too")]
#[path = "../conformance/fixture.rs"]
mod fixture;
mod full_ring;
mod garbage;
mod segment;
#[path = "../conformance/soak.rs"]
mod soak;
