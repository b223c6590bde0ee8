//! When a pool that waits for full batches may take one.
//!
//! A pool of mixed batches asks before it takes. Under `per_group`, a group that lingers is left out of
//! the turns instead, so that nobody has to look at it until it is due.

use super::State;
use super::key::GroupId;
use super::ready::Linger;
use crate::time::{Now, Time};

impl<K> State<K> {
    /// The first such pool visits every group, and lists every ready key by age. Under `per_group`, its
    /// `linger` holds for all the pools.
    pub fn add_lingering_pool(&mut self, linger: Linger, per_group: bool, now: &Now<'_>) {
        self.ready.order.add_lingering_pool();
        if self.ready.order.lingering_pools() > 1 {
            return;
        }
        self.ready.order.list_by_age(&mut self.ready.lanes);
        self.ready.groups.linger =
            (per_group && self.closing.expects_more_keys()).then_some(linger);
        let groups: Vec<GroupId> = self.ready.groups.iter().map(|(id, _)| id).collect();
        for id in groups {
            self.change_group(id, now, |group, order| order.list_by_age(&mut group.lanes));
        }
    }

    pub fn remove_lingering_pool(&mut self, now: &Now<'_>) {
        if self.ready.order.lingering_pools() == 1 {
            self.stop_groups_lingering(now);
        }
        self.ready.order.remove_lingering_pool();
    }

    /// From when a lingering pool may take its mixed batch, if nothing else happens.
    pub fn batch_due_at(&self, linger: &Linger) -> Time {
        if self.closing.expects_more_keys() {
            self.ready.mixed_batch_due_at(linger)
        } else {
            Time::ZERO
        }
    }

    /// Ends the lingering of the work that has come due so far.
    pub fn flush(&mut self, now: &Now<'_>) {
        self.ready.order.flush();
        self.release_lingering_groups(now);
    }

    pub(super) fn stop_groups_lingering(&mut self, now: &Now<'_>) {
        self.ready.groups.linger = None;
        self.release_lingering_groups(now);
    }

    /// Lets each lingering group notice that it is due. All of them must be.
    fn release_lingering_groups(&mut self, now: &Now<'_>) {
        while let Some((_, group)) = self.ready.next_to_stop_lingering() {
            self.change_group(group, now, |_, _| {});
        }
    }
}
