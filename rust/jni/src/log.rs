//! Passes `tracing` events to a Java thread.
//!
//! They go through a queue because they arise under the engine's locks, where no Java code may run.

use std::fmt::{Debug, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Past this many, events are dropped: logging must never hold a connection up.
const BACKLOG: usize = 1024;

pub(crate) struct Line {
    pub(crate) level: Level,
    pub(crate) text: String,
}

static LINES: LazyLock<Mutex<Receiver<Line>>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(BACKLOG);
    // This library has its own copy of `tracing`, and nothing else in it sets a subscriber.
    let _ = tracing::subscriber::set_global_default(Forwarder(sender));
    Mutex::new(receiver)
});

pub(crate) fn start() {
    LazyLock::force(&LINES);
}

/// Waits for the next event.
pub(crate) fn next() -> Option<Line> {
    LINES.lock().recv().ok()
}

struct Forwarder(SyncSender<Line>);

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(text, "{value:?}");
        });
        let _ = self.0.try_send(Line { level: *event.metadata().level(), text });
    }

    // Spans are never enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
