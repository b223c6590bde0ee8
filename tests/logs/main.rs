//! What an operator reads: levels, key-values, causes, and one line for each event.

#[path = "../support/logger.rs"]
mod logger;
#[path = "../support/rig.rs"]
mod rig;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod batches;
mod blocked;
mod leftovers;
mod outcomes;
mod values;
mod workers;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use log::Level::{Debug, Error, Info, Warn};
use log::LevelFilter;
use requeue::{Backoff, Failure, PoolBuilder, Queue, RunContext, ThreadPool};

use logger::{Line, capture, capture_at};
use rig::*;

fn uploads() -> Rig {
    Rig::with(|q| q.name("uploads").backoff(Backoff::constant(ZERO)))
}

/// One worker that tries each key twice, and finishes.
fn pool<'a>(queue: &Queue<Key>) -> PoolBuilder<'a, Key> {
    let pool = ThreadPool::builder(queue).workers(1).max_retries(1);
    pool.feed(|_| Ok(())).allow_failures()
}

/// The lines that mention "report.pdf" when this handler runs it.
fn lines_of(handler: fn(&Key, &RunContext<Key>) -> Result<(), Failure>) -> Vec<Line> {
    let mut lines = capture(|| {
        let q = uploads();
        q.put("report.pdf");
        pool(&q).run(handler).unwrap()
    });
    lines.retain(|line| line.message.contains("report.pdf"));
    lines
}

/// The one line at this level, which must have each of the `words` in its message.
#[track_caller]
fn only<'a>(lines: &'a [Line], level: log::Level, words: &[&str]) -> &'a Line {
    let at_level: Vec<_> = lines.iter().filter(|line| line.level == level).collect();
    let [line] = at_level[..] else {
        panic!("not one line at {level}: {lines:#?}");
    };
    let says = |word| line.message.contains(word);
    assert!(words.iter().all(says), "{line:#?}");
    line
}

#[track_caller]
fn assert_nothing_above(level: log::Level, lines: &[Line]) {
    assert!(lines.iter().all(|line| line.level >= level), "{lines:#?}");
}

#[test]
fn a_pool_tells_of_its_start_and_stop_and_keeps_runs_to_debug() {
    let lines = capture_at(LevelFilter::Info, || {
        let q = uploads();
        q.put("a b c");
        pool(&q).run(|_, _| Ok(())).unwrap()
    });
    let (start, rest) = lines.split_first().unwrap();
    assert!(start.message.contains("start"), "{lines:#?}");
    assert!(rest.last().unwrap().message.contains("stop"), "{lines:#?}");
    for line in &lines {
        assert_eq!((line.level, &*line.values["queue"]), (Info, "uploads"));
        assert!(line.message.contains("uploads") && !line.values.contains_key("key"));
        assert!(line.target.starts_with("requeue"));
    }
}

#[test]
fn a_run_carries_its_queue_worker_key_retries_and_duration() {
    let lines = lines_of(|_, _| Ok(()));
    let line = only(&lines, Debug, &["uploads"]);
    assert_nothing_above(Debug, &lines);
    let values = ["queue", "worker", "key", "retries"].map(|name| &line.values[name]);
    assert_eq!(values, ["uploads", "0", "\"report.pdf\"", "0"]);
    assert!(line.values["duration"].starts_with(|c: char| c.is_ascii_digit()));
}

#[test]
fn a_retry_is_a_warning_and_giving_up_an_error_each_with_every_cause() {
    let lines = lines_of(|_, _| {
        let error = anyhow::anyhow!("connection reset").context("cannot send");
        Err(error.context("upload failed").into())
    });
    let causes = "upload failed: cannot send: connection reset";
    for (level, retries) in [(Warn, "0"), (Error, "1")] {
        let line = only(&lines, level, &["uploads", causes]);
        assert_eq!(line.values["retries"], retries);
        let present = |name| line.values.contains_key(name);
        assert!(["queue", "worker", "key", "duration"].into_iter().all(present));
    }
}

#[test]
fn a_permanent_failure_is_an_error() {
    let lines = lines_of(|_, _| Err(Failure::permanent("not found")));
    only(&lines, Error, &["uploads", "failed permanently: not found"]);
    assert_eq!(lines.len(), 1);
}

#[test]
fn a_postponement_is_no_warning() {
    let lines = lines_of(|_, ctx| match ctx.queue().stats().postponed {
        0 => Err(Failure::postpone("too many requests", ZERO)),
        _ => Ok(()),
    });
    assert!(lines[0].message.contains("too many requests"), "{lines:#?}");
    assert_nothing_above(Info, &lines);
}

#[test]
fn a_handlers_panic_is_logged_with_its_message() {
    let lines = lines_of(|_, _| panic!("out of range"));
    only(&lines, Warn, &["panic", "out of range"]);
    only(&lines, Error, &["panic", "out of range"]);
}

#[test]
fn a_hooks_panic_is_logged() {
    let lines = capture(|| {
        let q = uploads();
        q.put("a");
        let pool = pool(&q).on_finish(|_| panic!("a broken hook"));
        pool.run(|_, _| Ok(())).unwrap()
    });
    only(&lines, Error, &["a broken hook"]);
}

#[test]
fn a_key_functions_error_is_a_warning_with_every_cause() {
    let lines = capture(|| {
        let q = uploads();
        let error = || anyhow::anyhow!("no name").context("bad object");
        let objects = q.enqueuer(move |(): &()| Err(error().into()));
        objects.enqueue(&()).unwrap_err()
    });
    let line = only(&lines, Warn, &["uploads", "bad object: no name"]);
    assert_eq!(line.values["queue"], "uploads");
}

#[test]
fn a_task_without_a_verdict_is_a_warning() {
    let lines = capture(|| {
        let q = uploads();
        drop(q.start("a"));
        q.next("a").retry();
        q.next("a").done();
    });
    let line = only(&lines, Warn, &["uploads", "dropped", "verdict"]);
    assert_eq!(line.values["queue"], "uploads");
}

#[test]
fn the_error_of_a_pool_that_nobody_joins_is_logged() {
    let lines = capture(|| {
        let q = uploads();
        let pool = ThreadPool::builder(&q).routine("watcher", |_| Err("watch lost".into()));
        let pool = pool.spawn(|_, _| Ok(())).unwrap();
        pool.stopping().wait();
    });
    only(&lines, Error, &["watcher", "watch lost"]);
}

#[test]
fn no_name_key_error_or_panic_can_forge_a_line() {
    const FORGERY: &str = "größe\r\n[ERROR] \x1b[2J\u{85}forged";
    #[derive(Clone, Hash, PartialEq, Eq)]
    struct Raw;
    impl fmt::Debug for Raw {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(FORGERY)
        }
    }

    let lines = capture(|| {
        let queue = Queue::builder().name(FORGERY).build().unwrap();
        let objects = queue.enqueuer(|(): &()| Err(FORGERY.into()));
        objects.enqueue(&()).unwrap_err();
        queue.add(Raw).unwrap();
        drop(queue.take());
        let pool = ThreadPool::builder(&queue).routine(FORGERY, |_| {
            watchdog::until(|| queue.stats().retried > 2);
            Err(FORGERY.into())
        });
        let pool = pool.on_finish(|_| panic!("{FORGERY}"));
        let ended = pool.wait_for(FORGERY, || true).run(|_, ctx| {
            assert_ne!(ctx.retries(), 1, "{FORGERY}");
            Err(anyhow::anyhow!(FORGERY).context(FORGERY).into())
        });
        ended.unwrap_err()
    });
    assert!(lines.len() >= 8, "{lines:#?}");
    for line in &lines {
        assert!(line.message.contains(r"größe\r\n[ERROR] "), "{line:#?}");
        for text in line.values.values().chain([&line.message]) {
            assert!(!text.contains(char::is_control), "{line:#?}");
        }
    }
}

#[test]
fn a_disabled_level_formats_nothing() {
    static FORMATTED: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone, Hash, PartialEq, Eq, thiserror::Error)]
    #[error("{self:?}")]
    struct Costly;
    impl fmt::Debug for Costly {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{}", FORMATTED.fetch_add(1, Relaxed))
        }
    }

    let formats_at = |level| {
        capture_at(level, || {
            let queue = Queue::new();
            let objects = queue.enqueuer(|(): &()| Err(Costly.into()));
            objects.enqueue(&()).unwrap_err();
            queue.add(Costly).unwrap();
            let pool = ThreadPool::builder(&queue).feed(|_| Ok(()));
            pool.run(|_, ctx| match ctx.retries() {
                0 => Err(Costly.into()),
                _ => Ok(()),
            })
        });
        FORMATTED.swap(0, Relaxed)
    };
    assert_eq!(formats_at(LevelFilter::Error), 0);
    assert_ne!(formats_at(LevelFilter::Warn), 0);
}
