//! Gets this relay its share of the shards, and keeps their leases.
//!
//! A call to a database can hang. So a thread of its own makes the calls, and the caller of
//! [`Leases::next`] notices when the leases run out meanwhile.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select_biased};
use postgres::types::Type;

use crate::database::Database;
use crate::error::{Cause, Error, warn_sparingly};
use crate::schema;

/// One relay's hold on one shard. It never comes back once it has ended: a relay that gets the same
/// shard again has a new lease.
pub struct Lease {
    pub shard: i32,
    pub id: String,
    has_ended: AtomicBool,
}

impl Lease {
    /// Gives the lease back at the next renewal.
    pub fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }
}

struct Renewal {
    held: Vec<Arc<Lease>>,
    /// Counted from before the request, so it is no later than the source's own time for it.
    expires: Instant,
}

pub struct Leases {
    length: Duration,
    last: Option<Renewal>,
    renewals: Receiver<Result<Renewal, Error>>,
    /// Dropping it tells the thread to leave.
    stay: Sender<Infallible>,
}

impl Leases {
    pub fn start(source: Database, target: Database, seconds: u16) -> anyhow::Result<Self> {
        let name = format!("{}-{:016x}", process::id(), fastrand::u64(..));
        let length = Duration::from_secs(seconds.into());
        let renewer =
            Renewer { source, target, name, seconds, target_identity: None, held: Vec::new() };
        let (report, renewals) = crossbeam_channel::unbounded();
        let (stay, leave) = crossbeam_channel::bounded(0);
        thread::Builder::new()
            .name("leases".to_owned())
            .spawn(move || renewer.run(&report, &leave))?;
        Ok(Self { length, last: None, renewals, stay })
    }

    /// Blocks until the leases are renewed or run out, and returns those that are held then. Returns
    /// `None` once `stop` is disconnected.
    pub fn next(&mut self, stop: &Receiver<Infallible>) -> anyhow::Result<Option<Vec<Arc<Lease>>>> {
        let wait = match &self.last {
            Some(last) if !last.held.is_empty() => {
                last.expires.saturating_duration_since(Instant::now())
            }
            _ => self.length,
        };
        select_biased! {
            recv(stop) -> _ => {
                ensure!(self.last.is_some(), "stopped before both databases were ready");
                return Ok(None);
            }
            recv(self.renewals) -> renewal => {
                self.last = Some(renewal.context("the thread that renews leases has failed")??);
            }
            default(wait) => {}
        }
        let Some(last) = self.last.as_mut().filter(|last| last.expires > Instant::now()) else {
            warn_sparingly("holding no shards until both databases answer".to_owned());
            self.last.iter_mut().flat_map(|last| last.held.drain(..)).for_each(|lease| lease.end());
            return Ok(Some(Vec::new()));
        };
        last.held.retain(|lease| !lease.has_ended());
        Ok(Some(last.held.clone()))
    }

    /// Gives all leases back, so that other relays need not wait for them to run out.
    pub fn leave(self, at_most: Duration) {
        drop(self.stay);
        let deadline = Instant::now() + at_most;
        loop {
            match self.renewals.recv_deadline(deadline) {
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    return log::warn!(
                        "the leases are left to run out: a database does not answer"
                    );
                }
            }
        }
    }
}

struct Renewer {
    source: Database,
    target: Database,
    name: String,
    seconds: u16,
    /// `None` until the databases are prepared.
    target_identity: Option<String>,
    held: Vec<Arc<Lease>>,
}

impl Renewer {
    fn run(mut self, report: &Sender<Result<Renewal, Error>>, leave: &Receiver<Infallible>) {
        let period = (Duration::from_secs(self.seconds.into()) / 4).min(Duration::from_secs(1));
        loop {
            let is_starting = self.target_identity.is_none();
            match self.renew() {
                // Sending fails only when the program is ending.
                Ok(renewal) => _ = report.send(Ok(renewal)),
                // A mistake in the setup ends a relay that is starting. One that has run waits for
                // the repair.
                Err(error)
                    if is_starting && !matches!(error.cause, Cause::Outage | Cause::Lock) =>
                {
                    return drop(report.send(Err(error)));
                }
                Err(error) => warn_sparingly(format!("waiting for {error}")),
            }
            if leave.recv_timeout(period) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        if self.target_identity.is_none() {
            return;
        }
        let delete = "delete from document_relay.relays where name = $1";
        if let Err(error) = self.source.with(|client| client.execute(delete, &[&self.name])) {
            log::warn!("the leases are left to run out: {error}");
        }
    }

    fn renew(&mut self) -> Result<Renewal, Error> {
        if self.target_identity.is_none() {
            schema::prepare(&self.source, &self.target)?;
        }
        // The target is asked first, so a relay that is cut off from it alone loses its leases too.
        let identity = schema::identify_target(&self.target)?;
        if self.target_identity.replace(identity.clone()).is_some_and(|old| old != identity) {
            log::warn!("the target has crashed or was replaced, so every shard needs a catch-up");
            self.held.iter().for_each(|lease| lease.end());
        }
        schema::repair_source(&self.source, &self.target)?;

        self.held.retain(|lease| !lease.has_ended());
        let wanted: Vec<_> = self.held.iter().map(|lease| &lease.id).collect();
        let expires = Instant::now() + Duration::from_secs(self.seconds.into());
        let (is_welcome, rows) = self.source.with(|client| {
            let renewed = client.query_typed_one(
                "select document_relay.renew($1, $2, $3, $4)",
                &[
                    (&self.name, Type::TEXT),
                    (&identity, Type::TEXT),
                    (&i32::from(self.seconds), Type::INT4),
                    (&wanted, Type::TEXT_ARRAY),
                ],
            )?;
            let select = "select shard, id from document_relay.leases where holder = $1 order by 1";
            let rows = client.query_typed(select, &[(&self.name, Type::TEXT)])?;
            Ok((renewed.get::<_, bool>(0), rows))
        })?;
        if !is_welcome {
            warn_sparingly("waiting for relays that copy this source to another target".to_owned());
        }

        let held = rows.iter().map(|row| {
            let (shard, id): (i32, String) = (row.get(0), row.get(1));
            let known = self.held.iter().find(|lease| lease.id == id).cloned();
            known
                .unwrap_or_else(|| Arc::new(Lease { shard, id, has_ended: AtomicBool::new(false) }))
        });
        self.held = held.collect();
        Ok(Renewal { held: self.held.clone(), expires })
    }
}
