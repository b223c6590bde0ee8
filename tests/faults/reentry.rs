//! A key's `Drop` and a logger that call back into the queue, which must not hold its lock then.

use std::sync::Once;
use std::time::Duration;

use requeue::{Queue, ThreadPool};

use crate::key::Key;
use crate::scene::{Scene, Site, scenario};
use crate::tour::{CALLS, Manual, tour_pool};

/// At each call of `site`, takes the queue's lock in several ways that leave it as it was.
fn call_back_at(site: Site, scene: &Scene, queue: &Queue<Key>) {
    let (stage, queue) = (scene.clone(), queue.clone());
    scene.at(site, move || {
        queue.remove(&stage.key(1000));
        let _ = queue.wait_idle_timeout(Duration::ZERO);
        let _ = (queue.stats(), queue.snapshot());
    });
}

fn queue_can_be_called_from(site: Site) {
    scenario(move |scene| {
        let mut manual = Manual::new(scene);
        call_back_at(site, scene, &manual.queue);
        CALLS.iter().for_each(|call| call(&mut manual));
        assert!(scene.strikes() > 0);
    });
    scenario(move |scene| {
        let queue = scene.queue(0);
        call_back_at(site, scene, &queue);
        tour_pool(scene, &queue);
        assert!(scene.strikes() > 0);
    });
}

#[test]
fn a_keys_drop_may_call_the_queue() {
    queue_can_be_called_from(Site::Drop);
}

#[test]
fn the_logger_may_call_the_queue() {
    queue_can_be_called_from(Site::Logger);
}

#[test]
fn a_key_added_from_a_drop_or_from_the_logger_runs() {
    for site in [Site::Drop, Site::Logger] {
        scenario(move |scene| {
            let queue = scene.queue(1);
            let (stage, handle, once) = (scene.clone(), queue.clone(), Once::new());
            scene.at(site, move || once.call_once(|| stage.add(&handle, 1)));
            drop(queue.take());
            for _ in 0..2 {
                let task = queue.take().unwrap();
                scene.account_for(task.key());
                task.done();
            }
            assert_eq!(queue.wait_idle(), Ok(()));
        });
    }
}

#[test]
fn a_keys_drop_or_the_logger_may_close_the_queue() {
    for site in [Site::Drop, Site::Logger] {
        scenario(move |scene| {
            let queue = scene.queue(3);
            let handle = queue.clone();
            scene.at(site, move || handle.close_now());
            let pool = ThreadPool::builder(&queue).workers(2);
            let report = pool.run(scene.handler()).unwrap();
            for info in &report.unfinished {
                scene.account_for(&info.key);
            }
        });
    }
}
