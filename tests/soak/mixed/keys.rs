//! An account of each key's interruptions, tickets and last run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use requeue::{Outcome, Queue, RunContext, TicketError};

use crate::ledger::Key;

const PAGES: usize = 32;

/// Interruptions and removals are made under its lock, so it knows their order among the runs.
#[derive(Default)]
pub struct Keys([Mutex<BTreeMap<Key, Entry>>; PAGES]);

#[derive(Default)]
struct Entry {
    /// Whether it is between the start of its handler and its hook.
    running: bool,
    /// An interruption came since the last hook, or even while it was `running`.
    may_be_interrupted: bool,
    is_interrupted: bool,
    /// Its last run ended after this.
    last_hook: Option<Instant>,
    tickets: Vec<History>,
}

/// What has happened to a key since just before one `add_tracked`.
#[derive(Clone, Default)]
pub struct History(Arc<Mutex<Events>>);

#[derive(Default)]
struct Events {
    add_returned: Option<Instant>,
    /// `Some` during a run that may have begun after the add, with whether that is certain.
    run: Option<bool>,
    succeeded: bool,
    gave_up: bool,
    removed: bool,
    /// Whether a run has ended that had to answer the ticket.
    served: bool,
}

impl Keys {
    /// Notes a run that was handed out after `earliest`, and returns when the key's last hook ran.
    pub fn started(&self, key: Key, earliest: Instant) -> Option<Instant> {
        self.update(key, |entry| {
            entry.running = true;
            entry.tell_tickets(|events| {
                events.run = Some(events.add_returned.is_some_and(|added| added < earliest));
            });
            entry.last_hook
        })
    }

    pub fn ended(&self, key: Key, outcome: &Outcome<'_>) -> Result<(), &'static str> {
        let succeeded = matches!(outcome, Outcome::Succeeded);
        let gave_up = matches!(outcome, Outcome::GaveUp(_));
        self.update(key, |entry| {
            entry.tell_tickets(|events| {
                if let Some(is_certain) = events.run.take() {
                    events.succeeded |= succeeded;
                    events.gave_up |= gave_up;
                    events.served |= is_certain && (succeeded || gave_up);
                }
            });
            (entry.running, entry.is_interrupted) = (false, false);
            entry.last_hook = Some(Instant::now());
            match (std::mem::take(&mut entry.may_be_interrupted), outcome) {
                (false, Outcome::Interrupted(_)) => Err("was excused without an interruption"),
                _ => Ok(()),
            }
        })
    }

    /// Makes a call that must not block, and that returns whether it interrupted for certain.
    pub fn interrupt(&self, key: Key, call: impl FnOnce() -> bool) {
        self.update(key, |entry| entry.interrupted(call()));
    }

    /// Makes a `remove` or a `cancel`.
    pub fn remove(&self, key: Key, is_cancel: bool, call: impl FnOnce() -> bool) -> bool {
        self.update(key, |entry| {
            let was_held = call();
            entry.tell_tickets(|events| events.removed |= was_held);
            if is_cancel && was_held {
                entry.interrupted(true);
            }
            was_held
        })
    }

    /// Compares a handler's `should_stop` with the interruptions that were made.
    pub fn check_stop(&self, key: Key, context: &RunContext<Key>) -> Result<(), &'static str> {
        let must_stop = self.update(key, |entry| entry.is_interrupted);
        let should_stop = context.should_stop();
        let may_stop = self.update(key, |entry| entry.may_be_interrupted);
        if must_stop && !should_stop {
            Err("missed an interruption")
        } else if should_stop && !may_stop && !context.stop_token().is_stopped() {
            Err("got the interruption of another run")
        } else {
            Ok(())
        }
    }

    /// Makes an `add_tracked`.
    pub fn track<T>(&self, key: Key, call: impl FnOnce() -> T) -> (T, History) {
        let history = History::default();
        self.update(key, |entry| entry.tickets.push(history.clone()));
        let result = call();
        history.0.lock().add_returned = Some(Instant::now());
        (result, history)
    }

    /// Whether what has happened to the key justifies this answer to its ticket.
    pub fn justifies(&self, key: Key, history: &History, answer: &Result<(), TicketError>) -> bool {
        // The page is locked first, because a removal answers the ticket before it is noted.
        self.update(key, |_| {
            let events = history.0.lock();
            match answer {
                Ok(()) => events.succeeded,
                Err(TicketError::GaveUp(failure)) => events.gave_up && failure.is_some(),
                Err(TicketError::Removed) => events.removed,
                Err(TicketError::Closed) => !events.served,
                Err(_) => false,
            }
        })
    }

    /// Forgets the keys that the queue does not hold, so that this account's memory stays flat.
    pub fn tidy(&self, queue: &Queue<Key>) {
        for page in &self.0 {
            page.lock().retain(|key, entry| {
                entry.tickets.retain(|history| Arc::strong_count(&history.0) > 1);
                !entry.tickets.is_empty() || queue.info(key).is_some()
            });
        }
    }

    fn update<R>(&self, key: Key, change: impl FnOnce(&mut Entry) -> R) -> R {
        change(self.0[key as usize % PAGES].lock().entry(key).or_default())
    }
}

impl Entry {
    fn interrupted(&mut self, is_certain: bool) {
        self.may_be_interrupted = true;
        self.is_interrupted |= self.running && is_certain;
    }

    fn tell_tickets(&self, tell: impl Fn(&mut Events)) {
        self.tickets.iter().for_each(|history| tell(&mut history.0.lock()));
    }
}
