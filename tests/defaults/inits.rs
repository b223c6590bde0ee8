//! When `spawn_init` returns, and what an `init` that fails does.

use std::error::Error;
use std::io;

use requeue::{BoxError, Failure, PoolBuilder, PoolErrorKind, PoolStatus, StopToken};

use crate::database::Database;
use crate::rig::Key;
use crate::scene::{Notes, Scene, crash, keys_of};
use crate::watchdog::until;

fn wrong_password(_worker: usize) -> Result<(), BoxError> {
    Err(io::Error::other("wrong password").into())
}

#[test]
fn spawn_init_returns_the_cause_if_no_worker_gets_a_state() {
    for has_batches in [false, true] {
        let scene = Scene::new();
        scene.add("a").unwrap();
        let pool = if has_batches {
            scene.pool().batches(10).spawn_init(wrong_password, |(), _, _| Ok(()))
        } else {
            scene.pool().spawn_init(wrong_password, |(), _, _| Ok(()))
        };

        let error = pool.unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::Init);
        assert!(error.to_string().ends_with("wrong password"), "{error}");
        assert!(error.source().unwrap().is::<io::Error>());
        assert_eq!(keys_of(&scene.snapshot()), ["a"]);
    }
}

#[test]
fn spawn_init_returns_once_one_worker_has_its_state() {
    let (scene, gate, (note, connected)) = (Scene::<Key>::new(), StopToken::new(), Notes::pair());
    let opened = gate.clone();
    let init = move |worker| {
        if worker != 2 {
            opened.wait();
        }
        Ok(note.push(worker))
    };
    let _pool = scene.pool().spawn_init(init, |_, _, _| Ok(())).unwrap();
    let connected = connected.all();
    gate.stop();

    assert_eq!(connected, [2]);
}

#[test]
fn spawn_init_does_not_wait_for_a_state_if_the_pool_has_checks() {
    let (scene, cache) = (Scene::<Key>::new(), StopToken::new());
    let filled = cache.clone();
    let pool = scene.pool().wait_for("cache", move || filled.is_stopped());
    let pool = pool.spawn_init(wrong_password, |(), _, _| Ok(())).unwrap();
    assert_eq!(pool.status(), PoolStatus::Starting);
    cache.stop();

    assert_eq!(pool.join().unwrap_err().kind(), PoolErrorKind::Init);
}

#[test]
fn a_service_tries_a_failed_init_again() {
    let (scene, database) = (Scene::new(), Database::default());
    let server = database.clone();
    let pool =
        scene.pool().workers(1).spawn_init(database.connector(), move |connection, &row, _| {
            if row == 0 {
                server.stop();
                crash();
            }
            Ok(connection.store(&[row])?)
        });
    let pool = pool.unwrap();
    scene.add_all([0, 1]).unwrap();
    until(|| pool.status() == PoolStatus::Starting);
    database.start();
    scene.settle();

    assert_eq!((database.rows(), pool.status()), (vec![1], PoolStatus::Running));
}

/// Runs a key that panics once, on one worker whose second `init` gives `error`. The key then ends the pool.
fn end_after_a_failed_init(
    settings: fn(PoolBuilder<'static, Key>) -> PoolBuilder<'static, Key>,
    error: fn() -> BoxError,
) -> Result<u64, PoolErrorKind> {
    let (scene, (inits, _)) = (Scene::in_real_time(), Notes::pair());
    scene.add("a").unwrap();
    let result = settings(scene.pool().workers(1)).run_init(
        |worker| if inits.push(worker) == 1 { Err(error()) } else { Ok(()) },
        |(), _, ctx| {
            if ctx.retries() == 0 {
                crash();
            }
            ctx.queue().close();
            Ok(())
        },
    );
    result.map(|report| report.stats.succeeded).map_err(|error| error.kind())
}

#[test]
fn a_job_tries_a_failed_init_again_only_with_reinit_if() {
    let refused = || "connection refused".into();
    assert_eq!(
        end_after_a_failed_init(|pool| pool.until_idle(), refused),
        Err(PoolErrorKind::Init)
    );
    assert_eq!(
        end_after_a_failed_init(|pool| pool.until_idle().reinit_if(|_| false), refused),
        Ok(1)
    );
}

#[test]
fn a_service_stops_for_a_failed_init_only_if_that_is_permanent() {
    let permanent = || Failure::permanent("the account is locked").into_error().into();
    assert_eq!(end_after_a_failed_init(|pool| pool, permanent), Err(PoolErrorKind::Init));
    assert_eq!(end_after_a_failed_init(|pool| pool, || "connection refused".into()), Ok(1));
}

#[test]
fn spawn_init_returns_its_pool_if_that_is_halted_before_any_worker_has_a_state() {
    let (scene, gate) = (Scene::<Key>::new(), StopToken::new());
    let (queue, opened) = (scene.queue.clone(), gate.clone());
    let init = move |_| {
        queue.close_now();
        opened.wait();
        Ok(())
    };
    let pool = scene.pool().workers(1).spawn_init(init, |(), _, _| Ok(())).unwrap();
    gate.stop();

    assert!(pool.join().unwrap().is_complete());
}
