//! A database whose errors go through anyhow, and whose connections can die.

use std::io::{Error, ErrorKind};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use requeue::{BoxError, Failure};

use crate::scene::sorted;

#[derive(Clone, Default)]
pub struct Database(Arc<Mutex<Server>>);

#[derive(Default)]
struct Server {
    is_down: bool,
    restarts: u32,
    connections: usize,
    rows: Vec<u32>,
}

impl Database {
    pub fn connect(&self) -> Result<Connection, BoxError> {
        let mut server = self.0.lock();
        if server.is_down {
            return Err(Error::from(ErrorKind::ConnectionRefused).into());
        }
        server.connections += 1;
        Ok(Connection { database: self.clone(), restarts: Some(server.restarts) })
    }

    /// An `init` for a pool.
    pub fn connector(&self) -> impl Fn(usize) -> Result<Connection, BoxError> + use<> {
        let database = self.clone();
        move |_worker| database.connect()
    }

    /// Kills all connections, and refuses new ones.
    pub fn stop(&self) {
        let mut server = self.0.lock();
        (server.is_down, server.restarts) = (true, server.restarts + 1);
    }

    pub fn start(&self) {
        self.0.lock().is_down = false;
    }

    /// How many were ever made.
    pub fn connections(&self) -> usize {
        self.0.lock().connections
    }

    pub fn rows(&self) -> Vec<u32> {
        sorted(self.0.lock().rows.clone())
    }
}

pub struct Connection {
    database: Database,
    /// The server's count when this was made, or `None` once it is killed.
    restarts: Option<u32>,
}

impl Connection {
    pub fn kill(&mut self) {
        self.restarts = None;
    }

    pub fn insert(&self, rows: &[u32]) -> anyhow::Result<()> {
        let mut server = self.database.0.lock();
        if self.restarts != Some(server.restarts) {
            return Err(Error::from(ErrorKind::BrokenPipe).into());
        }
        server.rows.extend(rows);
        Ok(())
    }

    /// Like `insert`, and its error has a context.
    pub fn store(&self, rows: &[u32]) -> anyhow::Result<()> {
        self.insert(rows).context("storing rows")
    }
}

pub fn is_lost(failure: &Failure) -> bool {
    failure.find::<Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
