//! The heap against a sorted set.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::grows;
use crate::store::by_key::ByKey;
use crate::store::column::Id;
use crate::store::heap::{Deadline, Heap};

const IDS: Id = 30_000;

#[test]
fn the_heap_gives_the_earliest_deadline_as_they_are_set_moved_and_removed() {
    let mut rng = Rng::with_seed(1);
    let (mut heap, mut serial) = (Heap::default(), 0);
    let (mut by_id, mut sorted) = (BTreeMap::<Id, (u64, u64)>::new(), BTreeSet::new());
    for goal in [3, 0, 20_000, 16_000, 17_000, 200, 1000, 0] {
        while by_id.len() != goal {
            let is_growing = grows(&mut rng, by_id.len(), goal);
            let id = match sorted.first() {
                Some(&(_, first)) if !is_growing && rng.bool() => first,
                _ if is_growing => rng.u32(..IDS),
                _ => by_id.range(rng.u32(..IDS)..).next().map_or(0, |(&id, _)| id),
            };
            let old = by_id.remove(&id).inspect(|&order| assert!(sorted.remove(&(order, id))));
            let to = rng.u32(..IDS);
            let new = if is_growing {
                serial += 1;
                // Few times, so that serials break ties.
                let at = rng.u64(..200);
                heap.set(Deadline { at, serial, id });
                Some((id, (at, serial)))
            } else if rng.u8(..4) == 0 && to != id && !by_id.contains_key(&to) {
                heap.renumber(id, to);
                old.map(|order| (to, order))
            } else {
                heap.remove(id);
                None
            };
            by_id.extend(new);
            sorted.extend(new.map(|(id, order)| (order, id)));

            assert_eq!(
                heap.first().map(|first| (first.order(), first.id)),
                sorted.first().copied()
            );
            assert_eq!(heap.len(), sorted.len());
            for id in [id, to] {
                let found = heap.get(id).map(|found| (found.id, found.order()));
                assert_eq!(found, by_id.get(&id).map(|&order| (id, order)));
            }
        }
        heap.truncate(by_id.last_key_value().map_or(0, |(last, _)| last + 1));
    }
}
