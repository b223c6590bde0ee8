//! When a pool that waits for full batches may take one.

use std::time::Duration;

use super::State;
use super::keys::GroupId;
use super::ready::GroupChange;
use crate::time::{Now, Time};

/// How long a pool waits for a full batch.
#[derive(Clone, Copy)]
pub(crate) struct Linger {
    pub max_keys: usize,
    pub at_most: Duration,
    pub pool_started: Time,
}

impl<K> State<K> {
    /// This visits every group. The first time, it also lists every ready key by age.
    pub fn add_lingering_pool(&mut self, now: &Now<'_>) {
        self.ready.add_lingering_pool();
        let groups: Vec<GroupId> = self.ready.groups().iter().map(|(id, _)| id).collect();
        groups.into_iter().for_each(|id| self.change_group(id, GroupChange::CatchUp, now));
    }

    pub fn remove_lingering_pool(&mut self) {
        self.ready.remove_lingering_pool();
    }

    /// From when a lingering pool may take its batch, if nothing else happens.
    pub fn batch_due_at(&self, linger: &Linger) -> Time {
        let Some(since) = self.ready.startable_since() else { return Time::NEVER };
        // In these cases there is no point in waiting for more keys.
        let is_full = self.ready.startable() >= linger.max_keys || self.is_full();
        if is_full || self.close_when_idle || self.is_closed() {
            return Time::ZERO;
        }
        since.max(linger.pool_started) + linger.at_most
    }
}
