//! A keyed work queue and a thread pool for blocking Rust.
