//! Which run answers a ticket, and when none can.

use std::sync::Arc;

use super::phase::{NextRun, Phase};
use super::store::Id;
use super::{Answer, GroupId, Stage, State, TicketLatch, Verdict};
use crate::failure::Failure;
use crate::signal::Latch;

/// The unanswered tickets of one key. There is at least one.
#[derive(Default)]
pub(super) struct Tickets {
    /// Those that wait for a run to begin. They will all get the same answer.
    waiting: Vec<TicketLatch>,
    /// Those that the run in progress will answer, unless it has to be repeated.
    running: Vec<TicketLatch>,
    /// Why that run is being given up.
    failure: Option<Arc<Failure>>,
}

impl<K> State<K> {
    /// A ticket for a key that has just been added.
    pub fn track(&mut self, id: Id) -> TicketLatch {
        let waiting = &mut self.tickets.entry(id).or_default().waiting;
        if waiting.is_empty() {
            waiting.reserve_exact(1);
            waiting.push(Arc::new(Latch::new()));
        }
        let ticket = Arc::clone(&waiting[0]);
        self.close_tickets_of(id);
        ticket
    }

    pub(super) fn give_tickets_to_run(&mut self, id: Id) {
        if let Some(tickets) = self.tickets.get_mut(&id) {
            debug_assert!(tickets.running.is_empty());
            tickets.running = std::mem::take(&mut tickets.waiting);
        }
    }

    pub(super) fn keep_failure_for_tickets(&mut self, id: Id, failure: &Arc<Failure>) {
        if let Some(tickets) = self.tickets.get_mut(&id).filter(|t| !t.running.is_empty()) {
            tickets.failure = Some(Arc::clone(failure));
        }
    }

    pub(super) fn tell_tickets_of_verdict(&mut self, id: Id, verdict: Verdict, is_removed: bool) {
        let Some(tickets) = self.tickets.get_mut(&id) else { return };
        let answer = match verdict {
            Verdict::Done | Verdict::Requeue(_) => Answer::Succeeded,
            Verdict::GiveUp { .. } => Answer::GaveUp(tickets.failure.take()),
            _ if is_removed => Answer::Removed,
            _ => return tickets.wait_for_another_run(),
        };
        self.outbox.answer(&mut tickets.running, &answer);
        self.forget_tickets_if_answered(id);
    }

    /// The run in progress can still answer its own tickets.
    pub(super) fn tell_tickets_of_removal(&mut self, id: Id) {
        self.answer_waiting(id, &Answer::Removed);
    }

    /// Answers a key's waiting tickets if the queue is closed and no run of the key can begin.
    pub(super) fn close_tickets_of(&mut self, id: Id) {
        if self.is_closed() && !self.runs_in_drain(id) {
            self.answer_waiting(id, &Answer::Closed);
        }
    }

    pub(super) fn close_all_tickets(&mut self) {
        if self.is_closed() {
            let ids: Vec<Id> = self.tickets.keys().copied().collect();
            ids.into_iter().for_each(|id| self.close_tickets_of(id));
        }
    }

    /// For a group that has been paused. After a close, that is for good. This visits the keys that
    /// have tickets or those of the group, whichever are fewer.
    pub(super) fn close_tickets_of_group(&mut self, group: GroupId) {
        if self.tickets.len() <= self.groups[group].keys as usize {
            self.close_all_tickets();
        } else if self.is_closed() {
            let running = self.runs.iter().map(|(_, run)| run.id);
            let due = self.ready.keys_in(&self.groups[group].lanes).chain(running);
            let ids: Vec<Id> = due.filter(|id| self.tickets.contains_key(id)).collect();
            ids.into_iter().for_each(|id| self.close_tickets_of(id));
        }
    }

    fn runs_in_drain(&self, id: Id) -> bool {
        let is_paused = self.group_of(id).is_some_and(|group| self.groups[group].is_paused);
        matches!(self.keys[id].phase, Phase::Ready | Phase::Running(NextRun::Due))
            && !(is_paused || self.is_paused() || self.stage == Stage::Halted)
    }

    fn answer_waiting(&mut self, id: Id, answer: &Answer) {
        if let Some(tickets) = self.tickets.get_mut(&id) {
            self.outbox.answer(&mut tickets.waiting, answer);
            self.forget_tickets_if_answered(id);
        }
    }

    fn forget_tickets_if_answered(&mut self, id: Id) {
        let tickets = &self.tickets[&id];
        if tickets.waiting.is_empty() && tickets.running.is_empty() {
            self.tickets.remove(&id);
        }
    }
}

impl Tickets {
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
