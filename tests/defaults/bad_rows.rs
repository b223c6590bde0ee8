//! No row is given up for a failure that it shared with its batch.

use std::thread;

use requeue::{Backoff, Failure, GroupLimits, Groups, Queue, Rate, ThreadPool};

use crate::database::{Database, is_lost};
use crate::rig::{HOUR, ms, plain, priority, secs};
use crate::scene::{Notes, Page, Scene, crash, failed_keys, keys_of};
use crate::watchdog::{Watchdog, until};

const BAD: u32 = 317;

fn good_rows() -> Vec<u32> {
    (0..500).filter(|&row| row != BAD).collect()
}

fn refusal() -> Failure {
    Failure::permanent("refused")
}

#[test]
fn only_the_row_that_always_fails_or_panics_is_given_up() {
    let failures: [fn() -> Failure; 3] = [|| "refused".into(), refusal, || crash()];
    for failure in failures {
        for size in [64, 500] {
            let (scene, database) = (Scene::new(), Database::default());
            scene.add_all(0..500).unwrap();
            let pool = scene.pool().batches(size).spawn_init(
                database.connector(),
                move |connection, rows, _| {
                    if rows.contains(&BAD) { Err(failure()) } else { Ok(connection.store(rows)?) }
                },
            );
            let _pool = pool.unwrap();
            scene.pass_all_retries();

            assert_eq!(
                (failed_keys(&scene.take_failed()), database.rows()),
                (vec![BAD], good_rows())
            );
        }
    }
}

#[test]
fn halving_adds_about_32_calls_if_every_call_fails() {
    for size in [100, 500] {
        let scene = Scene::new();
        let (tick, calls) = scene.stopwatch();
        scene.add_all(0..500).unwrap();
        let pool = scene.pool().workers(1).batches(size).spawn(move |_, ctx| {
            if ctx.context_of(0).retries() == 15 {
                tick();
            }
            Err("down".into())
        });
        let _pool = pool.unwrap();
        scene.pass_all_retries();

        // After the 32nd, each of up to 9 levels may have one half left. A worker that wakes while the
        // retries come due takes one short batch.
        let added = calls.len() - 500 / size;
        assert!((32..=32 + 10).contains(&added), "{added} calls");
        assert_eq!(scene.take_failed().len(), 500);
    }
}

#[test]
fn only_the_row_that_kills_the_connection_and_is_permanent_is_given_up() {
    let (scene, database) = (Scene::new(), Database::default());
    scene.add_all(0..500).unwrap();
    let pool = scene.pool().reinit_if(is_lost).batches(500);
    let pool = pool.spawn_init(database.connector(), |connection, rows, _| {
        if rows.contains(&BAD) {
            connection.kill();
        }
        connection.store(rows).map_err(Failure::permanent)
    });
    let _pool = pool.unwrap();
    scene.pass_all_retries();

    assert_eq!((failed_keys(&scene.take_failed()), database.rows()), (vec![BAD], good_rows()));
}

#[test]
fn an_urgent_row_of_another_tenant_gets_the_next_token_during_halving() {
    for per_group in [true, false] {
        let (scene, _tenants) = Scene::with_hosts(|queue| queue.run_rate(Rate::new(1, secs(1))));
        let (note, calls) = Notes::pair();
        scene.add_all((0..160).map(|row| ('a', row))).unwrap();
        let pool = scene.pool().batches(160);
        let pool = if per_group { pool.per_group() } else { pool }.spawn(move |rows, _| {
            note.push(rows[0]);
            if rows.iter().any(|row| row.0 == 'a') { Err(refusal()) } else { Ok(()) }
        });
        let pool = pool.unwrap();
        let next_token = || {
            let before = calls.len();
            scene.clock.advance(secs(1));
            scene.expect_calls(&calls, before + 1);
        };
        scene.expect_calls(&calls, 1);
        next_token();
        scene.add_with(('b', 0), priority(1)).unwrap();
        next_token();
        assert_eq!(calls.all()[2], ('b', 0));

        // In a mixed batch it shares the failure of up to 80 rows, until it is halved out of them.
        (0..if per_group { 0 } else { 7 }).for_each(|_| next_token());
        assert_eq!(pool.shutdown_now().unwrap().stats.succeeded, 1);
    }
}

#[test]
fn a_host_that_is_paused_in_any_way_gets_no_further_half() {
    type Pause = fn(&Queue<Page>, &Groups<char, Page>) -> Failure;
    let pauses: [Pause; 5] = [
        |queue, _| {
            queue.pause();
            refusal()
        },
        |_, hosts| {
            hosts.pause(&'a');
            refusal()
        },
        |_, hosts| {
            hosts.pause_for(&'a', HOUR);
            refusal()
        },
        |_, _| Failure::postpone_group("429", HOUR),
        |_, _| Failure::retry_group("down"),
    ];
    for (pause, per_group) in pauses.into_iter().flat_map(|pause| [(pause, false), (pause, true)]) {
        let (scene, hosts) = Scene::with_hosts(|queue| queue);
        let ((tick, calls), handle) = (scene.stopwatch(), hosts.clone());
        scene.add_all((0..128).map(|row| ('a', row))).unwrap();
        let pool = scene.pool().workers(1).batches(128);
        let pool = if per_group { pool.per_group() } else { pool }.spawn(move |_, ctx| {
            Err(if tick() == 1 { pause(ctx.queue(), &handle) } else { refusal() })
        });
        let _pool = pool.unwrap();
        scene.settle();
        assert_eq!((calls.len(), scene.len()), (2, 128));

        scene.resume();
        hosts.resume(&'a');
        scene.pass(HOUR);
        assert_eq!(scene.take_failed().len(), 128);
    }
}

#[test]
fn setting_the_same_rate_again_during_halving_gives_no_extra_call() {
    let (scene, hosts) = Scene::with_hosts(|queue| queue);
    let set_rate =
        || hosts.set_limits(&'a', GroupLimits::new().rate(Rate::per_second(10))).unwrap();
    let (tick, calls) = scene.stopwatch();
    set_rate();
    scene.add_all((0..128).map(|row| ('a', row))).unwrap();
    let pool = scene.pool().batches(128).per_group().spawn(move |_, _| {
        tick();
        Err(refusal())
    });
    let pool = pool.unwrap();
    scene.expect_calls(&calls, 1);
    for step in 1..=100 {
        set_rate();
        scene.clock.advance(ms(50));
        scene.expect_calls(&calls, 1 + step / 2);
    }

    drop(pool.shutdown_now());
    assert_eq!(calls.all(), Vec::from_iter((0..51).map(|call| ms(100 * call))));
}

#[test]
fn take_failures_in_a_handler_panics_so_that_no_failed_row_counts_as_written() {
    let scene = Scene::new();
    scene.add_all(0..4).unwrap();
    let pool = scene.pool().max_retries(0).batches(4).spawn(|_, ctx| {
        ctx.fail(2, refusal());
        ctx.take_failures();
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.settle();

    let failed = scene.take_failed();
    let panicked = Vec::from_iter(failed.iter().map(|row| (row.key, row.failure.is_panic())));
    assert_eq!(panicked, [(0, true), (1, true), (2, false), (3, true)]);
}

#[test]
fn a_drain_leaves_only_the_row_that_always_fails() {
    let (scene, database) = (Scene::in_real_time(), Database::default());
    scene.add_all(0..500).unwrap();
    let pool = scene.pool().batches(500).spawn_init(database.connector(), |connection, rows, _| {
        if rows.contains(&BAD) { Err("refused".into()) } else { Ok(connection.store(rows)?) }
    });

    let report = pool.unwrap().shutdown().unwrap();
    assert_eq!((keys_of(&report.unfinished), database.rows()), (vec![BAD], good_rows()));
}

/// How often a drain calls a sink that always fails, for 500 rows that have had so many retries.
fn calls_in_a_drain(retries: u32, failure: fn(usize) -> Failure) -> usize {
    let queue = Queue::builder().backoff(Backoff::constant(HOUR)).build().unwrap();
    queue.add_all_with(0..500, plain().retries(retries)).unwrap();
    let ((note, calls), _watchdog) = (Notes::pair(), Watchdog::start());
    let pool = ThreadPool::builder(&queue).workers(1).batches(500).spawn(move |_, ctx| {
        until(|| ctx.queue().is_closed());
        Err(failure(note.push(())))
    });
    assert_eq!(pool.unwrap().shutdown().unwrap().unfinished.len(), 500);
    calls.len()
}

#[test]
fn a_drain_halves_a_batch_from_its_third_retry_on_and_spares_a_dead_sink() {
    assert_eq!(calls_in_a_drain(2, |_| "down".into()), 1);
    assert!((33..=33 + 9).contains(&calls_in_a_drain(3, |_| "down".into())));
}

#[test]
fn a_drain_halves_no_batch_that_was_told_to_wait() {
    assert_eq!(calls_in_a_drain(3, |_| Failure::retry_after("busy", HOUR)), 1);
}

#[test]
fn a_drain_whose_time_is_over_halves_no_batch() {
    let slow = |call| {
        if call == 1 {
            thread::sleep(ms(2200));
        }
        "timed out".into()
    };
    // The drain's two seconds begin with the end of the first call.
    assert_eq!(calls_in_a_drain(3, slow), 3);
}

#[test]
fn bisect_if_is_asked_about_no_single_key_and_no_panic() {
    let failures: [(u32, fn() -> Failure); 2] = [(1, refusal), (4, || crash())];
    for (rows, failure) in failures {
        let (scene, (note, questions)) = (Scene::new(), Notes::pair());
        scene.add_all(0..rows).unwrap();
        let pool = scene.pool().workers(1).max_retries(0).until_idle().allow_failures();
        let pool = pool.batches(4).bisect_if(move |_| note.push(()) > 0);
        let report = pool.run(|_, _| Err(failure())).unwrap();

        assert_eq!((report.failed.len(), questions.len()), (rows as usize, 0));
    }
}

#[test]
fn a_drain_on_a_manual_clock_has_no_time_to_halve_a_batch() {
    let (scene, (note, sizes)) = (Scene::new(), Notes::pair());
    scene.add_all(0..4).unwrap();
    let pool = scene.pool().workers(1).batches(4).spawn(move |rows: &[u32], ctx| {
        if note.push(rows.len()) == 3 {
            ctx.queue().close();
        }
        Err("down".into())
    });
    let pool = pool.unwrap();
    for _ in 0..3 {
        scene.pass(secs(1));
    }

    assert_eq!((pool.join().unwrap().unfinished.len(), sizes.all()), (4, vec![4; 4]));
}
