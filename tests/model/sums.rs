//! `merge_with` as a sum, with several workers that really race: what was stored, failed, removed and
//! left must add up to what was accepted. This needs no reference, and so holds in every order of events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use requeue::{
    AddOptions, Backoff, BatchContext, Failure, Keyed, Queue, Report, StopToken, ThreadPool,
};

use crate::convert::panic_quietly;
use crate::watchdog::Watchdog;

type Amount = Keyed<u32, u64>;

const MOMENT: Duration = Duration::from_micros(200);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
enum Ending {
    Finish,
    FinishTimeout,
    Shutdown,
    ShutdownNow,
    ShutdownTimeout,
    Token,
    Drop,
}

#[derive(Default)]
struct Books {
    accepted: AtomicU64,
    stored: AtomicU64,
    /// Gives each call of the handler a seed of its own.
    calls: AtomicU64,
}

#[test]
fn merged_sums_add_up_after_every_ending() {
    use Ending::{Drop, Finish, FinishTimeout, Shutdown, ShutdownNow, ShutdownTimeout, Token};
    let mut rng = Rng::with_seed(crate::seed());
    for _ in 0..crate::cases().div_ceil(150) {
        for ending in [Finish, FinishTimeout, Shutdown, ShutdownNow, ShutdownTimeout, Token, Drop] {
            let _watchdog = Watchdog::start();
            sequence(&mut rng, ending);
        }
    }
}

fn sequence(rng: &mut Rng, ending: Ending) {
    let queue = queue(rng);
    let books = Arc::new(Books { calls: rng.u64(..).into(), ..Books::default() });
    let token = StopToken::new();
    let pool = ThreadPool::builder(&queue).workers(3).max_retries(rng.u32(..3));
    let pool = pool.allow_failures().stop_on(&token).batches(rng.usize(1..9));
    let pool = pool.bisect_if(|failure| failure.to_string() == "a bad row");
    let pool = pool.spawn({
        let books = Arc::clone(&books);
        move |amounts, context| write(amounts, context, &books)
    });
    let pool = pool.expect("a pool starts");

    let (mut failed, mut removed) = (0, 0);
    for _ in 0..rng.usize(50..400) {
        match rng.u8(..50) {
            0 => removed += remove(&queue, rng.u32(..12)),
            1 => failed += queue.take_failed().iter().map(|failed| failed.key.value).sum::<u64>(),
            2..6 => std::thread::yield_now(),
            _ => add(&queue, rng, &books),
        }
    }

    let report = match ending {
        Ending::Finish => Some(pool.finish()),
        Ending::FinishTimeout => Some(pool.finish_timeout(HOUR)),
        Ending::Shutdown => Some(pool.shutdown()),
        Ending::ShutdownNow => Some(pool.shutdown_now()),
        Ending::ShutdownTimeout => Some(pool.shutdown_timeout(HOUR)),
        Ending::Token => {
            token.stop();
            Some(pool.join())
        }
        Ending::Drop => {
            drop(pool);
            None
        }
    };
    let (unfinished, listed) = match report.transpose().expect("the pool ends well") {
        Some(Report { unfinished, failed, .. }) => (unfinished, failed),
        None => (queue.snapshot(), queue.take_failed()),
    };
    failed += listed.iter().map(|failed| failed.key.value).sum::<u64>();
    let left = unfinished.iter().map(|info| info.key.value).sum::<u64>();
    let stored = books.stored.load(Relaxed);
    assert_eq!(
        stored + failed + removed + left,
        books.accepted.load(Relaxed),
        "{ending:?}: {stored} stored, {failed} failed, {removed} removed, {left} left"
    );
}

fn queue(rng: &mut Rng) -> Queue<Amount> {
    let mut builder = Queue::builder().merge_with(|older: &mut Amount, newer| {
        older.value += newer.value;
    });
    builder = builder.backoff(Backoff::constant(MOMENT * rng.u32(..2)));
    if rng.bool() {
        builder = builder.fair_by(|amount| amount.key % 3);
    }
    // Without this, a key that is given up while an add waits is held for a second of real time.
    builder.strict_backoff().build().expect("the settings are valid")
}

fn add(queue: &Queue<Amount>, rng: &mut Rng, books: &Books) {
    let options = match rng.u8(..8) {
        0 => AddOptions::new().interrupt(),
        1 => AddOptions::new().after(MOMENT),
        2 => AddOptions::new().priority(1),
        _ => AddOptions::new(),
    };
    let value = rng.u64(1..1 << 40);
    queue.add_with(Amount::new(rng.u32(..12), value), options).expect("the add is accepted");
    books.accepted.fetch_add(value, Relaxed);
}

/// Returns what was removed. Only a queue that stands still can tell.
fn remove(queue: &Queue<Amount>, key: u32) -> u64 {
    queue.pause();
    queue.wait_settled().expect("the queue is open");
    let value = queue.info(&key).map_or(0, |info| info.key.value);
    queue.remove(&key);
    queue.resume();
    value
}

fn write(amounts: &[Amount], context: &BatchContext<Amount>, books: &Books) -> Result<(), Failure> {
    let mut rng = Rng::with_seed(books.calls.fetch_add(1, Relaxed));
    if rng.u8(..10) == 0 {
        add(context.queue(), &mut rng, books);
    }
    std::thread::yield_now();
    match rng.u8(..20) {
        0 => panic_quietly(),
        1 => return Err("a bad row".into()),
        2..8 => return Err(failure(&mut rng)),
        _ => {}
    }
    // A handler that is told to stop stores nothing, and its `Ok` must not pass for a success.
    let stops = Vec::from_iter((0..amounts.len()).map(|i| context.context_of(i).should_stop()));
    if context.should_stop() {
        return Ok(());
    }
    for (index, amount) in amounts.iter().enumerate().filter(|&(index, _)| !stops[index]) {
        if rng.u8(..6) == 0 {
            context.fail(index, failure(&mut rng));
        } else {
            books.stored.fetch_add(amount.value, Relaxed);
        }
    }
    Ok(())
}

fn failure(rng: &mut Rng) -> Failure {
    match rng.u8(..8) {
        0 => Failure::permanent("failed"),
        1 => Failure::retry_after("failed", MOMENT),
        2 => Failure::retry_group("down"),
        3 => Failure::postpone("not now", MOMENT),
        4 => Failure::postpone_group("not now", MOMENT),
        _ => "failed".into(),
    }
}
