//! How long to wait before a database is asked again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);

/// Doubles with each of the `failures` in a row, up to `most`. Up to a quarter is taken off at
/// random, so that relays that failed together do not try together.
pub fn after(failures: u32, most: Duration) -> Duration {
    let doubled = FIRST.saturating_mul(2_u32.saturating_pow(failures));
    doubled.min(most).mul_f64(1.0 - fastrand::f64() / 4.0)
}
