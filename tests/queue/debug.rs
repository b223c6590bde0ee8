//! `Debug` output, which shows no key, so that keys need not be `Debug`.

use std::fmt::Debug;

use requeue::{AddError, Backoff, EnqueueError, ObjectKey, Queue, Rate, ThreadPool};

use crate::grouped::grouped;
use crate::rig::*;

#[track_caller]
fn shows(value: impl Debug, expected: &str) {
    assert_eq!(format!("{value:?}"), expected);
}

#[test]
fn a_queue_shows_its_name_counts_and_whether_it_is_closed() {
    let q = Rig::with(|q| q.name("jobs"));
    shows(
        q.enqueuer(|(): &()| Ok(None)),
        r#"Enqueuer { queue: Queue { name: "jobs", ready: 0, delayed: 0, running: 0, closed: false }, .. }"#,
    );
    let _a = q.start("a");
    q.put("b c d");
    q.put_with("e f", after(10));
    q.close();
    shows(&q.queue, r#"Queue { name: "jobs", ready: 3, delayed: 2, running: 1, closed: true }"#);
}

#[test]
fn a_task_shows_its_queue_retries_and_priority() {
    let q = Rig::with(|q| q.name("jobs"));
    q.put_with("a", priority(2).retries(1));
    shows(q.next("a"), r#"Task { queue: "jobs", retries: 1, priority: 2, .. }"#);
}

#[test]
fn groups_show_their_queue_and_a_ticket_whether_it_has_its_answer() {
    let (q, groups) = grouped();
    shows(groups, &format!("Groups {{ queue: {:?}, .. }}", q.queue));
    let ticket = q.add_tracked("a", plain()).unwrap();
    shows(&ticket, "Ticket { answered: false }");
    q.next("a").done();
    shows(&ticket, "Ticket { answered: true }");
}

#[test]
fn a_queue_builder_shows_its_settings() {
    let builder = Queue::<Key>::builder()
        .name("jobs")
        .backoff(Backoff::from_fn(|_| ZERO).jitter(0.5))
        .capacity(3)
        .run_rate(Rate::new(2, secs(1)).burst(7))
        .debounce(ms(20), ms(90))
        .serve_oldest_every(4);
    let text = format!("{builder:?}");
    for part in [
        r#"QueueBuilder { name: "jobs""#,
        "Custom(..), jitter: Some(0.5)",
        "capacity: Some(3)",
        "retry_rate: None",
        "run_rate: Some(Rate { count: 2, per: 1s, burst: 7 })",
        "debounce: (20ms, 90ms)",
        "serve_oldest_every: Some(4)",
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

#[test]
fn a_pool_builder_shows_its_queue_workers_and_retries() {
    let q = Rig::with(|q| q.name("jobs"));
    shows(
        ThreadPool::builder(&q).workers(2).max_retries(7),
        r#"PoolBuilder { queue: "jobs", workers: 2, max_retries: Set(7), .. }"#,
    );
}

#[test]
fn a_clock_shows_its_time_and_an_object_key_its_text() {
    let q = Rig::new();
    q.pass(ms(7));
    shows(&q.clock, "ManualClock { elapsed: 7ms }");
    shows(ObjectKey::new(Some("a"), "b").unwrap(), r#""a/b""#);
}

#[test]
fn errors_show_their_variant() {
    shows(AddError::Full("a"), "Full(..)");
    shows(EnqueueError::Add(AddError::Closed("a")), "Add(Closed(..))");
    shows(EnqueueError::<Key>::Key("bad".into()), r#"Key("bad")"#);
}
