//! Handing keys out, alone or in batches.

use requeue::TakeError;

use super::periodic::Periodic;
use super::{Reference, Run};
use crate::reach::Rule;
use crate::script::{GroupName, Key};
use crate::view::Handout;

impl Reference {
    /// Hands out up to `most` keys, for one token of the run rate.
    pub fn take(&mut self, most: usize, per_group: bool) -> Result<Vec<Handout>, TakeError> {
        if self.is_exhausted() {
            return Err(TakeError::Closed);
        }
        let now = self.now;
        let lacks_token = self.run_bucket.as_ref().is_some_and(|bucket| bucket.token_at(now) > now);
        let waits_for_probe = !self.has_groups() && self.groups[0].breaker.probe_end() > now;
        if lacks_token || self.is_paused() || waits_for_probe {
            return Err(TakeError::Empty);
        }
        let is_oldest_first = self.is_turn_of_oldest();
        let first = self.next_key().ok_or(TakeError::Empty)?;
        let (group, mut next, mut batch) = (self.group_of(first), Some(first), Vec::new());
        let mut room = most;
        while let Some(key) = next {
            room = room.min(self.held[&key].mark.unwrap_or(usize::MAX));
            if batch.len() >= room {
                self.reached.note_if(room < most, Rule::MarkLimitsBatch);
                break;
            }
            batch.push(self.hand_out(key, batch.len(), batch.is_empty() || !per_group));
            next = if per_group { self.next_of(group, is_oldest_first) } else { self.next_key() };
        }
        self.handouts += 1;
        if let Some(bucket) = &mut self.run_bucket {
            bucket.spend(now);
        }
        Ok(batch)
    }

    /// Starts a run at this place of the hand-out that is being made.
    pub(super) fn hand_out(&mut self, key: Key, place: usize, counts: bool) -> Handout {
        let (number, started, stage) = ((self.handouts, place), self.now, self.stage);
        let value = self.hand_out_value(key);
        let held = self.held_mut(key);
        let priority = held.priority.take().expect("a ready key was asked for");
        let handout = Handout { key, value, retries: held.retries, priority };
        held.ready_since = None;
        held.run = Some(Run {
            handout,
            number,
            started,
            stage,
            counts,
            priority,
            asked: Periodic::default(),
            told: None,
            rerun_due: false,
            rerun_flushed: false,
            removed: false,
            disowned: false,
            interrupted: false,
            added_again: false,
            rescheduled: None,
        });
        // All the calls that halving takes are one run.
        self.totals.started += u64::from(self.held[&key].mark.is_none());
        self.served += u64::from(counts);
        if counts {
            self.begin_probe(key);
        }
        self.start_in_group(key, counts);
        self.tickets.run_began(key);
        handout
    }

    fn is_turn_of_oldest(&self) -> bool {
        self.settings.serve_oldest_every.is_some_and(|n| (self.served + 1) % u64::from(n) == 0)
    }

    fn next_key(&self) -> Option<Key> {
        let is_due = |group| self.can_start(group) && !self.lingers(group);
        if self.is_turn_of_oldest() {
            return self.startable().find(|&key| is_due(self.group_of(key)));
        }
        self.next_of(self.group_of(self.ready.next_in_turn(is_due)?), false)
    }

    fn next_of(&self, group: GroupName, is_oldest_first: bool) -> Option<Key> {
        if is_oldest_first {
            self.ready.oldest_first().iter().copied().find(|&key| self.group_of(key) == group)
        } else if self.groups[group as usize].breaker.streak > 0 {
            self.ready.oldest_head(group)
        } else {
            self.ready.next_in_turn(|other| other == group)
        }
    }
}
