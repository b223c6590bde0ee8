//! Runs the `configmap_sync` example against a real API server, and against a scripted one for
//! what a real server will not do on demand.
#![cfg(unix)]

mod cluster;
mod controller;
mod real_server;

mod dir;
mod ownership;
mod pacing;
mod protocol;
mod script;
mod signals;
mod throttling;

use test_support::{example, process};
