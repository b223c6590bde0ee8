//! Small helpers that know nothing about queues.

pub(crate) mod contain;
pub(crate) mod limits;
pub(crate) mod logging;
pub(crate) mod panic;
pub(crate) mod setting;
pub(crate) mod thread_name;
pub(crate) mod wake_up;
