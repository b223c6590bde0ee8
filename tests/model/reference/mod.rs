//! The queue's rules, written to be read: plain lists and scans, and no code from the library.

mod observe;
mod pacing;
mod ready;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::{AddError, Added, Stats, TakeError};

use self::pacing::{Bucket, backoff};
use self::ready::Ready;
pub use self::requests::Kind;
use self::requests::{Request, Requests};
use crate::script::{Key, Options, Settings, Verdict};
use crate::view::Handout;

type Nanos = u128;

/// A held key is running if it has a `Run`, ready if it is in `Ready`, and otherwise delayed.
#[derive(Default)]
struct Held {
    retries: u32,
    /// The priority of the next run, if one has been asked for.
    priority: Option<i32>,
}

struct Run {
    handout: Handout,
    started: Nanos,
    rerun_due: bool,
    removed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    Draining,
    Halted,
}

pub struct Reference {
    settings: Settings,
    phase: Phase,
    now: Nanos,
    held: BTreeMap<Key, Held>,
    ready: Ready,
    requests: Requests,
    /// In the order in which they started.
    runs: Vec<Run>,
    run_bucket: Option<Bucket>,
    totals: Stats,
}

impl Reference {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            phase: Phase::Open,
            now: 0,
            held: BTreeMap::new(),
            ready: Ready::new(settings.groups.unwrap_or(1)),
            requests: Requests::new(settings.retry_rate, settings.groups.unwrap_or(1)),
            runs: Vec::new(),
            run_bucket: settings.run_rate.map(Bucket::new),
            totals: Stats::default(),
        }
    }

    pub fn add(&mut self, key: Key, options: Options) -> Result<Added, AddError<Key>> {
        if self.is_closed() {
            return Err(AddError::Closed(key));
        }
        let full = self.held.len() >= self.settings.capacity.unwrap_or(usize::MAX);
        if full && !self.held.contains_key(&key) && !options.ignore_capacity {
            return Err(AddError::Full(key));
        }
        let merged = self.is_due(key) || self.requests.any_for(key);

        let held = self.held.entry(key).or_default();
        held.retries = held.retries.max(options.retries);
        if let Some(run) = self.run_mut(key) {
            run.removed = false;
        }
        self.raise(key, options.priority);
        if options.reschedule {
            self.requests.cancel_all(key);
            if options.rate_limited || options.after > Some(Duration::ZERO) {
                self.unready(key);
            }
        }
        self.request_by_add(key, options);
        self.fire_due();

        if merged {
            self.totals.merged += 1;
            Ok(Added::Merged)
        } else {
            self.totals.added += 1;
            Ok(Added::New)
        }
    }

    pub fn remove(&mut self, key: Key) -> bool {
        let Some(held) = self.held.get_mut(&key) else {
            return false;
        };
        held.priority = None;
        self.requests.cancel_all(key);
        self.unready(key);
        match self.run_mut(key) {
            Some(run) => run.removed = true,
            None => _ = self.held.remove(&key),
        }
        self.totals.removed += 1;
        true
    }

    pub fn take(&mut self) -> Result<Handout, TakeError> {
        if self.is_exhausted() {
            return Err(TakeError::Closed);
        }
        let key = match self.settings.serve_oldest_every {
            Some(n) if (self.totals.started + 1) % u64::from(n) == 0 => {
                self.ready.oldest_first().first().copied()
            }
            _ => self.ready.next_in_turn(),
        };
        let key = key.ok_or(TakeError::Empty)?;
        if let Some(bucket) = &mut self.run_bucket {
            if bucket.token_at(self.now) > self.now {
                return Err(TakeError::Empty);
            }
            bucket.spend(self.now);
        }

        self.ready.hand_out(key);
        let held = self.held_mut(key);
        let handout = Handout {
            key,
            retries: held.retries,
            priority: held.priority.take().expect("a ready key was asked for"),
        };
        self.runs.push(Run { handout, started: self.now, rerun_due: false, removed: false });
        self.totals.started += 1;
        Ok(handout)
    }

    pub fn end(&mut self, key: Key, verdict: Verdict) {
        let place = self.runs.iter().position(|run| run.handout.key == key);
        let run = self.runs.remove(place.expect("the key is running"));
        let backoff = backoff(self.settings.backoff, run.handout.retries);
        let again = match verdict {
            Verdict::Done | Verdict::GiveUp => None,
            Verdict::RequeueAfter(delay) => Some((Kind::Timer, delay)),
            Verdict::Retry | Verdict::Dropped => Some((Kind::Retry, backoff)),
            Verdict::RetryAfter(delay) => Some((Kind::Retry, delay)),
            Verdict::Postpone(delay) => Some((Kind::Postponement, delay)),
        };
        *match verdict {
            Verdict::Done | Verdict::RequeueAfter(_) => &mut self.totals.succeeded,
            Verdict::GiveUp => &mut self.totals.given_up,
            _ if run.removed => &mut self.totals.cancelled,
            Verdict::Postpone(_) => &mut self.totals.postponed,
            _ => &mut self.totals.retried,
        } += 1;
        if let Verdict::Done | Verdict::RequeueAfter(_) | Verdict::GiveUp = verdict {
            self.held_mut(key).retries = 0;
        }

        if run.rerun_due {
            self.make_due(key);
        }
        if let Some((kind, delay)) = again.filter(|_| !run.removed) {
            self.ask_again(run.handout, kind, delay);
        }
        if !self.is_due(key) && !self.requests.any_for(key) {
            self.held.remove(&key);
        }
        self.fire_due();
    }

    pub fn advance(&mut self, by: Duration) {
        self.now += by.as_nanos();
        self.fire_due();
    }

    pub fn close(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Draining;
            for request in self.requests.soonest_first() {
                if request.kind == Kind::Debounce {
                    self.make_due(request.key);
                }
            }
        }
    }

    pub fn close_now(&mut self) {
        self.phase = Phase::Halted;
    }

    fn request_by_add(&mut self, key: Key, options: Options) {
        if options.rate_limited {
            let backoff = backoff(self.settings.backoff, self.held[&key].retries);
            let delay = backoff.max(options.after.unwrap_or_default());
            self.request(key, Kind::RateLimited, delay);
        } else if let Some(delay) = options.after {
            self.request(key, Kind::Timer, delay);
        } else if let Some((quiet, _)) = self.settings.debounce {
            self.request(key, Kind::Debounce, quiet);
        } else {
            self.request(key, Kind::Timer, Duration::ZERO);
        }
    }

    /// Files the request that a verdict makes.
    fn ask_again(&mut self, run: Handout, kind: Kind, delay: Duration) {
        if kind == Kind::Postponement {
            self.requests.cancel_all(run.key);
            self.unready(run.key);
        }
        if kind == Kind::Retry {
            self.requests.cancel(run.key, Kind::RateLimited);
        }
        self.raise(run.key, run.priority);
        self.request(run.key, kind, delay);
    }

    /// Merges a request into those that the key has.
    fn request(&mut self, key: Key, kind: Kind, delay: Duration) {
        let has = |kind| self.requests.find(key, kind).is_some();
        let absorbed = has(Kind::Postponement) || (kind == Kind::RateLimited && has(Kind::Retry));
        if absorbed || self.is_due(key) {
            return;
        }
        let old = self.requests.find(key, kind);
        let first_made = old.map_or(self.now, |old| old.first_made);
        let latest = match (kind, self.settings.debounce) {
            (Kind::Debounce, Some((_, max_wait))) => first_made + max_wait.as_nanos(),
            _ => old.map_or(Nanos::MAX, |old| old.deadline),
        };
        self.requests.set(Request {
            key,
            kind,
            deadline: latest.min(self.now + delay.as_nanos()),
            first_made,
            wants_token: None,
        });
    }

    fn fire_due(&mut self) {
        if self.is_closed() {
            return;
        }
        while self.requests.next_moment().is_some_and(|moment| moment <= self.now) {
            let Some(request) = self.requests.step() else { continue };
            if request.kind == Kind::Retry {
                let held = self.held_mut(request.key);
                held.retries = held.retries.saturating_add(1);
            }
            self.make_due(request.key);
        }
    }

    /// Makes the key ready, or its re-run due. That settles all its requests.
    fn make_due(&mut self, key: Key) {
        self.requests.cancel_all(key);
        match self.run_mut(key) {
            Some(run) => run.rerun_due = true,
            None => self.ready.push(key, self.next_priority(key)),
        }
    }

    fn unready(&mut self, key: Key) {
        match self.run_mut(key) {
            Some(run) => run.rerun_due = false,
            None => self.ready.remove(key),
        }
    }

    fn raise(&mut self, key: Key, priority: i32) {
        if self.held[&key].priority < Some(priority) {
            self.held_mut(key).priority = Some(priority);
            if self.ready.contains(key) {
                self.ready.raise(key, priority);
            }
        }
    }

    fn held_mut(&mut self, key: Key) -> &mut Held {
        self.held.get_mut(&key).expect("the key is held")
    }

    fn run_mut(&mut self, key: Key) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.handout.key == key)
    }
}
