//! What keeps ready keys waiting for a fuller batch, and what ends that.

use std::time::Duration;

use super::Ready;
use super::group::Group;
use super::lanes::Order;
use crate::state::keys::GroupId;
use crate::state::store::Id;
use crate::time::Time;

/// How long a pool waits for a full batch.
#[derive(Clone, Copy)]
pub(crate) struct Linger {
    pub max_keys: usize,
    pub at_most: Duration,
    pub pool_started: Time,
}

impl Linger {
    /// When a batch of so many keys is due, if this is the oldest of them.
    #[inline]
    pub(super) fn due_at(&self, keys: usize, oldest: Id, order: &Order) -> Time {
        if keys >= self.max_keys || order.was_ready_at_flush(oldest) {
            return Time::ZERO;
        }
        order.since(oldest).max(self.pool_started) + self.at_most
    }

    /// The same for a batch of one group, which has ready keys.
    #[inline]
    pub(super) fn group_due_at(&self, group: &Group, order: &Order) -> Time {
        let oldest = group.lanes.oldest().filter(|_| !group.is_in_a_hurry());
        oldest.map_or(Time::ZERO, |oldest| self.due_at(group.tally.ready as usize, oldest, order))
    }
}

impl Ready {
    /// The caller goes on to let each group [catch up](super::GroupChange::CatchUp), which lists its
    /// keys.
    pub fn add_lingering_pool(&mut self) {
        self.order.add_lingering_pool();
        self.order.list_by_age(&mut self.lanes);
    }

    pub fn remove_lingering_pool(&mut self) {
        self.order.remove_lingering_pool();
    }

    pub fn lingering_pools(&self) -> usize {
        self.order.lingering_pools()
    }

    /// When a batch of any groups is due. Only a lingering pool may ask.
    pub fn mixed_batch_due_at(&self, linger: &Linger) -> Time {
        let Some(oldest) = self.oldest_startable() else { return Time::NEVER };
        if self.is_full() || self.lanes.has_flushed_key() || self.groups.sums().in_a_hurry > 0 {
            return Time::ZERO;
        }
        linger.due_at(self.startable(), oldest, &self.order)
    }

    /// Lets each group linger by itself, or none. A group notices that at its next change.
    pub fn let_groups_linger(&mut self, linger: Option<Linger>) {
        self.groups.linger = linger;
    }

    /// The group that is the next to stop lingering, and when.
    pub fn next_to_stop_lingering(&self) -> Option<(Time, GroupId)> {
        let (_, id) = self.groups.oldest_lingering()?;
        let due_at = |linger: Linger| linger.group_due_at(&self.groups[id], &self.order);
        Some((self.groups.linger.map_or(Time::ZERO, due_at), id))
    }

    /// Ends the lingering of the ready keys, and of these running ones when they are ready again.
    pub fn flush(&mut self, running: impl Iterator<Item = Id>) {
        self.order.flush(running);
    }

    /// A lingering group that is due all the same, because it has the oldest key of a full queue.
    #[inline]
    pub(super) fn group_that_makes_room(&self) -> Option<&Group> {
        if !self.is_full() {
            return None;
        }
        let lingering = self.groups.oldest_lingering()?;
        let is_oldest = self.groups.oldest_due().is_none_or(|due| lingering < due);
        is_oldest.then(|| &self.groups[lingering.1])
    }
}
