//! Faults in the iterator that `add_all` reads, and in the keys that come from it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use requeue::{AddError, AddOptions, Queue};

use crate::group::grouped;
use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, fault, scenario};

const PLACES: [u32; 3] = [0, 1, 300];

/// Checks that `add_all` passes the panic on, and that the queue has exactly the first `added` keys.
fn assert_stops_at(added: u32, scene: &Scene, queue: &Queue<Key>, keys: impl Iterator<Item = Key>) {
    let panic = catch_unwind(AssertUnwindSafe(|| queue.add_all(keys))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&INJECTED));
    let taken = std::iter::from_fn(|| queue.try_take().ok()).map(|task| {
        let id = task.key().id;
        task.done();
        id
    });
    let mut taken: Vec<_> = scene.unarmed(|| taken.collect());
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..added));
}

#[test]
fn the_keys_before_a_panic_of_the_iterator_are_added() {
    for place in PLACES {
        scenario(move |scene| {
            let keys = (0..).map(|id| if id == place { fault() } else { scene.key(id) });
            assert_stops_at(place, scene, &grouped(scene, scene.builder()).0, keys);
        });
    }
}

#[test]
fn the_keys_before_one_whose_hash_or_group_panics_are_added() {
    for (site, place) in [Site::Hash, Site::GroupHash].map(|s| PLACES.map(|p| (s, p))).concat() {
        scenario(move |scene| {
            let (queue, _) = grouped(scene, scene.builder());
            scene.panic_at(site, move |call| call == place as usize);
            assert_stops_at(place, scene, &queue, (0..400).map(|id| scene.key(id)));
        });
    }
}

#[test]
fn the_keys_before_one_whose_eq_panics_under_the_lock_are_added() {
    // Each odd key has the hash of the key before it, and each but the first of ten has its group.
    for site in [Site::Eq, Site::GroupEq] {
        scenario(move |scene| {
            let (queue, _) = grouped(scene, scene.builder());
            scene.panic_at(site, |_| true);
            assert_stops_at(1, scene, &queue, (0..20).map(|id| scene.key(id)));
        });
    }
}

#[test]
fn the_iterator_may_call_the_queue() {
    scenario(|scene| {
        let queue = scene.queue(0);
        let keys = (0..300).map(|id| {
            scene.add(&queue, 1000 + id);
            scene.key(id)
        });
        assert_eq!(queue.add_all(keys).unwrap(), 300);
        assert_eq!(scene.account_for_held(&queue).len(), 600);
    });
}

#[test]
fn an_iterator_that_closes_the_queue_gets_that_key_back_and_keeps_the_rest() {
    for place in PLACES {
        scenario(move |scene| {
            let queue = scene.queue(0);
            let mut keys = (0..).map(|id| {
                if id == place {
                    queue.close();
                }
                scene.key(id)
            });
            let refusal = queue.add_all(keys.by_ref());
            let Err(AddError::Closed(refused)) = refusal else { panic!("it was closed") };
            assert_eq!(scene.account_for_held(&queue), Vec::from_iter(0..place));
            assert_eq!((refused.id, keys.next().unwrap().id), (place, place + 1));
        });
    }
}

#[test]
fn an_iterator_that_would_panic_after_a_refusal_is_not_asked() {
    scenario(|scene| {
        let queue = scene.builder().capacity(2).build().unwrap();
        let keys = (0..).map(|id| if id == 3 { fault() } else { scene.key(id) });
        let options = AddOptions::new().wait_for_room(Duration::ZERO);
        let refusal = queue.add_all_with(keys, options);
        assert!(matches!(refusal, Err(AddError::Full(key)) if key.id == 2));
        assert_eq!(scene.account_for_held(&queue), [0, 1]);
    });
}

#[test]
fn merged_keys_whose_drop_panics_do_not_stop_add_all() {
    scenario(|scene| {
        let queue = scene.queue(0);
        scene.panic_at(Site::Drop, |_| true);
        assert_eq!(queue.add_all((0..300).map(|id| scene.key(id % 3))).unwrap(), 3);
        assert_eq!(scene.strikes(), 297);
    });
}
