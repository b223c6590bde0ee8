//! The list of keys that a pool gave up.

use requeue::{Added, Failure, PoolErrorKind, RunContext, ThreadPool};

use crate::rig::HOUR;
use crate::scene::{Scene, crash, failed_keys};

fn refuse(key: &u32, _: &RunContext<u32>) -> Result<(), Failure> {
    Err(Failure::permanent(format!("no user {key}")))
}

/// A service that has given up the keys below `count`, in their order, and lets later runs succeed.
fn having_given_up(scene: &Scene<u32>, count: u32) -> ThreadPool<u32> {
    let (tick, _) = scene.stopwatch();
    let pool = scene.pool().workers(1);
    let pool =
        pool.spawn(move |key, ctx| if tick() < count as usize { refuse(key, ctx) } else { Ok(()) });
    scene.add_all(0..count).unwrap();
    scene.settle();
    pool.unwrap()
}

#[test]
fn failed_keys_are_listed_oldest_first_with_their_last_failure_and_their_retries() {
    let scene = Scene::new();
    let pool = scene.pool().workers(1).spawn(|&key, ctx| match (key, ctx.retries()) {
        ("invalid", _) => Err(Failure::permanent("never")),
        ("buggy", 2) => Err(Failure::permanent("hopeless")),
        ("buggy", _) => crash(),
        (_, retries) => Err(format!("try {retries}").into()),
    });
    scene.add_all(["down", "buggy", "invalid"]).unwrap();
    scene.pass_all_retries();

    let report = pool.unwrap().shutdown().unwrap();
    let listed = report.failed.iter().map(|f| format!("{} {} {}", f.key, f.retries, f.failure));
    assert_eq!(Vec::from_iter(listed), ["invalid 0 never", "buggy 2 hopeless", "down 15 try 15"]);
    assert_eq!(scene.take_failed(), report.failed);
    assert_eq!(scene.take_failed(), []);
}

#[test]
fn failed_keys_are_equal_only_if_they_share_one_failure() {
    let [one, other] = [Scene::new(), Scene::new()]
        .map(|scene| having_given_up(&scene, 1).shutdown().unwrap().failed);

    assert_eq!(one, one.clone());
    assert_ne!(one, other);
}

#[test]
fn failed_keys_are_not_held_and_count_for_no_capacity() {
    let scene = Scene::with(|queue| queue.capacity(1));
    let _pool = having_given_up(&scene, 3);

    assert_eq!((scene.len(), scene.contains(&2), scene.snapshot()), (0, false, vec![]));
    assert_eq!(scene.try_add(9), Ok(Added::New));
    assert_eq!(failed_keys(&scene.take_failed()), [0, 1, 2]);
}

#[test]
fn an_add_takes_an_equal_key_off_the_list() {
    let scene = Scene::new();
    let _pool = having_given_up(&scene, 4);
    scene.pause();
    scene.add(0).unwrap();
    scene.add_after(1, HOUR).unwrap();
    scene.add_ref(&3).unwrap();

    assert_eq!(failed_keys(&scene.take_failed()), [2]);
}

#[test]
fn a_refused_add_leaves_an_equal_key_on_the_list() {
    let scene = Scene::with(|queue| queue.capacity(1));
    let _pool = having_given_up(&scene, 2);
    scene.add_after(9, HOUR).unwrap();
    scene.try_add(0).unwrap_err();
    scene.close();
    scene.add(1).unwrap_err();

    assert_eq!(failed_keys(&scene.take_failed()), [0, 1]);
}

#[test]
fn a_key_that_fails_again_is_listed_once_as_the_newest() {
    let scene = Scene::new();
    let _pool = scene.pool().spawn(refuse).unwrap();
    for key in [0, 1, 0] {
        scene.add(key).unwrap();
        scene.settle();
    }

    assert_eq!(failed_keys(&scene.take_failed()), [1, 0]);
}

#[test]
fn a_service_runs_its_failed_keys_again_with_one_add_all() {
    let scene = Scene::new();
    let pool = having_given_up(&scene, 3);

    assert_eq!(scene.add_all(scene.take_failed().into_iter().map(|failed| failed.key)), Ok(3));
    let report = pool.finish().unwrap();
    assert_eq!((report.stats.succeeded, report.stats.given_up), (3, 3));
    assert!(report.is_complete());
}

#[test]
fn keys_that_were_taken_or_added_again_leave_a_report_complete() {
    let take_off: [fn(&Scene<u32>); 2] =
        [|scene| _ = scene.take_failed(), |scene| _ = scene.add(0)];
    for take_off in take_off {
        let scene = Scene::new();
        let pool = having_given_up(&scene, 1);
        take_off(&scene);

        assert!(pool.finish().unwrap().is_complete());
    }
}

#[test]
fn the_latest_10_000_failed_keys_are_kept() {
    let scene = Scene::new();
    let _pool = having_given_up(&scene, 10_005);

    assert_eq!(failed_keys(&scene.take_failed()), Vec::from_iter(5..10_005));
}

#[test]
fn a_key_that_fell_off_the_list_makes_a_report_incomplete() {
    let scene = Scene::with(|queue| queue.keep_failed(2));
    let pool = having_given_up(&scene, 3);
    assert_eq!(failed_keys(&scene.take_failed()), [1, 2]);

    let report = pool.shutdown().unwrap();
    assert_eq!((report.failed.len(), report.unfinished.len(), report.is_complete()), (0, 0, false));
}

#[test]
fn a_job_fails_although_its_queue_keeps_no_failed_key() {
    let scene = Scene::with(|queue| queue.keep_failed(0));

    let error = having_given_up(&scene, 3).finish().unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (PoolErrorKind::KeysFailed, "3 key(s) failed"));
    assert_eq!(scene.take_failed(), []);
}

#[test]
fn a_key_that_a_task_gives_up_is_not_listed_but_makes_a_report_incomplete() {
    let scene = Scene::new();
    scene.add(0).unwrap();
    scene.try_take().unwrap().give_up();

    let report = scene.pool().until_idle().run(refuse).unwrap();
    assert_eq!((report.failed.len(), report.is_complete()), (0, false));
}
