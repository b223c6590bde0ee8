//! Runs that outlast their timeout, and workers that lose their state.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use log::Level::Warn;
use requeue::{BatchContext, Failure, ThreadPool};

use crate::logger::{Line, capture, until_logged};
use crate::rig::*;
use crate::{only, pool, uploads};

fn overdue(mut lines: Vec<Line>) -> Vec<Line> {
    lines.retain(|line| line.message.contains("run_timeout"));
    lines
}

#[test]
fn each_run_that_hangs_is_warned_of_once_while_it_still_does() {
    let lines = overdue(capture(|| {
        let q = uploads();
        q.put("a b");
        let report = pool(&q).run_timeout(ms(5)).run(|key, _| {
            until_logged(&format!("{key:?} has outlasted"));
            Ok(())
        });
        assert_eq!(report.unwrap().stats.succeeded, 2);
    }));
    assert_eq!(lines.len(), 2, "{lines:#?}");
    for (line, key) in lines.iter().zip(["\"a\"", "\"b\""]) {
        let values = ["queue", "worker", "key"].map(|name| &*line.values[name]);
        assert_eq!((line.level, values), (Warn, ["uploads", "0", key]));
    }
}

#[test]
fn a_run_that_hangs_in_a_drain_is_warned_of_and_so_is_one_on_another_worker() {
    let lines = overdue(capture(|| {
        let q = uploads();
        let pool = ThreadPool::builder(&q).workers(2).run_timeout(ms(5)).spawn(|_, _| {
            ["\"a\" has outlasted", "\"b\" has outlasted"].into_iter().for_each(until_logged);
            Ok(())
        });
        q.put("a b");
        pool.unwrap().shutdown()
    }));
    let mut workers: Vec<_> = lines.iter().map(|line| &line.values["worker"]).collect();
    workers.sort();
    assert_eq!(workers, ["0", "1"]);
}

#[test]
fn the_warning_for_a_batch_has_its_first_key_and_counts_the_others() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a b c");
        pool(&q).run_timeout(ms(5)).batches(3).run(|_, _| {
            until_logged("has outlasted");
            Ok(())
        })
    });
    only(&lines, Warn, &["\"a\", with 2 other key(s), has outlasted"]);
}

#[test]
fn a_late_run_that_ends_at_once_is_warned_of_once_and_one_in_time_never() {
    for (timeout, warnings) in [(ZERO, 3), (HOUR, 0)] {
        let lines = capture(|| {
            let q = uploads();
            q.put("a b c");
            pool(&q).run_timeout(timeout).run(|_, _| Ok(()))
        });
        assert_eq!(overdue(lines).len(), warnings);
    }
}

/// The second that a state must keep failing for is real time.
#[test]
fn a_state_that_is_replaced_for_failing_is_a_warning() {
    let (inits, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let mut lines = capture(|| {
        let q = uploads();
        q.put("a");
        let init = |_| Ok(inits.fetch_add(1, SeqCst));
        ThreadPool::builder(&q).workers(1).run_init(init, |connection, _, ctx| {
            if *connection > 0 {
                q.close();
                return Ok(());
            }
            if failures.fetch_add(1, SeqCst) == 2 {
                ctx.sleep(secs(1))?;
            }
            Err(Failure::from("connection lost"))
        })
    });
    lines.retain(|line| !line.message.contains("connection lost"));
    let line = only(&lines, Warn, &["uploads: worker 0 has failed 3 runs", "replaces its state"]);
    assert_eq!(["queue", "worker"].map(|name| &line.values[name]), ["uploads", "0"]);
}

#[test]
fn an_init_that_will_be_tried_again_is_a_warning_with_its_cause() {
    let inits = AtomicUsize::new(0);
    let lines = capture(|| {
        let q = uploads();
        q.put("a");
        let init = |_| match inits.fetch_add(1, SeqCst) {
            1 => Err("no route\nto host".into()),
            number => Ok(number),
        };
        let pool = pool(&q).reinit_if(|_| true);
        pool.run_init(init, |number, _, _| if *number == 0 { Err("lost".into()) } else { Ok(()) })
            .unwrap()
    });
    let about_init: Vec<_> =
        lines.into_iter().filter(|line| line.message.contains("init")).collect();
    only(&about_init, Warn, &["worker 0", "no route\\nto host"]);
}

#[test]
fn a_run_that_the_supervisor_has_seen_is_not_warned_of_before_its_time() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a");
        pool(&q).run_timeout(HOUR).run(|_, ctx| Ok(ctx.sleep(ms(50))?))
    });
    assert_eq!(overdue(lines).len(), 0);
}

#[test]
fn a_batch_worker_that_has_no_state_replaces_none() {
    for is_spawned in [false, true] {
        let mut lines = capture(|| {
            let q = uploads();
            q.put("a");
            let handler = |_: &[Key], ctx: &BatchContext<Key>| {
                match ctx.context_of(0).retries() {
                    2 => ctx.sleep(secs(1))?,
                    3 => ctx.queue().close_now(),
                    _ => {}
                }
                Err("down".into())
            };
            let pool = ThreadPool::builder(&q).workers(1).batches(2);
            let report =
                if is_spawned { pool.spawn(handler).unwrap().join() } else { pool.run(handler) };
            assert_eq!(report.unwrap().stats.started, 4);
        });
        lines.retain(|line| line.message.contains("its state"));
        assert!(lines.is_empty(), "{lines:#?}");
    }
}
