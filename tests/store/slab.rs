//! The slab against a map.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::store::column::Id;
use crate::store::slab::Slab;
use crate::{grows, sizes};

#[test]
fn records_keep_their_ids_while_pages_come_and_go() {
    let mut rng = Rng::with_seed(1);
    let (mut slab, mut records) = (Slab::<u64>::default(), BTreeMap::new());
    let (mut held, mut free) = (Vec::<Id>::new(), BTreeSet::from_iter(0..20_000));
    for goal in sizes(&mut rng, 10_000) {
        while held.len() != goal {
            if grows(&mut rng, held.len(), goal) {
                let (id, record) = (free.pop_first().unwrap(), rng.u64(..));
                assert_eq!(slab.insert(record), id);
                records.insert(id, record);
                held.push(id);
            } else {
                let id = held.swap_remove(rng.usize(..held.len()));
                assert_eq!(Some(slab.remove(id)), records.remove(&id));
                free.insert(id);
            }
            if let Some(&id) = rng.choice(&held) {
                assert_eq!(slab[id], records[&id]);
                slab[id] = rng.u64(..);
                records.insert(id, slab[id]);
            }
        }
        assert_eq!(slab.iter().count(), records.len());
        assert_eq!(BTreeMap::from_iter(slab.iter().map(|(id, &record)| (id, record))), records);
    }
}
