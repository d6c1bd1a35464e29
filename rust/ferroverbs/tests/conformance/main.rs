//! One suite for every device. Where devices differ, it asserts what each one's capabilities imply.
//!
//! It runs on the embedded devices, or on those in `FERROVERBS_TEST_DEVICES`, a list such as
//! `rxe0=192.0.2.1 siw0=192.0.2.9`. A device that is named and missing fails every test.

mod completions;
mod connections;
mod datagrams;
mod devices;
mod failures;
mod faults;
mod fixture;
mod manual;
mod memory;
mod placement;
mod processes;
mod refusals;
mod shared_queue;
mod silent;
mod transfers;
