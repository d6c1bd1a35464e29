//! Queue pairs on an adapter.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::Arc;

use rdma_sys as sys;

use super::completion::CompletionQueue;
use super::domain::{Domain, SharedQueue, explain_pinning, from_native, to_native};
use super::manager::Id;
use super::post::stopped;
use super::vendor::Vendor;
use super::{Native, blank, check, create, destroyed, mlx5};
use crate::provider::bound::{BoundQueuePair, PostFunction, Reached};
use crate::provider::{self, QueuePairPlan, own};
use crate::types::raw::Stopped;
use crate::types::{
    Access, Error, Mtu, QueueLimits, QueuePairAttributes, QueuePairState, QueuePairType, Refusal,
    Result,
};

const CREATE: &str = "create queue pair";
const SMALLER: &str =
    "Ask for less inline data, whose limit drivers do not report, or for smaller queues";

pub(super) struct QueuePair {
    pub(super) native: Native<sys::ibv_qp>,
    reached: Reached,
    pub(super) vendor: Vendor,
    limits: QueueLimits,
    /// The connection id that it belongs to.
    id: Option<Arc<Id>>,
    is_destroyed: bool,
}

fn attributes(plan: &QueuePairPlan<'_>, inline_bytes: u32) -> sys::ibv_qp_init_attr {
    // Some drivers refuse a size of zero.
    let least_receive = plan.shared_queue.is_none().into();
    sys::ibv_qp_init_attr {
        qp_context: plan.id.0 as *mut c_void,
        send_cq: own::<CompletionQueue>(plan.send_queue).native.get(),
        recv_cq: own::<CompletionQueue>(plan.receive_queue).native.get(),
        srq: plan
            .shared_queue
            .map_or(null_mut(), |queue| own::<SharedQueue>(queue).owned.native.get()),
        cap: sys::ibv_qp_cap {
            max_send_wr: plan.limits.send_depth.max(1),
            max_recv_wr: plan.limits.receive_depth.max(least_receive),
            max_send_sge: plan.limits.send_elements.max(1),
            max_recv_sge: plan.limits.receive_elements.max(least_receive),
            max_inline_data: inline_bytes,
        },
        qp_type: plan.kind.code(),
        sq_sig_all: plan.signal_all.into(),
    }
}

impl QueuePair {
    pub(super) fn create(
        domain: &Domain,
        plan: &QueuePairPlan<'_>,
        id: Option<&Arc<Id>>,
    ) -> Result<Self> {
        /// No driver reports its limit on inline data, so that is found by trial, in such steps.
        const STEP: u32 = 16;
        let mut inline_bytes = plan.limits.inline_bytes;
        loop {
            let error = match Self::attempt(domain, plan, id, inline_bytes) {
                Err(error) => error.about(format_args!("{:?}", plan.limits)),
                created => return created,
            };
            match error.errno() {
                libc::EINVAL if inline_bytes > plan.least_inline_bytes => {
                    inline_bytes = (inline_bytes - 1) / STEP * STEP
                }
                libc::EINVAL => return Err(error.with_remedy(SMALLER)),
                _ => return Err(explain_pinning(error)),
            }
        }
    }

    fn attempt(
        domain: &Domain,
        plan: &QueuePairPlan<'_>,
        id: Option<&Arc<Id>>,
        inline_bytes: u32,
    ) -> Result<Self> {
        let (mut wanted, parent) = (attributes(plan, inline_bytes), domain.owned.native.get());
        let would_copy = domain.vendor == Vendor::Mellanox && plan.kind == QueuePairType::Reliable;
        // SAFETY: the domain and the queues exist, on the id's device if there is an id, which has no
        // queue pair yet.
        let native = unsafe {
            let careful = (would_copy && !plan.may_copy_in_polls)
                .then(|| mlx5::create_queue_pair(parent, &mut wanted));
            match (careful.flatten().transpose()?, id) {
                (Some(native), None) => native,
                (Some(native), Some(id)) => {
                    id.with(|id| mlx5::attach(id, native.get())).map(|()| native)?
                }
                (None, None) => create(CREATE, || sys::ibv_create_qp(parent, &mut wanted))?,
                (None, Some(id)) => id.with(|id| {
                    create(CREATE, || match sys::rdma_create_qp(id, parent, &mut wanted) {
                        0 => (*id).qp,
                        _ => null_mut(),
                    })
                })?,
            }
        };
        let granted = wanted.cap;
        let limits = QueueLimits {
            send_depth: granted.max_send_wr,
            receive_depth: granted.max_recv_wr,
            send_elements: granted.max_send_sge,
            receive_elements: granted.max_recv_sge,
            inline_bytes: granted.max_inline_data,
        };
        let reached = id.map(|id| id.reached.clone()).unwrap_or_default();
        let (vendor, id) = (domain.vendor, id.cloned());
        Ok(Self { native, reached, vendor, limits, id, is_destroyed: false })
    }

    pub(super) fn require(&self, state: QueuePairState) -> Result<(), Stopped> {
        let refusal = |reason| Stopped { index: 0, reason };
        if self.reached.allows(state) { Ok(()) } else { self.recheck(state).map_err(refusal) }
    }

    #[cold]
    fn recheck(&self, needed: QueuePairState) -> Result<(), Refusal> {
        if self.reached.has_ended() {
            return Err(Refusal::Ended);
        }
        let state = self.state().ok_or(Refusal::Driver)?;
        self.reached.set(state);
        if state >= needed.code() { Ok(()) } else { Err(Refusal::WrongState) }
    }

    fn state(&self) -> Option<u32> {
        Some(provider::QueuePair::query(self).ok()?.state.map_or(0, QueuePairState::code))
    }

    /// Some drivers refuse a request once the queue pair has failed, with no number of its own for that.
    #[cold]
    pub(super) fn explain(&self, stopped: Stopped) -> Stopped {
        // A connection that iWARP is closing shows as drained.
        let last_working = match self.id {
            Some(_) => QueuePairState::ReadyToSend,
            None => QueuePairState::SendQueueDrained,
        };
        let has_ended =
            stopped.reason != Refusal::QueueFull && self.state() > Some(last_working.code());
        if has_ended { Stopped { reason: Refusal::Ended, ..stopped } } else { stopped }
    }

    /// Returns whether the device has let go of its requests' memory. Nothing else may be called after it.
    fn release(&mut self) -> bool {
        if std::mem::replace(&mut self.is_destroyed, true) {
            return true;
        }
        if let Some(id) = &self.id {
            // SAFETY: the id has this queue pair, and so a device. Disconnecting tells the peer, and
            // fails harmlessly if there is none. `rdma_destroy_qp` would hide a failure.
            id.with(|id| unsafe {
                sys::rdma_disconnect(id);
                (*id).qp = null_mut();
            });
        }
        // SAFETY: the queue pair exists, and its events are acknowledged.
        let outcome = unsafe {
            let native = self.native.get();
            destroyed("destroy queue pair", (*native).context, || sys::ibv_destroy_qp(native))
        };
        let stop = |error: Error| {
            tracing::error!("{error}");
            let reset = QueuePairAttributes::for_state(QueuePairState::Reset);
            provider::QueuePair::modify(self, &reset)
        };
        outcome.or_else(stop).is_ok()
    }
}

/// Converts in both directions, so that each attribute is paired with its C field once.
macro_rules! numeric_attributes {
    ($($ours:ident = $theirs:ident),+) => {
        fn store_numbers(change: &QueuePairAttributes, native: &mut sys::ibv_qp_attr) {
            $(native.$theirs = change.$ours.unwrap_or(0);)+
        }

        fn load_numbers(native: &sys::ibv_qp_attr) -> QueuePairAttributes {
            QueuePairAttributes { $($ours: Some(native.$theirs),)+ ..Default::default() }
        }
    };
}

numeric_attributes! {
    port = port_num, partition_index = pkey_index, queue_key = qkey,
    destination_queue_pair = dest_qp_num, receive_psn = rq_psn, send_psn = sq_psn,
    responder_resources = max_dest_rd_atomic, initiator_depth = max_rd_atomic,
    min_rnr_timer = min_rnr_timer, timeout = timeout, retry_count = retry_cnt, rnr_retry_count = rnr_retry
}

impl provider::QueuePair for QueuePair {
    fn number(&self) -> u32 {
        // SAFETY: the queue pair exists.
        unsafe { (*self.native.get()).qp_num }
    }

    fn limits(&self) -> QueueLimits {
        self.limits
    }

    fn passes_reads(&self) -> bool {
        self.vendor == Vendor::SoftIwarp
    }

    fn bound(&self) -> Option<BoundQueuePair> {
        // SAFETY: the queue pair and its context exist, and the functions' types have the same layouts.
        let (post_send, post_receive) = unsafe {
            let functions = &(*(*self.native.get()).context).ops;
            let post_send: PostFunction<_> = transmute(functions.post_send?);
            let post_receive: PostFunction<_> = transmute(functions.post_recv?);
            (post_send, post_receive)
        };
        let (address, reached) = (self.native.get() as usize, self.reached.clone());
        let bound = BoundQueuePair { address, post_send, post_receive, reached };
        (self.vendor != Vendor::Chelsio).then_some(bound)
    }

    /// rxe and siw can return their doorbell's error after queueing the list. With no `bad_wr` that
    /// is a success, unless the queue pair is not connected.
    fn interpret(&self, errno: c_int, refused: Option<usize>) -> Result<(), Stopped> {
        match refused.is_none() && errno.abs() != libc::ENOTCONN {
            true => Ok(()),
            false => Err(self.explain(stopped(errno, refused))),
        }
    }

    fn destroy(mut self: Box<Self>) -> bool {
        self.release()
    }

    fn modify(&self, change: &QueuePairAttributes) -> Result<()> {
        // SAFETY: the structure is plain data.
        let mut native: sys::ibv_qp_attr = unsafe { blank() };
        store_numbers(change, &mut native);
        native.qp_state = change.state.map_or(0, QueuePairState::code);
        native.path_mtu = change.path_mtu.map_or(0, Mtu::code);
        native.qp_access_flags = (change.access.unwrap_or_default() & Access::REMOTE).bits();
        change.address.inspect(|address| native.ah_attr = to_native(address));
        // SAFETY: the queue pair exists.
        let modified = unsafe {
            sys::ibv_modify_qp(self.native.get(), &mut native, change.given().bits() as c_int)
        };
        self.reached.set(QueuePairState::Reset.code());
        check("modify queue pair", modified)
    }

    fn query(&self) -> Result<QueuePairAttributes> {
        let mask = crate::types::transition::Given::all().bits() as c_int;
        // SAFETY: the queue pair exists, and the structures are plain data.
        let native = unsafe {
            let mut native: sys::ibv_qp_attr = blank();
            let answer = sys::ibv_query_qp(self.native.get(), &mut native, mask, &mut blank());
            check("query queue pair", answer).map(|()| native)?
        };
        Ok(QueuePairAttributes {
            state: QueuePairState::from_code(native.qp_state),
            path_mtu: Mtu::from_code(native.path_mtu),
            access: Some(Access::from_bits_truncate(native.qp_access_flags)),
            address: (native.ah_attr.port_num != 0).then(|| from_native(&native.ah_attr)),
            ..load_numbers(&native)
        })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        self.release();
    }
}
