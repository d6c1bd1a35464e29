//! Pairs receives with messages by MPI's rules: the oldest that fits, so that nothing overtakes.

use std::collections::VecDeque;

/// As the tag of a receive or a probe, it fits every message. No message can have it.
pub const ANY_TAG: u64 = u64::MAX;

/// Where a message comes from, and its tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) peer: u64,
    pub(crate) tag: u64,
}

/// Which messages a receive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern {
    pub(crate) peer: Option<u64>,
    pub(crate) tag: u64,
}

impl Pattern {
    #[inline]
    fn fits(self, label: Label) -> bool {
        self.peer.is_none_or(|peer| peer == label.peer)
            && (self.tag == ANY_TAG || self.tag == label.tag)
    }
}

/// No receive in it fits a message in it.
pub(crate) struct Matcher<Receive, Message> {
    receives: VecDeque<(Pattern, Receive)>,
    unexpected: VecDeque<(Label, Message)>,
}

impl<Receive: PartialEq, Message> Matcher<Receive, Message> {
    pub(crate) fn new() -> Self {
        Self { receives: VecDeque::new(), unexpected: VecDeque::new() }
    }

    /// Takes the receive for a message that has arrived. If there is none, `hold` the message.
    #[inline]
    pub(crate) fn take_receive(&mut self, label: Label) -> Option<Receive> {
        let index = self.receives.iter().position(|(pattern, _)| pattern.fits(label))?;
        if index == 0 { self.receives.pop_front() } else { self.receives.remove(index) }
            .map(|(_, receive)| receive)
    }

    pub(crate) fn hold(&mut self, label: Label, message: Message) {
        self.unexpected.push_back((label, message));
    }

    /// Takes the message for a new receive. If there is none, `post` the receive.
    #[inline]
    pub(crate) fn take_message(&mut self, pattern: Pattern) -> Option<Message> {
        let index = self.unexpected.iter().position(|(label, _)| pattern.fits(*label))?;
        self.unexpected.remove(index).map(|(_, message)| message)
    }

    #[inline]
    pub(crate) fn post(&mut self, pattern: Pattern, receive: Receive) {
        self.receives.push_back((pattern, receive));
    }

    /// The message that a receive would take now.
    pub(crate) fn peek(&self, pattern: Pattern) -> Option<&Message> {
        self.unexpected.iter().find(|(label, _)| pattern.fits(*label)).map(|(_, message)| message)
    }

    pub(crate) fn withdraw(&mut self, receive: &Receive) {
        self.receives.retain(|(_, posted)| posted != receive);
    }

    pub(crate) fn withdraw_receives_from(&mut self, peer: u64) {
        self.receives.retain(|(pattern, _)| pattern.peer != Some(peer));
    }

    pub(crate) fn discard_messages_from(&mut self, peer: u64) {
        self.unexpected.retain(|(label, _)| label.peer != peer);
    }
}
