//! The latest keys that a pool gave up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::outbox::Outbox;
use crate::failure::Failure;
use crate::util::contain::discard;

/// A key that a pool gave up, from a [`Report`](crate::Report) or
/// [`Queue::take_failed`](crate::Queue::take_failed).
///
/// Two are equal only if they share one failure.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failed<K> {
    /// The key.
    pub key: K,
    /// The failure of its last run.
    pub failure: Arc<Failure>,
    /// Its retry count when that run began.
    pub retries: u32,
}

impl<K> Failed<K> {
    /// Drops the key and the failure apart, since a second panic during the first would abort the process.
    pub(crate) fn discard(self) {
        discard(self.key);
        discard(self.failure);
    }
}

impl<K: PartialEq> PartialEq for Failed<K> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
            && Arc::ptr_eq(&self.failure, &other.failure)
            && self.retries == other.retries
    }
}

impl<K: Eq> Eq for Failed<K> {}

pub(crate) struct FailedKeys<K> {
    /// Each key with its hash, oldest first.
    by_serial: BTreeMap<u64, (u32, Failed<K>)>,
    by_hash: BTreeSet<(u32, u64)>,
    serial: u64,
    most: usize,
    /// How many keys a pool gave up that the list has no room for, or could not clone.
    pub unlisted: u64,
    /// Whether a `Task` has given a key up. Only its holder knows why, so it is not listed.
    pub has_task_given_up: bool,
}

impl<K> FailedKeys<K> {
    pub(super) fn new(most: usize) -> Self {
        let (by_serial, by_hash) = Default::default();
        Self { by_serial, by_hash, serial: 0, most, unlisted: 0, has_task_given_up: false }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Failed<K>> {
        self.by_serial.values().map(|(_, failed)| failed)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Failed<K>> + use<K> {
        self.by_hash.clear();
        std::mem::take(&mut self.by_serial).into_values().map(|(_, failed)| failed)
    }

    pub(super) fn push(&mut self, hash: u32, failed: Failed<K>, outbox: &mut Outbox<K>) {
        self.serial += 1;
        self.by_hash.insert((hash, self.serial));
        self.by_serial.insert(self.serial, (hash, failed));
        if let Some(&oldest) =
            self.by_serial.keys().next().filter(|_| self.by_serial.len() > self.most)
        {
            self.unlisted += 1;
            self.remove(oldest, outbox);
        }
    }

    /// Takes an equal key off the list. This calls its `Eq` before it changes anything.
    #[inline(always)]
    pub(super) fn remove_key(&mut self, hash: u32, key: &K, outbox: &mut Outbox<K>)
    where
        K: Eq,
    {
        if !self.by_serial.is_empty() {
            let mut serials =
                self.by_hash.range((hash, 0)..=(hash, u64::MAX)).map(|&(_, serial)| serial);
            if let Some(serial) = serials.find(|serial| self.by_serial[serial].1.key == *key) {
                self.remove(serial, outbox);
            }
        }
    }

    fn remove(&mut self, serial: u64, outbox: &mut Outbox<K>) {
        let (hash, failed) = self.by_serial.remove(&serial).expect("it is listed");
        self.by_hash.remove(&(hash, serial));
        let Failed { key, failure, .. } = failed;
        outbox.drop_key(key);
        outbox.cleanup().failures.push(failure);
    }
}

impl<K> Drop for FailedKeys<K> {
    fn drop(&mut self) {
        self.take_all().for_each(Failed::discard);
    }
}
