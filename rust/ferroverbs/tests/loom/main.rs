//! The embedded devices' own source, under the orders that the memory model allows with up to three preemptions.

#[path = "../../src/provider/software/shm/doorbell.rs"]
mod doorbell;
mod frames;
mod os;
mod parking;
#[allow(dead_code, reason = "the model needs only a part of it")]
#[path = "../../src/provider/software/shm/ring.rs"]
mod ring;
#[path = "../../src/provider/software/engine/rounds.rs"]
mod rounds;
#[allow(dead_code, reason = "the model needs only a part of it")]
#[path = "../../src/provider/software/engine/scheduler.rs"]
mod scheduler;
mod segment;

mod sync {
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub(crate) fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}

fn model(check: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_permutations) = (Some(3), Some(1_000_000));
    model.check(check);
}
