//! What a pool's handle and threads share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender};

use super::error::PoolError;
use super::inits::Inits;
use super::report::{PoolStatus, Report};
use super::shutdown::Shutdown;
use crate::failure::Causes;
use crate::queue::{Dispatcher, Queue};
use crate::signal::StopToken;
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
    ) -> Self {
        let (events, inbox) = crossbeam_channel::unbounded();
        Self {
            dispatcher,
            shutdown: Arc::new(shutdown),
            workers: AtomicUsize::new(0),
            feeds_left: AtomicUsize::new(feeds),
            checks_passed: AtomicBool::new(checks == 0),
            inits: Mutex::default(),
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

    pub fn take_inbox(&self) -> Receiver<Event> {
        self.inbox.lock().take().expect("a pool has one supervisor")
    }

    /// Once the supervisor has ended, there is nothing left to ask of it.
    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Whether a shutdown has begun.
    pub fn is_stopping(&self) -> bool {
        self.shutdown.catch_up();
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
        let (unfinished, stats) = catch(|| self.dispatcher.report())
            .map_err(|panic| PoolError::panic("listing the unfinished keys", &panic))?;
        let feed_cut_off = self.feeds_left.load(Ordering::Acquire) > 0;
        Ok(Report { unfinished, stats, timed_out, feed_cut_off })
    }
}
