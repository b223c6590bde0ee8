//! What an operation leaves for the lock's guard to do.

use super::ready::StoredLabel;
use super::runs::RunId;
use super::tickets::TicketLatch;
use crate::util::contain::discard;

pub(super) struct Outbox<K> {
    /// Runs that have just been interrupted, and whose handlers may be asleep.
    pub interrupted: Vec<RunId>,
    cleanup: Option<Cleanup<K>>,
}

/// What cannot be done under the lock: users' values to drop, and tickets whose waiters to wake.
pub(crate) struct Cleanup<K> {
    /// Most operations leave one key at most, which then needs no allocation.
    last_key: Option<K>,
    earlier_keys: Vec<K>,
    labels: Vec<StoredLabel>,
    tickets: Vec<TicketLatch>,
}

impl<K> Outbox<K> {
    pub fn new() -> Self {
        Self { interrupted: Vec::new(), cleanup: None }
    }

    pub fn is_empty(&self) -> bool {
        self.interrupted.is_empty() && self.cleanup.is_none()
    }

    pub fn drop_key(&mut self, key: K) {
        if std::mem::needs_drop::<K>() {
            let cleanup = self.cleanup();
            cleanup.earlier_keys.extend(cleanup.last_key.replace(key));
        }
    }

    pub fn drop_label(&mut self, label: StoredLabel) {
        self.cleanup().labels.push(label);
    }

    pub fn wake_ticket(&mut self, ticket: TicketLatch) {
        self.cleanup().tickets.push(ticket);
    }

    pub fn take_cleanup(&mut self) -> Option<Cleanup<K>> {
        self.cleanup.take()
    }

    fn cleanup(&mut self) -> &mut Cleanup<K> {
        let (earlier_keys, labels, tickets) = Default::default();
        self.cleanup.get_or_insert(Cleanup { last_key: None, earlier_keys, labels, tickets })
    }
}

impl<K> Cleanup<K> {
    /// Call this outside the lock. It runs user code, and contains its panics.
    pub fn run(self) {
        self.tickets.iter().for_each(|ticket| ticket.wake());
        self.tickets.into_iter().for_each(discard);
        self.earlier_keys.into_iter().chain(self.last_key).for_each(discard);
        self.labels.into_iter().for_each(discard);
    }
}
