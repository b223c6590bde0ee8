//! The threads that run beside the workers.

use std::sync::atomic::Ordering;

use super::control::{Control, Event};
use super::{PoolError, PoolErrorKind};
use crate::contain::{Contained, catch, discard};
use crate::logging::chain;
use crate::queue::{BoxError, QueueClosed};
use crate::stop::StopToken;

type Body<'a> = dyn FnOnce(&StopToken) -> Result<(), BoxError> + Send + 'a;

pub(super) struct Routine<'a> {
    pub name: String,
    pub is_feed: bool,
    pub body: Contained<Box<Body<'a>>>,
}

impl Routine<'_> {
    pub fn run<K>(self, control: &Control<K>) {
        let queue = control.queue.shared();
        let stopping = &queue.closed;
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
            Err(error) if stopped && is_closed_error(&error) && !queue.another_refused_last() => {
                discard(error)
            }
            Err(error) => {
                let what = format!("routine {:?} failed", self.name);
                control.fail(PoolError::caused(PoolErrorKind::Routine, &what, error));
            }
        }
    }
}

fn is_closed_error(error: &BoxError) -> bool {
    catch(|| chain(&**error).any(|link| link.is::<QueueClosed>())).unwrap_or(false)
}
