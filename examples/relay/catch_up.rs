//! Lists every id of a shard, a page at a time.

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
    /// The databases that are not fully listed, each with its next id. The last one goes first.
    left: Vec<(&'a Database, i64)>,
    failures: u32,
    next_try: Instant,
}

impl<'a> CatchUp<'a> {
    /// It lists the target too, since only that finds the rows to delete. The target goes first, while
    /// it does not yet hold the rows that this catch-up copies.
    pub fn new(shard: i32, Databases { source, target }: &'a Databases) -> Self {
        let left = vec![(source, i64::MIN), (target, i64::MIN)];
        Self { shard, left, failures: 0, next_try: Instant::now() }
    }

    /// Returns `None` when all is listed, and for a while after a failure. It then goes on from
    /// where it was, so that a server that often fails is not asked for the same pages for ever.
    pub fn next_page(&mut self) -> Option<Vec<i64>> {
        let &(database, from) = self.left.last().filter(|_| self.next_try <= Instant::now())?;
        match list(database, self.shard, from) {
            Ok((ids, next)) => {
                self.failures = 0;
                self.left.pop();
                self.left.extend(next.map(|next| (database, next)));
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
}

/// Reads a page of ids, starting at `from`. Returns those that are in `shard`, and where to go on if
/// there may be more.
fn list(database: &Database, shard: i32, from: i64) -> Result<(Vec<i64>, Option<i64>), Error> {
    let select = "
        select array_agg(id) filter (where document_relay.shard_of(id) = $1), max(id), count(*)
        from (select id::bigint from documents where id >= $2 order by id limit $3) as page";
    let page = database.with(async |client| {
        client
            .query_typed_one(
                select,
                &[(&shard, Type::INT4), (&from, Type::INT8), (&PAGE, Type::INT8)],
            )
            .await
    })?;
    let (ids, last, count): (Option<Vec<i64>>, Option<i64>, i64) =
        (page.get(0), page.get(1), page.get(2));
    let next = last.filter(|_| count == PAGE).and_then(|last| last.checked_add(1));
    Ok((ids.unwrap_or_default(), next))
}
