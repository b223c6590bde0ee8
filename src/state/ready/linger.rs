//! How long ready keys wait for a fuller batch.

use std::time::Duration;

use super::group::Group;
use super::lanes::Order;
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
        if keys >= self.max_keys || order.is_flushed(order.age(oldest)) {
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
