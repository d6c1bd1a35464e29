//! Runs the program's admission hook, with the lock let go so that it may use the worker.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Locked;

/// What a client is told in place of the hook's own failure, which is not its business.
pub const HOOK_FAILED: &str = "the server's admission hook has failed";

impl Locked<'_> {
    /// A binding has a hook of its own, and learns from its reports when to run that.
    #[inline]
    pub(super) fn judge_if_due(&mut self) {
        if self.admission.awaits_judge()
            && let Some(hook) = self.state.hook.clone()
        {
            self.state.waiters.find_driver(false);
            self.judge(|address, introduction| hook.judge(address, introduction));
            // After a close this is the last of it, and what it holds may take the lock.
            self.unlocked(|| drop(hook));
        }
    }

    /// Judges the clients that wait now, unless another thread is at it.
    #[cold]
    pub(crate) fn judge(&mut self, mut hook: impl FnMut(SocketAddr, &[u8]) -> Result<(), String>) {
        if std::mem::replace(&mut self.admission.is_judging, true) {
            return;
        }
        for _ in 0..self.admission.unjudged.len() {
            let Some(it) = self.admission.unjudged.pop_front() else { break };
            let ask = AssertUnwindSafe(|| hook(it.address, &it.introduction));
            let verdict = self.unlocked(|| catch_unwind(ask));
            self.hear_verdict(it, verdict.unwrap_or_else(|_| Err(HOOK_FAILED.to_owned())));
        }
        self.admission.is_judging = false;
    }
}
