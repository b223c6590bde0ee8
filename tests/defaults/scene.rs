//! A queue on a manual clock, and ways to see what its pool does and when.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{panic, thread};

use parking_lot::Mutex;
use requeue::{
    Failed, Groups, KeyInfo, ManualClock, PoolBuilder, Queue, QueueBuilder, TakeError, ThreadPool,
};

use crate::rig::{ms, secs};
use crate::watchdog::{Watchdog, until};

/// A host and a page, or a tenant and a row.
pub type Page = (char, u32);

/// A step of the clock after which any retry is due.
pub const LONGEST_BACKOFF: Duration = secs(82);

/// A list that a test shares with its handlers.
pub struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Notes<T> {
    /// Two handles on one empty list.
    pub fn pair() -> (Self, Self) {
        let list = Arc::default();
        (Self(Arc::clone(&list)), Self(list))
    }

    /// Returns how many notes came before.
    pub fn push(&self, note: T) -> usize {
        let mut list = self.0.lock();
        list.push(note);
        list.len() - 1
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

/// A manual clock that can be read.
#[derive(Clone, Default)]
pub struct Clock {
    manual: ManualClock,
    now: Arc<Mutex<Duration>>,
}

impl Clock {
    pub fn now(&self) -> Duration {
        *self.now.lock()
    }

    pub fn advance(&self, time: Duration) {
        *self.now.lock() += time;
        self.manual.advance(time);
    }
}

pub struct Scene<K> {
    pub queue: Queue<K>,
    pub clock: Clock,
    _watchdog: Watchdog,
}

impl Scene<Page> {
    pub fn with_hosts(
        settings: impl FnOnce(QueueBuilder<Page>) -> QueueBuilder<Page>,
    ) -> (Self, Groups<char, Page>) {
        let clock = Clock::default();
        let builder = settings(Queue::builder().manual_clock(&clock.manual));
        let (queue, hosts) = builder.build_grouped(|page| page.0).unwrap();
        (Self { queue, clock, _watchdog: Watchdog::start() }, hosts)
    }
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> Scene<K> {
    pub fn new() -> Self {
        Self::with(|queue| queue)
    }

    pub fn with(settings: impl FnOnce(QueueBuilder<K>) -> QueueBuilder<K>) -> Self {
        let clock = Clock::default();
        let queue = settings(Queue::builder().manual_clock(&clock.manual)).build().unwrap();
        Self { queue, clock, _watchdog: Watchdog::start() }
    }

    /// A scene whose queue does not follow `clock`.
    pub fn in_real_time() -> Self {
        Self { queue: Queue::new(), clock: Clock::default(), _watchdog: Watchdog::start() }
    }

    pub fn pool<'a>(&self) -> PoolBuilder<'a, K> {
        ThreadPool::builder(&self.queue)
    }

    /// A function for a handler, which notes the time and returns how many calls came before, and those times.
    pub fn stopwatch(&self) -> (impl Fn() -> usize + Send + Sync + use<K>, Notes<Duration>) {
        let ((note, times), clock) = (Notes::pair(), self.clock.clone());
        (move || note.push(clock.now()), times)
    }

    #[track_caller]
    pub fn settle(&self) {
        self.wait_settled().unwrap();
    }

    /// Runs what can run, moves the clock in one jump, and runs what that made due.
    pub fn pass(&self, time: Duration) {
        self.settle();
        self.clock.advance(time);
        self.settle();
    }

    pub fn pass_until(&self, end: Duration, step: Duration) {
        while self.clock.now() < end {
            self.pass(step);
        }
    }

    /// Passes time until no key is held.
    pub fn pass_all_retries(&self) {
        while !self.is_empty() {
            self.pass(LONGEST_BACKOFF);
        }
    }

    /// Calls `job`, and moves the clock on by `step` whenever all its keys wait.
    pub fn drive<T: Send>(&self, step: Duration, job: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let job = scope.spawn(job);
            while !job.is_finished() {
                if self.wait_settled_timeout(ms(10)).is_ok() && !self.is_empty() {
                    self.clock.advance(step);
                } else {
                    thread::sleep(ms(1));
                }
            }
            job.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }

    /// Waits for the end of so many `calls`, and checks that a limit allows no further one.
    #[track_caller]
    pub fn expect_calls<T: Clone>(&self, calls: &Notes<T>, count: usize) {
        until(|| calls.len() >= count && self.stats().running == 0);
        assert_eq!(self.try_take().err(), Some(TakeError::Empty));
        assert_eq!(calls.len(), count);
    }
}

impl<K> Deref for Scene<K> {
    type Target = Queue<K>;

    fn deref(&self) -> &Queue<K> {
        &self.queue
    }
}

pub fn keys_of<K: Clone>(held: &[KeyInfo<K>]) -> Vec<K> {
    held.iter().map(|info| info.key.clone()).collect()
}

pub fn failed_keys<K: Clone>(failed: &[Failed<K>]) -> Vec<K> {
    failed.iter().map(|failed| failed.key.clone()).collect()
}

pub fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort();
    list
}

/// Panics, and prints nothing.
pub fn crash() -> ! {
    panic::resume_unwind(Box::new("a bug"))
}
