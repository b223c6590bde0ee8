//! What an operation leaves to be done because it cannot be done under the lock.

use super::ready::StoredLabel;
use super::tickets::TicketLatch;
use crate::util::contain::discard;

/// Users' values to drop, and tickets whose waiters to wake.
pub(crate) struct Outbox<K> {
    /// Most operations leave one key at most, which then needs no allocation.
    key: Option<K>,
    more_keys: Vec<K>,
    pub(super) labels: Vec<StoredLabel>,
    pub(super) tickets: Vec<TicketLatch>,
}

impl<K> Outbox<K> {
    pub(super) fn new() -> Self {
        Self { key: None, more_keys: Vec::new(), labels: Vec::new(), tickets: Vec::new() }
    }

    pub(super) fn drop_key(&mut self, key: K) {
        if std::mem::needs_drop::<K>() {
            self.more_keys.extend(self.key.replace(key));
        }
    }

    /// Takes out what there is to do, if anything.
    pub(super) fn take(&mut self) -> Option<Self> {
        let is_empty = self.key.is_none() && self.labels.is_empty() && self.tickets.is_empty();
        (!is_empty).then(|| std::mem::replace(self, Self::new()))
    }

    /// Call this outside the lock. It runs user code, and contains its panics.
    pub fn deliver(self) {
        self.tickets.iter().for_each(|ticket| ticket.wake());
        self.tickets.into_iter().for_each(discard);
        self.more_keys.into_iter().chain(self.key).for_each(discard);
        self.labels.into_iter().for_each(discard);
    }
}
