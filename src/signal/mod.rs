//! Events that happen once, for any number of threads to wait for.

mod latch;
mod stop;

pub(crate) use self::latch::Latch;
pub(crate) use self::stop::Reaction;
pub use self::stop::StopToken;
