//! Makes rows in the target what they are in the source now.

use crate::database::Databases;
use crate::error::{Cause, Error};
use crate::target::Fence;
use crate::{source, target};

/// Copies `ids` in as many writes as their size needs. Once `should_stop` is true, it commits no
/// more, and returns `Ok`.
pub fn copy(
    databases: &Databases,
    fence: &Fence,
    ids: &[i64],
    should_stop: impl Fn() -> bool,
) -> Result<(), Error> {
    // Returns the ids that did not fit.
    let copy_some = |ids: &[i64]| {
        let rows = source::read(&databases.source, &fence.pair, ids)?;
        target::write(&databases.target, fence, &rows, &should_stop)?;
        Ok(rows.unread)
    };
    let mut left = ids.to_vec();
    while !left.is_empty() && !should_stop() {
        left = copy_some(&left).map_err(|error| blame(error, || copy_some(&[]).map(drop)))?;
    }
    Ok(())
}

/// A trigger or an index can give any code for one row, and a statement's trigger can refuse every
/// write. So only a copy of no rows tells a bad row from a bad setup.
fn blame(error: Error, copy_nothing: impl FnOnce() -> Result<(), Error>) -> Error {
    let is_unclear = |error: &Error| matches!(error.cause, Cause::Refusal | Cause::TooMuch);
    if !is_unclear(&error) {
        return error;
    }
    copy_nothing().err().unwrap_or_else(|| error.because(Cause::Row))
}
