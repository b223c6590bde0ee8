//! A queue's settings.

use std::fmt;
use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::error::BuildError;
use super::groups::Groups;
use super::handle::Queue;
use super::identity::Identity;
use super::label::{FairBy, Labeller};
use super::lock::{Inner, Locked, Owner, Shared};
use crate::signal::{Reaction, StopToken};
use crate::state::{GroupLimits, Merge, Settings, State};
use crate::sync::{Condvar, Mutex};
use crate::time::{Backoff, Clock, ManualClock, Rate, Timeout};
use crate::util::contain::Contained;
use crate::util::setting::{InvalidSetting, require, require_name};

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Creates a queue with the default settings.
    ///
    /// # Panics
    ///
    /// If the operating system refuses the delay thread. [`QueueBuilder::build`] returns that error.
    pub fn new() -> Self {
        Self::builder().build().unwrap_or_else(|error| panic!("{error}"))
    }

    /// Starts a queue with other settings.
    pub fn builder() -> QueueBuilder<K> {
        QueueBuilder::new()
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Default for Queue<K> {
    fn default() -> Self {
        Self::new()
    }
}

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
///     .run_rate(Rate::per_second(50))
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
    labeller: Option<Box<dyn Labeller<K>>>,
    merge: Option<Merge<K>>,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> QueueBuilder<K> {
    fn new() -> Self {
        Self {
            name: "requeue".to_owned(),
            clock: Clock::Real,
            backoff: Backoff::default(),
            settings: Settings { keep_failed: 10_000, ..Settings::default() },
            labeller: None,
            merge: None,
        }
    }

    /// Names the queue in logs, metrics and thread names. The default is `requeue`.
    ///
    /// ```
    /// # use requeue::Queue;
    /// let queue = Queue::<u64>::builder().name("orders").build()?;
    /// assert_eq!(queue.name(), "orders");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the delay of retries and rate-limited adds. The default doubles from 5 ms to 81.92 s.
    ///
    /// An add shortens a backoff to one second, so a real change is seen soon and a failing key cannot spin.
    /// With [`strict_backoff`](Self::strict_backoff) it waits for the whole backoff.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Backoff, ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).backoff(Backoff::constant(second)).build()?;
    /// queue.add("a")?;
    /// queue.try_take()?.retry();
    /// assert_eq!(queue.info(&"a").unwrap().due_in, second);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// Paces all retries and rate-limited adds together, on top of each key's backoff. There is no
    /// such limit by default.
    ///
    /// A token is spent only when a key becomes ready that way, so a request that is merged,
    /// removed or overtaken costs nothing.
    ///
    /// So it does not protect a service: while no worker is free, retries become ready at this rate,
    /// and then they all start at once. For that, use [`run_rate`](Self::run_rate) or a
    /// [group's rate](GroupLimits::rate).
    ///
    /// Groups take turns for the tokens, and paused groups are skipped. Within a group the earliest
    /// deadline wins. Priority has no say.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue, Rate};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).retry_rate(Rate::new(1, second)).build()?;
    /// for key in ["a", "b"] {
    ///     queue.add(key)?;
    ///     queue.try_take()?.retry();
    /// }
    /// clock.advance(second / 2); // Both backoffs are over, but there is one token.
    /// assert_eq!((queue.stats().ready, queue.stats().delayed), (1, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "BucketRateLimiter")]
    pub fn retry_rate(mut self, rate: Rate) -> Self {
        self.settings.retry_rate = Some(rate);
        self
    }

    /// Follows `clock` instead of real time. Such a queue has no delay thread.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).build()?;
    /// queue.add_after("tomorrow", 86_400 * second)?;
    /// clock.advance(86_400 * second);
    /// assert_eq!(queue.stats().ready, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "FakeClock")]
    pub fn manual_clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Clock::Manual(clock.clone());
        self
    }

    /// Makes an add of a new key wait while the queue holds this many. The default is no bound.
    /// Running, delayed and paused keys count, so one paused group can fill it, unless it has
    /// [a capacity of its own](crate::GroupLimits::capacity).
    ///
    /// These never wait and are never refused for room: merges, retries, [`restore`](Queue::restore),
    /// adds on the worker threads of this queue's pools, adds while a pool waits for its
    /// [checks](crate::PoolBuilder::wait_for), and adds that
    /// [ignore the capacity](crate::AddOptions::ignore_capacity).
    ///
    /// Any other thread waits, even if a run is waiting for that thread. So these can deadlock unless
    /// they ignore the capacity: a handler's scoped or rayon thread, a [`take`](Queue::take) loop that
    /// adds, and two bounded queues that feed each other.
    ///
    /// ```
    /// # use requeue::{AddError, Added, Queue};
    /// let queue = Queue::builder().capacity(1).build()?;
    /// queue.add("a")?;
    /// assert_eq!(queue.add("a")?, Added::Merged);
    /// assert_eq!(queue.try_add("b"), Err(AddError::Full("b"))); // `add` would wait.
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "backpressure", alias = "bounded")]
    pub fn capacity(mut self, keys: usize) -> Self {
        self.settings.capacity = Some(keys);
        self
    }

    /// Paces every hand-out, also while the queue drains after a close.
    ///
    /// A thread takes tens of microseconds to wake, so to reach thousands a second, give the rate a
    /// [burst](Rate::burst).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue, Rate};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).run_rate(Rate::new(2, second)).build()?;
    /// queue.add_all(["a", "b"])?;
    /// queue.try_take()?.done();
    /// assert!(queue.try_take().is_err());
    /// clock.advance(second / 2);
    /// assert_eq!(queue.try_take()?.key(), &"b");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "throttle", alias = "rate_limit")]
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
    ///
    /// A debounce comes before priority: the key whose quiet time ends first starts first.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).debounce(2 * second, 60 * second).build()?;
    /// for _keystroke in 0..5 {
    ///     queue.add("notes.txt")?;
    ///     clock.advance(second);
    ///     assert_eq!(queue.stats().ready, 0);
    /// }
    /// clock.advance(second);
    /// assert_eq!(queue.stats().ready, 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "coalesce")]
    pub fn debounce(mut self, quiet: Duration, max_wait: Duration) -> Self {
        self.settings.debounce = (quiet, max_wait);
        self
    }

    /// Gives every `n`-th hand-out to the key that has been ready longest, whatever its priority or
    /// group, so that no key starves. It passes over keys that a limit or a pause holds back.
    ///
    /// ```
    /// # use requeue::{AddOptions, Queue};
    /// let queue = Queue::builder().serve_oldest_every(2).build()?;
    /// queue.add("old")?;
    /// queue.add_all_with(["urgent 1", "urgent 2"], AddOptions::new().priority(1))?;
    /// assert_eq!(queue.try_take()?.key(), &"urgent 1");
    /// assert_eq!(queue.try_take()?.key(), &"old");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "starvation", alias = "aging")]
    pub fn serve_oldest_every(mut self, n: u32) -> Self {
        self.settings.serve_oldest_every = Some(n);
        self
    }

    /// Makes groups of keys take turns within each priority, in the order they became ready, so
    /// that one tenant cannot bury another.
    ///
    /// `group` is called by the thread that adds. A key stays in its group for as long as it is held.
    ///
    /// ```
    /// # use requeue::Queue;
    /// let queue = Queue::builder().fair_by(|(tenant, _): &(&str, u32)| *tenant).build()?;
    /// queue.add_all([("large", 1), ("large", 2), ("small", 1)])?;
    /// assert_eq!(queue.try_take()?.key(), &("large", 1));
    /// assert_eq!(queue.try_take()?.key(), &("small", 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "round_robin", alias = "tenant")]
    pub fn fair_by<G: Hash + Eq + Clone + Send + Sync + 'static>(
        self,
        group: impl Fn(&K) -> G + Send + Sync + 'static,
    ) -> Self {
        self.labelled_by(FairBy { group_of: group, hasher: ahash::RandomState::new() })
    }

    /// Sets the limits of each group that has none [of its own](Groups::set_limits). It is an error
    /// without [`fair_by`](Self::fair_by) or [`build_grouped`](Self::build_grouped).
    ///
    /// ```
    /// # use requeue::{GroupLimits, Queue};
    /// let queue = Queue::builder()
    ///     .fair_by(|(host, _): &(&str, u32)| *host)
    ///     .group_limits(GroupLimits::new().max_running(1))
    ///     .build()?;
    /// queue.add_all([("a", 1), ("a", 2)])?;
    /// let first = queue.try_take()?;
    /// assert!(queue.try_take().is_err());
    /// first.done();
    /// assert_eq!(queue.try_take()?.key(), &("a", 2));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn group_limits(mut self, limits: GroupLimits) -> Self {
        self.settings.group_limits = Some(limits);
        self
    }

    /// Makes a key that has failed wait for its whole backoff, and not for one second at most, when it is
    /// added. So each failure counts, even when the handler's own write triggers an add.
    ///
    /// Nor does a timer or a close hasten the retry: only a [`reschedule`](crate::AddOptions::reschedule)
    /// does, also one made during the failing run. A key that is given up and stays held waits for the
    /// backoff's first delay.
    ///
    /// A key that succeeds, has left the queue or interrupts itself is as prompt as ever. Against
    /// those loops, use a [`cooldown`](Self::cooldown) too.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).strict_backoff().build()?;
    /// queue.add("a")?;
    /// let task = queue.try_take()?;
    /// queue.add("a")?; // The handler's own write.
    /// task.retry();
    /// assert!(queue.try_take().is_err());
    /// clock.advance(second);
    /// assert_eq!(queue.try_take()?.retries(), 1);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn strict_backoff(mut self) -> Self {
        self.settings.strict_backoff = true;
        self
    }

    /// Starts no run sooner than `gap` after that key's last run ended, whatever asks for it, and even
    /// if the key left the queue in between. Zero is no cooldown.
    ///
    /// The first add runs at once. Adds in the gap merge into one run at its end, and the key is
    /// delayed meanwhile. A retry comes due as usual, and then waits out the gap. A close ends the
    /// wait, so a drain includes the last edit.
    ///
    /// A key that is only cooling is in no count, snapshot, capacity or wait. So such keys take memory
    /// of their own: the pace of keys times the gap. Each is dropped within a
    /// second of the end of its gap, by the delay thread or, under heavy load, by any thread that
    /// uses the queue. So its `Drop` must not block.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).cooldown(second).build()?;
    /// queue.add("hot")?;
    /// queue.try_take()?.done();
    /// queue.add("hot")?;
    /// assert!(queue.try_take().is_err());
    /// clock.advance(second);
    /// assert_eq!(queue.try_take()?.key(), &"hot");
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "throttle", alias = "min_interval")]
    pub fn cooldown(mut self, gap: Duration) -> Self {
        self.settings.cooldown = Some(gap).filter(|gap| !gap.is_zero());
        self
    }

    /// Measures how long each key waits from coming due to its hand-out, for
    /// [`Run::waited`](crate::Run::waited). It costs two readings of the clock a key.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use std::sync::mpsc;
    /// # use requeue::{ManualClock, Queue, ThreadPool};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let queue = Queue::builder().manual_clock(&clock).time_waits().build()?;
    /// queue.add("a")?;
    /// clock.advance(second);
    /// let (waits, seen) = mpsc::channel();
    /// let _pool = ThreadPool::builder(&queue)
    ///     .on_finish(move |run| waits.send(run.waited).unwrap())
    ///     .spawn(|_, _| Ok(()))?;
    /// assert_eq!(seen.recv()?, Some(second));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "latency")]
    pub fn time_waits(mut self) -> Self {
        self.settings.time_waits = true;
        self
    }

    /// Sets how many of the keys that a pool gave up are [kept](Queue::take_failed), with their failures. The
    /// default is the latest 10,000, and 0 keeps none.
    ///
    /// A key that falls off the end still makes a [`Report`](crate::Report) incomplete, and a job fail.
    ///
    /// ```
    /// # use requeue::{Failure, Queue, ThreadPool};
    /// let queue = Queue::builder().keep_failed(2).build()?;
    /// queue.add_all(1..=5)?;
    /// let pool = ThreadPool::builder(&queue).workers(1).spawn(|_, _| Err(Failure::permanent("no")))?;
    /// assert!(pool.finish().unwrap_err().to_string().starts_with("5 key(s) failed"));
    /// assert!(queue.take_failed().iter().map(|failed| failed.key).eq([4, 5]));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "dead_letter")]
    pub fn keep_failed(mut self, keys: usize) -> Self {
        self.settings.keep_failed = keys;
        self
    }

    /// Combines equal keys, in place of keeping the newest: a sum, a union or a list. `merge` is given the
    /// older key and the newer, and must leave the older equal to what it was. See [`Keyed`](crate::Keyed).
    ///
    /// What is added is seen by exactly one run that succeeds or is given up, or is in the report, or is
    /// removed.
    ///
    /// - What comes during a run starts afresh. It is merged with that run's own if the run is tried again.
    /// - A repeat or a requeue shows the same value again, unless an add comes, which replaces it.
    /// - Every key that a pool gives up is [listed](Queue::take_failed), and no later add takes it off.
    ///
    /// `merge` runs under the queue's lock, and so does the `Drop` of what it drops. Neither may call the
    /// queue. If it panics, an add passes the panic on. At a run's end it is logged, and the older key stays.
    ///
    /// ```
    /// use requeue::{Keyed, Queue};
    ///
    /// let hits = Queue::<Keyed<&str, u64>>::builder()
    ///     .merge_with(|older, newer| older.value += newer.value)
    ///     .build()?;
    /// hits.add_all([1, 2, 3].map(|count| Keyed::new("/home", count)))?;
    /// assert_eq!(hits.try_take()?.key().value, 6);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "combine", alias = "accumulate")]
    pub fn merge_with(mut self, merge: impl Fn(&mut K, K) + Send + Sync + 'static) -> Self {
        self.merge = Some(Contained::new(Box::new(merge)));
        self
    }

    /// Builds the queue and starts its delay thread.
    ///
    /// # Errors
    ///
    /// If the thread is refused, or a setting is senseless: a NUL in the name, a zero capacity,
    /// rate, burst, weight, `max_running` or `serve_oldest_every`, a base above its max, jitter outside
    /// 0 to 1, a debounce whose `quiet` is above its `max_wait`, or `group_limits` without groups.
    ///
    /// ```
    /// # use requeue::Queue;
    /// let error = Queue::<u32>::builder().capacity(0).build().unwrap_err();
    /// assert!(error.to_string().contains("capacity"));
    /// ```
    pub fn build(self) -> Result<Queue<K>, BuildError> {
        self.validate().map_err(BuildError::setting)?;
        let shared = Arc::new_cyclic(|shared| {
            let (closed, halted) = (StopToken::new(), StopToken::new());
            Shared {
                identity: Identity::new(),
                name: self.name,
                backoff: self.backoff.on(&self.clock),
                clock: self.clock,
                strict_backoff: self.settings.strict_backoff,
                hasher: ahash::RandomState::new(),
                labeller: self.labeller,
                _reactions: [
                    on_stop(&closed, shared, |locked| locked.close(Timeout::Never)),
                    on_stop(&halted, shared, |locked| locked.halt()),
                ],
                closed,
                halted,
                interruptions: AtomicU64::new(0),
                delay_thread: Condvar::default(),
                final_reading: OnceLock::new(),
                inner: CachePadded::new(Mutex::new(Inner::new(State::new(
                    self.settings,
                    self.merge,
                )))),
            }
        });
        let owner = Arc::new(Owner::start(&shared).map_err(BuildError::spawn)?);
        Ok(Queue { owner, shared })
    }

    /// [`fair_by`](Self::fair_by) and [`build`](Self::build) in one, with a handle that limits, pauses
    /// and shows the groups. `group` replaces the function of an earlier `fair_by`.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    ///
    /// ```
    /// # use requeue::Queue;
    /// let (queue, tenants) = Queue::builder().build_grouped(|(tenant, _): &(u32, &str)| *tenant)?;
    /// queue.add_all([(7, "a"), (7, "b"), (8, "a")])?;
    /// assert_eq!(tenants.stats(&7).ready, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn build_grouped<G: Hash + Eq + Clone + Send + Sync + 'static>(
        self,
        group: impl Fn(&K) -> G + Send + Sync + 'static,
    ) -> Result<(Queue<K>, Groups<G, K>), BuildError> {
        let hasher = ahash::RandomState::new();
        let queue = self.labelled_by(FairBy { group_of: group, hasher: hasher.clone() }).build()?;
        Ok((queue.clone(), Groups::new(queue, hasher)))
    }

    fn labelled_by(mut self, labeller: impl Labeller<K> + 'static) -> Self {
        self.labeller = Some(Box::new(labeller));
        self.settings.has_groups = true;
        self
    }

    fn validate(&self) -> Result<(), InvalidSetting> {
        let Settings { capacity, retry_rate, run_rate, debounce, group_limits, .. } = self.settings;
        require_name(&self.name, "name")?;
        self.backoff.validate()?;
        retry_rate.map_or(Ok(()), |rate| rate.validate("retry_rate"))?;
        run_rate.map_or(Ok(()), |rate| rate.validate("run_rate"))?;
        require(capacity != Some(0), "capacity", "must be at least 1")?;
        let serves_oldest = self.settings.serve_oldest_every;
        require(serves_oldest != Some(0), "serve_oldest_every", "must be at least 1")?;
        require(debounce.0 <= debounce.1, "debounce", "quiet must not be above max_wait")?;
        let applies = group_limits.is_none() || self.settings.has_groups;
        require(applies, "group_limits", "needs groups, from `fair_by` or `build_grouped`")?;
        let validate =
            |limits: GroupLimits| limits.validate().map_err(|e| e.within("group_limits"));
        group_limits.map_or(Ok(()), validate)
    }
}

/// Makes firing one of a queue's own tokens close the queue.
fn on_stop<K: Send + 'static>(
    token: &StopToken,
    shared: &Weak<Shared<K>>,
    close: fn(&mut Locked<'_, K>),
) -> Arc<Reaction> {
    let shared = shared.clone();
    let reaction: Arc<Reaction> = Arc::new(move || {
        if let Some(shared) = shared.upgrade() {
            close(&mut Locked::new(&shared));
        }
    });
    token.on_stop(&reaction);
    reaction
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
