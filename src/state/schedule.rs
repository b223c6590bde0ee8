//! Requests for a key to become ready later.
//!
//! A key can have one request of each of three kinds, and each kind has its own heap. Whichever
//! comes due first settles the others.

use std::time::Duration;

use super::Id;
use super::heap::{Deadline, Heap};
use crate::time::{Bucket, Rate, Time};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Debounce {
    pub quiet: Duration,
    pub max_wait: Duration,
}

/// Why a request has to wait for the retry rate.
#[derive(Clone, Copy, PartialEq)]
enum Paced {
    Retry,
    Add,
}

/// The request that comes due next.
pub(super) struct Due {
    pub id: Id,
    pub at: Time,
    ticket: u64,
    paced: Option<Paced>,
}

impl Due {
    fn of<T>(deadline: &Deadline<T>) -> Self {
        Self { id: deadline.id, at: deadline.at, ticket: deadline.ticket, paced: None }
    }

    pub fn is_retry(&self) -> bool {
        self.paced == Some(Paced::Retry)
    }
}

pub(super) struct Schedule {
    timers: Heap<()>,
    /// With the latest moment to which each deadline may be pushed back.
    debounced: Heap<Time>,
    paced: Heap<Paced>,
    bucket: Option<Bucket>,
    tickets: u64,
    /// Set by every change, for the owner to clear.
    pub changed: bool,
}

impl Schedule {
    pub fn new(retry_rate: Option<Rate>) -> Self {
        Self {
            timers: Heap::new(),
            debounced: Heap::new(),
            paced: Heap::new(),
            bucket: retry_rate.map(Bucket::new),
            tickets: 0,
            changed: false,
        }
    }

    /// Of two timers, the earlier holds.
    pub fn set_timer(&mut self, id: Id, at: Time) {
        if self.timers.get(id).is_none_or(|old| at < old.at) {
            let deadline = self.deadline(id, at, ());
            self.timers.set(deadline);
        }
    }

    /// Each add pushes the deadline back, up to the limit that the first one set.
    pub fn set_debounce(&mut self, id: Id, now: Time, debounce: Debounce) {
        let old = self.debounced.get(id);
        let limit = old.map_or(now + debounce.max_wait, |old| old.detail);
        let at = limit.min(now + debounce.quiet);
        if old.is_none_or(|old| at != old.at) {
            let deadline = self.deadline(id, at, limit);
            self.debounced.set(deadline);
        }
    }

    /// Of two rate-limited adds the earlier holds, but neither overtakes a retry.
    pub fn set_rate_limited(&mut self, id: Id, at: Time) {
        if self.paced.get(id).is_none_or(|old| old.detail == Paced::Add && at < old.at) {
            let deadline = self.deadline(id, at, Paced::Add);
            self.paced.set(deadline);
        }
    }

    /// A retry replaces a rate-limited add.
    pub fn set_retry(&mut self, id: Id, at: Time) {
        let deadline = self.deadline(id, at, Paced::Retry);
        self.paced.set(deadline);
    }

    /// Forgets all of a key's requests.
    pub fn cancel(&mut self, id: Id) {
        self.timers.remove(id);
        self.debounced.remove(id);
        self.paced.remove(id);
        self.changed = true;
    }

    /// The deadline and ticket of a key's soonest request, whatever the retry rate.
    pub fn soonest(&self, id: Id) -> Option<(Time, u64)> {
        let timer = self.timers.get(id).map(Deadline::order);
        let debounced = self.debounced.get(id).map(Deadline::order);
        let paced = self.paced.get(id).map(Deadline::order);
        [timer, debounced, paced].into_iter().flatten().min()
    }

    pub fn next_at(&self) -> Time {
        self.next().map_or(Time::NEVER, |due| due.at)
    }

    fn next(&self) -> Option<Due> {
        let timer = self.timers.first().map(Due::of);
        let debounced = self.debounced.first().map(Due::of);
        let paced = self.paced.first().map(|first| {
            let token = self.bucket.as_ref().map_or(Time::ZERO, Bucket::next_token);
            Due { at: first.at.max(token), paced: Some(first.detail), ..Due::of(first) }
        });
        [timer, debounced, paced].into_iter().flatten().min_by_key(|due| (due.at, due.ticket))
    }

    /// Returns the next request if it is due by `now`, having spent its token. The caller goes on
    /// to [`cancel`](Self::cancel) its key's requests.
    pub fn fire(&mut self, now: Time) -> Option<Due> {
        let due = self.next().filter(|due| due.at <= now)?;
        if let (Some(_), Some(bucket), Some(first)) =
            (due.paced, &mut self.bucket, self.paced.first())
        {
            // Spent as of the deadline and not of `now`, so that looking late loses no tokens.
            bucket.spend(first.at);
        }
        Some(due)
    }

    pub fn first_debounced(&self) -> Option<Id> {
        self.debounced.first().map(|deadline| deadline.id)
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        self.timers.renumber(from, to);
        self.debounced.renumber(from, to);
        self.paced.renumber(from, to);
    }

    pub fn shrink(&mut self, len: usize) {
        self.timers.shrink(len);
        self.debounced.shrink(len);
        self.paced.shrink(len);
    }

    fn deadline<T>(&mut self, id: Id, at: Time, detail: T) -> Deadline<T> {
        self.changed = true;
        self.tickets += 1;
        Deadline { at, ticket: self.tickets, id, detail }
    }
}
