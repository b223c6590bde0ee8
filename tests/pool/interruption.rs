//! Runs that are made pointless, and handlers that trigger themselves.

use requeue::{Backoff, Failure, QueueBuilder, ThreadPool};

use crate::kit::*;

type Ending = fn(&Context) -> Result<(), Failure>;

const BOOM: Ending = |_| Err("boom".into());
const STOPPED: Ending = |ctx| Ok(ctx.sleep(HOUR)?);
const PERMANENT: Ending = |_| Err(Failure::permanent("gone"));
const POSTPONED: Ending = |_| Err(Failure::postpone("busy", ms(7)));

fn interrupt(q: &Rig) {
    q.put_with("a", plain().interrupt());
}

fn cancel(q: &Rig) {
    assert!(q.cancel(&"a"));
}

/// Runs "a" once: `meanwhile` is called during the run, and then the handler does its `ending`.
/// Describes the outcome, the counter that the run went into, and the key.
fn one_run(q: &Rig, max_retries: u32, meanwhile: impl FnOnce(&Rig), ending: Ending) -> String {
    let journal = Journal::default();
    q.put("a");
    let pool = solo(q).max_retries(max_retries).on_finish(journal.outcomes());
    let notes = journal.clone();
    let pool = pool.spawn(move |_, ctx| {
        until(|| notes.text() == "go");
        ending(ctx)
    });
    until(|| q.stats().running == 1);
    q.pause();
    meanwhile(q);
    journal.note("go");
    q.wait_settled().unwrap();
    drop(pool);
    let (text, totals) = (journal.text(), q.totals());
    let counter = totals.split_once("started=1 ").unwrap().1.split('=').next().unwrap();
    format!("{}, {counter}: {}", text.strip_prefix("go, a ").unwrap(), q.held())
}

#[test]
fn a_failure_after_an_interruption_is_cancelled_whatever_the_retry_limit() {
    for ending in [BOOM, STOPPED, |_: &Context| Err(Failure::retry_after("slow", HOUR))] {
        assert_eq!(one_run(&Rig::new(), 0, interrupt, ending), "Interrupted, cancelled: a ready");
        assert_eq!(one_run(&Rig::new(), 0, cancel, ending), "Removed, cancelled: ");
    }
}

#[test]
fn success_and_a_panic_count_as_usual() {
    let run = |max_retries, ending| one_run(&Rig::new(), max_retries, interrupt, ending);
    assert_eq!(run(0, |_| Ok(())), "Succeeded, succeeded: a ready");
    assert_eq!(run(0, |_| panic!("boom")), "GaveUp, given_up: a ready");
    assert_eq!(run(1, |_| panic!("boom")), "Retrying, retried: a ready");
}

#[test]
fn the_first_outcome_that_applies_holds() {
    let run = |meanwhile: &[fn(&Rig)], ending| {
        one_run(&Rig::new(), 0, |q| meanwhile.iter().for_each(|act| act(q)), ending)
    };
    let close: fn(&Rig) = |q| q.close();
    assert_eq!(run(&[interrupt, cancel, close], PERMANENT), "GaveUp, given_up: ");
    assert_eq!(run(&[interrupt, cancel, close], POSTPONED), "Removed, cancelled: ");
    assert_eq!(run(&[interrupt, close], POSTPONED), "Postponed, postponed: a in 7ms");
    assert_eq!(run(&[interrupt, close], BOOM), "Interrupted, cancelled: a ready");
    assert_eq!(run(&[close], BOOM), "Unfinished, retried: a in 5ms");
    assert_eq!(run(&[], BOOM), "GaveUp, given_up: ");
}

#[test]
fn the_key_runs_again_as_the_add_asked_with_its_retries_and_the_higher_priority() {
    for (asked, kept) in [(1, 5), (9, 9)] {
        let q = Rig::new();
        q.put_with("a", priority(5).retries(3));
        let add = |q: &Rig| _ = q.put_with("a", after(40).priority(asked).interrupt());
        let expected = format!("Interrupted, cancelled: a in 40ms retries=3 priority={kept}");
        assert_eq!(one_run(&q, 3, add, STOPPED), expected);
    }
}

#[test]
fn under_strict_backoff_only_stopped_is_excused() {
    let run = |ending| one_run(&Rig::with(QueueBuilder::strict_backoff), 1, interrupt, ending);
    assert_eq!(run(BOOM), "Retrying, retried: a in 5ms");
    assert_eq!(run(STOPPED), "Interrupted, cancelled: a ready");
    let wrapped: Ending = |ctx| Ok(anyhow::Context::context(ctx.sleep(HOUR), "analysing")?);
    assert_eq!(run(wrapped), "Interrupted, cancelled: a ready");
}

#[test]
fn a_plain_add_a_removal_and_an_add_after_a_close_interrupt_nothing() {
    let goes_on: Ending = |ctx| Ok(ctx.sleep(ZERO)?);
    let add = |q: &Rig| _ = q.put("a");
    assert_eq!(one_run(&Rig::new(), 0, add, goes_on), "Succeeded, succeeded: a ready");
    let remove = |q: &Rig| assert!(q.remove(&"a"));
    assert_eq!(one_run(&Rig::new(), 0, remove, goes_on), "Succeeded, succeeded: ");
    let own_add: Ending = |ctx| {
        ctx.queue().add_with("a", plain().interrupt())?;
        Ok(ctx.sleep(ZERO)?)
    };
    assert!(one_run(&Rig::new(), 0, |q| q.close(), own_add).starts_with("Succeeded"));
}

#[test]
fn an_interruption_ends_a_sleep_and_reaches_no_other_run() {
    for (stop, later_runs) in [(interrupt as fn(&Rig), "a false, "), (cancel, "")] {
        let (q, journal) = (Rig::new(), Journal::default());
        q.put("a");
        let notes = journal.clone();
        let pool = solo(&q).spawn(move |key, ctx| {
            if ctx.queue().stats().started > 1 {
                notes.note(format!("{key} {}", ctx.should_stop()));
                return Ok(());
            }
            notes.note(ctx.should_stop());
            let failure = Failure::from(ctx.sleep(HOUR).unwrap_err());
            notes.note(format!("{failure:#}"));
            notes.note(format!("{} {}", ctx.should_stop(), ctx.stop_token().is_stopped()));
            Err(failure)
        });
        journal.wait_for("false");
        std::thread::sleep(ms(2));
        stop(&q);
        q.wait_idle().unwrap();
        q.put("b");
        assert!(pool.unwrap().finish().unwrap().is_complete());
        let stopped = "false, the run was stopped: it was interrupted, true false";
        assert_eq!(journal.text(), format!("{stopped}, {later_runs}b false"));
    }
}

#[test]
fn with_strict_backoff_a_handler_that_adds_its_key_and_fails_keeps_to_the_backoff() {
    let q = Rig::with(|q| q.backoff(Backoff::constant(secs(1))).strict_backoff());
    q.put("a");
    let pool = ThreadPool::builder(&q).workers(2).max_retries(3).spawn(|key, ctx| {
        ctx.queue().add(key)?;
        fail(key, ctx)
    });
    for runs in 1..=4 {
        q.wait_settled().unwrap();
        assert_eq!(q.stats().started, runs);
        q.pass(if runs < 4 { secs(1) } else { ZERO });
    }
    assert_eq!((q.stats().retried, q.stats().given_up), (3, 1));
    assert_eq!(left(pool.unwrap().shutdown()), "a in 1s");
}

#[test]
fn with_a_cooldown_a_handler_that_adds_its_key_runs_once_in_each_gap() {
    let q = Rig::with(|q| q.cooldown(secs(1)));
    q.put("a");
    let pool = ThreadPool::builder(&q).workers(2);
    let pool = pool.spawn(|key, ctx| Ok(ctx.queue().add(key).map(drop)?)).unwrap();
    for runs in 1..=3 {
        for step in [secs(1) - NANO, NANO] {
            q.wait_settled().unwrap();
            assert_eq!(q.stats().started, runs);
            q.pass(step);
        }
    }
    q.wait_settled().unwrap();
    // A drain does not wait for the gap, and includes the last add: at its start, and again at its end.
    assert_eq!(pool.shutdown().unwrap().stats.started, 6);
}

#[test]
fn a_key_that_is_cancelled_and_added_again_during_its_last_run_starts_afresh() {
    type Ending = fn() -> Result<(), requeue::Failure>;
    let endings: [Ending; 3] = [
        || Err("boom".into()),
        || panic!("boom"),
        || Err(requeue::Failure::retry_after("boom", HOUR)),
    ];
    for (is_strict, end) in [false, true].into_iter().flat_map(|s| endings.map(|end| (s, end))) {
        let q = Rig::with(|q| if is_strict { q.strict_backoff() } else { q });
        q.put_with("a", plain().retries(3));
        let counts = Journal::default();
        let pool = solo(&q).max_retries(3).spawn({
            let counts = counts.clone();
            move |key, ctx| {
                counts.note(ctx.retries());
                match ctx.retries() {
                    3 => {
                        assert!(ctx.queue().cancel(key) && ctx.queue().add(key).is_ok());
                        end()
                    }
                    0 => Err("the new key fails once".into()),
                    _ => Ok(()),
                }
            }
        });
        q.wait_settled().unwrap();
        assert_eq!((counts.text().as_str(), q.held().as_str()), ("3, 0", "a in 5ms"));
        q.pass(ms(5));
        let stats = pool.unwrap().finish().unwrap().stats;
        assert_eq!((stats.succeeded, stats.given_up), (1, 0));
    }
}
