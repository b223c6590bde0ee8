//! Which value a run sees, and where each value ends up.

use super::Reference;
use super::judging::Fate;
use crate::reach::Rule;
use crate::script::{Key, Source, Value};

/// Without `merge_with`, a key has only `shown`, which is its newest value.
#[derive(Default)]
pub struct Values {
    /// What a run sees if nothing new has been added.
    shown: Value,
    /// What is new to the run in progress.
    in_run: Option<Value>,
    /// What is left for the next run.
    unseen: Option<Value>,
}

/// The sums of the values under `merge_with`.
#[derive(Default)]
pub struct Ledger {
    accepted: u64,
    stored: u64,
    failed: u64,
    removed: u64,
}

impl Reference {
    /// Panics unless each value that was accepted is in exactly one place.
    pub fn assert_values_add_up(&self) {
        let open = self.held.values().flat_map(|held| [held.values.in_run, held.values.unseen]);
        let Ledger { accepted, stored, failed, removed } = self.ledger;
        assert_eq!(stored + failed + removed + open.map(sum).sum::<u64>(), accepted);
    }

    /// All that a restart would have to do for the key.
    pub(super) fn whole_value(&self, key: Key) -> Value {
        let held = &self.held[&key];
        let is_disowned = held.run.as_ref().is_some_and(|run| run.disowned);
        let own = held.values.in_run.filter(|_| !is_disowned);
        merged(own, held.values.unseen).unwrap_or(held.values.shown)
    }

    pub(super) fn add_value(&mut self, key: Key, value: Value, source: Source, is_new_key: bool) {
        let merges = self.settings.merges;
        self.ledger.accepted += if merges { value.sum } else { 0 };
        let values = &mut self.held_mut(key).values;
        match source {
            Source::Saved if merges => values.unseen = merged(Some(value), values.unseen),
            _ if merges => values.unseen = merged(values.unseen, Some(value)),
            Source::Saved | Source::Borrowed if !is_new_key => {}
            _ => values.shown = value,
        }
    }

    pub(super) fn remove_value(&mut self, key: Key) {
        self.ledger.removed += sum(self.held_mut(key).values.unseen.take());
    }

    pub(super) fn hand_out_value(&mut self, key: Key) -> Value {
        let values = &mut self.held_mut(key).values;
        values.in_run = values.unseen.take();
        let is_repeated = values.in_run.is_none();
        values.shown = values.in_run.unwrap_or(values.shown);
        self.reached.note_if(self.settings.merges && is_repeated, Rule::ValueShownAgain);
        self.held[&key].values.shown
    }

    /// Call this while the key still has its run.
    pub(super) fn settle_value(&mut self, key: Key, fate: Fate) {
        let own = self.held_mut(key).values.in_run.take();
        match fate {
            Fate::Succeeded => self.ledger.stored += sum(own),
            Fate::GivenUp => self.ledger.failed += sum(own),
            _ if self.run_of(key).disowned => self.ledger.removed += sum(own),
            _ => {
                let newer = self.held[&key].values.unseen;
                self.reached.note_if(own.and(newer).is_some(), Rule::ValuesJoinAfterFailure);
                self.held_mut(key).values.unseen = merged(own, newer);
            }
        }
    }
}

fn merged(older: Option<Value>, newer: Option<Value>) -> Option<Value> {
    newer.or(older).map(|last| Value { sum: sum(older) + sum(newer), newest: last.newest })
}

fn sum(value: Option<Value>) -> u64 {
    value.map_or(0, |value| value.sum)
}
