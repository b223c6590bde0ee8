//! Lets time take effect: on a thread of its own, or when a manual clock moves.

use std::io;
use std::sync::Arc;

use super::guard::Locked;
use super::shared::Shared;
use crate::state::Stage;
use crate::sync;
use crate::sync::thread::{self, JoinHandle};
use crate::time::{Clock, Listener};
use crate::util::thread_name::thread_name;
use crate::util::wake_up::WakeUp;

/// What only a queue's handles hold, and not its tasks. It drops with the last of them.
pub(crate) struct Owner<K> {
    shared: Arc<Shared<K>>,
    delay_thread: Option<JoinHandle<()>>,
}

impl<K: Send + 'static> Owner<K> {
    pub fn start(shared: &Arc<Shared<K>>) -> io::Result<Self> {
        let delay_thread = match &shared.clock {
            Clock::Manual(clock) => {
                clock.listen(Arc::<Shared<K>>::downgrade(shared));
                None
            }
            Clock::Real => {
                let builder = thread::Builder::new().name(thread_name(&shared.name, "delay"));
                let shared = Arc::clone(shared);
                Some(builder.spawn(move || keep_time(&shared))?)
            }
        };
        Ok(Self { shared: Arc::clone(shared), delay_thread })
    }
}

impl<K> Drop for Owner<K> {
    fn drop(&mut self) {
        let mut locked = Locked::new(&self.shared);
        locked.state.enter(Stage::Halted, &self.shared.clock.now());
        // Nobody asked for a shutdown, so the tokens must not stop other pools.
        (locked.announced, locked.is_abandoned, locked.alarm) = (Stage::Halted, true, None);
        sync::notify(&self.shared.delay_thread, WakeUp::Abandoned);
        drop(locked);
        // A key that the delay thread dropped may have held the last handle.
        let is_another = |other: &JoinHandle<()>| other.thread().id() != thread::current().id();
        if let Some(thread) = self.delay_thread.take().filter(is_another) {
            // It contains the panics of the destructors that it runs.
            let _ = thread.join();
        }
    }
}

/// The delay thread's whole life. Its only user code is the `Drop` of lapsed keys and groups.
fn keep_time<K>(shared: &Shared<K>) {
    let mut locked = Locked::new(shared);
    while !locked.is_abandoned {
        if locked.state.catch_up(&shared.clock.now()) {
            locked.let_others_in();
        } else {
            locked.sleep_as_delay_thread();
        }
    }
}

impl<K: Send> Listener for Shared<K> {
    fn clock_moved(&self) {
        let mut locked = Locked::new(self);
        while locked.state.catch_up(&self.clock.now()) {
            locked.let_others_in();
        }
    }
}
