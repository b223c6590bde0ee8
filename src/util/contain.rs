//! Runs and drops user code so that its panics go no further than the log.

use std::ops::{Deref, DerefMut};

use super::logging::{Text, emit};
use super::panic::{Panic, catch};

/// Calls `code`, and logs its panic as that of `what`.
#[inline]
pub(crate) fn catch_and_log<T>(what: &str, code: impl FnOnce() -> T) -> Option<T> {
    catch(code).map_err(|panic| log_panic(what, panic)).ok()
}

#[cold]
fn log_panic(what: &str, panic: Panic) {
    emit!(Error, "{what} {}", Text(panic));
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

    /// Moves the value out. What is left may only be dropped.
    pub(crate) fn take(&mut self) -> Self {
        Self(self.0.take())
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
