//! Holds a device's queues so that posting and polling on an adapter are inlined.
//!
//! There the driver's own call is only a few nanoseconds, and one through a table would show beside it.
#![allow(unsafe_code)]

use std::ops::Deref;

#[cfg(feature = "hardware")]
use crate::hardware;
use crate::provider::{self, Post};
use crate::raw::{self, Stopped};

macro_rules! holder {
    ($name:ident) => {
        pub(crate) enum $name {
            #[cfg(feature = "hardware")]
            Adapter(hardware::$name),
            Other(Box<dyn provider::$name>),
        }

        impl From<Box<dyn provider::$name>> for $name {
            fn from(queue: Box<dyn provider::$name>) -> Self {
                #[cfg(feature = "hardware")]
                if <dyn std::any::Any>::is::<hardware::$name>(&*queue) {
                    let queue: Box<dyn std::any::Any> = queue;
                    return Self::Adapter(*queue.downcast().expect("its type was just checked"));
                }
                Self::Other(queue)
            }
        }

        impl Deref for $name {
            type Target = dyn provider::$name;

            fn deref(&self) -> &Self::Target {
                match self {
                    #[cfg(feature = "hardware")]
                    Self::Adapter(queue) => queue,
                    Self::Other(queue) => &**queue,
                }
            }
        }
    };
}

holder!(QueuePair);
holder!(CompletionQueue);

macro_rules! post {
    ($($request:ty),+) => {$(
        impl Post<$request> for QueuePair {
            #[inline(always)]
            unsafe fn post(&self, first: &$request) -> Result<(), Stopped> {
                // SAFETY: the caller's promise.
                unsafe {
                    match self {
                        #[cfg(feature = "hardware")]
                        Self::Adapter(queue) => queue.post(first),
                        Self::Other(queue) => queue.post(first),
                    }
                }
            }
        }
    )+};
}

post!(raw::SendRequest, raw::ReceiveRequest);

impl QueuePair {
    /// As dropping it, and returns whether the device has let go of its requests' memory.
    pub(crate) fn destroy(self) -> bool {
        match self {
            #[cfg(feature = "hardware")]
            Self::Adapter(mut queue) => queue.destroy(),
            Self::Other(_) => true,
        }
    }
}

impl CompletionQueue {
    #[inline(always)]
    pub(crate) fn poll(&self, into: &mut [raw::Completion]) -> crate::Result<usize> {
        match self {
            #[cfg(feature = "hardware")]
            Self::Adapter(queue) => provider::CompletionQueue::poll(queue, into),
            Self::Other(queue) => queue.poll(into),
        }
    }
}
