//! A queue of words on a manual clock, which describes itself in text that a test can compare.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::ops::Deref;
use std::time::Duration;

use requeue::{
    AddOptions, Added, KeyInfo, KeyState, ManualClock, Queue, QueueBuilder, TakeError, Task,
};

use crate::watchdog::Watchdog;

pub type Key = &'static str;

pub const ZERO: Duration = Duration::ZERO;
pub const NANO: Duration = Duration::from_nanos(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub fn plain() -> AddOptions {
    AddOptions::new()
}

pub fn after(millis: u64) -> AddOptions {
    plain().after(ms(millis))
}

pub fn priority(priority: i32) -> AddOptions {
    plain().priority(priority)
}

pub fn limited() -> AddOptions {
    plain().rate_limited()
}

pub struct Rig {
    pub queue: Queue<Key>,
    pub clock: ManualClock,
    _watchdog: Watchdog,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|queue| queue)
    }

    pub fn with(settings: impl FnOnce(QueueBuilder<Key>) -> QueueBuilder<Key>) -> Self {
        let clock = ManualClock::new();
        let builder = settings(Queue::builder().manual_clock(&clock));
        Self { _watchdog: Watchdog::start(), queue: builder.build().unwrap(), clock }
    }

    /// Adds each word of `keys`, and returns the answer to the last.
    pub fn put(&self, keys: Key) -> Added {
        let add = |_, key| self.add(key).unwrap();
        keys.split(' ').fold(Added::New, add)
    }

    /// Like `put`, with options.
    pub fn put_with(&self, keys: Key, options: AddOptions) -> Added {
        let add = |_, key| self.add_with(key, options.clone()).unwrap();
        keys.split(' ').fold(Added::New, add)
    }

    pub fn pass(&self, time: Duration) {
        self.clock.advance(time);
    }

    /// Takes the next key, which must be `key`.
    #[track_caller]
    pub fn next(&self, key: Key) -> Task<Key> {
        let task = self.try_take().expect("a key to hand out");
        assert_eq!(*task.key(), key);
        task
    }

    /// Takes `key`, which must become the next one after `time` and not a nanosecond sooner.
    #[track_caller]
    pub fn next_in(&self, time: Duration, key: Key) -> Task<Key> {
        self.pass(time - NANO);
        assert_eq!(self.refusal(), TakeError::Empty);
        self.pass(NANO);
        self.next(key)
    }

    /// Adds `key` and takes it.
    #[track_caller]
    pub fn start(&self, key: Key) -> Task<Key> {
        self.put_with(key, plain().after(ZERO));
        self.next(key)
    }

    /// Why nothing is handed out.
    #[track_caller]
    pub fn refusal(&self) -> TakeError {
        self.try_take().expect_err("nothing to hand out")
    }

    /// Runs every key that can run now, and lists them.
    pub fn drain(&self) -> String {
        let mut ran = Vec::new();
        while let Ok(task) = self.try_take() {
            ran.push(*task.key());
            task.done();
        }
        ran.join(" ")
    }

    /// Describes the snapshot, having checked that the stats agree with it.
    #[track_caller]
    pub fn held(&self) -> String {
        let (keys, stats) = (self.snapshot(), self.stats());
        let count = |state| keys.iter().filter(|key| key.state == state).count();
        assert_eq!(
            [KeyState::Ready, KeyState::Delayed, KeyState::Running].map(count),
            [stats.ready, stats.delayed, stats.running]
        );
        describe(&keys)
    }

    /// Lists the counters that are not zero, as in "added=2 started=1".
    pub fn totals(&self) -> String {
        let stats = self.stats();
        let counters = [
            ("added", stats.added),
            ("merged", stats.merged),
            ("started", stats.started),
            ("succeeded", stats.succeeded),
            ("retried", stats.retried),
            ("given_up", stats.given_up),
            ("postponed", stats.postponed),
            ("cancelled", stats.cancelled),
            ("removed", stats.removed),
        ];
        let used = counters.iter().filter(|(_, count)| *count > 0);
        let used: Vec<_> = used.map(|(name, n)| format!("{name}={n}")).collect();
        used.join(" ")
    }
}

impl Deref for Rig {
    type Target = Queue<Key>;

    fn deref(&self) -> &Queue<Key> {
        &self.queue
    }
}

/// As in "a running, b ready priority=2, c in 5ms retries=1".
pub fn describe(keys: &[KeyInfo<Key>]) -> String {
    let describe = |info: &KeyInfo<Key>| {
        assert!(info.state == KeyState::Delayed || info.due_in.is_zero());
        assert!(info.state == KeyState::Running || info.running_for.is_zero());
        let mut text = match info.state {
            KeyState::Delayed => format!("{} in {:?}", info.key, info.due_in),
            state => format!("{} {}", info.key, format!("{state:?}").to_lowercase()),
        };
        if info.retries > 0 {
            text += &format!(" retries={}", info.retries);
        }
        if info.priority != 0 {
            text += &format!(" priority={}", info.priority);
        }
        text
    };
    keys.iter().map(describe).collect::<Vec<_>>().join(", ")
}
