//! Which attributes each change of state needs and allows. Drivers only answer "invalid argument".

use super::{Error, QueuePairAttributes, QueuePairState, QueuePairType, Result};

pub(crate) const VERB: &str = "modify queue pair";

bitflags::bitflags! {
    /// A set of attributes, with the bits of `ibv_qp_attr_mask`.
    #[derive(Clone, Copy)]
    pub(crate) struct Given: u32 {
        const STATE = 1;
        const ACCESS = 1 << 3;
        const PARTITION_INDEX = 1 << 4;
        const PORT = 1 << 5;
        const QUEUE_KEY = 1 << 6;
        const ADDRESS = 1 << 7;
        const PATH_MTU = 1 << 8;
        const TIMEOUT = 1 << 9;
        const RETRY_COUNT = 1 << 10;
        const RNR_RETRY = 1 << 11;
        const RECEIVE_PSN = 1 << 12;
        const INITIATOR_DEPTH = 1 << 13;
        const MIN_RNR_TIMER = 1 << 15;
        const SEND_PSN = 1 << 16;
        const RESPONDER_RESOURCES = 1 << 17;
        const DESTINATION = 1 << 20;
    }
}

/// The required and the optional attributes of a step, if there is such a step.
fn step(kind: QueuePairType, from: QueuePairState, to: QueuePairState) -> Option<(Given, Given)> {
    use QueuePairState::*;
    let none = Given::empty();
    let pick =
        |reliable, datagram| if kind == QueuePairType::Reliable { reliable } else { datagram };
    let admission = pick(Given::ACCESS, Given::QUEUE_KEY);
    let placement = Given::PORT | Given::PARTITION_INDEX | admission;
    let running = admission | pick(Given::MIN_RNR_TIMER, none);
    let peer = Given::ADDRESS | Given::PATH_MTU | Given::DESTINATION | Given::RECEIVE_PSN;
    let responding = Given::RESPONDER_RESOURCES | Given::MIN_RNR_TIMER;
    let requesting =
        Given::TIMEOUT | Given::RETRY_COUNT | Given::RNR_RETRY | Given::INITIATOR_DEPTH;
    Some(match (from, to) {
        (Reset, Error) => return None,
        (_, Reset | Error) | (ReadyToSend, SendQueueDrained) => (none, none),
        (Reset, Init) => (placement, none),
        (Init, Init) => (none, placement),
        (Init, ReadyToReceive) => {
            (pick(peer | responding, none), admission | Given::PARTITION_INDEX)
        }
        (ReadyToReceive, ReadyToSend) => (Given::SEND_PSN | pick(requesting, none), running),
        (ReadyToSend | SendQueueDrained | SendQueueError, ReadyToSend) => (none, running),
        (SendQueueDrained, SendQueueDrained) => {
            let path = Given::PORT | Given::ADDRESS | responding | requesting;
            (none, admission | Given::PARTITION_INDEX | pick(path, none))
        }
        _ => return None,
    })
}

pub(crate) fn check(
    kind: QueuePairType,
    from: QueuePairState,
    change: &QueuePairAttributes,
) -> Result<()> {
    let to = change.state.unwrap_or(from);
    let Some((required, optional)) = step(kind, from, to) else {
        let detail = format!("there is no step from {from:?} to {to:?}");
        return Err(Error::wrong_state(VERB, detail)
            .with_remedy("The order is Reset, Init, ReadyToReceive, ReadyToSend"));
    };
    let given = change.given() - Given::STATE;
    let complaints = match (names(required - given), names(given - required - optional)) {
        (None, None) => return Ok(()),
        (Some(lacking), None) => format!("lacks {lacking}"),
        (None, Some(extra)) => format!("forbids {extra}"),
        (Some(lacking), Some(extra)) => format!("lacks {lacking}; it forbids {extra}"),
    };
    Err(Error::invalid(VERB, format!("the step from {from:?} to {to:?} {complaints}")))
}

fn names(attributes: Given) -> Option<String> {
    let names = attributes.iter_names().map(|(name, _)| name.to_lowercase().replace('_', " "));
    names.reduce(|all, name| all + ", " + &name)
}
