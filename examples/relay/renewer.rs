//! The thread that prepares and watches the databases, and renews the leases in the source.

use std::convert::Infallible;
use std::process;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use requeue::Backoff;
use tokio_postgres::types::Type;

use crate::database::Databases;
use crate::error::{Cause, Error, warn_sparingly};
use crate::leases::{Lease, Renewal};
use crate::pair::Pair;
use crate::{columns, schema};

const SECOND: Duration = Duration::from_secs(1);

pub struct Renewer {
    databases: Databases,
    name: String,
    seconds: u16,
    may_overwrite: bool,
    /// `None` until the databases are prepared.
    target_identity: Option<String>,
    /// The name of the pair that `held` is for.
    pair: String,
    held: Vec<Arc<Lease>>,
    /// When `held` runs out.
    expires: Instant,
}

impl Renewer {
    pub fn new(databases: &Databases, seconds: u16, may_overwrite: bool) -> Self {
        Self {
            // A renewal must not wait behind the batches of all shards.
            databases: databases.urgent(),
            name: format!("{}-{:016x}", process::id(), fastrand::u64(..)),
            seconds,
            may_overwrite,
            target_identity: None,
            pair: String::new(),
            held: Vec::new(),
            expires: Instant::now(),
        }
    }

    /// Runs until `leave` is disconnected.
    pub fn run(mut self, report: &Sender<Result<Renewal, Error>>, leave: &Receiver<Infallible>) {
        let mut failures = 0;
        loop {
            let is_starting = self.target_identity.is_none();
            let pause = match self.renew() {
                Ok(renewal) => {
                    // Sending fails only when the program is ending.
                    _ = report.send(Ok(renewal));
                    failures = 0;
                    self.period()
                }
                // A mistake in the setup ends a relay that is starting. One that has run waits for
                // the repair.
                Err(error) if is_starting && error.is_a_mistake() => {
                    return drop(report.send(Err(error)));
                }
                Err(error) => {
                    warn_sparingly(format!("waiting for {error}"));
                    if error.cause == Cause::Crowded {
                        self.databases.close_spare_connections(&error);
                    }
                    if error.is_a_mistake() {
                        self.end_leases();
                        _ = report.send(Ok(Renewal { held: Vec::new(), expires: self.expires }));
                    }
                    failures += 1;
                    self.pause_after(&error, failures - 1)
                }
            };
            if leave.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        if self.target_identity.is_none() {
            return;
        }
        let delete = "delete from document_relay.relays where name = $1";
        let source = &self.databases.source;
        if let Err(error) = source.with(async |client| client.execute(delete, &[&self.name]).await)
        {
            return log::warn!("the leases are left to run out: {error}");
        }
        // Again, since the last message tells how to drop the schema. A failure only costs the warning.
        _ = schema::warn_of_misplaced_tables(&self.databases);
    }

    fn period(&self) -> Duration {
        (SECOND * self.seconds.into() / 4).min(SECOND)
    }

    fn pause_after(&self, error: &Error, retries: u32) -> Duration {
        let has_leases_to_save =
            self.expires > Instant::now() && self.held.iter().any(|lease| !lease.has_ended());
        let backoff = match error.cause {
            _ if has_leases_to_save => return self.period(),
            // A try that waits for a lock can hold up the application, so these become rare.
            Cause::Lock | Cause::TooMuch => Backoff::exponential(2 * SECOND, 30 * SECOND),
            _ => Backoff::exponential(SECOND / 2, 5 * SECOND),
        };
        // Relays that failed together should not try together.
        backoff.jitter(0.25).delay(retries)
    }

    fn end_leases(&self) {
        self.held.iter().for_each(|lease| lease.end());
    }

    /// Checks the pair, repairs both databases, and ends the leases if changes may have been missed.
    /// Returns the target's identity.
    fn check_databases(&mut self) -> Result<String, Error> {
        if self.target_identity.is_none() {
            schema::prepare(&self.databases, self.may_overwrite)?;
        }
        let pair = Pair::survey(&self.databases)?;
        pair.check()?;
        columns::check_others(&self.databases, false)?;
        if pair.name != self.pair {
            self.end_leases();
            self.pair = pair.name;
        }
        let target = schema::identify_target(&self.databases.target)?;
        if self.target_identity.replace(target.clone()).is_some_and(|old| old != target) {
            log::warn!("the target has crashed or was replaced, so every shard needs a catch-up");
            self.end_leases();
        }
        if !schema::is_source_whole(&self.databases.source)? {
            self.end_leases();
            schema::repair_source(&self.databases.source)?;
        }
        Ok(target)
    }

    fn renew(&mut self) -> Result<Renewal, Error> {
        let identity = self.check_databases()?;
        self.held.retain(|lease| !lease.has_ended());
        let wanted: Vec<_> = self.held.iter().map(|lease| &lease.id).collect();
        let expires = Instant::now() + SECOND * self.seconds.into();
        let (is_welcome, rows) = self.databases.source.with(async |client| {
            let renew = "select document_relay.renew($1, $2, $3, $4)";
            let parameters = [
                (&self.name as _, Type::TEXT),
                (&identity as _, Type::TEXT),
                (&i32::from(self.seconds) as _, Type::INT4),
                (&wanted as _, Type::TEXT_ARRAY),
            ];
            let renewed = client.query_typed_one(renew, &parameters).await?;
            let select = "select shard, id from document_relay.leases where holder = $1 order by 1";
            let rows = client.query_typed(select, &[(&self.name, Type::TEXT)]).await?;
            Ok((renewed.get::<_, bool>(0), rows))
        })?;
        if !is_welcome {
            warn_sparingly(
                "waiting for relays that write to another copy of the target".to_owned(),
            );
        }

        let held = rows.iter().map(|row| {
            let (shard, id): (i32, String) = (row.get(0), row.get(1));
            let known = self.held.iter().find(|lease| lease.id == id).cloned();
            known.unwrap_or_else(|| Arc::new(Lease::new(shard, id, self.pair.clone())))
        });
        (self.held, self.expires) = (held.collect(), expires);
        Ok(Renewal { held: self.held.clone(), expires })
    }
}
