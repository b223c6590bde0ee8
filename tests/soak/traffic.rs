//! Random producers and an unreliable handler, all of which report to the ledger.

use std::borrow::Borrow;
use std::fmt::Debug;
use std::hash::Hash;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::{
    AddError, AddOptions, Added, Backoff, Failed, Failure, KeyInfo, Queue, QueueBuilder, Rate,
    RunContext, Stats, ThreadPool,
};

use crate::ledger::{Key, Ledger, is_removable, removable_near};
use crate::seen::Event;
use crate::workload::{Builder, MAX_RETRIES, Workload, number};

pub const SHORT: Duration = Duration::from_micros(200);

pub struct Traffic {
    pub queue: Queue<Key>,
    pub ledger: Ledger,
    operations: AtomicU64,
}

impl Workload for Traffic {
    type Key = Key;

    fn queue(&self) -> &Queue<Key> {
        &self.queue
    }

    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder<Key>) -> Builder<Key>,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Key> {
        let (hook, handler) = (Arc::clone(self), Arc::clone(self));
        let pool = ThreadPool::builder(&self.queue)
            .workers(most_workers())
            .max_retries(MAX_RETRIES)
            .on_finish(move |run| hook.ledger.ended(*run.key, &run.outcome));
        let pool = prepare(pool).spawn(move |&key, context| {
            let _held = &held;
            handler.ledger.started(key, 1);
            handler.act(key, context, |_| {})
        });
        pool.expect("the pool starts")
    }

    fn produce(&self, operations: u64, lead: Option<&ThreadPool<Key>>) {
        for _ in 0..operations {
            let key = self.next_key();
            match (fastrand::u8(..100), lead) {
                (0, Some(pool)) => resize(pool),
                (1, _) => self.check_stats(false),
                (2, Some(_)) => self.retry_failed(),
                (2..10, _) => self.remove(removable_near(key)),
                _ => match self.ledger.add(key, || self.add(key)) {
                    Ok(_) => {}
                    Err(AddError::Full(refused)) => assert_eq!(refused, key),
                    Err(closed) => return assert_eq!(closed, AddError::Closed(key)),
                },
            }
        }
    }

    fn add_with(&self, key: Key, options: AddOptions) {
        _ = self.ledger.add(key, || self.queue.add_with(key, options));
    }

    fn add_row(&self) -> Result<(), AddError<Key>> {
        // Not a removable one, or a producer could take the refused row out of the report.
        let key = removable_near(self.nearby_key()) + 1;
        self.ledger.add_many(&[key], || (1, self.queue.add(key).map(drop)))
    }

    fn take_failed(&self) -> Vec<Failed<Key>> {
        self.ledger.take_failed(&self.queue)
    }

    fn become_job(&self) {
        self.ledger.become_job();
    }

    fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats) {
        self.ledger.audit(unfinished, stats);
    }
}

impl Traffic {
    pub fn new(builder: QueueBuilder<Key>) -> Arc<Self> {
        Arc::new(Self::on(builder.backoff(backoff()).build().expect("the settings are valid")))
    }

    pub fn on(queue: Queue<Key>) -> Self {
        Self { queue, ledger: Ledger::default(), operations: AtomicU64::new(0) }
    }

    /// Counts a producer's call, and returns the key for it.
    pub fn next_key(&self) -> Key {
        self.operations.fetch_add(1, Relaxed);
        self.nearby_key()
    }

    /// Takes the failed keys, and runs some of them again.
    pub fn retry_failed(&self) {
        for Failed { key, .. } in self.take_failed().into_iter().step_by(4) {
            _ = self.ledger.add(key, || self.add(key));
        }
    }

    /// What a handler does, once the ledger knows of its run. It calls `will_add` before it adds a key.
    pub fn act(
        &self,
        key: Key,
        context: &RunContext<Key>,
        will_add: impl FnOnce(Key),
    ) -> Result<(), Failure> {
        let may_come_back = !is_removable(key);
        if may_come_back && fastrand::u8(..25) == 0 {
            self.ledger.repeated(key);
            context.repeat_every(short_delay());
        }
        // A key that has failed is likely to fail again, so that some use up their retries.
        if context.retries() > 0 && fastrand::u8(..3) == 0 {
            return Err("failed again".into());
        }
        match fastrand::u8(..100) {
            0..10 => return Err("failed".into()),
            10..12 => return Err(Failure::permanent("failed for good")),
            12..14 => return Err(Failure::retry_after("busy", short_delay())),
            14..16 => return Err(Failure::postpone("not now", short_delay())),
            // Unlike `panic!`, this prints nothing.
            16..18 => resume_unwind(Box::new("the handler panicked")),
            18..20 => context.sleep(short_delay())?,
            20..22 => {
                _ = context.sleep(short_delay());
                Event::OkAfterStop.note_if(self.ledger.should_stop(key, context));
            }
            22..30 => thread::yield_now(),
            30..35 => {
                let other = self.nearby_key();
                will_add(other);
                self.ledger.add(other, || context.queue().add(other))?;
            }
            35..40 if may_come_back => {
                self.ledger.requeued(key);
                context.requeue_after(short_delay());
                if fastrand::u8(..4) == 0 {
                    return Err("failed after it asked".into());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Keys come from a narrow window that slides on. So calls for one key race with each other and
    /// with its runs, and then stop for good: no later add can hide a lost one.
    fn nearby_key(&self) -> Key {
        self.operations() / 2 + fastrand::u64(..8)
    }

    pub fn add(&self, key: Key) -> Result<Added, AddError<Key>> {
        let queue = &self.queue;
        let options = AddOptions::new().priority(fastrand::i32(-2..=2));
        match fastrand::u8(..20) {
            0 => queue.try_add(key),
            1 => queue.add_rate_limited(key),
            2 | 3 => queue.add_after(key, short_delay()),
            4 => queue.add_with(key, options.after(short_delay()).reschedule()),
            5 => queue.add_with(key, options.wait_for_room(short_delay())),
            6 => queue.add_with(key, options.ignore_capacity()),
            7..10 => queue.add_with(key, options),
            10..13 => queue.add_ref(&key),
            _ => queue.add(key),
        }
    }

    fn remove(&self, key: Key) {
        self.ledger.remove(key, || self.queue.remove(&key));
    }

    /// A key that is halved has started, but neither runs nor has ended.
    pub fn check_stats(&self, may_halve: bool) {
        let stats = self.queue.stats();
        let ended =
            stats.succeeded + stats.retried + stats.given_up + stats.postponed + stats.cancelled;
        let halves = stats.started.checked_sub(stats.running as u64 + ended);
        assert!(halves.is_some_and(|halves| halves == 0 || may_halve), "{stats:?}");
    }
}

pub fn resize<K: Hash + Eq + Clone + Debug + Send + Sync + 'static>(pool: &ThreadPool<K>) {
    let resized = pool.set_workers(fastrand::usize(1..=most_workers()));
    assert!(resized.is_ok() || pool.queue().is_closed(), "{resized:?}");
}

type Control<K> = fn(QueueBuilder<K>) -> QueueBuilder<K>;

/// Turns on each scheduling control for which `choose` says so.
pub fn controls<K>(mut choose: impl FnMut() -> bool) -> QueueBuilder<K>
where
    K: Borrow<Key> + Hash + Eq + Clone + Send + Sync + 'static,
{
    let controls: [Control<K>; 6] = [
        |builder| builder.capacity(64),
        |builder| builder.debounce(SHORT / 10, SHORT),
        |builder| builder.fair_by(|key: &K| number(key) / 3),
        |builder| builder.serve_oldest_every(5),
        |builder| builder.retry_rate(Rate::new(20, SHORT).burst(4)),
        |builder| builder.run_rate(Rate::new(100, SHORT).burst(16)),
    ];
    let chosen = controls.into_iter().filter(|_| choose());
    chosen.fold(Queue::builder(), |builder, control| control(builder))
}

pub fn backoff() -> Backoff {
    Backoff::exponential(SHORT / 4, SHORT).jitter(0.5)
}

pub fn short_delay() -> Duration {
    SHORT * fastrand::u32(..=4) / 4
}

pub fn most_workers() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get) + 6
}
