//! Limits and pauses of groups, as a pool's handlers meet them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use requeue::{Backoff, Failure, GroupLimits, Queue, Rate, StopToken, ThreadPool};

use crate::kit::*;

fn at_a_time(keys: usize) -> GroupLimits {
    GroupLimits::new().max_running(keys)
}

/// Notes each key, and fails the first run of the queue with a 429.
fn throttled_once(journal: &Journal) -> impl Fn(&Key, &Context) -> Result<(), Failure> + use<> {
    let journal = journal.clone();
    move |key, ctx| {
        journal.note(key);
        match ctx.queue().stats().started {
            1 => Err(Failure::postpone_group("429", secs(30))),
            _ => Ok(()),
        }
    }
}

#[test]
fn a_tenant_whose_keys_hang_takes_no_more_workers_than_its_limit() {
    let (_watchdog, release) = (Watchdog::start(), StopToken::new());
    let builder = Queue::builder().group_limits(at_a_time(2));
    let (queue, tenants) = builder.build_grouped(|key: &u32| key / 20).unwrap();
    queue.add_all(0..40).unwrap();
    let hang = release.clone();
    let pool = ThreadPool::builder(&queue).workers(5).spawn(move |key, _| {
        if *key < 20 {
            hang.wait();
        }
        Ok(())
    });
    until(|| queue.stats().succeeded == 20);
    let stuck = tenants.stats(&0);
    release.stop();
    assert_eq!((stuck.running, stuck.ready), (2, 18));
    assert_eq!(pool.unwrap().finish().unwrap().stats.succeeded, 40);
}

#[test]
fn a_crawl_with_a_limit_for_each_host_runs_each_page_once() {
    const PAGES: usize = 817;
    let _watchdog = Watchdog::start();
    let builder = Queue::builder().fair_by(|page: &usize| page % 3).group_limits(at_a_time(2));
    let (queue, requests) = (builder.build().unwrap(), <[AtomicUsize; 3]>::default());
    queue.add(0).unwrap();
    let pool = ThreadPool::builder(&queue).workers(12).stop_on_panic().feed(nothing_more);
    let report = pool.run(|page, ctx| {
        assert!(requests[page % 3].fetch_add(1, SeqCst) < 2);
        ctx.queue().add_all((1..=4).map(|link| 4 * page + link).filter(|&link| link < PAGES))?;
        requests[page % 3].fetch_sub(1, SeqCst);
        Ok(())
    });
    let stats = report.unwrap().stats;
    assert_eq!((stats.started, stats.succeeded), (PAGES as u64, PAGES as u64));
}

#[test]
fn postpone_group_holds_back_the_whole_host_and_no_other() {
    let ((q, groups), journal) = (grouped(|q| q), Journal::default());
    q.put("a1 a2 a3 a4 b1");
    let pool = solo(&q).max_retries(0).spawn(throttled_once(&journal)).unwrap();
    q.wait_settled().unwrap();
    q.pass(secs(30) - NANO);
    q.wait_settled().unwrap();
    assert_eq!(journal.text(), "a1, b1");
    assert!(groups.stats(&'a').paused && !q.is_paused());
    q.pass(NANO);
    assert!(pool.finish().unwrap().is_complete());
    assert_eq!(journal.text(), "a1, b1, a2, a3, a4, a1");
    assert_eq!(q.totals(), "added=5 started=6 succeeded=5 postponed=1");
}

#[test]
fn without_groups_postpone_group_pauses_the_queue_whatever_resumes_it() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let pool = solo(&q).spawn(throttled_once(&journal)).unwrap();
    q.wait_settled().unwrap();
    assert!(q.is_paused());
    assert_eq!(q.held(), "b ready, a in 30s");
    q.resume();
    assert_eq!(left(pool.shutdown()), "b ready, a in 30s");
    assert_eq!(journal.text(), "a");
}

#[test]
fn postpone_group_survives_a_wrapper_and_permanent_if_and_a_removal() {
    let ((q, groups), journal) = (grouped(|q| q), Journal::default());
    q.put("a1 b1");
    let pool = solo(&q).permanent_if(|_| true).on_finish(journal.outcomes());
    let pool = pool.spawn(|key, ctx| {
        if *key == "b1" {
            ctx.queue().remove(key);
        }
        let error = Failure::postpone_group("429", secs(30)).into_error();
        Err(anyhow::Error::new(error).context("fetching").into())
    });
    q.wait_settled().unwrap();
    assert_eq!(journal.text(), "a1 Postponed, b1 Removed");
    assert!(groups.stats(&'a').paused && groups.stats(&'b').paused);
    assert_eq!(left(pool.unwrap().shutdown()), "a1 in 30s");
}

#[test]
fn one_tenants_retry_does_not_wait_behind_anothers_storm() {
    let (_watchdog, clock) = (Watchdog::start(), requeue::ManualClock::new());
    let builder = Queue::builder().manual_clock(&clock).fair_by(|key: &u32| *key == 0);
    let builder = builder.backoff(Backoff::constant(ZERO)).retry_rate(Rate::new(10, secs(1)));
    let queue = builder.build().unwrap();
    let pool = ThreadPool::builder(&queue).workers(2).retry_forever();
    let _pool = pool.spawn(|key, ctx| match (key, ctx.retries()) {
        (0, 1) => Ok(()),
        _ => Err("boom".into()),
    });
    queue.add_all(1..=1000).unwrap();
    queue.wait_settled().unwrap();
    queue.add(0).unwrap();
    for _ in 0..2 {
        queue.wait_settled().unwrap();
        clock.advance(ms(100));
    }
    queue.wait_settled().unwrap();
    assert_eq!(queue.stats().succeeded, 1);
}

#[test]
fn raising_a_limit_puts_idle_workers_to_work() {
    let (q, groups) = grouped(|q| q.group_limits(at_a_time(1)));
    q.put("a1 a2 a3 a4");
    let pool = ThreadPool::builder(&q).workers(4).spawn(|_, ctx| Ok(ctx.sleep(HOUR)?));
    until(|| q.stats().running == 1);
    groups.set_limits(&'a', at_a_time(3)).unwrap();
    until(|| q.stats().running == 3);
    assert_eq!(pool.unwrap().shutdown_now().unwrap().stats.started, 3);
}

#[test]
fn a_pause_and_wait_settled_wait_for_running_handlers_and_finish_for_the_rest() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let notes = journal.clone();
    let pool = solo(&q).feed(nothing_more).spawn(move |key, ctx| {
        until(|| *key == "b" || ctx.queue().is_paused());
        notes.note(key);
        Ok(())
    });
    let pool = pool.unwrap();
    until(|| q.stats().running == 1);
    q.pause();
    q.wait_settled().unwrap();
    assert!(!pool.stopping().wait_timeout(ms(5)));
    assert_eq!((journal.text(), q.held()), ("a".into(), "b ready".into()));
    q.resume();
    assert!(pool.join().unwrap().is_complete());
}

#[test]
fn a_drain_keeps_to_a_groups_rate_and_reports_a_paused_group() {
    let one_a_second = GroupLimits::new().rate(Rate::new(1, secs(1)).burst(1));
    let ((q, groups), journal) = (grouped(|q| q.group_limits(one_a_second)), Journal::default());
    groups.pause_for(&'b', ms(1));
    q.put("a1 a2 b1");
    q.close();
    let pool = ThreadPool::builder(&q).workers(2).spawn(journal.keys()).unwrap();
    journal.wait_for("a1");
    groups.resume(&'b');
    q.pass(secs(1) - NANO);
    assert!(q.wait_settled_timeout(ms(5)).is_err());
    assert_eq!(journal.text(), "a1");
    q.pass(NANO);
    assert_eq!(left(pool.join()), "b1 ready");
}

#[test]
fn a_postpone_group_during_a_drain_ends_it_for_that_group() {
    let ((q, _), journal) = (grouped(|q| q), Journal::default());
    q.put("a1 a2 b1");
    q.close();
    assert_eq!(left(solo(&q).run(throttled_once(&journal))), "a2 ready, a1 in 30s");
    assert_eq!(journal.text(), "a1, b1");
}
