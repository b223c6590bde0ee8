//! One session in a database, whose calls block and have a time limit.
//!
//! The blocking client of PostgreSQL cannot give up on a call, so this drives the async one.

use std::time::Duration;

use postgres_native_tls::MakeTlsConnector;
use tokio::runtime::{self, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::address::{Address, NETWORK_TIMEOUT};
use crate::error::{Cause, Error};

const SECOND: Duration = Duration::from_secs(1);

/// The outcome of talking to the server.
pub type Answer<T> = Result<T, tokio_postgres::Error>;

/// Opens sessions in one database.
pub struct Connector {
    /// "source" or "target".
    pub name: &'static str,
    pub address: Address,
    pub lease_seconds: u16,
}

impl Connector {
    pub fn connect(&self) -> Result<Connection, Error> {
        let name = self.name;
        let outage = |text: &str| Error::of(Cause::Outage, name, text);
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| outage(&format!("cannot connect: {error}")))?;
        let (client, socket) = runtime.block_on(self.address.log_in(name))?;
        let socket = runtime.spawn(socket);
        let process = runtime
            .block_on(async { timeout(NETWORK_TIMEOUT, self.set_up(&client)).await })
            .map_err(|_| outage("no answer after logging in"))?
            .map_err(|error| Error::new(name, &error))?;
        Ok(Connection { name, process, client, tls: self.address.tls.clone(), socket, runtime })
    }

    /// Returns the id of the server's process for this session.
    async fn set_up(&self, client: &Client) -> Answer<i32> {
        let (lease, network) = (self.lease_seconds, NETWORK_TIMEOUT.as_secs());
        let settings = [
            // The server frees the locks of a relay that is frozen or cut off.
            ("idle_in_transaction_session_timeout", format!("{lease}s")),
            ("tcp_user_timeout", format!("{network}s")),
            ("tcp_keepalives_idle", format!("{}s", network / 2)),
            ("tcp_keepalives_interval", "1s".to_owned()),
            // Others may queue behind a relay that waits for a lock, so it gives way soon.
            ("lock_timeout", "1s".to_owned()),
            // Each statement must see all that was committed before it.
            ("default_transaction_isolation", "read committed".to_owned()),
            // A policy that hides rows is then an error. Otherwise those rows would look deleted.
            ("row_security", "off".to_owned()),
            ("client_min_messages", "warning".to_owned()),
        ];
        let (names, values): (Vec<_>, Vec<_>) = settings.into_iter().unzip();
        let set = "
            select pg_backend_pid(), count(set_config(name, value, false))
            from unnest($1::text[], $2::text[]) as setting (name, value)";
        client.query_one(set, &[&names, &values]).await?.try_get(0)
    }
}

/// Dropping it closes the socket, and never waits for the server.
pub struct Connection {
    name: &'static str,
    process: i32,
    client: Client,
    /// Cancelling a statement takes a connection of its own.
    tls: MakeTlsConnector,
    socket: JoinHandle<Answer<()>>,
    runtime: Runtime,
}

impl Connection {
    /// Also returns the connection, if it is fit for another call.
    ///
    /// Nothing is sent between calls, so `work` must end any transaction that it starts.
    pub fn call<T>(
        mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Answer<T>,
    ) -> (Result<T, Error>, Option<Self>) {
        let call = async {
            match work(&mut self.client).await {
                // Only the socket's task knows why it was closed.
                Err(error) if error.is_closed() => {
                    Err((&mut self.socket).await.ok().and_then(Result::err).unwrap_or(error))
                }
                answer => answer,
            }
        };
        let result = match self.runtime.block_on(async { timeout(limit, call).await }) {
            Ok(answer) => answer.map_err(|error| Error::new(self.name, &error)),
            Err(_) => Err(self.give_up(limit)),
        };
        let is_broken = self.client.is_closed()
            || result.as_ref().is_err_and(|error| error.cause == Cause::Outage);
        (result, (!is_broken).then_some(self))
    }

    fn give_up(&self, limit: Duration) -> Error {
        // A statement that is only slow would run on, and keep its locks.
        let token = self.client.cancel_token();
        let cancel = token.cancel_query(self.tls.clone());
        let _ = self.runtime.block_on(async { timeout(SECOND, cancel).await });
        let text = format!("its process {} has not answered for {limit:?}", self.process);
        Error::of(Cause::Outage, self.name, &text)
    }
}
