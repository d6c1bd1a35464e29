//! Carries out one peer's plans, in order: posts each window when there is room, and finishes it.
#![allow(unsafe_code)]

use std::collections::VecDeque;

use ferroverbs::Opcode;
use ferroverbs::raw::Element;

use super::endpoint::{DATA_DEPTH, Endpoint};
use super::staging::{Staging, staged_bytes};
use crate::protocol::{Entry, Kind, PeerKey, Protocol, Queue};
use crate::types::wire::Garbled;
use crate::types::{
    Direction, Layout, Limits, Part, Planner, RequestKey, RequestState, Result, SMALL, Slice,
    Window,
};

/// More would only make packets wait longer behind it.
const MOST_BYTES_IN_FLIGHT: u64 = 8 << 20;
/// Enough to copy one window while others cross.
const MOST_LARGE_BUFFERS: u32 = 4;

/// What the links of one worker share.
pub(crate) struct Resources {
    pub(crate) staging: Staging,
    pub(crate) limits: Limits,
}

/// The first of a session's jobs, while its windows are being posted.
struct Job {
    request: RequestKey,
    planner: Planner,
    /// A window that is planned, and waits for room.
    waiting: Option<Window>,
    /// Whether that is for a staging buffer.
    awaits_buffer: bool,
    /// How many windows have been read and must still be written back.
    unpatched: u32,
}

impl Job {
    fn new(request: RequestKey, entry: &mut Entry, limits: &Limits) -> Self {
        let planner = match entry.extra().planner.take() {
            Some(planner) => *planner,
            None => {
                let message = Layout::contiguous(entry.size);
                Planner::new(message.clone(), message, limits.rules(Direction::Get, &entry.buffer))
            }
        };
        Self { request, planner, waiting: None, awaits_buffer: false, unpatched: 0 }
    }
}

/// A window that is posted. Only its last work request is signalled.
pub(crate) struct PostedWindow {
    request: RequestKey,
    stage: Stage,
    /// The id of its last work request.
    work_id: u64,
    pub(crate) window: Window,
    pub(crate) staging: Option<Slice>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Reading,
    ReadingToPatch,
    Writing,
}

#[derive(Default)]
pub(crate) struct OneSided {
    job: Option<Job>,
    posted: VecDeque<PostedWindow>,
    /// Requests that are posted as one work request with no plan, and that one's id.
    unplanned: VecDeque<(RequestKey, u64)>,
    load: Load,
}

/// What the posted windows take up.
#[derive(Default)]
struct Load {
    requests: u32,
    bytes: u64,
    small_buffers: u32,
    large_buffers: u32,
}

impl Load {
    #[inline]
    fn of(window: &Window) -> Self {
        let large_buffers = (window.staged && window.wire_len() > SMALL as u64).into();
        let small_buffers = u32::from(window.staged) - large_buffers;
        Self { requests: window.requests, bytes: window.wire_len(), small_buffers, large_buffers }
    }

    #[inline]
    fn try_add(&mut self, window: &Window) -> bool {
        let more = Self::of(window);
        let fits = self.requests + more.requests <= DATA_DEPTH
            && self.bytes < MOST_BYTES_IN_FLIGHT
            && self.large_buffers + more.large_buffers <= MOST_LARGE_BUFFERS;
        if fits {
            self.requests += more.requests;
            self.bytes += more.bytes;
            self.small_buffers += more.small_buffers;
            self.large_buffers += more.large_buffers;
        }
        fits
    }

    #[inline]
    fn remove(&mut self, window: &Window) {
        let less = Self::of(window);
        self.requests -= less.requests;
        self.bytes -= less.bytes;
        self.small_buffers -= less.small_buffers;
        self.large_buffers -= less.large_buffers;
    }
}

impl OneSided {
    /// Whether a read is under way whose sender waits to hear of its end.
    pub(crate) fn is_reading_a_message(&self, protocol: &Protocol) -> bool {
        let kind_of = |it: &PostedWindow| protocol.requests.table[it.request].kind;
        self.posted.iter().any(|it| !matches!(kind_of(it), Kind::Put | Kind::Get))
    }

    /// Whether the session's first job would be under way, but for a staging buffer.
    pub(crate) fn awaits_buffer(&self, first: Option<RequestKey>) -> bool {
        self.job.as_ref().is_some_and(|job| Some(job.request) == first && job.awaits_buffer)
    }

    pub(crate) fn oldest_window_of(&self, request: RequestKey) -> Option<&PostedWindow> {
        self.posted.iter().find(|it| it.request == request)
    }

    #[inline(never)]
    pub(crate) fn issue(
        &mut self,
        peer: PeerKey,
        endpoint: &mut Endpoint,
        protocol: &mut Protocol,
        resources: &mut Resources,
    ) -> Result<()> {
        let Protocol { sessions, requests, .. } = protocol;
        while let Some(session) = sessions.get(peer)
            && let Some(request) = session.first(Queue::Job)
        {
            let entry = &mut requests.table[request];
            // One of which nothing was posted may have been cancelled.
            self.job.take_if(|job| job.request != request);
            let job = self.job.get_or_insert_with(|| Job::new(request, entry, &resources.limits));
            let direction = job.planner.rules.direction;
            let Some(window) = job.waiting.take().or_else(|| job.planner.next()) else {
                if job.unpatched > 0 {
                    break;
                }
                // A send is delivered only after the writes before it, so a put's notice need not wait.
                if direction == Direction::Put || entry.size == 0 {
                    session.announce(request, requests);
                    requests.settle(request);
                } else {
                    session.place(request, None, requests);
                }
                self.job = None;
                continue;
            };
            let len = window.wire_len() as usize;
            let held = if len > SMALL { self.load.large_buffers } else { self.load.small_buffers };
            if !self.load.try_add(&window) {
                job.waiting = Some(window);
                break;
            }
            let staging = window
                .staged
                .then(|| resources.staging.take(len, peer, held))
                .transpose()?
                .flatten();
            job.awaits_buffer = window.staged && staging.is_none();
            if job.awaits_buffer {
                self.load.remove(&window);
                job.waiting = Some(window);
                break;
            }
            let stage = match direction {
                Direction::Get => Stage::Reading,
                Direction::Put if window.must_read_first(direction) => Stage::ReadingToPatch,
                Direction::Put => Stage::Writing,
            };
            job.unpatched += u32::from(stage == Stage::ReadingToPatch);
            let mut window = PostedWindow { request, stage, work_id: 0, window, staging };
            let posted = window.post(endpoint, entry, &resources.limits);
            self.posted.push_back(window);
            posted?;
        }
        Ok(())
    }

    /// Only once the queue pair is gone.
    pub(crate) fn give_back_buffers(self, staging: &mut Staging, peer: PeerKey) {
        self.posted
            .into_iter()
            .filter_map(|it| it.staging)
            .for_each(|it| staging.give_back(it, peer));
    }

    /// Adds a put or get of the entry's whole buffer as one work request, if there is room for it.
    #[inline]
    pub(super) fn try_post_unplanned(
        &mut self,
        request: RequestKey,
        entry: &mut Entry,
        endpoint: &mut Endpoint,
        limits: &Limits,
    ) -> bool {
        let key = entry.buffer.key(limits.any_memory).filter(|_| self.load.requests < DATA_DEPTH);
        let (Some(key), Some(remote)) = (key, entry.remote()) else { return false };
        let (address, size) = (entry.buffer.address(), entry.size);
        // SAFETY: the request keeps its buffer until this completes or the link has dropped its queue pair.
        unsafe { endpoint.push_element(Element { address, length: size as u32, key }) };
        let opcode = if entry.kind == Kind::Put { Opcode::Write } else { Opcode::Read };
        let (work_id, extra) = (endpoint.push_data(opcode, remote, true), entry.extra());
        (extra.work_id, extra.completions_owed, extra.wire_bytes) = (work_id, 1, size);
        entry.state = RequestState::Moving;
        self.unplanned.push_back((request, work_id));
        self.load.requests += 1;
        true
    }

    /// An unplanned request or a window has completed. That is the oldest, except that Soft-iWARP lets a write pass a read.
    #[inline]
    pub(crate) fn land(
        &mut self,
        work_id: u64,
        endpoint: &mut Endpoint,
        protocol: &mut Protocol,
        resources: &mut Resources,
    ) -> Result<()> {
        let index = self.unplanned.iter().position(|(_, id)| *id == work_id);
        let Some((request, _)) = index.and_then(|index| self.unplanned.swap_remove_front(index))
        else {
            return self.land_flight(work_id, endpoint, protocol, resources);
        };
        let entry = &mut protocol.requests.table[request];
        (entry.extra().completions_owed, entry.remaining) = (0, 0);
        let bytes = entry.size;
        self.load.requests -= 1;
        protocol.note_moved(request, bytes);
        Ok(())
    }

    #[inline(never)]
    fn land_flight(
        &mut self,
        work_id: u64,
        endpoint: &mut Endpoint,
        protocol: &mut Protocol,
        resources: &mut Resources,
    ) -> Result<()> {
        let index = self.posted.iter().position(|it| it.work_id == work_id);
        let mut done = index
            .and_then(|index| self.posted.remove(index))
            .ok_or(Garbled("a window completed twice"))?;
        let entry = &mut protocol.requests.table[done.request];
        entry.extra().completions_owed -= 1;
        if let (Stage::ReadingToPatch, Some(job)) = (done.stage, &mut self.job) {
            // Its job is still the first, and its place in the send queue has just become free.
            job.unpatched -= 1;
            done.stage = Stage::Writing;
            let posted = done.post(endpoint, entry, &resources.limits);
            self.posted.push_back(done);
            return posted;
        }
        self.load.remove(&done.window);
        entry.remaining -= done.window.len();
        if let Some(mut staging) = done.staging {
            let copied = match done.stage {
                Stage::Reading => entry.buffer.unstage(&done.window, staged_bytes(&mut staging)),
                _ => Ok(()),
            };
            resources.staging.give_back(staging, PeerKey::of(entry.peer.as_deref()));
            copied?;
        }
        protocol.note_moved(done.request, done.window.len());
        Ok(())
    }
}

impl PostedWindow {
    #[inline]
    fn post(&mut self, endpoint: &mut Endpoint, entry: &mut Entry, limits: &Limits) -> Result<()> {
        let opcode = if self.stage == Stage::Writing { Opcode::Write } else { Opcode::Read };
        let (base, key) = match &mut self.staging {
            Some(staging) => {
                if opcode == Opcode::Write {
                    entry.buffer.stage(&self.window, staged_bytes(staging))?;
                }
                (staging.remote().address, Some(staging.region().local_key()))
            }
            None => (entry.buffer.address(), entry.buffer.key(limits.any_memory)),
        };
        let key = key.expect("memory that the device cannot use is staged");
        let remote = entry.remote().expect("a job has a remote address");
        let mut left = self.window.requests;
        self.window.describe(|part| match part {
            Part::Piece(piece) => {
                let element =
                    Element { address: base + piece.offset, length: piece.len as u32, key };
                // SAFETY: the layouts were checked against the buffer. The window keeps its staging, and the
                // request its buffer, until this completes or the link has dropped its queue pair.
                unsafe { endpoint.push_element(element) }
            }
            Part::Request(offset) => {
                left -= 1;
                self.work_id = endpoint.push_data(opcode, remote.offset(offset), left == 0);
            }
        });
        let extra = entry.extra();
        (extra.work_id, extra.completions_owed) = (self.work_id, extra.completions_owed + 1);
        extra.wire_bytes += self.window.wire_len();
        entry.state = RequestState::Moving;
        Ok(())
    }
}
