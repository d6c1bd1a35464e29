//! Takes a listening socket's clients on the reactor.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use rustix::event::epoll::EventFlags;

use super::{Reactor, Watch};

/// How long to leave clients in the backlog when this process has no room for them.
const PAUSE: Duration = Duration::from_millis(100);

/// Stops when dropped.
pub(crate) struct Acceptor {
    _watch: Arc<OnceLock<Watch>>,
}

impl Acceptor {
    /// Calls `take` while a client waits. It returns whether it could take more, or needs a pause.
    pub(crate) fn start(
        listener: Arc<dyn AsFd + Send + Sync>,
        take: impl Fn() -> bool + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (reactor, watch) = (Reactor::get()?, Arc::new(OnceLock::new()));
        let weak = Arc::downgrade(&watch);
        let callback = move || {
            if !take() {
                set_interest(&weak, EventFlags::empty());
                let weak = weak.clone();
                reactor.after(PAUSE, move || set_interest(&weak, EventFlags::IN));
            }
        };
        let started = reactor.watch(listener, callback)?;
        watch.get_or_init(|| started);
        Ok(Self { _watch: watch })
    }
}

fn set_interest(watch: &Weak<OnceLock<Watch>>, interest: EventFlags) {
    if let Some(Err(cause)) = watch.upgrade().and_then(|it| Some(it.get()?.set_interest(interest)))
    {
        tracing::warn!("a listener could not pause or resume: {cause}");
    }
}
