//! Takes each step on the real queue and on the reference, and panics where they differ.

use std::time::Duration;

use requeue::{
    AddError, AddOptions, Added, Backoff, EnqueueError, ManualClock, Queue, Rate, TakeError, Task,
};

use crate::reference::Reference;
use crate::script::{Curve, Key, Options, Pace, Settings, Step, Verdict, Via};
use crate::view::{Handout, Row};

pub struct Pair {
    pub reference: Reference,
    queue: Queue<Key>,
    clock: ManualClock,
    /// The runs in progress, newest first.
    tasks: Vec<Task<Key>>,
}

impl Pair {
    pub fn new(settings: &Settings) -> Self {
        let clock = ManualClock::new();
        Self {
            reference: Reference::new(settings),
            queue: build_queue(settings, &clock),
            clock,
            tasks: Vec::new(),
        }
    }

    /// Takes a step, and compares its result and the whole state after it.
    pub fn check(&mut self, step: Step) {
        self.apply(step);
        self.compare();
    }

    /// Takes a step, and compares only its result.
    pub fn apply(&mut self, step: Step) {
        let (queue, reference) = (&self.queue, &mut self.reference);
        match step {
            Step::Add(key, via) => self.add(key, via),
            Step::Remove(key) => assert_eq!(queue.remove(&key), reference.remove(key)),
            Step::TryTake => _ = self.take(),
            Step::TakeTimeout => _ = self.take_by(|queue| queue.take_timeout(Duration::ZERO)),
            Step::End(run, verdict) => self.end(run, verdict),
            Step::Advance(by) => {
                self.clock.advance(by);
                reference.advance(by);
            }
            Step::WaitIdle => {
                let waited = queue.wait_idle_timeout(Duration::ZERO);
                assert_eq!(waited, reference.wait_idle());
            }
            Step::WaitSettled => {
                let waited = queue.wait_settled_timeout(Duration::ZERO);
                assert_eq!(waited, reference.wait_settled());
            }
            Step::Close => {
                queue.close();
                reference.close();
            }
            Step::CloseNow => {
                queue.close_now();
                reference.close_now();
            }
        }
    }

    pub fn compare(&self) {
        let snapshot: Vec<_> = self.queue.snapshot().into_iter().map(Row::from).collect();
        assert_eq!(snapshot, self.reference.snapshot());
        assert_eq!(self.queue.stats(), self.reference.stats());
        assert_eq!(self.queue.is_closed(), self.reference.is_closed());
    }

    /// Starts the next run, if there is one, and returns its key.
    pub fn take(&mut self) -> Option<Key> {
        self.take_by(Queue::try_take)
    }

    /// Runs every key that can still run, which shows the ready order that a snapshot hides.
    pub fn drain(&mut self) {
        while !self.tasks.is_empty() {
            self.check(Step::End(0, Verdict::Done));
        }
        loop {
            if self.take().is_none() {
                // This brings every delayed key and token that can still come.
                self.check(Step::Advance(Duration::MAX));
                if self.take().is_none() {
                    break;
                }
            }
            self.apply(Step::End(0, Verdict::Done));
        }
        self.check(Step::WaitIdle);
    }

    fn add(&mut self, key: Key, via: Via) {
        let expected = self.reference.add(key, via.options());
        let via = match via {
            // These cannot wait for room, and the others would wait for good.
            Via::TryAdd | Via::AddWith(_) | Via::EnqueueWith(_) => via,
            _ if expected == Err(AddError::Full(key)) => Via::AddWith(via.options()),
            _ => via,
        };
        assert_eq!(add(&self.queue, key, via), expected);
    }

    fn take_by(&mut self, take: fn(&Queue<Key>) -> Result<Task<Key>, TakeError>) -> Option<Key> {
        let taken = take(&self.queue);
        let handout = taken.as_ref().map(Handout::from).map_err(|&error| error);
        assert_eq!(handout, self.reference.take());
        self.tasks.insert(0, taken.ok()?);
        Some(*self.tasks[0].key())
    }

    fn end(&mut self, run: usize, verdict: Verdict) {
        let Some(place) = run.checked_rem(self.tasks.len()) else {
            return;
        };
        let task = self.tasks.remove(place);
        self.reference.end(*task.key(), verdict);
        match verdict {
            Verdict::Done => task.done(),
            Verdict::RequeueAfter(delay) => task.requeue_after(delay),
            Verdict::Retry => task.retry(),
            Verdict::RetryAfter(delay) => task.retry_after(delay),
            Verdict::GiveUp => task.give_up(),
            Verdict::Postpone(delay) => task.postpone(delay),
            Verdict::Dropped => drop(task),
        }
    }
}

fn add(queue: &Queue<Key>, key: Key, via: Via) -> Result<Added, AddError<Key>> {
    let enqueuer = || queue.enqueuer(|key: &Key| Ok(Some(*key)));
    let enqueued = match via {
        Via::Add => return queue.add(key),
        Via::AddRef => return queue.add_ref(&key),
        Via::TryAdd => return queue.try_add(key),
        Via::AddAfter(delay) => return queue.add_after(key, delay),
        Via::AddRateLimited => return queue.add_rate_limited(key),
        Via::AddWith(options) => return queue.add_with(key, add_options(options)),
        Via::Enqueue => enqueuer().enqueue(&key),
        Via::EnqueueWith(options) => enqueuer().enqueue_with(&key, add_options(options)),
    };
    match enqueued {
        Ok(Some(added)) => Ok(added),
        Err(EnqueueError::Add(error)) => Err(error),
        other => panic!("the key function neither skips nor fails, but gave {other:?}"),
    }
}

fn add_options(given: Options) -> AddOptions {
    let mut options = AddOptions::new().priority(given.priority).retries(given.retries);
    if let Some(delay) = given.after {
        options = options.after(delay);
    }
    if given.rate_limited {
        options = options.rate_limited();
    }
    if given.reschedule {
        options = options.reschedule();
    }
    if given.ignore_capacity {
        options.ignore_capacity()
    } else {
        options.wait_for_room(Duration::ZERO)
    }
}

fn build_queue(settings: &Settings, clock: &ManualClock) -> Queue<Key> {
    let rate = |pace: Pace| Rate::new(pace.count, pace.per).burst(pace.burst);
    let mut builder = Queue::builder().manual_clock(clock);
    if let Some(curve) = settings.backoff {
        builder = builder.backoff(backoff(curve));
    }
    if let Some(pace) = settings.retry_rate {
        builder = builder.retry_rate(rate(pace));
    }
    if let Some(pace) = settings.run_rate {
        builder = builder.run_rate(rate(pace));
    }
    if let Some(keys) = settings.capacity {
        builder = builder.capacity(keys);
    }
    if let Some((quiet, max_wait)) = settings.debounce {
        builder = builder.debounce(quiet, max_wait);
    }
    if let Some(n) = settings.serve_oldest_every {
        builder = builder.serve_oldest_every(n);
    }
    if let Some(groups) = settings.groups {
        builder = builder.fair_by(move |key: &Key| key % groups);
    }
    builder.build().expect("the settings are valid")
}

fn backoff(curve: Curve) -> Backoff {
    match curve {
        Curve::Exponential(base, max) => Backoff::exponential(base, max),
        Curve::Constant(delay) => Backoff::constant(delay),
        Curve::FastSlow(fast, slow, fast_retries) => Backoff::fast_slow(fast, slow, fast_retries),
        Curve::Cycle(delays) => Backoff::from_fn(move |n| delays[n as usize % delays.len()]),
    }
}
