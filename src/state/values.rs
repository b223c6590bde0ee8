//! Which of two equal keys is kept: the newer, or with `merge_with` both in one.
//!
//! A run has a clone of its key. Under `merge_with` the original stays as it is meanwhile, since that run
//! may fail. What is added during the run is gathered beside it.

use std::mem::{replace, take};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::key::{NextRun, Phase, Status};
use super::outbox::Outbox;
use super::store::{ByKey, Entry, Id, Sparse};
use crate::util::contain::Contained;

pub(crate) type Merge<K> = Contained<Box<dyn Fn(&mut K, K) + Send + Sync>>;

pub(super) struct Values<K> {
    merge: Option<Merge<K>>,
    added_during_run: Sparse<Contained<K>>,
}

impl<K> Values<K> {
    pub fn new(merge: Option<Merge<K>>) -> Self {
        Self { merge, added_during_run: Sparse::default() }
    }

    pub fn are_merged(&self) -> bool {
        self.merge.is_some()
    }

    /// Takes in a key that is held already. If `merge_with` panics, nothing else has changed.
    #[inline]
    pub fn add(
        &mut self,
        id: Id,
        held: &mut Entry<K, Status>,
        mut key: K,
        is_older: bool,
        outbox: &mut Outbox<K>,
    ) where
        K: Clone,
    {
        let Some(merge) = &self.merge else {
            let is_older = is_older && held.status.phase != Phase::Running(NextRun::Removed);
            return outbox.drop_key(if is_older { key } else { replace(&mut held.key, key) });
        };
        let other = if held.status.phase.is_running() {
            match self.added_during_run.get_mut(id) {
                Some(other) => &mut **other,
                None => return self.added_during_run.set(id, Contained::new(key)),
            }
        } else if take(&mut held.status.is_value_spent) {
            return outbox.drop_key(replace(&mut held.key, key));
        } else {
            &mut held.key
        };
        if is_older {
            merge(&mut key, other.clone());
            outbox.drop_key(replace(other, key));
        } else {
            merge(other, key);
        }
    }

    /// Drops what was added during the run of a key that is removed.
    pub fn remove(&mut self, id: Id, outbox: &mut Outbox<K>) {
        self.added_during_run
            .take(id)
            .into_iter()
            .for_each(|key| outbox.drop_key(key.into_inner()));
    }

    /// Joins a run's own value and what was added meanwhile, unless that run has `dealt_with` its own.
    pub fn end_run(
        &mut self,
        id: Id,
        held: &mut Entry<K, Status>,
        dealt_with: bool,
        outbox: &mut Outbox<K>,
    ) {
        let Some(merge) = &self.merge else { return };
        held.status.is_value_spent |= dealt_with;
        let Some(newer) = self.added_during_run.take(id).map(Contained::into_inner) else { return };
        if take(&mut held.status.is_value_spent) {
            outbox.drop_key(replace(&mut held.key, newer));
        } else if let Err(panic) = catch_unwind(AssertUnwindSafe(|| merge(&mut held.key, newer))) {
            outbox.cleanup().merge_panics.push(panic);
        }
    }

    /// A clone of a held key, with all that a restart would have to do. This calls user code.
    pub fn clone_whole(&self, id: Id, held: &Entry<K, Status>, is_run_removed: bool) -> K
    where
        K: Clone,
    {
        match self.merge.as_ref().zip(self.added_during_run.get(id)) {
            None => held.key.clone(),
            Some((_, newer)) if held.status.is_value_spent || is_run_removed => K::clone(newer),
            Some((merge, newer)) => {
                let mut key = held.key.clone();
                merge(&mut key, K::clone(newer));
                key
            }
        }
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.added_during_run
    }
}
