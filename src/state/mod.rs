//! The state machine: every rule about keys, with no lock or thread.
//!
//! [`State`] is made of parts, each of which owns its data. Its operations change the parts, and move a key
//! from one phase to another only through [`move_key`](State::move_key).
//!
//! The only user code that operations call is `Eq`, `Clone` and `merge_with`. What must be dropped or woken
//! afterwards, they leave in the [`Outbox`].

// The parts, and what they are built from.
mod failed;
mod key;
mod limits;
mod meter;
mod outbox;
mod ready;
mod runs;
mod schedule;
mod settings;
mod stage;
mod store;
mod tickets;
mod timers;
mod values;

// The operations.
mod add;
mod close;
mod control;
mod judge;
mod linger;
mod run;
mod time;
mod view;

use std::collections::BTreeMap;

pub use self::add::Added;
pub(crate) use self::add::{AddRequest, Place, Refusal};
pub use self::failed::Failed;
use self::failed::FailedKeys;
pub(crate) use self::judge::{Halving, RetryPolicy};
pub(crate) use self::key::GroupId;
use self::key::{History, KeyRef, Keys, Phase};
pub use self::limits::GroupLimits;
use self::meter::Meter;
pub use self::meter::Stats;
#[cfg(feature = "prometheus")]
pub(crate) use self::meter::{BATCH_BUCKETS, Histogram, TIME_BUCKETS};
pub(crate) use self::meter::{Incident, Reading};
pub(crate) use self::outbox::Cleanup;
use self::outbox::Outbox;
pub use self::ready::GroupStats;
use self::ready::{GroupEvent, Move, Ready};
pub(crate) use self::ready::{Label, Linger, StoredLabel};
pub(crate) use self::run::{BatchSize, Started};
use self::runs::Runs;
pub(crate) use self::runs::{Doom, HandoutId, OutcomeKind, RunId, RunInfo, RunResult};
pub use self::schedule::DelayReason;
pub(crate) use self::schedule::Periodic;
pub(crate) use self::settings::Settings;
use self::stage::Closing;
pub(crate) use self::stage::Stage;
pub(crate) use self::store::Id;
use self::store::{ByKey, Table};
pub(crate) use self::tickets::TicketLatch;
use self::tickets::Tickets;
use self::timers::Timers;
pub(crate) use self::values::Merge;
use self::values::Values;
pub(crate) use self::view::Listing;
pub use self::view::{KeyInfo, KeyState};
use crate::time::{Now, Time};

pub(crate) struct State<K> {
    keys: Keys<K>,
    ready: Ready,
    runs: Runs,
    timers: Timers,
    tickets: Tickets,
    values: Values<K>,
    pub failed: FailedKeys<K>,
    meter: Meter,
    pub outbox: Outbox<K>,
    pub closing: Closing,
    /// How many halves in a row have failed: of each group under `per_group`, or else of the queue.
    failed_halves: BTreeMap<Option<GroupId>, u32>,
    /// How many pools wait for their checks. The capacity does not apply meanwhile.
    pub capacity_lifts: usize,
    /// The last answer of [`next_deadline`](Self::next_deadline).
    deadline: Time,
    /// Adds, runs and changes of groups since the last [`keep_up`](Self::keep_up).
    unpaid_calls: usize,
    settings: Settings,
}

impl<K> State<K> {
    pub fn new(settings: Settings, merge: Option<Merge<K>>) -> Self {
        Self {
            keys: Keys::new(settings.has_groups),
            ready: Ready::new(&settings),
            runs: Runs::default(),
            timers: Timers::new(settings.retry_rate),
            tickets: Tickets::default(),
            values: Values::new(merge),
            failed: FailedKeys::new(settings.keep_failed),
            meter: Meter::new(settings.time_waits),
            outbox: Outbox::new(),
            closing: Closing::default(),
            failed_halves: BTreeMap::new(),
            capacity_lifts: 0,
            deadline: Time::NEVER,
            unpaid_calls: 0,
            settings,
        }
    }

    /// How many keys are held.
    pub fn len(&self) -> usize {
        self.ready.tally.held as usize
    }

    /// Takes the keys out of a state that is about to be dropped.
    pub fn take_keys(&mut self) -> impl Iterator<Item = K> {
        std::mem::replace(&mut *self.keys, Table::new()).into_keys()
    }

    /// Tells the lanes, the group and the meter of a key that changes its phase. The caller writes the new one
    /// into the key's entry, which it often has at hand.
    #[inline(always)]
    fn move_key(&mut self, key: KeyRef, (from, to): (Phase, Phase), how: Move, now: &Now<'_>) {
        if let Some(event) = self.ready.shift(key, (from, to), how, now) {
            self.follow_group(event, now);
        }
        if to.is_due() && !from.is_due() && !how.to_front {
            self.meter.became_due(key.id, now);
        }
    }

    /// [`move_key`](Self::move_key), for a key that stays held and may have run before.
    fn set_phase(&mut self, id: Id, to: Phase, how: Move, now: &Now<'_>) {
        let from = std::mem::replace(&mut self.keys[id].status.phase, to);
        if from != to {
            let History { first_age, largest_batch, .. } = self.keys.history(id);
            let is_urgent = largest_batch.is_some()
                || first_age.is_some_and(|age| self.ready.order.is_flushed(age.get()));
            if from.is_running() && to.is_running() && to.is_due() {
                self.runs.note(id, self.keys.data(id)).next_age = Some(self.ready.order.next_age());
            }
            self.move_key(self.keys.key_ref(id), (from, to), Move { is_urgent, ..how }, now);
        }
        self.refuse_ticket_if_too_late(id);
    }

    /// Lets go of a key that has no history. Other keys may have new ids afterwards.
    #[inline(always)]
    fn leave(&mut self, key: KeyRef, from: Phase, how: Move, now: &Now<'_>) {
        self.move_key(key, (from, Phase::NotHeld), how, now);
        if self.timers.cooldowns().end_of(key.id).is_none() {
            self.forget(key.id);
        } else {
            self.keys[key.id].status.phase = Phase::NotHeld;
        }
        self.close_if_finished(now);
    }

    /// Passes on what a change of a group means for the other parts.
    fn follow_group(&mut self, event: GroupEvent, now: &Now<'_>) {
        match event {
            GroupEvent::Paused(group) => self.timers.turns_mut().skip(group),
            GroupEvent::Resumed(group) => self.timers.turns_mut().stop_skipping(group, now.get()),
            GroupEvent::Forgotten(group, label) => {
                self.failed_halves.remove(&Some(group));
                self.outbox.cleanup().labels.push(label);
            }
        }
    }

    /// Drops the entry of a key that is not held. Other keys may have new ids afterwards.
    #[inline(always)]
    fn forget(&mut self, id: Id) {
        let key = self.keys.remove(id);
        self.outbox.drop_key(key);
        if self.keys.needs_compacting() {
            self.compact_a_little();
        }
    }

    /// Gives memory back after a burst, by moving the keys that are left to the lowest ids.
    #[cold]
    fn compact_a_little(&mut self) {
        for (from, to) in self.keys.compact() {
            self.columns().into_iter().for_each(|columns| columns.renumber(from, to));
            let phase = self.keys.phase(to);
            match phase {
                Phase::Ready => self.ready.relink(from, self.keys.key_ref(to)),
                Phase::Running(_) => self.runs.relink(to),
                Phase::NotHeld | Phase::Delayed => {}
            }
            if phase.is_held() {
                self.tickets.relink(from, self.keys.key_ref(to));
            }
        }
        let end = self.keys.end();
        self.columns().into_iter().for_each(|columns| columns.truncate(end));
    }

    fn columns(&mut self) -> [&mut dyn ByKey; 6] {
        let Self { keys, ready, runs, timers, values, meter, .. } = self;
        [
            keys.columns(),
            ready.order.columns(),
            runs.columns(),
            timers.columns(),
            values.columns(),
            meter.columns(),
        ]
    }
}
