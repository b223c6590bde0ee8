//! Requests for a run that are not yet due.

use std::collections::BTreeSet;

use super::Nanos;
use super::pacing::Bucket;
use crate::script::{GroupName, Key, Pace};

/// A key has at most one request of each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Timer,
    Debounce,
    RateLimited,
    Retry,
    Postponement,
    /// The key has come due, and waits out the rest of its gap.
    Cooldown,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub key: Key,
    pub kind: Kind,
    pub deadline: Nanos,
    /// When the first of the requests merged into this one was made.
    pub first_made: Nanos,
    /// Since when it has waited for a token of the retry rate, once its backoff is over.
    pub wants_token: Option<Nanos>,
}

/// What happens to a request next. Of two at the same moment, the first one here goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    JoinsTurns,
    ComesDue,
}

pub struct Requests {
    /// In the order in which their deadlines were set, which breaks every tie.
    waiting: Vec<Request>,
    bucket: Option<Bucket>,
    groups: u32,
    /// The groups with a request that waits for a token, in the order of their turns.
    turns: Vec<GroupName>,
    paused: BTreeSet<GroupName>,
}

impl Requests {
    pub fn new(retry_rate: Option<Pace>, groups: u32) -> Self {
        Self {
            waiting: Vec::new(),
            bucket: retry_rate.map(Bucket::new),
            groups,
            turns: Vec::new(),
            paused: BTreeSet::new(),
        }
    }

    pub fn any_for(&self, key: Key) -> bool {
        self.waiting.iter().any(|request| request.key == key)
    }

    pub fn find(&self, key: Key, kind: Kind) -> Option<Request> {
        let mut waiting = self.waiting.iter().copied();
        waiting.find(|request| request.key == key && request.kind == kind)
    }

    pub fn soonest_first(&self) -> Vec<Request> {
        let mut requests = self.waiting.clone();
        requests.sort_by_key(|request| request.deadline);
        requests
    }

    /// Replaces the key's request of this kind, unless the deadline stays the same.
    pub fn set(&mut self, request: Request) {
        let old = self.find(request.key, request.kind);
        if old.is_none_or(|old| old.deadline != request.deadline) {
            self.cancel(request.key, request.kind);
            self.waiting.push(request);
        }
    }

    pub fn cancel(&mut self, key: Key, kind: Kind) {
        self.waiting.retain(|request| request.key != key || request.kind != kind);
        self.leave_turns_if_done(key % self.groups);
    }

    pub fn cancel_all(&mut self, key: Key) {
        self.waiting.retain(|request| request.key != key);
        self.leave_turns_if_done(key % self.groups);
    }

    pub fn pause(&mut self, group: GroupName) {
        self.paused.insert(group);
    }

    /// The group gets no token from the time of its pause. The rules do not say where it is in
    /// the turns afterwards; the queue puts it at the back.
    pub fn resume(&mut self, group: GroupName, now: Nanos) {
        self.paused.remove(&group);
        if self.turns.contains(&group) {
            self.go_to_back(group);
        }
        for request in self.waiting.iter_mut().filter(|r| r.key % self.groups == group) {
            request.wants_token = request.wants_token.map(|_| now);
        }
    }

    /// When something next happens to a request.
    pub fn next_moment(&self) -> Option<Nanos> {
        self.next_event().map(|(moment, ..)| moment)
    }

    /// Lets the next thing happen, and returns the request if that makes it due.
    pub fn step(&mut self) -> Option<Request> {
        let (moment, event, place) = self.next_event()?;
        let request = self.waiting[place];
        let group = request.key % self.groups;
        if event == Event::JoinsTurns {
            self.waiting[place].wants_token = Some(moment);
            if !self.turns.contains(&group) {
                self.turns.push(group);
            }
            return None;
        }
        if let (Some(bucket), Some(since)) = (&mut self.bucket, request.wants_token) {
            bucket.spend(since);
            self.go_to_back(group);
        }
        self.cancel(request.key, request.kind);
        Some(request)
    }

    /// The next event, with its moment and its request's place in the list.
    fn next_event(&self) -> Option<(Nanos, Event, usize)> {
        let places = self.waiting.iter().enumerate();
        let timed = places.filter(|(_, request)| request.wants_token.is_none());
        let timed = timed.map(|(place, request)| match request.kind {
            Kind::RateLimited | Kind::Retry if self.bucket.is_some() => {
                (request.deadline, Event::JoinsTurns, place)
            }
            _ => (request.deadline, Event::ComesDue, place),
        });
        timed.chain(self.next_token()).min()
    }

    /// The next token goes to the group whose turn it is, and there to the earliest deadline.
    fn next_token(&self) -> Option<(Nanos, Event, usize)> {
        let group = *self.turns.iter().find(|group| !self.paused.contains(group))?;
        let (place, request) = self.wanting_tokens(group).min_by_key(|(_, r)| r.deadline)?;
        Some((self.bucket.as_ref()?.token_at(request.wants_token?), Event::ComesDue, place))
    }

    fn wanting_tokens(&self, group: GroupName) -> impl Iterator<Item = (usize, &Request)> {
        let places = self.waiting.iter().enumerate();
        places.filter(move |(_, r)| r.wants_token.is_some() && r.key % self.groups == group)
    }

    fn go_to_back(&mut self, group: GroupName) {
        self.turns.retain(|&other| other != group);
        self.turns.push(group);
    }

    fn leave_turns_if_done(&mut self, group: GroupName) {
        if self.turns.contains(&group) && self.wanting_tokens(group).next().is_none() {
            self.turns.retain(|&other| other != group);
        }
    }
}
