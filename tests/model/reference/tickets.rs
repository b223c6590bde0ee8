//! Which run answers a ticket.

use super::Reference;
use crate::script::Key;
use crate::view::Answer;

#[derive(Clone, Copy, PartialEq)]
enum State {
    WaitsForRun,
    /// A run that began after its add is in progress.
    WaitsForVerdict,
    Answered(Answer),
}

/// Every ticket that was ever given out. Its number is its place here.
#[derive(Default)]
pub struct Tickets(Vec<(Key, State)>);

impl Tickets {
    pub fn run_began(&mut self, key: Key) {
        self.change(key, State::WaitsForRun, State::WaitsForVerdict);
    }

    /// With no answer, the run has to be repeated.
    pub fn run_ended(&mut self, key: Key, answer: Option<Answer>) {
        self.change(
            key,
            State::WaitsForVerdict,
            answer.map_or(State::WaitsForRun, State::Answered),
        );
    }

    pub fn key_removed(&mut self, key: Key) {
        self.change(key, State::WaitsForRun, State::Answered(Answer::Removed));
    }

    fn change(&mut self, key: Key, from: State, to: State) {
        self.0.iter_mut().filter(|ticket| **ticket == (key, from)).for_each(|ticket| ticket.1 = to);
    }
}

impl Reference {
    /// Gives out a ticket for a key that has just been added, and returns its number.
    pub fn track(&mut self, key: Key) -> usize {
        self.tickets.0.push((key, State::WaitsForRun));
        self.tickets.0.len() - 1
    }

    /// Gives out a ticket for the work that a key has, if any.
    pub fn track_held(&mut self, key: Key) -> Option<usize> {
        let state = match &self.held.get(&key)?.run {
            Some(run) if run.removed => return None,
            Some(run) if !run.added_again && !run.rerun_due => State::WaitsForVerdict,
            _ => State::WaitsForRun,
        };
        self.tickets.0.push((key, state));
        self.settle();
        Some(self.tickets.0.len() - 1)
    }

    pub fn answer(&self, ticket: usize) -> Option<Answer> {
        match self.tickets.0[ticket].1 {
            State::Answered(answer) => Some(answer),
            _ => None,
        }
    }

    /// On a closed queue, answers the tickets that wait for a run which cannot come.
    pub(super) fn close_tickets(&mut self) {
        for ticket in 0..self.tickets.0.len() {
            let (key, state) = self.tickets.0[ticket];
            if state == State::WaitsForRun && !self.may_still_run(key) {
                self.tickets.0[ticket].1 = State::Answered(Answer::Closed);
            }
        }
    }
}
