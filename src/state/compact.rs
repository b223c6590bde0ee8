//! Taking a key out of the table, and the one place that gives other keys new ids.

use super::State;
use super::phase::Phase;
use super::store::{ByKey, Id};

impl<K> State<K> {
    /// Drops the entry of a key that is not held. Other keys may have new ids afterwards.
    #[inline(always)]
    pub(super) fn forget(&mut self, id: Id) {
        let key = self.keys.remove(id);
        self.outbox.drop_key(key);
        if self.keys.needs_compacting() {
            self.compact_a_little();
        }
    }

    /// Gives memory back after a burst, by moving the keys that are left to the lowest ids.
    #[cold]
    fn compact_a_little(&mut self) {
        for (from, to) in self.keys.compact() {
            self.columns().into_iter().for_each(|columns| columns.renumber(from, to));
            let phase = self.keys.phase(to);
            match phase {
                Phase::Ready => self.ready.relink(from, self.keys.key_ref(to)),
                Phase::Running(_) => self.runs.relink(to),
                Phase::NotHeld | Phase::Delayed | Phase::Fixed => {}
            }
            if phase.is_held() {
                self.tickets.relink(from, self.keys.key_ref(to));
            }
        }
        let end = self.keys.end();
        self.columns().into_iter().for_each(|columns| columns.truncate(end));
    }

    fn columns(&mut self) -> [&mut dyn ByKey; 5] {
        let Self { keys, ready, runs, timers, meter, .. } = self;
        [keys.columns(), ready.columns(), runs.columns(), timers.columns(), meter.columns()]
    }
}
