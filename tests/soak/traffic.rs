//! Random producers and an unreliable handler, all of which report to the ledger.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::{
    AddError, AddOptions, Added, Backoff, Failure, PoolBuilder, Queue, QueueBuilder, Rate,
    RunContext, ThreadPool,
};

use crate::ledger::{Key, Ledger};

/// The threads that call the queue at once. One of them also resizes and ends the pool.
pub const PRODUCERS: u64 = 6;

const SHORT: Duration = Duration::from_micros(200);

pub struct Traffic {
    pub queue: Queue<Key>,
    pub ledger: Ledger,
    operations: AtomicU64,
}

impl Traffic {
    pub fn new(builder: QueueBuilder<Key>) -> Arc<Self> {
        let backoff = Backoff::exponential(SHORT / 4, SHORT).jitter(0.5);
        let queue = builder.backoff(backoff).build();
        Arc::new(Self {
            queue: queue.expect("the settings are valid"),
            ledger: Ledger::default(),
            operations: AtomicU64::new(0),
        })
    }

    /// The calls that producers have made so far.
    pub fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    pub fn pool(self: &Arc<Self>) -> PoolBuilder<'static, Key> {
        let traffic = Arc::clone(self);
        ThreadPool::builder(&self.queue)
            .workers(most_workers())
            .max_retries(2)
            .on_finish(move |run| traffic.ledger.ended(*run.key, &run.outcome))
    }

    /// Runs `lead` on this thread, while the other producers make up to `operations` calls each.
    pub fn alongside<R>(&self, operations: u64, lead: impl FnOnce() -> R) -> R {
        thread::scope(|scope| {
            for _ in 1..PRODUCERS {
                scope.spawn(|| self.produce(operations, None));
            }
            lead()
        })
    }

    /// Makes random calls, until it has made enough or the queue closes.
    pub fn produce(&self, operations: u64, resize: Option<&ThreadPool<Key>>) {
        for _ in 0..operations {
            self.operations.fetch_add(1, Relaxed);
            let key = self.nearby_key();
            match (fastrand::u8(..100), resize) {
                (0, Some(pool)) => {
                    let resized = pool.set_workers(fastrand::usize(1..=most_workers()));
                    assert!(resized.is_ok() || self.queue.is_closed(), "{resized:?}");
                }
                (1, _) => self.check_stats(),
                (2..10, _) => self.remove(key - key % 4),
                _ => match self.ledger.add(key, || self.add(key)) {
                    Ok(_) => {}
                    Err(AddError::Full(refused)) => assert_eq!(refused, key),
                    Err(closed) => return assert_eq!(closed, AddError::Closed(key)),
                },
            }
        }
    }

    pub fn handle(&self, key: Key, context: &RunContext<Key>) -> Result<(), Failure> {
        self.ledger.started(key);
        match fastrand::u8(..100) {
            0..10 => return Err("failed".into()),
            10..12 => return Err(Failure::permanent("failed for good")),
            12..14 => return Err(Failure::retry_after("busy", short_delay())),
            14..16 => return Err(Failure::postpone("not now", short_delay())),
            // Unlike `panic!`, this prints nothing.
            16..18 => resume_unwind(Box::new("the handler panicked")),
            18..22 => context.sleep(short_delay())?,
            22..30 => thread::yield_now(),
            30..35 => {
                let other = self.nearby_key();
                self.ledger.add(other, || context.queue().add(other))?;
            }
            // Only multiples of four are removed. The ledger could not tell whether a removal just
            // before the handler began had cancelled the requeue.
            35..40 if key % 4 != 0 => {
                self.ledger.requeued(key);
                context.requeue_after(short_delay());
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

    fn add(&self, key: Key) -> Result<Added, AddError<Key>> {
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
        if self.queue.remove(&key) {
            self.ledger.removed(key);
        }
    }

    fn check_stats(&self) {
        let stats = self.queue.stats();
        let ended =
            stats.succeeded + stats.retried + stats.given_up + stats.postponed + stats.cancelled;
        assert_eq!(stats.started, stats.running as u64 + ended, "{stats:?}");
    }
}

/// Turns on each scheduling control for which `choose` says so.
pub fn controls(mut choose: impl FnMut() -> bool) -> QueueBuilder<Key> {
    let controls: [fn(QueueBuilder<Key>) -> QueueBuilder<Key>; 6] = [
        |builder| builder.capacity(64),
        |builder| builder.debounce(SHORT / 10, SHORT),
        |builder| builder.fair_by(|key: &Key| key / 3),
        |builder| builder.serve_oldest_every(5),
        |builder| builder.retry_rate(Rate::new(20, SHORT).burst(4)),
        |builder| builder.run_rate(Rate::new(100, SHORT).burst(16)),
    ];
    let chosen = controls.into_iter().filter(|_| choose());
    chosen.fold(Queue::builder(), |builder, control| control(builder))
}

pub fn short_delay() -> Duration {
    SHORT * fastrand::u32(..=4) / 4
}

fn most_workers() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get) + 6
}
