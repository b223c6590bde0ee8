//! Controlling the groups of a queue.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::error::BuildError;
use super::handle::Queue;
use super::label::{Hashed, hash_with, value_of};
use super::lock::Locked;
use crate::state::{GroupId, GroupLimits, GroupStats, State};
use crate::time::Now;
use crate::util::limits::KEYS_PER_LOCK;

/// Limits, pauses and shows the groups of a queue, from
/// [`QueueBuilder::build_grouped`](crate::QueueBuilder::build_grouped).
///
/// This is a handle: clones are cheap, and keep the queue alive. A group need not have keys. One
/// with no keys, pause, limits of its own or spent tokens takes no memory.
///
/// A group's `Eq` and `Clone` run under the queue's lock, so they must not call the queue. Its `Drop`
/// may run on the delay thread, so it must not block.
///
/// ```
/// use requeue::Queue;
///
/// let (queue, hosts) = Queue::builder().build_grouped(|(host, _): &(String, u32)| host.clone())?;
/// hosts.pause("a.example");
/// queue.add(("a.example".to_owned(), 1))?;
/// queue.add(("b.example".to_owned(), 2))?;
///
/// assert_eq!(queue.try_take()?.key().1, 2);
/// assert_eq!(hosts.stats("a.example").ready, 1);
/// hosts.resume("a.example");
/// assert_eq!(queue.try_take()?.key().1, 1);
/// # Ok::<(), requeue::BoxError>(())
/// ```
pub struct Groups<G, K> {
    queue: Queue<K>,
    hasher: ahash::RandomState,
    group: PhantomData<fn() -> G>,
}

impl<G: Hash + Eq + Clone + Send + Sync + 'static, K> Groups<G, K> {
    pub(super) fn new(queue: Queue<K>, hasher: ahash::RandomState) -> Self {
        Self { queue, hasher, group: PhantomData }
    }

    /// Replaces a group's own limits. What they leave unset comes from
    /// [`group_limits`](crate::QueueBuilder::group_limits), so `GroupLimits::new()` takes them away.
    ///
    /// They apply at once to keys that wait. Tokens that are left carry over, up to the new burst,
    /// and refill at the new rate. To free one group of a default limit, give it a huge one.
    ///
    /// # Errors
    ///
    /// If a limit is senseless. Nothing has changed then.
    ///
    /// ```
    /// # use requeue::{GroupLimits, Queue};
    /// let (queue, hosts) = Queue::builder().build_grouped(|(host, _): &(char, u32)| *host)?;
    /// queue.add_all([('a', 1), ('a', 2)])?;
    /// hosts.set_limits(&'a', GroupLimits::new().max_running(1))?;
    /// let _running = queue.try_take()?;
    /// assert!(queue.try_take().is_err());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn set_limits<Q>(&self, group: &Q, limits: GroupLimits) -> Result<(), BuildError>
    where
        G: Borrow<Q>,
        Q: Hash + Eq + ToOwned + ?Sized,
        Q::Owned: Into<G>,
    {
        limits.validate().map_err(BuildError::setting)?;
        self.change(group.to_owned().into(), |state, id, now| state.set_limits(id, limits, now));
        Ok(())
    }

    /// Hands out none of a group's keys until it is [resumed](Self::resume).
    ///
    /// Adds are accepted, delays run out and running keys finish. Paused keys count towards the
    /// [capacity](crate::QueueBuilder::capacity), so one paused group can fill it. A drain does not
    /// wait for them, but reports them.
    pub fn pause<Q>(&self, group: &Q)
    where
        G: Borrow<Q>,
        Q: Hash + Eq + ToOwned + ?Sized,
        Q::Owned: Into<G>,
    {
        self.change(group.to_owned().into(), |state, id, now| state.pause(Some(id), None, now));
    }

    /// Like [`pause`](Self::pause), but it ends by itself after `time`, unless the queue is closed and
    /// its drain is over by then. Of two pauses, the longer holds. A pause of zero is none.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{ManualClock, Queue};
    /// let (clock, second) = (ManualClock::new(), Duration::from_secs(1));
    /// let builder = Queue::builder().manual_clock(&clock);
    /// let (_queue, hosts) = builder.build_grouped(|(host, _): &(char, u32)| *host)?;
    /// hosts.pause_for(&'a', 30 * second);
    /// assert!(hosts.stats(&'a').paused);
    /// clock.advance(30 * second);
    /// assert!(!hosts.stats(&'a').paused);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn pause_for<Q>(&self, group: &Q, time: Duration)
    where
        G: Borrow<Q>,
        Q: Hash + Eq + ToOwned + ?Sized,
        Q::Owned: Into<G>,
    {
        self.change(group.to_owned().into(), |state, id, now| {
            state.pause(Some(id), Some(time), now)
        });
    }

    /// Ends what [`pause`](Self::pause) and [`pause_for`](Self::pause_for) began, and a streak of
    /// [`retry_group`](crate::Failure::retry_group), unless the queue is closed.
    ///
    /// It never cuts a [`postpone_group`](crate::Failure::postpone_group) short. A pause of the
    /// [whole queue](Queue::pause) is independent of it.
    pub fn resume<Q>(&self, group: &Q)
    where
        G: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if let (mut locked, Some(id)) = self.find(group) {
            let clock = &self.queue.shared.clock;
            locked.state.resume(Some(id), &clock.now());
            // Its retries may have waited only because it was skipped. If there are many, the delay
            // thread goes on with them, but a manual clock has none.
            while locked.state.expire(KEYS_PER_LOCK, &clock.now()) && clock.is_manual() {
                locked.let_others_in();
            }
        }
    }

    /// A group's counts, in constant time. They are zero for one that has no keys.
    pub fn stats<Q>(&self, group: &Q) -> GroupStats
    where
        G: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let (locked, id) = self.find(group);
        let now = self.queue.shared.clock.now();
        id.map(|id| locked.state.group_stats(id, &now)).unwrap_or_default()
    }

    /// Lists the groups that have keys or are paused, in no particular order.
    ///
    /// This clones each under the lock.
    pub fn snapshot(&self) -> Vec<(G, GroupStats)> {
        // Declared before the guard, so that after a panic the clones are dropped outside the lock.
        let mut listing = Vec::new();
        let locked = self.queue.lock();
        let now = self.queue.shared.clock.now();
        let groups = locked.state.list_groups(&now);
        listing.extend(groups.map(|(label, stats)| (value_of::<G>(label).clone(), stats)));
        listing
    }

    fn find<Q: Hash + Eq + ?Sized>(&self, group: &Q) -> (Locked<'_, K>, Option<GroupId>)
    where
        G: Borrow<Q>,
    {
        let hash = hash_with(&self.hasher, group);
        let locked = self.queue.lock();
        let id = locked.state.find_group(hash, |label| value_of::<G>(label).borrow() == group);
        (locked, id)
    }

    fn change(&self, group: G, change: impl FnOnce(&mut State<K>, GroupId, &Now<'_>)) {
        let mut label = Hashed::new(group, &self.hasher);
        let mut locked = self.queue.lock();
        let id = locked.state.group_to_change(&mut label);
        change(&mut locked.state, id, &self.queue.shared.clock.now());
    }
}

impl<G, K> Clone for Groups<G, K> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), hasher: self.hasher.clone(), group: PhantomData }
    }
}

impl<G, K> fmt::Debug for Groups<G, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Groups").field("queue", &self.queue).finish_non_exhaustive()
    }
}

impl<G, K> UnwindSafe for Groups<G, K> {}
impl<G, K> RefUnwindSafe for Groups<G, K> {}
