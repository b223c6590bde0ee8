//! Work that comes back by `requeue_after` or `repeat_every`.

use std::time::Duration;

use requeue::{Failure, PoolErrorKind, RunContext};

use crate::rig::{HOUR, Key, ZERO, describe, ms, secs};
use crate::scene::{LONGEST_BACKOFF, Notes, Scene, crash, failed_keys};

type Ask = fn(&RunContext<Key>, Duration);

const BOTH_WAYS: [Ask; 2] = [RunContext::requeue_after, RunContext::repeat_every];

#[test]
fn a_poller_that_asks_in_its_last_line_outlives_an_outage_of_an_hour() {
    let (scene, outage) = (Scene::new(), secs(3)..secs(3) + HOUR);
    let (end, clock, (note, polls)) = (outage.end, scene.clock.clone(), Notes::pair());
    let pool = scene.pool().spawn(move |_, ctx| {
        if outage.contains(&clock.now()) {
            return Err("no answer".into());
        }
        note.push(clock.now());
        ctx.requeue_after(secs(1));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("device").unwrap();
    scene.pass_until(end + secs(84), secs(1));

    let polls = polls.all();
    assert_eq!(polls[..3], [0, 1, 2].map(secs));
    assert!(polls[3] <= end + secs(82), "{polls:?}");
    assert_eq!(polls[4..6], [polls[3] + secs(1), polls[3] + secs(2)]);
    // In steps of a second, 16 runs and the requeue take 172 s.
    assert_eq!(scene.stats().given_up, 20);
    assert_eq!(scene.take_failed(), []);
}

#[test]
fn runs_that_start_late_do_not_move_the_slots() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().spawn(move |_, ctx| {
        tick();
        ctx.repeat_every(secs(10));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.settle();
    while scene.clock.now() < HOUR {
        scene.pass(scene.info(&"a").unwrap().due_in + secs(1));
    }

    assert_eq!(times.all().iter().filter(|&&time| time < HOUR).count(), 360);
}

#[test]
fn retries_do_not_move_the_slots() {
    let scene = Scene::new();
    let (clock, (note, successes)) = (scene.clock.clone(), Notes::pair());
    let pool = scene.pool().spawn(move |_, ctx| {
        ctx.repeat_every(secs(600));
        if (secs(600)..secs(660)).contains(&clock.now()) {
            return Err("down".into());
        }
        note.push(clock.now());
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(secs(600), secs(1));
    scene.pass_until(secs(700), ms(5));
    scene.pass_until(secs(1900), secs(1));

    assert_eq!(successes.all(), [ZERO, ms(681_915), secs(1200), secs(1800)]);
}

#[test]
fn an_add_does_not_move_the_slots_and_missed_ones_are_skipped() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().spawn(move |_, ctx| {
        tick();
        ctx.repeat_every(secs(10));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass(secs(3));
    scene.add("a").unwrap();
    scene.pass_until(secs(10), secs(1));
    scene.pass(secs(45));
    scene.pass_until(secs(70), secs(1));

    assert_eq!(times.all(), [0, 3, 10, 55, 60, 70].map(secs));
}

#[test]
fn a_new_period_counts_from_the_run_that_first_asks_for_it() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().spawn(move |_, ctx| {
        ctx.repeat_every(secs(if tick() == 0 { 10 } else { 7 }));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(secs(30), secs(1));

    assert_eq!(times.all(), [0, 10, 17, 24].map(secs));
}

#[test]
fn a_requeue_counts_from_the_end_of_a_run_and_a_repeat_does_not() {
    for (ask, left) in BOTH_WAYS.into_iter().zip(["a in 10s", "a in 7s"]) {
        let scene = Scene::new();
        let clock = scene.clock.clone();
        let pool = scene.pool().spawn(move |_, ctx| {
            ask(ctx, secs(10));
            clock.advance(secs(3));
            Ok(())
        });
        let _pool = pool.unwrap();
        scene.add("a").unwrap();
        scene.settle();

        assert_eq!(describe(&scene.snapshot()), left);
    }
}

#[test]
fn the_backoff_rules_over_a_requeue_until_the_retries_are_used_up() {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().max_retries(3).spawn(move |_, ctx| {
        tick();
        ctx.requeue_after(ms(1));
        Err("down".into())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass_until(ms(1045), ms(1));

    // A key that was given up rests for a second, and then begins again.
    assert_eq!(times.all(), [0, 5, 15, 35, 1035, 1040].map(ms));
    assert_eq!(scene.stats().given_up, 1);
}

/// Runs a key that asks for a run in a minute, and then does `second_run`. Describes what is held after that.
fn held_after(ask: Ask, second_run: fn(&RunContext<Key>) -> Result<(), Failure>) -> String {
    let scene = Scene::new();
    let (tick, times) = scene.stopwatch();
    let pool = scene.pool().max_retries(0).spawn(move |_, ctx| {
        if tick() > 0 {
            return second_run(ctx);
        }
        ask(ctx, secs(60));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.pass(secs(60));
    assert_eq!(times.len(), 2);
    describe(&scene.snapshot())
}

#[test]
fn a_run_that_fails_before_it_asks_keeps_what_the_last_run_asked_for() {
    for ask in BOTH_WAYS {
        assert_eq!(held_after(ask, |_| Err("down".into())), "a in 60s");
        assert_eq!(held_after(ask, |_| crash()), "a in 60s");
    }
}

#[test]
fn periodic_work_ends_with_a_success_that_does_not_ask_again() {
    for ask in BOTH_WAYS {
        assert_eq!(held_after(ask, |_| Ok(())), "");
    }
}

#[test]
fn periodic_work_ends_with_a_permanent_failure_even_if_that_run_has_asked() {
    for ask in BOTH_WAYS {
        let held = held_after(ask, |ctx| {
            BOTH_WAYS.iter().for_each(|ask| ask(ctx, secs(60)));
            Err(Failure::permanent("gone"))
        });
        assert_eq!(held, "");
    }
}

#[test]
fn a_key_that_is_removed_and_added_again_has_no_period() {
    for ask in BOTH_WAYS {
        let scene = Scene::new();
        let (tick, _) = scene.stopwatch();
        let pool = scene.pool().max_retries(0).spawn(move |_, ctx| {
            if tick() > 0 {
                return Err("down".into());
            }
            ask(ctx, secs(60));
            Ok(())
        });
        let _pool = pool.unwrap();
        scene.add("a").unwrap();
        scene.settle();
        assert!(scene.remove(&"a"));
        scene.add("a").unwrap();
        scene.settle();

        assert_eq!((scene.len(), failed_keys(&scene.take_failed())), (0, vec!["a"]));
    }
}

#[test]
fn a_period_is_not_kept_across_a_restore() {
    for ask in BOTH_WAYS {
        let (old, new) = (Scene::new(), Scene::new());
        old.add("a").unwrap();
        let pool = old.pool().spawn(move |_, ctx| {
            ask(ctx, secs(60));
            Ok(())
        });
        old.settle();
        new.restore(pool.unwrap().shutdown().unwrap().unfinished.remove(0)).unwrap();

        let _pool = new.pool().max_retries(0).spawn(|_, _| Err("down".into())).unwrap();
        new.pass(secs(60));
        assert_eq!((new.len(), failed_keys(&new.take_failed())), (0, vec!["a"]));
    }
}

#[test]
fn in_a_job_a_periodic_key_that_is_given_up_does_not_come_back() {
    for ask in BOTH_WAYS {
        let scene = Scene::new();
        scene.add("a").unwrap();
        let result = scene.drive(LONGEST_BACKOFF, || {
            scene.pool().until_idle().run(|_, ctx| {
                ask(ctx, secs(1));
                Err("down".into())
            })
        });

        assert_eq!(result.unwrap_err().kind(), PoolErrorKind::KeysFailed);
        assert_eq!((scene.stats().started, scene.stats().given_up), (16, 1));
    }
}
