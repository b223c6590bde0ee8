//! The state machine: every rule about keys, and no lock, thread or clock.
//!
//! A key's way is [`add`], then [`timing`] if it is delayed, then [`run`]. Operations are given the
//! time, as a function where they seldom need it. The only user code they call is `Eq` and `Clone`,
//! and always before they change anything; what they remove, they return for the caller to drop.

mod add;
mod column;
mod groups;
mod heap;
mod list;
mod meter;
mod ready;
mod run;
mod schedule;
mod table;
mod timing;
mod view;

use std::borrow::Borrow;
use std::collections::BTreeMap;

use slab::Slab;

pub use self::add::Added;
pub(crate) use self::add::{Request, When};
use self::groups::Groups;
pub(crate) use self::groups::{Group, Label};
pub(crate) use self::meter::Incident;
use self::meter::Meter;
#[cfg(feature = "prometheus")]
pub(crate) use self::meter::{BUCKETS, Histogram, Reading};
use self::ready::{Lane, Ready};
use self::run::Run;
pub(crate) use self::run::{RunId, Started, Verdict};
pub(crate) use self::schedule::Debounce;
use self::schedule::Schedule;
use self::table::Table;
use self::timing::Pace;
pub(crate) use self::view::Listing;
pub use self::view::{KeyInfo, KeyState, Stats};
use crate::limits::MAX_KEYS;
use crate::time::{Rate, Time};

/// A held key's place in the table. It changes only in [`State::compact`].
pub(crate) type Id = u32;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub capacity: Option<usize>,
    pub retry_rate: Option<Rate>,
    pub run_rate: Option<Rate>,
    pub debounce: Option<Debounce>,
    pub serve_oldest_every: Option<u32>,
}

/// How far a queue has closed. It never goes back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Open,
    /// No request comes due, but what is ready still runs.
    Closed,
    /// Nothing is handed out.
    Halted,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// In `ready`.
    Ready,
    /// In `schedule`.
    Delayed,
    /// In `schedule`, with one timer, and deaf to further requests.
    Postponed,
    /// In `runs`.
    Running(Sequel),
}

/// What has been asked for a key since its run began.
#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    Nothing,
    /// That it not come back.
    Removed,
    /// Another run, whose requests are in `schedule`.
    Later,
    /// Another run, as soon as this one ends.
    Due,
}

/// What the queue held of a key that has left. Dropping it runs user code.
pub(crate) type Remains<K> = (K, Option<Group>);

pub(crate) struct State<K> {
    keys: Table<K>,
    runs: Slab<Run>,
    ready: Ready,
    meter: Meter,
    schedule: Schedule,
    groups: Groups,
    /// How many running keys have a [`Sequel::Due`].
    reruns_due: usize,
    stage: Stage,
    close_when_idle: bool,
    capacity: usize,
    debounce: Option<Debounce>,
    pace: Option<Pace>,
}

impl<K> State<K> {
    pub fn new(settings: Settings) -> Self {
        Self {
            keys: Table::new(),
            runs: Slab::new(),
            ready: Ready::new(settings.serve_oldest_every),
            meter: Meter::default(),
            schedule: Schedule::new(settings.retry_rate),
            groups: Groups::default(),
            reruns_due: 0,
            stage: Stage::Open,
            close_when_idle: false,
            capacity: settings.capacity.map_or(MAX_KEYS, |keys| keys.min(MAX_KEYS)),
            debounce: settings.debounce.filter(|debounce| !debounce.quiet.is_zero()),
            pace: settings.run_rate.map(Pace::new),
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn is_closed(&self) -> bool {
        self.stage != Stage::Open
    }

    pub fn is_idle(&self) -> bool {
        self.len() == 0
    }

    pub fn is_settled(&self) -> bool {
        self.ready.len() == 0 && self.runs.is_empty()
    }

    /// Whether no key will ever be handed out again.
    pub fn is_drained(&self) -> bool {
        match self.stage {
            Stage::Open => false,
            Stage::Closed => self.ready.len() == 0 && self.reruns_due == 0,
            Stage::Halted => true,
        }
    }

    /// Whether nothing runs, and nothing ever will.
    pub fn is_over(&self) -> bool {
        self.is_drained() && self.runs.is_empty()
    }

    #[inline]
    pub fn find<Q: Eq + ?Sized>(&self, hash: u32, key: &Q) -> Option<Id>
    where
        K: Borrow<Q>,
    {
        self.keys.find(hash, key)
    }

    /// Forgets a waiting key, or marks a running one not to come back.
    pub fn remove(&mut self, id: Id) -> Option<Remains<K>> {
        self.meter.stats.removed += 1;
        self.withdraw(id);
        if let Phase::Running(sequel) = &mut self.keys[id].phase {
            *sequel = Sequel::Removed;
            return None;
        }
        Some(self.evict(id))
    }

    /// Moves on to `stage`, unless the queue is there already.
    pub fn close(&mut self, stage: Stage, now: Time) {
        self.expire(now);
        if (self.stage, stage) == (Stage::Open, Stage::Closed) {
            while let Some(id) = self.schedule.first_debounced() {
                self.make_due(id, || now);
            }
        }
        self.stage = self.stage.max(stage);
    }

    /// Closes the queue in the step that leaves it idle, which may be this one.
    pub fn close_when_idle(&mut self) {
        self.close_when_idle = true;
        self.close_if_finished();
    }

    /// Takes the keys out of a state that is about to be dropped.
    pub fn drop_keys_with(&mut self, discard: impl Fn(K)) {
        self.keys.drain().for_each(discard);
    }

    #[inline]
    fn close_if_finished(&mut self) {
        if self.close_when_idle && self.is_idle() {
            self.stage = self.stage.max(Stage::Closed);
        }
    }

    #[inline]
    fn lane(&self, id: Id) -> Lane {
        Lane { priority: self.keys[id].priority, group: self.groups.id_of(id) }
    }

    /// Makes a key ready, or its next run due if it is running, and so settles its requests.
    fn make_due(&mut self, id: Id, now: impl Fn() -> Time) {
        self.schedule.cancel(id);
        self.meter.became_due(id, now);
        if let Phase::Running(sequel) = &mut self.keys[id].phase {
            *sequel = Sequel::Due;
            self.reruns_due += 1;
        } else {
            self.enqueue(id);
        }
    }

    #[inline]
    fn enqueue(&mut self, id: Id) {
        let lane = self.lane(id);
        self.keys[id].phase = Phase::Ready;
        self.ready.push(id, lane);
    }

    /// Takes back a key's next run, whether due or not. The caller gives it a new one, or evicts it.
    fn withdraw(&mut self, id: Id) {
        self.schedule.cancel(id);
        match self.keys[id].phase {
            Phase::Ready => self.ready.remove(id, self.lane(id)),
            Phase::Running(Sequel::Due) => self.reruns_due -= 1,
            _ => {}
        }
        let phase = &mut self.keys[id].phase;
        *phase = match phase {
            Phase::Running(_) => Phase::Running(Sequel::Later),
            _ => Phase::Delayed,
        };
    }

    /// Forgets a key that is in none of `ready`, `schedule` and `runs`.
    #[inline]
    fn evict(&mut self, id: Id) -> Remains<K> {
        let (key, group) = (self.keys.remove(id), self.groups.leave(id));
        if self.keys.is_sparse() {
            self.compact();
        }
        self.close_if_finished();
        (key, group)
    }

    /// Gives memory back after a burst, by moving the keys that are left to the lowest ids.
    ///
    /// Like a vector's growth, this is rare enough to cost a constant time per key.
    #[cold]
    fn compact(&mut self) {
        let mut running = BTreeMap::new();
        self.keys.compact(|entry, from, to| {
            match entry.phase {
                Phase::Ready => {
                    let lane = Lane { priority: entry.priority, group: self.groups.id_of(from) };
                    self.ready.renumber(from, to, lane);
                }
                Phase::Running(_) => drop(running.insert(from, to)),
                Phase::Delayed | Phase::Postponed => {}
            }
            self.schedule.renumber(from, to);
            self.groups.renumber(from, to);
            self.meter.renumber(from, to);
        });
        for (_, run) in &mut self.runs {
            run.id = running.get(&run.id).copied().unwrap_or(run.id);
        }
        let len = self.len();
        self.runs.shrink_to_fit();
        self.ready.shrink(len);
        self.schedule.shrink(len);
        self.groups.shrink(len);
        self.meter.shrink(len);
    }
}
