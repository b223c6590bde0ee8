//! Panics in `merge_with`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use requeue::{Failure, KeyInfo, Keyed, ManualClock, PoolErrorKind, Queue, ThreadPool};

use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, scenario};

/// All lists are equal keys. Their items count their copies.
type List = Keyed<(), Vec<Key>>;

fn list(scene: &Scene, id: u32) -> List {
    Keyed::new((), vec![scene.key(id)])
}

fn ids(list: &List) -> Vec<u32> {
    list.value.iter().map(|item| item.id).collect()
}

/// A queue that holds the list of item 0, and whose first merge will panic.
fn lists(scene: &Scene) -> Queue<List> {
    let stage = scene.clone();
    let builder = Queue::builder().name(scene.name()).manual_clock(&ManualClock::new());
    let builder = builder.merge_with(move |older: &mut List, newer| {
        stage.pass(Site::Merge);
        older.value.extend(newer.value);
    });
    let queue = builder.build().unwrap();
    queue.add(list(scene, 0)).unwrap();
    scene.panic_at(Site::Merge, |call| call == 0);
    queue
}

fn held(queue: &Queue<List>) -> Vec<Vec<u32>> {
    queue.snapshot().iter().map(|info| ids(&info.key)).collect()
}

#[track_caller]
fn assert_passes_the_panic_on<T>(queue: &Queue<List>, call: impl FnOnce() -> T) {
    let before = queue.stats();
    let panic = catch_unwind(AssertUnwindSafe(call)).err().expect("it panics");
    assert_eq!((panic.downcast_ref(), queue.stats()), (Some(&INJECTED), before));
}

#[test]
fn an_add_or_a_restore_passes_the_panic_on_and_changes_nothing() {
    type Add = fn(&Queue<List>, List) -> bool;
    let adds: [(Add, [u32; 2]); 3] = [
        (|queue, list| queue.add(list).is_ok(), [0, 2]),
        (|queue, list| queue.add_ref(&list).is_ok(), [0, 2]),
        (|queue, list| queue.restore(KeyInfo::new(list)).is_ok(), [2, 0]),
    ];
    for (add, merged) in adds {
        scenario(move |scene| {
            let queue = lists(scene);
            assert_passes_the_panic_on(&queue, || add(&queue, list(scene, 1)));
            assert_eq!(held(&queue), [[0]]);
            assert!(add(&queue, list(scene, 2)));
            assert_eq!(held(&queue), [merged]);
        });
    }
}

#[test]
fn a_panic_in_an_add_during_a_run_leaves_what_was_added_before() {
    scenario(|scene| {
        let queue = lists(scene);
        let task = queue.take().unwrap();
        queue.add(list(scene, 1)).unwrap();
        assert_passes_the_panic_on(&queue, || queue.add(list(scene, 2)));
        task.done();
        assert_eq!(held(&queue), [[1]]);
    });
}

#[test]
fn a_listing_passes_the_panic_on_and_loses_no_value() {
    let listings: [fn(&Queue<List>); 3] = [
        |queue| drop(queue.snapshot()),
        |queue| drop(queue.running()),
        |queue| drop(queue.info(&())),
    ];
    for listing in listings {
        scenario(move |scene| {
            let queue = lists(scene);
            let task = queue.take().unwrap();
            queue.add(list(scene, 1)).unwrap();
            assert_passes_the_panic_on(&queue, || listing(&queue));
            task.retry();
            assert_eq!(held(&queue), [[0, 1]]);
        });
    }
}

#[test]
fn a_panic_while_the_report_is_made_is_an_error_and_the_values_stay() {
    scenario(|scene| {
        let queue = lists(scene);
        let task = queue.take().unwrap();
        queue.add(list(scene, 1)).unwrap();
        let pool = ThreadPool::builder(&queue).workers(1).spawn(|_, _| Ok(())).unwrap();
        assert_eq!(pool.shutdown_now().unwrap_err().kind(), PoolErrorKind::Panic);
        task.retry();
        assert_eq!(held(&queue), [[0, 1]]);
    });
}

#[test]
fn a_panic_at_a_tasks_end_is_logged_and_the_older_key_stays() {
    scenario(|scene| {
        let queue = lists(scene);
        let task = queue.take().unwrap();
        queue.add(list(scene, 1)).unwrap();
        task.retry();
        assert_eq!((held(&queue), queue.stats().retried), (vec![vec![0]], 1));
        assert!(scene.logged(&format!("merge_with panicked: {INJECTED}")));
    });
}

#[test]
fn a_worker_works_on_after_a_panic_at_a_runs_end() {
    scenario(|scene| {
        let queue = lists(scene);
        let pool = ThreadPool::builder(&queue).workers(1).stop_on_panic();
        let seen = pool.collect(|key, context| {
            if context.retries() > 0 {
                return Ok(ids(key));
            }
            queue.add(list(scene, 1))?;
            Err(Failure::retry_after("busy", Duration::ZERO))
        });
        assert_eq!(seen.unwrap()[&()].as_ref().unwrap(), &[0]);
        assert!(scene.logged(&format!("merge_with panicked: {INJECTED}")));
    });
}

#[test]
fn a_panic_in_dropping_what_was_added_during_a_run_is_caught() {
    let ends: [fn(Queue<List>); 2] = [|queue| assert!(queue.remove(&())), drop];
    for end in ends {
        scenario(move |scene| {
            let queue = lists(scene);
            let task = queue.take().unwrap();
            queue.add(list(scene, 1)).unwrap();
            scene.panic_at(Site::Drop, |_| true);
            end(queue);
            task.done();
            // The key, the run's clone of it, and what was added.
            assert_eq!(scene.strikes(), 3);
        });
    }
}
