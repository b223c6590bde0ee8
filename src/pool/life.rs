//! A worker's life: building its state, running keys with it, and replacing it.

use std::fmt::Debug;

use super::error::{PoolError, PoolErrorKind};
use super::inits::wait_after;
use super::worker::{StateIs, Worker};
use crate::failure::{BoxError, Causes, is_permanent};
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};
use crate::util::panic::catch;

impl<K: Clone + Debug> Worker<'_, K> {
    /// Works until the queue is drained, this worker is surplus, or it cannot get a state.
    ///
    /// `serve` runs keys for as long as the worker [wants them](Self::wants_keys).
    pub fn work<S>(
        mut self,
        init: &impl Fn(usize) -> Result<S, BoxError>,
        serve: &impl Fn(&mut Self, &mut S),
    ) {
        let (control, mut failures) = (self.control, 0_u32);
        control.dispatcher.as_worker(|| {
            while self.is_needed() && !control.queue().halted().is_stopped() {
                let is_last_try = control.queue().closed().is_stopped();
                if self.try_a_state(init, serve) {
                    failures = 0;
                } else {
                    failures = failures.saturating_add(1);
                    if is_last_try {
                        return control.inits.lock().leave(self.number);
                    }
                    control.dispatcher.rest(self.number, wait_after(failures), || self.is_needed());
                }
                if control.dispatcher.is_drained() {
                    return;
                }
            }
        });
    }

    /// Builds a state, and runs keys with it until it has to be replaced or is no longer needed.
    /// Returns false if `init` failed, or the state did on its first run.
    fn try_a_state<S>(
        &mut self,
        init: &impl Fn(usize) -> Result<S, BoxError>,
        serve: &impl Fn(&mut Self, &mut S),
    ) -> bool {
        let inits = &self.control.inits;
        let mut state = match catch(|| init(self.number)).unwrap_or_else(|panic| Err(panic.into()))
        {
            Ok(state) => state,
            Err(error) => {
                self.init_failed(error);
                return false;
            }
        };
        inits.lock().succeeded(self.number);
        self.state = StateIs::New;
        serve(self, &mut state);
        discard(state);
        if self.state == StateIs::DeadOnArrival {
            inits.lock().failed(self.number);
        }
        self.state != StateIs::DeadOnArrival
    }

    /// Stops the pool, unless it has `reinit_if` and another try may help.
    fn init_failed(&self, error: BoxError) {
        let (control, worker) = (self.control, self.number);
        let may_help =
            !self.policy.reinit_if.is_empty() && !catch(|| is_permanent(&*error)).unwrap_or(false);
        let mut inits = control.inits.lock();
        inits.failed(worker);
        let is_hopeless = !may_help || inits.have_all_failed(control.workers());
        drop(inits);
        let what = format!("the init of worker {worker} failed");
        if is_hopeless {
            return control.fail(PoolError::caused(PoolErrorKind::Init, &what, error));
        }
        let (queue, cause) = (Text(control.queue().name()), Text(Causes(&*error)));
        emit!(Warn, queue:%, worker; "{queue}: {what}, and the worker takes no key until it succeeds: {cause}");
        discard(error);
    }
}
