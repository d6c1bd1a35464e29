//! The transfer layer's rules, on every device that `FERROVERBS_TEST_DEVICES` lists.

#[allow(dead_code, reason = "it serves the core's suite too")]
#[path = "../../../ferroverbs/tests/conformance/fixture.rs"]
mod fixture;
#[path = "../../../ferroverbs/tests/conformance/soak.rs"]
mod soak;

mod admission;
mod connections;
mod departures;
mod details;
mod layouts;
mod load;
mod matching;
mod messages;
mod pair;
mod puts;
mod serving;
mod sharing;
mod strangers;
mod stream_admission;
mod stream_selector;
mod streams;
mod timeouts;
mod truncation;
