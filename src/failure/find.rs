//! Looking for an error of some type, however it was wrapped.

use std::error::Error;
use std::io;

use super::chain::{AnyError, ErrorWithVerdict, links};
use super::ticket::TicketError;
use super::wrapped::Wrapped;

/// The first `E` in a chain, or inside one of its links. This calls user code.
pub(crate) fn find<E: Error + 'static>(error: &AnyError) -> Option<&E> {
    let with_contents = |link| std::iter::successors(Some(link), |&link| contents(link));
    links(error).flat_map(with_contents).find_map(AnyError::downcast_ref)
}

/// The error inside a wrapper whose `source` skips that error.
fn contents(link: &AnyError) -> Option<&AnyError> {
    if let Some(TicketError::GaveUp(Some(failure))) = link.downcast_ref() {
        return Some(failure.error());
    }
    let with_verdict = link.downcast_ref::<ErrorWithVerdict>().map(|error| &error.0);
    let wrapped = with_verdict.or(link.downcast_ref()).map(|link| &link.error);
    let inner = wrapped.or(link.downcast_ref()).map(Wrapped::get);
    Some(inner.or_else(|| link.downcast_ref::<io::Error>()?.get_ref())?)
}
