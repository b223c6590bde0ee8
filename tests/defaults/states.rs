//! When a worker's state is replaced because its runs keep failing. These rules are in real time.

use std::thread;
use std::time::Instant;

use requeue::{Failure, PoolBuilder, PoolErrorKind};

use crate::database::Database;
use crate::rig::{HOUR, ZERO, ms, secs};
use crate::scene::{LONGEST_BACKOFF, Notes, Scene};

type Builder = PoolBuilder<'static, usize>;

/// Gives one worker a run for each word of `script`, and returns the number of the state that each run had.
/// The second run takes a second.
fn states_seen(settings: fn(Builder) -> Builder, script: &'static str) -> Vec<usize> {
    let (scene, (note, seen), (inits, _)) = (Scene::new(), Notes::pair(), Notes::pair());
    let steps = Vec::from_iter(script.split(' '));
    scene.add_all(0..steps.len()).unwrap();
    let pool = settings(scene.pool().workers(1)).spawn_init(
        move |worker| Ok(inits.push(worker)),
        move |state, &step, ctx| {
            if note.push(*state) == 1 {
                thread::sleep(secs(1));
            }
            match steps[step] {
                "ok" => Ok(()),
                "timeout" => Ok(ctx.check()?),
                "permanent" => Err(Failure::permanent("invalid")),
                "postpone" => Err(Failure::postpone("429", HOUR)),
                _ => Err("down".into()),
            }
        },
    );
    let _pool = pool.unwrap();
    scene.settle();
    seen.all()
}

#[test]
fn a_service_replaces_a_state_that_has_failed_three_times_over_a_second() {
    assert_eq!(states_seen(|pool| pool, "error error error ok"), [0, 0, 0, 1]);
}

#[test]
fn a_success_begins_the_count_again() {
    assert_eq!(states_seen(|pool| pool, "error error ok error error ok"), [0; 6]);
}

#[test]
fn a_permanent_failure_begins_the_count_again() {
    assert_eq!(states_seen(|pool| pool, "error error permanent error ok"), [0; 5]);
}

#[test]
fn a_batch_of_which_some_keys_succeed_keeps_the_state() {
    let (scene, (note, seen), (inits, _)) = (Scene::new(), Notes::pair(), Notes::pair());
    scene.add_all(0..8).unwrap();
    let pool = scene.pool().workers(1).batches(2).spawn_init(
        move |worker| Ok(inits.push(worker)),
        move |state, _, ctx| {
            if note.push(*state) == 1 {
                thread::sleep(secs(1));
            }
            ctx.fail(0, "down");
            Ok(())
        },
    );
    let _pool = pool.unwrap();
    scene.settle();

    assert_eq!(seen.all(), [0; 4]);
}

#[test]
fn a_timeout_counts_as_a_failure_since_the_connection_may_hang() {
    let states = states_seen(|pool| pool.run_timeout(ZERO), "timeout timeout timeout ok");
    assert_eq!(states, [0, 0, 0, 1]);
}

#[test]
fn failures_that_ask_for_no_retry_keep_the_state() {
    let script = "permanent permanent permanent postpone postpone postpone ok";
    assert_eq!(states_seen(|pool| pool, script), [0; 7]);
}

#[test]
fn keep_state_keeps_a_state_that_keeps_failing() {
    assert_eq!(states_seen(PoolBuilder::keep_state, "error error error error ok"), [0; 5]);
}

#[test]
fn a_job_keeps_a_state_that_keeps_failing() {
    assert_eq!(states_seen(|pool| pool.feed(|_| Ok(())), "error error error error ok"), [0; 5]);
}

#[test]
fn a_new_state_that_fails_too_gets_twice_as_long() {
    let (scene, (note, inits)) = (Scene::new(), Notes::pair());
    let pool = scene.pool().workers(1).retry_forever();
    let pool =
        pool.spawn_init(move |_| Ok(note.push(Instant::now())), |_, _, _| Err("down".into()));
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    while inits.len() < 3 {
        scene.pass(LONGEST_BACKOFF);
        thread::sleep(ms(10));
    }

    let inits = inits.all();
    let lives = [inits[1] - inits[0], inits[2] - inits[1]];
    assert!(lives[0] >= secs(1) && lives[1] >= secs(2), "{lives:?}");
}

#[test]
fn a_job_with_a_dead_connection_ends_in_keys_failed() {
    let (scene, database) = (Scene::new(), Database::default());
    scene.add_all(0..10).unwrap();
    let result = scene.drive(LONGEST_BACKOFF, || {
        scene.pool().workers(1).until_idle().run_init(
            database.connector(),
            |connection, &row, _| {
                if row == 6 {
                    connection.kill();
                }
                Ok(connection.store(&[row])?)
            },
        )
    });

    assert_eq!(result.unwrap_err().kind(), PoolErrorKind::KeysFailed);
    assert_eq!(
        (database.rows().len(), scene.take_failed().len(), database.connections()),
        (6, 4, 1)
    );
}

#[test]
fn a_poller_with_a_feed_replaces_its_dead_connection() {
    let (scene, database) = (Scene::new(), Database::default());
    let pool = scene.pool().workers(1).retry_forever().feed(|_| Ok(()));
    scene.add(7).unwrap();
    let pool = pool.spawn_init(database.connector(), |connection, &device, ctx| {
        connection.store(&[device])?;
        ctx.repeat_every(secs(1));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.settle();
    database.stop();
    database.start();
    while database.rows().len() < 2 {
        scene.pass(LONGEST_BACKOFF);
        thread::sleep(ms(10));
    }

    assert_eq!(database.connections(), 2);
}
