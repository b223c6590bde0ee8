//! The list of keys that a pool gave up, and what a pool's end makes of it.

use super::Reference;
use crate::reach::Rule;
use crate::script::{Key, Purpose};
use crate::view::{Loss, Summary};

#[derive(Default)]
pub struct FailedKeys {
    oldest_first: Vec<Loss>,
    has_overflowed: bool,
    /// A task's holder knows why it gave up, so that key is not listed.
    pub has_task_given_up: bool,
}

impl Reference {
    pub fn take_failed(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.failed.oldest_first)
    }

    /// What `run` returns once the pool has ended. `None` stands for `KeysFailed`.
    pub fn summary(&mut self) -> Option<Summary> {
        let failed = self.failed.oldest_first.clone();
        let have_keys_failed = !failed.is_empty() || self.failed.has_overflowed;
        let is_feed_cut_off = self.pool.is_some_and(|(pool, _)| pool.purpose == Purpose::Feed);
        let is_complete = self.held.is_empty()
            && !(have_keys_failed || self.failed.has_task_given_up || is_feed_cut_off);
        let fails_aloud = self.has_finished && have_keys_failed;
        self.reached.note_if(fails_aloud, Rule::JobFailsAloud);
        let (unfinished, stats) = (self.snapshot(), self.stats());
        (!fails_aloud).then_some(Summary { unfinished, failed, stats, is_complete })
    }

    pub(super) fn list_as_failed(&mut self, loss: Loss) {
        self.failed.oldest_first.push(loss);
        if self.failed.oldest_first.len() > self.settings.keep_failed.unwrap_or(10_000) {
            self.failed.oldest_first.remove(0);
            self.failed.has_overflowed = true;
            self.reached.note(Rule::FailedListOverflows);
        }
    }

    /// Under `merge_with`, a new key does not stand in for the value that failed.
    pub(super) fn take_off_failed_list(&mut self, key: Key) {
        let list = &mut self.failed.oldest_first;
        let place = list.iter().position(|loss| loss.key == key);
        if let Some(place) = place.filter(|_| !self.settings.merges) {
            list.remove(place);
            self.reached.note(Rule::AddTakesKeyOffFailedList);
        }
    }
}
