//! `wait_for`.

use std::time::Instant;

use requeue::{AddError, PoolErrorKind, StopToken, ThreadPool};

use crate::kit::*;

/// A pool that waits for `synced` and for a check that has passed already.
fn waiting(q: &Rig, synced: &StopToken) -> Builder {
    let synced = synced.clone();
    solo(q).wait_for("nodes", || true).wait_for("pod cache", move || synced.is_stopped())
}

#[test]
fn routines_start_at_once_and_workers_once_every_check_has_passed() {
    let (q, journal, start) = (Rig::new(), Journal::default(), Instant::now());
    q.put("a");
    let mut asked = 0;
    let ended = solo(&q)
        .feed(|_| {
            journal.note("feed");
            Ok(())
        })
        .wait_for("quick", || {
            journal.wait_for("feed");
            journal.note("quick");
            true
        })
        .wait_for("slow", || {
            asked += 1;
            journal.note("slow");
            asked == 3
        })
        .run_init(
            |_| {
                journal.note("init");
                Ok(())
            },
            |(), key, _| {
                journal.note(key);
                Ok(())
            },
        );
    assert!(ended.unwrap().is_complete() && start.elapsed() >= ms(200));
    assert_eq!(journal.text(), "feed, quick, slow, slow, slow, init, a");
}

#[test]
fn a_pool_that_ends_first_names_the_check_and_keeps_the_keys() {
    let endings: [fn(ThreadPool<Key>) -> Ended; 3] =
        [ThreadPool::shutdown, ThreadPool::shutdown_now, |pool| pool.shutdown_timeout(HOUR)];
    for end in endings {
        let q = Rig::new();
        let pool = waiting(&q, &StopToken::new()).spawn(succeed).unwrap();
        q.put("a b");
        assert_error(end(pool), PoolErrorKind::NotReady, &["pod cache"]);
        assert_eq!(q.held(), "a ready, b ready");
        assert!(q.is_closed());
    }
}

#[test]
fn a_blocking_run_that_is_stopped_first_fails() {
    let (q, token) = (Rig::new(), StopToken::new());
    let pool = solo(&q).stop_on(&token).wait_for("pod cache", || {
        token.stop();
        false
    });
    assert_error(pool.run(succeed), PoolErrorKind::NotReady, &["pod cache"]);
}

#[test]
fn a_check_is_asked_once_more_at_shutdown() {
    let (q, synced) = (Rig::new(), StopToken::new());
    q.put("a");
    let pool = waiting(&q, &synced).spawn(succeed).unwrap();
    pool.stopping().wait_timeout(ms(10));
    synced.stop();
    assert_eq!(left(pool.shutdown()), "");
}

#[test]
fn finish_waits_for_the_checks_even_with_nothing_to_do() {
    let (q, synced) = (Rig::new(), StopToken::new());
    let pool = waiting(&q, &synced).spawn(succeed).unwrap();
    let stopping = pool.stopping().clone();
    let finishing = std::thread::spawn(|| pool.finish());
    assert!(!stopping.wait_timeout(ms(10)) && !q.is_closed());
    synced.stop();
    assert!(finishing.join().unwrap().unwrap().is_complete());
}

#[test]
fn keys_pile_up_past_the_capacity_only_until_the_checks_pass() {
    let (q, synced) = (Rig::with(|q| q.capacity(1)), StopToken::new());
    let pool = waiting(&q, &synced).spawn(fail).unwrap();
    q.put("a b");
    q.try_add("c").unwrap();
    synced.stop();
    q.wait_settled().unwrap();
    assert_eq!(q.try_add("d"), Err(AddError::Full("d")));
    assert_eq!(left(pool.shutdown()), "a in 5ms, b in 5ms, c in 5ms");
}

#[cfg(target_os = "linux")]
#[test]
fn a_producer_that_was_waiting_for_room_gets_in_when_the_checks_begin() {
    let (q, synced) = (Rig::with(|q| q.capacity(1)), StopToken::new());
    let queue = q.queue.clone();
    q.put("a");
    let producer = crate::procfs::blocked(move || queue.add("b"));
    let pool = waiting(&q, &synced).spawn(succeed).unwrap();
    producer.join().unwrap().unwrap();
    synced.stop();
    assert_eq!(left(pool.shutdown()), "");
}

#[test]
fn a_check_that_panics_stops_the_pool() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).wait_for("pod cache", || panic!("poisoned"));
    let words = ["pod cache", "poisoned"];
    assert_error(pool.run(succeed), PoolErrorKind::Panic, &words);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn shutdown_timeout_does_not_wait_for_a_check_that_hangs() {
    let (q, asked, release) = (Rig::new(), StopToken::new(), StopToken::new());
    let (ask, hang) = (asked.clone(), release.clone());
    q.put("a");
    let pool = solo(&q).wait_for("pod cache", move || {
        ask.stop();
        hang.wait_timeout(HOUR)
    });
    let pool = pool.spawn(succeed).unwrap();
    asked.wait();
    let report = pool.shutdown_timeout(ms(10)).unwrap();
    assert!(report.timed_out);
    assert_eq!(describe(&report.unfinished), "a ready");
    release.stop();
}
