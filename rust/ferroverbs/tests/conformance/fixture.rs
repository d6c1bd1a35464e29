use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use ferroverbs::cm::*;
use ferroverbs::*;

pub(crate) const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));
/// Long enough for something that must not happen to have happened.
pub(crate) const MOMENT: Duration = Duration::from_millis(150);
pub(crate) const NOW: Option<Duration> = Some(Duration::ZERO);
pub(crate) const LOCAL: Access = Access::LOCAL_WRITE;
/// What iWARP adapters want of memory that is read into.
pub(crate) const SINK: Access = LOCAL.union(Access::REMOTE_WRITE);
pub(crate) const OPEN: Access = LOCAL.union(Access::REMOTE_READ).union(Access::REMOTE_WRITE);
pub(crate) const UNSIGNALED: SendFlags = SendFlags::empty();

pub(crate) fn on_every_device(test: impl Fn(&Device)) {
    on_devices_with(Capabilities::empty(), test);
}

/// Fails if no device under test qualifies.
pub(crate) fn on_devices_with(capabilities: Capabilities, test: impl Fn(&Device)) {
    let devices: Vec<_> =
        Device::all().into_iter().filter(|device| device.has(capabilities)).collect();
    assert!(!devices.is_empty(), "no device under test has {capabilities:?}");
    for device in &devices {
        println!("on {}", device.name());
        within_time_limit(|| test(device));
    }
}

/// A hung test cannot be stopped alone, so it ends the whole run.
pub(crate) fn within_time_limit(test: impl FnOnce()) {
    let name = std::thread::current().name().unwrap_or("a test").to_owned();
    let (_finished, watched) = channel::<()>();
    std::thread::spawn(move || {
        if watched.recv_timeout(Duration::from_secs(120)) == Err(RecvTimeoutError::Timeout) {
            std::io::Write::write_all(&mut std::io::stderr(), format!("{name} hangs\n").as_bytes())
                .unwrap();
            std::process::abort();
        }
    });
    test();
}

/// Runs `connect` in the clients' network namespace, if they have one. Its sockets stay there.
pub(crate) fn as_client<T: Send>(connect: impl FnOnce() -> T + Send) -> T {
    let Some(path) = std::env::var_os("FERROVERBS_TEST_CLIENT_NAMESPACE") else { return connect() };
    let elsewhere = || {
        let namespace = std::fs::File::open(path).unwrap();
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
        connect()
    };
    std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap())
}

pub(crate) struct Device {
    pub(crate) context: Context,
    pub(crate) ip: IpAddr,
}

impl Device {
    pub(crate) fn all() -> Vec<Self> {
        let named = std::env::var("FERROVERBS_TEST_DEVICES").unwrap_or_default();
        let list = if named.trim().is_empty() { "shm0=127.0.0.1 tcp0=127.0.0.1" } else { &named };
        list.split_whitespace().map(Self::parse).collect()
    }

    pub(crate) fn parse(entry: &str) -> Self {
        let (name, ip) = entry.split_once('=').expect("NAME=ADDRESS");
        Self { context: Context::open(name).unwrap(), ip: ip.parse().unwrap() }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.context.name()
    }

    pub(crate) fn has(&self, capabilities: Capabilities) -> bool {
        self.context.supports(capabilities)
    }

    pub(crate) fn any_port(&self) -> SocketAddr {
        (self.ip, 0).into()
    }

    pub(crate) fn options(&self) -> ConnectionOptions {
        let mut options = ConnectionOptions::default();
        (options.device, options.timeout) = (Some(self.context), PATIENCE.unwrap());
        options
    }

    pub(crate) fn pair(&self) -> (Connection, Connection) {
        self.pair_with(|_| {})
    }

    pub(crate) fn pair_with(
        &self,
        adjust: impl FnOnce(&mut ConnectionOptions),
    ) -> (Connection, Connection) {
        let mut options = self.options();
        adjust(&mut options);
        let listener = Listener::bind(self.any_port(), &options).unwrap();
        let pair = std::thread::scope(|scope| {
            let server = scope.spawn(|| listener.accept(PATIENCE).unwrap());
            (
                as_client(|| Connection::connect(listener.local_address(), &options).unwrap()),
                server.join().unwrap(),
            )
        });
        self.let_settle();
        pair
    }

    /// Whether this is one of the kernel's software drivers, `rxe` or `siw`, whose known departures
    /// from the manual pages a test allows for.
    pub(crate) fn is(&self, driver: &str) -> bool {
        self.name().starts_with(driver)
    }

    /// The kernel's Soft-iWARP can miss a frame that comes right after its handshake.
    pub(crate) fn let_settle(&self) {
        if self.is("siw") {
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub(crate) fn id(&self) -> (EventChannel, ConnectionId) {
        let events = EventChannel::new().unwrap();
        let id = ConnectionId::on_device(&events, self.context);
        (events, id)
    }

    pub(crate) fn queue(&self, capacity: u32) -> CompletionQueue {
        self.context.create_completion_queue(CompletionQueueOptions::new(capacity)).unwrap()
    }

    /// A client, and a server whose queue pair is made from `options`.
    pub(crate) fn connect_to(
        &self,
        domain: &ProtectionDomain,
        options: QueuePairOptions<'_>,
    ) -> (Connection, ConnectionId, QueuePair) {
        let (events, listener) = self.id();
        listener.bind(self.any_port()).unwrap();
        listener.listen(0).unwrap();
        let connected = std::thread::scope(|scope| {
            let client = scope.spawn(|| {
                as_client(|| {
                    Connection::connect(listener.local_address().unwrap(), &self.options()).unwrap()
                })
            });
            let id = expect(&events, EventKind::ConnectRequest).take_request().unwrap();
            let queue_pair = id.create_queue_pair(domain, options).unwrap();
            id.accept(&Default::default()).unwrap();
            expect(&events, EventKind::Established);
            (client.join().unwrap(), id, queue_pair)
        });
        self.let_settle();
        connected
    }

    /// The way from the device to itself.
    pub(crate) fn own_address(&self) -> AddressVector {
        let port = self.context.query_port(1).unwrap();
        let wanted = match self.ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let index = (0..port.gid_table_len)
            .find(|index| self.context.query_gid(1, *index).unwrap().0 == wanted.octets());
        AddressVector::new(
            1,
            port.lid,
            index.map(|index| GlobalRoute::new(Gid(wanted.octets()), index as u8)),
        )
    }

    pub(crate) fn assert_unsupported<T>(&self, result: Result<T, impl Into<Error>>) {
        let error: Error = result.err().expect("an error").into();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains(self.name()), "{error}");
    }
}

pub(crate) fn expect(events: &EventChannel, kind: EventKind) -> Event {
    events.wait(PATIENCE).unwrap().unwrap_or_else(|| panic!("no {kind:?}")).require(kind).unwrap()
}

/// The context is the process's, so tests that run at once must hand each other's events over.
pub(crate) fn expect_async(
    context: Context,
    resource: ResourceId,
    kind: AsyncEventKind,
) -> AsyncEvent {
    static SEEN: std::sync::Mutex<Vec<AsyncEvent>> = std::sync::Mutex::new(Vec::new());
    eventually(|| {
        let mut seen = SEEN.lock().unwrap();
        seen.extend(context.async_events().wait(Some(Duration::from_millis(5))).unwrap());
        let found =
            seen.iter().position(|event| event.resource == Some(resource) && event.kind == kind)?;
        Some(seen.swap_remove(found))
    })
}

#[track_caller]
pub(crate) fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE.unwrap(), "it never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[track_caller]
pub(crate) fn next(queue: &mut CompletionQueue) -> Completion {
    eventually(|| queue.poll_one().unwrap())
}

/// Bytes in which a misplaced range shows.
pub(crate) fn pattern(len: usize, seed: u8) -> Vec<u8> {
    (0..len).map(|index| ((index as u32).wrapping_mul(2_654_435_761) >> 13) as u8 ^ seed).collect()
}

pub(crate) fn holding(domain: &ProtectionDomain, bytes: &[u8], access: Access) -> Slice {
    domain.register(bytes.to_vec(), access).unwrap().into_slice()
}

pub(crate) trait Shorthand {
    fn holding(&self, bytes: &[u8], access: Access) -> Slice;
    fn blank(&self, len: usize, access: Access) -> Slice;
    fn post(&self, request: SendRequest);
    fn expect_message(&self, len: usize);
    fn outcome(&mut self) -> Completion;
    fn success(&mut self) -> Completion;
    fn run(&mut self, request: SendRequest) -> Completion;
    fn assert_quiet(&mut self);
}

impl Shorthand for Connection {
    fn holding(&self, bytes: &[u8], access: Access) -> Slice {
        holding(&self.domain, bytes, access)
    }

    fn blank(&self, len: usize, access: Access) -> Slice {
        self.holding(&vec![0; len], access)
    }

    #[track_caller]
    fn post(&self, request: SendRequest) {
        self.queue_pair.post_send(request).unwrap();
    }

    #[track_caller]
    fn expect_message(&self, len: usize) {
        self.queue_pair.post_receive(ReceiveRequest::new(self.blank(len, LOCAL))).unwrap();
    }

    #[track_caller]
    fn outcome(&mut self) -> Completion {
        self.next_completion(PATIENCE).unwrap()
    }

    #[track_caller]
    fn success(&mut self) -> Completion {
        let completion = self.outcome();
        completion.check().unwrap();
        completion
    }

    #[track_caller]
    fn run(&mut self, request: SendRequest) -> Completion {
        self.post(request);
        self.success()
    }

    #[track_caller]
    fn assert_quiet(&mut self) {
        assert_eq!(self.next_completion(Some(MOMENT)).unwrap_err().kind(), ErrorKind::TimedOut);
    }
}

/// The bytes that a receive or a read brought.
pub(crate) fn payload(completion: &Completion) -> Vec<u8> {
    completion.slices().iter().flat_map(Slice::to_vec).take(completion.byte_len()).collect()
}

#[track_caller]
pub(crate) fn assert_error<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("an error");
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{:?}: {error}",
        error.kind()
    );
}
