//! A run that was told to stop has not succeeded.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use requeue::{BatchContext, Failure, Outcome, RunContext, StopToken, Stopped, TicketError};

use crate::rig::{HOUR, Key, ZERO, describe, ms, plain};
use crate::scene::{Notes, Scene, failed_keys, keys_of};
use crate::watchdog::until;

/// The ways to wait until one is told to stop.
const WAITS: [fn(&RunContext<Key>); 3] = [
    |ctx| until(|| ctx.should_stop()),
    |ctx| until(|| ctx.check().is_err()),
    |ctx| _ = ctx.sleep(Duration::MAX),
];

const BATCH_WAITS: [fn(&BatchContext<Key>); 4] = [
    |ctx| until(|| ctx.should_stop()),
    |ctx| until(|| ctx.check().is_err()),
    |ctx| _ = ctx.sleep(Duration::MAX),
    |ctx| until(|| ctx.context_of(0).should_stop()),
];

#[test]
fn after_an_edit_the_ok_of_a_stopped_run_answers_no_ticket() {
    for wait in WAITS {
        let scene = Scene::new();
        let (tick, calls) = scene.stopwatch();
        let pool = scene.pool().spawn(move |_, ctx| {
            if tick() == 0 {
                wait(ctx);
            }
            Ok(())
        });
        let _pool = pool.unwrap();
        let ticket = scene.add_tracked("file", plain()).unwrap();
        until(|| calls.len() == 1);
        scene.pause();
        scene.add_with("file", plain().interrupt()).unwrap();
        scene.settle();
        assert!(matches!(ticket.wait_timeout(ZERO), Err(TicketError::Timeout)));
        assert_eq!(describe(&scene.snapshot()), "file ready");

        scene.resume();
        ticket.wait().unwrap();
        assert_eq!((calls.len(), scene.stats().succeeded, scene.stats().cancelled), (2, 1, 1));
    }
}

#[test]
fn at_a_halt_the_key_of_a_stopped_run_that_returns_ok_is_listed() {
    for wait in WAITS {
        let scene = Scene::new();
        let (outcomes, outcome) = mpsc::channel();
        let pool = scene.pool().on_finish(move |run| {
            let is_stopped =
                matches!(run.outcome, Outcome::Unfinished(f) if f.find::<Stopped>().is_some());
            outcomes.send(is_stopped).unwrap();
        });
        let pool = pool.spawn(move |_, ctx| {
            wait(ctx);
            Ok(())
        });
        let ticket = scene.add_tracked("file", plain()).unwrap();
        until(|| scene.stats().running == 1);

        let report = pool.unwrap().shutdown_now().unwrap();
        assert_eq!((&*describe(&report.unfinished), report.stats.succeeded), ("file ready", 0));
        assert!(matches!(ticket.wait(), Err(TicketError::Closed)));
        assert_eq!(Vec::from_iter(outcome.try_iter()), [true]);
    }
}

#[test]
fn a_run_that_was_not_told_of_a_halt_succeeds() {
    let scene = Scene::new();
    scene.add("a").unwrap();
    let report = scene.pool().run(|_, ctx| {
        ctx.check()?;
        ctx.queue().close_now();
        Ok(())
    });

    let report = report.unwrap();
    assert_eq!((report.stats.succeeded, report.is_complete()), (1, true));
}

#[test]
fn a_run_that_was_not_told_of_its_timeout_succeeds() {
    let scene = Scene::new();
    scene.add("a").unwrap();
    let report = scene.pool().run_timeout(ms(1)).until_idle().run(|_, ctx| {
        until(|| Some(Instant::now()) > ctx.deadline());
        Ok(())
    });

    assert_eq!(report.unwrap().stats.succeeded, 1);
}

#[test]
fn the_ok_of_a_run_that_was_told_of_its_timeout_uses_up_a_retry() {
    for wait in WAITS {
        let scene = Scene::new();
        let pool = scene.pool().run_timeout(ms(1)).max_retries(1).spawn(move |_, ctx| {
            wait(ctx);
            Ok(())
        });
        let _pool = pool.unwrap();
        scene.add("a").unwrap();
        scene.pass_all_retries();

        let failed = scene.take_failed();
        assert_eq!((failed_keys(&failed), failed[0].retries), (vec!["a"], 1));
        assert!(failed[0].failure.find::<Stopped>().is_some());
    }
}

/// Describes what is held after a run that does `ask` and returns `Ok` at its timeout, and counts the successes.
fn after_a_timeout(ask: fn(&RunContext<Key>, Duration)) -> (String, u64) {
    let scene = Scene::new();
    let pool = scene.pool().run_timeout(ms(1)).spawn(move |_, ctx| {
        until(|| ctx.should_stop());
        ask(ctx, HOUR);
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add("a").unwrap();
    scene.settle();
    (describe(&scene.snapshot()), scene.stats().succeeded)
}

#[test]
fn a_run_past_its_timeout_succeeds_if_it_asks_for_a_requeue_but_not_for_a_repeat() {
    assert_eq!(after_a_timeout(RunContext::requeue_after), ("a in 3600s".to_owned(), 1));
    assert_eq!(after_a_timeout(RunContext::repeat_every), ("a in 5ms".to_owned(), 0));
}

#[test]
fn a_requeue_does_not_excuse_a_run_that_a_halt_stopped() {
    let scene = Scene::new();
    scene.add("a").unwrap();
    let report = scene.pool().run(|_, ctx| {
        ctx.requeue_after(HOUR);
        ctx.queue().close_now();
        until(|| ctx.should_stop());
        Ok(())
    });

    let report = report.unwrap();
    assert_eq!((&*describe(&report.unfinished), report.stats.succeeded), ("a ready", 0));
}

#[test]
fn at_a_halt_all_keys_of_a_stopped_batch_that_returns_ok_are_listed() {
    for wait in BATCH_WAITS {
        let scene = Scene::new();
        scene.add_all(["a", "b", "c"]).unwrap();
        let report = scene.pool().batches(10).run(|_, ctx| {
            ctx.queue().close_now();
            wait(ctx);
            Ok(())
        });

        assert_eq!(describe(&report.unwrap().unfinished), "a ready, b ready, c ready");
    }
}

#[test]
fn in_a_batch_past_its_timeout_only_the_keys_that_ask_for_a_requeue_succeed() {
    for wait in BATCH_WAITS {
        let scene = Scene::new();
        scene.add_all(["a", "b", "c"]).unwrap();
        let pool = scene.pool().run_timeout(ms(1)).batches(10).spawn(move |_, ctx| {
            wait(ctx);
            ctx.context_of(1).requeue_after(HOUR);
            Ok(())
        });
        let _pool = pool.unwrap();
        scene.settle();

        assert_eq!(describe(&scene.snapshot()), "a in 5ms, c in 5ms, b in 3600s");
        assert_eq!((scene.stats().succeeded, scene.stats().retried), (1, 2));
    }
}

#[test]
fn in_a_batch_only_the_key_that_was_told_of_its_interruption_is_stopped() {
    let (scene, edited) = (Scene::new(), StopToken::new());
    let ((note, told), is_edited) = (Notes::pair(), edited.clone());
    scene.add_all(["a", "b", "c"]).unwrap();
    let pool = scene.pool().batches(10).spawn(move |keys, ctx| {
        is_edited.wait();
        note.push(Vec::from_iter((0..keys.len()).map(|index| ctx.context_of(index).should_stop())));
        Ok(())
    });
    let _pool = pool.unwrap();
    until(|| scene.stats().running == 3);
    scene.pause();
    scene.add_with("b", plain().interrupt()).unwrap();
    edited.stop();
    scene.settle();

    assert_eq!(
        (told.all(), keys_of(&scene.snapshot())),
        (vec![vec![false, true, false]], vec!["b"])
    );
    assert_eq!((scene.stats().succeeded, scene.stats().cancelled), (2, 1));
}

/// An analysis whose every error is taken for a fault of the text.
fn analyse_for_ever(ctx: &RunContext<Key>) -> Result<(), Failure> {
    ctx.sleep(Duration::MAX).context("analysing").map_err(Failure::permanent)
}

#[test]
fn an_interruption_or_a_halt_that_is_passed_on_as_permanent_gives_no_key_up() {
    let scene = Scene::new();
    let (tick, calls) = scene.stopwatch();
    let pool = scene.pool().spawn(move |_, ctx| {
        tick();
        analyse_for_ever(ctx)
    });
    scene.add("file").unwrap();
    until(|| calls.len() == 1);
    scene.add_with("file", plain().interrupt()).unwrap();
    until(|| calls.len() == 2);

    let report = pool.unwrap().shutdown_now().unwrap();
    assert_eq!((describe(&report.unfinished), report.stats.given_up), ("file ready".into(), 0));
}

#[test]
fn a_timeout_that_is_passed_on_as_permanent_gives_its_key_up() {
    let scene = Scene::new();
    scene.add("file").unwrap();
    let pool = scene.pool().run_timeout(ms(1)).until_idle().allow_failures();

    let report = pool.run(|_, ctx| analyse_for_ever(ctx)).unwrap();
    assert_eq!((failed_keys(&report.failed), report.stats.started), (vec!["file"], 1));
}

#[test]
fn a_key_that_was_cancelled_does_not_yield_to_the_timeout_of_its_batch() {
    let scene = Scene::new();
    scene.add_all(["late", "cancelled"]).unwrap();
    let pool = scene.pool().workers(1).run_timeout(ZERO).batches(2).spawn(|keys, ctx| {
        ctx.queue().cancel(&"cancelled");
        for index in 0..keys.len() {
            assert!(ctx.context_of(index).should_stop());
            ctx.context_of(index).requeue_after(HOUR);
        }
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.settle();

    assert_eq!((scene.stats().succeeded, scene.stats().cancelled), (1, 1));
}
