//! Runs the `relay` program. Each ignored test starts PostgreSQL servers of its own on loopback.

#![cfg(unix)]

mod copying;
mod harmless;
mod proxy;
mod relay;
mod server;
mod starting;
mod takeover;
