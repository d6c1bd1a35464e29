//! Writes `Abi.java`: every offset and number that both languages must agree on.

use std::fmt::{Display, Write};
use std::mem::offset_of;

use ferroverbs::*;
use ferroverbs_transfer::binding::{HOOK_FAILED, NAP, PeerKey, Step};
use ferroverbs_transfer::{
    self as transfer, CompletedBy, Counters, NoticeKind, Operation, PeerEventKind, PeerReport,
    RequestState, SendMode, Strategy,
};
use heck::ToShoutySnakeCase;
use rustix::io::Errno;

use crate::natives::{fast_path, fast_streams};
use crate::records;
use crate::transfer::{
    Arrival, Cancellation, Collect, Finished, Header, Job, Name, Order, TopicKind, exchange,
};

const PATH: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../java/ferroverbs/src/generated/java/io/ferroverbs/internal/Abi.java"
);

// Java fills the fields that both kinds of request have through one set of offsets.
const _: () = assert!(
    offset_of!(raw::SendRequest, id) == offset_of!(raw::ReceiveRequest, id)
        && offset_of!(raw::SendRequest, next) == offset_of!(raw::ReceiveRequest, next)
        && offset_of!(raw::SendRequest, elements) == offset_of!(raw::ReceiveRequest, elements)
        && offset_of!(raw::SendRequest, element_count)
            == offset_of!(raw::ReceiveRequest, element_count)
);

#[derive(Default)]
struct Class(String);

impl Class {
    fn constant(&mut self, kind: &str, prefix: &str, name: &str, value: impl Display) {
        let name = format!("{prefix} {name}").to_shouty_snake_case();
        let _ = writeln!(self.0, "  public static final {kind} {name} = {value};");
    }

    fn int(&mut self, prefix: &str, name: &str, value: impl Display) {
        self.constant("int", prefix, name, value);
    }

    fn explanation(&mut self, method: &str, texts: impl Iterator<Item = (u32, String)>) {
        let _ = writeln!(
            self.0,
            "\n  public static String {method}(int code) {{\n    return switch (code) {{"
        );
        for (code, text) in texts {
            let _ = writeln!(self.0, "      case {code} -> \"{}\";", text.replace('"', "\\\""));
        }
        self.0 += "      default -> \"Code \" + code;\n    };\n  }\n";
    }
}

fn generate() -> String {
    let mut class = Class::default();
    macro_rules! layouts {
        ($($prefix:literal: $type:ty { $($name:ident: $($field:ident).+),+ })+) => {$(
            class.int($prefix, "bytes", size_of::<$type>());
            $(class.int($prefix, stringify!($name), offset_of!($type, $($field).+));)+
        )+};
    }
    macro_rules! codes {
        ($($prefix:literal: $type:ty),+) => {$(
            <$type>::ALL.iter().for_each(|it| class.int($prefix, &format!("{it:?}"), it.code()));
        )+};
    }
    macro_rules! flags {
        ($($prefix:literal: $type:ty),+) => {$(
            <$type>::all().iter_names().for_each(|(name, it)| class.int($prefix, name, it.bits()));
        )+};
    }

    macro_rules! variants {
        ($($prefix:literal: $type:ident [$($name:ident),+])+) => {$(
            $(class.int($prefix, stringify!($name), $type::$name as i32);)+
        )+};
    }

    layouts! {
        "element": raw::Element { address: address, length: length, key: key }
        "receive": raw::ReceiveRequest { id: id, next: next, elements: elements, element_count: element_count }
        "send": raw::SendRequest {
            opcode: opcode, flags: flags, immediate: immediate,
            remote_address: target.memory.address, remote_key: target.memory.key,
            compare_or_add: target.atomic.compare_or_add, swap: target.atomic.swap, atomic_key: target.atomic.key,
            address_handle: target.datagram.address_handle, queue_pair: target.datagram.queue_pair,
            queue_key: target.datagram.queue_key, reserved: reserved
        }
        "completion": raw::Completion {
            id: id, status: status, opcode: opcode, vendor_error: vendor_error, byte_len: byte_len,
            immediate: immediate, queue_pair: queue_pair, source_queue_pair: source_queue_pair, flags: flags,
            partition_index: partition_index, source_lid: source_lid, service_level: service_level
        }
        "header": Header {
            version: version, outcomes: outcomes, tokens: tokens, has_more: has_more, has_followers: has_followers,
            topic: topic, subject: subject, step: step, follower: follower, token: token, can_sleep: can_sleep,
            interrupts: interrupts, yields: yields, holds: holds, has_applicants: has_applicants
        }
        "name": Name { key: key, handle: handle }
        "finished": Finished {
            peer: peer, slot: slot, request: request, length: length, tag: tag, claim: claim, failure: failure
        }
        "arrival": Arrival { peer: peer, kind: kind, failure: failure, id_length: id_length, id: id }
        "order": Order {
            job: job, mode: mode, slot: slot, is_prompt: is_prompt, group: group, tag: tag, claim: claim, longest: longest,
            region: region,
            start: start, length: length, maps_file: maps_file, local_layout: local_layout, remote_layout: remote_layout,
            displacement: displacement, strategy: strategy, exclusive: exclusive, has_remote: has_remote,
            remote: remote, local_id_length: local_id_length, local_id: local_id,
            remote_id_length: remote_id_length, remote_id: remote_id
        }
    }
    codes! {
        "opcode": Opcode, "completed": CompletionOpcode, "status": Status, "refusal": Refusal, "error": ErrorKind,
        "async": AsyncEventKind, "state": QueuePairState, "type": QueuePairType,
        "transport": Transport, "link state": PortState, "link layer": LinkLayer, "mtu": Mtu, "gid": GidType
    }
    flags! { "access": Access, "flag": SendFlags, "carries": CompletionFlags, "can": Capabilities, "paging": PagingOperations }
    flags! { "asked": transfer::RequestFlags, "ready": transfer::stream::Ready }
    variants! {
        "operation": Operation [Put, Get, Send, Receive]
        "job": Job [Put, Get, Send, RevocableSend, Receive, ReceiveClaimed, ReceiveWhole, Claim, Peek]
        "topic": TopicKind [Request, Claim, Group, Notice, Newcomer, Event, Progress, Connected, Ended, Space, Closed]
        "step": Step [Spin, Sleep, Follow, StandBy, Park, Nap, Done]
        "collect": Collect [Reports, Progress, Tokens, Relief]
        "cancel": Cancellation [Done, TooLate, Ended]
        "mode": SendMode [Standard, Synchronous, Buffered]
        "strategy": Strategy [Lists, Blocks, Sieve]
        "arrived": NoticeKind [LocalPut, LocalGet, RemotePut, RemoteGet]
        "stage": RequestState [Waiting, Moving, AwaitingPeer, Succeeded, Failed]
        "ended by": CompletedBy [LocalEvent, Acknowledgement]
        "event": PeerEventKind [Connected, Writable, Closed, Lost]
        "answer": PeerReport [Received, TooLong]
    }
    class.int("exchange", "bytes", exchange::BYTES);
    class.int("exchange", "batch", exchange::BATCH);
    class.int("exchange", "body", exchange::BODY);
    class.int("exchange", "tokens", exchange::TOKENS);
    class.int("started", "sent", exchange::SENT);
    class.int("started", "finished", exchange::FINISHED);
    class.constant("long", "limits", "up to", format_args!("{}L", QueueLimits::up_to(0)));
    class.int("", "nap nanos", NAP.as_nanos());
    class.int("", "peer index bits", PeerKey::INDEX_BITS);
    class.int("", "most id bytes", transfer::Id::MAX_LEN);
    class.int("", "remote region bytes", transfer::RemoteRegion::BYTES);
    for (record, fields) in records::ALL {
        fields.iter().enumerate().for_each(|(index, field)| class.int(record, field, index));
        class.int(record, "fields", fields.len());
    }
    let counters = Vec::from_iter(Counters::default().named().map(|(name, _)| name));
    counters.iter().enumerate().for_each(|(index, name)| class.int("counter", name, index));
    class.constant("String", "counter", "names", format_args!("{:?}", counters.join(" ")));
    class.constant("String", "", "hook failed", format_args!("{HOOK_FAILED:?}"));
    class.int("", "absent", records::ABSENT);
    class.int("", "failed", fast_path::FAILED);
    class.int("", "would block", fast_streams::WOULD_BLOCK);
    class.int("", "approved", fast_path::APPROVED);
    class.int("list", "sends", fast_path::SENDS);
    class.int("list", "receives", fast_path::RECEIVES);
    class.int("list", "shared receives", fast_path::SHARED_RECEIVES);
    class.int("list", "approved receives", fast_path::APPROVED_RECEIVES);
    class.int("", "reason bits", fast_path::REASON_BITS);

    for (name, errno) in [
        ("EINVAL", Errno::INVAL),
        ("EADDRINUSE", Errno::ADDRINUSE),
        ("EADDRNOTAVAIL", Errno::ADDRNOTAVAIL),
        ("EIO", Errno::IO),
        ("EBADF", Errno::BADF),
        ("ENOMEM", Errno::NOMEM),
        ("ENOTCONN", Errno::NOTCONN),
        ("EOPNOTSUPP", Errno::OPNOTSUPP),
        ("ETIMEDOUT", Errno::TIMEDOUT),
    ] {
        class.int("", name, errno.raw_os_error());
    }
    class.constant("String", "", "version", format_args!("{:?}", env!("CARGO_PKG_VERSION")));
    class.constant("String", "", "settings", format_args!("{:?}", settings::NAMES.join(" ")));
    class.0 += "\n  private Abi() {}\n";
    class.explanation("explainStatus", Status::ALL.iter().map(|it| (it.code(), it.to_string())));
    class.explanation("explainRefusal", Refusal::ALL.iter().map(|it| (it.code(), it.to_string())));
    format!(
        "// Generated by `./gradlew jniBindgen` from rust/jni/src/java_constants.rs. Do not edit.\n\
         package io.ferroverbs.internal;\n\n\
         /** The offsets and numbers that Java shares with the native library. */\n\
         public final class Abi {{\n{}}}\n",
        class.0
    )
}

#[test]
fn the_java_constants_are_current() -> std::io::Result<()> {
    if std::env::var_os("FERROVERBS_WRITE_GENERATED").is_some() {
        std::fs::write(PATH, generate())?;
    }
    assert!(
        std::fs::read_to_string(PATH)? == generate(),
        "Abi.java is stale: run ./gradlew jniBindgen"
    );
    Ok(())
}
