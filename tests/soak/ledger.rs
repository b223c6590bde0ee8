//! An account, kept outside the queue, of which keys are running and which are owed a run.
//!
//! A key that is neither has no entry, so the ledger's memory is as flat as the queue's should be.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use requeue::{AddError, Added, KeyInfo, Outcome, Stats};

pub type Key = u64;

/// Enough that the threads contend for the queue, not for the ledger.
const PAGES: usize = 32;

#[derive(Default)]
struct Entry {
    running: bool,
    removed_while_running: bool,
    owed_a_run: bool,
    /// Counts the starts and removals, each of which settles all the adds before it.
    settlements: u64,
    adds_in_progress: u32,
}

#[derive(Default)]
struct Totals {
    added: AtomicU64,
    merged: AtomicU64,
    /// Accepted adds whose call does not say whether they merged.
    added_or_merged: AtomicU64,
    removed: AtomicU64,
    started: AtomicU64,
    succeeded: AtomicU64,
    given_up: AtomicU64,
    other_ends: AtomicU64,
}

#[derive(Default)]
pub struct Ledger {
    pages: [Mutex<BTreeMap<Key, Entry>>; PAGES],
    totals: Totals,
    /// Noted for the audit, since the pool would catch and retry a panic.
    overlapped: Mutex<BTreeSet<Key>>,
}

impl Ledger {
    /// Makes an add. If it is accepted, a run must start at some moment after the call began.
    pub fn add(
        &self,
        key: Key,
        add: impl FnOnce() -> Result<Added, AddError<Key>>,
    ) -> Result<Added, AddError<Key>> {
        let settlements = self.begin_add(key);
        let result = add();
        self.end_add(key, settlements, result.is_ok());
        match result {
            Ok(Added::New) => count(&self.totals.added),
            Ok(_) => count(&self.totals.merged),
            Err(_) => {}
        }
        result
    }

    /// Like [`add`](Self::add), for a call that also returns how many of the keys it accepted.
    pub fn add_many<R>(&self, keys: &[Key], add: impl FnOnce() -> (usize, R)) -> R {
        let settlements: Vec<_> = keys.iter().map(|&key| self.begin_add(key)).collect();
        let (accepted, result) = add();
        for (index, (&key, settlements)) in keys.iter().zip(settlements).enumerate() {
            self.end_add(key, settlements, index < accepted);
        }
        self.totals.added_or_merged.fetch_add(accepted as u64, Relaxed);
        result
    }

    /// Notes that `remove` has returned true.
    pub fn removed(&self, key: Key) {
        count(&self.totals.removed);
        self.update(key, |entry| {
            entry.settle();
            entry.removed_while_running = entry.running;
        });
    }

    pub fn started(&self, key: Key) {
        count(&self.totals.started);
        self.update(key, |entry| {
            if entry.running {
                self.overlapped.lock().insert(key);
            }
            entry.running = true;
            entry.settle();
        });
    }

    /// Notes that a run has asked for another, and will end in a way that keeps to that.
    pub fn requeued(&self, key: Key) {
        self.update(key, |entry| entry.owed_a_run = true);
    }

    pub fn ended(&self, key: Key, outcome: &Outcome<'_>) {
        let (total, kept) = match outcome {
            Outcome::Succeeded => (&self.totals.succeeded, false),
            Outcome::GaveUp(_) => (&self.totals.given_up, false),
            Outcome::Removed(_) => (&self.totals.other_ends, false),
            _ => (&self.totals.other_ends, true),
        };
        count(total);
        self.update(key, |entry| {
            entry.owed_a_run |= kept && !entry.removed_while_running;
            entry.running = false;
            entry.removed_while_running = false;
        });
    }

    /// Checks the promises, once every thread has stopped.
    pub fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats) {
        let overlapped = self.overlapped.lock();
        assert!(overlapped.is_empty(), "ran twice at once: {overlapped:?}");

        let listed: BTreeSet<Key> = unfinished.iter().map(|info| info.key).collect();
        assert_eq!(listed.len(), unfinished.len(), "a key is held twice");

        for page in &self.pages {
            for (key, entry) in page.lock().iter() {
                assert!(!entry.running, "the run of {key} never ended");
                assert!(listed.contains(key), "{key} is owed a run, but was lost");
            }
        }

        let totals = &self.totals;
        let beyond = |by_queue: u64, by_ledger: &AtomicU64| {
            by_queue.checked_sub(by_ledger.load(Relaxed)).expect("the queue counts every add")
        };
        let other_adds = beyond(stats.added, &totals.added) + beyond(stats.merged, &totals.merged);
        let other_ends = stats.retried + stats.postponed + stats.cancelled;
        for (name, by_queue, by_ledger) in [
            ("other adds", other_adds, &totals.added_or_merged),
            ("removed", stats.removed, &totals.removed),
            ("started", stats.started, &totals.started),
            ("succeeded", stats.succeeded, &totals.succeeded),
            ("given up", stats.given_up, &totals.given_up),
            ("other ends", other_ends, &totals.other_ends),
        ] {
            assert_eq!(by_queue, by_ledger.load(Relaxed), "the count of {name}");
        }
    }

    fn begin_add(&self, key: Key) -> u64 {
        self.update(key, |entry| {
            entry.adds_in_progress += 1;
            entry.settlements
        })
    }

    fn end_add(&self, key: Key, settlements: u64, is_accepted: bool) {
        self.update(key, |entry| {
            entry.adds_in_progress -= 1;
            entry.owed_a_run |= is_accepted && entry.settlements == settlements;
        });
    }

    fn update<R>(&self, key: Key, change: impl FnOnce(&mut Entry) -> R) -> R {
        let mut page = self.pages[key as usize % PAGES].lock();
        let entry = page.entry(key).or_default();
        let result = change(entry);
        if !entry.running && !entry.owed_a_run && entry.adds_in_progress == 0 {
            page.remove(&key);
        }
        result
    }
}

impl Entry {
    fn settle(&mut self) {
        self.owed_a_run = false;
        self.settlements += 1;
    }
}

fn count(total: &AtomicU64) {
    total.fetch_add(1, Relaxed);
}
