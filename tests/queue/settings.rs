//! What `build` refuses, and what it just allows.

use requeue::{Backoff, Queue, QueueBuilder, Rate};

use crate::rig::*;

fn queue() -> QueueBuilder<Key> {
    Queue::builder()
}

#[test]
fn the_name_is_requeue_unless_set() {
    assert_eq!(Queue::<Key>::new().name(), "requeue");
    assert_eq!(queue().name("größe\n").build().unwrap().name(), "größe\n");
}

#[test]
fn a_senseless_setting_is_an_error_that_names_it() {
    let jitter = |fraction| queue().backoff(Backoff::default().jitter(fraction));
    let inverted = Backoff::exponential(ms(1) + NANO, ms(1));
    let mut cases = vec![
        (queue().name("a\0b"), "name"),
        (queue().capacity(0), "capacity"),
        (queue().serve_oldest_every(0), "serve_oldest_every"),
        (queue().debounce(ms(1) + NANO, ms(1)), "debounce"),
        (queue().backoff(inverted), "backoff"),
    ];
    cases.extend([-0.01, 1.01, f64::NAN, f64::INFINITY].map(|bad| (jitter(bad), "jitter")));
    for rate in [Rate::new(0, HOUR), Rate::new(1, ZERO), Rate::new(1, HOUR).burst(0)] {
        cases.push((queue().retry_rate(rate), "retry_rate"));
        cases.push((queue().run_rate(rate), "run_rate"));
    }
    for (builder, setting) in cases {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(setting), "{setting}: {message}");
    }
}

#[test]
fn settings_at_the_edge_of_sense_work() {
    for builder in [
        queue().name(""),
        queue().capacity(1),
        queue().capacity(usize::MAX),
        queue().serve_oldest_every(1),
        queue().debounce(ZERO, ZERO),
        queue().backoff(Backoff::exponential(ZERO, ZERO)),
        queue().backoff(Backoff::default().jitter(0.0)),
        queue().backoff(Backoff::default().jitter(1.0)),
        queue().run_rate(Rate::new(1, NANO).burst(1)),
        queue().capacity(0).capacity(1),
    ] {
        let queue = builder.build().unwrap();
        queue.add("a").unwrap();
        assert_eq!(*queue.try_take().unwrap().key(), "a");
    }
}
