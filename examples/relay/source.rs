//! Reading the source: which rows have changed, and what they hold now.

use std::collections::HashMap;

use postgres::types::Type;

use crate::database::Database;
use crate::error::Error;
use crate::leases::Lease;

/// The most changes that one call takes.
pub const MOST_CHANGES: usize = 5000;

pub enum Changes {
    Rows(Vec<i64>),
    Truncated,
}

/// Removes some of the shard's recorded changes, and returns them.
///
/// There is no position in a log to keep, so a transaction that commits late is not skipped. After
/// an error the changes may be gone, so the lease must end: the next one starts with a catch-up.
pub fn take_changes(source: &Database, lease: &Lease) -> Result<Changes, Error> {
    // One statement has one snapshot. If that still shows this lease, the changes that it shows are
    // older than the next lease, whose catch-up covers them. So a relay that has lost its lease
    // cannot take a change that the next holder needs.
    let take = "
        delete from document_relay.changes where ctid = any(array(
            select ctid from document_relay.changes
            where shard = $1 and exists (select from document_relay.leases where id = $2)
            limit $3 for update skip locked
        ))
        returning id";
    let rows = source.with(|client| {
        let (shard, id, limit) = (&lease.shard, &lease.id, MOST_CHANGES as i64);
        client.query_typed(take, &[(shard, Type::INT4), (id, Type::TEXT), (&limit, Type::INT8)])
    })?;
    let ids: Option<Vec<i64>> = rows.iter().map(|row| row.get(0)).collect();
    Ok(ids.map_or(Changes::Truncated, Changes::Rows))
}

/// Returns the body of each of these rows that exists. A body can be null.
pub fn read(source: &Database, ids: &[i64]) -> Result<HashMap<i64, Option<String>>, Error> {
    // A row that is missing gets deleted. So the same statement checks that this is still the table
    // that the relays follow, and not one that has taken its name.
    let select = "
        select id, body from documents where id = any($1)
        union all select null, null where not document_relay.is_recording()";
    let bodies: Option<_> = source.with(|client| {
        let rows = client.query_typed(select, &[(&ids, Type::INT8_ARRAY)])?;
        let read =
            |row: &postgres::Row| Ok(row.get::<_, Option<i64>>(0).zip(Some(row.try_get(1)?)));
        rows.iter().map(read).collect()
    })?;
    bodies
        .ok_or_else(|| Error::setup(source.name, "the table documents lacks the relays' triggers"))
}
