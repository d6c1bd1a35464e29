//! Waiting for a channel: natively for platform threads, and through one poller for virtual ones.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use jni::Env;
use jni::objects::JClass;
use parking_lot::Mutex;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, retry_on_intr};

use crate::bindings::io::ferroverbs::internal::{NativeWaitsAPI, NativeWaitsNativeInterface};
use crate::failure::{Failure, Result};
use crate::handles;
use crate::resources::{Channel, Poller, Waker};

impl NativeWaitsNativeInterface for NativeWaitsAPI {
    type Error = Failure;

    fn descriptor<'local>(_: &mut Env<'local>, _: JClass<'local>, channel: i64) -> Result<i32> {
        Ok(handles::get::<Channel>(channel)?.as_fd().as_raw_fd())
    }

    fn create_waker<'local>(_: &mut Env<'local>, _: JClass<'local>) -> Result<i64> {
        handles::insert(Waker(
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
                .map_err(Failure::system(VERB))?,
        ))
    }

    fn wake<'local>(_: &mut Env<'local>, _: JClass<'local>, waker: i64) -> Result<()> {
        // A waker that is closed has no wait to end, and one that is full is raised already.
        let _ = handles::get::<Waker>(waker)
            .map(|waker| rustix::io::write(&waker.0, &1u64.to_ne_bytes()));
        Ok(())
    }

    fn sleep<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        channel: i64,
        waker: i64,
        timeout_nanos: i64,
    ) -> Result<()> {
        let (channel, waker) = (handles::get::<Channel>(channel)?, handles::get::<Waker>(waker)?);
        let (own, left) =
            (waker.0.as_fd(), timeout_nanos.try_into().ok().map(Duration::from_nanos));
        let is_woken = match &*channel {
            Channel::Completions(channel) => channel.sleep(own, left)?,
            Channel::Streams(set) => set.sleep(Some(own), left)?,
            other => {
                let mut watched =
                    [other.as_fd(), own].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
                match poll(&mut watched, timeout(timeout_nanos).as_ref()) {
                    Ok(_) | Err(Errno::INTR) => !watched[1].revents().is_empty(),
                    Err(errno) => return Err(Failure::system(VERB)(errno)),
                }
            }
        };
        if is_woken {
            rustix::io::read(own, &mut [0; 8]).map_err(Failure::system(VERB))?;
        }
        Ok(())
    }

    fn watch<'local>(_: &mut Env<'local>, _: JClass<'local>, channel: i64) -> Result<()> {
        let (poller, source) = (poller()?, handles::get::<Channel>(channel)?);
        let (token, once) =
            (EventData::new_u64(channel as u64), EventFlags::IN | EventFlags::ONESHOT);
        match epoll::add(&poller.0, &source, token, once) {
            Err(Errno::EXIST) => epoll::modify(&poller.0, &source, token, once),
            added => added,
        }
        .map_err(Failure::system(VERB))
    }

    fn next_ready<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        timeout_nanos: i64,
    ) -> Result<i64> {
        let (poller, mut space) = (poller()?, [MaybeUninit::uninit()]);
        let wait = || {
            epoll::wait(&poller.0, &mut space, timeout(timeout_nanos).as_ref())
                .map(|(ready, _)| ready.first().map_or(0, |event| { event.data }.u64()))
        };
        Ok(retry_on_intr(wait).map_err(Failure::system(VERB))? as i64)
    }
}

const VERB: &str = "wait for an event";

/// A negative time is no limit.
fn timeout(nanos: i64) -> Option<Timespec> {
    Duration::from_nanos(nanos.try_into().ok()?).try_into().ok()
}

/// It has a handle, so that it is closed with the others when the library is unloaded.
fn poller() -> Result<Arc<Poller>> {
    static POLLER: Mutex<i64> = Mutex::new(0);
    let mut handle = POLLER.lock();
    if *handle == 0 {
        let created = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(Failure::system(VERB))?;
        *handle = handles::insert(Poller(created))?;
    }
    handles::get(*handle)
}
