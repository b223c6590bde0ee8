//! The values that keys carry.

use log::Level::Error;
use requeue::{Backoff, Failure, Keyed, ManualClock, Queue, QueueBuilder, ThreadPool};

use crate::logger::{capture, until_logged};
use crate::only;
use crate::rig::*;

type Letter = Keyed<Key, &'static str>;

fn letters(builder: QueueBuilder<Letter>, keys: Key) -> Queue<Letter> {
    let builder = builder.name("mail").manual_clock(&ManualClock::new());
    let queue = builder.backoff(Backoff::constant(ZERO)).build().unwrap();
    queue.add_all(keys.split(' ').map(|key| Keyed::new(key, "secret"))).unwrap();
    queue
}

#[test]
fn no_line_and_no_error_shows_a_value() {
    let mut errors = Vec::new();
    let lines = capture(|| {
        let pool = |keys| {
            let pool = ThreadPool::builder(&letters(Queue::builder(), keys)).workers(1);
            pool.until_idle().max_retries(1).on_finish(|run| panic!("a hook saw {run:?}"))
        };
        let singles = pool("succeeds fails panics");
        let ended = singles.run(|letter, ctx| match letter.key {
            "fails" => Err(format!("cannot send {letter:?} in {ctx:?}").into()),
            "panics" => panic!("boom"),
            _ => Ok(()),
        });
        errors.push(ended.unwrap_err());
        let batches = pool("first second").batches(2);
        errors.push(batches.run(|_, _| Err(Failure::permanent("boom"))).unwrap_err());
        errors.push(pool("stops").stop_on_panic().run(|_, _| panic!("boom")).unwrap_err());
        pool("hangs").run_timeout(ms(1)).run(|_, _| {
            until_logged("has outlasted");
            Ok(())
        })
    });
    let text = format!("{lines:#?} {errors:#?}");
    assert!(!text.contains("secret"), "{text}");
    for words in [
        "\"succeeds\" succeeded",
        "\"fails\" failed and will be retried",
        "\"panics\" was given up",
        "on_finish for \"fails\"",
        "1 given up: \"second\"",
        "the run of \"stops\"",
        "\"hangs\" has outlasted",
    ] {
        assert!(lines.iter().any(|line| line.message.contains(words)), "{words} in {text}");
    }
}

#[test]
fn a_value_that_is_lost_to_a_panic_in_merge_with_is_an_error() {
    let lines = capture(|| {
        let queue = letters(Queue::builder().merge_with(|_, _| panic!("too long")), "a");
        let task = queue.try_take().unwrap();
        queue.add(Keyed::new("a", "secret")).unwrap();
        task.retry();
        queue.try_take().unwrap().done();
    });
    let line = only(&lines, Error, &["mail: merge_with panicked: too long", "is lost"]);
    assert_eq!(line.values["queue"], "mail");
}
