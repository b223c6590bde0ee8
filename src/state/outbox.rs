//! What an operation leaves for the lock's guard to do.

use std::sync::Arc;

use super::ready::StoredLabel;
use super::runs::RunId;
use super::tickets::TicketLatch;
use crate::failure::Failure;
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};
use crate::util::panic::Panic;

pub(crate) struct Outbox<K> {
    /// A key to drop. Most operations leave this and nothing else, which keeps their unlock short.
    pub key: Option<K>,
    pub cleanup: Option<Cleanup<K>>,
}

/// What cannot be done under the lock: users' values to drop, waiters to wake, and lines to log.
pub(crate) struct Cleanup<K> {
    /// Runs that have just been interrupted, and whose handlers may be asleep.
    pub interrupted: Vec<RunId>,
    pub(super) keys: Vec<K>,
    pub(super) failures: Vec<Arc<Failure>>,
    pub(super) labels: Vec<StoredLabel>,
    pub(super) tickets: Vec<TicketLatch>,
    pub(super) merge_panics: Vec<Box<dyn std::any::Any + Send>>,
}

impl<K> Outbox<K> {
    pub(super) fn new() -> Self {
        Self { key: None, cleanup: None }
    }

    #[inline]
    pub(super) fn drop_key(&mut self, key: K) {
        if std::mem::needs_drop::<K>() {
            if let Some(earlier) = self.key.replace(key) {
                self.cleanup().keys.push(earlier);
            }
        }
    }

    pub(super) fn wake(&mut self, ticket: TicketLatch) {
        self.cleanup().tickets.push(ticket);
    }

    pub(super) fn cleanup(&mut self) -> &mut Cleanup<K> {
        self.cleanup.get_or_insert_with(|| {
            let (interrupted, keys, failures, labels, tickets, merge_panics) = Default::default();
            Cleanup { interrupted, keys, failures, labels, tickets, merge_panics }
        })
    }
}

impl<K> Cleanup<K> {
    /// Call this outside the lock. It runs user code, and contains its panics.
    pub fn run(self, queue: &str) {
        self.tickets.iter().for_each(|ticket| ticket.wake());
        for panic in self.merge_panics {
            let (queue, panic) = (Text(queue), Text(Panic::from(panic)));
            emit!(Error, queue:%; "{queue}: merge_with {panic}, so what was added during a run is lost");
        }
        self.tickets.into_iter().for_each(discard);
        self.keys.into_iter().for_each(discard);
        self.failures.into_iter().for_each(discard);
        self.labels.into_iter().for_each(discard);
    }
}
