//! The hash index against a list of its ids.

use std::cell::Cell;

use fastrand::Rng;

use crate::store::column::Id;
use crate::store::index::HashIndex;
use crate::{grows, sizes};

#[test]
fn every_id_is_found_as_tables_split_and_merge() {
    let mut rng = Rng::with_seed(1);
    let (mut index, mut held) = (HashIndex::default(), Vec::<Id>::new());
    // No id is used twice, and each has its hash here.
    let mut hashes = Vec::<u32>::new();
    let finds = |index: &HashIndex, hashes: &[u32], id: Id| {
        index.find(hashes[id as usize], |other| other == id).is_some()
    };
    for goal in sizes(&mut rng, 12_000) {
        while held.len() != goal {
            let new = hashes.len() as Id;
            if grows(&mut rng, held.len(), goal) {
                // Some hashes are equal.
                let repeated = hashes.last().copied().filter(|_| rng.u8(..10) == 0);
                hashes.push(repeated.unwrap_or(rng.u32(..)));
                index.insert(hashes[new as usize], new, |id| hashes[id as usize]);
                held.push(new);
            } else {
                let old = held.swap_remove(rng.usize(..held.len()));
                let hash = hashes[old as usize];
                if rng.u8(..10) == 0 {
                    hashes.push(hash);
                    index.renumber(hash, old, new);
                    held.push(new);
                } else {
                    index.remove(hash, old, |id| hashes[id as usize]);
                }
                assert!(!finds(&index, &hashes, old));
            }
            assert_eq!(index.len(), held.len());
        }
        assert!(held.iter().all(|&id| finds(&index, &hashes, id)));
    }
}

#[test]
fn an_index_that_hovers_at_any_size_does_not_keep_splitting_and_merging() {
    const IDS: Id = 8000;
    let (mut index, rehashed) = (HashIndex::default(), Cell::new(0));
    let hash = |id: Id| id.wrapping_mul(0x9e37_79b9);
    let hash_of = |id| {
        rehashed.set(rehashed.get() + 1);
        hash(id)
    };
    for id in 0..IDS {
        index.insert(hash(id), id, hash_of);
        index.remove(hash(id), id, hash_of);
        index.insert(hash(id), id, hash_of);
        assert!(rehashed.get() < 3 * IDS, "at {id} ids");
    }
}
