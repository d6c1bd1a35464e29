//! The memory that a Java thread lends to one call: a header, a body, and the tokens of threads to wake.
//!
//! The body holds an order on the way down, and outcomes, notices or a name on the way up.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use ferroverbs_transfer::binding::{self, Binding, PeerKey, Started, Step, Topic, Waiter};
use ferroverbs_transfer::{Peer, Worker};

use super::BoundWorker;
use super::order::Order;
use super::reports::{Arrival, Finished, Name};
use crate::failure::Result;

/// The most outcomes, tokens or notices that one call gives.
pub(crate) const BATCH: usize = 64;
pub(crate) const BODY: usize = size_of::<Header>().next_multiple_of(64);
pub(crate) const TOKENS: usize = BODY + BATCH * size_of::<Finished>();
pub(crate) const BYTES: usize = BODY + BATCH * size_of::<Arrival>();
const _: () = assert!(TOKENS + BATCH * 8 <= BYTES && BODY + size_of::<Order>() <= BYTES);

/// What a start gives for a request that is done. No request has such a number.
pub(crate) const SENT: i64 = 0;
pub(crate) const FINISHED: i64 = 1;

#[repr(C)]
pub(crate) struct Header {
    /// Of the caller's table of peers.
    pub(crate) version: i64,
    /// Other threads read this, to learn whether the caller has outcomes yet to hand on.
    pub(crate) outcomes: AtomicI64,
    pub(crate) tokens: i64,
    pub(crate) has_more: i64,
    pub(crate) has_followers: i64,
    /// Whether the caller must run the admission hook.
    pub(crate) has_applicants: i64,
    // The rest is a waiter's.
    pub(crate) topic: i64,
    pub(crate) subject: i64,
    pub(crate) step: i64,
    pub(crate) follower: i64,
    pub(crate) token: i64,
    pub(crate) yields: i64,
    pub(crate) can_sleep: i64,
    /// The worker's count, as of the step before.
    pub(crate) interrupts: i64,
    /// Whether the topic holds, after a step.
    pub(crate) holds: i64,
}

#[derive(Clone, Copy)]
pub(crate) enum TopicKind {
    Request,
    Claim,
    Group,
    Notice,
    Newcomer,
    Event,
    Progress,
    Connected,
    Ended,
    Space,
    Closed,
}

/// What a call collects.
#[derive(Clone, Copy)]
pub(crate) enum Collect {
    /// The outcomes and tokens that there are.
    Reports,
    /// Those, after making progress.
    Progress,
    Tokens,
    /// Those, after finding another thread to drive.
    Relief,
}

pub(crate) struct Exchange(*mut Header);

/// A field of the header. No reference covers the whole, since other threads read `outcomes`.
macro_rules! field {
    ($exchange:expr, $name:ident) => {
        // SAFETY: the promise to `at`.
        *unsafe { &mut (*$exchange.0).$name }
    };
}

impl Exchange {
    /// # Safety
    /// `address` is that of `BYTES` aligned bytes, of which other threads only read `outcomes`. If they
    /// hold an order with memory by address, that is valid, and writable if need be, until its report.
    #[inline]
    pub(crate) unsafe fn at(address: i64) -> Self {
        Self(address as *mut Header)
    }

    #[inline]
    pub(crate) fn bind<'a>(&self, worker: &'a Worker) -> Binding<'a> {
        worker.bind(field!(self, version) as u64)
    }

    #[inline]
    pub(crate) fn order(&self) -> &Order {
        // SAFETY: any bits are an order, and the body is written only through `&mut self`.
        unsafe { &*self.0.byte_add(BODY).cast() }
    }

    #[inline]
    fn store<T>(&mut self, start: usize, index: usize, value: T) {
        assert!(start + (index + 1) * size_of::<T>() <= BYTES);
        // SAFETY: the promise to `at`.
        unsafe { self.0.byte_add(start).cast::<T>().add(index).write(value) }
    }

    pub(crate) fn give_name(&mut self, name: binding::Name) -> Result<()> {
        Name::new(name).map(|name| self.store(BODY, 0, name))
    }

    /// Returns the request's number, unless it is done.
    #[inline]
    pub(crate) fn give_start(&mut self, started: Started) -> Result<i64> {
        Ok(match started {
            Started::Sent => SENT,
            Started::Open(request) => request as i64,
            Started::Finished(report) => {
                self.store(BODY, 0, Finished::new(report)?);
                FINISHED
            }
        })
    }

    /// Returns how many outcomes it has given.
    #[inline]
    fn give_reports(&mut self, binding: &mut Binding<'_>, most_outcomes: usize) -> Result<i32> {
        let (mut outcomes, mut tokens) = (0, 0);
        while outcomes < most_outcomes
            && let Some(report) = binding.next_report()
        {
            self.store(BODY, outcomes, Finished::new(report)?);
            outcomes += 1;
        }
        while tokens < BATCH
            && let Some(token) = binding.next_token()
        {
            self.store(TOKENS, tokens, token);
            tokens += 1;
        }
        // SAFETY: the promise to `at`.
        unsafe { &(*self.0).outcomes }.store(outcomes as i64, Relaxed);
        field!(self, tokens) = tokens as i64;
        field!(self, has_more) = (outcomes == BATCH || tokens == BATCH).into();
        field!(self, has_followers) = binding.has_followers().into();
        field!(self, has_applicants) = (most_outcomes > 0 && binding.awaits_judge()).into();
        Ok(outcomes as i32)
    }

    #[inline]
    pub(crate) fn collect(&mut self, worker: &Worker, what: i32) -> Result<i32> {
        let binding = &mut self.bind(worker);
        let what = variant!(what.into(), Collect [Reports, Progress, Tokens, Relief]);
        match what {
            Some(Collect::Progress) => binding.progress(),
            Some(Collect::Relief) => binding.step_aside(),
            _ => {}
        }
        let takes_outcomes = matches!(what, Some(Collect::Reports | Collect::Progress));
        self.give_reports(binding, if takes_outcomes { BATCH } else { 0 })
    }

    /// Returns how many notices it has given, and says in `has_more` whether there are reports to take.
    #[inline]
    pub(crate) fn probe(
        &mut self,
        binding: &mut Binding<'_>,
        from: Option<&Peer>,
        most: usize,
    ) -> Result<i32> {
        let mut count = 0;
        while count < most {
            match binding.next_notice(from) {
                Ok(Some(notice)) => self.store(BODY, count, Arrival::new(notice)?),
                // A source that has ended says so again on the next call.
                Err(cause) if count == 0 => return Err(cause.into()),
                _ => break,
            }
            count += 1;
        }
        field!(self, has_more) = binding.has_reports().into();
        Ok(count as i32)
    }

    #[inline]
    pub(crate) fn step(&self) -> Step {
        variant!(field!(self, step), Step [Spin, Sleep, Follow, StandBy, Park, Nap])
            .unwrap_or(Step::Done)
    }

    #[inline]
    fn topic(&self) -> Topic {
        let (kind, subject) = (field!(self, topic), field!(self, subject) as u64);
        match variant!(kind, TopicKind [Request, Claim, Group, Notice, Newcomer, Event, Progress, Connected, Ended, Space, Closed])
        {
            Some(TopicKind::Request) => Topic::Request(subject),
            Some(TopicKind::Claim) => Topic::Claim(subject),
            Some(TopicKind::Group) => Topic::Group(subject as u32),
            Some(TopicKind::Notice) => Topic::Notice(PeerKey(subject)),
            Some(TopicKind::Newcomer) => Topic::Newcomer,
            Some(TopicKind::Event) => Topic::Event,
            Some(TopicKind::Progress) => Topic::Progress,
            Some(TopicKind::Connected) => Topic::Connected(PeerKey(subject)),
            Some(TopicKind::Ended) => Topic::Ended(PeerKey(subject)),
            Some(TopicKind::Space) => Topic::Space,
            Some(TopicKind::Closed) | None => Topic::Closed,
        }
    }

    /// Takes the waiter's step, and returns its next.
    #[inline]
    pub(crate) fn advance(&mut self, held: &BoundWorker, timeout: Option<Duration>) -> Result<i32> {
        let mut waiter = Waiter {
            topic: self.topic(),
            step: self.step(),
            follower: field!(self, follower) as u64,
            token: Some(field!(self, token) as u64),
            yields: field!(self, yields) as u64,
            can_sleep: field!(self, can_sleep) != 0,
        };
        let binding = &mut self.bind(&held.worker);
        let interrupts = held.interrupts.load(SeqCst);
        // The bell that was rung for this thread may have woken an earlier sleeper.
        if std::mem::replace(&mut field!(self, interrupts), interrupts) != interrupts
            && waiter.step == Step::Sleep
        {
            waiter.step = Step::Spin;
        }
        binding.advance(&mut waiter, timeout);
        field!(self, follower) = waiter.follower as i64;
        field!(self, yields) = waiter.yields as i64;
        field!(self, holds) = (waiter.step == Step::Done && binding.holds(waiter.topic)).into();
        // An outcome may run the program's code, which a follower must not: it could not be woken there.
        let most = if matches!(waiter.step, Step::Park | Step::Nap) { 0 } else { BATCH };
        self.give_reports(binding, most)?;
        Ok(waiter.step as i32)
    }
}
