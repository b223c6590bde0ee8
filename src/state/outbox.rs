//! What an operation leaves to be done because it cannot be done under the lock.

use std::mem::needs_drop;
use std::sync::Arc;

use super::groups::StoredLabel;
use super::store::Id;
use crate::failure::Failure;
use crate::signal::Latch;
use crate::util::contain::discard;

/// Names a run from its hand-out to its verdict. After that, another run may get the same id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId(pub(crate) Id);

/// What a ticket is told.
#[derive(Clone)]
pub(crate) enum Answer {
    Succeeded,
    GaveUp(Option<Arc<Failure>>),
    Removed,
    Closed,
}

pub(crate) type TicketLatch = Arc<Latch<Answer>>;

pub(crate) struct Outbox<K> {
    /// Set with `interrupted`, and when the stage or a deadline changes.
    pub(super) has_news: bool,
    /// Runs that have just been interrupted, and whose handlers may be asleep.
    pub interrupted: Vec<RunId>,
    cleanup: Option<Cleanup<K>>,
}

/// Users' values to drop, and tickets whose waiters to wake.
pub(crate) struct Cleanup<K> {
    /// Most operations leave one key at most, which then needs no allocation.
    key: Option<K>,
    more_keys: Vec<K>,
    labels: Vec<StoredLabel>,
    tickets: Vec<TicketLatch>,
}

impl<K> Outbox<K> {
    pub fn drop_key(&mut self, key: K) {
        if needs_drop::<K>() {
            match self.cleanup() {
                Cleanup { key: first @ None, .. } => *first = Some(key),
                Cleanup { more_keys, .. } => more_keys.push(key),
            }
        }
    }

    pub(super) fn drop_label(&mut self, label: StoredLabel) {
        self.cleanup().labels.push(label);
    }

    /// The answer is set at once, so that whoever sees its cause in the queue also sees the answer.
    pub(super) fn answer(&mut self, tickets: &mut Vec<TicketLatch>, answer: &Answer) {
        for ticket in std::mem::take(tickets) {
            ticket.set(answer.clone());
            self.cleanup().tickets.push(ticket);
        }
    }

    pub fn has_cleanup(&self) -> bool {
        self.cleanup.is_some()
    }

    pub fn take_cleanup(&mut self) -> Option<Cleanup<K>> {
        self.cleanup.take()
    }

    fn cleanup(&mut self) -> &mut Cleanup<K> {
        self.cleanup.get_or_insert_with(|| Cleanup {
            key: None,
            more_keys: Vec::new(),
            labels: Vec::new(),
            tickets: Vec::new(),
        })
    }
}

impl<K> Default for Outbox<K> {
    fn default() -> Self {
        Self { has_news: false, interrupted: Vec::new(), cleanup: None }
    }
}

impl<K> Cleanup<K> {
    /// Call this outside the lock. It runs user code, and contains its panics.
    pub fn run(self) {
        self.tickets.iter().for_each(|ticket| ticket.wake());
        self.tickets.into_iter().for_each(discard);
        self.key.into_iter().chain(self.more_keys).for_each(discard);
        self.labels.into_iter().for_each(discard);
    }
}
