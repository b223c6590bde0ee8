//! Moments, delays and rates.

mod backoff;
mod clock;
mod moment;
mod rate;
mod timeout;

pub use self::backoff::Backoff;
pub use self::clock::ManualClock;
pub(crate) use self::clock::{Clock, Listener, Now};
pub(crate) use self::moment::Time;
pub(crate) use self::rate::Bucket;
pub use self::rate::Rate;
pub(crate) use self::timeout::Timeout;
