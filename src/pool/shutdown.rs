//! What a pool's `stop_on` tokens do, and the deadline of a drain.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::queue::Queue;
use crate::signal::{Reaction, StopToken};
use crate::sync::Mutex;
use crate::time::{Time, Timeout};
use crate::util::thread_name::thread_name;

pub(super) struct Shutdown<K> {
    queue: Queue<K>,
    tokens: Vec<StopToken>,
    pub grace_period: Option<Duration>,
    /// Fires when the pool's threads have been joined, which ends the timers.
    is_over: StopToken,
    /// Each halts the queue sooner than the one before it.
    timers: Mutex<Vec<(Time, JoinHandle<()>)>>,
}

impl<K> Shutdown<K> {
    pub fn new(queue: Queue<K>, tokens: Vec<StopToken>, grace_period: Option<Duration>) -> Self {
        Self { queue, tokens, grace_period, is_over: StopToken::new(), timers: Mutex::default() }
    }

    /// Makes each token begin the shutdown, on the thread that fires it, until the result is dropped.
    pub fn obey_tokens(self: &Arc<Self>) -> Arc<Reaction>
    where
        K: Send + 'static,
    {
        let shutdown = Arc::clone(self);
        let reaction: Arc<Reaction> = Arc::new(move || shutdown.begin());
        self.tokens.iter().for_each(|token| token.on_stop(&reaction));
        reaction
    }

    /// User code can see a token fire before the firing thread gets to this pool. What it does
    /// because of that belongs to the shutdown, so this begins it first.
    pub fn begin_if_fired(&self) {
        if self.tokens.iter().any(StopToken::is_stopped) {
            self.begin();
        }
    }

    fn begin(&self) {
        self.drain_for(self.grace_period.unwrap_or_default());
    }

    /// Closes the queue, and halts it after `time`.
    ///
    /// That deadline gets a thread of its own, because every other thread of the pool runs user code,
    /// logs or joins, and so can be held up. If the thread is refused, the queue halts at once.
    pub fn drain_for(&self, time: Duration) {
        if time.is_zero() {
            return self.queue.close_now();
        }
        // The timer comes first, since closing takes a while if many keys are debounced.
        let deadline = Time::now() + time;
        let has_timer = self.halt_at(deadline).is_ok();
        self.queue.drain_until(deadline, Timeout::Never);
        if !has_timer {
            self.queue.close_now();
        }
    }

    fn halt_at(&self, deadline: Time) -> io::Result<()> {
        let mut timers = self.timers.lock();
        if self.is_over.is_stopped() || timers.last().is_some_and(|(at, _)| *at <= deadline) {
            return Ok(());
        }
        let (is_over, halted) = (self.is_over.clone(), self.queue.halted().clone());
        let thread = thread::Builder::new().name(thread_name(self.queue.name(), "grace"));
        let timer = thread.spawn(move || {
            if !is_over.wait_timeout(deadline.since(Time::now())) {
                halted.stop();
            }
        })?;
        timers.push((deadline, timer));
        Ok(())
    }

    pub fn join_timers(&self) {
        self.is_over.stop();
        let timers = std::mem::take(&mut *self.timers.lock());
        // They run no user code, so they have no panic to pass on.
        timers.into_iter().for_each(|(_, thread)| drop(thread.join()));
    }
}
