//! What a handler's error or panic does to its key.

use std::panic::panic_any;
use std::sync::Barrier;

use requeue::{Backoff, Failure, Outcome, PoolErrorKind, ThreadPool};

use crate::kit::*;

/// The counters after one key has failed for as long as the pool lets it.
fn exhaust(settings: fn(Builder) -> Builder, handler: fn() -> Failure) -> String {
    let q = eager();
    q.put("a");
    let pool = settings(solo(&q).feed(nothing_more).allow_failures());
    assert_eq!(left(pool.run(move |_, _| Err(handler()))), "");
    q.totals()
}

fn given_up_after(retries: u32) -> String {
    let runs = retries + 1;
    format!("added=1 started={runs} retried={retries} given_up=1").replace(" retried=0", "")
}

fn boom() -> Failure {
    "boom".into()
}

#[test]
fn a_key_gets_fifteen_retries_unless_told_otherwise() {
    assert_eq!(exhaust(|pool| pool, boom), given_up_after(15));
    assert_eq!(exhaust(|pool| pool.max_retries(2), boom), given_up_after(2));
    assert_eq!(exhaust(|pool| pool.max_retries(0), boom), given_up_after(0));
}

#[test]
fn panics_and_failures_with_their_own_delay_use_up_retries_too() {
    let failures: [fn() -> Failure; 3] =
        [|| panic!("boom"), || panic_any(7), || Failure::retry_after("boom", ZERO)];
    for failure in failures {
        assert_eq!(exhaust(|p| p.max_retries(2), failure), given_up_after(2));
    }
}

#[test]
fn a_permanent_failure_is_given_up_at_once() {
    let totals = exhaust(Builder::retry_forever, || Failure::permanent("gone"));
    assert_eq!(totals, given_up_after(0));
}

#[test]
fn any_permanent_if_test_gives_a_key_up() {
    let second_of_three = |pool: Builder| {
        pool.permanent_if(|_| false)
            .permanent_if(|failure| failure.to_string() == "boom")
            .permanent_if(|_| false)
    };
    assert_eq!(exhaust(second_of_three, boom), given_up_after(0));
    assert_eq!(exhaust(second_of_three, || "x".into()), given_up_after(15));
}

#[test]
fn permanent_if_is_not_asked_about_a_stop_a_postponement_or_a_panic() {
    let (q, asked) = (eager(), Journal::default());
    q.put("a");
    let pool = solo(&q).run_timeout(NANO).feed(nothing_more).allow_failures();
    let pool = pool.permanent_if(|failure| {
        asked.note(failure);
        true
    });
    let ended = pool.run(|_, ctx| match q.stats().started {
        1 => Ok(ctx.sleep(HOUR)?),
        2 => Ok(ctx.sleep(HOUR).map_err(anyhow::Error::new)?),
        3 => Ok(anyhow::Context::context(ctx.sleep(HOUR), "while waiting")?),
        4 => Err(Failure::postpone("not now", ZERO)),
        5 => panic!("boom"),
        _ => Err("ordinary".into()),
    });
    assert_eq!((left(ended), asked.text()), ("".into(), "ordinary".into()));
}

#[test]
fn retry_forever_outlasts_any_count() {
    let q = Rig::new();
    q.put_with("a", plain().retries(u32::MAX));
    let pool = solo(&q).max_retries(1).retry_forever().spawn(fail).unwrap();
    q.wait_settled().unwrap();
    assert_eq!(left(pool.shutdown()), "a in 81.92s retries=4294967295");
}

#[test]
fn a_failure_waits_for_the_backoff_or_for_its_own_delay() {
    let q = Rig::new();
    q.put("plain timed postponed");
    let pool = solo(&q).spawn(|key, _| match *key {
        "timed" => Err(Failure::retry_after("busy", ms(7))),
        "postponed" => Err(Failure::postpone("not now", ms(9))),
        _ => Err(boom()),
    });
    for time in [ZERO, ms(9)] {
        q.pass(time);
        q.wait_settled().unwrap();
    }
    assert_eq!(
        left(pool.unwrap().shutdown()),
        "timed in 7ms retries=1, postponed in 9ms, plain in 10ms retries=1"
    );
}

#[test]
fn postponements_use_up_no_retries() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).max_retries(0).feed(nothing_more);
    let ended = pool.run(|_, _| match q.stats().postponed {
        0..3 => Err(Failure::postpone("not now", ZERO)),
        _ => Ok(()),
    });
    assert!(ended.unwrap().is_complete());
    assert_eq!(q.totals(), "added=1 started=4 succeeded=1 postponed=3");
}

#[test]
fn a_key_added_during_its_last_try_runs_again_after_a_second() {
    let q = eager();
    q.put("a");
    let pool = solo(&q).max_retries(0).spawn(|key, ctx| match ctx.queue().stats().given_up {
        0 => Err(format!("{:?}", ctx.queue().add(key)?).into()),
        _ => Ok(()),
    });
    q.wait_settled().unwrap();
    assert_eq!(q.held(), "a in 1s");
    q.pass(secs(1));
    assert!(pool.unwrap().finish().unwrap().is_complete());
    assert_eq!(q.totals(), "added=2 started=2 succeeded=1 given_up=1");
}

#[test]
fn on_a_closed_queue_only_a_permanent_failure_gives_a_key_up() {
    let q = Rig::new();
    q.put("fails panics permanent judged");
    q.close();
    let judged = |failure: &Failure| failure.to_string() == "judged";
    let pool = solo(&q).max_retries(0).permanent_if(judged);
    let ended = pool.run(|key, _| match *key {
        "panics" => panic!("boom"),
        "permanent" => Err(Failure::permanent("gone")),
        _ => Err((*key).into()),
    });
    assert_eq!(left(ended), "fails in 5ms, panics in 5ms");
    assert_eq!(q.totals(), "added=4 started=4 retried=2 given_up=2");
}

#[test]
fn a_panic_in_one_of_eight_runs_is_reported_and_retried_and_costs_no_worker() {
    let (q, journal, all_eight) = (Rig::new(), Journal::default(), Barrier::new(8));
    let ended = ThreadPool::builder(&q)
        .workers(8)
        .on_finish(|run| match run.outcome {
            Outcome::Retrying(failure) if failure.is_panic() => journal.note(failure),
            _ => {}
        })
        .feed(|_| {
            q.put("a b c d e f g h");
            q.wait_settled()?;
            q.pass(ms(5));
            q.put("b c d e f g h");
            Ok(())
        })
        .run(|key, ctx| {
            all_eight.wait();
            assert!(*key != "a" || ctx.retries() > 0, "a broke");
            Ok(())
        });
    assert!(ended.unwrap().is_complete());
    assert_eq!(q.totals(), "added=15 started=16 succeeded=15 retried=1");
    assert!(journal.text().contains("a broke"));
}

#[test]
fn stop_on_panic_stops_with_the_panics_message_and_keeps_the_key() {
    let q = Rig::new();
    q.put("fails panics waits");
    let pool = solo(&q).stop_on_panic().max_retries(0);
    let ended = pool.run(|key, _| match *key {
        "panics" => panic!("index {} is out of range", key.len()),
        _ => Err(boom()),
    });
    assert_error(ended, PoolErrorKind::Panic, &["index 6 is out of range"]);
    assert_eq!(q.held(), "waits ready, panics in 5ms");
    assert!(q.is_closed());
}

#[test]
fn the_backoff_is_asked_once_for_each_failure() {
    let asked = Journal::default();
    let journal = asked.clone();
    let backoff = Backoff::from_fn(move |retries| {
        journal.note(retries);
        ZERO
    });
    let q = Rig::with(|q| q.backoff(backoff));
    q.put("a");
    let report = solo(&q).max_retries(2).until_idle().allow_failures().run(fail).unwrap();
    assert_eq!((report.stats.given_up, asked.text().as_str()), (1, "0, 1, 2"));
}
