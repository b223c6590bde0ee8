//! Halving a batch, to find the keys that spoil it.

use std::sync::Mutex;
use std::time::Duration;

use requeue::{BatchBuilder, Failure, GroupLimits, Queue, Rate, ThreadPool};

use crate::kit::*;

fn halving<'a>(pool: requeue::PoolBuilder<'a, Key>) -> BatchBuilder<'a, Key> {
    pool.batches(100).bisect_if(Failure::is_permanent)
}

/// Notes each call, and then refuses it if it has a key with a "!".
fn strict(calls: &Journal) -> impl Fn(&[Key], &Batch) -> Result<(), Failure> + use<> {
    let note = calls.batches();
    move |keys, ctx| {
        note(keys, ctx)?;
        if keys.concat().contains('!') { Err(Failure::permanent("refused")) } else { Ok(()) }
    }
}

#[test]
fn one_bad_key_in_512_takes_19_calls_and_512_take_1023() {
    let _watchdog = Watchdog::start();
    for (bad, calls_expected) in [(0..1, 19), (300..301, 19), (511..512, 19), (0..512, 1023)] {
        let (queue, calls, given_up) = (Queue::new(), Mutex::new(0), Mutex::new(Vec::new()));
        queue.add_all(0..512).unwrap();
        let pool = ThreadPool::builder(&queue).until_idle().on_finish(|run| {
            if matches!(run.outcome, requeue::Outcome::GaveUp(_)) {
                given_up.lock().unwrap().push(*run.key);
            }
        });
        let report = pool.batches(512).bisect_if(Failure::is_permanent).run(|ids: &[u32], _| {
            *calls.lock().unwrap() += 1;
            if ids.iter().any(|id| bad.contains(id)) {
                Err(Failure::permanent("bad"))
            } else {
                Ok(())
            }
        });
        let stats = report.unwrap().stats;
        assert_eq!((stats.started, stats.succeeded), (512, 512 - bad.len() as u64));
        assert_eq!(calls.into_inner().unwrap(), calls_expected);
        assert_eq!(given_up.into_inner().unwrap(), Vec::from_iter(bad));
    }
}

#[test]
fn a_marked_key_is_in_no_later_call_and_each_key_gets_one_verdict() {
    let (q, calls, outcomes) = (Rig::new(), Journal::default(), Journal::default());
    q.put("a marked b c! d");
    let strict = strict(&calls);
    let pool = halving(solo(&q).max_retries(0).until_idle().on_finish(outcomes.outcomes()));
    let report = pool.run(|keys, ctx| {
        keys.iter().position(|&key| key == "marked").into_iter().for_each(|at| ctx.fail(at, "no"));
        strict(keys, ctx)
    });
    assert_eq!(report.unwrap().stats.given_up, 2);
    assert_eq!(calls.text(), "a marked b c! d, a b, c! d, c!, d");
    assert_eq!(outcomes.text(), "marked GaveUp, a Succeeded, b Succeeded, c! GaveUp, d Succeeded");
}

#[test]
fn a_failure_that_no_key_is_to_blame_for_ends_the_halving_and_goes_to_all_undecided_keys() {
    type Make = fn() -> Failure;
    let failures: [(Make, &str); 6] = [
        (|| "does not pass".into(), "Retrying"),
        (|| Failure::retry_group("passes"), "Retrying"),
        (|| Failure::postpone("passes", HOUR), "Postponed"),
        (|| Failure::postpone_group("passes", HOUR), "Postponed"),
        (|| "passes, and the connection is lost".into(), "Retrying"),
        (|| std::panic::resume_unwind(Box::new("passes")), "Retrying"),
    ];
    for (failure, outcome) in failures {
        let (q, calls, outcomes) = (Rig::new(), Journal::default(), Journal::default());
        q.put("a b c d");
        let pool = solo(&q).on_finish(outcomes.outcomes());
        let pool = pool.reinit_if(|failure| failure.to_string().contains("lost")).batches(4);
        let (note, passes) = (calls.batches(), |f: &Failure| f.to_string().contains("passes"));
        let _pool = pool.bisect_if(passes).spawn(move |keys, ctx| {
            note(keys, ctx)?;
            Err(if keys == ["b"] { failure() } else { "passes".into() })
        });
        q.wait_settled().unwrap();
        assert_eq!(calls.text(), "a b c d, a b, a, b");
        assert_eq!(outcomes.text(), format!("a Retrying, b {outcome}, c {outcome}, d {outcome}"));
    }
}

#[test]
fn the_test_sees_a_failure_after_permanent_if() {
    let (q, calls) = (Rig::new(), Journal::default());
    q.put("a b");
    let (pool, note) = (halving(solo(&q).until_idle().permanent_if(|_| true)), calls.batches());
    assert_eq!(left(pool.run(|keys, ctx| note(keys, ctx).and(Err("plain".into())))), "");
    assert_eq!(calls.text(), "a b, a, b");
}

#[test]
fn a_repeat_from_any_call_stands_and_a_requeue_only_from_the_one_that_succeeded() {
    let q = Rig::new();
    q.put("a b c d");
    let _pool = halving(solo(&q)).spawn(|keys, ctx| {
        match keys {
            ["a", "b"] => {}
            ["c", "d"] => ctx.context_of(0).requeue_after(secs(3)),
            _ => {
                ctx.context_of(0).repeat_every(secs(1));
                ctx.context_of(1).requeue_after(secs(2));
                return Err(Failure::permanent("refused"));
            }
        }
        Ok(())
    });
    q.wait_settled().unwrap();
    let due_in = ["a", "b", "c", "d"].map(|key| q.info(&key).map(|info| info.due_in));
    assert_eq!(due_in, [Some(secs(1)), None, Some(secs(3)), None]);
}

#[test]
fn each_call_has_its_own_deadline() {
    let (q, deadlines) = (Rig::new(), Mutex::new(Vec::new()));
    q.put("a b");
    let report = halving(solo(&q).until_idle().run_timeout(ms(1))).run(|_, ctx| {
        deadlines.lock().unwrap().push(ctx.context_of(0).deadline().unwrap());
        assert!(ctx.sleep(HOUR).is_err());
        Err(Failure::permanent("refused"))
    });
    assert_eq!(report.unwrap().stats.given_up, 2);
    assert!(matches!(deadlines.into_inner().unwrap()[..], [a, b, c] if a < b && b < c));
}

#[test]
fn each_further_call_waits_for_a_token_and_a_halt_stops_the_undecided_keys() {
    let slow = Rate::new(1, secs(10));
    let by_group = grouped(|q| q.group_limits(GroupLimits::new().rate(slow))).0;
    for q in [grouped(|q| q.run_rate(slow)).0, by_group] {
        let (calls, outcomes) = (Journal::default(), Journal::default());
        q.put("a1 a2 a3! a4");
        let pool = halving(solo(&q).on_finish(outcomes.outcomes())).per_group();
        let pool = pool.spawn(strict(&calls)).unwrap();
        calls.wait_for("a1 a2 a3! a4");
        q.pass(secs(10) - NANO);
        assert!(q.wait_settled_timeout(ms(10)).is_err());
        assert_eq!((calls.text(), q.stats().running), ("a1 a2 a3! a4".to_owned(), 4));
        q.pass(NANO);
        outcomes.wait_for("a2 Succeeded");
        assert_eq!(pool.shutdown_now().unwrap().unfinished.len(), 2);
        assert_eq!(calls.text(), "a1 a2 a3! a4, a1 a2");
        assert_eq!(outcomes.text(), "a1 Succeeded, a2 Succeeded, a3! Unfinished, a4 Unfinished");
    }
}

#[test]
fn a_booked_token_comes_even_if_the_clock_passes_2_to_the_64_nanoseconds() {
    let (q, calls) = (Rig::with(|q| q.run_rate(Rate::new(1, secs(10)))), Journal::default());
    q.pass(Duration::from_nanos(u64::MAX) - secs(11));
    q.put("a b!");
    let _pool = halving(solo(&q)).spawn(strict(&calls)).unwrap();
    calls.wait_for("a b!");
    assert!(q.wait_settled_timeout(ms(10)).is_err());
    q.pass(secs(12));
    calls.wait_for("a");
    q.close_now();
}

#[test]
fn in_a_mixed_batch_a_groups_rate_does_not_hold_up_the_calls() {
    let limits = GroupLimits::new().rate(Rate::new(1, Duration::MAX));
    let ((q, _), calls) = (grouped(|q| q.group_limits(limits)), Journal::default());
    q.put("a b!");
    assert_eq!(left(halving(solo(&q).until_idle()).run(strict(&calls))), "");
    assert_eq!(calls.text(), "a b!, a, b!");
}
