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
    pub fn snapshot(&self) -> Vec<KeyInfo<K>> {
        let mut listing = Listing::new();
        self.lock().state.list(&mut listing, &self.shared.clock.now());
        listing.sorted()
    }

    /// Lists the running keys, longest first. It does not look at the keys that wait.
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
