//! The handlers and the hook.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use requeue::{BatchContext, Failure, Outcome, Run, RunContext};

use super::Mixed;
use super::failures::{
    BatchFailed, HostDown, Lost, Throttled, failure_of, is_lost, is_refused, throttled,
};
use super::settings::group_of;
use super::starts::Starts;
use crate::ledger::{Key, is_overdue};
use crate::seen::Event;

/// What is known of the worker with one number.
pub struct Worker {
    /// Its next hand-out comes after this.
    last_hook: Instant,
    /// Until when its last runs have asked for `postpone_group`, by their keys.
    pauses: Vec<(Key, Instant)>,
    /// The keys of its last call that have had no hook, and whether each still counts for its group.
    undecided: Vec<(Key, bool)>,
    keys_in_call: usize,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            last_hook: Instant::now(),
            pauses: Vec::new(),
            undecided: Vec::new(),
            keys_in_call: 0,
        }
    }
}

/// A worker's state.
#[derive(Default)]
pub struct Connection {
    runs: u32,
    is_lost: bool,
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
        self.started(context.worker(), keys);
        if self.settings.per_group && keys.iter().any(|&key| group_of(key) != group_of(keys[0])) {
            self.check(keys[0], Err("is in a batch with another group's keys"));
        }
        if Some(keys.len()) > self.settings.batches {
            self.check(keys[0], Err("is in a batch that is too large"));
        }
        let call = AssertUnwindSafe(|| self.act_on_batch(connection, keys, context));
        let result = catch_unwind(call);
        let may_be_halved = match &result {
            // A run that is told of its timeout fails the whole call.
            Ok(Ok(())) => is_overdue(context.context_of(0)),
            Ok(Err(failure)) => failure.find::<Throttled>().is_none(),
            Err(_) => true,
        };
        if may_be_halved && keys.len() > 1 {
            self.may_be_halved(context.worker());
        }
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn act_on_batch(
        &self,
        connection: &mut Connection,
        keys: &[Key],
        context: &BatchContext<Key>,
    ) -> Result<(), Failure> {
        self.use_connection(connection, keys[0])?;
        match fastrand::u8(..100) {
            0..8 => return Err(BatchFailed { is_refused: false }.into()),
            8..18 => return Err(BatchFailed { is_refused: true }.into()),
            18..21 => return Err(Failure::permanent(BatchFailed { is_refused: false })),
            21 => return Err(throttled()),
            22..24 => {
                context.fail(0, Failure::permanent("failed for good"));
                // Unlike `panic!`, this prints nothing.
                resume_unwind(Box::new("the handler panicked"))
            }
            _ => {}
        }
        for (index, &key) in keys.iter().enumerate() {
            // Each key has its own fate from here on, so that most batches get some work done.
            let act = AssertUnwindSafe(|| self.act(key, context.context_of(index)));
            if let Err(failure) = catch_unwind(act).unwrap_or_else(|_| Err("panicked".into())) {
                context.fail(index, failure);
            }
        }
        Ok(())
    }

    /// A halved key gets no hook, and another worker may have it at once. So the accounts let go of it here.
    fn may_be_halved(&self, worker: usize) {
        let mut worker = self.workers[worker].lock();
        let keys = worker.keys_in_call;
        for (key, counts) in &mut worker.undecided {
            self.plain.ledger.may_be_halved(*key, keys);
            self.keys.may_be_halved(*key);
            if std::mem::take(counts) {
                self.lasting_group(*key).into_iter().for_each(Starts::ended);
            }
        }
        worker.last_hook = Instant::now();
    }

    pub(super) fn ended(&self, run: &Run<'_, Key>) {
        let (key, failure) = (*run.key, failure_of(&run.outcome));
        let mut worker = self.workers[run.worker].lock();
        let probe = failure.and_then(Failure::find).map(|&HostDown(probe)| probe);
        let is_in_call = worker.undecided.iter().any(|&(other, _)| other == key);
        if !is_in_call || probe.is_some_and(|probe| probe != key) {
            Event::GivenUpWithNoCall.note();
            let is_doomed = matches!(run.outcome, Outcome::GaveUp(_))
                && probe.is_some_and(|probe| self.share_a_host(probe, key));
            self.note_if(
                !is_doomed,
                key,
                "had no call, but was not given up with its group's probe",
            );
            self.plain.ledger.started(key, 1);
            self.keys.started(key, worker.last_hook);
        } else if let Outcome::GaveUp(failure) = run.outcome {
            let is_unfair = worker.keys_in_call > 1 && self.must_halve(failure);
            self.note_if(is_unfair, key, "was given up for a failure that it shared");
        }
        self.plain.ledger.ended(key, &run.outcome);
        self.check(key, self.keys.ended(key, &run.outcome));

        // The keys that are given up with a probe are handed out together, before the first of their hooks.
        if is_in_call {
            worker.last_hook = Instant::now();
        }
        if worker.undecided.contains(&(key, true)) {
            self.lasting_group(key).into_iter().for_each(Starts::ended);
        }
        worker.undecided.retain(|&(other, _)| other != key);
        let asked = failure.and_then(Failure::find);
        worker.pauses.extend(asked.map(|&Throttled(time)| (key, Instant::now() + time)));
    }

    /// Whether this is the failure of a whole batch, for which none of several keys may be given up.
    fn must_halve(&self, failure: &Failure) -> bool {
        let is_shared = failure.find::<BatchFailed>().is_some() || is_lost(failure);
        // Halving stops after 32 halves in a row have failed. Only timeouts under load make that likely.
        let is_certain = self.settings.run_timeout.is_none()
            || failure.is_permanent()
            || (self.settings.bisect && is_refused(failure));
        failure.is_panic() || (is_shared && is_certain)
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
        let check_stop = || self.check(key, self.keys.check_stop(key, context, &self.plain.ledger));
        check_stop();
        if self.settings.dead_hosts && self.is_host_down(key) {
            return Err(Failure::retry_group(HostDown(key)));
        }
        match fastrand::u8(..200) {
            0..2 => return Err(throttled()),
            2 if self.settings.run_timeout.is_some() => _ = context.sleep(Duration::MAX),
            _ => {}
        }
        let result = self.plain.act(key, context, |other| self.keys.handler_will_add(other));
        check_stop();
        result
    }

    /// Any host fails now and then. That of a lasting group may stay down for long enough to lose its keys.
    fn is_host_down(&self, key: Key) -> bool {
        let host = if self.groups.is_some() { group_of(key) } else { 0 };
        let outage = self.outages.get(host as usize);
        if let Some(outage) = outage.filter(|_| fastrand::u8(..100) == 0) {
            outage.store(fastrand::u32(..10), Relaxed);
        }
        let count_down = |runs: u32| runs.checked_sub(1);
        outage.is_some_and(|outage| outage.fetch_update(Relaxed, Relaxed, count_down).is_ok())
            || fastrand::u8(..50) == 0
    }

    fn share_a_host(&self, key: Key, other: Key) -> bool {
        self.groups.is_none() || group_of(key) == group_of(other)
    }

    /// Checks one hand-out against every rule.
    fn started(&self, worker: usize, keys: &[Key]) {
        let Worker { last_hook: earliest, pauses, .. } =
            std::mem::take(&mut *self.workers[worker].lock());
        self.workers[worker].lock().keys_in_call = keys.len();
        for (asker, until) in pauses {
            let holds = self.paused_with(asker).is_some_and(|starts| starts.postponed(until));
            if holds && keys.iter().any(|&key| self.share_a_host(key, asker)) {
                self.check(asker, Err("did not pause its group"));
            }
        }
        // A batch is one hand-out for the whole queue, which has no limit to keep count for.
        self.check(keys[0], self.whole.started(earliest));
        self.whole.ended();

        for &key in keys {
            self.plain.ledger.started(key, keys.len());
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
