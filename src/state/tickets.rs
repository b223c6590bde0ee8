//! Which run answers a ticket.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::key::{GroupId, KeyRef};
use super::runs::OutcomeKind;
use super::store::Id;
use crate::failure::{Failure, TicketError};
use crate::signal::Latch;

pub(crate) type TicketLatch = Arc<Latch<Result<(), TicketError>>>;

/// The unanswered tickets of one key. There is at least one.
#[derive(Default)]
struct OfKey {
    /// Those that wait for a run to begin. They will all get the same answer.
    waiting: Vec<TicketLatch>,
    /// Those that the run in progress will answer, unless it has to be repeated.
    running: Vec<TicketLatch>,
}

/// A ticket's answer is set at once, so that whoever sees its cause in the queue also sees the answer.
/// The ticket then goes to `wake`, for its waiters to be woken after the unlock.
#[derive(Default)]
pub(super) struct Tickets {
    /// By group first, so that the tickets of one group are found without a look at the others.
    by_key: BTreeMap<(Option<GroupId>, Id), OfKey>,
}

impl Tickets {
    /// The keys that have tickets: those of one group, or else all.
    pub fn keys(&self, group: Option<GroupId>) -> Vec<Id> {
        let last = (group.or(Some(GroupId::MAX)), Id::MAX);
        self.by_key.range((group, 0)..=last).map(|(&(_, id), _)| id).collect()
    }

    /// A ticket for the key's next run.
    pub fn for_next_run(&mut self, key: KeyRef) -> TicketLatch {
        share(&mut self.by_key.entry((key.group, key.id)).or_default().waiting)
    }

    /// A ticket for the run that the key has now.
    pub fn for_current_run(&mut self, key: KeyRef) -> TicketLatch {
        share(&mut self.by_key.entry((key.group, key.id)).or_default().running)
    }

    #[inline]
    pub fn run_began(&mut self, key: KeyRef) {
        if let Some(tickets) = self.of(key) {
            debug_assert!(tickets.running.is_empty());
            tickets.running = std::mem::take(&mut tickets.waiting);
        }
    }

    /// `failure` is why a pool gave the key up.
    #[inline]
    pub fn run_ended(
        &mut self,
        key: KeyRef,
        outcome: OutcomeKind,
        failure: Option<&Arc<Failure>>,
        wake: impl FnMut(TicketLatch),
    ) {
        let Some(tickets) = self.of(key) else { return };
        let result = match outcome {
            OutcomeKind::Succeeded => Ok(()),
            OutcomeKind::Removed => Err(TicketError::Removed),
            _ if outcome.is_given_up() => Err(TicketError::GaveUp(failure.cloned())),
            _ => return tickets.wait_for_another_run(),
        };
        answer(&mut tickets.running, &result, wake);
        self.forget_if_answered(key);
    }

    /// Answers the tickets that wait for the key's next run. The run in progress keeps its own.
    pub fn refuse_waiting(
        &mut self,
        key: KeyRef,
        error: TicketError,
        wake: impl FnMut(TicketLatch),
    ) {
        if let Some(tickets) = self.of(key) {
            answer(&mut tickets.waiting, &Err(error), wake);
            self.forget_if_answered(key);
        }
    }

    pub fn relink(&mut self, old_id: Id, key: KeyRef) {
        if let Some(tickets) = self.by_key.remove(&(key.group, old_id)) {
            self.by_key.insert((key.group, key.id), tickets);
        }
    }

    #[inline]
    fn of(&mut self, key: KeyRef) -> Option<&mut OfKey> {
        if self.by_key.is_empty() { None } else { self.by_key.get_mut(&(key.group, key.id)) }
    }

    fn forget_if_answered(&mut self, key: KeyRef) {
        if self.of(key).is_some_and(|left| left.waiting.is_empty() && left.running.is_empty()) {
            self.by_key.remove(&(key.group, key.id));
        }
    }
}

impl OfKey {
    fn wait_for_another_run(&mut self) {
        // A key that keeps failing could gather a ticket in each run. So those that nobody holds are
        // dropped whenever the list would have to grow.
        if self.running.len() == self.running.capacity() && !self.waiting.is_empty() {
            self.running.retain(|ticket| Arc::strong_count(ticket) > 1);
        }
        self.running.append(&mut self.waiting);
        self.waiting = std::mem::take(&mut self.running);
    }
}

/// All the tickets of one list get the same answer, so a new one can share the first one's latch.
fn share(tickets: &mut Vec<TicketLatch>) -> TicketLatch {
    if tickets.is_empty() {
        tickets.reserve_exact(1);
        tickets.push(Arc::new(Latch::new()));
    }
    Arc::clone(&tickets[0])
}

fn answer(
    tickets: &mut Vec<TicketLatch>,
    result: &Result<(), TicketError>,
    wake: impl FnMut(TicketLatch),
) {
    tickets.iter().for_each(|ticket| ticket.set(result.clone()));
    std::mem::take(tickets).into_iter().for_each(wake);
}
