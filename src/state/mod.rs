//! The state machine: every rule about keys, with no lock or thread.
//!
//! A key's way is [`add`], then [`timing`] if it is delayed, [`phase`] as it becomes ready, [`start`]
//! and [`finish`]. The only user code that operations call is `Eq` and `Clone`, and always before
//! they change anything. What must be dropped or woken afterwards, they leave in the [`Outbox`].

mod add;
mod close;
mod control;
mod finish;
mod group_rules;
mod groups;
mod meter;
mod outbox;
mod phase;
mod ready;
mod retry_turns;
mod schedule;
mod start;
mod store;
mod tickets;
mod timing;
mod view;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::add::Added;
pub(crate) use self::add::{Place, Refusal, Request, When};
pub(crate) use self::close::Stage;
pub(crate) use self::finish::{Failed, Fate, Judgement, Verdict};
use self::groups::Groups;
pub(crate) use self::groups::{GroupId, Label, LabelValue, StoredLabel};
pub use self::groups::{GroupLimits, GroupStats};
use self::meter::Meter;
#[cfg(feature = "prometheus")]
pub(crate) use self::meter::{BATCH_BUCKETS, Histogram, TIME_BUCKETS};
pub(crate) use self::meter::{Incident, Reading};
use self::outbox::Outbox;
pub(crate) use self::outbox::{Answer, Cleanup, RunId, TicketLatch};
use self::phase::{KeyData, Phase};
use self::ready::{Lanes, Ready};
pub(crate) use self::schedule::Debounce;
pub use self::schedule::DelayReason;
use self::schedule::Schedule;
pub(crate) use self::start::{Linger, Started};
use self::start::{Run, RunRate};
pub(crate) use self::store::Id;
use self::store::{Column, Heap, Slab, Table};
use self::tickets::Tickets;
pub(crate) use self::timing::KEYS_PER_LOCK;
pub(crate) use self::view::Listing;
pub use self::view::{KeyInfo, KeyState, Stats};
use crate::time::{Rate, Time};
use crate::util::limits::MAX_KEYS;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub capacity: Option<usize>,
    pub retry_rate: Option<Rate>,
    pub run_rate: Option<Rate>,
    pub debounce: Option<Debounce>,
    pub serve_oldest_every: Option<u32>,
    pub has_groups: bool,
    pub group_limits: Option<GroupLimits>,
    pub strict_backoff: bool,
    pub cooldown: Option<Duration>,
    pub time_waits: bool,
}

pub(crate) struct State<K> {
    /// A key's id is its place here. It changes only when the table is compacted.
    keys: Table<K, Phase>,
    data: Column<KeyData>,
    ready: Ready,
    /// The ready keys of a queue without groups. Otherwise each group has its own.
    lanes: Lanes,
    runs: Slab<Run>,
    /// The run of each running key.
    run_of: Column<Id>,
    /// How many running keys have their next run due.
    reruns_due: usize,
    meter: Meter,
    pub outbox: Outbox<K>,

    schedule: Schedule,
    groups: Groups,
    /// When each key may run again, for those whose last run ended lately.
    cooldowns: Heap<()>,
    /// How many entries of `keys` are there for their cooldown alone.
    cooling: usize,
    tickets: BTreeMap<Id, Tickets>,
    /// Under `strict_backoff`, the time that a `reschedule` asked for during a run.
    rescheduled: BTreeMap<RunId, Time>,
    run_rate: Option<RunRate>,
    /// Whether this lock hold has found more due than one hold may visit.
    is_behind: bool,

    stage: Stage,
    /// `NEVER` while the queue is open. No pause ends after this.
    closed_at: Time,
    close_when_idle: bool,
    /// `Some` while the whole queue is paused.
    paused_until: Option<Time>,
    capacity: usize,
    /// How many pools wait for their checks. The capacity does not apply meanwhile.
    capacity_lifts: usize,
    settings: Settings,
}

impl<K> State<K> {
    pub fn new(mut settings: Settings) -> Self {
        settings.debounce = settings.debounce.filter(|debounce| !debounce.quiet.is_zero());
        settings.cooldown = settings.cooldown.filter(|gap| !gap.is_zero());
        let mut state = Self {
            keys: Table::new(),
            data: Column::default(),
            ready: Ready::new(settings.serve_oldest_every.is_some()),
            lanes: Lanes::default(),
            runs: Slab::default(),
            run_of: Column::default(),
            reruns_due: 0,
            meter: Meter::new(settings.time_waits),
            outbox: Outbox::default(),
            schedule: Schedule::new(settings.retry_rate, settings.has_groups),
            groups: Groups::new(settings.group_limits.unwrap_or_default()),
            cooldowns: Heap::default(),
            cooling: 0,
            tickets: BTreeMap::new(),
            rescheduled: BTreeMap::new(),
            run_rate: settings.run_rate.map(RunRate::new),
            is_behind: false,
            stage: Stage::Open,
            closed_at: Time::NEVER,
            close_when_idle: false,
            paused_until: None,
            capacity: settings.capacity.map_or(MAX_KEYS, |keys| keys.min(MAX_KEYS)),
            capacity_lifts: 0,
            settings,
        };
        state.clear_news();
        state
    }

    /// How many keys are held.
    pub fn len(&self) -> usize {
        self.keys.len() - self.cooling
    }

    /// Whether a run was interrupted, or the stage or the next deadline may have changed.
    pub fn has_news(&self) -> bool {
        self.outbox.has_news || self.schedule.has_changed
    }

    /// The lock's guard calls this as it lets go, if there is news.
    pub fn clear_news(&mut self) {
        // Whether a key waits for the run rate changes with nearly every operation.
        self.outbox.has_news = self.run_rate.is_some();
        self.schedule.has_changed = false;
        self.is_behind = false;
    }

    /// Takes the keys out of a state that is about to be dropped.
    pub fn take_keys(&mut self) -> impl Iterator<Item = K> {
        std::mem::replace(&mut self.keys, Table::new()).into_keys()
    }

    /// Checks that the counts fit each other.
    pub fn debug_check(&self) {
        debug_assert!(self.ready.len() + self.runs.len() <= self.len());
        debug_assert!(self.reruns_due <= self.runs.len());
        debug_assert!(self.rescheduled.len() <= self.runs.len());
        debug_assert!(self.tickets.len() <= self.len());
        debug_assert!(self.groups.held_back().ready <= self.ready.len());
        debug_assert!(self.groups.held_back().paused_due <= self.ready.len() + self.reruns_due);
        debug_assert_eq!(self.stage == Stage::Open, self.closed_at == Time::NEVER);
    }
}
