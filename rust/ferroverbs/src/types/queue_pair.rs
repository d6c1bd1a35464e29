//! What can be set on a queue pair, and read back.

use super::transition::Given;
use super::{Access, AddressVector, Mtu};

c_enum! {
    /// The state of a queue pair (`ibv_qp_state`).
    QueuePairState {
        /// Reset.
        Reset = 0,
        /// Initialised: receives may be posted.
        Init = 1,
        /// Ready to receive.
        ReadyToReceive = 2,
        /// Ready to send.
        ReadyToSend = 3,
        /// Draining: requests may be posted, but no new one starts.
        SendQueueDrained = 4,
        /// A datagram send failed, and later ones are flushed.
        SendQueueError = 5,
        /// Failed or disconnected: every request is flushed.
        Error = 6,
    }
}

macro_rules! attributes {
    ($($(#[$doc:meta])+ $field:ident: $type:ty => $bit:ident,)+) => {
        /// A queue pair's attributes (`ibv_qp_attr`). In a change, `None` leaves one as it is.
        ///
        /// The constructors give what each step to a working connection needs.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct QueuePairAttributes {
            $($(#[$doc])+ pub $field: Option<$type>,)+
        }

        impl QueuePairAttributes {
            pub(crate) fn given(&self) -> Given {
                let mut given = Given::empty();
                $(given.set(Given::$bit, self.$field.is_some());)+
                given
            }

            pub(crate) fn apply(&mut self, change: &Self) {
                $(self.$field = change.$field.or(self.$field);)+
            }
        }
    };
}

attributes! {
    /// The state.
    state: QueuePairState => STATE,
    /// The local port.
    port: u8 => PORT,
    /// The index of its partition key.
    partition_index: u16 => PARTITION_INDEX,
    /// Which remote operations it serves.
    access: Access => ACCESS,
    /// The key that datagrams must present.
    queue_key: u32 => QUEUE_KEY,
    /// The way to the peer.
    address: AddressVector => ADDRESS,
    /// The largest packet payload on that way.
    path_mtu: Mtu => PATH_MTU,
    /// The number of the peer's queue pair.
    destination_queue_pair: u32 => DESTINATION,
    /// The sequence number of the first packet that it expects, of 24 bits.
    receive_psn: u32 => RECEIVE_PSN,
    /// The sequence number of the first packet that it sends, of 24 bits.
    send_psn: u32 => SEND_PSN,
    /// The most incoming reads and atomic operations at once.
    responder_resources: u8 => RESPONDER_RESOURCES,
    /// The most outgoing reads and atomic operations at once.
    initiator_depth: u8 => INITIATOR_DEPTH,
    /// InfiniBand's code, up to 31, for how long a peer pauses when no receive is posted.
    min_rnr_timer: u8 => MIN_RNR_TIMER,
    /// The wait for an acknowledgement, as the power of two that multiplies 4.096 µs.
    timeout: u8 => TIMEOUT,
    /// How often to resend after that wait, up to 7.
    retry_count: u8 => RETRY_COUNT,
    /// How often to resend when the peer has no receive posted. 7 means without limit.
    rnr_retry_count: u8 => RNR_RETRY,
}

impl QueuePairAttributes {
    /// A change of state and nothing else.
    pub fn for_state(state: QueuePairState) -> Self {
        Self { state: Some(state), ..Self::default() }
    }

    /// The step from reset to init, for a reliable queue pair.
    pub fn init(port: u8, access: Access) -> Self {
        let init = Self::for_state(QueuePairState::Init);
        Self { port: Some(port), partition_index: Some(0), access: Some(access), ..init }
    }

    /// The step from reset to init, for a datagram queue pair.
    pub fn init_datagram(port: u8, queue_key: u32) -> Self {
        Self { access: None, queue_key: Some(queue_key), ..Self::init(port, Access::empty()) }
    }

    /// The step from init to ready-to-receive, for a reliable queue pair.
    pub fn ready_to_receive(address: AddressVector, destination: u32, receive_psn: u32) -> Self {
        Self {
            address: Some(address),
            path_mtu: Some(Mtu::Bytes1024),
            destination_queue_pair: Some(destination),
            receive_psn: Some(receive_psn),
            responder_resources: Some(1),
            min_rnr_timer: Some(12),
            ..Self::for_state(QueuePairState::ReadyToReceive)
        }
    }

    /// The step from ready-to-receive to ready-to-send, for a reliable queue pair.
    pub fn ready_to_send(send_psn: u32) -> Self {
        Self {
            send_psn: Some(send_psn),
            initiator_depth: Some(1),
            timeout: Some(14),
            retry_count: Some(7),
            rnr_retry_count: Some(7),
            ..Self::for_state(QueuePairState::ReadyToSend)
        }
    }
}

/// What a peer has done to this side's memory through one queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Served {
    /// The bytes of its reads.
    pub read: u64,
    /// The bytes of its writes.
    pub written: u64,
}
