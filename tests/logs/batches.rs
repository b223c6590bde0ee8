//! A failure of a whole batch is one line, however many keys share it.

use log::Level::{Debug, Error, Info, Warn};
use requeue::{BatchContext, Failure, Queue, ThreadPool};

use crate::logger::{Line, capture};
use crate::only;
use crate::rig::*;

/// The lines with "boom" when the keys from 0 to `keys` begin as one batch.
fn lines_of_batch(
    keys: u32,
    max_retries: u32,
    handler: impl Fn(&[u32], &BatchContext<u32>) -> Result<(), Failure> + Send + Sync + 'static,
) -> Vec<Line> {
    let mut lines = capture(|| {
        let clock = requeue::ManualClock::new();
        let queue = Queue::builder().name("rows").manual_clock(&clock).build().unwrap();
        queue.add_all(0..keys).unwrap();
        let pool = ThreadPool::builder(&queue).workers(1).max_retries(max_retries).batches(500);
        let pool = pool.spawn(handler).unwrap();
        queue.wait_settled().unwrap();
        pool.shutdown()
    });
    lines.retain(|line| line.message.contains("boom"));
    lines
}

#[test]
fn the_line_has_the_number_of_keys_and_every_cause() {
    let lines =
        lines_of_batch(500, 1, |_, _| Err(anyhow::anyhow!("boom").context("insert").into()));
    let line = only(&lines, Warn, &["rows", "500 will be retried", "insert: boom"]);
    assert_eq!(lines.len(), 1);
    assert_eq!(["queue", "worker", "keys"].map(|name| &line.values[name]), ["rows", "0", "500"]);
    assert!(line.values["duration"].starts_with(|c: char| c.is_ascii_digit()));
}

#[test]
fn so_has_a_panic() {
    let lines = lines_of_batch(3, 0, |_, _| panic!("boom"));
    only(&lines, Error, &["3 key", "panic"]);
    assert_eq!(lines.len(), 1);
}

#[test]
fn each_halving_is_information_and_only_the_bad_key_an_error() {
    let lines = lines_of_batch(4, 1, |keys, _| match keys.contains(&2) {
        true => Err(Failure::permanent("boom")),
        false => Ok(()),
    });
    let lines: Vec<_> = lines.iter().map(|line| (line.level, &*line.message)).collect();
    let expected = [
        (Info, "rows: a batch of 4 key(s) failed (4 will be tried in halves): boom"),
        (Info, "rows: a batch of 2 key(s) failed (2 will be tried in halves): boom"),
        (Error, "rows: a batch of 1 key(s) failed (1 given up: 2): boom"),
    ];
    assert_eq!(lines, expected);
}

#[test]
fn it_has_the_level_of_the_worst_outcome_and_names_the_first_keys_that_are_given_up() {
    let first_twenty = (0..20).map(|key| key.to_string()).collect::<Vec<_>>().join(", ");
    for (given_up, named) in [
        (2, "(28 removed; 2 given up: 0, 1)".to_owned()),
        (20, format!("(10 removed; 20 given up: {first_twenty})")),
        (21, format!("(9 removed; 21 given up: {first_twenty}, …)")),
    ] {
        let lines = lines_of_batch(30, 0, move |keys, ctx| {
            keys[given_up..].iter().for_each(|key| assert!(ctx.queue().remove(key)));
            Err("boom".into())
        });
        only(&lines, Error, &["30 key", &named]);
        assert_eq!(lines.len(), 1);
    }
    let lines = lines_of_batch(2, 1, |_, _| Err(Failure::postpone_group("boom", HOUR)));
    only(&lines, Debug, &["2 postponed"]);
}

#[test]
fn a_marked_key_has_a_line_of_its_own_and_is_not_counted_in_the_batchs() {
    let lines = lines_of_batch(3, 1, |_, ctx| {
        ctx.fail(1, Failure::permanent("own boom"));
        Err("shared boom".into())
    });
    assert_eq!(only(&lines, Error, &["own boom"]).values["key"], "1");
    assert_eq!(only(&lines, Warn, &["shared boom"]).values["keys"], "2");
    assert_eq!(lines.len(), 2);
}

#[test]
fn a_panic_in_permanent_if_is_logged_once_for_the_batch() {
    let lines = capture(|| {
        let q = crate::uploads();
        q.put("a b");
        q.close();
        let pool = ThreadPool::builder(&q).workers(1).permanent_if(|_| panic!("a broken test"));
        pool.batches(2).run(|_, _| Err("boom".into()))
    });
    only(&lines, Error, &["permanent_if", "a batch of 2", "a broken test"]);
}
