//! Checks the two databases, and creates what is missing. The definitions are in `sql/`.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::database::{Database, Databases};
use crate::error::{Cause, Error};
use crate::target;

const BOTH: &str = include_str!("sql/both.sql");
const DOCUMENTS: &str = include_str!("sql/documents.sql");
const GUARD: &str = include_str!("sql/guard.sql");
const SOURCE: &str = include_str!("sql/source.sql");
const TARGET: &str = include_str!("sql/target.sql");

/// Runs once, at the start.
pub fn prepare(Databases { source, target }: &Databases) -> Result<(), Error> {
    if are_the_same(source, target)? {
        return Err(Error::of(
            Cause::Refusal,
            target.name,
            "it is the same database as the source",
        ));
    }
    check_columns(target)?;
    check_columns(source)?;
    let first_step = if has_rows(target)? {
        // Also by itself, so that a relay that is refused has changed nothing.
        source.run(GUARD)?;
        GUARD
    } else {
        DOCUMENTS
    };
    // The target comes first, so that no trigger records changes for a relay that cannot work.
    target.run(&[BOTH, DOCUMENTS, TARGET].concat())?;
    // Writing no rows finds a missing right or primary key.
    target.with(async |client| target::write_rows(client, &[], &[]).await)?;
    source.run(&[BOTH, first_step, SOURCE].concat())?;
    warn_of_misplaced_table(source)?;
    warn_of_misplaced_table(target)
}

/// Returns a text that changes when the source's table is replaced, or `None` if anything that
/// the relays need there is missing or of an earlier version.
pub fn identify_source(source: &Database) -> Result<Option<String>, Error> {
    let identity = "
        select 'documents'::regclass::oid::text
        where document_relay.is_recording()
            and to_regclass('document_relay.relays') is not null
            and to_regclass('document_relay.leases') is not null
            and exists (
                select from pg_attribute
                where attrelid = to_regclass('document_relay.changes_shard') and attname = 'transaction'
            )";
    text_unless_missing(source, identity)
}

/// Puts back the source's triggers and tables.
///
/// It does not put back `documents`. Somebody may be replacing that table, and an empty one would
/// empty the target.
pub fn repair_source(Databases { source, target }: &Databases) -> Result<(), Error> {
    let guard = if has_rows(target)? { GUARD } else { "" };
    source.run(&[BOTH, guard, SOURCE].concat())
}

/// Returns a text that changes when the target crashes, or when it or its table is replaced. Puts
/// back what has gone.
pub fn identify_target(target: &Database) -> Result<String, Error> {
    let identity = "
        select concat_ws(' ', id, oid, 'documents'::regclass::oid)
        from document_relay.identity, pg_database
        where datname = current_database() and to_regclass('document_relay.fences') is not null";
    if let Some(identity) = text_unless_missing(target, identity)? {
        return Ok(identity);
    }
    target.run(&[BOTH, DOCUMENTS, TARGET].concat())?;
    log::warn!("the target: made documents or the relays' tables again, as they were gone");
    target.with(async |client| client.query_typed_one(identity, &[]).await?.try_get(0))
}

fn has_rows(database: &Database) -> Result<bool, Error> {
    Ok(text_unless_missing(database, "select 'a row' from documents limit 1")?.is_some())
}

fn warn_of_misplaced_table(database: &Database) -> Result<(), Error> {
    let find = "select 'misplaced' where to_regclass('document_relay.documents') is not null";
    if text_unless_missing(database, find)?.is_some() {
        log::warn!(
            "the {}: documents is in the schema document_relay, and would be dropped with it; \
             move it with ALTER TABLE ... SET SCHEMA",
            database.name
        );
    }
    Ok(())
}

fn text_unless_missing(database: &Database, sql: &str) -> Result<Option<String>, Error> {
    let missing =
        [SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_FUNCTION];
    database.with(async |client| match client.query_typed_opt(sql, &[]).await {
        Err(error) if error.code().is_some_and(|code| missing.contains(code)) => Ok(None),
        row => row?.map(|row| row.try_get(0)).transpose(),
    })
}

/// Two URLs can spell one database differently. But an advisory lock belongs to a database, so only
/// in the same one can a lock that is held through one URL be refused through the other.
///
/// No other thread makes calls yet, so both calls to the source have the same session.
fn are_the_same(source: &Database, target: &Database) -> Result<bool, Error> {
    let key = fastrand::i64(..);
    source.run(&format!("select pg_advisory_lock({key})"))?;
    let is_taken = target.with(async |client| {
        client.query_one("select not pg_try_advisory_xact_lock($1)", &[&key]).await?.try_get(0)
    });
    source.run(&format!("select pg_advisory_unlock({key})"))?;
    is_taken
}

/// A table that is missing passes.
fn check_columns(database: &Database) -> Result<(), Error> {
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
