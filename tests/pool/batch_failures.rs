//! Which key of a batch gets which failure.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use requeue::{Failure, PoolErrorKind, Queue, ThreadPool};

use crate::kit::*;

/// Runs the queue's ready keys in batches of three, and describes the outcomes and what is left.
fn settle(q: &Rig, pool: Builder, handler: fn(&Batch) -> Result<(), Failure>) -> String {
    let journal = Journal::default();
    let pool = pool.on_finish(journal.outcomes()).batches(3).spawn(move |_, ctx| handler(ctx));
    q.wait_settled().unwrap();
    let left = left(pool.unwrap().shutdown());
    format!("{}; {left}", journal.text())
}

fn abc(handler: fn(&Batch) -> Result<(), Failure>) -> String {
    let q = Rig::new();
    q.put("a b c");
    settle(&q, solo(&q), handler)
}

#[test]
fn a_marked_key_gets_its_last_failure_and_the_others_the_handlers_result() {
    /// Marks "b" in the first call, and not in the halves that may follow.
    fn mark(ctx: &Batch) {
        if ctx.queue().stats().running == 3 {
            ctx.fail(1, Failure::permanent("first"));
            ctx.fail(1, Failure::postpone("last", ms(9)));
        }
    }
    let succeeds = abc(|ctx| {
        mark(ctx);
        Ok(())
    });
    assert_eq!(succeeds, "a Succeeded, b Postponed, c Succeeded; b in 9ms");
    let fails = abc(|ctx| {
        mark(ctx);
        Err(Failure::permanent("refused"))
    });
    assert_eq!(fails, "b Postponed, a GaveUp, c GaveUp; b in 9ms");
    let panics = abc(|ctx| {
        mark(ctx);
        panic!("boom")
    });
    assert_eq!(panics, "b Postponed, a Retrying, c Retrying; a in 5ms, c in 5ms, b in 9ms");
}

#[test]
fn a_requeue_holds_only_for_a_key_that_succeeds() {
    let ended = abc(|ctx| {
        (0..2).for_each(|index| ctx.context_of(index).requeue_after(ms(1)));
        ctx.fail(0, "boom");
        Ok(())
    });
    assert_eq!(ended, "a Retrying, b Succeeded, c Succeeded; b in 1ms, a in 5ms");
}

#[test]
fn a_bad_index_is_the_handlers_panic_and_loses_no_key() {
    let calls: [fn(&Batch); 3] = [
        |ctx| ctx.fail(1, "boom"),
        |ctx| ctx.fail(usize::MAX, "boom"),
        |ctx| _ = ctx.context_of(1),
    ];
    for call in calls {
        let q = Rig::new();
        q.put("a b c");
        // The index is a good one in the first batch.
        let pool = solo(&q).stop_on_panic().batches(2);
        let ended = pool.run(|keys, ctx| {
            if keys.len() == 1 {
                call(ctx);
            }
            Ok(())
        });
        assert_error(ended, PoolErrorKind::Panic, &["no index", "a batch of 1 key"]);
        assert_eq!(q.held(), "c in 5ms");
    }
}

#[test]
fn one_failure_is_judged_for_each_key_by_its_own_retries_and_interruption() {
    let q = Rig::new();
    q.put_with("a", plain().retries(2));
    q.put_with("b", plain().retries(1));
    q.put_with("c", plain().retries(2));
    let ended = settle(&q, solo(&q).max_retries(2), |ctx| {
        if ctx.queue().stats().running == 3 {
            ctx.queue().add_with("c", after(99).interrupt())?;
        }
        Err("boom".into())
    });
    let left = "b in 10ms retries=1, c in 99ms retries=2";
    assert_eq!(ended, format!("c Interrupted, a GaveUp, b Retrying; {left}"));
    assert_eq!(q.totals(), "added=4 started=3 retried=1 given_up=1 cancelled=1");
}

#[test]
fn permanent_if_is_asked_once_about_each_failure() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b c");
    let asked = journal.clone();
    let pool = solo(&q).permanent_if(move |failure| {
        asked.note(failure);
        failure.to_string() == "refused"
    });
    let ended = settle(&q, pool, |ctx| {
        if ctx.queue().stats().running == 3 {
            ctx.fail(2, "busy");
        }
        Err("refused".into())
    });
    assert_eq!(ended, "c Retrying, a GaveUp, b GaveUp; c in 5ms");
    // The calls were "a b c", "a b", "a" and "b".
    assert_eq!(journal.sorted(), "busy, refused, refused, refused, refused");
}

#[test]
fn postpone_group_pauses_every_group_of_the_batch_or_through_fail_only_one() {
    let paused_by = |handler| {
        let (q, groups) = grouped(|q| q);
        q.put("a1 b1 c1");
        settle(&q, solo(&q), handler);
        String::from_iter(['a', 'b', 'c'].iter().filter(|group| groups.stats(group).paused))
    };
    assert_eq!(paused_by(|_| Err(Failure::postpone_group("429", HOUR))), "abc");
    let one: fn(&Batch) -> _ = |ctx| {
        ctx.fail(1, Failure::postpone_group("429", HOUR));
        Ok(())
    };
    assert_eq!(paused_by(one), "b");
}

#[test]
fn each_keys_ticket_gets_that_keys_answer() {
    let q = eager();
    let tickets = ["a", "b", "c", "d"].map(|key| q.add_tracked(key, plain()).unwrap());
    let ended = solo(&q).until_idle().allow_failures().batches(4).run(|keys, ctx| {
        if keys == ["a"] {
            return Ok(());
        }
        if keys.len() == 4 {
            ctx.fail(0, "again");
            ctx.fail(1, Failure::permanent("own"));
        }
        Err(Failure::permanent("shared"))
    });
    assert_eq!(left(ended), "");
    let answers = tickets.map(|ticket| ticket.wait().map_err(|error| error.to_string()));
    let given_up = |why| Err(format!("the key was given up: {why}"));
    assert_eq!(answers, [Ok(()), given_up("own"), given_up("shared"), given_up("shared")]);
}

#[test]
fn a_panic_costs_the_workers_state_and_no_key_or_mark_outlives_its_batch() {
    let (q, journal) = (eager(), Journal::default());
    q.put("a b c");
    let notes = journal.clone();
    let pool = solo(&q).batches(2).spawn_init(
        |_| Ok(0),
        move |batches, keys, ctx| {
            *batches += 1;
            notes.note(format!("{batches}: {}", keys.join(" ")));
            if keys == ["a", "b"] {
                ctx.fail(0, "marked");
                panic!("boom");
            }
            Ok(())
        },
    );
    assert!(pool.unwrap().finish().unwrap().is_complete());
    assert_eq!(journal.text(), "1: a b, 1: b, 2: c a");
    assert_eq!(q.totals(), "added=3 started=4 succeeded=3 retried=1");
}

#[test]
fn a_batch_is_one_run_for_the_timeout() {
    let q = Rig::new();
    q.put("a b c d");
    let ended = settle(&q, solo(&q).run_timeout(ms(5)), |ctx| {
        if ctx.queue().stats().started == 4 {
            return Ok(());
        }
        let stopped = ctx.sleep(HOUR).unwrap_err();
        assert!(ctx.should_stop() && ctx.context_of(0).should_stop());
        assert_eq!(ctx.context_of(0).deadline(), ctx.context_of(2).deadline());
        Err(stopped.into())
    });
    let outcomes = "a Retrying, b Retrying, c Retrying, d Succeeded";
    assert_eq!(ended, format!("{outcomes}; a in 5ms, b in 5ms, c in 5ms"));
}

#[test]
fn a_key_whose_clone_panics_fails_alone() {
    static CLONES: AtomicUsize = AtomicUsize::new(0);
    #[derive(Debug, Hash, PartialEq, Eq)]
    struct Fragile(u8);
    impl Clone for Fragile {
        fn clone(&self) -> Self {
            // It ends two batches of other keys, then fails alone, and then it works.
            assert!(self.0 != 2 || CLONES.fetch_add(1, Relaxed) >= 3);
            Self(self.0)
        }
    }

    let (_watchdog, journal) = (Watchdog::start(), Journal::default());
    let queue = Queue::builder().backoff(requeue::Backoff::constant(ZERO)).build().unwrap();
    queue.add_all([1, 2, 3].map(Fragile)).unwrap();
    queue.add_with(Fragile(3), plain().retries(7)).unwrap();
    let pool = ThreadPool::builder(&queue).workers(1).feed(nothing_more).batches(3);
    let report = pool.run(|keys, ctx| {
        for (index, key) in keys.iter().enumerate() {
            journal.note(format!("{}/{} {}", key.0, keys.len(), ctx.context_of(index).retries()));
        }
        assert!(!keys.is_empty());
        Ok(())
    });
    assert!(report.unwrap().is_complete());
    assert_eq!(journal.text(), "1/1 0, 3/1 7, 2/1 3");
}

#[test]
fn the_keys_of_one_batch_share_one_draw_of_the_jitter() {
    let q = Rig::with(|q| q.backoff(requeue::Backoff::constant(HOUR).jitter(0.5)));
    q.put("a b c d e f");
    settle(&q, solo(&q), |_| Err("boom".into()));
    let [a, b, c, d, e, f] = ["a", "b", "c", "d", "e", "f"].map(|key| q.info(&key).unwrap().due_in);
    assert_eq!([b, c, e, f], [a, a, d, d]);
    assert_ne!(a, d);
}
