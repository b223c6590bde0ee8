//! What a pool's handle and threads share.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::{PoolError, Report};
use crate::contain::{catch, discard};
use crate::logging::{Chain, Text, emit};
use crate::queue::Queue;
use crate::state::Stage;
use crate::stop::{Reaction, StopToken};
use crate::sync::{self, Mutex};
use crate::time::Time;

thread_local! {
    /// The address of the control of the pool that owns this thread.
    static OWNER: Cell<usize> = const { Cell::new(0) };
}

/// A message to the supervisor.
pub(super) enum Event {
    /// Finish, once the checks have passed.
    Finish,
    /// The queue has closed. Whatever still runs at this moment is to be told to stop.
    HaltAt(Time),
    Resize(usize, Sender<Result<(), PoolError>>),
    WorkerEnded(usize),
    RoutineEnded(usize),
}

pub(super) struct Control<K> {
    pub queue: Queue<K>,
    stop_on: Vec<StopToken>,
    pub grace_period: Option<Duration>,
    /// Workers whose number is this or higher are surplus.
    pub workers: AtomicUsize,
    /// Feeds that have not returned `Ok` while the queue was open.
    pub feeds_left: AtomicUsize,
    events: Sender<Event>,
    /// Taken by the supervisor. When it drops this, requests that it has not answered are dropped.
    inbox: Mutex<Option<Receiver<Event>>>,
    /// The first error.
    error: Mutex<Option<PoolError>>,
}

impl<K> Control<K> {
    pub fn new(
        queue: Queue<K>,
        feeds: usize,
        stop_on: Vec<StopToken>,
        grace_period: Option<Duration>,
    ) -> Self {
        let (events, inbox) = crossbeam_channel::unbounded();
        Self {
            queue,
            stop_on,
            grace_period,
            workers: AtomicUsize::new(0),
            feeds_left: AtomicUsize::new(feeds),
            events,
            inbox: Mutex::new(Some(inbox)),
            error: Mutex::new(None),
        }
    }

    pub fn take_inbox(&self) -> Receiver<Event> {
        self.inbox.lock().take().expect("a pool has one supervisor")
    }

    /// Once the supervisor has ended, there is nothing left to ask of it.
    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Marks the calling thread as this pool's, for the rest of its life.
    pub fn adopt_thread(&self) {
        OWNER.set(ptr::from_ref(self).addr());
    }

    pub fn owns_thread(&self) -> bool {
        OWNER.get() == ptr::from_ref(self).addr()
    }

    /// Whether a shutdown has begun. User code may see a token fire before the queue closes.
    pub fn is_stopping(&self) -> bool {
        let queue = self.queue.shared();
        let mut tokens = self.stop_on.iter().chain([&queue.closed, &queue.halted]);
        tokens.any(StopToken::is_stopped) || self.queue.is_closed()
    }

    /// Stops the pool now. The first error is returned at its end, and all are logged.
    pub fn fail(&self, error: PoolError) {
        // Worded first, because the error may be gone as soon as it is stored.
        let (queue, cause) = (Text(self.queue.name()), Text(Chain(&error)).to_string());
        let mut first = self.error.lock();
        let later = if first.is_none() { first.replace(error) } else { Some(error) };
        drop(first);
        self.queue.close_now();
        emit!(Error, queue:%; "{queue}: stopping the pool: {cause}");
        discard(later);
    }

    /// Makes each token close the queue, on the thread that fires it, until the result is dropped.
    ///
    /// That goes for the queue's own tokens too, since handlers and routines can fire them.
    pub fn obey_tokens(&self) -> Vec<Arc<Reaction>>
    where
        K: Send + 'static,
    {
        let queue = self.queue.shared();
        let graceful =
            self.stop_on.iter().map(|token| (token, self.grace_period.unwrap_or_default()));
        let own = [(&queue.closed, Duration::MAX), (&queue.halted, Duration::ZERO)];
        let obey = |(token, drain_for): (&StopToken, Duration)| {
            let (queue, events) = (Arc::clone(queue), self.events.clone());
            let reaction: Arc<Reaction> = Arc::new(move || {
                queue.close(if drain_for.is_zero() { Stage::Halted } else { Stage::Closed });
                let _ = events.send(Event::HaltAt(sync::now() + drain_for));
            });
            token.on_stop(&reaction);
            reaction
        };
        graceful.chain(own).map(obey).collect()
    }

    pub fn report(&self, timed_out: bool) -> Result<Report<K>, PoolError>
    where
        K: Clone,
    {
        if let Some(error) = self.error.lock().take() {
            return Err(error);
        }
        let (unfinished, stats) = catch(|| self.queue.shared().report())
            .map_err(|panic| PoolError::panic("listing the unfinished keys", &panic))?;
        let feed_cut_off = self.feeds_left.load(Ordering::Acquire) > 0;
        Ok(Report { unfinished, stats, timed_out, feed_cut_off })
    }
}
