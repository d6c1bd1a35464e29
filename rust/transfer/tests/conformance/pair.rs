use std::time::Duration;

pub(crate) use ferroverbs_transfer::*;

pub(crate) use crate::fixture::{
    Device, MOMENT, NOW, PATIENCE, eventually, on_every_device, pattern,
};

/// Longer than a frame, a staging buffer and a chunk, and no multiple of any.
pub(crate) const LONG: usize = 100_003;

/// Small buffers, so that short transfers have many windows.
pub(crate) fn options(device: &Device) -> WorkerOptions {
    let mut options = WorkerOptions::default();
    options.domain = Some(device.context.create_protection_domain().unwrap());
    (options.staging_size, options.chunk_size, options.max_peers) = (16 << 10, 32 << 10, Some(4));
    (options.progress_thread, options.timeout) = (true, Duration::from_secs(20));
    options
}

pub(crate) fn worker(device: &Device, adjust: impl FnOnce(&mut WorkerOptions)) -> Worker {
    let mut options = options(device);
    adjust(&mut options);
    Worker::with_options(&options).unwrap()
}

/// Each one's view of the other.
pub(crate) fn join(device: &Device, client: &Worker, server: &Worker) -> (Peer, Peer) {
    let address = server.listen(device.any_port()).unwrap();
    std::thread::scope(|scope| {
        let accepted = scope.spawn(|| server.accept(PATIENCE).unwrap().unwrap());
        (crate::fixture::as_client(|| client.connect(address).unwrap()), accepted.join().unwrap())
    })
}

/// Two workers that drive themselves.
pub(crate) fn pair(device: &Device) -> (Peer, Peer) {
    pair_with(device, |_| {})
}

pub(crate) fn pair_with(device: &Device, adjust: impl Fn(&mut WorkerOptions)) -> (Peer, Peer) {
    join(device, &worker(device, &adjust), &worker(device, &adjust))
}

/// Two workers that move only when the test makes them.
pub(crate) fn manual_pair(device: &Device) -> (Peer, Peer) {
    pair_with(device, |options| options.progress_thread = false)
}

/// Drives both workers until `done`.
pub(crate) fn drive(peers: [&Peer; 2], mut done: impl FnMut() -> bool) {
    eventually(|| {
        while !done() {
            if !peers.iter().fold(false, |busy, peer| peer.worker().progress() | busy) {
                return None;
            }
        }
        Some(())
    });
}

pub(crate) fn shown(peer: &Peer, bytes: &[u8]) -> (Slice, RemoteRegion) {
    let mut slice = peer.worker().allocate(bytes.len()).unwrap();
    slice.write(0, bytes);
    let region = RemoteRegion::from_bytes(&RemoteRegion::from(&slice).to_bytes()).unwrap();
    (slice, region)
}

struct Elsewhere(Vec<u8>);

impl ExternalMemory for Elsewhere {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.0[offset..][..into.len()]);
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// Each kind of memory: open to peers, only registered, on the heap, and external.
pub(crate) const KINDS: [fn(&Peer, &[u8]) -> Buffer; 4] = [
    |peer, bytes| {
        let mut slice = shown(peer, &[&[0], bytes].concat()).0;
        drop(slice.split_to(1));
        slice.into()
    },
    |peer, bytes| {
        let region = peer.worker().domain().register([bytes, &[0]].concat(), Access::LOCAL_WRITE);
        region.unwrap().into_slice().split_to(bytes.len()).into()
    },
    |_, bytes| bytes.to_vec().into(),
    |_, bytes| Buffer::external(Elsewhere(bytes.to_vec())),
];

#[track_caller]
pub(crate) fn finish(request: Request) -> Finished {
    request.wait(PATIENCE).unwrap();
    request.finish().unwrap()
}

#[track_caller]
pub(crate) fn failure(request: Request, kind: ErrorKind, words: &str) -> Finished {
    crate::fixture::assert_error(request.wait(PATIENCE), kind, words);
    request.finish().unwrap_err().completion
}

#[track_caller]
pub(crate) fn assert_pending(request: &Request) {
    assert_eq!(request.wait(Some(MOMENT)).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[track_caller]
pub(crate) fn notice(peer: &Peer) -> (NoticeKind, u64) {
    let notice = peer.probe(PATIENCE).unwrap().unwrap();
    assert!(notice.peer == *peer && notice.error.is_none(), "{notice:?}");
    (notice.kind, notice.id.to_u64().unwrap())
}
