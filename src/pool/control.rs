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
use crate::stop::Reaction;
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
    /// The queue is draining: stop it at this moment.
    HaltAt(Time),
    Resize(usize, Sender<Result<(), PoolError>>),
    WorkerEnded(usize),
    RoutineEnded(usize),
}

pub(super) struct Control<K> {
    pub queue: Queue<K>,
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
    pub fn new(queue: Queue<K>, feeds: usize, grace_period: Option<Duration>) -> Self {
        let (events, inbox) = crossbeam_channel::unbounded();
        Self {
            queue,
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

    /// Whether a shutdown has begun. The queue's close and its tokens may come in either order.
    pub fn is_stopping(&self) -> bool {
        let queue = self.queue.shared();
        queue.closed.is_stopped() || queue.halted.is_stopped() || self.queue.is_closed()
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

    /// What to do when a `stop_on` token fires. It runs on the thread that fires it.
    pub fn reaction(&self) -> Arc<Reaction>
    where
        K: Send + 'static,
    {
        let (queue, events) = (Arc::clone(self.queue.shared()), self.events.clone());
        let grace_period = self.grace_period.filter(|period| !period.is_zero());
        Arc::new(move || match grace_period {
            Some(period) => {
                queue.close(Stage::Closed);
                let _ = events.send(Event::HaltAt(sync::now() + period));
            }
            None => queue.close(Stage::Halted),
        })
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
