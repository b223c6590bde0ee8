//! Gets this relay its share of the shards, and keeps their leases.
//!
//! A call to a database can hang. So a thread of its own makes the calls, and the caller of
//! [`Leases::next`] notices when the leases run out meanwhile.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select_biased};

use crate::database::Databases;
use crate::error::{Error, warn_sparingly};
use crate::renewer::Renewer;

/// One relay's hold on one shard. It never comes back once it has ended: a relay that gets the same
/// shard again has a new lease.
pub struct Lease {
    pub shard: i32,
    pub id: String,
    /// The name of the pair of databases that it is for.
    pub pair: String,
    has_ended: AtomicBool,
}

impl Lease {
    pub fn new(shard: i32, id: String, pair: String) -> Self {
        Self { shard, id, pair, has_ended: AtomicBool::new(false) }
    }

    /// Gives the lease back at the next renewal.
    pub fn end(&self) {
        self.has_ended.store(true, Ordering::Release);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }
}

pub struct Renewal {
    pub held: Vec<Arc<Lease>>,
    /// Counted from before the request, so it is no later than the source's own time for it.
    pub expires: Instant,
}

pub struct Leases {
    length: Duration,
    last: Option<Renewal>,
    renewals: Receiver<Result<Renewal, Error>>,
    /// Dropping it tells the thread to leave.
    stay: Sender<Infallible>,
}

impl Leases {
    pub fn start(databases: &Databases, seconds: u16, may_overwrite: bool) -> anyhow::Result<Self> {
        let length = Duration::from_secs(seconds.into());
        let renewer = Renewer::new(databases, seconds, may_overwrite);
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
