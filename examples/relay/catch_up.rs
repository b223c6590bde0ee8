//! Lists every id of a shard, a page at a time.

use crate::database::Database;
use crate::error::Error;

/// The ids that one statement reads. About a sixteenth of them are the shard's.
const PAGE: i64 = 50_000;

pub struct CatchUp<'a> {
    shard: i32,
    /// The databases that are not fully listed, each with its next id. The last one goes first.
    left: Vec<(&'a Database, i64)>,
}

impl<'a> CatchUp<'a> {
    /// It lists the target too, since only that finds the rows to delete. The target goes first, while
    /// it does not yet hold the rows that this catch-up copies.
    pub fn new(shard: i32, source: &'a Database, target: &'a Database) -> Self {
        Self { shard, left: vec![(source, i64::MIN), (target, i64::MIN)] }
    }

    /// Returns `None` when all is listed.
    pub fn next_page(&mut self) -> Result<Option<Vec<i64>>, Error> {
        let Some(&(database, from)) = self.left.last() else {
            return Ok(None);
        };
        let (ids, next) = database.list(self.shard, from, PAGE)?;
        self.left.pop();
        self.left.extend(next.map(|next| (database, next)));
        Ok(Some(ids))
    }
}
