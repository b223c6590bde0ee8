//! Threads that sleep for the same kind of thing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::sync::{self, Condvar};
use crate::util::wake_up::WakeUp;

/// What sets a sleeper apart, such as its key's hash, or its pool and worker number.
pub(super) type Tag = (u64, u64);

/// Each sleeper has a condition variable of its own, so that exactly those with a cause are woken.
#[derive(Default)]
pub(super) struct Sleepers {
    /// In the order in which they fell asleep. Waking one takes it off both lists.
    by_serial: BTreeMap<u64, (Tag, Arc<Condvar>)>,
    by_tag: BTreeSet<(Tag, u64)>,
    serial: u64,
    /// How many have been woken, and have not got the lock back yet.
    waking: usize,
}

impl Sleepers {
    pub fn is_empty(&self) -> bool {
        self.by_serial.is_empty()
    }

    pub fn is_any_waking(&self) -> bool {
        self.waking > 0
    }

    /// Whether one sleeps and none is waking. One that is waking will wake the next, if need be.
    pub fn can_wake_one(&self) -> bool {
        !self.is_empty() && !self.is_any_waking()
    }

    /// Returns the sleeper's serial. It must [`leave`](Self::leave) afterwards.
    pub fn join(&mut self, tag: Tag, condvar: &Arc<Condvar>) -> u64 {
        self.serial += 1;
        self.by_serial.insert(self.serial, (tag, Arc::clone(condvar)));
        self.by_tag.insert((tag, self.serial));
        self.serial
    }

    pub fn is_asleep(&self, serial: u64) -> bool {
        self.by_serial.contains_key(&serial)
    }

    pub fn leave(&mut self, serial: u64) {
        if self.unlist(serial).is_none() {
            self.waking -= 1;
        }
    }

    /// Wakes the one that has slept longest, if there is one.
    pub fn wake_first(&mut self, reason: WakeUp) {
        if let Some(&first) = self.by_serial.keys().next() {
            self.wake(first, reason);
        }
    }

    /// Wakes the one that fell asleep last, if there is one.
    pub fn wake_last(&mut self, reason: WakeUp) {
        if let Some(&last) = self.by_serial.keys().next_back() {
            self.wake(last, reason);
        }
    }

    /// Wakes the one that has slept longest of those with such tags, if there is one.
    pub fn wake_first_tagged(&mut self, tags: RangeInclusive<Tag>, reason: WakeUp) {
        let tagged = self.by_tag.range((*tags.start(), 0)..=(*tags.end(), u64::MAX));
        if let Some(first) = tagged.map(|&(_, serial)| serial).min() {
            self.wake(first, reason);
        }
    }

    pub fn wake_all(&mut self, reason: WakeUp) {
        while !self.is_empty() {
            self.wake_first(reason);
        }
    }

    pub fn wake_tagged(&mut self, tags: RangeInclusive<Tag>, reason: WakeUp) {
        let range = (*tags.start(), 0)..=(*tags.end(), u64::MAX);
        while let Some(&(_, serial)) = self.by_tag.range(range.clone()).next() {
            self.wake(serial, reason);
        }
    }

    fn wake(&mut self, serial: u64, reason: WakeUp) {
        self.waking += 1;
        sync::notify(&self.unlist(serial).expect("it is asleep"), reason);
    }

    fn unlist(&mut self, serial: u64) -> Option<Arc<Condvar>> {
        let (tag, condvar) = self.by_serial.remove(&serial)?;
        self.by_tag.remove(&(tag, serial));
        Some(condvar)
    }
}
