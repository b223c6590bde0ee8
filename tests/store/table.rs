//! The table of keys against a hash map.

use std::collections::HashMap;
use std::ops::Range;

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
                ids.insert(
                    next,
                    table.insert(Entry { key: next, hash: hash(next), status: !next }),
                );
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
            assert_eq!((table.find(hash(*key), key), table[id].status), (Some(id), !key));
            assert!(id < table.end());
        }
        assert_eq!(HashMap::from_iter(table.iter().map(|(id, entry)| (entry.key, id))), ids);
    }
    assert!(moves > 100, "only {moves} keys moved");

    (0..10).for_each(|key| _ = table.insert(Entry { key, hash: hash(key), status: 0 }));
    assert!(table.into_keys().eq(0..10));
}

fn insert_each(table: &mut Table<u32, ()>, keys: Range<u32>) {
    keys.for_each(|key| _ = table.insert(Entry { key, hash: hash(key), status: () }));
}

/// Fills a table, and removes its lowest ids until it needs compacting or is empty.
fn thinned(keys: u32) -> Table<u32, ()> {
    let mut table = Table::new();
    insert_each(&mut table, 0..keys);
    for id in 0..keys {
        if !table.needs_compacting() {
            table.remove(id);
        }
    }
    table
}

#[test]
fn compacting_begins_below_a_sixteenth_and_never_in_a_small_table() {
    assert_eq!([2048, 2049, 4096].map(|keys| thinned(keys).len()), [0, 127, 255]);
}

#[test]
fn a_compaction_ends_when_new_keys_have_filled_the_gaps() {
    let mut table = thinned(4096);
    assert!(!table.compact().is_empty());
    let (end, gaps) = (table.end(), table.end() - table.len() as Id);
    insert_each(&mut table, 5000..5000 + gaps);
    assert_eq!((table.compact(), table.end(), table.needs_compacting()), (vec![], end, false));
}
