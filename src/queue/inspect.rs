//! Looking at the keys of a queue.

use std::borrow::Borrow;
use std::hash::Hash;

use super::handle::Queue;
use super::ticket::Ticket;
use crate::state::{Failed, KeyInfo, Listing};

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Lists every held key: running ones, then ready ones oldest first, then delayed ones soonest
    /// first.
    ///
    /// This clones each key under the lock. To watch a large queue, use [`stats`](Self::stats).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{KeyState, Queue};
    /// let queue = Queue::new();
    /// queue.add_after("later", Duration::from_secs(3600))?;
    /// queue.add("now")?;
    /// let states: Vec<_> = queue.snapshot().iter().map(|info| (info.key, info.state)).collect();
    /// assert_eq!(states, [("now", KeyState::Ready), ("later", KeyState::Delayed)]);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn snapshot(&self) -> Vec<KeyInfo<K>> {
        let mut listing = Listing::new();
        self.lock().state.list(&mut listing, &self.shared.clock.now());
        listing.sorted()
    }

    /// Lists the running keys, longest first. It does not look at the keys that wait.
    ///
    /// ```
    /// # use requeue::Queue;
    /// let queue = Queue::new();
    /// queue.add_all(["a", "b"])?;
    /// let _task = queue.try_take()?;
    /// assert!(queue.running().iter().map(|info| info.key).eq(["a"]));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "in_flight")]
    pub fn running(&self) -> Vec<KeyInfo<K>> {
        let mut listing = Listing::new();
        self.lock().state.list_running(&mut listing, &self.shared.clock.now());
        listing.sorted()
    }

    /// Takes the keys that left the queue because a pool gave them up, oldest first, each with its failure.
    ///
    /// The queue keeps [the latest](crate::QueueBuilder::keep_failed). They are not held, and count for no
    /// capacity. An add of an equal key takes one off the list too. Keys that are taken off no longer make a
    /// [`Report`](crate::Report) incomplete.
    ///
    /// ```
    /// # use requeue::{Failure, Queue, ThreadPool};
    /// let queue = Queue::new();
    /// let _pool = ThreadPool::builder(&queue).spawn(|_, _| Err(Failure::permanent("disk full")))?;
    /// queue.add("backup")?;
    /// queue.wait_idle()?;
    ///
    /// let failed = queue.take_failed();
    /// assert_eq!(failed[0].failure.to_string(), "disk full");
    /// queue.add_all(failed.into_iter().map(|failed| failed.key))?; // Try them again.
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "dead_letter", alias = "errors")]
    pub fn take_failed(&self) -> Vec<Failed<K>> {
        let failed = self.lock().state.failed.take_all();
        failed.collect()
    }

    /// Describes one key, if it is held, in constant time.
    ///
    /// ```
    /// use requeue::{DelayReason, Queue};
    ///
    /// let queue = Queue::new();
    /// queue.add("a")?;
    /// queue.try_take()?.retry_after(std::time::Duration::from_secs(60));
    /// assert_eq!(queue.info(&"a").unwrap().delayed_by, Some(DelayReason::Retry));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn info<Q>(&self, key: &Q) -> Option<KeyInfo<K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.with_key(key, |state, id, now| state.info(id, now))
    }

    /// Whether a key is held: ready, delayed or running. That is when [`info`](Self::info) describes it.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add("a")?;
    /// assert!(queue.contains(&"a"));
    /// queue.try_take()?.done();
    /// assert!(!queue.contains(&"a")); // The queue forgets a key that has finished.
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn contains<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.with_key(key, |_, _, _| ()).is_some()
    }

    /// Returns a [`Ticket`] for the work that has already been asked for a key. It causes no run.
    ///
    /// If the key is running and has not been added since, that run answers the ticket, through its
    /// retries. An add with a delay does not count until it is due. Otherwise the next run answers. All
    /// else is as for [`add_tracked`](Self::add_tracked).
    ///
    /// It returns `None` if the key is not held, or is running but was removed. Such a key may have
    /// succeeded, [failed](Self::take_failed) or never been added.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// queue.add("report")?;
    /// let task = queue.try_take()?;
    /// let ticket = queue.track(&"report").expect("it is running");
    /// task.done();
    /// ticket.wait()?;
    /// assert!(queue.track(&"report").is_none());
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn track<Q>(&self, key: &Q) -> Option<Ticket>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let latch = self.with_key(key, |state, id, _| state.track(id))??;
        Some(Ticket::new(latch, self.shared.identity))
    }
}
