//! Creates what the relays need in the two databases. The definitions are in `sql/`.

use tokio_postgres::error::SqlState;

use crate::database::{Database, Databases};
use crate::error::{Cause, Error};
use crate::pair::{self, Pair};
use crate::{columns, target};

const BOTH: &str = include_str!("sql/both.sql");
const DOCUMENTS: &str = include_str!("sql/documents.sql");
const LOCK: &str = include_str!("sql/lock.sql");
const RESET: &str = include_str!("sql/reset.sql");
const SOURCE: &str = include_str!("sql/source.sql");
const TARGET: &str = include_str!("sql/target.sql");

/// Runs at the start, and is the only place where a pair is made. If it refuses, it has changed nothing.
///
/// No other thread makes calls yet, so all calls to a database have the same session, and can hold
/// that session's advisory locks.
pub fn prepare(databases: &Databases, may_overwrite: bool) -> Result<(), Error> {
    let Databases { source, target } = databases;
    if are_the_same(source, target)? {
        let why = "it is the same database as the source";
        return Err(Error::of(Cause::Refusal, target.name, why));
    }
    // What looks wrong here may be a pair that another relay is making, so it is judged below.
    if Pair::survey(databases).and_then(|pair| pair.is_recorded()).unwrap_or(false) {
        return set_up(databases, None);
    }
    // Relays take turns from here on, so that each decides by what the last has left. The number is
    // "pair" in ASCII.
    let lock = "select pg_advisory_lock(x'70616972'::bigint)";
    let made = target.run(lock).and_then(|()| source.run(lock)).and_then(|()| {
        let pair = Pair::survey(databases)?;
        if pair.is_recorded()? {
            return set_up(databases, None);
        }
        if !may_overwrite {
            pair.check_new()?;
        }
        set_up(databases, Some(&pair))
    });
    let unlocked = [source, target].map(|database| database.run("select pg_advisory_unlock_all()"));
    made.and(unlocked.into_iter().collect())
}

fn set_up(databases: &Databases, new_pair: Option<&Pair>) -> Result<(), Error> {
    let Databases { source, target } = databases;
    columns::check_types(target)?;
    columns::check_types(source)?;
    columns::check_others(databases, true)?;
    let (in_source, in_target) = match new_pair {
        Some(pair) => (RESET.to_owned() + &pair.record_in_source(), pair.record_in_target()),
        None => Default::default(),
    };
    let target_setup = [BOTH, DOCUMENTS, TARGET, &in_target].concat();
    // The target's part is first tried and taken back, so that either database can still say no
    // while both are unchanged. Writing no rows finds a missing right or primary key.
    target.with(async |client| {
        let transaction = client.transaction().await?;
        let tried = match transaction.batch_execute(&target_setup).await {
            Ok(()) => target::write_rows(&transaction, &[], &[]).await,
            Err(error) => Err(error),
        };
        tried.and(transaction.rollback().await)
    })?;
    source.run(&[BOTH, LOCK, &in_source, SOURCE].concat())?;
    target.run(&target_setup)?;
    if new_pair.is_some() {
        log::info!("the source and the target are now a pair");
    }
    warn_of_misplaced_tables(databases)
}

/// Whether the source has its triggers, and all of the relays' tables.
pub fn is_source_whole(source: &Database) -> Result<bool, Error> {
    let check = "
        select 'whole' where document_relay.is_recording()
            and to_regclass('document_relay.relays') is not null
            and to_regclass('document_relay.leases') is not null
            and to_regclass('document_relay.changes_shard') is not null";
    Ok(text_unless_missing(source, check)?.is_some())
}

pub fn repair_source(source: &Database) -> Result<(), Error> {
    source.run(&[BOTH, LOCK, SOURCE].concat())
}

/// Returns a text that changes when the target crashes, or when its table is replaced. Puts back what
/// has gone, and removes the source's triggers if it has got them.
pub fn identify_target(target: &Database) -> Result<String, Error> {
    let identity = format!(
        "select concat_ws(' ', id, 'documents'::regclass::oid) from document_relay.identity
         where to_regclass('document_relay.fences') is not null
             and to_regproc('document_relay.record_change') is null and {} is not null",
        pair::name_here(target.name)
    );
    if let Some(identity) = text_unless_missing(target, &identity)? {
        return Ok(identity);
    }
    target.run(&[BOTH, DOCUMENTS, TARGET].concat())?;
    log::warn!(
        "the target: made documents or the relays' tables again, as they were gone or changed"
    );
    text_unless_missing(target, &identity)?
        .ok_or_else(|| Error::of(Cause::Mismatch, target.name, "its table is not the paired one"))
}

pub fn warn_of_misplaced_tables(Databases { source, target }: &Databases) -> Result<(), Error> {
    let find = "select 'misplaced' where to_regclass('document_relay.documents') is not null";
    for database in [source, target] {
        if text_unless_missing(database, find)?.is_some() {
            log::warn!(
                "the {}: documents is in the schema document_relay, and would be dropped with it; \
                 move it with ALTER TABLE ... SET SCHEMA",
                database.name
            );
        }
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
fn are_the_same(source: &Database, target: &Database) -> Result<bool, Error> {
    let key = fastrand::i64(..);
    source.run(&format!("select pg_advisory_lock({key})"))?;
    let is_taken = target.with(async |client| {
        client.query_one("select not pg_try_advisory_xact_lock($1)", &[&key]).await?.try_get(0)
    });
    source.run(&format!("select pg_advisory_unlock({key})"))?;
    is_taken
}
