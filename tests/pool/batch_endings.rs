//! No key of a batch is lost, however its pool is resized or ended.

use std::time::Duration;

use requeue::{PoolErrorKind, StopToken, ThreadPool};

use crate::kit::*;

type Pool = ThreadPool<Key>;
type Ending = fn(Pool, &StopToken) -> Ended;

const LEFT_BY_A_STOP: &str = "c ready, a ready, b ready";

/// A worker is in the batch "a b", and "c" is ready. Batches go on for `time` after a close.
fn busy(q: &Rig, pool: Builder, time: Duration) -> Pool {
    q.put("a b c");
    let pool = pool.batches(2).linger(HOUR).spawn(move |_, ctx| {
        until(|| ctx.queue().is_closed());
        Ok(ctx.sleep(time)?)
    });
    until(|| q.stats().running == 2);
    pool.unwrap()
}

const BY_TOKEN: Ending = |pool, token| {
    token.stop();
    pool.join()
};

#[test]
fn each_drain_finishes_the_batch_and_runs_the_keys_that_linger() {
    let endings: [Ending; 4] = [
        |pool, _| pool.shutdown(),
        |pool, _| pool.shutdown_timeout(HOUR),
        BY_TOKEN,
        |pool, _| {
            pool.queue().close();
            pool.join()
        },
    ];
    for end in endings {
        let (q, token) = (Rig::new(), StopToken::new());
        let pool = busy(&q, solo(&q).stop_on(&token).grace_period(HOUR), ms(1));
        assert_eq!(left(end(pool, &token)), "");
        assert_eq!(q.totals(), "added=3 started=3 succeeded=3");
    }
    let q = Rig::new();
    drop(busy(&q, solo(&q), ms(1)));
    assert_eq!(q.totals(), "added=3 started=3 succeeded=3");
}

#[test]
fn each_stop_ends_the_batchs_sleep_and_keeps_its_keys_whatever_the_retry_limit() {
    let endings: [(Ending, Duration); 4] = [
        (|pool, _| pool.shutdown_now(), HOUR),
        (|pool, _| pool.shutdown_timeout(HOUR), ms(2)),
        (BY_TOKEN, ZERO),
        (BY_TOKEN, ms(2)),
    ];
    for (end, grace) in endings {
        let (q, token, journal) = (Rig::new(), StopToken::new(), Journal::default());
        let pool = solo(&q).max_retries(0).stop_on(&token).grace_period(grace);
        let pool = busy(&q, pool.on_finish(journal.outcomes()), HOUR);
        assert_eq!(left(end(pool, &token)), LEFT_BY_A_STOP);
        assert_eq!(journal.text(), "a Unfinished, b Unfinished");
    }
}

#[test]
fn an_error_or_a_panic_that_stops_the_pool_keeps_the_whole_batch() {
    let (q, token) = (Rig::new(), StopToken::new());
    let lost = token.clone();
    let pool = solo(&q).routine("watcher", move |_| {
        lost.wait();
        Err("lost".into())
    });
    let ended = BY_TOKEN(busy(&q, pool, HOUR), &token);
    assert_error(ended, PoolErrorKind::Routine, &["lost"]);
    assert_eq!(q.held(), LEFT_BY_A_STOP);

    let q = Rig::new();
    q.put("a b c");
    let ended = solo(&q).max_retries(0).stop_on_panic().batches(2).run(|_, _| panic!("boom"));
    assert_error(ended, PoolErrorKind::Panic, &["a batch of 2", "boom"]);
    assert_eq!(q.held(), "c ready, a in 5ms, b in 5ms");
}

#[test]
fn a_shutdown_that_times_out_lists_every_key_of_the_batch_as_running() {
    let (q, release) = (Rig::new(), StopToken::new());
    q.put("a b c");
    let hang = release.clone();
    let pool = solo(&q).batches(2).spawn(move |_, ctx| {
        hang.wait();
        ctx.fail(1, "boom");
        Ok(())
    });
    until(|| q.stats().running == 2);
    let report = pool.unwrap().shutdown_timeout(ms(2)).unwrap();
    assert!(report.timed_out);
    assert_eq!(describe(&report.unfinished), "a running, b running, c ready");
    release.stop();
    until(|| q.stats().running == 0);
    assert_eq!(q.held(), "c ready, b in 5ms");
}

#[test]
fn a_surplus_worker_finishes_its_batch_and_takes_no_other() {
    let (q, journal, release) = (Rig::new(), Journal::default(), StopToken::new());
    q.put("a b c d e f");
    let (notes, hang) = (journal.clone(), release.clone());
    let pool = solo(&q).batches(2).spawn(move |keys, ctx| {
        hang.wait();
        if keys[0] == "e" {
            notes.note(ctx.worker());
        }
        Ok(())
    });
    let pool = pool.unwrap();
    pool.set_workers(2).unwrap();
    until(|| q.stats().running == 4);
    pool.set_workers(1).unwrap();
    release.stop();
    assert_eq!(left(pool.finish()), "");
    assert_eq!((journal.text(), q.stats().succeeded), ("0".into(), 6));
}

#[test]
fn keys_linger_on_while_the_pool_is_resized() {
    let (q, journal) = (Rig::new(), Journal::default());
    let pool = ThreadPool::builder(&q).workers(3).batches(9).linger(secs(1));
    let pool = pool.spawn(journal.batches()).unwrap();
    q.put("a b");
    for workers in [1, 4, 2] {
        pool.set_workers(workers).unwrap();
        q.pass(ms(250));
    }
    q.put("c");
    q.pass(ms(250));
    q.wait_idle().unwrap();
    assert_eq!(journal.text(), "a b c");
}
