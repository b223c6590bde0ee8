//! Takes a shard's recorded changes out of the source.

use std::time::{Duration, Instant};

use tokio_postgres::types::Type;

use crate::database::Database;
use crate::error::Error;
use crate::leases::Lease;

/// The most changes that one call takes.
const MOST: usize = 5000;
/// The pause between calls while rows change. It grows to five times as much while none do.
pub const POLL: Duration = Duration::from_millis(200);

pub enum Taken {
    Rows(Vec<i64>),
    Truncated,
}

pub struct Changes<'a> {
    source: &'a Database,
    lease: &'a Lease,
    /// The ids of the transactions whose changes may not all be taken yet: the first that had not
    /// begun at the last look, and those that were open. Only their changes are read, because deleted
    /// ones stay in the table for as long as any session has an old snapshot.
    first_unseen: i64,
    open: Vec<i64>,
    last_change: Instant,
    has_more: bool,
}

impl<'a> Changes<'a> {
    pub fn new(source: &'a Database, lease: &'a Lease) -> Self {
        let last_change = Instant::now();
        Self { source, lease, first_unseen: 0, open: Vec::new(), last_change, has_more: false }
    }

    /// Removes some of the shard's recorded changes, and returns them.
    ///
    /// After an error the changes may be gone, so the lease must end: the next one starts with a
    /// catch-up.
    pub fn take(&mut self) -> Result<Taken, Error> {
        let row = self.source.with(async |client| {
            let parameters = [
                (&self.lease.shard as _, Type::INT4),
                (&self.lease.id as _, Type::TEXT),
                (&self.first_unseen as _, Type::INT8),
                (&self.open as _, Type::INT8_ARRAY),
                (&(MOST as i64) as _, Type::INT8),
            ];
            client.query_typed_one(include_str!("sql/take.sql"), &parameters).await
        })?;
        let ids: Vec<Option<i64>> = row.get(0);
        self.has_more = ids.len() == MOST;
        if !self.has_more {
            (self.first_unseen, self.open) = (row.get(1), row.get(2));
        }
        if !ids.is_empty() {
            self.last_change = Instant::now();
        }
        Ok(ids.into_iter().collect::<Option<_>>().map_or(Taken::Truncated, Taken::Rows))
    }

    /// How long to wait before the next call.
    pub fn pause(&self) -> Duration {
        if self.has_more {
            return Duration::ZERO;
        }
        (self.last_change.elapsed() / 10).clamp(POLL, 5 * POLL)
    }
}
