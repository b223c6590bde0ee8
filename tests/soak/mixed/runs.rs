//! The handlers and the hook.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use requeue::{BatchContext, Failure, Outcome, Run, RunContext};

use super::Mixed;
use super::settings::group_of;
use super::starts::{ComingPause, Starts};
use crate::ledger::Key;
use crate::traffic::short_delay;

/// What is known of the worker with one number.
pub struct Worker {
    /// Its next hand-out comes after this.
    last_hook: Instant,
    /// What its last runs asked for with `postpone_group`, by their keys.
    pauses: Vec<(Key, ComingPause)>,
    /// The keys of its hand-out that have had no hook yet, and whether each counts for its group.
    undecided: Vec<(Key, bool)>,
}

impl Default for Worker {
    fn default() -> Self {
        Self { last_hook: Instant::now(), pauses: Vec::new(), undecided: Vec::new() }
    }
}

/// Tells the hook how long a pause was asked for.
#[derive(Debug, thiserror::Error)]
#[error("too many requests")]
struct Throttled(Duration);

fn throttled() -> Failure {
    let time = short_delay() * 5;
    Failure::postpone_group(Throttled(time), time)
}

/// A worker's state.
#[derive(Default)]
pub struct Connection {
    runs: u32,
    is_lost: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the connection was lost")]
struct Lost;

pub fn is_lost(failure: &Failure) -> bool {
    failure.error().is::<Lost>()
}

#[derive(Debug, thiserror::Error)]
#[error("some key spoils the batch")]
struct Refused;

pub fn is_refused(failure: &Failure) -> bool {
    failure.error().is::<Refused>()
}

impl Mixed {
    pub(super) fn handle(
        &self,
        connection: &mut Connection,
        key: Key,
        context: &RunContext<Key>,
    ) -> Result<(), Failure> {
        self.started(context.worker(), &[key]);
        self.use_connection(connection, key)?;
        self.act(key, context)
    }

    pub(super) fn handle_batch(
        &self,
        connection: &mut Connection,
        keys: &[Key],
        context: &BatchContext<Key>,
    ) -> Result<(), Failure> {
        let undecided = self.workers[context.worker()].lock().undecided.clone();
        if undecided.is_empty() {
            self.started(context.worker(), keys);
        } else if !keys.iter().all(|key| undecided.iter().any(|(other, _)| key == other)) {
            self.check(keys[0], Err("is in a call, though it is decided or was not handed out"));
        }
        if self.settings.per_group && keys.iter().any(|&key| group_of(key) != group_of(keys[0])) {
            self.check(keys[0], Err("is in a batch with another group's keys"));
        }
        if Some(keys.len()) > self.settings.batches {
            self.check(keys[0], Err("is in a batch that is too large"));
        }
        self.use_connection(connection, keys[0])?;
        match fastrand::u8(..100) {
            0..5 => return Err("the batch failed".into()),
            5 => return Err(throttled()),
            8..24 => return Err(Refused.into()),
            6..8 => {
                context.fail(0, Failure::permanent("failed for good"));
                // Unlike `panic!`, this prints nothing.
                resume_unwind(Box::new("the handler panicked"))
            }
            _ => {}
        }
        for (index, &key) in keys.iter().enumerate() {
            // A panic would fail the earlier keys too, whose requeues the ledger already expects.
            let act = AssertUnwindSafe(|| self.act(key, context.context_of(index)));
            if let Err(failure) = catch_unwind(act).unwrap_or_else(|_| Err("panicked".into())) {
                context.fail(index, failure);
            }
        }
        Ok(())
    }

    pub(super) fn ended(&self, run: &Run<'_, Key>) {
        let key = *run.key;
        self.plain.ledger.ended(key, &run.outcome);
        self.check(key, self.keys.ended(key, &run.outcome));

        if matches!(run.outcome, Outcome::GaveUp(failure) if is_lost(failure)) {
            self.check(key, Err("was given up for a lost connection"));
        }

        let mut worker = self.workers[run.worker].lock();
        worker.last_hook = Instant::now();
        if worker.undecided.contains(&(key, true)) {
            self.lasting_group(key).into_iter().for_each(Starts::ended);
        }
        worker.undecided.retain(|&(other, _)| other != key);
        if let Outcome::Postponed(failure) | Outcome::Removed(failure) = run.outcome {
            let asked = failure.error().downcast_ref::<Throttled>().zip(self.paused_with(key));
            worker.pauses.extend(asked.map(|(time, starts)| (key, starts.expect_pause(time.0))));
        }
    }

    /// No connection is lost on its first run, since the wait after that is too long for a soak.
    fn use_connection(&self, connection: &mut Connection, key: Key) -> Result<(), Lost> {
        if connection.is_lost {
            self.check(key, Err("ran with a connection that was lost"));
        }
        connection.runs += 1;
        connection.is_lost =
            self.settings.dead_connections && connection.runs > 1 && fastrand::u8(..30) == 0;
        if connection.is_lost { Err(Lost) } else { Ok(()) }
    }

    fn act(&self, key: Key, context: &RunContext<Key>) -> Result<(), Failure> {
        self.check(key, self.keys.check_stop(key, context));
        match fastrand::u8(..100) {
            0 => return Err(throttled()),
            1..5 if self.settings.dead_hosts => return Err(Failure::retry_group("refused")),
            _ => {}
        }
        let result = self.plain.act(key, context);
        self.check(key, self.keys.check_stop(key, context));
        result
    }

    /// Checks one hand-out against every rule.
    fn started(&self, worker: usize, keys: &[Key]) {
        let Worker { last_hook: earliest, pauses, .. } =
            std::mem::take(&mut *self.workers[worker].lock());
        for (asker, pause) in pauses {
            let holds = self.paused_with(asker).is_some_and(|starts| starts.confirm(&pause));
            let is_paused = |&key: &Key| self.groups.is_none() || group_of(key) == group_of(asker);
            if holds && keys.iter().any(is_paused) {
                self.check(asker, Err("did not pause its group"));
            }
        }
        // A batch is one hand-out for the whole queue, which has no limit to keep count for.
        self.check(keys[0], self.whole.started(earliest));
        self.whole.ended();

        for &key in keys {
            self.plain.ledger.started(key);
            let counts = key == keys[0] || !self.settings.per_group;
            self.workers[worker].lock().undecided.push((key, counts));
            let group = self.lasting_group(key).filter(|_| counts);
            self.check(key, group.map_or(Ok(()), |group| group.started(earliest)));
            let last_hook = self.keys.started(key, earliest);
            let is_cooling = last_hook.is_some_and(|at| at.elapsed() < self.settings.cooldown);
            if is_cooling && !self.plain.queue.is_closed() {
                self.check(key, Err("started during its cooldown"));
            }
        }
    }

    fn lasting_group(&self, key: Key) -> Option<&Starts> {
        self.groups.as_ref().and(self.lasting.get(group_of(key) as usize))
    }

    /// What `postpone_group` pauses for this key.
    fn paused_with(&self, key: Key) -> Option<&Starts> {
        if self.groups.is_some() { self.lasting_group(key) } else { Some(&self.whole) }
    }
}
