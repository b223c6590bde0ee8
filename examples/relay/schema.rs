//! Checks the two databases, and creates what is missing. The definitions are in `sql/`.

use postgres::Client;
use postgres::error::SqlState;
use postgres::types::Type;

use crate::database::Database;
use crate::error::Error;
use crate::target;

const BOTH: &str = include_str!("sql/both.sql");
const SOURCE: &str = include_str!("sql/source.sql");
const TARGET: &str = include_str!("sql/target.sql");
const DOCUMENTS: &str = include_str!("sql/documents.sql");
const GUARD: &str = include_str!("sql/guard.sql");

/// Runs once, at the start.
pub fn prepare(source: &Database, target: &Database) -> Result<(), Error> {
    if are_the_same(source, target)? {
        return Err(Error::setup(target.name, "it is the same database as the source"));
    }
    check_columns(target)?;
    check_columns(source)?;
    let first_step = if has_rows(target)? {
        // Also by itself, so that a relay that is refused has changed nothing.
        source.with(|client| client.batch_execute(GUARD))?;
        GUARD
    } else {
        DOCUMENTS
    };
    // The target comes first, so that no trigger records changes for a relay that cannot work.
    target.with(|client| {
        client.batch_execute(&[BOTH, DOCUMENTS, TARGET].concat())?;
        // Writing no rows finds a missing right or primary key.
        target::write_rows(client, &[], &[])
    })?;
    source.with(|client| client.batch_execute(&[BOTH, first_step, SOURCE].concat()))?;
    warn_of_misplaced_table(source)?;
    warn_of_misplaced_table(target)
}

/// Puts back the source's triggers and tables if they have gone.
///
/// It does not put back `documents`. Somebody may be replacing that table, and an empty one would
/// empty the target.
pub fn repair_source(source: &Database, target: &Database) -> Result<(), Error> {
    let check = "select 'recording' where document_relay.is_recording()";
    if source.with(|client| text_unless_missing(client, check))?.is_some() {
        return Ok(());
    }
    let guard = if has_rows(target)? { GUARD } else { "" };
    source.with(|client| client.batch_execute(&[BOTH, guard, SOURCE].concat()))
}

/// Returns a text that changes when the target crashes, or when it or its table is replaced. Puts
/// back what has gone.
pub fn identify_target(target: &Database) -> Result<String, Error> {
    let identity = "
        select concat_ws(' ', id, oid, 'documents'::regclass::oid)
        from document_relay.identity, pg_database where datname = current_database()";
    target.with(|client| match text_unless_missing(client, identity)? {
        Some(identity) => Ok(identity),
        None => {
            log::warn!(
                "the target: making documents or the relays' tables again, as they are gone"
            );
            client.batch_execute(&[BOTH, DOCUMENTS, TARGET].concat())?;
            client.query_typed_one(identity, &[])?.try_get(0)
        }
    })
}

fn has_rows(database: &Database) -> Result<bool, Error> {
    let any = "select 'a row' from documents limit 1";
    Ok(database.with(|client| text_unless_missing(client, any))?.is_some())
}

fn warn_of_misplaced_table(database: &Database) -> Result<(), Error> {
    let find = "select 'misplaced' where to_regclass('document_relay.documents') is not null";
    if database.with(|client| text_unless_missing(client, find))?.is_some() {
        log::warn!(
            "the {}: documents is in the schema document_relay, and would be dropped with it; \
             move it with ALTER TABLE ... SET SCHEMA",
            database.name
        );
    }
    Ok(())
}

fn text_unless_missing(client: &mut Client, sql: &str) -> Result<Option<String>, postgres::Error> {
    let missing =
        [SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_FUNCTION];
    match client.query_typed_opt(sql, &[]) {
        Err(error) if error.code().is_some_and(|code| missing.contains(code)) => Ok(None),
        row => row?.map(|row| row.try_get(0)).transpose(),
    }
}

/// Two URLs can spell one database differently. But an advisory lock belongs to a database, so only
/// in the same one can a lock that is held through one URL be refused through the other.
fn are_the_same(source: &Database, target: &Database) -> Result<bool, Error> {
    let key = fastrand::i64(..);
    source.with(|source| {
        source.execute("select pg_advisory_lock($1)", &[&key])?;
        let is_taken = target.with(|target| {
            target.query_one("select not pg_try_advisory_xact_lock($1)", &[&key])?.try_get(0)
        });
        source.execute("select pg_advisory_unlock($1)", &[&key])?;
        Ok(is_taken)
    })?
}

/// A table that is missing passes.
fn check_columns(database: &Database) -> Result<(), Error> {
    let fits = database.with(|client| match client.prepare("select id, body from documents") {
        Ok(select) => {
            let (id, body) = (select.columns()[0].type_(), select.columns()[1].type_());
            Ok(*id == Type::INT8 && [Type::TEXT, Type::VARCHAR].contains(body))
        }
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(true),
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_COLUMN) => Ok(false),
        Err(error) => Err(error),
    })?;
    let why = "the table documents needs the columns id bigint and body text";
    if fits { Ok(()) } else { Err(Error::setup(database.name, why)) }
}
