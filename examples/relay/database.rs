//! A few connections to one database, which are opened when needed and again after they break.

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use postgres::types::Type;
use postgres::{Client, Config, NoTls};

use crate::error::{Cause, Error};

/// How long either end waits for a peer that the network has cut off.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Database {
    /// "source" or "target".
    pub name: &'static str,
    config: Config,
    lease_seconds: u16,
    /// Holds the slots that are not in use. A slot is `None` while it has no connection.
    free: (Sender<Option<Client>>, Receiver<Option<Client>>),
}

impl Database {
    pub fn new(name: &'static str, config: &Config, lease_seconds: u16, slots: usize) -> Self {
        let mut config = config.clone();
        if config.get_application_name().is_none() {
            config.application_name("relay");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(NETWORK_TIMEOUT);
        }
        config.tcp_user_timeout(NETWORK_TIMEOUT);
        config.keepalives_idle(NETWORK_TIMEOUT / 2).keepalives_interval(Duration::from_secs(1));

        let free = crossbeam_channel::unbounded();
        (0..slots).for_each(|_| drop(Slot { client: None, home: &free.0 }));
        Self { name, config, lease_seconds, free }
    }

    /// Waits for a free connection, and calls `work` with it.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&mut Client) -> Result<T, postgres::Error>,
    ) -> Result<T, Error> {
        let describe = |error| Error::new(self.name, &error);
        let client = self.free.1.recv().expect("`self` holds a sender");
        let mut slot = Slot { client, home: &self.free.0 };
        let mut client = slot.client.take().map_or_else(|| self.connect(), Ok).map_err(describe)?;
        let result = work(&mut client).map_err(describe);
        if !result.as_ref().is_err_and(|error| error.cause == Cause::Outage) {
            slot.client = Some(client);
        }
        result
    }

    /// Reads the next `limit` ids of `documents`, starting at `from`. Returns those that are in
    /// `shard`, and where to go on if there may be more.
    pub fn list(
        &self,
        shard: i32,
        from: i64,
        limit: i64,
    ) -> Result<(Vec<i64>, Option<i64>), Error> {
        let page = self.with(|client| {
            client.query_typed_one(
                "select array_agg(id) filter (where document_relay.shard_of(id) = $1), max(id), count(*)
                 from (select id::bigint from documents where id >= $2 order by id limit $3) as page",
                &[(&shard, Type::INT4), (&from, Type::INT8), (&limit, Type::INT8)],
            )
        })?;
        let (ids, last, count): (Option<Vec<i64>>, Option<i64>, i64) =
            (page.get(0), page.get(1), page.get(2));
        let next = last.filter(|_| count == limit).and_then(|last| last.checked_add(1));
        Ok((ids.unwrap_or_default(), next))
    }

    fn connect(&self) -> Result<Client, postgres::Error> {
        let mut client = self.config.connect(NoTls)?;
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
        client.execute(
            "select set_config(name, value, false) from unnest($1::text[], $2::text[]) as s (name, value)",
            &[&names, &values],
        )?;
        Ok(client)
    }
}

/// Goes back to the free slots when it is dropped, also in a panic.
struct Slot<'a> {
    client: Option<Client>,
    home: &'a Sender<Option<Client>>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        // The receiver lives as long as the sender, so this cannot fail.
        let _ = self.home.send(self.client.take());
    }
}
