//! The queue's rules, written to be read: plain lists and scans, and no code from the library.
//!
//! This file has the state, and what time does to it.

mod adding;
mod breaker;
mod calling;
mod closing;
mod ending;
mod failed;
mod groups;
mod halving;
mod judging;
mod lingering;
mod observe;
mod pacing;
mod periodic;
mod ready;
mod running;
mod tickets;
mod values;
mod wait;
mod waiting;

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::Stats;

use self::calling::Stop;
use self::closing::Stage;
use self::failed::FailedKeys;
use self::groups::Group;
use self::pacing::Bucket;
use self::periodic::Periodic;
use self::ready::Ready;
use self::tickets::Tickets;
use self::values::{Ledger, Values};
use self::wait::{Cost, Hold, Wait};
use self::waiting::{Event, Waiting};
use crate::reach::{Reached, Rule};
use crate::script::{Batching, GroupName, Key, Settings};
use crate::view::Handout;

pub type Nanos = u128;

const FOREVER: Nanos = Nanos::MAX;
const SECOND: Nanos = 1_000_000_000;

/// A held key that is neither running nor ready is delayed.
#[derive(Default)]
struct Held {
    values: Values,
    retries: u32,
    /// The priority of the next run, if one has been given.
    priority: Option<i32>,
    ready_since: Option<Nanos>,
    run: Option<Run>,
    /// What its earlier runs asked for.
    periodic: Periodic,
    /// The mark of halving: the size of the largest batch that it may be in.
    mark: Option<usize>,
    /// Whether its last run ended with work still open: a retry, or a re-run that was due.
    has_open_work: bool,
    /// Whether a flush has ended the lingering of its work.
    flushed: bool,
}

struct Run {
    handout: Handout,
    /// How many hand-outs began before its own, and its place in that.
    number: (u64, usize),
    started: Nanos,
    stage: Stage,
    /// False for all but the first key of a `per_group` batch, and for a key that gets no call.
    counts: bool,
    /// The least priority of its retry or requeue.
    priority: i32,
    asked: Periodic,
    told: Option<Stop>,
    rerun_due: bool,
    rerun_flushed: bool,
    /// Whether the key is removed now, and whether it has been at any time during the run.
    removed: bool,
    disowned: bool,
    interrupted: bool,
    /// Whether the key was added during the run, other than with a delay.
    added_again: bool,
    /// The time that the last `reschedule` during the run asked for.
    rescheduled: Option<Nanos>,
}

pub struct Reference {
    pub reached: Reached,
    settings: Settings,
    now: Nanos,
    stage: Stage,
    /// When delays and pauses stopped running out.
    frozen_at: Option<Nanos>,
    /// Whether a job has come to the end of its work.
    has_finished: bool,
    paused_until: Nanos,
    held: BTreeMap<Key, Held>,
    ready: Ready,
    waiting: Waiting,
    groups: Vec<Group>,
    /// When groups stop waiting for a pause, a token or a probe, in the order in which they began to.
    group_timers: Vec<(Nanos, GroupName)>,
    cooldown_ends: BTreeMap<Key, Nanos>,
    tickets: Tickets,
    failed: FailedKeys,
    /// How many halves in a row have failed: in each group under `per_group`, or else in all.
    failed_halves: BTreeMap<Option<GroupName>, u32>,
    ledger: Ledger,
    run_bucket: Option<Bucket>,
    totals: Stats,
    /// How many hand-outs have begun, and how many runs have counted.
    handouts: u64,
    served: u64,
    /// The pool, and when it started.
    pool: Option<(Batching, Nanos)>,
    /// Why the pool's call as a whole was last told to stop.
    call_told: Option<Stop>,
}

impl Reference {
    pub fn new(settings: &Settings) -> Self {
        let groups = settings.group_count();
        let limits = settings.group_limits.unwrap_or_default();
        Self {
            reached: Reached::default(),
            settings: settings.clone(),
            now: 0,
            stage: Stage::Open,
            frozen_at: None,
            has_finished: false,
            paused_until: 0,
            held: BTreeMap::new(),
            ready: Ready::new(groups),
            waiting: Waiting::new(settings.retry_rate, groups),
            groups: (0..groups).map(|_| Group::new(limits)).collect(),
            group_timers: Vec::new(),
            cooldown_ends: BTreeMap::new(),
            tickets: Tickets::default(),
            failed: FailedKeys::default(),
            failed_halves: BTreeMap::new(),
            ledger: Ledger::default(),
            run_bucket: settings.run_rate.map(Bucket::new),
            totals: Stats::default(),
            handouts: 0,
            served: 0,
            pool: None,
            call_told: None,
        }
    }

    pub fn advance(&mut self, by: Duration) {
        self.run_until(self.now + by.as_nanos());
        self.settle();
    }

    /// Ends every step: whatever the step has made due takes effect.
    fn settle(&mut self) {
        self.run_until(self.now);
        self.go_on_closing();
    }

    /// Moves the time from one event to the next. At equal times, groups come before keys.
    fn run_until(&mut self, end: Nanos) {
        while let Some(moment) = self.next_event().filter(|&moment| moment <= end) {
            self.pass_time_until(moment);
            // The order of groups whose waits end together is unspecified. In the queue it is the
            // order in which they began to wait.
            if let Some(&(_, group)) = self.group_timers.iter().find(|(at, _)| *at == moment) {
                self.review(group);
            } else if let Some((_, event)) = self.next_event_of_a_key() {
                self.happen(event);
            }
        }
        self.pass_time_until(end);
    }

    fn pass_time_until(&mut self, moment: Nanos) {
        self.now = self.now.max(moment);
        self.end_unused_streaks();
    }

    fn next_event(&self) -> Option<Nanos> {
        let of_a_key = self.next_event_of_a_key().map(|(at, _)| at);
        self.group_timers.iter().map(|&(at, _)| at).chain(of_a_key).min()
    }

    fn next_event_of_a_key(&self) -> Option<(Nanos, Event)> {
        self.waiting.next_event(|wait| self.goes_on(wait)).filter(|_| self.frozen_at.is_none())
    }

    fn happen(&mut self, event: Event) {
        let (Event::Alarm(key) | Event::Token(key)) = event;
        let wait = self.waiting.of(key).expect("the key waits");
        match event {
            Event::Alarm(_) if self.waiting.needs_token(&wait, self.now) => {
                return self.waiting.join_line(key, self.now);
            }
            Event::Alarm(_) => {}
            Event::Token(_) => self.waiting.spend_token(key),
        }
        self.reached
            .note_if(self.stage == Stage::Draining && wait.has_failed(), Rule::RetryInDrain);
        if let (Some((Hold::Failure, end)), Some(edit)) = (wait.hold, wait.edit) {
            let is_overtaken = wait.retry.is_some_and(|retry| retry.at > end);
            self.reached.note_if(edit.at < end && is_overtaken, Rule::EditWaitsASecond);
        }
        self.come_due(key, wait);
    }

    /// Gives a key its two times, in place of whatever it had.
    fn set_wait(&mut self, key: Key, wait: Wait) {
        let has_come = if self.frozen_at.is_some() {
            wait.is_last_edit() && wait.edit.is_some_and(|edit| edit.at <= self.now)
        } else {
            self.goes_on(&wait) && wait.alarm().is_some_and(|at| at <= self.now)
        };
        if has_come && !self.waiting.needs_token(&wait, self.now) {
            self.come_due(key, wait);
        } else {
            self.undo_due(key);
            self.waiting.set(key, wait);
        }
    }

    /// Makes the key ready once it has cooled, or its re-run due. That serves all that wanted it.
    fn come_due(&mut self, key: Key, wait: Wait) {
        let (now, cools_until) = (self.now, self.cools_until(key));
        let retry = wait.retry.filter(|_| wait.has_failed());
        let held = self.held_mut(key);
        if retry.is_some_and(|retry| retry.at <= now && retry.cost != Some(Cost::Nothing)) {
            held.retries = held.retries.saturating_add(1);
        }
        match (&mut held.run, cools_until) {
            (Some(run), _) => run.rerun_due = true,
            (None, Some(end)) => {
                // A retry whose delay ends during the cooldown still counts.
                let (retry, hold) = (retry.filter(|r| r.at > now), Some((Hold::Cooldown, end)));
                return self.waiting.set(key, Wait { retry, hold, ..Wait::edited_at(now) });
            }
            (None, None) if held.ready_since.is_none() => self.make_ready(key, Ready::push),
            (None, None) => {}
        }
        self.waiting.cancel(key);
    }

    fn make_ready(&mut self, key: Key, join: fn(&mut Ready, Key, i32)) {
        self.held_mut(key).ready_since = Some(self.now);
        let priority = self.next_priority(key);
        join(&mut self.ready, key, priority);
        self.review(self.group_of(key));
    }

    fn cools_until(&self, key: Key) -> Option<Nanos> {
        let end = *self.cooldown_ends.get(&key)?;
        (end > self.now && self.frozen_at.is_none()).then_some(end)
    }

    /// Takes back the key's next run, if that is due.
    fn undo_due(&mut self, key: Key) {
        let held = self.held_mut(key);
        if let Some(run) = &mut held.run {
            (run.rerun_due, run.rerun_flushed) = (false, false);
        } else if held.ready_since.take().is_some() {
            held.flushed &= held.has_open_work;
            self.ready.remove(key);
            self.review(self.group_of(key));
        }
    }

    fn hold(&mut self, key: Key) {
        self.held.insert(key, Held::default());
        self.edit_group(self.group_of(key), |group| group.keys += 1);
    }

    fn release(&mut self, key: Key) {
        let group = self.group_of(key);
        self.held.remove(&key);
        self.edit_group(group, |group| group.keys -= 1);
        if self.groups[group as usize].keys == 0 {
            self.failed_halves.remove(&Some(group));
        }
    }

    fn held_mut(&mut self, key: Key) -> &mut Held {
        self.held.get_mut(&key).expect("the key is held")
    }

    fn run_of(&self, key: Key) -> &Run {
        self.held[&key].run.as_ref().expect("the key is running")
    }

    fn run_mut(&mut self, key: Key) -> &mut Run {
        self.held_mut(key).run.as_mut().expect("the key is running")
    }
}
