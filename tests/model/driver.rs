//! Keeps a real pool of one worker in step with the reference.
//!
//! After every step, the test waits for the batch that the reference expects, so the two threads never
//! act at once. A batch that comes late is a hang. One that comes early shows in a later comparison.

use std::time::{Duration, Instant};

use requeue::{PoolErrorKind, Queue, Stats};

use crate::handler::{self, Order, Puppet, Reply};
use crate::pair::Pair;
use crate::reach::Reached;
use crate::script::{Act, Batching, Ending, Item, Key, Source, Step};
use crate::view::Summary;
use crate::watchdog::until;

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Driver {
    _halt: HaltOnDrop,
    pair: Pair,
    puppet: Puppet,
    has_hook: bool,
    /// The keys that the handler has now. Empty while the worker is free.
    batch: Vec<Key>,
}

/// Ends the pool of a sequence that fails.
struct HaltOnDrop(Queue<Item>);

impl Drop for HaltOnDrop {
    fn drop(&mut self) {
        self.0.close_now();
    }
}

impl Driver {
    pub fn start(mut pair: Pair, batching: Batching) -> Self {
        pair.trace.note(batching);
        let puppet = handler::spawn(&pair.queue, batching);
        pair.ticket_patience = PATIENCE;
        pair.reference.start_pool(batching);
        let (_halt, has_hook) = (HaltOnDrop(pair.queue.clone()), batching.has_hook);
        let mut driver = Self { _halt, pair, puppet, has_hook, batch: Vec::new() };
        driver.compare();
        driver
    }

    pub fn batch_size(&self) -> usize {
        self.batch.len()
    }

    pub fn is_over(&self) -> bool {
        self.pair.reference.is_exhausted() && self.pair.reference.stats().running == 0
    }

    pub fn step(&mut self, step: Step) {
        let reference = &mut self.pair.reference;
        let is_free = self.batch.is_empty();
        match step {
            // Keys are added one at a time, so a free worker could get in between.
            Step::AddAll(..) if is_free => {}
            // The clock moves before the queue catches up. A free worker that looks in between may
            // rightly take a batch without the keys that are coming due. A pause keeps it out.
            Step::Advance(by) if is_free && reference.has_key_and_event_within(by) => {
                if !reference.is_closed() {
                    [Step::Pause, step, Step::Resume].into_iter().for_each(|s| self.pair.apply(s));
                }
            }
            Step::Close => {
                reference.close();
                self.pair.trace.note(step);
                self.puppet.drain.stop();
            }
            _ => self.pair.apply(step),
        }
        self.compare();
    }

    /// Has the handler do something in the middle of its call.
    pub fn act(&mut self, act: Act) {
        self.pair.trace.note(act);
        let (value, reference) = (self.pair.next_value(), &mut self.pair.reference);
        let expected = match act {
            Act::Add(key, options) => {
                Reply::Added(reference.add(key, value, options, Source::Handler))
            }
            Act::ShouldStop(index) => {
                Reply::ShouldStop(reference.should_stop(index.map(|index| self.batch[index])))
            }
            Act::RequeueAfter(index, delay) => {
                reference.requeue_after(self.batch[index], delay);
                Reply::Asked
            }
            Act::RepeatEvery(index, period) => {
                reference.repeat_every(self.batch[index], period);
                Reply::Asked
            }
        };
        self.puppet.orders.send(Order::Act(act, value)).expect("the handler waits");
        self.expect(expected);
        self.compare();
    }

    pub fn end_call(&mut self, ending: Ending) {
        self.pair.trace.note((&self.batch, &ending));
        let told = self.pair.reference.end_call(&std::mem::take(&mut self.batch), &ending);
        self.puppet.orders.send(Order::End(ending)).expect("the handler waits");
        self.compare();
        if self.has_hook {
            assert_eq!(Vec::from_iter(self.puppet.hook_calls.try_iter()), told);
        }
    }

    pub fn into_reached(mut self) -> Reached {
        assert!(self.puppet.pool.is_none(), "the pool has not ended");
        self.pair.check(Step::TakeFailed);
        std::mem::take(&mut self.pair.reference.reached)
    }

    /// Waits until the pool has done all that is due, and then compares everything.
    fn compare(&mut self) {
        if self.batch.is_empty() {
            if let Some(batch) = self.pair.reference.take_batch() {
                self.batch = batch.iter().map(|handout| handout.key).collect();
                self.expect(Reply::Batch(batch));
            }
        }
        let (queue, reference, began) = (&self.pair.queue, &self.pair.reference, Instant::now());
        let progress = |stats: Stats| (stats.running, stats.given_up);
        let expected = (progress(reference.stats()), reference.is_closed());
        until(|| {
            (progress(queue.stats()), queue.is_closed()) == expected || began.elapsed() > PATIENCE
        });
        self.pair.compare();
        if self.batch.is_empty() && self.pair.reference.is_exhausted() {
            self.compare_report();
        }
    }

    fn compare_report(&mut self) {
        let Some(pool) = self.puppet.pool.take() else { return };
        let returned = pool.join().expect("a pool does not panic");
        let returned = returned.map(Summary::from).map_err(|error| error.kind());
        assert_eq!(returned, self.pair.reference.summary().ok_or(PoolErrorKind::KeysFailed));
    }

    fn expect(&self, reply: Reply) {
        assert_eq!(self.puppet.replies.recv_timeout(PATIENCE), Ok(reply));
    }
}
