//! Faults in the key that a routine could not add, and that its queue keeps for the report.

use std::sync::Once;

use requeue::{BoxError, Queue, ThreadPool};

use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, scenario};

/// Runs a routine that is refused key 7, and returns the keys of the report.
fn unfinished(scene: &Scene, queue: &Queue<Key>) -> Vec<u32> {
    let pool = ThreadPool::builder(queue).workers(1).routine("reader", |_| {
        queue.close();
        queue.add(scene.key(7)).map(drop).map_err(BoxError::from)
    });
    let report = pool.run(scene.handler()).unwrap();
    scene.unarmed(|| report.unfinished.into_iter().map(|info| info.key.id).collect())
}

#[test]
fn the_key_in_the_error_serves_if_the_first_clone_panics() {
    scenario(|scene| {
        scene.panic_at(Site::Clone, |call| call == 0);
        assert_eq!(unfinished(scene, &scene.queue(0)), [7]);
        assert!(scene.logged(&format!("the clone of a refused key panicked: {INJECTED}")));
    });
}

#[test]
fn a_key_that_cannot_be_kept_is_logged_and_the_pool_still_ends() {
    // The first hash is that of the add itself.
    for (site, from) in [(Site::Clone, 0), (Site::Hash, 1)] {
        scenario(move |scene| {
            scene.panic_at(site, move |call| call >= from);
            assert_eq!(unfinished(scene, &scene.queue(0)), [0; 0]);
            assert!(scene.logged(&format!("keeping a refused key panicked: {INJECTED}")));
        });
    }
}

#[test]
fn the_key_is_kept_though_every_drop_panics() {
    scenario(|scene| {
        scene.panic_at(Site::Drop, |_| true);
        assert_eq!(unfinished(scene, &scene.queue(0)), [7]);
        assert!(scene.logged(INJECTED));
    });
}

#[test]
fn the_clone_is_made_outside_the_lock() {
    scenario(|scene| {
        let queue = scene.queue(0);
        let (handle, once) = (queue.clone(), Once::new());
        scene.at(Site::Clone, move || once.call_once(|| handle.close_now()));
        assert_eq!(unfinished(scene, &queue), [7]);
        assert!(scene.strikes() > 0);
    });
}
