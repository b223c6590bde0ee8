//! The choice of ids, against a plain set of the free ones.

use std::collections::BTreeSet;

use crate::store::column::Id;
use crate::store::ids::{Ids, WORD};

struct Pair {
    ids: Ids,
    /// The free ids below `end`. All from there on are free too.
    free: BTreeSet<Id>,
    end: Id,
}

impl Pair {
    fn with_ids_in_use(end: Id) -> Self {
        let mut pair = Self { ids: Ids::default(), free: BTreeSet::new(), end: 0 };
        (0..end).for_each(|_| pair.take());
        pair
    }

    fn take(&mut self) {
        let lowest = self.free.pop_first().unwrap_or(self.end);
        self.end = self.end.max(lowest + 1);
        assert_eq!(self.ids.take_lowest(), lowest);
    }

    fn give_back(&mut self, id: Id) {
        if id < self.end && self.free.insert(id) {
            let first = id - id % WORD as Id;
            let word = first..self.end.min(first + WORD as Id);
            let in_use = word.filter(|id| !self.free.contains(id)).map(|id| 1 << (id - first));
            assert_eq!(self.ids.give_back(id), in_use.sum::<u64>());
        }
    }

    /// Lowers the end as far as it goes, the way a compaction does.
    fn shrink(&mut self) {
        while self.end > 0 && self.free.contains(&(self.end - 1)) {
            let end = self.ids.lower_end(self.end);
            assert!(end < self.end && (end..self.end).all(|id| self.free.remove(&id)));
            self.ids.truncate(end);
            self.end = end;
        }
    }
}

#[test]
fn the_lowest_free_id_is_taken_at_every_size() {
    let mut rng = fastrand::Rng::with_seed(1);
    // At each power of 64, a word of one more level of bits fills.
    for size in [1, 2, 3].map(|level| WORD.pow(level) as Id) {
        let mut pair = Pair::with_ids_in_use(size);
        for _ in 0..300 {
            (0..rng.u32(..40)).for_each(|_| pair.give_back(rng.u32(..size + 100)));
            let from = size - rng.u32(..size.min(200));
            if rng.bool() {
                (from..pair.end).for_each(|id| pair.give_back(id));
                pair.shrink();
            }
            (0..rng.u32(..300)).for_each(|_| pair.take());
        }
        (0..pair.end).rev().for_each(|id| pair.give_back(id));
        pair.shrink();
        assert_eq!(pair.end, 0);
        (0..=size).for_each(|_| pair.take());
    }
}
