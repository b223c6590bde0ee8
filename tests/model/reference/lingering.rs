//! When a pool's batch is due.

use super::Reference;
use crate::script::{Batching, GroupName, Key};
use crate::view::Handout;

impl Reference {
    pub fn start_pool(&mut self, pool: Batching) {
        self.pool = Some((pool, self.now));
        self.settle();
    }

    /// The batch that a free worker gets now, if any.
    pub fn take_batch(&mut self) -> Option<Vec<Handout>> {
        let (pool, _) = self.pool?;
        let is_due =
            pool.per_group || self.is_full() || self.is_batch_due(self.startable().collect());
        is_due.then(|| self.take(pool.max_keys, pool.per_group).ok())?
    }

    /// It covers all work that has come due and is still open, with its later retries.
    pub fn flush(&mut self) {
        for held in self.held.values_mut() {
            held.flushed |= held.has_open_work || held.ready_since.is_some() || held.run.is_some();
            held.run.iter_mut().for_each(|run| run.rerun_flushed = run.rerun_due);
        }
    }

    /// Whether a group that can start waits for a fuller batch of its own.
    pub(super) fn lingers(&self, group: GroupName) -> bool {
        let has_oldest = self.startable().next().is_some_and(|key| self.group_of(key) == group);
        let keys = self.startable().filter(|&key| self.group_of(key) == group).collect();
        self.pool.is_some_and(|(pool, _)| pool.per_group)
            && !(self.is_batch_due(keys) || (self.is_full() && has_oldest))
    }

    fn is_batch_due(&self, keys: Vec<Key>) -> bool {
        let Some((pool, started)) = self.pool else { return true };
        let cannot_wait = |key: &Key| {
            let since = self.held[key].ready_since.expect("it is ready").max(started);
            self.now - since >= pool.linger.as_nanos()
                || self.held[key].flushed
                || self.held[key].mark.is_some()
                || self.is_group_full(*key)
        };
        keys.len() >= pool.max_keys || self.is_closed() || keys.iter().any(cannot_wait)
    }
}
