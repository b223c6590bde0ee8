//! What the example services need, like any other. Nothing here uses `requeue`.

pub mod access;
pub mod http;
pub mod process;
