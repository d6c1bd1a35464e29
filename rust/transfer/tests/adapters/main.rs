//! Single rules of vendors' adapters, for verbs and workers. `./run test-adapters rust` runs these in the
//! guest, where `rxe1` and `rxe2` share a subnet.

#[allow(dead_code, reason = "it serves the conformance suites too")]
#[path = "../../../ferroverbs/tests/conformance/fixture.rs"]
mod fixture;
#[path = "../../../ferroverbs/tests/portability/log.rs"]
mod log;

mod choice;
mod limits;
mod releases;
mod requests;
mod strict;
