//! Writing the target, behind a fence that keeps out a shard's earlier holders.
//!
//! A relay can freeze between any check of its lease and its write. So the target itself checks a
//! token, in the transaction that writes.

use std::collections::HashMap;

use postgres::GenericClient;
use postgres::types::Type;

use crate::database::Database;
use crate::error::{Cause, Error};

/// The right to write one shard, until the next relay sets its own fence.
pub struct Fence {
    shard: i32,
    token: String,
}

pub enum Write {
    Done,
    /// Nothing was written, because the caller asked to stop.
    Stopped,
    /// Nothing was written, because the shard has another fence now.
    FencedOut,
}

/// Gives the shard a new token. Once this returns, no write with an earlier one can commit.
///
/// Read the source only after this. What is read is then no older than anything written before.
pub fn set_fence(target: &Database, shard: i32) -> Result<Fence, Error> {
    let set = "
        insert into document_relay.fences (shard) values ($1)
        on conflict (shard) do update set token = excluded.token returning token";
    let set = || target.with(|client| client.query_one(set, &[&shard])?.try_get(0));
    let token = match set() {
        Err(error) if error.cause == Cause::Lock => {
            log::warn!("shard {shard}: ending a transaction that its last holder left open");
            // A locked row's `xmax` is the transaction that has locked it.
            let end = "
                select pg_terminate_backend(pid) from pg_stat_activity
                where backend_xid = (select xmax from document_relay.fences where shard = $1)";
            target.with(|client| client.execute(end, &[&shard]))?;
            set()
        }
        token => token,
    }?;
    Ok(Fence { shard, token })
}

/// In one transaction, gives the rows `ids` their `bodies`, and deletes those that have none.
pub fn write(
    target: &Database,
    fence: &Fence,
    ids: &[i64],
    bodies: &HashMap<i64, Option<String>>,
    should_stop: impl Fn() -> bool,
) -> Result<Write, Error> {
    let gone: Vec<_> = ids.iter().copied().filter(|id| !bodies.contains_key(id)).collect();
    let rows: Vec<_> = bodies.iter().map(|(id, body)| (*id, body.as_deref())).collect();
    target.with(|client| {
        let mut transaction = client.transaction()?;
        // The lock lasts until the commit, so the token cannot change between here and there.
        let ours = transaction.query_typed(
            "select shard from document_relay.fences where shard = $1 and token = $2 for update",
            &[(&fence.shard, Type::INT4), (&fence.token, Type::TEXT)],
        )?;
        if ours.is_empty() {
            return Ok(Write::FencedOut);
        }
        write_rows(&mut transaction, &rows, &gone)?;
        if should_stop() {
            return Ok(Write::Stopped);
        }
        transaction.commit()?;
        Ok(Write::Done)
    })
}

/// Rows that are right already are not touched, so a catch-up writes only what differs.
pub fn write_rows(
    client: &mut impl GenericClient,
    rows: &[(i64, Option<&str>)],
    gone: &[i64],
) -> Result<(), postgres::Error> {
    let (ids, bodies): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let write = r#"
        with deleted as (delete from documents where id = any($3))
        insert into documents (id, body) overriding system value
        select * from (
            select id, body collate "C" from unnest($1, $2) as wanted (id, body)
            except select id, body collate "C" from documents where id = any($1)
        ) as different
        on conflict (id) do update set body = excluded.body"#;
    client.query_typed(
        write,
        &[(&ids, Type::INT8_ARRAY), (&bodies, Type::TEXT_ARRAY), (&gone, Type::INT8_ARRAY)],
    )?;
    Ok(())
}
