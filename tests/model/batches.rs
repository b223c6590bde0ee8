//! Batches and lingering: a real pool of one worker, kept in step with the reference.
//!
//! The handler shows each batch to the test, and waits to be told how to end it. After every step,
//! the test waits for the batch that the reference expects, so the two threads never act at once.
//! A batch that comes late is a hang. One that comes early shows in a later comparison.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use requeue::{BatchContext, Failure, PoolStatus, Queue, Stats, ThreadPool};

use crate::generate::Dice;
use crate::pair::Pair;
use crate::script::{Batching, Key, Options, Step, Verdict};
use crate::view::Handout;
use crate::watchdog::{Watchdog, until};

const PATIENCE: Duration = Duration::from_secs(20);

/// How the handler ends a batch.
#[derive(Clone, Debug)]
struct Ending {
    /// What it says about each key, through `fail` or `requeue_after`.
    own: Vec<Verdict>,
    /// The period that it gives to `repeat_every` for each key.
    repeats: Vec<Option<Duration>>,
    /// What it returns.
    shared: Verdict,
}

#[test]
fn batches_follow_the_rules() {
    let mut seeds = fastrand::Rng::with_seed(crate::seed());
    for _ in 0..crate::cases().div_ceil(6) {
        let _watchdog = Watchdog::start();
        let (mut dice, settings) = Dice::with_settings(seeds.u64(..));
        let batching = Batching {
            max_keys: dice.pick([1, 2, 3, 3, 5, usize::MAX]),
            linger: dice.duration(),
            per_group: settings.groups.is_some() && dice.percent(60),
            max_retries: dice.pick([0, 1, 2, u32::MAX]),
        };
        let mut trace = Trace(vec![format!("{settings:?}"), format!("{batching:?}")]);

        let mut pair = Pair::new(&settings);
        for _ in 0..dice.pick([0, 5, 15]) {
            pair.check(trace.note(dice.step()));
        }
        trace.note("the pool starts");
        let mut driver = Driver::start(pair, batching);
        for _ in 0..70 {
            if !driver.batch.is_empty() && dice.percent(35) {
                let ending = ending(&mut dice, driver.batch.len());
                driver.end_batch(trace.note(ending));
            } else {
                driver.step(trace.note(dice.step_or_close()));
            }
        }
    }
}

fn ending(dice: &mut Dice, keys: usize) -> Ending {
    let mut own = || match dice.rng.u8(..6) {
        0..2 => Verdict::Done,
        2 => Verdict::Stopped,
        _ => dice.verdict(),
    };
    let own = (0..keys).map(|_| own()).collect();
    let chance = dice.pick([0, 0, 50]);
    let repeats = (0..keys).map(|_| dice.percent(chance).then(|| dice.duration())).collect();
    Ending { own, repeats, shared: if dice.percent(30) { dice.verdict() } else { Verdict::Done } }
}

/// The fields drop in this order, so that the handler is let go before the pool is joined.
struct Driver {
    endings: Sender<Ending>,
    batches: Receiver<Vec<Handout>>,
    pair: Pair,
    _pool: ThreadPool<Key>,
    batching: Batching,
    /// What the handler has now. Empty while the worker is free.
    batch: Vec<Handout>,
}

impl Driver {
    fn start(mut pair: Pair, batching: Batching) -> Self {
        let (show, batches) = mpsc::channel();
        let (endings, told) = mpsc::channel();
        let pool = spawn(&pair.queue, batching, show, told);
        until(|| pool.status() != PoolStatus::Starting);
        pair.ticket_patience = PATIENCE;
        pair.reference.start_pool(batching);
        let mut driver = Self { endings, batches, pair, _pool: pool, batching, batch: Vec::new() };
        driver.compare();
        driver
    }

    fn step(&mut self, step: Step) {
        let reference = &self.pair.reference;
        let is_free = self.batch.is_empty();
        match step {
            // These keys are added one at a time, so a free worker could get in between.
            Step::AddAll(_, Some(Options { rate_limited: true, .. })) if is_free => {}
            // The clock moves before the queue catches up. A free worker that looks in between may
            // rightly take a batch without the keys that are coming due. A pause keeps it out.
            Step::Advance(by) if is_free && reference.has_key_and_event_within(by) => {
                if !reference.is_closed() {
                    [Step::Pause, step, Step::Resume].into_iter().for_each(|s| self.pair.apply(s));
                }
            }
            _ => self.pair.apply(step),
        }
        self.compare();
    }

    fn end_batch(&mut self, ending: Ending) {
        let reference = &mut self.pair.reference;
        let is_failure = |verdict| !matches!(verdict, Verdict::Done | Verdict::RequeueAfter(_));
        let judge = |(index, Handout { key, .. })| {
            let is_shared = !is_failure(ending.own[index]) && is_failure(ending.shared);
            let verdict = if is_shared { ending.shared } else { ending.own[index] };
            reference.judge(key, verdict, ending.repeats[index], self.batching.max_retries)
        };
        let ends: Vec<_> = self.batch.drain(..).enumerate().map(judge).collect();
        reference.end_all(&ends);
        self.endings.send(ending).expect("the handler waits");
        let ended = |stats: Stats| stats.started - stats.running as u64;
        let expected = ended(reference.stats());
        until(|| ended(self.pair.queue.stats()) >= expected);
        self.compare();
    }

    /// Waits for the next batch if one is due, and then compares everything.
    fn compare(&mut self) {
        if self.batch.is_empty() {
            if let Some(batch) = self.pair.reference.take_batch() {
                assert_eq!(self.batches.recv_timeout(PATIENCE).as_ref(), Ok(&batch));
                self.batch = batch;
            }
        }
        self.pair.compare();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.pair.queue.close_now();
    }
}

fn spawn(
    queue: &Queue<Key>,
    batching: Batching,
    show: Sender<Vec<Handout>>,
    told: Receiver<Ending>,
) -> ThreadPool<Key> {
    let told = Mutex::new(told);
    let handler = move |keys: &[Key], context: &BatchContext<Key>| {
        let handout = |(index, &key)| {
            let run = context.context_of(index);
            Handout { key, retries: run.retries(), priority: run.priority() }
        };
        show.send(keys.iter().enumerate().map(handout).collect())?;
        let ending = told.lock().expect("nothing panics with it").recv()?;
        for (index, &verdict) in ending.own.iter().enumerate() {
            let run = context.context_of(index);
            ending.repeats[index].into_iter().for_each(|period| run.repeat_every(period));
            match (verdict, run.check()) {
                (Verdict::RequeueAfter(delay), _) => run.requeue_after(delay),
                (Verdict::Stopped, Err(stopped)) => context.fail(index, stopped),
                _ => result(verdict).unwrap_or_else(|failure| context.fail(index, failure)),
            }
        }
        result(ending.shared)
    };
    let pool = ThreadPool::builder(queue).workers(1).max_retries(batching.max_retries);
    let pool = pool.batches(batching.max_keys).linger(batching.linger);
    if batching.per_group { pool.per_group() } else { pool }.spawn(handler).expect("a pool starts")
}

fn result(verdict: Verdict) -> Result<(), Failure> {
    Err(match verdict {
        Verdict::Done | Verdict::RequeueAfter(_) => return Ok(()),
        Verdict::Retry | Verdict::Dropped | Verdict::Stopped => "failed".into(),
        Verdict::RetryAfter(delay) => Failure::retry_after("failed", delay),
        Verdict::RetryGroup => Failure::retry_group("down"),
        Verdict::GiveUp => Failure::permanent("failed"),
        Verdict::Postpone(delay) => Failure::postpone("not now", delay),
        Verdict::PostponeGroup(delay) => Failure::postpone_group("not now", delay),
    })
}

/// Prints the steps of a sequence that fails.
struct Trace(Vec<String>);

impl Trace {
    fn note<T: std::fmt::Debug>(&mut self, step: T) -> T {
        self.0.push(format!("{step:?}"));
        step
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.join("\n"));
        }
    }
}
