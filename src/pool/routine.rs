//! The threads that run beside the workers.

use std::sync::atomic::Ordering;

use super::control::{Control, Event};
use super::error::{PoolError, PoolErrorKind};
use crate::failure::{BoxError, QueueClosed, own_link};
use crate::signal::StopToken;
use crate::util::contain::{Contained, discard};
use crate::util::panic::catch;

type Body<'a> = dyn FnOnce(&StopToken) -> Result<(), BoxError> + Send + 'a;

pub(super) struct Routine<'a> {
    pub name: String,
    pub is_feed: bool,
    pub body: Contained<Box<Body<'a>>>,
}

impl Routine<'_> {
    pub fn run<K>(self, control: &Control<K>) {
        let stopping = control.queue().closed();
        let result =
            catch(|| self.body.into_inner()(stopping)).unwrap_or_else(|panic| Err(panic.into()));
        let stopped = control.is_stopping();
        match result {
            // A feed that returns after the stop may have returned because of it.
            Ok(()) if self.is_feed && !stopped => {
                control.feeds_left.fetch_sub(1, Ordering::AcqRel);
                control.send(Event::Finish);
            }
            Ok(()) => {}
            Err(error) if stopped && is_own_closed(&error, control) => discard(error),
            Err(error) => {
                let what = format!("routine {:?} failed", self.name);
                control.fail(PoolError::caused(PoolErrorKind::Routine, &what, error));
            }
        }
    }
}

/// A `Closed` does not say which queue it is from, so the one that last gave this thread one counts.
fn is_own_closed<K>(error: &BoxError, control: &Control<K>) -> bool {
    catch(|| own_link::<QueueClosed>(&**error).is_some()).unwrap_or(false)
        && !control.dispatcher.was_another_queue_closed()
}
