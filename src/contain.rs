//! Runs user code so that its panics go no further.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::logging::{Text, emit};

/// A caught panic, reduced to its message.
#[derive(Debug, thiserror::Error)]
#[error("panicked: {0}")]
pub(crate) struct Panic(String);

impl From<Box<dyn Any + Send>> for Panic {
    #[cold]
    fn from(payload: Box<dyn Any + Send>) -> Self {
        let message = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
            (Some(message), _) => message,
            (_, Some(message)) => message.as_str(),
            _ => "(no message)",
        };
        let panic = Self(message.to_owned());
        // A payload is user data too, so even dropping it can panic.
        if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(second);
        }
        panic
    }
}

/// Calls `code`, and returns its panic as an error.
#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(code)).map_err(Panic::from)
}

/// Calls `code`, and logs its panic as that of `what`.
#[inline]
pub(crate) fn catch_and_log<T>(what: &str, code: impl FnOnce() -> T) -> Option<T> {
    catch(code).inspect_err(|panic| emit!(Error, "{what} {}", Text(panic))).ok()
}

/// Drops a user's value.
#[inline]
pub(crate) fn discard<T>(value: T) {
    catch_and_log("a destructor", || drop(value));
}

/// A user's value that is [`discard`]ed when its owner drops, even during another panic.
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(crate) fn into_inner(mut self) -> T {
        self.0.take().expect("present until dropped")
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("present until dropped")
    }
}

impl<T> DerefMut for Contained<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("present until dropped")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        discard(self.0.take());
    }
}
