//! With `merge_with` as a sum, no amount is lost or counted twice, whatever happens.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use requeue::{
    Backoff, BatchContext, Failure, Keyed, PoolError, Queue, Report, StopToken, ThreadPool,
};

use crate::rig::HOUR;
use crate::scene::crash;
use crate::watchdog::{Watchdog, until};

const COUNTERS: usize = 24;
const MOMENT: Duration = Duration::from_micros(100);

type Hits = Keyed<usize, u64>;
type Sums = [u64; COUNTERS];
type Ending = fn(ThreadPool<Hits>, &StopToken) -> Result<Option<Report<Hits>>, PoolError>;

const ENDINGS: [(&str, Ending); 8] = [
    ("finish", |pool, _| pool.finish().map(Some)),
    ("finish_timeout", |pool, _| pool.finish_timeout(HOUR).map(Some)),
    ("shutdown", |pool, _| pool.shutdown().map(Some)),
    ("shutdown_now", |pool, _| pool.shutdown_now().map(Some)),
    ("shutdown_timeout", |pool, _| pool.shutdown_timeout(HOUR).map(Some)),
    ("a token", |pool, token| {
        token.stop();
        pool.join().map(Some)
    }),
    ("a token, with a grace period", |pool, token| {
        token.stop();
        pool.join().map(Some)
    }),
    ("a drop", |pool, _| {
        drop(pool);
        Ok(None)
    }),
];

struct Books {
    random: Rng,
    adds: u32,
    offered: Sums,
    stored: Sums,
}

/// Books an amount that is about to be added.
fn offer(books: &Mutex<Books>) -> Hits {
    let mut books = books.lock();
    let hits = Keyed::new(books.random.usize(..COUNTERS), books.random.u64(1..1000));
    books.offered[hits.key] += hits.value;
    books.adds += 1;
    hits
}

fn write(books: &Mutex<Books>, batch: &[Hits], ctx: &BatchContext<Hits>) -> Result<(), Failure> {
    let roll = |sides| books.lock().random.u32(..sides);
    if roll(4) == 0 {
        ctx.queue().add(offer(books)).expect("a handler's add is accepted");
    }
    match roll(20) {
        0..=3 => return Err("down".into()),
        4 | 5 => return Err(Failure::permanent("refused")),
        6 | 7 => crash(),
        8 => return Err(Failure::postpone("429", MOMENT)),
        9 => return Err(Failure::retry_group("no route")),
        10 if ctx.sleep(MOMENT).is_err() => return Ok(()),
        _ => {}
    }
    for (index, hits) in batch.iter().enumerate() {
        match roll(20) {
            0 => ctx.fail(index, "a conflict"),
            1 => ctx.fail(index, Failure::permanent("out of range")),
            _ => books.lock().stored[hits.key] += hits.value,
        }
    }
    Ok(())
}

fn check((name, end): (&str, Ending), batch: usize, seed: u64) {
    let _watchdog = Watchdog::start();
    let (random, nothing) = (Rng::with_seed(seed), Sums::default());
    let books = Arc::new(Mutex::new(Books { random, adds: 0, offered: nothing, stored: nothing }));
    // The capacity keeps the reader in step with the workers.
    let queue = Queue::builder().capacity(COUNTERS / 2).backoff(Backoff::constant(MOMENT));
    let queue =
        queue.merge_with(|older: &mut Hits, newer| older.value += newer.value).build().unwrap();

    let (token, for_reader, for_writers) = (StopToken::new(), books.clone(), books.clone());
    let input = queue.clone();
    let pool = ThreadPool::builder(&queue).max_retries(2).allow_failures().stop_on(&token);
    let pool = if name.contains("grace") { pool.grace_period(HOUR) } else { pool };
    // An amount that is refused at the end is kept for the report, so it counts too.
    let pool = pool.routine("reader", move |_| {
        Ok((0..1500).try_for_each(|_| input.add(offer(&for_reader)).map(drop))?)
    });
    let pool =
        pool.batches(batch).spawn(move |batch, ctx| write(&for_writers, batch, ctx)).unwrap();
    until(|| books.lock().adds >= 1000);

    let (left, failed) = match end(pool, &token).unwrap() {
        Some(report) => (report.unfinished, report.failed),
        None => (queue.snapshot(), queue.take_failed()),
    };
    assert!(!failed.is_empty() && queue.stats().retried > 0 && queue.stats().merged > 0);
    let Books { offered, stored: mut found, .. } = *books.lock();
    let others = left.iter().map(|info| &info.key).chain(failed.iter().map(|failed| &failed.key));
    others.for_each(|hits| found[hits.key] += hits.value);
    assert_eq!(found, offered, "ended by {name}, in batches of {batch}, with seed {seed}");
}

#[test]
fn what_was_stored_failed_and_left_adds_up_for_single_keys() {
    (0..2).for_each(|seed| ENDINGS.into_iter().for_each(|ending| check(ending, 1, seed)));
}

#[test]
fn what_was_stored_failed_and_left_adds_up_for_batches_that_are_halved() {
    (0..2).for_each(|seed| ENDINGS.into_iter().for_each(|ending| check(ending, 8, seed)));
}
