//! The table of keys against a hash map.

use std::collections::HashMap;

use fastrand::Rng;

use crate::store::column::Id;
use crate::store::table::{Entry, Table};
use crate::{grows, sizes};

/// Two keys share each hash.
fn hash(key: u32) -> u32 {
    (key / 2).wrapping_mul(0x9e37_79b9)
}

#[test]
fn every_key_is_found_under_its_latest_id_and_compacting_leaves_few_gaps() {
    let mut rng = Rng::with_seed(1);
    let (mut table, mut ids) = (Table::<u32, u32>::new(), HashMap::<u32, Id>::new());
    let (mut held, mut next, mut moves) = (Vec::new(), 0, 0);
    for goal in sizes(&mut rng, 12_000) {
        while held.len() != goal {
            if grows(&mut rng, held.len(), goal) {
                next += 1;
                ids.insert(next, table.insert(Entry { key: next, hash: hash(next), phase: !next }));
                held.push(next);
            } else {
                let key = held.swap_remove(rng.usize(..held.len()));
                assert_eq!(table.remove(ids.remove(&key).unwrap()), key);
                assert_eq!(table.find(hash(key), &key), None);
                for (from, to) in table.compact() {
                    assert!(to < from);
                    assert_eq!(ids.insert(table[to].key, to), Some(from));
                    moves += 1;
                }
            }
            assert_eq!(table.len(), held.len());
        }
        assert!(table.end() as usize <= 2048.max(16 * (held.len() + 1)));
        for (key, &id) in &ids {
            assert_eq!((table.find(hash(*key), key), table[id].phase), (Some(id), !key));
            assert!(id < table.end());
        }
        assert_eq!(HashMap::from_iter(table.iter().map(|(id, entry)| (entry.key, id))), ids);
    }
    assert!(moves > 100, "only {moves} keys moved");

    (0..10).for_each(|key| _ = table.insert(Entry { key, hash: hash(key), phase: 0 }));
    assert!(table.into_keys().eq(0..10));
}
