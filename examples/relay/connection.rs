//! One session in a database, whose calls block and have a time limit.
//!
//! The blocking client of PostgreSQL cannot give up on a call, so this drives the async one.

use std::time::Duration;

use tokio::runtime::{self, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, NoTls};

use crate::error::{Cause, Error};

/// How long either end waits for a peer that the network has cut off.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);
const SECOND: Duration = Duration::from_secs(1);

/// The outcome of talking to the server.
pub type Answer<T> = Result<T, tokio_postgres::Error>;

/// Where and how to connect.
pub struct Address {
    /// "source" or "target".
    pub name: &'static str,
    config: Config,
    lease_seconds: u16,
}

impl Address {
    pub fn new(name: &'static str, mut config: Config, lease_seconds: u16) -> Self {
        if config.get_application_name().is_none() {
            config.application_name("relay");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(NETWORK_TIMEOUT);
        }
        config.tcp_user_timeout(NETWORK_TIMEOUT);
        config.keepalives_idle(NETWORK_TIMEOUT / 2).keepalives_interval(SECOND);
        Self { name, config, lease_seconds }
    }

    pub fn connect(&self) -> Result<Connection, Error> {
        let name = self.name;
        let outage = |text: &str| Error::of(Cause::Outage, name, text);
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| outage(&format!("cannot connect: {error}")))?;
        // The client's own timeout is for each host, and does not cover logging in.
        let each = *self.config.get_connect_timeout().unwrap_or(&NETWORK_TIMEOUT);
        let hosts = self.config.get_hosts().len().max(self.config.get_hostaddrs().len());
        let limit = each.saturating_mul(hosts as u32).saturating_add(NETWORK_TIMEOUT);
        let connect = async {
            let (client, socket) = self.config.connect(NoTls).await?;
            let socket = tokio::spawn(socket);
            Ok((self.set_up(&client).await?, client, socket))
        };
        let (process, client, socket) = runtime
            .block_on(async { timeout(limit, connect).await })
            .map_err(|_| outage("no answer while logging in"))?
            .map_err(|error| Error::new(name, &error))?;
        Ok(Connection { name, process, client, socket, runtime })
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
        let _ = self.runtime.block_on(async { timeout(SECOND, token.cancel_query(NoTls)).await });
        let text = format!("its process {} has not answered for {limit:?}", self.process);
        Error::of(Cause::Outage, self.name, &text)
    }
}
