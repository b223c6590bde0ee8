//! Runs the `relay` program. Each ignored test starts PostgreSQL servers of its own on loopback.

#![cfg(unix)]

mod catching_up;
mod certificates;
mod connecting;
mod copying;
mod harmless;
mod pairing;
mod politeness;
mod proxy;
mod refusals;
mod relay;
mod server;
mod stalls;
mod starting;
mod takeover;
mod tls;
mod upgrade;
