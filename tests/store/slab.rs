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
            let any = rng.u32(..12_000) >> rng.u8(..8);
            assert_eq!(slab.get(any), records.get(&any));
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

#[test]
fn get_finds_the_few_records_that_outlast_their_page_and_no_others() {
    let mut slab = Slab::default();
    assert_eq!(slab.get(0), None);
    (0..5000).for_each(|record: Id| assert_eq!(slab.insert(record), record));
    let stays = |id: &Id| id % 500 == 0 && *id < 5000;
    (0..5000).filter(|id| !stays(id)).for_each(|id| assert_eq!(slab.remove(id), id));
    for id in (0..6000).chain([Id::MAX]) {
        assert_eq!(slab.get(id), Some(&id).filter(|id| stays(id)));
    }
}
