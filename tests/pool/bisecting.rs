//! Halving a batch, to find the keys that spoil it.

use std::sync::Mutex;

use requeue::{
    Backoff, BatchBuilder, Failure, GroupLimits, PoolErrorKind, Queue, Rate, ThreadPool,
};

use crate::kit::*;

type Make = fn() -> Failure;

fn refused() -> Failure {
    Failure::permanent("refused")
}

fn busy() -> Failure {
    "busy".into()
}

fn panics() -> Failure {
    std::panic::resume_unwind(Box::new("boom"))
}

/// Notes each call, and then fails it if it has a key with a "!".
fn sink(calls: &Journal, failure: Make) -> impl Fn(&[Key], &Batch) -> Result<(), Failure> + use<> {
    let note = calls.batches();
    move |keys, ctx| {
        note(keys, ctx)?;
        if keys.concat().contains('!') { Err(failure()) } else { Ok(()) }
    }
}

/// The calls that a `sink` gets while time stands still.
fn calls(q: &Rig, pool: BatchBuilder<'static, Key>, failure: Make) -> String {
    let calls = Journal::default();
    let pool = pool.spawn(sink(&calls, failure)).unwrap();
    q.wait_settled().unwrap();
    assert!(!pool.shutdown_now().unwrap().timed_out);
    calls.text()
}

const HALVED: &str = "a b c! d, a b, c! d, c!, d";
const WHOLE: &str = "a b c! d";

/// The `calls` for the keys of `WHOLE`, which have each had one retry.
fn calls_of_four(pool: fn(Builder) -> BatchBuilder<'static, Key>, failure: Make) -> String {
    let q = Rig::new();
    q.put_with(WHOLE, plain().retries(1));
    calls(&q, pool(solo(&q)), failure)
}

#[test]
fn one_bad_key_in_512_takes_19_calls_and_512_take_1023() {
    let _watchdog = Watchdog::start();
    for (bad, calls_expected) in [(0..1, 19), (300..301, 19), (511..512, 19), (0..512, 1023)] {
        let (queue, calls) = (Queue::new(), Mutex::new(0));
        queue.add_all(0..512).unwrap();
        let pool = ThreadPool::builder(&queue).workers(1).until_idle().allow_failures();
        let report = pool.batches(512).run(|ids: &[u32], _| {
            *calls.lock().unwrap() += 1;
            if ids.iter().any(|id| bad.contains(id)) { Err(refused()) } else { Ok(()) }
        });
        let report = report.unwrap();
        assert_eq!((report.stats.started, report.stats.succeeded), (512, 512 - bad.len() as u64));
        assert_eq!(calls.into_inner().unwrap(), calls_expected);
        assert!(report.failed.iter().map(|failed| failed.key).eq(bad));
    }
}

#[test]
fn a_failure_halves_if_it_is_permanent_a_panic_or_the_last_or_passes_a_test() {
    assert_eq!(calls_of_four(|pool| pool.batches(4), refused), HALVED);
    assert_eq!(calls_of_four(|pool| pool.batches(4), panics), HALVED);
    assert_eq!(calls_of_four(|pool| pool.max_retries(1).batches(4), busy), HALVED);
    let second_of_two = |pool: Builder| pool.batches(4).bisect_if(|_| false).bisect_if(|_| true);
    assert_eq!(calls_of_four(second_of_two, busy), HALVED);
    assert_eq!(
        calls_of_four(|pool| pool.max_retries(2).batches(4).bisect_if(|_| false), busy),
        WHOLE
    );
}

#[test]
fn halving_uses_up_no_retry_and_spares_a_key_that_has_none_left() {
    let q = Rig::new();
    q.put_with("old", plain().retries(3));
    q.put("a b! c");
    assert_eq!(calls(&q, solo(&q).max_retries(3).batches(4), busy), "old a b! c, old a, b! c");
    assert_eq!(q.held(), "b! in 5ms, c in 5ms");
    assert_eq!(q.totals(), "added=4 started=4 succeeded=2 retried=2");
}

#[test]
fn the_halves_go_first_and_no_batch_is_larger_than_the_mark_of_any_key_in_it() {
    let q = Rig::new();
    q.put("a b c d e! f g h i j k l");
    // The marks are 3, 2 and 1. The key "f" joins a half, and so gets a mark too.
    let expected = "a b c d e!, a b c, d e! f, d e!, d, e!, f g, h i j k l";
    assert_eq!(calls(&q, solo(&q).batches(5), refused), expected);
}

#[test]
fn a_half_does_not_linger() {
    let q = Rig::new();
    q.put(WHOLE);
    assert_eq!(calls(&q, solo(&q).batches(4).linger(HOUR), refused), HALVED);
}

#[test]
fn a_verdict_clears_the_mark() {
    let (q, calls) = (Rig::new(), Journal::default());
    q.put("a! b!");
    let _pool = solo(&q).batches(2).bisect_if(|_| true).spawn(sink(&calls, busy)).unwrap();
    q.wait_settled().unwrap();
    q.pause();
    q.pass(ms(5));
    assert_eq!(q.held(), "a! ready retries=1, b! ready retries=1");
    q.resume();
    q.wait_settled().unwrap();
    assert_eq!(calls.text(), "a! b!, a!, b!, a! b!, a!, b!");
}

#[test]
fn a_half_waits_for_a_pause_of_the_queue_or_of_its_group() {
    for is_whole_queue in [true, false] {
        let ((q, groups), calls) = (grouped(|q| q), Journal::default());
        q.put("a1 a2!");
        let (sink, paused) = (sink(&calls, refused), groups.clone());
        let _pool = solo(&q).batches(2).spawn(move |keys, ctx| {
            match keys.len() {
                2 if is_whole_queue => ctx.queue().pause(),
                2 => paused.pause(&'a'),
                _ => {}
            }
            sink(keys, ctx)
        });
        q.wait_settled().unwrap();
        assert_eq!((calls.text(), q.held()), ("a1 a2!".into(), "a1 ready, a2! ready".into()));
        q.resume();
        groups.resume(&'a');
        q.wait_idle().unwrap();
        assert_eq!(calls.text(), "a1 a2!, a1, a2!");
    }
}

#[test]
fn a_half_waits_for_a_token_with_no_worker_and_a_halt_leaves_its_keys_ready() {
    let slow = Rate::new(1, secs(10));
    let by_group = grouped(|q| q.group_limits(GroupLimits::new().rate(slow))).0;
    for q in [grouped(|q| q.run_rate(slow)).0, by_group] {
        let (calls, outcomes) = (Journal::default(), Journal::default());
        q.put("a1 a2 a3! a4");
        let pool = solo(&q).on_finish(outcomes.outcomes()).batches(4).per_group();
        let pool = pool.spawn(sink(&calls, refused)).unwrap();
        calls.wait_for("a1 a2 a3! a4");
        until(|| q.stats().ready == 4);
        q.pass(secs(10) - NANO);
        assert!(q.wait_settled_timeout(ms(10)).is_err());
        assert_eq!((calls.text(), q.stats().running), ("a1 a2 a3! a4".to_owned(), 0));
        q.pass(NANO);
        outcomes.wait_for("a2 Succeeded");
        assert_eq!(left(pool.shutdown_now()), "a3! ready, a4 ready");
        assert_eq!(calls.text(), "a1 a2 a3! a4, a1 a2");
        assert_eq!(outcomes.text(), "a1 Succeeded, a2 Succeeded");
    }
}

#[test]
fn other_groups_get_their_turns_between_the_halves() {
    let (q, _) = grouped(|q| q);
    q.put("a1 a2! b1 b2 b3 b4 b5 b6");
    let expected = "a1 a2!, b1 b2, a1, b3 b4, a2!, b5 b6";
    assert_eq!(calls(&q, solo(&q).batches(2).per_group(), refused), expected);
}

#[test]
fn a_key_of_a_higher_priority_goes_ahead_of_the_halves() {
    let (q, calls) = (Rig::new(), Journal::default());
    q.put("a b!");
    let sink = sink(&calls, refused);
    let _pool = solo(&q).batches(2).spawn(move |keys, ctx| {
        if keys == ["a", "b!"] {
            ctx.queue().add("plain")?;
            ctx.queue().add_with("urgent", priority(1))?;
        }
        sink(keys, ctx)
    });
    q.wait_idle().unwrap();
    assert_eq!(calls.text(), "a b!, urgent, a, b!, plain");
}

#[test]
fn a_key_with_a_failure_of_its_own_is_in_no_half_and_each_key_gets_one_verdict() {
    let (q, calls, outcomes) = (Rig::new(), Journal::default(), Journal::default());
    q.put("a own b c! d");
    let sink = sink(&calls, refused);
    let pool = solo(&q).on_finish(outcomes.outcomes()).batches(5);
    let _pool = pool.spawn(move |keys, ctx| {
        keys.iter().position(|&key| key == "own").into_iter().for_each(|at| ctx.fail(at, "no"));
        sink(keys, ctx)
    });
    q.wait_settled().unwrap();
    assert_eq!(calls.text(), "a own b c! d, a b c!, a b, c! d, c!, d");
    assert_eq!(outcomes.text(), "own Retrying, a Succeeded, b Succeeded, c! GaveUp, d Succeeded");
    assert_eq!(q.totals(), "added=5 started=5 succeeded=3 retried=1 given_up=1");
}

#[test]
fn halving_starts_no_cooldown_but_the_verdict_does() {
    let q = Rig::with(|q| q.cooldown(HOUR));
    q.put(WHOLE);
    let calls = Journal::default();
    let _pool = solo(&q).batches(4).spawn(sink(&calls, refused)).unwrap();
    q.wait_settled().unwrap();
    q.put("d");
    assert_eq!((calls.text(), q.held()), (HALVED.into(), "d in 3600s".into()));
}

#[test]
fn a_postponement_or_a_host_that_is_down_is_never_halved() {
    let failures: [Make; 3] = [
        || Failure::postpone("429", HOUR),
        || Failure::postpone_group("429", HOUR),
        || Failure::retry_group("down"),
    ];
    for failure in failures {
        let eager_to_halve = |pool: Builder| pool.max_retries(1).batches(4).bisect_if(|_| true);
        assert_eq!(calls_of_four(eager_to_halve, failure), WHOLE);
    }
}

#[test]
fn a_batch_that_is_stopped_by_a_halt_or_by_an_interruption_is_not_halved() {
    type Stop = fn(&Queue<Key>);
    let stops: [(Stop, &str); 2] = [
        (Queue::close_now, "a Unfinished, b Unfinished"),
        (
            |queue| _ = queue.add_with("a", plain().after(HOUR).interrupt()).unwrap(),
            "a Interrupted, b Retrying",
        ),
    ];
    for (stop, expected) in stops {
        let (q, outcomes) = (Rig::new(), Journal::default());
        q.put("a b");
        let pool = solo(&q).on_finish(outcomes.outcomes()).batches(2).bisect_if(|_| true);
        let _pool = pool.spawn(move |_, ctx| {
            stop(ctx.queue());
            Ok(ctx.context_of(0).check()?)
        });
        until(|| q.stats().started == 2 && q.stats().running == 0);
        assert_eq!(outcomes.text(), expected);
    }
}

#[test]
fn a_batch_that_times_out_is_halved_and_each_call_has_its_own_deadline() {
    let (q, deadlines) = (Rig::new(), Mutex::new(Vec::new()));
    q.put_with("a b", plain().retries(1));
    let pool = solo(&q).until_idle().allow_failures().max_retries(1).run_timeout(ms(1));
    let report = pool.batches(2).run(|_, ctx| {
        deadlines.lock().unwrap().push(ctx.context_of(0).deadline().unwrap());
        Ok(ctx.sleep(HOUR)?)
    });
    assert_eq!(report.unwrap().stats.given_up, 2);
    assert!(matches!(deadlines.into_inner().unwrap()[..], [a, b, c] if a < b && b < c));
}

#[test]
fn a_half_whose_failure_does_not_halve_shares_it_and_the_other_half_still_runs() {
    let (q, calls) = (Rig::new(), Journal::default());
    q.put("a b c d");
    let note = calls.batches();
    let _pool = solo(&q).batches(4).spawn(move |keys, ctx| {
        note(keys, ctx)?;
        match keys {
            ["a", "b"] => Err(busy()),
            ["c", "d"] => Ok(()),
            _ => Err(refused()),
        }
    });
    q.wait_settled().unwrap();
    assert_eq!((calls.text(), q.held()), ("a b c d, a b, c d".into(), "a in 5ms, b in 5ms".into()));
}

/// A key is a sink and a row. Only the rows from `GOOD` on can be written.
type Row = (char, u32);
const GOOD: u32 = 1000;

/// Makes a function that adds rows with no retries left, and returns how many calls they took.
fn dead_sinks(per_group: bool) -> impl Fn(char, std::ops::Range<u32>) -> usize {
    let queue = Queue::builder().fair_by(|row: &Row| row.0).backoff(Backoff::constant(HOUR));
    let (queue, (called, calls)) = (queue.build().unwrap(), std::sync::mpsc::channel());
    // These keep both groups known between the calls.
    queue.add_all_with([('a', u32::MAX), ('b', u32::MAX)], plain().after(HOUR)).unwrap();
    let pool = ThreadPool::builder(&queue).workers(1).max_retries(1).batches(512);
    let pool = if per_group { pool.per_group() } else { pool };
    let pool = pool.spawn(move |rows: &[Row], _| {
        called.send(()).unwrap();
        if rows.iter().all(|row| row.1 >= GOOD) { Ok(()) } else { Err(busy()) }
    });
    let (pool, watchdog) = (pool.unwrap(), Watchdog::start());
    move |sink, rows| {
        let (queue, _) = (pool.queue(), &watchdog);
        queue.pause();
        queue.add_all_with(rows.map(|row| (sink, row)), plain().retries(1)).unwrap();
        queue.resume();
        queue.wait_settled().unwrap();
        assert_eq!(queue.len(), 2);
        calls.try_iter().count()
    }
}

#[test]
fn after_32_failed_halves_used_up_retries_halve_nothing_until_a_call_succeeds() {
    let calls_for = dead_sinks(false);
    // The whole batch, 32 halves, and the 6 halves that were waiting by then.
    assert_eq!(calls_for('a', 0..512), 39);
    assert_eq!(calls_for('b', 0..2), 1);
    assert_eq!(calls_for('a', GOOD..GOOD + 1), 1);
    assert_eq!(calls_for('a', 0..2), 3);
}

#[test]
fn under_per_group_each_group_counts_its_own_failed_halves() {
    let calls_for = dead_sinks(true);
    assert_eq!(calls_for('a', 0..512), 39);
    assert_eq!(calls_for('b', 0..2), 3);
    assert_eq!(calls_for('b', GOOD..GOOD + 1), 1);
    assert_eq!(calls_for('a', 0..2), 1);
    assert_eq!(calls_for('a', GOOD..GOOD + 1), 1);
    assert_eq!(calls_for('a', 0..2), 3);
}

#[test]
fn with_no_retries_only_a_test_halves() {
    for failure in [refused, busy, panics] {
        assert_eq!(calls_of_four(|pool| pool.max_retries(0).batches(4), failure), WHOLE);
    }
    let tested = |pool: Builder| pool.max_retries(0).batches(4).bisect_if(|_| true);
    assert_eq!(calls_of_four(tested, busy), HALVED);
}

#[test]
fn stop_on_panic_halves_no_panic() {
    let (q, calls) = (Rig::new(), Journal::default());
    q.put("a b!");
    let ended = solo(&q).stop_on_panic().batches(2).bisect_if(|_| true).run(sink(&calls, panics));
    assert_error(ended, PoolErrorKind::Panic, &["boom"]);
    assert_eq!((calls.text(), q.held()), ("a b!".into(), "a in 5ms, b! in 5ms".into()));
}

#[test]
fn take_failures_panics_in_a_pool_so_that_no_failed_key_passes_as_written() {
    let q = Rig::new();
    q.put("a b");
    let ended = solo(&q).until_idle().stop_on_panic().batches(2).run(|_, ctx| {
        ctx.fail(0, "no");
        drop(ctx.take_failures());
        Ok(())
    });
    assert_error(ended, PoolErrorKind::Panic, &["take_failures"]);
    assert_eq!(q.held(), "a in 5ms, b in 5ms");
}

#[test]
fn the_test_sees_a_failure_after_permanent_if() {
    let judged = |pool: Builder| {
        pool.max_retries(0).permanent_if(|_| true).batches(4).bisect_if(Failure::is_permanent)
    };
    assert_eq!(calls_of_four(judged, busy), HALVED);
}

#[test]
fn a_lost_connection_is_halved_only_if_its_failure_is_permanent() {
    let reconnecting = |pool: Builder| pool.reinit_if(|_| true).batches(4).bisect_if(|_| true);
    assert_eq!(calls_of_four(reconnecting, busy), WHOLE);
    assert_eq!(calls_of_four(reconnecting, refused), HALVED);
}

#[test]
fn a_key_that_succeeds_in_a_half_runs_again_only_if_that_call_asks_for_it() {
    let q = Rig::new();
    q.put("a b c d");
    let _pool = solo(&q).batches(4).spawn(|keys, ctx| {
        match keys {
            ["a", "b"] => {}
            ["c", "d"] => {
                ctx.context_of(0).requeue_after(secs(3));
                ctx.context_of(1).repeat_every(secs(4));
            }
            _ => {
                ctx.context_of(0).repeat_every(secs(1));
                ctx.context_of(1).requeue_after(secs(2));
                return Err(refused());
            }
        }
        Ok(())
    });
    q.wait_settled().unwrap();
    assert_eq!(q.held(), "c in 3s, d in 4s");
}
