//! Peers that are killed, stopped or cut off, under the verbs and under the transfer layer.

#[allow(dead_code, reason = "it serves the conformance suites too")]
#[path = "../../../ferroverbs/tests/conformance/fixture.rs"]
mod fixture;
#[path = "../../../ferroverbs/tests/conformance/soak.rs"]
mod soak;

mod cut_link;
mod traffic;
mod verbs;
mod victim;
mod workers;
