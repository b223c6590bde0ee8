//! `on_finish`.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use requeue::{Failure, Outcome, Run};

use crate::kit::*;

fn outcome(run: &Run<'_, Key>) -> String {
    let outcome = match run.outcome {
        Outcome::Succeeded => "succeeded".into(),
        Outcome::Retrying(failure) => format!("retrying: {failure}"),
        Outcome::GaveUp(failure) => format!("gave up: {failure}"),
        Outcome::Unfinished(failure) => format!("unfinished: {failure}"),
        Outcome::Postponed(failure) => format!("postponed: {failure}"),
        Outcome::Removed(failure) => format!("removed: {failure}"),
        _ => unreachable!("{run:?}"),
    };
    format!("{}#{} {outcome}", run.key, run.retries)
}

#[test]
fn a_hook_sees_the_outcome_of_every_run() {
    let (q, journal) = (eager(), Journal::default());
    q.put("a b c d e");
    let pool = solo(&q).max_retries(1);
    let pool = pool.on_finish(|run| journal.note(outcome(run)));
    let ended = pool.run(|key, ctx| match (*key, ctx.retries()) {
        ("a", _) => Ok(()),
        ("b", _) => Err(Failure::permanent("gone")),
        ("c", _) => Err(Failure::postpone("busy", HOUR)),
        ("d", _) => {
            q.remove(key);
            Err("too late".into())
        }
        ("e", 1) => {
            q.put("f");
            Err("twice".into())
        }
        ("e", _) => Err("once".into()),
        _ => {
            q.close();
            Err("cut off".into())
        }
    });
    assert_eq!(left(ended), "f in 0ns retries=1, c in 3600s");
    assert_eq!(
        journal.text(),
        "a#0 succeeded, b#0 gave up: gone, c#0 postponed: busy, d#0 removed: too late, \
         e#0 retrying: once, e#1 gave up: twice, f#0 retrying: cut off, \
         f#1 unfinished: cut off"
    );
    assert_eq!(
        q.totals(),
        "added=6 started=8 succeeded=1 retried=3 given_up=2 postponed=1 cancelled=1 removed=1"
    );
}

#[test]
fn a_hook_runs_on_the_worker_before_the_key_is_released() {
    let (q, start) = (Rig::new(), Instant::now());
    let (in_handler, in_hook) = (Mutex::new(None), Mutex::new(None));
    q.put("a");
    let pool = solo(&q).feed(nothing_more).on_finish(|run| {
        assert!((ms(5)..=start.elapsed()).contains(&run.elapsed));
        *in_hook.lock().unwrap() = Some((thread::current().id(), run.worker, q.held()));
    });
    let ended = pool.run(|_, ctx| {
        *in_handler.lock().unwrap() = Some((thread::current().id(), ctx.worker(), q.held()));
        Ok(ctx.sleep(ms(5))?)
    });
    assert_eq!(left(ended), "");
    let in_hook = in_hook.into_inner().unwrap().unwrap();
    assert_eq!(in_hook.2, "a running");
    assert_eq!(Some(in_hook), in_handler.into_inner().unwrap());
}

#[test]
fn hooks_run_in_order_and_one_that_panics_changes_nothing() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let ended = solo(&q)
        .feed(nothing_more)
        .on_finish(|run| journal.note(run.key))
        .on_finish(|_| panic!("a broken hook"))
        .on_finish(|run| journal.note(outcome(run)))
        .run(succeed);
    assert!(ended.unwrap().is_complete());
    assert_eq!(journal.text(), "a, a#0 succeeded, b, b#0 succeeded");
}
