//! Routines and feeds that run beside the workers.

use std::error::Error;
use std::io;
use std::sync::Barrier;

use anyhow::Context as _;
use requeue::{BoxError, KeyInfo, PoolErrorKind, Queue, StopToken};

use crate::kit::*;

type Refusal = fn(&Queue<Key>) -> Result<(), BoxError>;

/// The ways for a routine to fail because a queue is closed.
const REFUSALS: [Refusal; 7] = [
    |queue| Ok(queue.add("a").map(drop)?),
    |queue| Ok(queue.add("a").map(drop).map_err(anyhow::Error::new)?),
    |queue| Ok(queue.add("a").map(drop).context("while listing")?),
    |queue| Ok(queue.enqueuer(|()| Ok(Some("a"))).enqueue(&()).map(drop)?),
    |queue| Ok(queue.try_take().map(drop)?),
    |queue| Ok(queue.wait_idle()?),
    |queue| Ok(queue.wait_idle().map_err(anyhow::Error::new)?),
];

#[test]
fn routines_run_side_by_side_until_stopping_and_are_joined() {
    let (q, journal, together) = (Rig::new(), Journal::default(), Barrier::new(2));
    let routine = |stopping: &StopToken| {
        journal.note_at_exit("exit");
        together.wait();
        stopping.wait();
        assert!(q.is_closed());
        Ok(())
    };
    let pool = solo(&q).routine("one", routine).routine("two", routine);
    assert!(pool.feed(nothing_more).run(succeed).unwrap().is_complete());
    assert_eq!(journal.text(), "exit, exit");
}

#[test]
fn a_routine_that_returns_does_not_end_the_pool() {
    let (q, journal) = (Rig::new(), Journal::default());
    let notes = journal.clone();
    let pool = solo(&q).routine("once", move |_| {
        notes.note_at_exit("exit");
        Ok(())
    });
    let pool = pool.spawn(succeed).unwrap();
    journal.wait_for("exit");
    assert!(!pool.stopping().wait_timeout(ms(5)));
    q.put("a");
    assert!(pool.finish().unwrap().is_complete());
}

#[test]
fn a_routine_that_fails_stops_the_pool_now_with_its_error() {
    let q = Rig::new();
    q.put("a b");
    let ended = solo(&q)
        .grace_period(HOUR)
        .routine("watcher", |_| {
            until(|| q.stats().running == 1);
            Err(io::Error::from(io::ErrorKind::ConnectionReset).into())
        })
        .run(|_, ctx| Ok(ctx.sleep(HOUR)?));
    assert!(ended.as_ref().unwrap_err().source().unwrap().is::<io::Error>());
    let words = ["watcher", "connection reset"];
    assert_error(ended, PoolErrorKind::Routine, &words);
    assert_eq!(q.held(), "b ready, a ready");
}

#[test]
fn a_routine_that_panics_or_a_feed_that_fails_does_the_same() {
    let q = Rig::new();
    let pool = solo(&q).routine("ticker", |_| panic!("no ticks"));
    let words = ["ticker", "no ticks"];
    assert_error(pool.run(succeed), PoolErrorKind::Routine, &words);

    let q = Rig::new();
    let pool = solo(&q).feed(|_| Err("cannot list".into()));
    assert_error(pool.run(succeed), PoolErrorKind::Routine, &["cannot list"]);
}

#[test]
fn the_first_error_is_the_one_reported() {
    let q = Rig::new();
    let pool = solo(&q)
        .wait_for("never", || false)
        .routine("second", |stopping| {
            stopping.wait();
            Err("effect".into())
        })
        .routine("first", |_| Err("cause".into()));
    assert_error(pool.run(succeed), PoolErrorKind::Routine, &["cause"]);
}

#[test]
fn an_error_during_the_shutdown_is_still_reported() {
    let q = Rig::new();
    let pool = solo(&q).feed(nothing_more).routine("saver", |stopping| {
        stopping.wait();
        Err("disk full".into())
    });
    assert_error(pool.run(succeed), PoolErrorKind::Routine, &["disk full"]);
}

/// A queue that every call finds closed.
fn closed() -> Rig {
    let q = Rig::new();
    q.put_with("later", after(10));
    q.close();
    q
}

#[test]
fn the_queues_own_closed_is_no_error_however_it_is_wrapped() {
    for (n, refusal) in REFUSALS.into_iter().enumerate() {
        let q = closed();
        refusal(&q).unwrap_err();
        let ended = solo(&q).routine("watcher", |_| refusal(&q)).run(succeed);
        assert!(ended.is_ok(), "refusal {n}: {ended:?}");
    }
}

#[test]
fn another_queues_closed_is_an_error() {
    for refusal in REFUSALS {
        // Before a shutdown, and during one.
        for q in [Rig::new(), closed()] {
            let other = closed();
            let pool = solo(&q).routine("relay", |_| refusal(&other));
            assert_error(pool.run(succeed), PoolErrorKind::Routine, &["closed"]);
        }
    }
}

/// The calls that give a `Closed` and are not among the `REFUSALS`.
const OTHER_REFUSALS: [Refusal; 7] = [
    |queue| Ok(queue.take_timeout(HOUR).map(drop)?),
    |queue| Ok(queue.add_ref(&"a").map(drop)?),
    |queue| Ok(queue.add_all(["a", "b"]).map(drop)?),
    |queue| Ok(queue.add_tracked("a", plain()).map(drop)?),
    |queue| Ok(queue.restore(KeyInfo::new("a")).map(drop)?),
    |queue| Ok(queue.wait_idle_timeout(HOUR)?),
    |queue| Ok(queue.wait_idle_timeout(ZERO)?),
];

#[test]
fn a_closed_counts_as_that_of_the_queue_that_last_gave_the_routine_one() {
    for (n, refusal) in REFUSALS.into_iter().chain(OTHER_REFUSALS).enumerate() {
        let (q, other) = (closed(), closed());
        let ignoring = |ignored: &Rig, returned: &Rig| {
            let (ignored, returned) = (ignored.queue.clone(), returned.queue.clone());
            let routine = move |_: &StopToken| {
                ignored.add("a").unwrap_err();
                refusal(&returned)
            };
            solo(&q).routine("relay", routine).run(succeed)
        };
        let ended = ignoring(&other, &q);
        assert!(ended.is_ok(), "refusal {n}: {ended:?}");
        assert_error(ignoring(&q, &other), PoolErrorKind::Routine, &["relay", "closed"]);
    }
}

#[test]
fn a_closed_that_a_routines_own_thread_passes_on_counts_as_its_queues() {
    let q = closed();
    let routine = |_: &StopToken| {
        let added = std::thread::scope(|scope| scope.spawn(|| q.add("a")).join().unwrap());
        Ok(added.map(drop)?)
    };
    assert_eq!(left(solo(&q).routine("lister", routine).run(succeed)), "a in 0ns, later in 10ms");
}

#[test]
fn shutdown_timeout_does_not_wait_for_a_routine_that_hangs() {
    let (q, release) = (Rig::new(), StopToken::new());
    let hang = release.clone();
    let pool = solo(&q).routine("stuck", move |_| {
        hang.wait();
        Ok(())
    });
    let report = pool.spawn(succeed).unwrap().shutdown_timeout(ms(10));
    assert!(report.unwrap().timed_out);
    release.stop();
}
