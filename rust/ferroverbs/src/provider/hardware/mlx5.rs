//! Queue pairs on `mlx5` that place every byte through its key.
//!
//! Its usual ones deliver a small message inside the completion, and the poll copies that to whatever
//! address the request named: a wrong one, or one that was deregistered and freed meanwhile.

use std::ffi::{CStr, c_int};

use rdma_sys as sys;

use super::{Native, blank, check, create, released};
use crate::types::Result;

const VERB: &str = "create queue pair";

/// `None` if the adapter has another of the vendor's drivers.
///
/// # Safety
/// As `ibv_create_qp`.
pub(super) unsafe fn create_queue_pair(
    domain: *mut sys::ibv_pd,
    wanted: &mut sys::ibv_qp_init_attr,
) -> Option<Result<Native<sys::ibv_qp>>> {
    // SAFETY: the caller's promise. Both structures are plain data, and the extended one starts as the other.
    unsafe {
        let (mut extended, mut own): (sys::ibv_qp_init_attr_ex, sys::mlx5dv_qp_init_attr) =
            (blank(), blank());
        (&raw mut extended).cast::<sys::ibv_qp_init_attr>().copy_from(wanted, 1);
        (extended.comp_mask, extended.pd) =
            (sys::ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_PD.0, domain);
        own.comp_mask =
            sys::mlx5dv_qp_init_attr_mask::MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS.0.into();
        own.create_flags = sys::mlx5dv_qp_create_flags::MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE.0;
        let created =
            create(VERB, || sys::mlx5dv_create_qp((*domain).context, &mut extended, &mut own));
        wanted.cap = extended.cap;
        (!created.as_ref().is_err_and(|it| it.errno() == libc::EOPNOTSUPP)).then_some(created)
    }
}

/// Gives an id a new queue pair as `rdma_create_qp` would have left it, or destroys that.
///
/// # Safety
/// The id is the caller's alone, has no queue pair, and is on this one's device.
pub(super) unsafe fn attach(id: *mut sys::rdma_cm_id, queue_pair: *mut sys::ibv_qp) -> Result<()> {
    // SAFETY: the caller's promise, and the attributes are plain data.
    unsafe {
        let (mut change, mut mask): (sys::ibv_qp_attr, c_int) = (blank(), 0);
        change.qp_state = sys::ibv_qp_state::IBV_QPS_INIT;
        let peers_options = take_peers_options(id, queue_pair);
        check(VERB, sys::rdma_init_qp_attr(id, &mut change, &mut mask))
            .and_then(|()| check(VERB, sys::ibv_modify_qp(queue_pair, &mut change, mask)))
            .inspect_err(|_| released(VERB, sys::ibv_destroy_qp(queue_pair)))?;
        if peers_options.is_some() {
            offer_options(id, queue_pair);
        }
        ((*id).qp, (*id).pd) = (queue_pair, (*queue_pair).pd);
    }
    Ok(())
}

/// Starts enhanced connection establishment, by which two adapters agree on features such as adaptive
/// routing. `None` if the driver or librdmacm is too old for it.
///
/// # Safety
/// As `attach`.
unsafe fn take_peers_options(id: *mut sys::rdma_cm_id, queue_pair: *mut sys::ibv_qp) -> Option<()> {
    // SAFETY: the caller's promise, and the options are plain data.
    unsafe {
        let (mut own, mut theirs): (sys::ibv_ece, sys::ibv_ece) = (blank(), blank());
        (sys::ibv_query_ece(queue_pair, &mut own) == 0).then_some(())?;
        (optional(c"rdma_get_remote_ece")?(id, &mut theirs) == 0).then_some(())?;
        if theirs.vendor_id != 0 {
            own.options = if theirs.vendor_id == own.vendor_id { theirs.options } else { 0 };
            (sys::ibv_set_ece(queue_pair, &mut own) == 0).then_some(())?;
        }
        Some(())
    }
}

/// # Safety
/// As `attach`.
unsafe fn offer_options(id: *mut sys::rdma_cm_id, queue_pair: *mut sys::ibv_qp) {
    // SAFETY: the caller's promise, and the options are plain data.
    unsafe {
        let mut own: sys::ibv_ece = blank();
        if let Some(offer) = optional(c"rdma_set_local_ece")
            && sys::ibv_query_ece(queue_pair, &mut own) == 0
        {
            offer(id, &mut own);
        }
    }
}

type OptionsCall = unsafe extern "C" fn(*mut sys::rdma_cm_id, *mut sys::ibv_ece) -> c_int;

/// One of the two calls of librdmacm for these options, which `rdma_sys` lacks.
fn optional(name: &CStr) -> Option<OptionsCall> {
    // SAFETY: both have that type, and `rdma_sys` keeps the library open.
    unsafe {
        let library = libc::dlopen(c"librdmacm.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()))?;
        std::mem::transmute::<*mut libc::c_void, Option<OptionsCall>>(found)
    }
}
