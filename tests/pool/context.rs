//! `RunContext`.

use std::time::{Duration, Instant};

use crate::kit::*;

#[test]
fn the_soonest_requeue_takes_effect_only_on_success() {
    let q = Rig::new();
    q.put("succeeds fails panics plain");
    let pool = solo(&q).spawn(|key, ctx| {
        assert_eq!(ctx.requeue_requested(), None);
        if *key == "plain" {
            return Ok(());
        }
        for delay in [3, 2, 4] {
            ctx.requeue_after(ms(delay));
        }
        assert_ne!(*key, "panics");
        if *key == "fails" { fail(key, ctx) } else { Ok(()) }
    });
    q.wait_settled().unwrap();
    assert_eq!(left(pool.unwrap().shutdown()), "succeeds in 2ms, fails in 5ms, panics in 5ms");
}

#[test]
fn it_counts_the_keys_retries() {
    let (q, journal) = (eager(), Journal::default());
    q.put("a");
    let pool = solo(&q).max_retries(2).until_idle().allow_failures();
    let ended = pool.run(|key, ctx| {
        journal.note(ctx.retries());
        fail(key, ctx)
    });
    assert_eq!((left(ended), journal.text()), ("".into(), "0, 1, 2".into()));
}

/// Runs two keys once each. `check` must pass in both runs, which then return `Ok`. Lists their outcomes.
#[track_caller]
fn two_runs(timeout: Option<Duration>, check: impl Fn(&Context) + Send + Sync) -> String {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let pool = solo(&q).stop_on_panic().until_idle().max_retries(0).allow_failures();
    let pool = pool.on_finish(journal.outcomes());
    let pool = timeout.into_iter().fold(pool, |p, t| p.run_timeout(t));
    let ended = pool.run(|_, ctx| {
        check(ctx);
        Ok(())
    });
    assert_eq!(left(ended), "");
    journal.text()
}

/// Like `two_runs`, and both must succeed.
#[track_caller]
fn in_two_runs(timeout: Option<Duration>, check: impl Fn(&Context) + Send + Sync) {
    assert_eq!(two_runs(timeout, check), "a Succeeded, b Succeeded");
}

#[test]
fn sleep_takes_real_time_and_there_is_no_deadline_by_default() {
    in_two_runs(None, |ctx| {
        let start = Instant::now();
        assert_eq!(ctx.sleep(ms(5)), Ok(()));
        assert!(start.elapsed() >= ms(5));
        assert_eq!((ctx.deadline(), ctx.should_stop()), (None, false));
    });
}

#[test]
fn each_run_gets_a_deadline_of_its_own() {
    let before_the_run = std::sync::Mutex::new(Instant::now());
    in_two_runs(Some(HOUR), |ctx| {
        let mut before = before_the_run.lock().unwrap();
        let started = ctx.deadline().unwrap() - HOUR;
        assert!((*before..=Instant::now()).contains(&started));
        assert_eq!(ctx.sleep(ms(1)), Ok(()));
        *before = Instant::now();
    });
}

#[test]
fn a_run_timeout_asks_the_run_to_stop_but_not_the_pool_and_its_ok_is_a_failure() {
    let outcomes = two_runs(Some(ms(5)), |ctx| {
        let stopped = anyhow::Error::new(ctx.sleep(Duration::MAX).unwrap_err());
        let stopped = format!("{stopped:#}");
        assert!(stopped.contains("time") && ctx.should_stop(), "{stopped}");
        assert!(Instant::now() >= ctx.deadline().unwrap());
        assert!(!ctx.stop_token().is_stopped() && !ctx.queue().is_closed());
    });
    assert_eq!(outcomes, "a GaveUp, b GaveUp");
}

#[test]
fn a_run_that_outlasts_its_timeout_and_was_never_told_to_stop_succeeds() {
    in_two_runs(Some(ms(1)), |ctx| until(|| Instant::now() > ctx.deadline().unwrap()));
}

#[test]
fn the_shortest_run_timeout_is_over_at_once_and_the_longest_never() {
    assert_eq!(two_runs(Some(ZERO), |ctx| assert!(ctx.should_stop())), "a GaveUp, b GaveUp");
    in_two_runs(Some(Duration::MAX), |ctx| {
        assert_eq!((ctx.sleep(NANO), ctx.should_stop()), (Ok(()), false));
    });
}

#[test]
fn the_stop_token_fires_for_a_stop_but_not_for_a_drain() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a");
    q.close();
    let notes = journal.clone();
    let pool = solo(&q).spawn(move |_, ctx| {
        notes.note(ctx.stop_token().wait_timeout(ms(5)));
        ctx.stop_token().wait();
        notes.note(ctx.should_stop());
        Ok(())
    });
    until(|| !journal.text().is_empty());
    assert_eq!(left(pool.unwrap().shutdown_now()), "a ready");
    assert_eq!(journal.text(), "false, true");
}

#[test]
fn a_handler_can_be_called_without_a_pool() {
    let q = Rig::new();
    let ctx = Context::for_test(&q, 3);
    assert_eq!((ctx.retries(), ctx.worker(), ctx.priority()), (3, 0, 0));
    assert_eq!((ctx.deadline(), ctx.should_stop()), (None, false));
    assert_eq!((ctx.requeue_requested(), ctx.sleep(NANO)), (None, Ok(())));

    ctx.requeue_after(HOUR);
    ctx.queue().add("child").unwrap();
    assert_eq!(ctx.requeue_requested(), Some(HOUR));
    assert_eq!(q.held(), "child ready");

    ctx.stop_token().stop();
    assert!(ctx.should_stop() && ctx.sleep(HOUR).is_err());
}

#[test]
fn check_fails_for_an_interruption_and_for_a_halt_and_only_the_first_is_an_interruption() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a");
    let ended = solo(&q).batches(1).run(|keys, batch| {
        let ctx = batch.context_of(0);
        let look = || {
            journal.note(format!(
                "{} {} {}",
                ctx.check().is_err(),
                ctx.is_interrupted(),
                batch.check().is_err()
            ))
        };
        look();
        if q.stats().started == 1 {
            q.add_with(keys[0], plain().interrupt())?;
        } else {
            q.close_now();
        }
        look();
        Ok(ctx.check()?)
    });
    assert_eq!(left(ended), "a ready");
    assert_eq!(
        journal.text(),
        "false false false, true true false, false false false, true false true"
    );
}
