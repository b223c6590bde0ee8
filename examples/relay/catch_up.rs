//! Lists every id of a shard, a page at a time, and again after each rest.

use std::time::{Duration, Instant};

use requeue::Backoff;
use tokio_postgres::types::Type;

use crate::database::{Database, Databases};
use crate::error::{Error, warn_sparingly};

/// The ids that one statement reads. About a sixteenth of them are the shard's.
const PAGE: i64 = 50_000;
const SECOND: Duration = Duration::from_secs(1);

pub struct CatchUp<'a> {
    shard: i32,
    databases: &'a Databases,
    /// From the end of one listing to the start of the next, so a large table is not read without pause.
    rest: Duration,
    next_id: i64,
    next_try: Instant,
    failures: u32,
}

struct Page {
    ids: Vec<i64>,
    /// Where to go on, if there may be more.
    next_id: Option<i64>,
}

impl<'a> CatchUp<'a> {
    pub fn new(shard: i32, databases: &'a Databases, rest: Duration) -> Self {
        Self { shard, databases, rest, next_id: i64::MIN, next_try: Instant::now(), failures: 0 }
    }

    /// Returns `None` during a rest, and for a while after a failure. It then goes on from where it
    /// was, so that a server that often fails is not asked for the same pages for ever.
    pub fn next_page(&mut self) -> Option<Vec<i64>> {
        if Instant::now() < self.next_try {
            return None;
        }
        match self.list_both() {
            Ok(Page { ids, next_id }) => {
                self.failures = 0;
                self.next_id = next_id.unwrap_or(i64::MIN);
                if next_id.is_none() {
                    self.next_try = Instant::now() + self.rest;
                }
                Some(ids)
            }
            Err(error) => {
                warn_sparingly(format!("a catch-up is waiting for {error}"));
                let backoff = Backoff::exponential(SECOND / 2, 30 * SECOND).jitter(0.25);
                self.next_try = Instant::now() + backoff.delay(self.failures);
                self.failures += 1;
                None
            }
        }
    }

    /// Only the target's ids show the rows to delete. The two pages are joined as far as both reach,
    /// so a row that both have is checked once.
    fn list_both(&self) -> Result<Page, Error> {
        let target = list(&self.databases.target, self.shard, self.next_id)?;
        let source = list(&self.databases.source, self.shard, self.next_id)?;
        let next_id = target.next_id.into_iter().chain(source.next_id).min();
        let mut ids = [target.ids, source.ids].concat();
        ids.retain(|&id| next_id.is_none_or(|next_id| id < next_id));
        ids.sort_unstable();
        ids.dedup();
        Ok(Page { ids, next_id })
    }
}

/// Reads a page of ids, starting at `from`, and keeps those that are in `shard`.
fn list(database: &Database, shard: i32, from: i64) -> Result<Page, Error> {
    let select = "
        select array_agg(id) filter (where document_relay.shard_of(id) = $1), max(id), count(*)
        from (select id::bigint from documents where id >= $2 order by id limit $3) as page";
    let parameters =
        [(&shard as _, Type::INT4), (&from as _, Type::INT8), (&PAGE as _, Type::INT8)];
    let page = database.with(async |client| client.query_typed_one(select, &parameters).await)?;
    let (ids, last, count): (Option<Vec<i64>>, Option<i64>, i64) =
        (page.get(0), page.get(1), page.get(2));
    let next_id = last.filter(|_| count == PAGE).and_then(|last| last.checked_add(1));
    Ok(Page { ids: ids.unwrap_or_default(), next_id })
}
