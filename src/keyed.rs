//! A key that carries a value.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};

/// A key with a value. Only the key counts for `Hash`, `Eq` and `Debug`, so no log line or error shows the value.
///
/// Of equal keys, a queue runs the newest. So a `Queue<Keyed<K, V>>` carries the latest value of each key through
/// handlers, batches, retries, refusals, reports and [`restore`](crate::Queue::restore). To combine values
/// instead, use [`merge_with`](crate::QueueBuilder::merge_with).
///
/// Each run clones its key, so a large value belongs in an `Arc`. A handler that added its own key again would
/// replace a newer value, so it calls [`requeue_after`](crate::RunContext::requeue_after).
///
/// ```
/// use requeue::{Keyed, Queue};
///
/// let queue = Queue::new();
/// queue.add(Keyed::new("notes.txt", "first draft"))?;
/// queue.add(Keyed::new("notes.txt", "second draft"))?;
/// assert!(queue.contains(&"notes.txt")); // The key alone finds it.
/// assert_eq!(queue.try_take()?.key().value, "second draft");
/// # Ok::<(), requeue::BoxError>(())
/// ```
#[doc(alias = "payload", alias = "value")]
#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Keyed<K, V> {
    /// What needs attention.
    pub key: K,
    /// What goes with it.
    pub value: V,
}

impl<K, V> Keyed<K, V> {
    /// Puts a value with its key.
    pub fn new(key: K, value: V) -> Self {
        Self { key, value }
    }
}

impl<K: Hash, V> Hash for Keyed<K, V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl<K: PartialEq, V> PartialEq for Keyed<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl<K: Eq, V> Eq for Keyed<K, V> {}

impl<K, V> Borrow<K> for Keyed<K, V> {
    fn borrow(&self) -> &K {
        &self.key
    }
}

impl<K: fmt::Debug, V> fmt::Debug for Keyed<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(f)
    }
}
