//! An account of each key's interruptions, tickets and last run.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use requeue::{Outcome, Queue, RunContext, TicketError};

use super::failures::{failure_of, is_lost};
use crate::ledger::{Key, Ledger, is_overdue};

const PAGES: usize = 32;

/// Interruptions and removals are made under its lock, so it knows their order among the runs.
#[derive(Default)]
pub struct Keys([Mutex<BTreeMap<Key, Entry>>; PAGES]);

#[derive(Default)]
struct Entry {
    /// Whether it is between the start of its handler and its hook, or the end of a call that may be halved.
    running: bool,
    /// An interruption came since the last hook, or even while it was `running`.
    may_be_interrupted: bool,
    is_interrupted: bool,
    /// It was removed since the last hook, so its run may not be that of the key that is held.
    may_be_replaced: bool,
    /// Whether a lost connection has failed it since it last succeeded or was given up.
    has_met_a_loss: bool,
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
    /// Whether a handler has added the key. A drain accepts that, after it has refused the ticket.
    added_by_handler: bool,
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

    /// An interruption that comes from here on may be too late for this call, and too early for the next.
    pub fn may_be_halved(&self, key: Key) {
        self.update(key, |entry| (entry.running, entry.is_interrupted) = (false, false));
    }

    pub fn handler_will_add(&self, key: Key) {
        self.update(key, |entry| entry.tell_tickets(|events| events.added_by_handler = true));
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
            let may_be_excused =
                take(&mut entry.may_be_interrupted) | take(&mut entry.may_be_replaced);
            let (is_loss, is_first_loss) =
                (failure_of(outcome).is_some_and(is_lost), !entry.has_met_a_loss);
            entry.has_met_a_loss = (entry.has_met_a_loss || is_loss) && !succeeded && !gave_up;
            if matches!(outcome, Outcome::Interrupted(_)) && !may_be_excused {
                Err("was excused without an interruption")
            } else if gave_up && is_loss && is_first_loss {
                Err("was given up for a lost connection, with no free retry")
            } else {
                Ok(())
            }
        })
    }

    /// Makes a call that must not block, and that returns whether it interrupted for certain.
    pub fn interrupt(&self, key: Key, call: impl FnOnce() -> bool) {
        self.update(key, |entry| entry.interrupted(call()));
    }

    /// Makes a `remove` or a `cancel`.
    pub fn remove(&self, key: Key, is_cancel: bool, call: impl FnOnce() -> bool) {
        self.update(key, |entry| {
            let was_held = call();
            entry.tell_tickets(|events| events.removed |= was_held);
            entry.may_be_replaced |= was_held;
            if is_cancel && was_held {
                entry.interrupted(true);
            }
        });
    }

    /// Compares a handler's `should_stop` with the interruptions that were made.
    pub fn check_stop(
        &self,
        key: Key,
        context: &RunContext<Key>,
        ledger: &Ledger,
    ) -> Result<(), &'static str> {
        let must_stop = self.update(key, |entry| entry.is_interrupted);
        let should_stop = ledger.should_stop(key, context);
        let may_stop = self.update(key, |entry| entry.may_be_interrupted) || is_overdue(context);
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
                Err(TicketError::Closed) => !events.served || events.added_by_handler,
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
