//! What a pool still does after its queue is closed.

use std::thread;
use std::time::{Duration, Instant};

use requeue::{AddError, Failure, Outcome, RunContext, StopToken};

use crate::database::{Database, is_lost};
use crate::rig::{HOUR, Key, describe, ms, secs};
use crate::scene::{Notes, Scene, failed_keys, keys_of, sorted};
use crate::watchdog::until;

/// A little more than a drain without a deadline lasts.
const PAST_THE_DRAIN: Duration = ms(2200);

fn wait_for_close<K>(ctx: &RunContext<K>) {
    until(|| ctx.queue().is_closed());
}

/// A handler whose first try, during the drain, asks for a retry that comes too late for a plain drain.
fn retry_late(_: &u32, ctx: &RunContext<u32>) -> Result<(), Failure> {
    wait_for_close(ctx);
    if ctx.retries() == 0 { Err(Failure::retry_after("busy", PAST_THE_DRAIN)) } else { Ok(()) }
}

#[test]
fn a_dropped_pool_retries_the_keys_that_fail_once() {
    let scene = Scene::in_real_time();
    let pool = scene.pool().spawn(|key, ctx| {
        wait_for_close(ctx);
        if key % 10 == 0 && ctx.retries() == 0 { Err("not this time".into()) } else { Ok(()) }
    });
    scene.add_all(0..100).unwrap();
    drop(pool.unwrap());

    assert_eq!((scene.stats().succeeded, scene.stats().retried, scene.len()), (100, 10, 0));
}

#[test]
fn a_dropped_pool_runs_all_that_one_key_fans_out_into() {
    for scene in [Scene::new(), Scene::in_real_time()] {
        let pool = scene.pool().spawn(|&node, ctx| {
            wait_for_close(ctx);
            if node < 64 {
                ctx.queue().add_all([2 * node, 2 * node + 1])?;
            }
            Ok(())
        });
        scene.add(1).unwrap();
        drop(pool.unwrap());

        assert_eq!((scene.stats().succeeded, scene.len()), (127, 0));
    }
}

#[test]
fn a_drain_goes_on_after_a_short_postponement() {
    for postpone in [Failure::postpone_group, Failure::postpone] {
        let scene = Scene::in_real_time();
        let (tick, _) = scene.stopwatch();
        let pool = scene.pool().spawn(move |_, ctx| {
            wait_for_close(ctx);
            if tick() == 0 { Err(postpone("429", ms(1))) } else { Ok(()) }
        });
        scene.add_all(0..1000).unwrap();

        let report = pool.unwrap().shutdown().unwrap();
        assert_eq!((report.stats.succeeded, report.stats.postponed), (1000, 1));
        assert!(report.is_complete());
    }
}

#[test]
fn a_drain_probes_a_host_until_it_is_back() {
    let scene = Scene::in_real_time();
    let (tick, _) = scene.stopwatch();
    let pool = scene.pool().workers(1).spawn(move |_, ctx| {
        wait_for_close(ctx);
        if tick() < 3 { Err(Failure::retry_group("down")) } else { Ok(()) }
    });
    scene.add_all(0..100).unwrap();

    let stats = pool.unwrap().shutdown().unwrap().stats;
    assert_eq!((stats.succeeded, stats.retried), (100, 3));
}

#[test]
fn a_drain_replaces_connections_that_were_dead_from_the_start() {
    let (scene, database) = (Scene::in_real_time(), Database::default());
    let pool = scene.pool().workers(4).reinit_if(is_lost);
    let pool = pool.spawn_init(database.connector(), |connection, &row, ctx| {
        wait_for_close(ctx);
        Ok(connection.store(&[row])?)
    });
    until(|| database.connections() == 4);
    database.stop();
    database.start();
    scene.add_all(0..100).unwrap();

    assert!(pool.unwrap().shutdown().unwrap().is_complete());
    assert_eq!(database.rows(), Vec::from_iter(0..100));
}

#[test]
fn a_drain_reports_its_keys_if_the_database_stays_down() {
    let (scene, database) = (Scene::in_real_time(), Database::default());
    let pool = scene.pool().reinit_if(is_lost);
    let pool =
        pool.spawn_init(database.connector(), |connection, &row, _| Ok(connection.store(&[row])?));
    database.stop();
    scene.add_all(0..100).unwrap();

    let report = pool.unwrap().shutdown().unwrap();
    assert_eq!(sorted(keys_of(&report.unfinished)), Vec::from_iter(0..100));
}

#[test]
fn the_waits_between_inits_double_in_a_drain_too() {
    let (scene, (note, inits)) = (Scene::in_real_time(), Notes::pair());
    let init = move |worker| if note.push(worker) == 0 { Ok(()) } else { Err("down".into()) };
    let pool = scene.pool().workers(1).reinit_if(|_| true).spawn_init(init, |(), _, ctx| {
        wait_for_close(ctx);
        Err("lost".into())
    });
    scene.add("a").unwrap();

    assert_eq!(keys_of(&pool.unwrap().shutdown().unwrap().unfinished), ["a"]);
    // Six waits that double from 40 ms are more than two seconds.
    assert!(inits.len() <= 6, "{} inits", inits.len());
}

#[test]
fn a_postponed_key_has_had_its_run_so_the_two_seconds_begin() {
    let scene = Scene::in_real_time();
    let pool = scene.pool().workers(1).spawn(|&key, ctx| {
        wait_for_close(ctx);
        if key == "backlog" {
            ctx.queue().add("slow")?;
            return Err(Failure::postpone("429", HOUR));
        }
        thread::sleep(PAST_THE_DRAIN);
        _ = ctx.queue().add("too late");
        Ok(())
    });
    scene.add("backlog").unwrap();

    assert_eq!(pool.unwrap().shutdown().unwrap().stats.started, 2);
}

#[test]
fn a_drain_leaves_the_timer_of_a_key_that_was_just_given_up() {
    let scene = Scene::new();
    scene.add_all(["given up", "last"]).unwrap();
    let report = scene.pool().workers(1).run(|&key, ctx| {
        if key == "given up" {
            ctx.queue().add_after(key, ms(1))?;
            return Err(Failure::permanent("refused"));
        }
        scene.close();
        scene.clock.advance(secs(2));
        Ok(())
    });

    let report = report.unwrap();
    assert_eq!((report.stats.started, keys_of(&report.unfinished)), (2, vec!["given up"]));
}

#[test]
fn a_drain_refuses_outside_adds_and_leaves_timers_and_repeats() {
    let (scene, gate) = (Scene::in_real_time(), StopToken::new());
    let opened = gate.clone();
    let pool = scene.pool().spawn(move |&key, ctx| {
        opened.wait();
        if key == "repeat" {
            ctx.repeat_every(ms(1));
            ctx.queue().add_after("timer", ms(1))?;
        } else {
            ctx.requeue_after(ms(1));
        }
        Ok(())
    });
    scene.add_all(["repeat", "requeue"]).unwrap();
    scene.close();
    let late = scene.add("late");
    gate.stop();

    let report = pool.unwrap().join().unwrap();
    assert_eq!((late, report.stats.started), (Err(AddError::Closed("late")), 2));
    assert_eq!(sorted(keys_of(&report.unfinished)), ["repeat", "requeue", "timer"]);
}

#[test]
fn a_drain_does_not_wait_for_a_retry_that_is_due_after_two_seconds() {
    let scene = Scene::in_real_time();
    scene.add(7).unwrap();

    let report = scene.pool().spawn(retry_late).unwrap().shutdown().unwrap();
    assert_eq!((report.stats.started, keys_of(&report.unfinished)), (1, vec![7]));
}

#[test]
fn a_grace_period_replaces_the_two_seconds() {
    let (scene, stop) = (Scene::in_real_time(), StopToken::new());
    let pool = scene.pool().stop_on(&stop).grace_period(HOUR).spawn(retry_late).unwrap();
    scene.add(7).unwrap();
    stop.stop();

    assert_eq!(pool.join().unwrap().stats.succeeded, 1);
}

#[test]
fn the_time_of_shutdown_timeout_replaces_the_two_seconds() {
    let scene = Scene::in_real_time();
    scene.add(7).unwrap();

    let report = scene.pool().spawn(retry_late).unwrap().shutdown_timeout(HOUR).unwrap();
    assert_eq!(report.stats.succeeded, 1);
}

#[test]
fn the_two_seconds_begin_only_when_the_backlog_has_had_its_runs() {
    let scene = Scene::in_real_time();
    let pool = scene.pool().workers(1).spawn(|&key, ctx| {
        wait_for_close(ctx);
        match (key, ctx.retries()) {
            ("slow", _) => thread::sleep(PAST_THE_DRAIN),
            ("flaky", 0) => return Err("not this time".into()),
            _ => {}
        }
        Ok(())
    });
    scene.add_all(["quick", "slow", "flaky"]).unwrap();

    assert_eq!(pool.unwrap().shutdown().unwrap().stats.succeeded, 3);
}

#[test]
fn a_drain_cuts_off_endless_adds_of_a_handler_after_two_seconds() {
    let scene = Scene::in_real_time();
    let pool = scene.pool().spawn(|&link: &u64, ctx| {
        wait_for_close(ctx);
        ctx.sleep(ms(1))?;
        ctx.queue().add(link + 1)?;
        Ok(())
    });
    scene.add(0).unwrap();

    let start = Instant::now();
    let report = pool.unwrap().shutdown().unwrap();
    assert!(start.elapsed() >= secs(2));
    assert_eq!(keys_of(&report.unfinished), [report.stats.succeeded]);
}

#[test]
fn a_drain_does_not_wait_for_a_manual_clock() {
    let scene = Scene::new();
    let pool = scene.pool().spawn(|_, _| Err("down".into())).unwrap();
    scene.add("a").unwrap();

    assert_eq!(describe(&pool.shutdown_timeout(HOUR).unwrap().unfinished), "a in 5ms");
}

#[test]
fn a_drain_lists_a_key_whose_retries_are_used_up_as_unfinished() {
    let scene = Scene::<Key>::in_real_time();
    let (note, is_unfinished) = Notes::pair();
    let pool = scene.pool().max_retries(2).on_finish(move |run| {
        if *run.key == "down" {
            note.push(matches!(run.outcome, Outcome::Unfinished(_)));
        }
    });
    let pool = pool.spawn(|&key, ctx| {
        wait_for_close(ctx);
        Err(if key == "invalid" { Failure::permanent(key) } else { key.into() })
    });
    scene.add_all(["down", "invalid"]).unwrap();

    let report = pool.unwrap().shutdown_timeout(HOUR).unwrap();
    assert_eq!(
        (keys_of(&report.unfinished), failed_keys(&report.failed)),
        (vec!["down"], vec!["invalid"])
    );
    assert_eq!(is_unfinished.all(), [false, false, true]);
}

#[test]
fn a_drain_includes_an_edit_that_came_just_after_a_failure() {
    let scene = Scene::new();
    let (tick, _) = scene.stopwatch();
    let pool =
        scene.pool().spawn(move |_, _| if tick() == 0 { Err("a typo".into()) } else { Ok(()) });
    scene.add("file").unwrap();
    scene.settle();
    scene.add("file").unwrap();
    assert_eq!(describe(&scene.snapshot()), "file in 5ms");

    let report = pool.unwrap().shutdown().unwrap();
    assert_eq!((report.stats.succeeded, report.is_complete()), (1, true));
}
