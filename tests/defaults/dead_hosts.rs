//! Hosts that do not answer, under `retry_group` and `postpone_group`.

use std::time::Duration;

use requeue::{Failure, Outcome, PoolErrorKind, RunContext, StopToken, TakeError, TicketError};

use crate::rig::{HOUR, Key, NANO, ZERO, ms, plain, secs};
use crate::scene::{Notes, Page, Scene, failed_keys, sorted};
use crate::watchdog::until;

fn down() -> Result<(), Failure> {
    Err(Failure::retry_group("connection refused"))
}

fn pages(host: char, count: u32) -> Vec<Page> {
    (0..count).map(|page| (host, page)).collect()
}

#[test]
fn a_probe_that_hangs_holds_the_other_keys_back_for_30_seconds() {
    let (scene, _hosts) = Scene::with_hosts(|queue| queue);
    let (tick, calls) = scene.stopwatch();
    let pool = scene.pool().workers(8).spawn(move |_, ctx| match tick() {
        0 => down(),
        1 => Ok(ctx.sleep(Duration::MAX)?),
        _ => Ok(()),
    });
    let pool = pool.unwrap();
    scene.add(('a', 100)).unwrap();
    scene.settle();
    scene.add_all(pages('a', 100)).unwrap();
    scene.clock.advance(ms(5));
    until(|| calls.len() == 2);

    scene.clock.advance(secs(30) - NANO);
    assert_eq!(scene.try_take().err(), Some(TakeError::Empty));
    assert_eq!(scene.stats().started, 2);
    scene.clock.advance(NANO);
    until(|| scene.stats().succeeded == 100);
    assert_eq!(pool.shutdown_now().unwrap().unfinished.len(), 1);
}

#[test]
fn a_run_from_before_the_pause_does_not_hold_the_probe_back() {
    let (scene, gate) = (Scene::new(), StopToken::new());
    let ((tick, times), slow) = (scene.stopwatch(), gate.clone());
    let pool = scene.pool().spawn(move |&key, _| {
        if key == "slow" {
            slow.wait();
        } else if tick() == 0 {
            return down();
        }
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("slow").unwrap();
    until(|| scene.stats().running == 1);
    scene.add("quick").unwrap();
    until(|| scene.stats().retried == 1);
    scene.clock.advance(ms(5));
    until(|| scene.stats().succeeded == 1);
    gate.stop();

    assert_eq!(times.all(), [ZERO, ms(5)]);
}

/// The times, in ms, at which a host that stays down is called for a key that does `ask` in each run.
fn calls_past_max_retries(ask: fn(&RunContext<Key>)) -> Vec<u128> {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().max_retries(2).spawn(move |_, ctx| {
        tick();
        ask(ctx);
        down()
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(secs(12), ms(5));
    times.all().iter().map(Duration::as_millis).collect()
}

#[test]
fn past_max_retries_a_key_that_repeats_has_one_call_for_each_pause() {
    let calls = calls_past_max_retries(|ctx| ctx.repeat_every(ms(1)));
    assert_eq!(calls, [0, 5, 15, 35, 75, 155, 315, 635, 1275, 2555, 5115, 10_235]);
}

#[test]
fn past_max_retries_a_key_that_adds_itself_has_one_call_for_each_pause() {
    let calls = calls_past_max_retries(|ctx| _ = ctx.queue().add("a"));
    // From its third call on it is given up, and so waits for a second even if the pause is shorter.
    assert_eq!(calls, [0, 5, 15, 1015, 2015, 3015, 4015, 5015, 6015, 7295, 9855]);
}

#[test]
fn a_crawl_that_finds_more_pages_of_a_dead_host_ends_within_five_minutes_and_names_them() {
    // The host's first page is given up after 164 s.
    for first_find in [0, 100, 150, 170, 200] {
        let (scene, _hosts) = Scene::with_hosts(|queue| queue);
        scene.add(('d', 40)).unwrap();
        for page in 0..40 {
            scene.add_after(('a', page), secs(first_find + u64::from(page))).unwrap();
        }
        let result = scene.drive(ms(100), || {
            scene.pool().until_idle().run(|&(host, page), ctx| match host {
                'a' => Ok(ctx.queue().add(('d', page)).map(drop)?),
                _ => down(),
            })
        });

        let error = result.unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::KeysFailed);
        assert!(error.to_string().starts_with("41 key(s) failed"), "{error}");
        assert_eq!(sorted(failed_keys(&scene.take_failed())), pages('d', 41));
        assert!(scene.clock.now() <= secs(300), "{:?}", scene.clock.now());
    }
}

#[test]
fn a_service_waits_for_a_host_that_is_down_for_an_hour() {
    let (scene, _hosts) = Scene::with_hosts(|queue| queue);
    let clock = scene.clock.clone();
    let _pool =
        scene.pool().spawn(move |_, _| if clock.now() < HOUR { down() } else { Ok(()) }).unwrap();
    scene.add_all(pages('a', 100)).unwrap();
    scene.pass_until(HOUR + secs(2 * 82), secs(1));

    assert_eq!((scene.stats().succeeded, scene.stats().given_up), (100, 0));
}

#[test]
fn only_the_failure_that_begins_a_streak_uses_up_a_retry() {
    let scene = Scene::new();
    let (note, retries) = Notes::pair();
    let pool = scene
        .pool()
        .spawn(move |_, ctx| if note.push(ctx.retries()) < 4 { down() } else { Ok(()) });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_all_retries();

    assert_eq!(retries.all(), [0, 1, 1, 1, 1]);
}

#[test]
fn a_service_with_max_retries_gives_up_the_ready_keys_of_a_dead_host_with_no_call() {
    let (scene, _hosts) = Scene::with_hosts(|queue| queue);
    let ((tick, calls), (note, given_up)) = (scene.stopwatch(), Notes::pair());
    scene.add_all(pages('d', 19)).unwrap();
    let ticket = scene.add_tracked(('d', 19), plain()).unwrap();
    scene.add_after(('d', 20), HOUR).unwrap();
    let pool = scene.pool().workers(1).max_retries(2).on_finish(move |run| {
        if matches!(run.outcome, Outcome::GaveUp(_)) {
            note.push(*run.key);
        }
    });
    let pool = pool.spawn(move |_, _| {
        tick();
        down()
    });
    let _pool = pool.unwrap();
    scene.pass_until(secs(1), ms(5));
    until(|| scene.len() == 1);

    assert_eq!(calls.all(), [0, 5, 15].map(ms));
    assert_eq!((sorted(given_up.all()), scene.stats().given_up), (pages('d', 20), 20));
    let Err(TicketError::GaveUp(Some(failure))) = ticket.wait() else { panic!("no failure") };
    assert_eq!(failure.to_string(), "connection refused");
}

#[test]
fn a_key_that_fails_long_after_a_streak_has_an_ordinary_retry() {
    let ((scene, _hosts), month) = (Scene::with_hosts(|queue| queue), 30 * 24 * HOUR);
    let (tick, times) = scene.stopwatch();
    let pool = scene
        .pool()
        .max_retries(3)
        .spawn(move |&(_, page), _| if page == 0 || tick() == 0 { down() } else { Ok(()) });
    let _pool = pool.unwrap();
    scene.add_after(('a', 1), month).unwrap();
    scene.add(('a', 0)).unwrap();
    scene.pass_until(secs(1), ms(5));
    scene.pass(month - secs(1));
    scene.pass(ms(5));

    assert_eq!(times.all(), [month, month + ms(5)]);
    assert_eq!((scene.stats().succeeded, failed_keys(&scene.take_failed())), (1, vec![('a', 0)]));
}

#[test]
fn resume_does_not_cut_a_postponed_queue_short() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().spawn(move |_, _| match tick() {
        0 => Err(Failure::postpone_group("429", HOUR)),
        _ => Ok(()),
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.settle();
    scene.add("b").unwrap();
    scene.pause();
    scene.resume();

    assert!(scene.is_paused());
    scene.pass_until(HOUR, secs(60));
    assert_eq!(times.all(), [ZERO, HOUR, HOUR]);
}

#[test]
fn resume_ends_a_streak() {
    let (scene, hosts) = Scene::with_hosts(|queue| queue);
    let pool = scene.pool().spawn(|&(_, page), _| if page == 0 { down() } else { Ok(()) });
    let _pool = pool.unwrap();
    scene.add(('a', 0)).unwrap();
    scene.pass(ms(5));
    scene.add(('a', 1)).unwrap();
    scene.settle();
    assert_eq!((hosts.stats(&'a').failures, scene.stats().succeeded), (2, 0));

    hosts.resume(&'a');
    assert_eq!(hosts.stats(&'a').failures, 0);
    scene.settle();
    assert_eq!(scene.stats().succeeded, 1);
}

#[test]
fn a_key_that_is_added_as_its_host_is_given_up_gets_a_call_of_its_own() {
    let (scene, _hosts) = Scene::with_hosts(|queue| queue);
    let (queue, (note, _)) = (scene.queue.clone(), Notes::pair());
    scene.add_all(pages('a', 3)).unwrap();
    let pool = scene.pool().workers(1).max_retries(0).on_finish(move |_| {
        // The first failure begins the streak, and the second is the probe's.
        if note.push(()) == 1 {
            queue.add(('a', 100)).unwrap();
        }
    });
    let _pool = pool.spawn(|&(_, page), _| if page == 100 { Ok(()) } else { down() }).unwrap();
    scene.pass_all_retries();

    assert_eq!(
        (sorted(failed_keys(&scene.take_failed())), scene.stats().succeeded),
        (pages('a', 3), 1)
    );
}
