//! The traits that the public types promise, and what the errors say.

use std::borrow::Borrow;
use std::cell::Cell;
use std::collections::HashMap;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::marker::PhantomPinned;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use requeue::prometheus::Collector;
use requeue::{
    AddError, AddOptions, Added, Backoff, BatchBuilder, BatchContext, BoxError, BuildError,
    DelayReason, EnqueueError, Enqueuer, Failed, Failure, GroupLimits, GroupStats, Groups, KeyInfo,
    KeyState, Keyed, ManualClock, ObjectKey, Outcome, ParseKeyError, PoolBuilder, PoolError,
    PoolErrorKind, PoolStatus, Queue, QueueBuilder, Rate, Report, Run, RunContext, Stats,
    StopToken, Stopped, TakeError, Task, ThreadPool, Ticket, TicketError, WaitError,
};
use static_assertions::{assert_impl_all, assert_not_impl_any, assert_type_eq_all};

/// A key with nothing but what the queue asks for: no `Debug`, `Default` or `Ord`.
#[derive(Clone, Hash, PartialEq, Eq)]
struct Bare;

macro_rules! each {
    ([$($type:ty),+ $(,)?]: $traits:tt) => { $(each!(@one $type: $traits);)+ };
    (@one $type:ty: [$($trait:path),+]) => { assert_impl_all!($type: $($trait),+); };
}

// Handles. An enqueuer holds no object, so the object's type does not matter.
each!([Queue<String>, ThreadPool<String>, Task<String>, RunContext<String>]: [Debug, Send, Sync]);
each!([Enqueuer<str, String>, Enqueuer<Cell<u8>, String>]: [Debug, Clone, Send, Sync]);
each!([Queue<Bare>, StopToken, ManualClock]: [Clone, Default, Send, Sync]);
each!([Queue<Bare>, Task<Bare>, StopToken]: [UnwindSafe, RefUnwindSafe]);
each!([StopToken, ManualClock, Run<'static, String>, Outcome<'static>]: [Debug]);
assert_not_impl_any!(Task<String>: Clone);
assert_not_impl_any!(ThreadPool<String>: Clone);

// Settings.
each!([QueueBuilder<String>, PoolBuilder<'static, String>]: [Debug, Send]);
each!([AddOptions, Backoff]: [Debug, Clone, Default, Send, Sync]);

// Plain data.
each!([Added, KeyState, TakeError, WaitError, PoolErrorKind, Rate]: [Debug, Copy, Eq, Send, Sync]);
each!([Stats, KeyInfo<String>, Report<String>, AddOptions]: [Debug, Clone, Eq, Send, Sync]);
each!([ObjectKey]: [Debug, Clone, Hash, Ord, Display, FromStr, Send, Sync]);

// Errors.
each!([AddError<Bare>, TakeError, WaitError]: [Error, Clone, Eq, Send, Sync]);
each!([ParseKeyError, Stopped]: [Error, Clone, Eq, Send, Sync]);
each!([BuildError]: [Error, Clone, Send, Sync]);
each!([EnqueueError<Bare>, PoolError]: [Error, Send, Sync]);
each!([Failure]: [Debug, Display, Send, Sync, From<std::io::Error>, Into<Box<dyn Error>>]);
assert_not_impl_any!(Failure: Error);
assert_type_eq_all!(BoxError, Box<dyn Error + Send + Sync>);
assert_type_eq_all!(<ObjectKey as FromStr>::Err, ParseKeyError);

// Groups, tickets and batches.
each!([Groups<String, String>, Ticket, Collector]: [Debug, Clone]);
each!([Groups<Bare, Bare>]: [Clone]);
each!([BatchBuilder<'static, String>, BatchContext<String>]: [Debug]);
each!([GroupLimits, GroupStats]: [Debug, Copy, Default, Eq]);
each!([DelayReason, KeyState, PoolStatus, PoolErrorKind]: [Debug, Copy, Eq, Hash]);
each!([TicketError]: [Error, Clone]);
assert_not_impl_any!(TicketError: Eq);

// Failed keys and values. A value needs no trait, but `Clone` to be in a queue.
each!([Failed<String>]: [Debug, Clone, Eq]);
each!([Failed<Bare>, Report<Bare>]: [Clone, Eq]);
each!([Keyed<String, Odd>]: [Debug, Hash, Eq, Borrow<String>]);
each!([Keyed<Bare, f64>]: [Clone, Hash, Eq, Borrow<Bare>]);
each!([Queue<Keyed<Bare, f64>>]: [Clone, Default, Send, Sync]);

/// A key that is neither `Unpin` nor unwind safe.
#[allow(dead_code)]
struct Odd(PhantomPinned, Box<dyn Fn() + Send + Sync>);

// Every auto trait of every type. A new private field can take one away without a word.
each!([
    AddError<String>, AddOptions, Added, DelayReason, GroupLimits, GroupStats,
    Groups<Odd, Odd>, KeyInfo<String>, KeyState, Keyed<String, String>,
    ObjectKey, ParseKeyError, PoolErrorKind, PoolStatus,
    Queue<Odd>, Rate, Stats, StopToken, Stopped, TakeError, Task<String>, Ticket,
    WaitError,
]: [Send, Sync, Unpin, UnwindSafe, RefUnwindSafe]);
each!([Task<Odd>]: [Send, Sync, UnwindSafe, RefUnwindSafe]);
each!([RunContext<Odd>, BatchContext<Odd>]: [Send, Sync, Unpin, UnwindSafe]);
each!([
    Backoff, Collector, EnqueueError<String>, Enqueuer<str, Odd>, Failure, ManualClock,
    Outcome<'static>, PoolError, QueueBuilder<Odd>, Run<'static, Odd>, ThreadPool<Odd>, TicketError,
]: [Send, Sync, Unpin]);
each!([BuildError, Failed<String>, Report<String>]: [Send, Sync, Unpin]);
each!([PoolBuilder<'static, Odd>, BatchBuilder<'static, Odd>]: [Send, Unpin]);

/// Compiles only while the key's bounds are on the impls and not on the types.
#[allow(dead_code)]
struct Unbounded<'a, K>(
    (Queue<K>, QueueBuilder<K>, Task<K>, Enqueuer<str, K>),
    (ThreadPool<K>, PoolBuilder<'a, K>, RunContext<K>, Run<'a, K>),
    (Report<K>, KeyInfo<K>, AddError<K>, EnqueueError<K>),
    (Groups<K, K>, BatchBuilder<'a, K>, BatchContext<K>),
    (Failed<K>, Keyed<K, K>),
);

/// Compiles only while these keep their signatures. A result need only be `Send`, and may borrow.
#[allow(dead_code)]
fn signatures<'a>(queue: Queue<u8>, pool: PoolBuilder<'a, u8>, failure: Failure, text: &'a str) {
    let _: Result<usize, AddError<u8>> = queue.add_all([1]);
    let _: Result<usize, AddError<u8>> = queue.add_all_with([1], AddOptions::new());
    let _: Option<&std::io::Error> = failure.find();
    let _: QueueBuilder<u8> = Queue::builder().keep_failed(0).merge_with(|_: &mut u8, _: u8| {});
    for Failed { key, failure, retries, .. } in queue.take_failed() {
        let _: (u8, Arc<Failure>, u32) = (key, failure, retries);
    }
    let Keyed { key: (), value: () } = Keyed::new((), ());
    type Results<T> = HashMap<u8, Result<T, Arc<Failure>>>;
    let _: Result<Results<Cell<&str>>, PoolError> =
        pool.allow_failures().keep_state().collect(|_, _| Ok(Cell::new(text)));
}

/// Compiles only while ignoring each of these values is a warning.
#[allow(dead_code)]
#[deny(unfulfilled_lint_expectations)]
mod must_use {
    use super::*;

    macro_rules! must_use {
        ($($name:ident: $type:ty),+) => {$(
            #[expect(unused_must_use)]
            fn $name(make: fn() -> $type) {
                make();
            }
        )+};
    }

    must_use!(task: Task<u8>, pool: ThreadPool<u8>, report: Report<u8>, options: AddOptions);
    must_use!(queue_builder: QueueBuilder<u8>, pool_builder: PoolBuilder<'static, u8>);
    must_use!(limits: GroupLimits, batch_builder: BatchBuilder<'static, u8>);
}

#[test]
fn a_queue_asks_nothing_more_of_its_keys() -> Result<(), BoxError> {
    let queue = Queue::new();
    queue.add(Bare)?;
    queue.try_take()?.done();
    queue.close();
    let refused = queue.add(Bare).unwrap_err();
    assert!(format!("{refused:?}").starts_with("Closed"));
    assert!(refused.into_key() == Bare);
    Ok(())
}

#[test]
fn failed_keys_are_equal_only_if_they_share_one_failure() {
    let fail_one = || {
        let queue = Queue::new();
        queue.add("a").unwrap();
        let job = ThreadPool::builder(&queue).until_idle().allow_failures();
        (job.run(|_, _| Err(Failure::permanent("no"))).unwrap(), queue.take_failed())
    };
    let ((report, taken), (other, _)) = (fail_one(), fail_one());
    assert_eq!((&report.failed, taken.len()), (&taken, 1));
    assert_ne!(report.failed, other.failed);
    assert_ne!(report, other);
}

#[test]
fn each_error_names_its_cause_in_one_lowercase_line() {
    let queue = Queue::<u8>::new();
    let ctx = RunContext::for_test(&queue, 0);
    ctx.stop_token().stop();
    let no_workers = ThreadPool::builder(&queue).workers(0).run(|_, _| Ok(()));
    let stopped = ctx.sleep(Duration::MAX).unwrap_err();
    let bad_object = EnqueueError::<Bare>::Key(anyhow::anyhow!("no name").context("bad").into());
    let no_room = Queue::<u8>::builder().capacity(0).build();
    let queue = Queue::new();
    queue.add(7).unwrap();
    let job = ThreadPool::builder(&queue).until_idle();
    let keys_failed = job.run(|_, _| Err(Failure::permanent("no\nsuch file"))).unwrap_err();
    assert_eq!(keys_failed.kind(), PoolErrorKind::KeysFailed);
    let errors: [(BoxError, &str); 15] = [
        (keys_failed.into(), "such file"),
        (bad_object.into(), "bad: no name"),
        (AddError::Closed(Bare).into(), "closed"),
        (AddError::Full(Bare).into(), "full"),
        (EnqueueError::Add(AddError::Full(Bare)).into(), "full"),
        (EnqueueError::<Bare>::Key("no name".into()).into(), "no name"),
        (TakeError::Empty.into(), "no key"),
        (TakeError::Closed.into(), "closed"),
        (WaitError::Timeout.into(), "time"),
        (WaitError::Closed.into(), "closed"),
        (WaitError::WouldDeadlock.into(), "worker"),
        (stopped.into(), "pool is stopping"),
        ("a\n/b/c".parse::<ObjectKey>().unwrap_err().into(), "/b/c"),
        (no_room.unwrap_err().into(), "capacity"),
        (no_workers.unwrap_err().into(), "workers"),
    ];
    assert_each_names_its_cause(errors);
}

#[test]
fn so_does_each_error_of_groups_tickets_and_batches() {
    let limited = |limits| Queue::<u8>::builder().fair_by(|key| *key).group_limits(limits).build();
    let no_groups = Queue::<u8>::builder().group_limits(GroupLimits::new().weight(2)).build();
    let no_keys = ThreadPool::builder(&Queue::<u8>::new()).batches(0).run(|_, _| Ok(()));
    let failure = Failure::permanent(anyhow::anyhow!("reset").context("cannot send"));
    assert_each_names_its_cause([
        (TicketError::GaveUp(Some(failure.into())).into(), "given up: cannot send: reset"),
        (TicketError::GaveUp(None).into(), "given up"),
        (TicketError::Removed.into(), "removed"),
        (TicketError::Closed.into(), "closed"),
        (TicketError::Timeout.into(), "time"),
        (TicketError::WouldDeadlock.into(), "worker"),
        (limited(GroupLimits::new().max_running(0)).unwrap_err().into(), "max_running"),
        (limited(GroupLimits::new().weight(0)).unwrap_err().into(), "weight"),
        (no_groups.unwrap_err().into(), "group_limits"),
        (no_keys.unwrap_err().into(), "max_keys"),
    ]);
}

#[test]
fn a_pools_types_name_their_queue_when_debugged() {
    let queue = Queue::<u8>::builder().name("uploads").build().unwrap();
    let builder = || ThreadPool::builder(&queue).workers(3);
    for (text, detail) in [
        (format!("{:?}", builder()), "workers: 3"),
        (format!("{:?}", builder().batches(7)), "max_keys: 7"),
        (format!("{:?}", RunContext::for_test(&queue, 4)), "retries: 4"),
        (format!("{:?}", BatchContext::for_test(&queue, &[0, 0])), "keys: 2"),
        (format!("{:?}", builder().spawn(|_, _| Ok(())).unwrap()), "workers: 3"),
    ] {
        assert!(text.contains("uploads") && text.contains(detail), "{text}");
    }
}

#[track_caller]
fn assert_each_names_its_cause<const N: usize>(errors: [(BoxError, &str); N]) {
    for (error, cause) in errors {
        let message = format!("{:#}", anyhow::Error::from_boxed(error));
        assert_eq!(message.matches(cause).count(), 1, "{message}");
        assert!(!message.starts_with(char::is_uppercase), "{message}");
        assert!(!message.contains('\n') && !message.ends_with('.'), "{message}");
    }
}
