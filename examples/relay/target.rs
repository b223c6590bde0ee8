//! Writing the target, behind a fence that keeps out a shard's earlier holders.
//!
//! A relay can freeze between any check of its lease and its write. So the target itself checks a
//! token, in the transaction that writes.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{GenericClient, Transaction};

use crate::connection::Answer;
use crate::database::Database;
use crate::error::{Cause, Error, warn_sparingly};
use crate::leases::Lease;
use crate::pair::name_here;
use crate::source::Rows;

/// The right to write one shard, until the next relay sets its own fence.
pub struct Fence {
    shard: i32,
    token: String,
    /// The name of the pair that both databases must still be in.
    pub pair: String,
}

/// Gives the shard a new token. Once this returns, no write with an earlier one can commit.
///
/// Read the source only after this. What is read is then no older than anything written before.
pub fn set_fence(target: &Database, lease: &Lease) -> Result<Fence, Error> {
    let shard = lease.shard;
    let set = "
        insert into document_relay.fences (shard) values ($1)
        on conflict (shard) do update set token = excluded.token returning token";
    let set = || target.with(async |client| client.query_one(set, &[&shard]).await?.try_get(0));
    let token = match set() {
        Err(error) if error.cause == Cause::Lock => {
            end_last_writer(target, shard)?;
            set()
        }
        token => token,
    }?;
    Ok(Fence { shard, token, pair: lease.pair.clone() })
}

/// A process that is frozen ends only when it runs again, so the warning names it.
fn end_last_writer(target: &Database, shard: i32) -> Result<(), Error> {
    // A locked row's `xmax` is the transaction that has locked it.
    let end = "
        select pid, pg_terminate_backend(pid) from pg_stat_activity
        where backend_xid = (select xmax from document_relay.fences where shard = $1)";
    for row in target.with(async |client| client.query(end, &[&shard]).await)? {
        warn_sparingly(format!(
            "shard {shard}: ending a transaction that its last holder left open, in the target's \
             process {}",
            row.get::<_, i32>(0)
        ));
    }
    Ok(())
}

/// Writes and deletes `rows` in one transaction, which it commits unless `should_stop`.
pub fn write(
    target: &Database,
    fence: &Fence,
    rows: &Rows,
    should_stop: impl Fn() -> bool,
) -> Result<(), Error> {
    let written = target.with(async |client| {
        let transaction = client.transaction().await?;
        let written = write_behind_fence(&transaction, fence, rows).await;
        if matches!(written, Ok(Ok(()))) && !should_stop() {
            transaction.commit().await?;
            return written;
        }
        let rolled_back = transaction.rollback().await;
        written.and_then(|written| rolled_back.map(|()| written))
    })?;
    written.map_err(|why| Error::of(Cause::Fence, target.name, why))
}

/// The inner error says why the fence does not let the rows through.
async fn write_behind_fence(
    transaction: &Transaction<'_>,
    Fence { shard, token, pair }: &Fence,
    rows: &Rows,
) -> Answer<Result<(), &'static str>> {
    // The lock lasts until the commit, so the token cannot change between here and there.
    let lock = "select shard from document_relay.fences where shard = $1 and token = $2 for update";
    match transaction.query_typed(lock, &[(shard, Type::INT4), (token, Type::TEXT)]).await {
        Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
            Ok(Err("an unfinished write holds the fence"))
        }
        Err(error) => Err(error),
        Ok(ours) if ours.is_empty() => Ok(Err("the target has a newer fence")),
        Ok(_) => match write_rows(transaction, &rows.found, &rows.gone).await? {
            Some(written) if written == *pair => Ok(Ok(())),
            _ => Ok(Err("the target's table is not the paired one")),
        },
    }
}

/// Rows that are right already are not touched, so a catch-up writes only what differs.
///
/// Returns the name of the pair whose table it has written, so that the caller can still roll back.
pub async fn write_rows(
    client: &impl GenericClient,
    rows: &[(i64, Option<String>)],
    gone: &[i64],
) -> Answer<Option<String>> {
    let (ids, bodies): (Vec<_>, Vec<_>) =
        rows.iter().map(|(id, body)| (*id, body.as_deref())).unzip();
    let write = format!(
        r#"with deleted as (delete from documents where id = any($3)), written as (
            insert into documents (id, body) overriding system value
            select * from (
                select id, body collate "C" from unnest($1, $2) as wanted (id, body)
                except select id, body collate "C" from documents where id = any($1)
            ) as different
            on conflict (id) do update set body = excluded.body
        )
        select {}"#,
        name_here("target")
    );
    let parameters = [
        (&ids as _, Type::INT8_ARRAY),
        (&bodies as _, Type::TEXT_ARRAY),
        (&gone as _, Type::INT8_ARRAY),
    ];
    client.query_typed_one(&write, &parameters).await?.try_get(0)
}
