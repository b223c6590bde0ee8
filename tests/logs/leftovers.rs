//! Unfinished keys that no report has listed.

use log::Level::{Error, Info};
use requeue::{Failure, StopToken, ThreadPool};

use crate::logger::{capture, until_logged};
use crate::rig::*;
use crate::watchdog::until;
use crate::{assert_nothing_above, only, uploads};

#[test]
fn keys_that_no_report_listed_are_counted_when_the_last_handle_drops() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a b");
        q.put_with("c", after(10));
        drop(q.queue.clone());
    });
    only(&lines, Error, &["uploads", "3 unfinished"]);
    assert_nothing_above(Info, &capture(|| drop(uploads())));
}

#[test]
fn keys_that_a_pool_leaves_behind_are_an_error_unless_it_returned_a_report() {
    let ending = |end: fn(ThreadPool<Key>)| {
        capture(|| {
            let q = uploads();
            q.put_with("a b", after(10));
            end(ThreadPool::builder(&q).spawn(|_, _| Ok(())).unwrap());
        })
    };
    only(&ending(drop), Error, &["uploads", "pool was dropped", "2 unfinished"]);
    assert_nothing_above(Info, &ending(|pool| drop(pool.shutdown())));
}

#[test]
fn a_listed_key_whose_run_ends_after_the_report_is_no_error() {
    let lines = capture(|| {
        let q = uploads();
        let outside = q.start("a");
        q.put("b");
        q.close_now();
        let report = ThreadPool::builder(&q).run(|_, _| Ok(())).unwrap();
        outside.retry();
        report
    });
    assert_nothing_above(Info, &lines);
}

#[test]
fn a_key_that_a_detached_handler_adds_after_the_report_is_an_error() {
    let lines = capture(|| {
        let (q, reported) = (uploads(), StopToken::new());
        q.put("a");
        let go_on = reported.clone();
        let pool = ThreadPool::builder(&q).spawn(move |_, ctx| {
            go_on.wait();
            Ok(ctx.queue().add("late").map(drop)?)
        });
        until(|| q.stats().running == 1);
        assert!(pool.unwrap().shutdown_timeout(ZERO).unwrap().timed_out);
        reported.stop();
        q.wait_settled().unwrap();
        drop(q);
        // Whichever thread drops the last handle logs it.
        until_logged("1 unfinished key");
    });
    only(&lines[lines.len() - 1..], Error, &["uploads", "1 unfinished key"]);
}

#[test]
fn a_dropped_pool_logs_its_keys_at_once_though_the_queue_lives_on() {
    let mut queue = None;
    let lines = capture(|| {
        let q = queue.insert(uploads());
        q.put_with("a", after(10));
        ThreadPool::builder(q).spawn(|_, _| Ok(())).unwrap()
    });
    assert_eq!(only(&lines, Error, &["uploads", "1 unfinished"]).values["keys"], "1");
    assert_nothing_above(Info, &capture(|| queue));
}

#[test]
fn the_keys_of_a_pool_that_ended_with_an_error_are_counted_when_the_queue_drops() {
    let lines = capture(|| {
        let q = uploads();
        q.put_with("a", after(10));
        let pool = ThreadPool::builder(&q).routine("watcher", |_| Err("watch lost".into()));
        pool.run(|_, _| Ok(())).unwrap_err()
    });
    only(&lines[lines.len() - 1..], Error, &["uploads: dropped with 1 unfinished"]);
}

#[test]
fn a_failed_key_is_not_logged_again_when_its_pool_and_queue_drop() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a");
        ThreadPool::builder(&q).spawn(|_, _| Err(Failure::permanent("gone"))).unwrap()
    });
    only(&lines, Error, &["failed permanently"]);
}
