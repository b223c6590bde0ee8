//! An account, kept outside the queue, of which keys are running, are owed a run, or have failed.
//!
//! Any other key has no entry, so the ledger's memory is as flat as the queue's should be.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use requeue::{AddError, Added, Failed, KeyInfo, Outcome, Queue, RunContext, Stats};

use crate::broken::Broken;
use crate::seen::Event;

pub type Key = u64;

/// Enough that the threads contend for the queue, not for the ledger.
const PAGES: usize = 32;

#[derive(Default, PartialEq)]
struct Entry {
    running: bool,
    /// Its batch has failed, and no hook has come. If none does, its next batch has at most this size.
    half: Option<usize>,
    call: Call,
    /// Whether it was removed since its last hook, and whether that was during a run for certain.
    removed: bool,
    removed_while_running: bool,
    owed_a_run: bool,
    /// Whether a run has asked for another, and no later run has ended that.
    is_periodic: bool,
    /// It was given up, and has not started, been removed or been taken since.
    failed: Option<Listing>,
    /// Counts the starts and removals, each of which settles all the adds before it.
    settlements: u64,
    adds_in_progress: u32,
}

/// What the handler has asked for and been told, in its last call.
#[derive(Default, PartialEq)]
struct Call {
    requeues: bool,
    repeats: bool,
    was_stopped: bool,
    /// It was told to stop, and `run_timeout` may have been the reason.
    was_overdue: bool,
}

/// Whether a key that was given up is on the list of failed keys, unless it is still held.
#[derive(Clone, Copy, PartialEq)]
enum Listing {
    Certain,
    /// It may have been removed during that run.
    Possible,
}

#[derive(Default)]
struct Totals {
    added: AtomicU64,
    merged: AtomicU64,
    /// Accepted adds whose call does not say whether they merged.
    added_or_merged: AtomicU64,
    removed: AtomicU64,
    /// Removals of keys that may have been halved. The run of such a key gets no hook.
    removed_halves: AtomicU64,
    succeeded: AtomicU64,
    given_up: AtomicU64,
    other_ends: AtomicU64,
}

#[derive(Default)]
pub struct Ledger {
    pages: [Mutex<BTreeMap<Key, Entry>>; PAGES],
    totals: Totals,
    is_job: AtomicBool,
    pub broken: Broken,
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

    /// Makes a `remove` or a `cancel`. It does so under the key's lock, to know its order among the hooks.
    pub fn remove(&self, key: Key, remove: impl FnOnce() -> bool) -> bool {
        self.update(key, |entry| {
            if !remove() {
                return false;
            }
            count(&self.totals.removed);
            if entry.half.take().is_some() {
                count(&self.totals.removed_halves);
                entry.removed_while_running = true;
            }
            entry.removed_while_running |= entry.running;
            entry.removed = true;
            entry.settle();
            true
        })
    }

    /// Call this before the pool becomes a job.
    pub fn become_job(&self) {
        self.is_job.store(true, Relaxed);
    }

    /// Notes a call that has so many `keys`.
    pub fn started(&self, key: Key, keys: usize) {
        self.update(key, |entry| {
            self.broken.note_if(entry.running, key, "ran twice at once");
            if let Some(most) = entry.half.take() {
                Event::Half.note();
                self.broken.note_if(keys > most, key, "ran in more than half of its last batch");
            }
            (entry.running, entry.removed_while_running) = (true, false);
            entry.call = Call::default();
            entry.settle();
        });
    }

    pub fn requeued(&self, key: Key) {
        self.update(key, |entry| entry.call.requeues = true);
    }

    pub fn repeated(&self, key: Key) {
        self.update(key, |entry| entry.call.repeats = true);
    }

    /// Asks whether the run should stop. If so, it must not count as a success.
    pub fn should_stop(&self, key: Key, context: &RunContext<Key>) -> bool {
        let should_stop = context.should_stop();
        if should_stop && is_overdue(context) {
            self.update(key, |entry| entry.call.was_overdue = true);
        } else if should_stop {
            self.update(key, |entry| entry.call.was_stopped = true);
        }
        should_stop
    }

    /// Notes that a call with so many `keys` ends in a way that may halve them.
    pub fn may_be_halved(&self, key: Key, keys: usize) {
        self.update(key, |entry| (entry.running, entry.half) = (false, Some(keys.div_ceil(2))));
    }

    pub fn ended(&self, key: Key, outcome: &Outcome<'_>) {
        self.update(key, |entry| {
            let Call { requeues, repeats, was_stopped, was_overdue } = take(&mut entry.call);
            let (removed, is_gone) =
                (take(&mut entry.removed), take(&mut entry.removed_while_running));
            let had_a_call = take(&mut entry.running) | entry.half.take().is_some() | is_gone;
            // The queue may have let go of a removed half, and so may the ledger.
            self.broken.note_if(!had_a_call && !is_removable(key), key, "had a hook with no run");
            entry.is_periodic |= requeues || repeats;
            match outcome {
                Outcome::Succeeded => {
                    count(&self.totals.succeeded);
                    let had_to_fail = was_stopped || (was_overdue && !requeues);
                    self.broken.note_if(had_to_fail, key, "succeeded, but was told to stop");
                    entry.is_periodic = requeues || repeats;
                    entry.owed_a_run |= entry.is_periodic;
                }
                Outcome::GaveUp(failure) => {
                    count(&self.totals.given_up);
                    entry.is_periodic &= !failure.is_permanent();
                    entry.failed = Some(if removed { Listing::Possible } else { Listing::Certain });
                    Event::PeriodicKeyGivenUp.note_if(entry.is_periodic);
                }
                _ => {
                    count(&self.totals.other_ends);
                    entry.owed_a_run |= !is_gone && !matches!(outcome, Outcome::Removed(_));
                }
            }
        });
    }

    /// Takes the failed keys, and checks that each belongs on that list.
    pub fn take_failed(&self, queue: &Queue<Key>) -> Vec<Failed<Key>> {
        let mut pages = self.pages.each_ref().map(Mutex::lock);
        // The queue is done with these, so those that it does not list next, it never will.
        let is_in_doubt = |entry: &Entry| entry.removed || entry.failed == Some(Listing::Possible);
        let gone: Vec<Key> = (pages.iter().flat_map(|page| page.iter()))
            .filter(|(key, entry)| is_in_doubt(entry) && !queue.contains(*key))
            .map(|(&key, _)| key)
            .collect();

        let failed = queue.take_failed();
        for &Failed { key, .. } in &failed {
            update(&mut pages[page_of(key)], key, |entry| {
                let is_stale = entry.failed.take().is_none();
                self.broken.note_if(is_stale, key, "is listed as failed, but is not given up");
                let had_to_stay = take(&mut entry.is_periodic) && !self.is_job.load(Relaxed);
                self.broken.note_if(had_to_stay, key, "is periodic, but has left a service");
            });
        }
        for key in gone {
            update(&mut pages[page_of(key)], key, |entry| {
                (entry.removed, entry.removed_while_running) = (false, false);
                entry.failed.take_if(|listing| *listing == Listing::Possible);
                entry.call = Call::default();
            });
        }
        failed
    }

    /// Checks the promises, once every thread has stopped and the failed keys are taken.
    pub fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats) {
        let listed: BTreeSet<Key> = unfinished.iter().map(|info| info.key).collect();
        assert_eq!(listed.len(), unfinished.len(), "a key is held twice");

        let mut halves = 0;
        for page in &self.pages {
            for (&key, entry) in page.lock().iter() {
                let is_lost = !listed.contains(&key);
                let is_owed = entry.owed_a_run || entry.half.is_some();
                self.broken.note_if(entry.running, key, "has a run that never ended");
                self.broken.note_if(is_lost && is_owed, key, "is owed a run, but was lost");
                let has_failed = entry.failed.is_some();
                self.broken.note_if(is_lost && has_failed, key, "was given up, but is not listed");
                halves += u64::from(entry.half.is_some());
            }
        }
        self.broken.assert_none();
        self.check_counts(stats, halves);
    }

    /// `halves` is the number of keys that were left with their run half done.
    fn check_counts(&self, stats: &Stats, halves: u64) {
        let totals = &self.totals;
        let beyond = |by_queue: u64, by_ledger: &AtomicU64| {
            by_queue.checked_sub(by_ledger.load(Relaxed)).expect("the queue counts every add")
        };
        let other_adds = beyond(stats.added, &totals.added) + beyond(stats.merged, &totals.merged);
        let [succeeded, given_up, other_ends, doubt] =
            [&totals.succeeded, &totals.given_up, &totals.other_ends, &totals.removed_halves]
                .map(|total| total.load(Relaxed));
        for (name, by_queue, by_ledger, doubt) in [
            ("other adds", other_adds, totals.added_or_merged.load(Relaxed), 0),
            ("removed", stats.removed, totals.removed.load(Relaxed), 0),
            ("started", stats.started, succeeded + given_up + other_ends + halves, doubt),
            ("succeeded", stats.succeeded, succeeded, 0),
            ("given up", stats.given_up, given_up, 0),
            ("other ends", stats.retried + stats.postponed + stats.cancelled, other_ends, doubt),
        ] {
            let right = by_ledger..=by_ledger + doubt;
            assert!(right.contains(&by_queue), "the count of {name} is {by_queue}, not {right:?}");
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
        update(&mut self.pages[page_of(key)].lock(), key, change)
    }
}

impl Entry {
    fn settle(&mut self) {
        (self.owed_a_run, self.failed) = (false, None);
        self.settlements += 1;
    }
}

/// Only these keys are removed, and only the others are periodic. The ledger could not tell whether a
/// removal just before the handler began had cancelled a repeat or a requeue.
pub fn is_removable(key: Key) -> bool {
    key % 4 == 0
}

pub fn removable_near(key: Key) -> Key {
    key - key % 4
}

pub fn is_overdue(context: &RunContext<Key>) -> bool {
    context.deadline().is_some_and(|deadline| deadline <= std::time::Instant::now())
}

fn page_of(key: Key) -> usize {
    key as usize % PAGES
}

fn update<R>(page: &mut BTreeMap<Key, Entry>, key: Key, change: impl FnOnce(&mut Entry) -> R) -> R {
    let entry = page.entry(key).or_default();
    let result = change(entry);
    if *entry == (Entry { settlements: entry.settlements, ..Entry::default() }) {
        page.remove(&key);
    }
    result
}

fn count(total: &AtomicU64) {
    total.fetch_add(1, Relaxed);
}
