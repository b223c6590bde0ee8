//! The sparse column against a map.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use crate::store::by_key::ByKey;
use crate::store::column::Id;
use crate::store::sparse::Sparse;
use crate::{grows, sizes};

const IDS: Id = 20_000;

#[test]
fn values_stay_with_their_ids_as_they_are_set_taken_and_renumbered() {
    let mut rng = Rng::with_seed(1);
    let (mut sparse, mut values) = (Sparse::<u64>::default(), BTreeMap::new());
    for goal in sizes(&mut rng, 3000) {
        while values.len() != goal {
            let (any, value) = (rng.u32(..IDS), rng.u64(..));
            let held = values.range(any..).chain(&values).next().map_or(any, |(&id, _)| id);
            match (grows(&mut rng, values.len(), goal), rng.bool()) {
                (true, true) => {
                    sparse.set(any, value);
                    values.insert(any, value);
                }
                (true, false) => assert_eq!(
                    sparse.get_or_insert_with(any, || value),
                    values.entry(any).or_insert(value)
                ),
                (false, _) => assert_eq!(sparse.take(held), values.remove(&held)),
            }
            assert_eq!(sparse.get_mut(held), values.get_mut(&held));
            sparse.get_mut(held).into_iter().chain(values.get_mut(&held)).for_each(|v| *v ^= 1);

            let free = rng.u32(..IDS);
            if !values.contains_key(&free) {
                assert_eq!(sparse.take(free), None);
                sparse.renumber(held, free);
                let moved = values.remove(&held);
                values.extend(moved.map(|value| (free, value)));
            }
        }
        sparse.truncate(values.last_key_value().map_or(0, |(id, _)| id + 1));
        (0..IDS).for_each(|id| assert_eq!(sparse.get(id), values.get(&id)));
    }
}

#[test]
fn a_value_is_dropped_when_it_is_replaced_or_taken_or_goes_with_the_column() {
    let (mut sparse, value) = (Sparse::default(), Rc::new(()));
    let copies = || Rc::strong_count(&value) - 1;
    [7, 7, 900].into_iter().for_each(|id| sparse.set(id, Rc::clone(&value)));
    assert_eq!(copies(), 2);
    sparse.take(7);
    assert_eq!(copies(), 1);
    drop(sparse);
    assert_eq!(copies(), 0);
}
