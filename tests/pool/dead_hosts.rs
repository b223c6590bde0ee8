//! `retry_group` in a pool, which has a retry limit and batches.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use requeue::{Backoff, Failure, ManualClock, Outcome, Queue, ThreadPool};

use crate::kit::*;

struct Crawl {
    requests: u32,
    /// The most requests that were under way at once, after the first eight.
    most_at_once: usize,
    given_up: u32,
}

/// Crawls 100 pages of one host with eight workers. The host fails so many requests.
fn crawl(failures: u32, has_groups: bool) -> Crawl {
    let _watchdog = Watchdog::start();
    let clock = ManualClock::new();
    let builder = Queue::builder().manual_clock(&clock);
    let builder = if has_groups { builder.fair_by(|_: &u32| "host") } else { builder };
    let queue = builder.build().unwrap();
    queue.add_all(0..100).unwrap();
    let counts = Arc::new([(); 3].map(|()| AtomicU32::new(0)));
    let (hook, handler, together) = (Arc::clone(&counts), Arc::clone(&counts), Barrier::new(8));
    let pool = ThreadPool::builder(&queue).workers(8).max_retries(3).on_finish(move |run| {
        hook[2].fetch_add(matches!(run.outcome, Outcome::GaveUp(_)).into(), SeqCst);
    });
    let pool = pool.spawn(move |_, ctx| {
        let number = handler[0].fetch_add(1, SeqCst);
        if number < 8 {
            together.wait();
        } else if number < failures {
            handler[1].fetch_max(ctx.queue().stats().running as u32, SeqCst);
        }
        if number < failures { Err(Failure::retry_group("refused")) } else { Ok(()) }
    });
    while !queue.is_empty() {
        queue.wait_settled().unwrap();
        clock.advance(secs(1));
    }
    assert_eq!(pool.unwrap().shutdown().unwrap().unfinished, []);
    let [requests, most_at_once, given_up] = counts.each_ref().map(|count| count.load(SeqCst));
    Crawl { requests, most_at_once: most_at_once as usize, given_up }
}

#[test]
fn a_crawl_of_a_dead_host_ends_after_three_probes_with_each_page_given_up_aloud() {
    for has_groups in [true, false] {
        let crawl = crawl(u32::MAX, has_groups);
        assert_eq!((crawl.requests, crawl.most_at_once, crawl.given_up), (11, 1, 100));
    }
}

#[test]
fn a_host_that_recovers_during_the_pauses_loses_no_page() {
    for failures in 8..=10 {
        let crawl = crawl(failures, true);
        assert_eq!((crawl.requests, crawl.given_up), (100 + failures, 0));
    }
}

#[test]
fn a_probe_past_the_limit_gives_up_the_ready_keys_however_new_and_pauses_the_group() {
    let (q, hosts) = grouped(|q| q.backoff(Backoff::constant(secs(1))));
    let journal = Journal::default();
    q.put("a1 a2");
    let pool = solo(&q).max_retries(1).on_finish(journal.outcomes());
    let _pool = pool.spawn(|_, _| Err(Failure::retry_group("refused"))).unwrap();
    q.wait_settled().unwrap();
    q.put("a3");
    q.pass(secs(1));
    q.wait_settled().unwrap();
    assert_eq!(journal.text(), "a1 Retrying, a2 GaveUp, a3 GaveUp, a1 GaveUp");
    assert_eq!((hosts.stats(&'a').failures, hosts.stats(&'a').paused), (2, true));
}

#[test]
fn in_a_batch_a_group_has_failed_if_any_of_its_keys_has() {
    let q = Rig::with(|q| q.backoff(Backoff::exponential(secs(1), HOUR)));
    q.put("a b c d e f");
    let pool = solo(&q).batches(3).spawn(|keys, ctx| {
        ctx.fail(keys.len() - 1, Failure::retry_group("down"));
        Ok(())
    });
    q.wait_settled().unwrap();
    q.pass(secs(1));
    q.wait_settled().unwrap();
    // The successes of the second batch did not end the streak, so this pause is twice as long.
    q.pass(secs(2) - NANO);
    assert!(q.is_paused());
    q.pass(NANO);
    q.wait_settled().unwrap();
    assert_eq!(pool.unwrap().shutdown_now().unwrap().stats.started, 8);
}

#[test]
fn a_run_that_is_stopped_leaves_the_streak_as_it_is() {
    let (q, hosts) = grouped(|q| q.backoff(Backoff::constant(secs(1))));
    q.put("a1 a2");
    let _pool = solo(&q).run_timeout(ZERO).spawn(|&key, ctx| match (key, ctx.retries()) {
        ("a1", 0) => Err(Failure::retry_group("refused")),
        _ => Ok(ctx.check()?),
    });
    q.wait_settled().unwrap();
    q.pass(secs(1));
    q.wait_settled().unwrap();
    assert_eq!((q.stats().retried, hosts.stats(&'a').failures), (3, 1));
}
