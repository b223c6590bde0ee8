//! A pool's life, from its first thread to its last.

use std::fmt::Debug;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::control::{Control, Event};
use super::crew::Crew;
use super::routine::Routine;
use super::worker::{Policy, Worker};
use super::{Failure, PoolError, PoolErrorKind, RunContext};
use crate::contain::{Contained, catch};
use crate::logging::{Chain, Text, emit};
use crate::queue::{BoxError, CapacityLifted};
use crate::state::Stats;
use crate::sync;
use crate::time::Time;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// All that a builder has collected.
pub(super) struct Plan<'a, K> {
    pub workers: usize,
    pub stack_size: Option<usize>,
    pub checks: Vec<Check<'a>>,
    pub routines: Vec<Routine<'a>>,
    pub policy: Policy<'a, K>,
}

pub(super) struct Check<'a> {
    pub name: String,
    pub ready: Contained<Box<dyn FnMut() -> bool + Send + 'a>>,
}

/// Runs a pool to its end, calling `started` once its threads exist.
///
/// Returns an error only if it did not start. Later ones are left in `control`.
pub(super) fn supervise<K: Clone + Debug + Send + 'static, S>(
    control: &Control<K>,
    plan: Plan<'_, K>,
    init: Contained<impl Fn(usize) -> Result<S, BoxError> + Sync>,
    handler: Contained<impl Fn(&mut S, &K, &RunContext<K>) -> Result<(), Failure> + Sync>,
    started: impl FnOnce(),
) -> Result<(), PoolError> {
    let Plan { workers, stack_size, checks, routines, policy } = plan;
    let work = |number| Worker::new(control, &policy, number).work(&*init, &*handler);
    thread::scope(|scope| {
        let mut crew = Crew::new(scope, control, stack_size, &work);
        crew.resize(workers)?;
        routines.into_iter().try_for_each(|routine| crew.add_routine(routine))?;

        let lifted = (!checks.is_empty()).then(|| control.queue.shared().lift_capacity());
        let _reactions = control.obey_tokens();
        let queue = Text(control.queue.name());
        emit!(Info, queue:%, workers; "{queue}: starting {workers} worker(s)");
        started();

        crew.release_routines();
        let stage = Stage::Checking { checks, next: Time::ZERO, finish: false, _lifted: lifted };
        Supervisor { control, crew, stage, halt_at: Time::NEVER }.run(&control.take_inbox());

        let Stats { ready, delayed, running, succeeded, given_up, .. } = control.queue.stats();
        let unfinished = ready + delayed + running;
        emit!(
            Info, queue:%, succeeded, given_up, unfinished;
            "{queue}: stopped, with {succeeded} succeeded, {given_up} given up and {unfinished} unfinished"
        );
        Ok(())
    })
}

struct Supervisor<'scope, 'env, 'a, K> {
    control: &'scope Control<K>,
    crew: Crew<'scope, 'env, K>,
    stage: Stage<'scope, 'a, K>,
    /// When the grace period ends.
    halt_at: Time,
}

enum Stage<'scope, 'a, K> {
    /// The workers are held back.
    Checking {
        /// Those that have not passed.
        checks: Vec<Check<'a>>,
        next: Time,
        /// Whether the pool has been asked to finish.
        finish: bool,
        _lifted: Option<CapacityLifted<'scope, K>>,
    },
    Working,
}

impl<K: Send> Supervisor<'_, '_, '_, K> {
    fn run(mut self, inbox: &Receiver<Event>) {
        loop {
            self.check();
            if self.halt_at <= sync::now() {
                self.halt_at = Time::NEVER;
                self.control.queue.close_now();
            }
            if self.crew.has_ended() {
                return;
            }
            let wake_at = match self.stage {
                Stage::Checking { next, .. } => next.min(self.halt_at),
                Stage::Working => self.halt_at,
            };
            if let Ok(event) = inbox.recv_timeout(wake_at.since(sync::now())) {
                self.handle(event);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Finish => self.finish(),
            Event::HaltAt(at) => self.halt_at = self.halt_at.min(at),
            Event::Resize(workers, answer) => drop(answer.send(self.resize(workers))),
            Event::RoutineEnded(number) => self.crew.routine_ended(number),
            Event::WorkerEnded(number) => {
                self.crew.worker_ended(number);
                // The pool may have grown again just after this worker found itself surplus.
                let workers = self.control.workers.load(Ordering::Relaxed);
                if number < workers {
                    if let Err(error) = self.resize(workers) {
                        let (queue, cause) = (Text(self.control.queue.name()), Chain(&error));
                        emit!(Error, queue:%, worker = number; "{queue}: worker {number} is missing: {cause}");
                    }
                }
            }
        }
    }

    fn finish(&mut self) {
        match &mut self.stage {
            Stage::Checking { finish, .. } => *finish = true,
            // Otherwise the last feed will ask again.
            Stage::Working if self.control.feeds_left.load(Ordering::Acquire) == 0 => {
                self.control.queue.shared().close_when_idle();
            }
            Stage::Working => {}
        }
    }

    fn resize(&mut self, workers: usize) -> Result<(), PoolError> {
        let working = matches!(self.stage, Stage::Working);
        if working && self.control.queue.shared().lock().state.is_drained() {
            return Ok(());
        }
        self.crew.resize(workers)?;
        if working {
            self.crew.release_workers();
        }
        Ok(())
    }

    /// Asks the checks if it is time to, and lets the workers start or sends them home.
    fn check(&mut self) {
        let Stage::Checking { checks, next, finish, .. } = &mut self.stage else { return };
        let is_last_time = self.control.queue.is_closed();
        if !is_last_time && sync::now() < *next {
            return;
        }
        let error = match ask(checks) {
            Err(error) => Some(error),
            Ok(()) if checks.is_empty() => None,
            Ok(()) if is_last_time => Some(not_ready(checks)),
            Ok(()) => return *next = sync::now() + CHECK_INTERVAL,
        };
        let finish = *finish;
        self.stage = Stage::Working;
        if let Some(error) = error {
            self.control.fail(error);
            return self.crew.dismiss_workers();
        }
        self.crew.release_workers();
        if finish {
            self.finish();
        }
    }
}

/// Asks each check, and forgets those that pass.
fn ask(checks: &mut Vec<Check<'_>>) -> Result<(), PoolError> {
    for mut check in std::mem::take(checks) {
        match catch(&mut *check.ready) {
            Ok(true) => {}
            Ok(false) => checks.push(check),
            Err(panic) => return Err(PoolError::panic(&format!("check {:?}", check.name), &panic)),
        }
    }
    Ok(())
}

fn not_ready(checks: &[Check<'_>]) -> PoolError {
    let names: Vec<_> = checks.iter().map(|check| format!("{:?}", check.name)).collect();
    let message = format!("the pool was stopped while still waiting for {}", names.join(", "));
    PoolError::new(PoolErrorKind::NotReady, message)
}
