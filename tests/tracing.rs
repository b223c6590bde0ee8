//! The span around a run or a batch, as a real subscriber prints it.

#[path = "support/rig.rs"]
mod rig;
#[path = "support/watchdog.rs"]
mod watchdog;

use std::cell::Cell;
use std::sync::Once;
use std::{io, thread};

use parking_lot::Mutex;
use requeue::{Backoff, Failure, Keyed, PoolBuilder, Queue, ThreadPool};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use rig::*;

static OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Output;

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        OUTPUT.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

thread_local! {
    /// How many spans this thread has entered and not left.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Keeps `DEPTH`.
///
/// Panics on the workers of a queue whose name is "!" and the letters of some of its methods.
struct Faulty;

impl Faulty {
    fn call(method: char) {
        let thread = thread::current();
        let methods = thread.name().and_then(|name| name.strip_prefix('!')?.strip_suffix("-0"));
        assert!(!methods.unwrap_or_default().contains(method), "a broken subscriber");
    }
}

impl<S: Subscriber> Layer<S> for Faulty {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        Self::call('n');
    }

    fn on_enter(&self, _: &Id, _: Context<'_, S>) {
        DEPTH.set(DEPTH.get() + 1);
        Self::call('e');
    }

    fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
        Self::call('v');
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        DEPTH.set(DEPTH.get() - 1);
        Self::call('x');
    }

    fn on_close(&self, _: Id, _: Context<'_, S>) {
        Self::call('c');
    }
}

/// Installs the subscriber, which also takes over `log`. Tests tell their lines apart by `name`.
fn queue(name: &str) -> Rig {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let format = tracing_subscriber::fmt().with_max_level(Level::INFO).without_time();
        format.with_target(false).with_writer(|| Output).finish().with(Faulty).init();
    });
    Rig::with(|q| q.name(name).backoff(Backoff::constant(ZERO)))
}

/// One worker that tries each key twice, and finishes.
fn pool<'a>(q: &Rig) -> PoolBuilder<'a, Key> {
    ThreadPool::builder(q).workers(1).max_retries(1).feed(|_| Ok(())).allow_failures()
}

/// Checks that the lines which mention `name` begin like these.
#[track_caller]
fn assert_lines(name: &str, starts: &[&str]) {
    let output = String::from_utf8(OUTPUT.lock().clone()).unwrap();
    let lines: Vec<_> = output.lines().filter(|line| line.contains(name)).map(str::trim).collect();
    assert_eq!(lines.len(), starts.len(), "{lines:#?}");
    for (line, start) in lines.iter().zip(starts) {
        assert!(line.starts_with(start), "{start} is not in {lines:#?}");
    }
}

#[test]
fn the_handlers_events_the_pools_failure_line_and_the_hooks_are_inside_the_runs_span() {
    let q = queue("uploads");
    q.put("a");
    let pool = pool(&q).on_finish(|_| log::info!("hook"));
    let report = pool.run(|_, ctx| {
        tracing::info!("handler");
        assert_eq!(ctx.retries(), 0, "out of range");
        Err("boom".into())
    });
    assert_eq!(report.unwrap().stats.given_up, 1);
    let expected = [
        "INFO uploads: starting",
        r#"INFO run{queue=uploads worker=0 key="a" retries=0}: handler"#,
        r#"WARN run{queue=uploads worker=0 key="a" retries=0}: uploads: "a" failed"#,
        r#"INFO run{queue=uploads worker=0 key="a" retries=0}: hook"#,
        r#"INFO run{queue=uploads worker=0 key="a" retries=1}: handler"#,
        r#"ERROR run{queue=uploads worker=0 key="a" retries=1}: uploads: "a" was given up"#,
        r#"INFO run{queue=uploads worker=0 key="a" retries=1}: hook"#,
        "INFO uploads: stopped",
    ];
    assert_lines("uploads", &expected);
}

#[test]
fn a_batch_has_one_span_with_its_first_key_its_highest_retries_and_its_size() {
    let q = queue("rows");
    q.put_with("a", plain().retries(1));
    q.put_with("b", plain().retries(4));
    let pool = pool(&q).max_retries(0).on_finish(|run| tracing::info!("hook {}", run.key));
    let report = pool.batches(9).run(|_, _| {
        tracing::info!("handler");
        Err("boom".into())
    });
    assert_eq!(report.unwrap().stats.given_up, 2);
    let span = r#"batch{queue=rows worker=0 key="a" retries=4 keys=2}:"#;
    let expected = [
        "INFO rows: starting",
        &format!("INFO {span} handler"),
        &format!("INFO {span} hook a"),
        &format!("INFO {span} hook b"),
        &format!("ERROR {span} rows: a batch of 2"),
        "INFO rows: stopped",
    ];
    assert_lines("rows", &expected);
}

#[test]
fn each_half_of_a_batch_has_a_span_of_its_own() {
    let q = queue("halved");
    q.put("a b");
    let report = pool(&q).batches(2).run(|keys, _| {
        tracing::info!("handler");
        if keys.len() > 1 { Err(Failure::permanent("boom")) } else { Ok(()) }
    });
    assert!(report.unwrap().is_complete());
    let expected = [
        "INFO halved: starting",
        r#"INFO batch{queue=halved worker=0 key="a" retries=0 keys=2}: handler"#,
        r#"INFO batch{queue=halved worker=0 key="a" retries=0 keys=2}: halved: a batch of 2"#,
        r#"INFO batch{queue=halved worker=0 key="a" retries=0 keys=1}: handler"#,
        r#"INFO batch{queue=halved worker=0 key="b" retries=0 keys=1}: handler"#,
        "INFO halved: stopped",
    ];
    assert_lines("halved", &expected);
}

#[test]
fn no_span_shows_the_value_of_a_key() {
    let _subscribed = queue("unused");
    let pool = |name| {
        let letters = Queue::builder().name(name).build().unwrap();
        letters.add(Keyed::new("a", "secret")).unwrap();
        ThreadPool::builder(&letters).workers(1).until_idle().on_finish(|_| log::info!("hook"))
    };
    assert!(pool("letter").run(|_, _| Ok(())).unwrap().is_complete());
    assert!(pool("parcel").batches(2).run(|_, _| Ok(())).unwrap().is_complete());
    assert_lines("=letter", &[r#"INFO run{queue=letter worker=0 key="a" retries=0}: hook"#]);
    assert_lines(
        "=parcel",
        &[r#"INFO batch{queue=parcel worker=0 key="a" retries=0 keys=1}: hook"#],
    );
    assert_lines("secret", &[]);
}

#[test]
fn a_queues_name_cannot_forge_a_line_through_the_span() {
    let q = queue("forged\nERROR");
    q.put("a");
    let report = pool(&q).run(|_, _| {
        tracing::info!("handler");
        Ok(())
    });
    assert!(report.unwrap().is_complete());
    let run = r#"INFO run{queue=forged\nERROR worker=0 key="a" retries=0}: handler"#;
    assert_lines("forged", &[r"INFO forged\nERROR: starting", run, r"INFO forged\nERROR: stopped"]);
}

#[test]
fn a_worker_leaves_each_span_before_its_next_run() {
    let q = queue("depth");
    q.put("a b");
    let report = pool(&q).stop_on_panic().run(|_, _| {
        assert_eq!(DEPTH.get(), 1);
        Ok(())
    });
    assert!(report.unwrap().is_complete());
}

#[test]
fn there_is_a_span_too_when_more_than_information_is_wanted() {
    let q = queue("verbose");
    q.put("a");
    // The most verbose of all subscribers sets the level of the process.
    let verbose = tracing::Dispatch::new(tracing_subscriber::registry());
    let report = pool(&q).run(|_, _| {
        assert!(tracing::Span::current().field("key").is_some());
        Ok(())
    });
    drop(verbose);
    tracing::callsite::rebuild_interest_cache();
    assert!(report.unwrap().is_complete());
}

/// A subscriber whose lock is poisoned panics in several methods, one after another.
#[test]
fn a_subscriber_that_panics_costs_no_run_and_no_worker() {
    for name in ["!n", "!e", "!v", "!x", "!c", "!nevxc", "!evxc", "!vxc"] {
        let [singles, batches] = [queue(name), queue(name)];
        singles.put("a b c");
        batches.put("a b c");
        let result = |retries| if retries == 0 { Err("boom".into()) } else { Ok(()) };
        let reports = [
            pool(&singles).run(|_, ctx| result(ctx.retries())),
            pool(&batches).batches(3).run(|_, ctx| result(ctx.context_of(0).retries())),
        ];
        for stats in reports.map(|report| report.unwrap().stats) {
            assert_eq!((stats.retried, stats.succeeded), (3, 3), "{name}");
        }
    }
}
