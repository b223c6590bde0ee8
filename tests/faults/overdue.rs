//! Faults on the way to the warning about a run that outlasts its `run_timeout`.

use std::time::Duration;

use requeue::{Queue, ThreadPool};

use crate::key::Key;
use crate::scene::{Scene, Site, scenario};
use crate::watchdog::until;

/// Runs keys 0 and 1. Each hangs until the warning has named it with these words.
fn hang_until_named(scene: &Scene, queue: &Queue<Key>, names: [&str; 2]) {
    let handler = scene.handler_after(|key, _| {
        until(|| scene.logged(&format!("{} has outlasted", names[key.id as usize])));
        Ok(())
    });
    let pool = ThreadPool::builder(queue).workers(1).run_timeout(Duration::from_millis(1));
    assert_eq!(pool.until_idle().run(handler).unwrap().stats.succeeded, 2);
    assert!(scene.strikes() > 0);
}

#[test]
fn the_warning_comes_though_the_keys_clone_panics_and_so_does_the_next() {
    scenario(|scene| {
        // The first clone is the worker's.
        scene.panic_at(Site::Clone, |call| call == 1);
        hang_until_named(scene, &scene.queue(2), ["(a key that cannot be cloned)", "key 1"]);
    });
}

#[test]
fn the_warning_comes_though_the_keys_debug_panics() {
    scenario(|scene| {
        scene.panic_at(Site::Debug, |_| true);
        hang_until_named(scene, &scene.queue(2), ["(unprintable)"; 2]);
    });
}

#[test]
fn the_next_warning_comes_though_every_drop_or_log_line_panics() {
    for site in [Site::Drop, Site::Logger] {
        scenario(move |scene| {
            scene.panic_at(site, |_| true);
            hang_until_named(scene, &scene.queue(2), ["key 0", "key 1"]);
        });
    }
}

#[test]
fn the_keys_debug_and_drop_and_the_logger_may_call_the_queue() {
    for site in [Site::Debug, Site::Drop, Site::Logger] {
        scenario(move |scene| {
            let queue = scene.queue(2);
            let handle = queue.clone();
            scene.at(site, move || _ = handle.stats());
            hang_until_named(scene, &queue, ["key 0", "key 1"]);
        });
    }
}
