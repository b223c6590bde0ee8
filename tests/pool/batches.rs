//! Which keys make a batch, and what its handler is told.

use std::sync::Barrier;

use requeue::{GroupLimits, PoolErrorKind, Queue, Rate, ThreadPool};

use crate::kit::*;

/// Runs every key on one worker, and lists the batches.
fn batches_of(q: &Rig, max_keys: usize) -> String {
    let journal = Journal::default();
    let ended = solo(q).feed(nothing_more).batches(max_keys).run(journal.batches());
    assert!(ended.unwrap().is_complete());
    journal.text()
}

#[test]
fn a_batch_is_the_next_keys_that_single_takes_would_get() {
    let filled = || {
        let (q, groups) = grouped(|q| q.serve_oldest_every(4));
        groups.set_limits(&'b', GroupLimits::new().weight(2)).unwrap();
        q.put_with("c1 c2", priority(-1));
        q.put("a1 a2 a3 b1 b2 b3 b4");
        q.put_with("a4", priority(1));
        q
    };
    let singly = filled().drain();
    let singly: Vec<_> = singly.split(' ').collect();
    for max_keys in [1, 3, 10, 11, usize::MAX] {
        let expected: Vec<_> = singly.chunks(max_keys).map(|keys| keys.join(" ")).collect();
        assert_eq!(batches_of(&filled(), max_keys), expected.join(", "));
    }
}

#[test]
fn max_keys_of_zero_is_an_error_that_names_it() {
    let q = Rig::new();
    q.put("a");
    let words = ["batches", "max_keys"];
    assert_error(solo(&q).batches(0).run(|_, _| Ok(())), PoolErrorKind::InvalidSetting, &words);
    assert_error(solo(&q).batches(0).spawn(|_, _| Ok(())), PoolErrorKind::InvalidSetting, &words);
    assert_eq!((q.held(), q.is_closed()), ("a ready".into(), false));
}

#[test]
fn a_groups_limit_counts_keys() {
    let (q, _) = grouped(|q| q.group_limits(GroupLimits::new().max_running(2)));
    q.put("a1 a2 a3 a4 a5 b1");
    assert_eq!(batches_of(&q, 10), "a1 b1 a2, a3 a4, a5");
    assert_eq!(q.totals(), "added=6 started=6 succeeded=6");
}

#[test]
fn a_batch_takes_one_token_of_the_run_rate_and_a_groups_token_for_each_key() {
    let rate = Rate::new(1, secs(1));
    let (paced_groups, _) = grouped(|q| q.group_limits(GroupLimits::new().rate(rate.burst(2))));
    let paced_runs = Rig::with(|q| q.run_rate(rate.burst(1)));
    for (q, first, all) in
        [(paced_runs, "a1 a2 a3", "a1 a2 a3, a4"), (paced_groups, "a1 a2", "a1 a2, a3")]
    {
        let journal = Journal::default();
        q.put("a1 a2 a3 a4");
        let pool = solo(&q).batches(3).spawn(journal.batches()).unwrap();
        journal.wait_for(first);
        assert!(q.wait_settled_timeout(ms(5)).is_err());
        assert_eq!(journal.text(), first);
        q.pass(secs(1));
        until(|| journal.text() != first);
        drop(pool.shutdown_now().unwrap());
        assert_eq!(journal.text(), all);
    }
}

#[test]
fn a_key_that_is_added_during_its_batch_waits_for_it_while_others_pass() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let ended =
        ThreadPool::builder(&q).workers(2).feed(nothing_more).batches(9).run(|keys, ctx| {
            if keys == ["a", "b"] {
                ctx.queue().add_all(["a", "a", "c"])?;
                journal.wait_for("c");
            }
            journal.note(keys.join(" "));
            Ok(())
        });
    assert_eq!((left(ended), journal.text()), ("".into(), "c, a b, a".into()));
}

#[test]
fn each_key_has_a_context_of_its_own_and_a_later_batch_inherits_nothing() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put_with("a", priority(2).retries(3));
    q.put("b c d e");
    q.close();
    let ended = solo(&q).batches(3).run(|keys, batch| {
        if keys[0] == "a" {
            batch.context_of(0).requeue_after(ms(9));
            q.cancel(&"b");
            batch.context_of(1).sleep(HOUR).unwrap_err();
        }
        assert_eq!((batch.should_stop(), batch.sleep(NANO)), (false, Ok(())));
        for (index, key) in keys.iter().enumerate() {
            let ctx = batch.context_of(index);
            journal.note(format!(
                "{key} {} {} {}",
                ctx.retries(),
                ctx.priority(),
                ctx.should_stop()
            ));
        }
        Ok(())
    });
    assert_eq!(left(ended), "a in 9ms priority=2");
    assert_eq!(journal.text(), "a 3 2 false, b 0 0 true, c 0 0 false, d 0 0 false, e 0 0 false");
}

#[test]
fn workers_run_batches_side_by_side_each_with_its_number_and_state() {
    let (q, journal, together) = (Rig::new(), Journal::default(), Barrier::new(2));
    q.put("a b c d");
    let pool = ThreadPool::builder(&q).workers(2).feed(nothing_more).batches(2);
    let ended = pool.run_init(Ok, |state, _, ctx| {
        together.wait();
        journal.note(format!("{state} {} {}", ctx.worker(), ctx.context_of(1).worker()));
        Ok(())
    });
    assert_eq!((left(ended), journal.sorted()), ("".into(), "0 0 0, 1 1 1".into()));
}

#[test]
fn hooks_see_each_key_with_the_batchs_time_before_any_is_released() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    let times = std::sync::Mutex::new(Vec::new());
    let pool = solo(&q).feed(nothing_more).on_finish(|run| {
        journal.note(format!("{} {}", run.key, q.stats().running));
        times.lock().unwrap().push(run.elapsed);
    });
    assert_eq!(left(pool.batches(2).run(|_, ctx| Ok(ctx.sleep(ms(2))?))), "");
    assert_eq!(journal.text(), "a 2, b 2");
    let times = times.into_inner().unwrap();
    assert!(times[0] >= ms(2) && times[0] == times[1], "{times:?}");
}

#[test]
fn add_all_wakes_the_workers_before_it_waits_for_room() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().capacity(7).build().unwrap();
    let seen = std::sync::Mutex::new(Vec::new());
    let pool = ThreadPool::builder(&queue).workers(1).feed(|_| {
        assert_eq!(queue.add_all(0..1000)?, 1000);
        Ok(())
    });
    let report = pool.batches(5).linger(HOUR).run(|keys, _| {
        seen.lock().unwrap().extend_from_slice(keys);
        Ok(())
    });
    assert!(report.unwrap().is_complete());
    assert!(seen.into_inner().unwrap().into_iter().eq(0..1000));
}

#[test]
fn a_batch_handler_can_be_called_without_a_pool() {
    let q = Rig::new();
    let ctx = Batch::for_test(&q, &[0, 4, 1]);
    assert_eq!([0, 1, 2].map(|index| ctx.context_of(index).retries()), [0, 4, 1]);
    assert_eq!((ctx.worker(), ctx.should_stop(), ctx.sleep(NANO)), (0, false, Ok(())));
    ctx.fail(2, "first");
    ctx.fail(0, "other");
    ctx.fail(2, "last");
    let failures = ctx.take_failures().into_iter().map(|(at, failure)| format!("{at} {failure}"));
    assert_eq!(failures.collect::<Vec<_>>(), ["0 other", "2 last"]);
    assert!(ctx.take_failures().is_empty());

    ctx.queue().close_now();
    assert!(ctx.should_stop() && ctx.sleep(HOUR).is_err() && ctx.context_of(0).should_stop());
}
