//! A worker's life: building its state, running keys with it, and replacing it.

use std::fmt::Debug;

use super::error::{PoolError, PoolErrorKind};
use super::health::Condition;
use super::inits::wait_after;
use super::worker::Worker;
use crate::failure::{BoxError, Causes, is_permanent};
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};
use crate::util::panic::catch;

impl<K: Clone + Debug> Worker<'_, K> {
    /// Works until the queue is drained, this worker is surplus, or it cannot get a state.
    pub fn work<S>(
        mut self,
        init: &impl Fn(usize) -> Result<S, BoxError>,
        serve: &impl Fn(&mut Self, &mut S),
    ) {
        let (control, number) = (self.control, self.number);
        let (mut failures, mut was_closed) = (0_u32, false);
        let is_needed = || number < control.workers();
        control.dispatcher.as_worker(|| {
            while is_needed() && !control.queue().halted().is_stopped() {
                if self.try_a_state(init, serve) {
                    failures = 0;
                } else {
                    // A drain is short, so the waits start again from the shortest.
                    let has_just_closed = control.queue().closed().is_stopped()
                        && !std::mem::replace(&mut was_closed, true);
                    failures = if has_just_closed { 1 } else { failures.saturating_add(1) };
                    if !control.dispatcher.rest(number, wait_after(failures), is_needed) {
                        return control.inits.lock().leave(number);
                    }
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
        self.control.has_state.stop();
        self.health.renew();
        serve(self, &mut state);
        discard(state);
        let has_served = self.health.condition != Condition::DeadOnArrival;
        if !has_served {
            inits.lock().failed(self.number);
        }
        has_served
    }

    /// Stops the pool, unless it is a service or has `reinit_if`, and another try may help.
    fn init_failed(&self, error: BoxError) {
        let (control, worker) = (self.control, self.number);
        let tries_again = !control.is_job() || !self.policy.reinit_if.is_empty();
        let may_help = tries_again && !catch(|| is_permanent(&*error)).unwrap_or(false);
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
