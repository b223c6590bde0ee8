//! A handle for making calls to one database.

use std::sync::Arc;
use std::time::Instant;

use tokio_postgres::Client;

use crate::address::Address;
use crate::connection::{Answer, Connector};
use crate::connections::Connections;
use crate::error::Error;
use crate::patience::Patience;

#[derive(Clone)]
pub struct Databases {
    pub source: Database,
    pub target: Database,
}

impl Databases {
    /// It connects only when there is a call to make.
    pub fn new(source: Address, target: Address, lease_seconds: u16) -> Self {
        let database = |name, address| Database {
            name,
            connections: Arc::new(Connections::new(Connector { name, address, lease_seconds })),
            patience: Arc::new(Patience::new(lease_seconds)),
            is_urgent: false,
        };
        Self { source: database("source", source), target: database("target", target) }
    }

    /// A handle whose calls go ahead of all others.
    pub fn urgent(&self) -> Self {
        let urgent = |database: &Database| Database { is_urgent: true, ..database.clone() };
        Self { source: urgent(&self.source), target: urgent(&self.target) }
    }

    /// Both may be in one server, where the connections to one can crowd out the other.
    pub fn close_spare_connections(&self, refusal: &Error) {
        self.source.connections.close_spares(refusal);
        self.target.connections.close_spares(refusal);
    }
}

#[derive(Clone)]
pub struct Database {
    /// "source" or "target".
    pub name: &'static str,
    connections: Arc<Connections>,
    patience: Arc<Patience>,
    is_urgent: bool,
}

impl Database {
    /// Waits for a free connection, and calls `work` with it. Gives up if that takes too long.
    pub fn with<T>(&self, work: impl AsyncFnOnce(&mut Client) -> Answer<T>) -> Result<T, Error> {
        self.connections.lend(self.is_urgent, |connection| {
            let (limit, began) = (self.patience.limit(), Instant::now());
            let outcome = connection.call(limit, work);
            self.patience.record(began.elapsed(), limit);
            outcome
        })
    }

    /// Runs statements as one transaction.
    pub fn run(&self, sql: &str) -> Result<(), Error> {
        self.with(async |client| client.batch_execute(sql).await)
    }
}
