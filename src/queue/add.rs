//! Adding and removing keys.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Duration;

use super::lock::Locked;
use super::shared::{Shared, discard_remains};
use super::timeout::{deadline, has_passed};
use super::{AddError, AddOptions, Queue};
use crate::contain::discard;
use crate::state::{Added, Request, When};

/// A plain add.
const SOON: Request = Request { when: When::Soon, priority: 0, retries: 0, reschedule: false };

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Asks for a run of `key`, as soon as possible.
    ///
    /// A ready key keeps its place, a delayed one becomes ready, and a running one runs once more
    /// afterwards. This blocks only for a new key, in a queue that is at its
    /// [capacity](crate::QueueBuilder::capacity). Closing ends that wait.
    ///
    /// # Errors
    ///
    /// [`AddError::Closed`] hands the key back if the queue is closed.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// for key in ["foo", "bar", "foo"] {
    ///     queue.add(key)?;
    /// }
    /// assert_eq!(queue.stats().ready, 2);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add(&self, key: K) -> Result<Added, AddError<K>> {
        let shared = self.shared();
        shared.add(shared.hash(&key), key, &SOON, &AddOptions::new())
    }

    /// Like [`add`](Self::add), from a borrowed form of the key, which a merge does not copy.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    ///
    /// ```
    /// let queue = requeue::Queue::<String>::new();
    /// queue.add_ref("default/web")?;
    /// assert_eq!(queue.add_ref("default/web")?, requeue::Added::Merged);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_ref<Q>(&self, key: &Q) -> Result<Added, AddError<K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned + ?Sized,
        Q::Owned: Into<K>,
    {
        let shared = self.shared();
        let hash = shared.hash(key);
        let mut locked = shared.lock_in_turns();
        if let Some(id) = locked.state.find(hash, key).filter(|_| shared.accepts(&locked)) {
            return Ok(locked.state.merge(id, &SOON, || shared.clock.now()));
        }
        drop(locked);
        self.add(key.to_owned().into())
    }

    /// Like [`add`](Self::add), but the key becomes ready after `delay`, unless something makes it
    /// ready sooner. Either way it runs once.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    pub fn add_after(&self, key: K, delay: Duration) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().after(delay))
    }

    /// Like [`add`](Self::add), but the key waits for the backoff of its retry count (5 ms for a
    /// new key, by default) and for the [retry rate](crate::QueueBuilder::retry_rate).
    ///
    /// This does not raise the count: to back off further after a failure, use
    /// [`Task::retry`](crate::Task::retry). It merges into a pending retry, and never overtakes one.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add).
    pub fn add_rate_limited(&self, key: K) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().rate_limited())
    }

    /// Like [`add`](Self::add), but never waits for room.
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add), and [`AddError::Full`] where that would wait.
    pub fn try_add(&self, key: K) -> Result<Added, AddError<K>> {
        self.add_with(key, AddOptions::new().wait_for_room(Duration::ZERO))
    }

    /// Like [`add`](Self::add), with any mix of [`AddOptions`].
    ///
    /// # Errors
    ///
    /// As for [`add`](Self::add), and [`AddError::Full`] if
    /// [`wait_for_room`](AddOptions::wait_for_room) runs out.
    pub fn add_with(&self, key: K, options: AddOptions) -> Result<Added, AddError<K>> {
        let shared = self.shared();
        let hash = shared.hash(&key);
        let AddOptions { after, priority, retries, reschedule, .. } = options;
        let when = if options.rate_limited {
            // The backoff may be user code, so the count is read in a lock hold of its own.
            let backoff = shared.backoff.delay(shared.retries_of(hash, &key).max(retries));
            When::RateLimited(backoff.max(after.unwrap_or_default()))
        } else {
            after.map_or(When::Soon, When::After)
        };
        shared.add(hash, key, &Request { when, priority, retries, reschedule }, &options)
    }

    /// Forgets a key, and returns whether it was held.
    ///
    /// A running key finishes its run, but does not come back, whatever its verdict, unless it is
    /// added again.
    pub fn remove<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let shared = self.shared();
        let hash = shared.hash(key);
        let mut locked = shared.lock();
        let Some(id) = locked.state.find(hash, key) else { return false };
        let remains = locked.state.remove(id);
        drop(locked);
        discard_remains(remains);
        true
    }
}

impl<K: Eq> Shared<K> {
    #[inline]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    fn retries_of(&self, hash: u32, key: &K) -> u32 {
        let state = &self.lock().state;
        state.find(hash, key).map_or(0, |id| state.retries(id))
    }

    /// A worker may add after the close, so that a handler's fan-out is not lost.
    #[inline]
    fn accepts(&self, locked: &Locked<'_, K>) -> bool {
        !locked.state.is_closed() || self.is_worker_thread()
    }

    #[inline]
    fn add(
        &self,
        hash: u32,
        key: K,
        request: &Request,
        options: &AddOptions,
    ) -> Result<Added, AddError<K>> {
        let now = || self.clock.now();
        let label = self.group_of.as_ref().map(|group_of| group_of(&key));
        let deadline = deadline(options.wait_for_room);
        // Declared after the key and its label, so that a panic lets go of it before they drop.
        let mut locked = self.lock_in_turns();
        loop {
            if !self.accepts(&locked) {
                self.note_refusal();
                return Err(AddError::Closed(key));
            }
            if let Some(id) = locked.state.find(hash, &key) {
                let added = locked.state.merge(id, request, now);
                drop(locked);
                discard(key);
                return Ok(added);
            }
            let exempt =
                || options.ignore_capacity || locked.pools_waiting > 0 || self.is_worker_thread();
            if locked.state.has_room() || (exempt() && !locked.state.is_at_limit()) {
                let group = label.as_ref().map(|label| locked.state.resolve(label));
                locked.state.insert(key, hash, group, request, now);
                locked.rouse_producers_of(hash);
                return Ok(Added::New);
            }
            if locked.state.is_at_limit() || has_passed(deadline) {
                return Err(AddError::Full(key));
            }
            locked.sleep_as_producer(hash, deadline);
        }
    }
}
