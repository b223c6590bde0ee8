//! The state machine: every rule about keys, with no lock or thread.
//!
//! [`State`] is made of parts, each of which owns its data. Its operations ask a [rule](rules) for a
//! plan, and [`transition`] carries that out in all the parts.
//!
//! The only user code that operations call is `Eq` and `Clone`, and always before they change
//! anything. What must be dropped or woken afterwards, they leave in the [`Outbox`].

// The parts, and what they are built from.
mod keys;
mod meter;
mod outbox;
mod phase;
mod ready;
mod runs;
mod store;
mod tickets;
mod timers;

// The rules, and the one place that carries them out.
mod rules;
mod transition;

// The operations.
mod add;
mod breaker;
mod close;
mod compact;
mod control;
mod finish;
mod linger;
mod start;
mod time;
mod view;

use std::time::Duration;

pub(crate) use self::add::{Place, Refusal};
pub(crate) use self::close::Stage;
pub(crate) use self::finish::{Failed, Judgement};
pub(crate) use self::keys::GroupId;
use self::keys::Keys;
use self::meter::Meter;
pub use self::meter::Stats;
#[cfg(feature = "prometheus")]
pub(crate) use self::meter::{BATCH_BUCKETS, Histogram, TIME_BUCKETS};
pub(crate) use self::meter::{Incident, Reading};
pub(crate) use self::outbox::Cleanup;
use self::outbox::Outbox;
use self::ready::Ready;
pub(crate) use self::ready::{GateChange, GroupChange, Label, Linger, StoredLabel};
pub use self::ready::{GroupLimits, GroupStats};
pub(crate) use self::rules::{AddRequest, Ending, OutcomeKind};
pub use self::rules::{Added, DelayReason};
pub(crate) use self::runs::RunId;
use self::runs::Runs;
pub(crate) use self::start::Started;
pub(crate) use self::store::Id;
use self::store::Table;
pub use self::tickets::TicketError;
pub(crate) use self::tickets::TicketLatch;
use self::tickets::Tickets;
use self::timers::Timers;
pub(crate) use self::view::Listing;
pub use self::view::{KeyInfo, KeyState};
use crate::time::Rate;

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

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Debounce {
    pub quiet: Duration,
    pub max_wait: Duration,
}

pub(crate) struct State<K> {
    keys: Keys<K>,
    ready: Ready,
    runs: Runs,
    timers: Timers,
    tickets: Tickets,
    meter: Meter,
    outbox: Outbox<K>,
    stage: Stage,
    close_when_idle: bool,
    /// How many pools wait for their checks. The capacity does not apply meanwhile.
    capacity_lifts: usize,
    /// See [`keep_up`](Self::keep_up).
    calls_paid_for: u64,
    settings: Settings,
}

impl<K> State<K> {
    pub fn new(mut settings: Settings) -> Self {
        settings.debounce = settings.debounce.filter(|debounce| !debounce.quiet.is_zero());
        settings.cooldown = settings.cooldown.filter(|gap| !gap.is_zero());
        let max_wait = settings.debounce.unwrap_or_default().max_wait;
        Self {
            keys: Keys::new(settings.has_groups),
            ready: Ready::new(&settings),
            runs: Runs::default(),
            timers: Timers::new(settings.retry_rate, settings.has_groups, max_wait),
            tickets: Tickets::default(),
            meter: Meter::new(settings.time_waits),
            outbox: Outbox::new(),
            stage: Stage::Open,
            close_when_idle: false,
            capacity_lifts: 0,
            calls_paid_for: 0,
            settings,
        }
    }

    /// How many keys are held.
    pub fn len(&self) -> usize {
        self.ready.tally().held as usize
    }

    /// Whether an operation has left anything for the lock's guard.
    pub fn has_outbox(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// A run that has just been interrupted, and whose handler may be asleep.
    pub fn pop_interrupted(&mut self) -> Option<RunId> {
        self.outbox.interrupted.pop()
    }

    pub fn take_cleanup(&mut self) -> Option<Cleanup<K>> {
        self.outbox.take_cleanup()
    }

    /// Takes the keys out of a state that is about to be dropped.
    pub fn take_keys(&mut self) -> impl Iterator<Item = K> {
        std::mem::replace(&mut *self.keys, Table::new()).into_keys()
    }
}
