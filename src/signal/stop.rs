//! A signal that fires once, for any number of threads.

use std::convert::Infallible;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::sync::Mutex;

/// What a queue or pool does when a token fires. It may be called more than once.
pub(crate) type Reaction = dyn Fn() + Send + Sync;

/// A signal to stop. Clones share it, it never resets, and one token may stop many pools.
///
/// Dropping a token does not fire it.
///
/// ```
/// let token = requeue::StopToken::new();
/// std::thread::scope(|scope| {
///     scope.spawn(|| token.wait());
///     token.stop();
/// });
/// assert!(token.is_stopped());
/// ```
#[doc(alias = "CancellationToken", alias = "cancel", alias = "stopCh")]
#[derive(Clone)]
pub struct StopToken(Arc<Signal>);

struct Signal {
    stopped: AtomicBool,
    receiver: Receiver<Infallible>,
    /// `None` once `stop` has done its work.
    pending: Mutex<Option<Pending>>,
}

struct Pending {
    reactions: Vec<Weak<Reaction>>,
    /// Dropping it disconnects the receiver, which wakes every waiter.
    _sender: Sender<Infallible>,
}

impl StopToken {
    /// Creates a token that has not fired.
    pub fn new() -> Self {
        let (_sender, receiver) = crossbeam_channel::bounded(0);
        let pending = Mutex::new(Some(Pending { reactions: Vec::new(), _sender }));
        Self(Arc::new(Signal { stopped: AtomicBool::new(false), receiver, pending }))
    }

    /// Fires the token. Pools that [stop on](crate::PoolBuilder::stop_on) it have closed their
    /// queues by the time this returns, and before its waiters wake.
    ///
    /// This takes locks, so call it from a signal-handling thread, not from a raw signal handler.
    pub fn stop(&self) {
        self.set_flag();
        // Every caller runs the reactions, so that none returns while another is halfway through.
        let reactions = self.0.pending.lock().as_ref().map(|pending| pending.reactions.clone());
        reactions.iter().flatten().filter_map(Weak::upgrade).for_each(|react| react());
        *self.0.pending.lock() = None;
    }

    /// Whether the token has fired. This is one atomic load.
    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Ordering::Acquire)
    }

    /// Blocks until the token fires.
    ///
    /// ```
    /// # use requeue::StopToken;
    /// let token = StopToken::new();
    /// let on_signal = token.clone();
    /// std::thread::spawn(move || on_signal.stop());
    /// token.wait();
    /// assert!(token.is_stopped());
    /// ```
    pub fn wait(&self) {
        let Err(_disconnected) = self.0.receiver.recv();
    }

    /// Blocks until the token fires or `timeout` has passed, and returns whether it has fired.
    ///
    /// A ticker is `while !token.wait_timeout(period) { … }`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::StopToken;
    /// let token = StopToken::new();
    /// assert!(!token.wait_timeout(Duration::from_millis(1)));
    /// token.stop();
    /// assert!(token.wait_timeout(Duration::from_secs(3600)));
    /// ```
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let Err(_disconnected_or_timed_out) = self.0.receiver.recv_timeout(timeout);
        self.is_stopped()
    }

    /// A channel that carries nothing and disconnects when the token fires, for use in
    /// [`crossbeam_channel::select!`].
    pub fn receiver(&self) -> &Receiver<Infallible> {
        &self.0.receiver
    }

    /// The first step of [`stop`](Self::stop), which takes no lock. The caller must go on to `stop`.
    pub(crate) fn set_flag(&self) {
        self.0.stopped.store(true, Ordering::Release);
    }

    /// Calls `reaction` when the token fires, if it is still alive then; or now, if it has fired.
    pub(crate) fn on_stop(&self, reaction: &Arc<Reaction>) {
        if let Some(pending) = &mut *self.0.pending.lock() {
            pending.reactions.retain(|reaction| reaction.strong_count() > 0);
            pending.reactions.push(Arc::downgrade(reaction));
        }
        if self.is_stopped() {
            reaction();
        }
    }
}

impl Default for StopToken {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for StopToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopToken").field("stopped", &self.is_stopped()).finish()
    }
}

impl UnwindSafe for StopToken {}
impl RefUnwindSafe for StopToken {}
