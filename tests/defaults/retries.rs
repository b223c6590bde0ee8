//! When a key runs after a failure.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use requeue::{Failure, KeyInfo, Rate};

use crate::rig::{ZERO, describe, ms, plain, secs};
use crate::scene::{Notes, Scene, crash};
use crate::watchdog::until;

#[test]
fn a_failing_key_that_adds_itself_has_eight_quick_retries_and_then_one_run_a_second() {
    for panics in [false, true] {
        let scene = Scene::new();
        let ((tick, times), (note, retries)) = (scene.stopwatch(), Notes::pair());
        let pool = scene.pool().spawn(move |&key, ctx| {
            tick();
            note.push(ctx.retries());
            ctx.queue().add(key)?;
            if panics { crash() } else { Err("down".into()) }
        });
        scene.add("a").unwrap();
        scene.pass_until(secs(5), ms(1));

        assert_eq!(times.all(), [0, 5, 15, 35, 75, 155, 315, 635, 1275, 2275, 3275, 4275].map(ms));
        assert_eq!(retries.all(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 8, 8]);
        drop(pool.unwrap().shutdown_now());
    }
}

#[test]
fn a_key_that_adds_itself_and_fails_permanently_runs_once_a_second() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().spawn(move |&key, ctx| {
        tick();
        ctx.queue().add(key)?;
        Err(Failure::permanent("invalid"))
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(secs(4), ms(1));

    assert_eq!(times.all(), [0, 1, 2, 3, 4].map(secs));
    assert_eq!(scene.stats().given_up, 5);
}

#[test]
fn an_add_does_not_shorten_retry_after() {
    for adds_itself in [false, true] {
        let scene = Scene::new();
        let (tick, times) = scene.stopwatch();
        let pool = scene.pool().spawn(move |&key, ctx| {
            if tick() > 0 {
                return Ok(());
            } else if adds_itself {
                ctx.queue().add(key)?;
            }
            Err(Failure::retry_after("busy", secs(60)))
        });
        let _pool = pool.unwrap();
        scene.add("a").unwrap();
        scene.settle();
        scene.add("a").unwrap();
        scene.pass_until(secs(120), ms(100));

        assert_eq!(times.all(), [ZERO, secs(60)]);
    }
}

#[test]
fn a_key_that_retries_forever_runs_within_82_seconds_of_the_end_of_an_outage() {
    let (scene, end) = (Scene::new(), secs(22 * 60));
    let (clock, (note, successes)) = (scene.clock.clone(), Notes::pair());
    let pool = scene.pool().retry_forever().spawn(move |_, _| {
        if clock.now() < end {
            return Err("down".into());
        }
        note.push(clock.now());
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(end + secs(82), secs(1));

    assert_eq!((successes.len(), scene.len()), (1, 0));
}

#[test]
fn a_key_is_given_up_after_15_retries_whose_delays_double_from_5_ms() {
    let scene = Scene::new();
    let _pool = scene.pool().spawn(|_, _| Err("down".into())).unwrap();
    scene.add("a").unwrap();
    scene.settle();
    let mut delays = Vec::new();
    while let Some(info) = scene.info(&"a") {
        delays.push(info.due_in);
        scene.pass(info.due_in);
    }

    assert_eq!(delays, Vec::from_iter((0..15).map(|retries| ms(5 << retries))));
    assert_eq!(scene.take_failed()[0].retries, 15);
}

/// The delay of the last default retry, before jitter.
const LAST_DELAY: Duration = ms(81_920);

#[test]
fn the_retries_of_keys_that_fail_together_spread_out_on_the_real_clock() {
    let (scene, start) = (Scene::in_real_time(), Instant::now());
    scene.add_all_with(0..1000, plain().retries(14)).unwrap();
    let _pool = scene.pool().spawn(|_, _| Err("down".into())).unwrap();
    scene.settle();

    let (held, mut in_each_second) = (scene.snapshot(), BTreeMap::<_, u32>::new());
    let allowed = LAST_DELAY * 4 / 5 - start.elapsed()..=LAST_DELAY;
    for info in &held {
        assert!(allowed.contains(&info.due_in), "{info:?}");
        *in_each_second.entry(info.due_in.as_secs()).or_default() += 1;
    }
    // An even spread has 61 in each.
    assert_eq!(held.len(), 1000);
    assert!(in_each_second.values().all(|&keys| keys < 150), "{in_each_second:?}");
}

#[test]
fn the_keys_of_one_batch_are_retried_together_on_the_real_clock() {
    let scene = Scene::in_real_time();
    scene.add_all_with(0..100, plain().retries(14)).unwrap();
    let _pool = scene.pool().batches(50).spawn(|_, _| Err("down".into())).unwrap();
    scene.settle();

    let held = scene.snapshot();
    let together = held.chunk_by(|one, other| one.due_in == other.due_in);
    assert_eq!(Vec::from_iter(together.map(<[_]>::len)), [50, 50]);
}

#[test]
fn a_run_that_is_halted_and_restored_many_times_uses_no_retry_and_has_no_delay() {
    let mut saved = KeyInfo::new("long");
    for _ in 0..15 {
        let scene = Scene::new();
        scene.restore(saved).unwrap();
        let pool = scene.pool().spawn(|_, ctx| Ok(ctx.sleep(Duration::MAX)?)).unwrap();
        until(|| scene.stats().running == 1);

        let mut report = pool.shutdown_now().unwrap();
        assert_eq!(describe(&report.unfinished), "long ready");
        saved = report.unfinished.remove(0);
    }
}

#[test]
fn the_retry_of_a_flushed_row_does_not_linger() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().batches(100).linger(secs(3600));
    let _pool =
        pool.spawn(move |_, _| if tick() == 0 { Err("down".into()) } else { Ok(()) }).unwrap();
    scene.add("row").unwrap();
    scene.flush();
    scene.pass(ms(5));

    assert_eq!((times.all(), scene.stats().succeeded), (vec![ZERO, ms(5)], 1));
}

#[test]
fn a_worker_wakes_for_a_key_whose_run_token_came_while_the_queue_was_empty() {
    let scene = Scene::with(|queue| queue.run_rate(Rate::new(1, secs(1))));
    let _pool = scene.pool().spawn(|_, _| Ok(())).unwrap();
    for key in 0..10 {
        scene.add(key).unwrap();
        scene.wait_idle().unwrap();
        scene.clock.advance(secs(1));
    }
    assert_eq!(scene.stats().succeeded, 10);
}
