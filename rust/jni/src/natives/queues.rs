//! Completion channels and queues, queue pairs and shared receive queues, off the fast path.

use std::sync::Arc;
use std::time::Duration;

use ferroverbs::cm::ConnectionId;
use ferroverbs::{
    CompletionChannel, CompletionQueue, CompletionQueueOptions, QueuePair, QueuePairOptions,
    QueuePairType, SharedReceiveQueue,
};
use jni::Env;
use jni::objects::{JClass, JLongArray, JString};

use crate::bindings::io::ferroverbs::internal::{NativeQueuesAPI, NativeQueuesNativeInterface};
use crate::convert::{Record, context, known, narrow};
use crate::failure::{Failure, Result};
use crate::handles::{self, Resource};
use crate::records::{Address, Attribute, Limits, Plan, Queue, SharedQueue};
use crate::resources::{Channel, Domain};

impl NativeQueuesNativeInterface for NativeQueuesAPI {
    type Error = Failure;

    fn create_channel<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
    ) -> Result<i64> {
        handles::insert(Channel::Completions(context(env, &device)?.create_completion_channel()?))
    }

    fn take_notification<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        channel: i64,
    ) -> Result<i64> {
        Ok(completion_channel(channel)?.wait(Some(Duration::ZERO))?.map_or(0, u64::from) as i64)
    }

    fn create_completion_queue<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        device: JString<'local>,
        channel: i64,
        entries: i32,
        vector: i32,
    ) -> Result<JLongArray<'local>> {
        let channel = (channel != 0).then(|| completion_channel(channel)).transpose()?;
        let mut options = CompletionQueueOptions::new(narrow("the number of entries", entries)?);
        (options.channel, options.vector) =
            (channel.as_ref(), narrow("the completion vector", vector)?);
        let queue = context(env, &device)?.create_completion_queue(options)?;
        let (id, capacity) = (u64::from(queue.id()) as i64, queue.capacity().into());
        Queue { handle: handles::insert(queue)?, id, number: 0, capacity }.to_java(env)
    }

    fn create_queue_pair<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        plan: JLongArray<'local>,
        limits: JLongArray<'local>,
    ) -> Result<JLongArray<'local>> {
        let plan = Plan::load(env, &plan)?;
        let domain: Arc<Domain> = handles::get(plan.domain)?;
        let sends: Arc<CompletionQueue> = handles::get(plan.send_queue)?;
        let receives: Arc<CompletionQueue> = handles::get(plan.receive_queue)?;
        let shared = handles::get_optional::<SharedReceiveQueue>(plan.shared_queue)?;
        let mut options = QueuePairOptions::new(&sends);
        (options.receive_completions, options.shared_receive_queue) =
            (&receives, shared.as_deref());
        options.kind = known("the queue pair type", plan.kind, QueuePairType::from_code)?;
        (options.limits, options.signal_all) =
            (Limits::load(env, &limits)?.decode()?, plan.signal_all != 0);

        let queue_pair = match handles::get_optional::<ConnectionId>(plan.connection)? {
            Some(id) => id.create_queue_pair(&domain.domain, options)?,
            None => domain.domain.create_queue_pair(options)?,
        };
        Limits::from(queue_pair.limits()).store(env, &limits)?;
        let (id, number) = (u64::from(queue_pair.id()) as i64, queue_pair.number().into());
        Queue { handle: handles::insert(queue_pair)?, id, number, capacity: 0 }.to_java(env)
    }

    fn modify_queue_pair<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        queue_pair: i64,
        attributes: JLongArray<'local>,
        address: JLongArray<'local>,
    ) -> Result<()> {
        let change = Attribute::load(env, &attributes)?.decode(&Address::load(env, &address)?)?;
        guarded(queue_pair, |it: &QueuePair| it.modify(&change))
    }

    fn query_queue_pair<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        queue_pair: i64,
        attributes: JLongArray<'local>,
        address: JLongArray<'local>,
    ) -> Result<()> {
        let found = guarded(queue_pair, QueuePair::query)?;
        Attribute::from(&found).store(env, &attributes)?;
        Address::from(found.address).store(env, &address)
    }

    fn create_shared_queue<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        domain: i64,
        depth: i32,
        elements: i32,
    ) -> Result<JLongArray<'local>> {
        let (depth, elements) =
            (narrow("the depth", depth)?, narrow("the number of elements", elements)?);
        let queue =
            handles::get::<Domain>(domain)?.domain.create_shared_receive_queue(depth, elements)?;
        let id = u64::from(queue.id()) as i64;
        Queue { handle: handles::insert(queue)?, id, ..Queue::default() }.to_java(env)
    }

    fn query_shared_queue<'local>(
        env: &mut Env<'local>,
        _: JClass<'local>,
        queue: i64,
    ) -> Result<JLongArray<'local>> {
        let found = guarded(queue, SharedReceiveQueue::query)?;
        SharedQueue {
            depth: found.depth.into(),
            elements: found.elements.into(),
            limit: found.limit.into(),
        }
        .to_java(env)
    }

    fn arm_shared_queue<'local>(
        _: &mut Env<'local>,
        _: JClass<'local>,
        queue: i64,
        limit: i32,
    ) -> Result<()> {
        let limit = narrow("the limit", limit)?;
        guarded(queue, |queue: &SharedReceiveQueue| queue.arm_limit(limit))
    }
}

fn completion_channel(handle: i64) -> Result<CompletionChannel> {
    match &*handles::get(handle)? {
        Channel::Completions(channel) => Ok(channel.clone()),
        _ => Err(Failure::Closed("channel")),
    }
}

/// Unlike a counted reference, this cannot keep the queue alive past its close.
fn guarded<T: Resource, R>(
    handle: i64,
    call: impl FnOnce(&T) -> ferroverbs::Result<R>,
) -> Result<R> {
    Ok(handles::with(handle, call).ok_or(Failure::Closed(T::NAME))??)
}
