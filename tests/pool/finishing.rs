//! `finish`, feeds, and the ends of a pool that has nothing to do.

use std::thread;

use requeue::{Failure, StopToken, ThreadPool};

use crate::kit::*;

#[test]
fn a_pool_without_work_ends_at_once_in_every_way() {
    let endings: [fn(ThreadPool<Key>) -> Ended; 4] =
        [ThreadPool::finish, ThreadPool::shutdown, ThreadPool::shutdown_now, |pool| {
            pool.shutdown_timeout(HOUR)
        }];
    for end in endings {
        let q = Rig::new();
        let pool = ThreadPool::builder(&q).workers(4).spawn(fail).unwrap();
        let stopping = pool.stopping().clone();
        assert!(!stopping.is_stopped());
        assert!(end(pool).unwrap().is_complete());
        assert!(stopping.is_stopped() && q.is_closed());
    }
}

#[test]
fn finish_runs_retries_and_new_adds_and_joins_the_workers() {
    let (q, journal) = (eager(), Journal::default());
    let notes = journal.clone();
    let pool = solo(&q).spawn(move |key, ctx| {
        notes.note(key);
        notes.note_at_exit("exit");
        assert!(!ctx.should_stop() && !ctx.queue().is_closed());
        match (*key, ctx.retries()) {
            ("a", 0) => return Err("not yet".into()),
            ("a", _) => drop(ctx.queue().add("b")?),
            _ => {}
        }
        Ok(())
    });
    let pool = pool.unwrap();
    pool.queue().add("a").unwrap();
    assert!(pool.finish().unwrap().is_complete());
    assert_eq!(journal.text(), "a, a, b, exit");
}

#[test]
fn finish_waits_for_a_delayed_key_with_the_queue_open_and_stopping_unfired() {
    let q = Rig::new();
    q.put_with("later", after(10));
    let pool = solo(&q).spawn(succeed).unwrap();
    let stopping = pool.stopping().clone();
    let finishing = thread::spawn(|| pool.finish());
    assert!(!stopping.wait_timeout(ms(10)));
    q.put("meanwhile");
    q.pass(ms(10));
    assert_eq!(left(finishing.join().unwrap()), "");
    assert_eq!(q.totals(), "added=2 started=2 succeeded=2");
}

#[test]
fn finish_ends_when_the_last_key_is_removed_or_another_taker_is_done() {
    let q = Rig::new();
    let outside = q.start("outside");
    q.put_with("later", after(10));
    let pool = solo(&q).spawn(succeed).unwrap();
    let stopping = pool.stopping().clone();
    let finishing = thread::spawn(|| pool.finish());
    q.remove(&"later");
    assert!(!stopping.wait_timeout(ms(10)));
    outside.done();
    assert!(finishing.join().unwrap().unwrap().is_complete());
}

#[test]
fn an_add_that_races_with_finish_is_run_or_refused() {
    for _ in 0..50 {
        let q = Rig::new();
        let pool = solo(&q).spawn(succeed).unwrap();
        let finishing = thread::spawn(|| pool.finish());
        while q.add_after("a", NANO).is_ok() {
            q.pass(NANO);
            q.wait_idle().unwrap();
        }
        assert!(finishing.join().unwrap().unwrap().is_complete());
        assert_eq!(q.stats().succeeded, q.stats().added);
    }
}

#[test]
fn a_pool_finishes_after_the_last_of_its_feeds() {
    let q = Rig::new();
    let report = solo(&q)
        .feed(nothing_more)
        .feed(|stopping| {
            for key in ["a", "b"] {
                q.wait_idle()?;
                assert!(!stopping.wait_timeout(ms(5)));
                q.add(key)?;
            }
            Ok(())
        })
        .run(succeed);
    assert!(report.unwrap().is_complete() && q.is_closed());
    assert_eq!(q.totals(), "added=2 started=2 succeeded=2");
}

#[test]
fn a_spawned_pool_with_a_feed_finishes_by_itself() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).feed(nothing_more).spawn(succeed).unwrap();
    pool.stopping().wait();
    assert!(pool.join().unwrap().is_complete());
    assert_eq!(q.stats().succeeded, 1);
}

#[test]
fn a_feed_that_is_cut_off_leaves_the_report_incomplete() {
    for (meets_the_closed_queue, unfinished) in [(false, ""), (true, "a in 0ns")] {
        let q = Rig::new();
        let queue = q.queue.clone();
        let pool = solo(&q).feed(move |stopping| {
            stopping.wait();
            if meets_the_closed_queue {
                queue.add("a")?;
            }
            Ok(())
        });
        let report = pool.spawn(succeed).unwrap().shutdown().unwrap();
        assert!(!report.is_complete());
        assert_eq!(describe(&report.unfinished), unfinished);
    }
}

#[test]
fn a_key_that_was_given_up_leaves_the_report_incomplete() {
    let q = Rig::new();
    q.put("a");
    let pool = solo(&q).feed(nothing_more).allow_failures();
    let report = pool.run(|_, _| Err(Failure::permanent("gone"))).unwrap();
    assert!(report.unfinished.is_empty() && !report.is_complete());
}

#[test]
fn a_token_that_has_fired_already_runs_nothing() {
    let (q, token) = (Rig::new(), StopToken::new());
    q.put("a");
    token.stop();
    assert_eq!(left(solo(&q).stop_on(&token).run(succeed)), "a ready");
}

#[test]
fn a_pool_on_a_closed_queue_drains_it() {
    let q = Rig::new();
    q.put("a b");
    q.close();
    assert_eq!(left(solo(&q).run(succeed)), "");
    assert_eq!(q.stats().succeeded, 2);
}

#[test]
fn a_shutdown_runs_the_last_debounced_edit() {
    let q = Rig::with(|q| q.debounce(HOUR, HOUR));
    let pool = solo(&q).spawn(succeed).unwrap();
    q.put("a");
    assert_eq!(left(pool.shutdown()), "");
    assert_eq!(q.stats().succeeded, 1);
}

#[test]
fn until_idle_runs_what_is_queued_with_its_retries_and_then_returns() {
    let q = eager();
    q.put("a b");
    let report = solo(&q).until_idle().run(|&key, ctx| match (key, ctx.retries()) {
        ("a", 0) => Err("boom".into()),
        ("b", _) => Ok(_ = ctx.queue().add("c")?),
        _ => Ok(()),
    });
    assert!(report.unwrap().is_complete());
    assert_eq!(q.totals(), "added=3 started=4 succeeded=3 retried=1");
}

#[test]
fn until_idle_waits_for_feeds_and_checks() {
    let (q, journal) = (Rig::new(), Journal::default());
    let feed = |_: &_| {
        journal.wait_for("checked");
        q.wait_idle()?;
        Ok(_ = q.add("late")?)
    };
    let check = || {
        journal.note("checked");
        true
    };
    let report = solo(&q).until_idle().feed(feed).wait_for("cache", check).run(journal.keys());
    assert!(report.unwrap().is_complete());
    assert_eq!(journal.text(), "checked, late");
}

#[test]
fn until_idle_on_a_spawned_pool_is_an_error_that_names_finish() {
    let (q, kind) = (Rig::new(), requeue::PoolErrorKind::InvalidSetting);
    assert_error(solo(&q).until_idle().spawn(succeed), kind, &["until_idle", "finish"]);
    assert_error(solo(&q).until_idle().batches(2).spawn(|_, _| Ok(())), kind, &["finish"]);
    assert!(!q.is_closed());
}

#[test]
fn finish_timeout_keeps_the_queue_open_for_retries_and_returns_once_it_is_idle() {
    for timeout in [HOUR, std::time::Duration::MAX] {
        let q = eager();
        q.put("a");
        let pool = solo(&q).grace_period(ZERO).spawn(|_, ctx| match ctx.retries() {
            0..3 => Err("boom".into()),
            _ => Ok(()),
        });
        assert!(pool.unwrap().finish_timeout(timeout).unwrap().is_complete());
        assert_eq!(q.stats().retried, 3);
    }
}

#[test]
fn finish_timeout_tells_handlers_to_stop_and_lists_one_that_hangs() {
    let (q, release) = (Rig::new(), requeue::StopToken::new());
    let released = release.clone();
    q.put("hangs listens");
    let pool = solo(&q).workers(2).spawn(move |&key, ctx| match key {
        "hangs" => {
            released.wait();
            Ok(())
        }
        _ => Ok(ctx.sleep(HOUR)?),
    });
    until(|| q.stats().running == 2);
    let report = pool.unwrap().finish_timeout(ms(50)).unwrap();
    assert!(report.timed_out && describe(&report.unfinished).starts_with("hangs running"));
    release.stop();
    until(|| q.stats().running == 0);
    assert_eq!(q.held(), "listens ready");
}

#[test]
fn a_token_ends_finish_timeout_sooner() {
    let (q, stop) = (Rig::new(), requeue::StopToken::new());
    q.put_with("later", after(1));
    let pool = solo(&q).stop_on(&stop).spawn(succeed).unwrap();
    let finish = std::thread::spawn(move || pool.finish_timeout(HOUR));
    stop.stop();
    assert_eq!(left(finish.join().unwrap()), "later in 1ms");
}
