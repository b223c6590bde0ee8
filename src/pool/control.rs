//! What a pool's handle and threads share.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender};

use super::error::PoolError;
use super::inits::Inits;
use super::overdue::RunDeadlines;
use super::report::{PoolStatus, Report};
use super::shutdown::Shutdown;
use crate::failure::Causes;
use crate::queue::{Dispatcher, Queue};
use crate::signal::StopToken;
use crate::state::{Failed, Listing};
use crate::sync::Mutex;
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};
use crate::util::panic::catch;

/// A message to the supervisor.
pub(super) enum Event {
    /// Finish, once the checks have passed.
    Finish,
    Resize(usize, Sender<Result<(), PoolError>>),
    WorkerEnded(usize),
    RoutineEnded(usize),
    JoinerEnded,
    /// A run has begun whose deadline nobody watches.
    RunHasDeadline,
}

pub(super) struct Control<K> {
    pub dispatcher: Dispatcher<K>,
    pub shutdown: Arc<Shutdown<K>>,
    /// Workers whose number is this or higher are surplus.
    pub workers: AtomicUsize,
    /// Feeds that have not returned `Ok` while the queue was open.
    pub feeds_left: AtomicUsize,
    pub checks_passed: AtomicBool,
    pub inits: Mutex<Inits>,
    /// Fires when a worker first has its state.
    pub has_state: StopToken,
    pub deadlines: Mutex<RunDeadlines>,
    is_job: AtomicBool,
    /// Whether a run has asked for `repeat_every`.
    pub has_repeats: AtomicBool,
    allows_failures: bool,
    /// Fires when a spawned pool's supervisor has joined every other thread.
    pub ended: StopToken,
    events: Sender<Event>,
    /// Taken by the supervisor. When it drops this, requests that it has not answered are dropped.
    inbox: Mutex<Option<Receiver<Event>>>,
    /// The first error.
    error: Mutex<Option<PoolError>>,
}

impl<K> Control<K> {
    pub fn new(
        dispatcher: Dispatcher<K>,
        shutdown: Shutdown<K>,
        feeds: usize,
        checks: usize,
        allows_failures: bool,
    ) -> Self {
        let (events, inbox) = crossbeam_channel::unbounded();
        Self {
            dispatcher,
            shutdown: Arc::new(shutdown),
            workers: AtomicUsize::new(0),
            feeds_left: AtomicUsize::new(feeds),
            checks_passed: AtomicBool::new(checks == 0),
            inits: Mutex::default(),
            has_state: StopToken::new(),
            deadlines: Mutex::default(),
            is_job: AtomicBool::new(false),
            has_repeats: AtomicBool::new(false),
            allows_failures,
            ended: StopToken::new(),
            events,
            inbox: Mutex::new(Some(inbox)),
            error: Mutex::new(None),
        }
    }

    pub fn queue(&self) -> &Queue<K> {
        self.dispatcher.queue()
    }

    pub fn workers(&self) -> usize {
        self.workers.load(Ordering::Relaxed)
    }

    pub fn is_job(&self) -> bool {
        self.is_job.load(Ordering::Relaxed)
    }

    pub fn become_job(&self) {
        self.is_job.store(true, Ordering::Relaxed);
        self.dispatcher.with_state(|state| state.closing.is_job = true);
    }

    pub fn take_inbox(&self) -> Receiver<Event> {
        self.inbox.lock().take().expect("a pool has one supervisor")
    }

    /// Once the supervisor has ended, there is nothing left to ask of it.
    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Whether a shutdown has begun.
    pub fn is_stopping(&self) -> bool {
        self.shutdown.begin_if_fired();
        self.dispatcher.is_closed()
    }

    pub fn status(&self) -> PoolStatus {
        // The error is read last, because it is stored before the shutdown that it causes.
        let status = if self.ended.is_stopped() {
            PoolStatus::Stopped
        } else if self.queue().closed().is_stopped() {
            PoolStatus::Stopping
        } else if self.checks_passed.load(Ordering::Acquire)
            && !self.inits.lock().are_all_waiting(self.workers())
        {
            PoolStatus::Running
        } else {
            PoolStatus::Starting
        };
        self.error.lock().as_ref().map_or(status, |error| PoolStatus::Failed(error.kind()))
    }

    /// Stops the pool now. The first error is returned at its end, and all are logged.
    pub fn fail(&self, error: PoolError) {
        // The text is made first, because another thread may take the error as soon as it is stored.
        let (queue, cause) = (Text(self.queue().name()), Text(Causes(&error)).to_string());
        let mut first = self.error.lock();
        let later = if first.is_none() { first.replace(error) } else { Some(error) };
        drop(first);
        self.queue().close_now();
        emit!(Error, queue:%; "{queue}: stopping the pool: {cause}");
        discard(later);
    }

    pub fn report(&self, timed_out: bool) -> Result<Report<K>, PoolError>
    where
        K: Clone,
    {
        if let Some(error) = self.error.lock().take() {
            return Err(error);
        }
        // Declared out here, so that after a panic the clones are dropped outside the lock.
        let (mut listing, mut failed) = (Listing::new(), Vec::new());
        let list = || {
            self.dispatcher.report(|state, now| {
                state.list(&mut listing, now);
                failed.extend(state.failed.iter().cloned());
                (state.stats(), state.failed.unlisted, state.failed.has_task_given_up)
            })
        };
        let (stats, unlisted, has_task_given_up) =
            catch(list).map_err(|panic| PoolError::panic("listing the unfinished keys", &panic))?;
        let has_other_loss = has_task_given_up || self.feeds_left.load(Ordering::Acquire) > 0;
        Ok(Report {
            unfinished: listing.sorted(),
            failed,
            stats,
            timed_out,
            unlisted,
            has_other_loss,
        })
    }

    /// The [`report`](Self::report), unless a job has come to the end of its work and keys have failed.
    pub fn report_or_failed_keys(&self) -> Result<Report<K>, PoolError>
    where
        K: Clone + Debug,
    {
        let report = self.report(false)?;
        let has_failed = !report.failed.is_empty() || report.unlisted > 0;
        let must_succeed = self.is_job() && !self.allows_failures;
        if has_failed
            && must_succeed
            && self.dispatcher.with_state(|state| state.closing.has_finished)
        {
            let error = PoolError::keys_failed(&report.failed, report.unlisted);
            report.failed.into_iter().for_each(Failed::discard);
            report.unfinished.into_iter().for_each(discard);
            return Err(error);
        }
        Ok(report)
    }
}
