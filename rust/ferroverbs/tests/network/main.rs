//! Tests of `tcp0` that need a network of their own, which `tests/network` makes.

#[allow(dead_code, reason = "it serves the conformance suite too")]
#[path = "../conformance/fixture.rs"]
mod fixture;

mod cut_link;
mod dissection;
