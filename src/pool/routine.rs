//! The threads that run beside the workers.

use std::hash::Hash;
use std::sync::atomic::Ordering;

use super::control::{Control, Event};
use super::error::{PoolError, PoolErrorKind};
use crate::failure::BoxError;
use crate::signal::StopToken;
use crate::util::contain::Contained;
use crate::util::panic::catch;

type Body<'a> = dyn FnOnce(&StopToken) -> Result<(), BoxError> + Send + 'a;

pub(super) struct Routine<'a> {
    pub name: String,
    pub is_feed: bool,
    pub body: Contained<Box<Body<'a>>>,
}

impl Routine<'_> {
    pub fn run<K: Hash + Eq + Clone + Send + Sync + 'static>(self, control: &Control<K>) {
        let stopping = control.queue().closed();
        let body =
            || catch(|| self.body.into_inner()(stopping)).unwrap_or_else(|panic| Err(panic.into()));
        match control.dispatcher.as_routine(body, || control.is_stopping()) {
            // A feed that returns after the stop may have returned because of it.
            Ok(()) if self.is_feed && !control.is_stopping() => {
                control.feeds_left.fetch_sub(1, Ordering::AcqRel);
                control.send(Event::Finish);
            }
            Ok(()) => {}
            Err(error) => {
                let what = format!("routine {:?} failed", self.name);
                control.fail(PoolError::caused(PoolErrorKind::Routine, &what, error));
            }
        }
    }
}
