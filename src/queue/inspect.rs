//! Looking at the keys of a queue.

use std::borrow::Borrow;
use std::hash::Hash;

use super::handle::Queue;
use crate::state::{KeyInfo, Listing};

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
}
