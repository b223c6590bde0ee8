//! Requests for a run that are not yet due.

use super::Nanos;
use super::pacing::Bucket;
use crate::script::{Key, Pace};

/// A key has at most one request of each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Timer,
    Debounce,
    RateLimited,
    Retry,
    Postponement,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub key: Key,
    pub kind: Kind,
    pub deadline: Nanos,
    /// When the first of the requests merged into this one was made.
    pub first_made: Nanos,
}

impl Request {
    fn is_paced(&self) -> bool {
        matches!(self.kind, Kind::RateLimited | Kind::Retry)
    }
}

pub struct Requests {
    /// In the order in which their deadlines were set, which breaks every tie.
    waiting: Vec<Request>,
    bucket: Option<Bucket>,
}

impl Requests {
    pub fn new(retry_rate: Option<Pace>) -> Self {
        Self { waiting: Vec::new(), bucket: retry_rate.map(Bucket::new) }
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
    }

    pub fn cancel_all(&mut self, key: Key) {
        self.waiting.retain(|request| request.key != key);
    }

    /// Takes the request that comes due first, if it does by `now`, and spends its token.
    pub fn pop_due(&mut self, now: Nanos) -> Option<Request> {
        let (moment, place) = self.next_due()?;
        if moment > now {
            return None;
        }
        let request = self.waiting.remove(place);
        if let Some(bucket) = self.bucket.as_mut().filter(|_| request.is_paced()) {
            bucket.spend(request.deadline);
        }
        Some(request)
    }

    /// When the next request comes due, and its place in the list.
    fn next_due(&self) -> Option<(Nanos, usize)> {
        let first = |paced: bool| {
            let places = self.waiting.iter().enumerate();
            places
                .filter(|(_, request)| request.is_paced() == paced)
                .map(|(place, request)| (request.deadline, place))
                .min()
        };
        let paced = first(true).map(|(deadline, place)| match &self.bucket {
            Some(bucket) => (bucket.token_at(deadline), place),
            None => (deadline, place),
        });
        first(false).into_iter().chain(paced).min()
    }
}
