//! The queue's rules, written to be read: plain lists and scans, and no code from the library.
//!
//! This file has the state, and what time and closing do to it.

mod adding;
mod breaker;
mod groups;
mod lingering;
mod observe;
mod pacing;
mod ready;
mod requests;
mod running;
mod tickets;

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::Stats;

use self::groups::Group;
use self::pacing::Bucket;
use self::ready::Ready;
pub use self::requests::Kind;
use self::requests::{Request, Requests};
use self::tickets::Tickets;
use crate::script::{Batching, GroupName, Key, Settings};
use crate::view::Handout;

pub type Nanos = u128;

const FOREVER: Nanos = Nanos::MAX;

/// A held key that is neither running nor ready is delayed.
#[derive(Default)]
struct Held {
    retries: u32,
    /// The priority of the next run, if one has been given.
    priority: Option<i32>,
    ready_since: Option<Nanos>,
    run: Option<Run>,
    /// Whether it was held when the streak of its group began.
    predates_streak: bool,
    /// Whether a flush has ended its lingering: now, or when it is next ready.
    flushed: bool,
}

struct Run {
    handout: Handout,
    /// How many runs started before it.
    number: u64,
    started: Nanos,
    /// False for all but the first key of a `per_group` batch.
    counts: bool,
    /// The least priority of its retry or requeue.
    priority: i32,
    rerun_due: bool,
    removed: bool,
    interrupted: bool,
    cancelled: bool,
    /// Whether the key was added during the run, other than with a delay.
    added_again: bool,
    /// The time that the last `reschedule` during the run asked for.
    rescheduled: Option<Nanos>,
}

pub struct Reference {
    settings: Settings,
    now: Nanos,
    closed_at: Option<Nanos>,
    halted: bool,
    paused_until: Nanos,
    held: BTreeMap<Key, Held>,
    ready: Ready,
    requests: Requests,
    groups: Vec<Group>,
    /// When groups stop waiting for a pause or a token, in the order in which they began to.
    group_timers: Vec<(Nanos, GroupName)>,
    /// When each key's last run ended. That is never forgotten.
    last_ended: BTreeMap<Key, Nanos>,
    tickets: Tickets,
    run_bucket: Option<Bucket>,
    totals: Stats,
    /// How many runs have counted.
    handouts: u64,
    /// The pool, and when it started.
    pool: Option<(Batching, Nanos)>,
}

impl Reference {
    pub fn new(settings: &Settings) -> Self {
        let groups = settings.group_count();
        let limits = settings.group_limits.unwrap_or_default();
        Self {
            settings: settings.clone(),
            now: 0,
            closed_at: None,
            halted: false,
            paused_until: 0,
            held: BTreeMap::new(),
            ready: Ready::new(groups),
            requests: Requests::new(settings.retry_rate, groups),
            groups: (0..groups).map(|_| Group::new(limits)).collect(),
            group_timers: Vec::new(),
            last_ended: BTreeMap::new(),
            tickets: Tickets::default(),
            run_bucket: settings.run_rate.map(Bucket::new),
            totals: Stats::default(),
            handouts: 0,
            pool: None,
        }
    }

    pub fn advance(&mut self, by: Duration) {
        self.run_until(self.now + by.as_nanos());
    }

    pub fn close(&mut self) {
        if !self.is_closed() {
            self.closed_at = Some(self.now);
            self.end_breaker_pauses();
            for request in self.requests.soonest_first() {
                if let Kind::Debounce | Kind::Cooldown = request.kind {
                    self.make_due(request.key);
                }
            }
        }
        self.settle();
    }

    pub fn close_now(&mut self) {
        if !self.is_closed() {
            self.closed_at = Some(self.now);
            self.end_breaker_pauses();
        }
        self.halted = true;
        self.settle();
    }

    /// Ends every step: whatever the step has made due takes effect.
    fn settle(&mut self) {
        self.run_until(self.now);
        if self.is_closed() {
            self.close_tickets();
        }
    }

    /// Moves the time from one event to the next. At equal times, groups come before requests.
    fn run_until(&mut self, end: Nanos) {
        while let Some(moment) = self.next_event().filter(|&moment| moment <= end) {
            self.now = self.now.max(moment);
            // The order of groups whose waits end together is unspecified. In the queue it is the
            // order in which they began to wait.
            if let Some(&(_, group)) = self.group_timers.iter().find(|(at, _)| *at == moment) {
                self.review(group);
            } else if let Some(request) = self.requests.step() {
                self.come_due(request);
            }
        }
        self.now = end;
        self.end_unused_streaks();
    }

    fn next_event(&self) -> Option<Nanos> {
        let request = self.requests.next_moment().filter(|_| !self.is_closed());
        self.group_timers.iter().map(|&(at, _)| at).chain(request).min()
    }

    fn come_due(&mut self, request: Request) {
        if request.kind == Kind::Retry {
            let held = self.held_mut(request.key);
            held.retries = held.retries.saturating_add(1);
        }
        self.make_due(request.key);
    }

    /// Makes the key ready once it has cooled, or its re-run due. That settles all its requests.
    fn make_due(&mut self, key: Key) {
        self.requests.cancel_all(key);
        if let Some(run) = &mut self.held_mut(key).run {
            run.rerun_due = true;
        } else if let Some(end) = self.cools_until(key) {
            self.set_request(key, Kind::Cooldown, end);
        } else {
            self.held_mut(key).ready_since = Some(self.now);
            self.ready.push(key, self.next_priority(key));
            self.review(self.group_of(key));
        }
    }

    fn cools_until(&self, key: Key) -> Option<Nanos> {
        let end = self.settings.cooldown?.as_nanos() + self.last_ended.get(&key)?;
        (end > self.now && !self.is_closed()).then_some(end)
    }

    /// Takes back the key's next run, whether it is due or not.
    fn withdraw(&mut self, key: Key) {
        self.requests.cancel_all(key);
        let held = self.held_mut(key);
        if let Some(run) = &mut held.run {
            run.rerun_due = false;
        } else if held.ready_since.take().is_some() {
            held.flushed = false;
            self.ready.remove(key);
            self.review(self.group_of(key));
        }
    }

    fn set_request(&mut self, key: Key, kind: Kind, deadline: Nanos) {
        self.requests.set(Request { key, kind, deadline, first_made: self.now, wants_token: None });
    }

    fn hold(&mut self, key: Key) {
        self.held.insert(key, Held::default());
        self.edit_group(self.group_of(key), |group| group.keys += 1);
    }

    fn release(&mut self, key: Key) {
        self.held.remove(&key);
        self.edit_group(self.group_of(key), |group| group.keys -= 1);
    }

    fn held_mut(&mut self, key: Key) -> &mut Held {
        self.held.get_mut(&key).expect("the key is held")
    }
}
