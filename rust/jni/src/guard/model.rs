//! Checks the protocol under every order that the memory model allows. Fences stand in for `membarrier`.
#![allow(unsafe_code)]

use std::sync::Arc;

use loom::cell::UnsafeCell;

use self::protocol::{HazardPointer, Liveness, wait_for_users};

mod primitives {
    pub(super) use loom::sync::atomic::{AtomicI64, fence};
    pub(super) use loom::thread::yield_now;
}

#[allow(clippy::duplicate_mod, reason = "here it is built on the model's primitives")]
#[path = "protocol.rs"]
mod protocol;

struct World {
    liveness: [Liveness; 2],
    /// What handle 1 stands for. The model fails a read that is not ordered with its write.
    is_alive: UnsafeCell<bool>,
    callers: [HazardPointer; 2],
}

// SAFETY: that is what the model checks.
unsafe impl Sync for World {}

#[test]
fn no_call_overlaps_or_follows_the_end_of_its_object() {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_permutations) = (Some(3), Some(1_000_000));
    model.check(|| {
        let (liveness, callers) = (Default::default(), [false; 2].map(HazardPointer::new));
        let world = Arc::new(World { liveness, is_alive: true.into(), callers });
        world.liveness[0].publish(1);
        world.liveness[1].publish(2);
        let threads = [0, 1].map(|caller| {
            let world = Arc::clone(&world);
            loom::thread::spawn(move || {
                if let Some(_guard) = world.callers[caller].enter(&world.liveness[0], 1) {
                    // SAFETY: as above.
                    assert!(world.is_alive.with(|it| unsafe { *it }));
                }
                if caller == 0 {
                    assert!(world.callers[caller].enter(&world.liveness[1], 2).is_some());
                }
            })
        });
        world.liveness[0].retire();
        wait_for_users(1, || world.callers.iter().collect());
        // SAFETY: as above.
        world.is_alive.with_mut(|it| unsafe { *it = false });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
