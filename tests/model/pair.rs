//! Takes each step on the real queue and on the reference, and panics where they differ.

use std::panic::catch_unwind;
use std::time::Duration;

use requeue::{
    AddError, Added, EnqueueError, Groups, KeyState, ManualClock, Queue, TakeError, Task, Ticket,
};

use crate::convert::{self, add_options, panic_quietly, refusal};
use crate::reference::Reference;
use crate::script::{
    GroupName, GroupStep, Item, Key, Options, Settings, Source, Step, Value, Verdict, Via,
};
use crate::trace::Trace;
use crate::view::{Answer, Handout, Loss, Row};

pub struct Pair {
    pub reference: Reference,
    pub queue: Queue<Item>,
    /// How long to wait for a ticket that must have its answer. Zero, unless other threads give it.
    pub ticket_patience: Duration,
    pub trace: Trace,
    groups: Option<Groups<GroupName, Item>>,
    group_count: u32,
    clock: ManualClock,
    /// The runs in progress, newest last.
    tasks: Vec<Task<Item>>,
    /// The tickets that had no answer at the last comparison, with their numbers in the reference.
    tickets: Vec<(usize, Ticket)>,
    comparisons: u32,
    values: u64,
}

impl Pair {
    pub fn new(settings: &Settings) -> Self {
        let clock = ManualClock::new();
        let (queue, groups) = convert::queue(settings, &clock);
        Self {
            reference: Reference::new(settings),
            queue,
            ticket_patience: Duration::ZERO,
            trace: Trace::default(),
            groups,
            group_count: settings.group_count(),
            clock,
            tasks: Vec::new(),
            tickets: Vec::new(),
            comparisons: 0,
            values: 0,
        }
    }

    /// A pair that prints its steps if it fails.
    pub fn traced(settings: &Settings) -> Self {
        let mut trace = Trace::on();
        trace.note(settings);
        Self { trace, ..Self::new(settings) }
    }

    /// A value that no other add has.
    pub fn next_value(&mut self) -> Value {
        self.values += 1;
        Value { sum: self.values.pow(3), newest: self.values }
    }

    /// Takes a step, and compares its result and the whole state after it.
    pub fn check(&mut self, step: Step) {
        self.apply(step);
        self.compare();
    }

    /// Takes a step, and compares only its result.
    pub fn apply(&mut self, step: Step) {
        self.trace.note(step);
        let (queue, reference) = (&self.queue, &mut self.reference);
        match step {
            Step::Add(key, via) => self.add(key, via),
            Step::AddAll(keys, options) => self.add_all(&keys, options),
            Step::Restore(key, saved) => {
                let value = self.next_value();
                let restored = self.queue.restore(convert::key_info(key, value, saved));
                let restored = restored.map_err(|error| refusal(error, value));
                assert_eq!(restored, self.reference.restore(key, value, saved));
            }
            Step::Remove(key) => assert_eq!(queue.remove(&key), reference.remove(key)),
            Step::Cancel(key) => assert_eq!(queue.cancel(&key), reference.cancel(key)),
            Step::SetPriority(key, priority) => {
                assert_eq!(
                    queue.set_priority(&key, priority),
                    reference.set_priority(key, priority)
                );
            }
            Step::Track(key) => {
                let (ticket, number) = (queue.track(&key), reference.track_held(key));
                assert_eq!(ticket.is_some(), number.is_some());
                self.tickets.extend(number.zip(ticket));
            }
            Step::Flush => {
                queue.flush();
                reference.flush();
            }
            Step::TakeFailed => {
                let failed = Vec::from_iter(queue.take_failed().into_iter().map(Loss::from));
                assert_eq!(failed, reference.take_failed());
            }
            Step::Pause => {
                queue.pause();
                reference.pause();
            }
            Step::Resume => {
                queue.resume();
                reference.resume();
            }
            Step::Group(group, step) => self.change_group(group, step),
            Step::TryTake => _ = self.take(),
            Step::TakeTimeout => _ = self.take_by(|queue| queue.take_timeout(Duration::ZERO)),
            Step::End(run, verdict) => {
                if let Some(back) = run.checked_rem(self.tasks.len()) {
                    self.end_task(self.tasks.len() - 1 - back, verdict);
                }
            }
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

    pub fn compare(&mut self) {
        let (queue, reference) = (&self.queue, &self.reference);
        let rows = reference.snapshot();
        assert_eq!(Vec::from_iter(queue.snapshot().into_iter().map(Row::from)), rows);
        assert_eq!(queue.stats(), reference.stats());
        assert_eq!(queue.is_closed(), reference.is_closed());
        assert_eq!(queue.is_paused(), reference.is_paused());
        reference.assert_values_add_up();
        for task in &self.tasks {
            assert_eq!(
                task.is_interrupted(),
                reference.is_interrupted(task.key().key),
                "interrupted"
            );
        }
        compare_tickets(&mut self.tickets, reference, self.ticket_patience);

        // These repeat what has just been compared, so they take turns to save time.
        self.comparisons += 1;
        let round = self.comparisons / 3;
        match (self.comparisons % 3, &self.groups) {
            (0, _) => {
                let running = Vec::from_iter(queue.running().into_iter().map(Row::from));
                let count = rows.iter().filter(|row| row.state == KeyState::Running).count();
                assert_eq!(running, rows[..count]);
            }
            (1, Some(groups)) => {
                let (expected, group) = (reference.group_snapshot(), round % self.group_count);
                assert_eq!(groups.stats(&group), expected.get(&group).copied().unwrap_or_default());
                // The order of this list is unspecified.
                let mut listed = groups.snapshot();
                listed.sort_by_key(|&(group, _)| group);
                assert_eq!(listed, Vec::from_iter(expected));
            }
            _ => {
                let key = round % 7;
                let info = queue.info(&key).map(Row::from);
                assert_eq!((queue.contains(&key), queue.len()), (info.is_some(), rows.len()));
                assert_eq!(info.as_ref(), rows.iter().find(|row| row.key == key));
            }
        }
    }

    /// Starts the next run, if there is one, and returns its key.
    pub fn take(&mut self) -> Option<Key> {
        self.take_by(Queue::try_take)
    }

    pub fn end(&mut self, key: Key, verdict: Verdict) {
        let place = self.tasks.iter().position(|task| task.key().key == key);
        self.end_task(place.expect("the key is running"), verdict);
    }

    /// Runs every key that can still run, which shows the ready order that a snapshot hides.
    pub fn drain(&mut self) {
        self.apply(Step::Resume);
        for group in 0..self.group_count {
            self.change_group(group, GroupStep::Resume);
        }
        while !self.tasks.is_empty() {
            self.apply(Step::End(0, Verdict::Done));
        }
        // Each wait brings every token that can still come, and ends one delay of each key. A key
        // may wait for its retry's token, and only then for its cooldown.
        let mut waits = 0;
        while waits < 2 {
            if self.take().is_some() {
                self.apply(Step::End(0, Verdict::Done));
                waits = 0;
            } else {
                self.check(Step::Advance(Duration::MAX));
                waits += 1;
            }
        }
        self.check(Step::WaitIdle);
    }

    /// Drops the last handles, which is a halt to the tickets, and then ends the runs.
    pub fn abandon(self) {
        let Self { mut reference, queue, groups, tasks, mut tickets, .. } = self;
        drop((queue, groups));
        reference.close_now();
        compare_tickets(&mut tickets, &reference, Duration::ZERO);
        for (task, verdict) in tasks.into_iter().zip([Verdict::Done, Verdict::Retry].iter().cycle())
        {
            reference.end(task.key().key, *verdict);
            give_verdict(task, *verdict);
            compare_tickets(&mut tickets, &reference, Duration::ZERO);
        }
        assert!(tickets.is_empty(), "a ticket outlived its queue");
    }

    fn add(&mut self, key: Key, via: Via) {
        let value = self.next_value();
        let source = if matches!(via, Via::AddRef) { Source::Borrowed } else { Source::Producer };
        let expected = self.reference.add(key, value, via.options(), source);
        let (queue, item) = (&self.queue, Item::new(key, value));
        let enqueuer = || queue.enqueuer(|item: &Item| Ok(Some(item.clone())));
        let added = match via {
            Via::AddTracked(options) => {
                let ticket = queue.add_tracked(item, add_options(options));
                let ticket = ticket.map_err(|error| refusal(error, value));
                assert_eq!(ticket.as_ref().err(), expected.as_ref().err());
                return self
                    .tickets
                    .extend(ticket.map(|ticket| (self.reference.track(key), ticket)));
            }
            Via::TryAdd => queue.try_add(item),
            Via::AddWith(options) => queue.add_with(item, add_options(options)),
            Via::EnqueueWith(options) => {
                enqueued(enqueuer().enqueue_with(&item, add_options(options)))
            }
            // The others would wait for room for good.
            _ if expected == Err(AddError::Full(key)) => {
                queue.add_with(item, add_options(via.options()))
            }
            Via::Add => queue.add(item),
            Via::AddRef => queue.add_ref(&item),
            Via::AddAfter(delay) => queue.add_after(item, delay),
            Via::AddRateLimited => queue.add_rate_limited(item),
            Via::Enqueue => enqueued(enqueuer().enqueue(&item)),
        };
        assert_eq!(added.map_err(|error| refusal(error, value)), expected);
    }

    /// Both sides must also leave the same keys unread.
    pub fn add_all(&mut self, keys: &[Key], options: Option<Options>) {
        let given = Vec::from_iter(keys.iter().map(|&key| (key, self.next_value())));
        let mut unread = given.iter().copied();
        let expected = self.reference.add_all(unread.by_ref(), options.unwrap_or_default());
        let mut items = given.iter().map(|&(key, value)| Item::new(key, value));
        // `add_all` would wait for room for good.
        let added = if options.is_none() && !matches!(expected, Err(AddError::Full(_))) {
            self.queue.add_all(items.by_ref())
        } else {
            self.queue.add_all_with(items.by_ref(), add_options(options.unwrap_or_default()))
        };
        assert_eq!(items.len(), unread.len());
        let (_, last_read) = given[given.len() - unread.len() - 1];
        assert_eq!(added.map_err(|error| refusal(error, last_read)), expected);
    }

    fn change_group(&mut self, group: GroupName, step: GroupStep) {
        let Some(groups) = &self.groups else { return };
        self.reference.change_group(group, step);
        match step {
            GroupStep::SetLimits(limits) => {
                let limits = convert::group_limits(limits);
                groups.set_limits(&group, limits).expect("the limits are valid");
            }
            GroupStep::Pause => groups.pause(&group),
            GroupStep::PauseFor(time) => groups.pause_for(&group, time),
            GroupStep::Resume => groups.resume(&group),
        }
    }

    fn take_by(&mut self, take: fn(&Queue<Item>) -> Result<Task<Item>, TakeError>) -> Option<Key> {
        let taken = take(&self.queue);
        let handout = taken.as_ref().map(Handout::from).map_err(|&error| error);
        assert_eq!(handout, self.reference.take(1, false).map(|batch| batch[0]));
        self.tasks.push(taken.ok()?);
        handout.ok().map(|handout| handout.key)
    }

    fn end_task(&mut self, place: usize, verdict: Verdict) {
        let task = self.tasks.remove(place);
        self.reference.end(task.key().key, verdict);
        give_verdict(task, verdict);
    }
}

fn give_verdict(task: Task<Item>, verdict: Verdict) {
    match verdict {
        Verdict::Done => task.done(),
        Verdict::RequeueAfter(delay) => task.requeue_after(delay),
        Verdict::Retry => task.retry(),
        Verdict::RetryAfter(delay) => task.retry_after(delay),
        Verdict::RetryGroup => task.retry_group(),
        Verdict::GiveUp => task.give_up(),
        Verdict::Postpone(delay) => task.postpone(delay),
        Verdict::PostponeGroup(delay) => task.postpone_group(delay),
        Verdict::Dropped => drop(task),
        Verdict::Panic => drop(catch_unwind(move || {
            let _task = task;
            panic_quietly()
        })),
        Verdict::Stopped => unreachable!("a task has no such verdict"),
    }
}

/// Polls every ticket, and forgets those that have their answer.
fn compare_tickets(tickets: &mut Vec<(usize, Ticket)>, reference: &Reference, patience: Duration) {
    tickets.retain(|(number, ticket)| {
        let expected = reference.answer(*number);
        let timeout = if expected.is_some() { patience } else { Duration::ZERO };
        assert_eq!(Answer::of(ticket, timeout), expected, "ticket {number}");
        expected.is_none()
    });
}

fn enqueued(result: Result<Option<Added>, EnqueueError<Item>>) -> Result<Added, AddError<Item>> {
    match result {
        Ok(Some(added)) => Ok(added),
        Err(EnqueueError::Add(error)) => Err(error),
        other => panic!("the key function neither skips nor fails, but gave {other:?}"),
    }
}
