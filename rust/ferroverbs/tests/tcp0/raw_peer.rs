//! The other end of a connection as a plain socket, which can say anything.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use ferroverbs::cm::{Connection, EventKind, Listener};
use iwarp::*;

use crate::fixture::*;

pub(crate) const READY: Segment = Segment::Write { to: Tagged { key: 1, address: 0 }, last: true };
pub(crate) const SEND: Segment = Segment::Send { offset: 0, last: true, solicited: false };

pub(crate) struct RawPeer {
    pub(crate) socket: TcpStream,
    encoder: Encoder,
    decoder: Decoder,
}

impl RawPeer {
    fn new(socket: TcpStream) -> Self {
        socket.set_read_timeout(PATIENCE).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, encoder: Encoder::new(false), decoder: Decoder::new(false) }
    }

    pub(crate) fn dial(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    /// Connects to a new `tcp0` server, and has yet to send its ready signal.
    pub(crate) fn client(device: &Device, request: &Greeting) -> (Self, Greeting, Connection) {
        let listener = Listener::bind(device.any_port(), &device.options()).unwrap();
        let mut peer = Self::dial(listener.local_address());
        peer.write(&request.to_bytes());
        let server = listener.accept(PATIENCE).unwrap();
        let reply = peer.greeting(Role::Responder);
        peer.use_crc(reply.crc);
        (peer, reply, server)
    }

    /// Takes a `tcp0` client's request, and has yet to answer it.
    pub(crate) fn called(device: &Device) -> (Self, Greeting, Connection) {
        Self::called_at(device, TcpListener::bind(device.any_port()).unwrap())
    }

    pub(crate) fn called_at(
        device: &Device,
        listener: TcpListener,
    ) -> (Self, Greeting, Connection) {
        let client =
            Connection::prepare(listener.local_addr().unwrap(), &device.options()).unwrap();
        client.id.connect(&Default::default()).unwrap();
        let mut peer = Self::new(listener.accept().unwrap().0);
        let request = peer.greeting(Role::Initiator);
        (peer, request, client)
    }

    /// Accepts a `tcp0` client, and takes its ready signal.
    pub(crate) fn server(device: &Device) -> (Self, Connection) {
        let (mut peer, request, client) = Self::called(device);
        peer.write(&request.acceptance(false, 8, 8).to_bytes());
        peer.use_crc(request.crc);
        expect(&client.events, EventKind::Established);
        assert_eq!(peer.frame().0, READY);
        (peer, client)
    }

    /// Accepts a `tcp0` client as `tcp0` would, and takes its hello. Also returns the answer to its probe.
    pub(crate) fn probed(device: &Device) -> (Self, Connection, Segment) {
        let (mut peer, request, client) = Self::called(device);
        let mut reply = request.acceptance(false, 8, 8);
        reply.enhancement.as_mut().unwrap().peer_to_peer =
            Some(ReadySignals::WRITE | ReadySignals::READ);
        peer.write(&reply.to_bytes());
        expect(&client.events, EventKind::Established);
        assert_eq!(peer.frame().0, hello(1));
        let Segment::ReadRequest(ReadRequest { sink, len: 0, .. }) = peer.frame().0 else {
            panic!()
        };
        (peer, client, Segment::ReadResponse { to: sink, last: true })
    }

    /// As `server`, and passes for `tcp0`.
    pub(crate) fn tcp0_server(device: &Device) -> (Self, Connection) {
        let (mut peer, client, answer) = Self::probed(device);
        peer.send(hello(1), &[]);
        peer.send(answer, &[]);
        (peer, client)
    }

    fn use_crc(&mut self, crc: bool) {
        (self.encoder, self.decoder) = (Encoder::new(crc), Decoder::new(crc));
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    fn read(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.socket.read_exact(&mut bytes).unwrap();
        bytes
    }

    pub(crate) fn greeting(&mut self, from: Role) -> Greeting {
        let mut bytes = Vec::new();
        loop {
            match Greeting::parse(from, &bytes).unwrap() {
                Parsed::Whole(greeting) => return greeting,
                Parsed::Needs(more) => bytes.extend(self.read(more)),
            }
        }
    }

    pub(crate) fn encode(&mut self, segment: Segment, payload: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let frame = self.encoder.begin(&segment, payload.len(), &mut bytes);
        bytes.extend(payload);
        frame.close(&mut bytes);
        bytes
    }

    pub(crate) fn send(&mut self, segment: Segment, payload: &[u8]) {
        let bytes = self.encode(segment, payload);
        self.write(&bytes);
    }

    pub(crate) fn frame(&mut self) -> (Segment, Vec<u8>) {
        let mut bytes = self.read(2);
        let len = usize::from(u16::from_be_bytes([bytes[0], bytes[1]]));
        bytes.extend(self.read((2 + len).next_multiple_of(4) + 2));
        let frame = self.decoder.decode(&bytes).unwrap().unwrap();
        (frame.segment, bytes[frame.head_len()..][..frame.payload_len()].to_vec())
    }

    /// The next frame that is not an empty write.
    pub(crate) fn message(&mut self) -> (Segment, Vec<u8>) {
        let is_message = |(segment, payload): &(Segment, Vec<u8>)| {
            !matches!(segment, Segment::Write { .. }) || !payload.is_empty()
        };
        std::iter::repeat_with(|| self.frame()).find(is_message).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_closed(&mut self) {
        assert_eq!(self.socket.read(&mut [0]).unwrap(), 0);
    }

    #[track_caller]
    pub(crate) fn assert_terminated(&mut self, cause: Cause) {
        assert_eq!(self.message().0, Segment::Terminate(cause));
        self.assert_closed();
    }

    #[track_caller]
    pub(crate) fn assert_silent(&mut self) {
        self.socket.set_read_timeout(Some(MOMENT)).unwrap();
        assert_eq!(self.socket.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
        self.socket.set_read_timeout(PATIENCE).unwrap();
    }
}

pub(crate) fn tagged(at: ferroverbs::RemoteAddress) -> Tagged {
    Tagged { key: at.key, address: at.address }
}

pub(crate) fn read(source: Tagged, len: u32) -> Segment {
    Segment::ReadRequest(ReadRequest { source, sink: source, len })
}

/// One of the empty writes by which `tcp0` ends talk. `kind` is the last letter of its key.
pub(crate) fn control(kind: u8, address: u64) -> Segment {
    Segment::Write {
        to: Tagged { key: u32::from_be_bytes([b'f', b'v', b'b', kind]), address },
        last: true,
    }
}

pub(crate) fn hello(version: u8) -> Segment {
    control(b'H', u64::from(version) << 56 | 4 << 20)
}
