//! A queue's settings.

use std::any::Any;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::shared::{GroupOf, Shared};
use super::{BuildError, DelayThread, Queue};
use crate::contain::Contained;
use crate::setting::{InvalidSetting, require, require_name};
use crate::state::{Debounce, Label, Settings, State};
use crate::time::{Backoff, Clock, ManualClock, Rate};

/// The settings of a [`Queue`], from [`Queue::builder`]. Any mix of them keeps the
/// [five promises](crate#five-promises).
///
/// ```
/// use std::time::Duration;
/// use requeue::{Queue, Rate};
///
/// let queue = Queue::builder()
///     .name("mail")
///     .capacity(10_000)
///     .run_rate(Rate::new(50, Duration::from_secs(1)))
///     .fair_by(|(tenant, _message): &(String, u64)| tenant.clone())
///     .build()?;
/// assert_eq!(queue.name(), "mail");
/// # Ok::<(), requeue::BuildError>(())
/// ```
#[must_use]
pub struct QueueBuilder<K> {
    name: String,
    clock: Clock,
    backoff: Backoff,
    settings: Settings,
    group_of: Option<GroupOf<K>>,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> QueueBuilder<K> {
    pub(super) fn new() -> Self {
        Self {
            name: "requeue".to_owned(),
            clock: Clock::Real,
            backoff: Backoff::default(),
            settings: Settings::default(),
            group_of: None,
        }
    }

    /// Names the queue in logs, metrics and thread names. The default is `requeue`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the delay of retries and rate-limited adds. The default doubles from 5 ms to 1000 s.
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Paces all retries and rate-limited adds together, on top of each key's backoff. There is no
    /// such limit by default.
    ///
    /// A token is spent only when a key becomes ready that way, so a request that is merged,
    /// removed or overtaken costs nothing.
    pub fn retry_rate(mut self, rate: Rate) -> Self {
        self.settings.retry_rate = Some(rate);
        self
    }

    /// Follows `clock` instead of real time. Such a queue has no delay thread.
    pub fn manual_clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Clock::Manual(clock.clone());
        self
    }

    /// Makes an add of a new key wait while the queue holds this many, running and delayed ones
    /// included. The default is no bound.
    ///
    /// So that no wait can deadlock, these never wait and are never refused for room: merges,
    /// retries, adds on a pool's worker threads, adds while a pool waits for its
    /// [checks](crate::PoolBuilder::wait_for), and adds that
    /// [ignore the capacity](crate::AddOptions::ignore_capacity).
    pub fn capacity(mut self, keys: usize) -> Self {
        self.settings.capacity = Some(keys);
        self
    }

    /// Paces every hand-out, also while the queue drains after a close.
    ///
    /// A thread takes tens of microseconds to wake, so to reach thousands a second, give the rate a
    /// [burst](Rate::burst).
    pub fn run_rate(mut self, rate: Rate) -> Self {
        self.settings.run_rate = Some(rate);
        self
    }

    /// Makes an add without a delay of its own due `quiet` after the key's last such add, but at
    /// most `max_wait` after its first.
    ///
    /// This never puts off a key that is ready, or due sooner for another reason. [`Queue::close`]
    /// makes debounced keys ready, so a drain includes the last edit. To skip the debounce, add
    /// with a delay of zero.
    pub fn debounce(mut self, quiet: Duration, max_wait: Duration) -> Self {
        self.settings.debounce = Some(Debounce { quiet, max_wait });
        self
    }

    /// Gives every `n`-th hand-out to the key that has been ready longest, whatever its priority or
    /// group, so that no key starves.
    pub fn serve_oldest_every(mut self, n: u32) -> Self {
        self.settings.serve_oldest_every = Some(n);
        self
    }

    /// Makes groups of keys take turns within each priority, in the order they became ready, so
    /// that one tenant cannot bury another.
    ///
    /// `group` is called by the thread that adds. A key stays in its group for as long as it is held.
    pub fn fair_by<G: Hash + Eq + Clone + Send + Sync + 'static>(
        mut self,
        group: impl Fn(&K) -> G + Send + Sync + 'static,
    ) -> Self {
        let hasher = ahash::RandomState::new();
        self.group_of = Some(Box::new(move |key| {
            let value = Contained::new(group(key));
            Arc::new(Hashed { hash: hasher.hash_one(&*value), value })
        }));
        self
    }

    /// Builds the queue and starts its delay thread.
    ///
    /// # Errors
    ///
    /// If the thread is refused, or a setting is senseless: a NUL in the name, a zero capacity,
    /// rate, burst or `serve_oldest_every`, a base above its max, jitter outside 0 to 1, or a
    /// debounce whose `quiet` is above its `max_wait`.
    pub fn build(self) -> Result<Queue<K>, BuildError> {
        self.validate().map_err(BuildError::setting)?;
        let state = State::new(self.settings);
        let shared =
            Arc::new(Shared::new(self.name, self.clock, self.backoff, self.group_of, state));
        let delay_thread = match &shared.clock {
            Clock::Manual(clock) => {
                clock.lead(Arc::<Shared<K>>::downgrade(&shared));
                None
            }
            Clock::Real => Some(Arc::new(DelayThread::start(&shared).map_err(BuildError::spawn)?)),
        };
        Ok(Queue { delay_thread, shared })
    }

    fn validate(&self) -> Result<(), InvalidSetting> {
        let Settings { capacity, retry_rate, run_rate, debounce, serve_oldest_every } =
            self.settings;
        require_name(&self.name, "name")?;
        self.backoff.validate()?;
        retry_rate.map_or(Ok(()), |rate| rate.validate("retry_rate"))?;
        run_rate.map_or(Ok(()), |rate| rate.validate("run_rate"))?;
        require(capacity != Some(0), "capacity", "must be at least 1")?;
        require(serve_oldest_every != Some(0), "serve_oldest_every", "must be at least 1")?;
        let ordered = debounce.is_none_or(|debounce| debounce.quiet <= debounce.max_wait);
        require(ordered, "debounce", "quiet must not be above max_wait")
    }
}

impl<K> fmt::Debug for QueueBuilder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueBuilder")
            .field("name", &self.name)
            .field("backoff", &self.backoff)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// A `fair_by` value, hashed outside the lock.
struct Hashed<G> {
    hash: u64,
    value: Contained<G>,
}

impl<G: Eq + Send + Sync + 'static> Label for Hashed<G> {
    fn hash(&self) -> u64 {
        self.hash
    }

    fn value(&self) -> &dyn Any {
        &*self.value
    }

    fn equals(&self, other: &dyn Label) -> bool {
        other.value().downcast_ref() == Some(&*self.value)
    }
}
