//! A pool's life, from its first thread to its last.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select};

use super::announce::Announcer;
use super::control::{Control, Event};
use super::error::{PoolError, PoolErrorKind};
use super::policy::Policy;
use super::routine::Routine;
use super::threads::Threads;
use super::worker::Worker;
use crate::failure::{BoxError, Causes};
use crate::queue::CapacityLifted;
use crate::state::Stats;
use crate::time::Time;
use crate::util::contain::Contained;
use crate::util::logging::{Text, emit};
use crate::util::panic::catch;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// All that a builder has collected.
pub(super) struct Setup<'a, K> {
    pub workers: usize,
    pub stack_size: Option<usize>,
    pub until_idle: bool,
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
pub(super) fn supervise<K: Hash + Eq + Clone + Debug + Send + Sync + 'static, S>(
    control: &Control<K>,
    setup: Setup<'_, K>,
    init: Contained<impl Fn(usize) -> Result<S, BoxError> + Sync>,
    serve: Contained<impl Fn(&mut Worker<'_, K>, &mut S) + Sync>,
    started: impl FnOnce(),
) -> Result<(), PoolError> {
    let Setup { workers, stack_size, until_idle, checks, routines, policy } = setup;
    let work = |number| Worker::new(control, &policy, number).work(&*init, &*serve);
    thread::scope(|scope| {
        let mut threads = Threads::new(scope, control, stack_size, &work);
        threads.resize(workers)?;
        routines.into_iter().try_for_each(|routine| threads.add_routine(routine))?;

        if until_idle || control.feeds_left.load(Ordering::Acquire) > 0 {
            control.become_job();
        }
        let _lifted = (!checks.is_empty()).then(|| control.dispatcher.lift_capacity());
        let _reaction = control.shutdown.obey_tokens();
        let queue = Text(control.queue().name());
        emit!(Info, queue:%, workers; "{queue}: starting {workers} worker(s)");
        started();

        threads.release_routines();
        let checking = Some(Checking { checks, next: Time::ZERO, finish: until_idle, _lifted });
        Supervisor { control, threads, checking, next_deadline: None }.run(control.take_inbox());
        control.shutdown.join_timers();

        let Stats { ready, delayed, running, succeeded, given_up, .. } = control.queue().stats();
        let unfinished = ready + delayed + running;
        emit!(
            Info, queue:%, succeeded, given_up, unfinished;
            "{queue}: stopped, with {succeeded} succeeded, {given_up} given up and {unfinished} unfinished"
        );
        Ok(())
    })
}

/// It keeps no deadline of a shutdown, since it asks checks, logs and joins, and any of those can block.
struct Supervisor<'scope, 'env, 'a, K> {
    control: &'scope Control<K>,
    threads: Threads<'scope, 'env, K>,
    /// `Some` while the workers are held back.
    checking: Option<Checking<'scope, 'a, K>>,
    /// When a run may next outlast its `run_timeout`.
    next_deadline: Option<Instant>,
}

struct Checking<'scope, 'a, K> {
    /// Those that have not passed.
    checks: Vec<Check<'a>>,
    next: Time,
    /// Whether the pool has been asked to finish.
    finish: bool,
    _lifted: Option<CapacityLifted<'scope, K>>,
}

impl<K: Hash + Eq + Clone + Debug + Send + Sync + 'static> Supervisor<'_, '_, '_, K> {
    /// Returns when every thread has been joined.
    fn run(mut self, inbox: Receiver<Event>) {
        loop {
            self.check();
            if self.threads.have_ended() {
                // Requests that come during the joins need no answer, and must not wait for them.
                return drop(inbox);
            }
            let event = match (&self.checking, self.next_deadline) {
                (None, None) => inbox.recv().ok(),
                (None, Some(deadline)) => {
                    inbox.recv_deadline(deadline).ok().or(Some(Event::RunHasDeadline))
                }
                (Some(checking), _) => select! {
                    recv(inbox) -> event => event.ok(),
                    recv(self.control.queue().closed().receiver()) -> _ => None,
                    default(checking.next.since(Time::now())) => None,
                },
            };
            event.into_iter().for_each(|event| self.handle(event));
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Finish => self.finish(),
            Event::Resize(workers, answer) => drop(answer.send(self.resize(workers))),
            Event::RoutineEnded(number) => self.threads.routine_ended(number),
            Event::JoinerEnded => self.threads.joiner_ended(),
            Event::WorkerEnded(number) => self.worker_ended(number),
            Event::RunHasDeadline => self.log_overdue_runs(),
        }
    }

    fn log_overdue_runs(&mut self) {
        let (control, mut overdue) = (self.control, Vec::new());
        self.next_deadline = control.dispatcher.with_state(|state| {
            // A worker takes its run off this list before it ends that run, so the run is still there.
            control.deadlines.lock().take_overdue(|worker, handout| {
                overdue.push((worker, Contained::new(catch(|| state.first_key_of(handout)).ok())));
            })
        });
        for (worker, first) in overdue {
            let (key, keys) = first.as_ref().map_or((None, 1), |(key, keys)| (Some(key), *keys));
            Announcer { queue: control.queue().name(), worker, hooks: &[] }.log_overdue(key, keys);
        }
    }

    fn worker_ended(&mut self, number: usize) {
        let may_be_replaced = !self.control.inits.lock().has_left(number);
        self.threads.worker_ended(number, may_be_replaced);
        // The pool may have grown again just after this worker found itself surplus.
        let workers = self.control.workers();
        if let Some(Err(error)) = (number < workers).then(|| self.resize(workers)) {
            let (queue, cause) = (Text(self.control.queue().name()), Causes(&error));
            emit!(Error, queue:%, worker = number; "{queue}: worker {number} is missing: {cause}");
        }
        let dispatcher = &self.control.dispatcher;
        if !self.threads.has_workers() && dispatcher.is_closed() && !dispatcher.is_drained() {
            dispatcher.lose_last_worker();
        }
    }

    fn finish(&mut self) {
        if let Some(checking) = &mut self.checking {
            checking.finish = true;
        } else if self.control.feeds_left.load(Ordering::Acquire) == 0 {
            // While feeds are left, the last of them will ask again.
            self.control.dispatcher.close_when_idle();
        }
    }

    fn resize(&mut self, workers: usize) -> Result<(), PoolError> {
        if self.checking.is_some() {
            return self.threads.resize(workers);
        }
        if !self.control.dispatcher.is_drained() {
            self.threads.resize(workers)?;
            self.threads.release_workers();
        }
        Ok(())
    }

    /// Asks the checks if it is time to, and then releases or dismisses the workers.
    fn check(&mut self) {
        let Some(Checking { checks, next, finish, .. }) = &mut self.checking else { return };
        let is_last_time = self.control.queue().is_closed();
        if !is_last_time && Time::now() < *next {
            return;
        }
        let error = match ask(checks) {
            Err(error) => Some(error),
            Ok(()) if checks.is_empty() => None,
            Ok(()) if is_last_time => Some(not_ready(checks)),
            Ok(()) => {
                *next = Time::now() + CHECK_INTERVAL;
                return;
            }
        };
        let finish = *finish;
        self.checking = None;
        if let Some(error) = error {
            self.control.fail(error);
            return self.threads.dismiss_workers();
        }
        self.control.checks_passed.store(true, Ordering::Release);
        self.threads.release_workers();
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
