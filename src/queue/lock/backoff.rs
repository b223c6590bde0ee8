//! Asking the backoff about failed runs.

use super::guard::Locked;
use super::shared::Shared;
use crate::failure::Verdict;
use crate::state::{HandoutId, RunId, RunResult};

/// Fills in the delays of each failure. The backoff is user code, so this is not done under the lock.
pub(crate) fn ask_backoff<K>(shared: &Shared<K>, handout: HandoutId, results: &mut [RunResult<K>]) {
    // One draw for the jitter, so that the keys of a batch come back as a batch.
    let draw = fastrand::f64();
    let delay = |retries| shared.backoff.delay_with(retries, draw);
    for result in results {
        result.delay = match result.verdict {
            Verdict::Done | Verdict::Postpone(_) | Verdict::PostponeGroup(_) => continue,
            Verdict::RetryAfter(delay) => delay,
            Verdict::GiveUp => result.delay,
            Verdict::Retry | Verdict::RetryGroup | Verdict::Panic => delay(result.retries),
        };
        if shared.strict_backoff {
            result.first_delay = delay(0);
        }
        if result.verdict == Verdict::RetryGroup {
            let failures =
                Locked::new(shared).state.group_failures(RunId { handout, index: result.index });
            result.group_pause = delay(failures);
        }
    }
}
