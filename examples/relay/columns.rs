//! Checks that the columns of `documents` let rows be copied.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::database::{Database, Databases};
use crate::error::{Cause, Error};

/// A table that is missing passes.
pub fn check_types(database: &Database) -> Result<(), Error> {
    let select = "select id, body from documents";
    let fits = database.with(async |client| match client.prepare(select).await {
        Ok(select) => {
            let (id, body) = (select.columns()[0].type_(), select.columns()[1].type_());
            Ok(*id == Type::INT8 && [Type::TEXT, Type::VARCHAR].contains(body))
        }
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(true),
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_COLUMN) => Ok(false),
        Err(error) => Err(error),
    })?;
    let why = "the table documents needs the columns id bigint and body text";
    if fits { Ok(()) } else { Err(Error::of(Cause::Refusal, database.name, why)) }
}

/// Fails if the target has a further column that needs a value, and that nothing gives one. Unless it
/// `may_try` an insert, it trusts that a trigger gives one.
pub fn check_others(databases: &Databases, may_try: bool) -> Result<(), Error> {
    // The bits of 7 are those of BEFORE INSERT FOR EACH ROW.
    let find = "
        select string_agg(quote_ident(attname), ', ' order by attnum),
            exists (select from pg_trigger where tgtype & 7 = 7 and tgrelid in (
                select to_regclass('documents')
                union select relid from pg_partition_tree(to_regclass('documents'))))
        from pg_attribute join pg_type on pg_type.oid = atttypid
        where attrelid = to_regclass('documents') and attnum > 0 and attname not in ('id', 'body')
            and (attnotnull or typnotnull) and not atthasdef and typdefault is null
            and attidentity = ''";
    let found = databases.target.with(async |client| client.query_typed_one(find, &[]).await)?;
    let (Some(columns), has_trigger): (Option<String>, bool) = (found.get(0), found.get(1)) else {
        return Ok(());
    };
    if has_trigger && !(may_try && lacks_a_value(databases)?) {
        return Ok(());
    }
    let why = format!(
        "no row can be written, as documents has NOT NULL and no default on the column(s) {columns}"
    );
    Err(Error::of(Cause::Refusal, databases.target.name, &why))
}

/// Only trying shows whether a trigger fills a column. So this inserts a few of the source's rows,
/// and takes each back. True if all fail for a null.
fn lacks_a_value(Databases { source, target }: &Databases) -> Result<bool, Error> {
    let select = "select id, body from documents where octet_length(body) < 100000 limit 5";
    let rows = source.with(async |client| client.query_typed(select, &[]).await)?;
    let insert = "
        insert into documents (id, body) overriding system value values ($1, $2) on conflict do nothing";
    target.with(async |client| {
        for row in &rows {
            let (id, body): (i64, &str) = (row.try_get(0)?, row.try_get(1)?);
            let transaction = client.transaction().await?;
            let tried =
                transaction.query_typed(insert, &[(&id, Type::INT8), (&body, Type::TEXT)]).await;
            transaction.rollback().await?;
            if !tried.is_err_and(|error| error.code() == Some(&SqlState::NOT_NULL_VIOLATION)) {
                return Ok(false);
            }
        }
        Ok(!rows.is_empty())
    })
}
