//! Memory is neither freed nor handed back while the device may still use it.

use crate::fixture::*;
use crate::log::warnings;
use crate::strict::*;

const MLX5: [&str; 1] = ["rxe0=mlx5"];

fn is_mapped(address: u64) -> bool {
    use std::os::unix::fs::FileExt;
    std::fs::File::open("/proc/self/mem").unwrap().read_at(&mut [0], address).is_ok()
}

#[test]
fn a_region_that_cannot_be_deregistered_keeps_its_memory() {
    under(&MLX5, || {
        let domain = adapter().context.create_protection_domain().unwrap();
        let [kept, freed] = [0, 1].map(|_| domain.allocate(1 << 20, OPEN).unwrap());
        let addresses = [kept.address(), freed.address()];
        fail(c"ibv_dereg_mr", libc::EIO);
        drop(kept);
        // An adapter that is gone answers nothing, and uses nothing any more.
        fail(c"ibv_query_device", libc::EIO);
        drop(freed);
        assert_eq!(addresses.map(is_mapped), [true, false]);
        assert!(!warnings("never freed").is_empty());
        std::mem::forget(domain);
    });
}

#[test]
fn a_queue_pair_that_cannot_be_destroyed_hands_back_memory_only_if_it_has_stopped() {
    under(&MLX5, || {
        let (client, server) = adapter().pair();
        [&client, &server].iter().for_each(|end| end.expect_message(8));
        fail(c"ibv_destroy_qp", libc::EBUSY);
        fail(c"ibv_modify_qp", libc::EBUSY);
        assert_eq!(client.queue_pair.close().len(), 0);
        fail(c"ibv_modify_qp", 0);
        assert_eq!(server.queue_pair.close().len(), 1);
    });
}

#[test]
fn a_call_that_fails_is_named_and_leaves_nothing_pinned() {
    under(&MLX5, || {
        let calls = [
            (c"ibv_alloc_pd", "create protection domain"),
            (c"rdma_resolve_addr", "resolve address"),
            (c"rdma_resolve_route", "resolve route"),
            (c"ibv_create_comp_channel", "create completion channel"),
            (c"ibv_create_cq", "create completion queue"),
            (c"ibv_reg_mr", "register memory"),
            (c"ibv_create_qp", "create queue pair"),
            (c"rdma_connect", "connect"),
        ];
        let server = worker();
        let address = server.listen(adapter().any_port()).unwrap();
        let before = pinned();
        for (call, verb) in calls {
            fail(call, libc::ENOSPC);
            let connect = |client: ferroverbs_transfer::Worker| client.connect(address);
            let error = ferroverbs_transfer::Worker::new().and_then(connect).unwrap_err();
            assert_eq!((error.verb(), error.errno(), pinned()), (verb, libc::ENOSPC, before));
            fail(call, 0);
        }
        join(&worker(), &server, address);
    });
}
