//! Workers whose connections die.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use requeue::{Backoff, Failure, PoolStatus};

use crate::database::{Connection, Database, is_lost};
use crate::rig::{ZERO, ms, priority};
use crate::scene::{Notes, Scene, failed_keys};
use crate::watchdog::until;

#[test]
fn a_service_stores_rows_again_after_its_database_restarts() {
    let (scene, database) = (Scene::in_real_time(), Database::default());
    let pool = scene.pool().workers(8);
    let pool =
        pool.spawn_init(database.connector(), |connection, &row, _| Ok(connection.store(&[row])?));
    let pool = pool.unwrap();
    until(|| database.connections() == 8);
    scene.add_all(0..10).unwrap();
    scene.wait_idle().unwrap();

    database.stop();
    scene.add_all(10..20).unwrap();
    until(|| scene.stats().retried >= 10);
    database.start();
    // More rows keep coming, until those of the outage are stored.
    let (first, mut later) = (Vec::from_iter(0..20), 20..);
    while !database.rows().starts_with(&first) {
        scene.add(later.next().unwrap()).unwrap();
        thread::sleep(ms(20));
    }

    assert_eq!(pool.status(), PoolStatus::Running);
    let report = pool.shutdown_now().unwrap();
    assert_eq!(database.rows().len() + report.unfinished.len(), later.start as usize);
}

#[test]
fn reinit_if_finds_an_error_that_went_through_anyhow_with_or_without_a_context() {
    for write in [Connection::insert, Connection::store] {
        let (scene, database) = (Scene::new(), Database::default());
        let pool = scene.pool().workers(1).reinit_if(is_lost);
        let pool = pool.spawn_init(database.connector(), move |connection, &row, _| {
            Ok(write(connection, &[row])?)
        });
        let _pool = pool.unwrap();
        database.stop();
        database.start();
        scene.add(7).unwrap();
        scene.pass(ms(5));

        assert_eq!((database.rows(), database.connections()), (vec![7], 2));
    }
}

#[test]
fn an_urgent_key_that_kills_every_connection_is_given_up_and_the_others_run() {
    // With no backoff, that key is the next one whenever it is not running.
    for backoff in [Backoff::default(), Backoff::constant(ZERO)] {
        let (scene, database) = (Scene::with(|queue| queue.backoff(backoff)), Database::default());
        scene.add_with(0, priority(1)).unwrap();
        scene.add_all(1..500).unwrap();
        let pool = scene.pool().workers(4).reinit_if(is_lost);
        let pool = pool.spawn_init(database.connector(), |connection, &row, _| {
            if row == 0 {
                connection.kill();
            }
            Ok(connection.store(&[row])?)
        });
        let _pool = pool.unwrap();
        scene.pass_all_retries();

        assert_eq!(database.rows(), Vec::from_iter(1..500));
        assert_eq!((failed_keys(&scene.take_failed()), scene.stats().retried), (vec![0], 4 + 15));
    }
}

#[test]
fn a_key_has_as_many_free_retries_in_a_row_as_the_pool_has_workers() {
    for (workers, expected) in [(1, vec![0, 0, 1]), (3, vec![0, 0, 0, 0, 1])] {
        let (scene, database, (note, retries)) = (Scene::new(), Database::default(), Notes::pair());
        let pool = scene.pool().workers(workers).max_retries(1).reinit_if(is_lost);
        let pool = pool.spawn_init(database.connector(), move |connection, &row, ctx| {
            note.push(ctx.retries());
            connection.kill();
            Ok(connection.store(&[row])?)
        });
        let _pool = pool.unwrap();
        // The second time, it is a new key with new free retries.
        for _ in 0..2 {
            scene.add(7).unwrap();
            scene.pass_all_retries();
        }

        assert_eq!(retries.all(), expected.repeat(2));
    }
}

#[test]
fn the_worker_that_became_idle_last_gets_the_next_key() {
    let (scene, all_at_once, (note, workers)) = (Scene::new(), Barrier::new(8), Notes::pair());
    let pool = scene.pool().workers(8).spawn(move |&key, ctx| {
        if key < 8 {
            all_at_once.wait();
            return Ok(());
        }
        note.push(ctx.worker());
        Err("the connection is dead".into())
    });
    let _pool = pool.unwrap();
    scene.add_all(0..8).unwrap();
    scene.settle();
    scene.add(8).unwrap();
    scene.pass_all_retries();

    let workers = workers.all();
    assert_eq!(workers, [workers[0]; 16]);
}

#[test]
fn a_failure_of_the_key_itself_uses_up_no_free_retry() {
    let (scene, (note, retries)) = (Scene::new(), Notes::pair());
    let pool = scene.pool().workers(1).reinit_if(|failure| failure.to_string() == "lost");
    let pool = pool.spawn_init(
        |_| Ok(()),
        move |(), _, ctx| match note.push(ctx.retries()) {
            0 => Err("busy".into()),
            1 => Err("lost".into()),
            _ => Ok(()),
        },
    );
    let _pool = pool.unwrap();
    scene.add(7).unwrap();
    scene.pass_all_retries();

    assert_eq!(retries.all(), [0, 1, 1]);
}

/// The real time from each `init` to the next, where each of so many keys kills every connection.
fn waits_for_connections(keys: u32) -> Vec<Duration> {
    let (scene, (note, inits)) =
        (Scene::with(|queue| queue.backoff(Backoff::constant(ZERO))), Notes::pair());
    scene.add_all(0..keys).unwrap();
    let pool = scene.pool().workers(1).reinit_if(|_| true);
    let pool =
        pool.spawn_init(move |_| Ok(note.push(Instant::now())), |_, _, _| Err("lost".into()));
    let pool = pool.unwrap();
    until(|| inits.len() >= 4);
    assert!(!pool.shutdown_now().unwrap().is_complete());
    inits.all().windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn a_worker_waits_ever_longer_if_each_new_connection_dies_at_once() {
    for keys in [1, 10] {
        let waits = waits_for_connections(keys);
        assert!(waits[0] >= ms(40) && waits[1] >= ms(80) && waits[2] >= ms(160), "{waits:?}");
    }
}

/// With a wait before each connection, these runs would take minutes.
#[test]
fn a_key_that_kills_every_connection_makes_no_worker_wait_while_others_are_ready() {
    let scene = Scene::with(|queue| queue.backoff(Backoff::constant(ZERO)));
    scene.add_with(0, priority(1)).unwrap();
    scene.add(1).unwrap();
    let pool = scene.pool().workers(1).max_retries(100).reinit_if(|_| true);
    let report = pool.until_idle().allow_failures().run_init(
        |_| Ok(()),
        |(), &key, _| if key == 0 { Err(Failure::from("lost")) } else { Ok(()) },
    );

    let stats = report.unwrap().stats;
    assert_eq!((stats.succeeded, stats.retried), (1, 1 + 100));
}
