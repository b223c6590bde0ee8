//! What one database says about its pair. Reading it changes nothing.

use tokio_postgres::Row;

use crate::database::Database;
use crate::error::Error;

/// Tells a database from every other, and from a copy that was restored from its dump. A standby
/// gives the same answer as its primary, so a pair outlives a failover.
const DATABASE: &str = "(
    select system_identifier || ' ' || oid from pg_control_system(), pg_database
    where datname = current_database())";

/// The most rows that are counted.
pub const MANY: i64 = 1_000_000;

/// SQL for the name of the pair in which this database, with the table that is now called
/// `documents`, is on `side`. It is null if there is none.
pub fn name_here(side: &str) -> String {
    format!(
        "(select name from document_relay.pair where side = '{side}'
              and database = {DATABASE} and documents = to_regclass('documents'))"
    )
}

pub struct Survey {
    pub database: String,
    /// The table that this role finds under the name `documents`.
    pub table: Option<u32>,
    pub has_triggers: bool,
    pub record: Option<Record>,
    /// Relays that kept no record have used it on this side. Both can be true.
    pub is_old_source: bool,
    pub is_old_target: bool,
}

/// The row of `document_relay.pair`.
pub struct Record {
    pub name: String,
    pub side: String,
    pub database: String,
    pub table: u32,
    /// What that table is called now, unless it was dropped.
    pub table_name: Option<String>,
}

impl Survey {
    pub fn of(database: &Database) -> Result<Self, Error> {
        let look = format!(
            "select {DATABASE}, to_regclass('documents')::oid,
                 exists (select from pg_trigger
                     where tgrelid = to_regclass('documents') and tgname = 'document_relay_rows'),
                 to_regclass('document_relay.pair') is not null,
                 to_regclass('document_relay.changes') is not null,
                 to_regclass('document_relay.fences') is not null"
        );
        let read = "
            select name, side, database, documents,
                (select format('%s.%I', relnamespace::regnamespace, relname)
                 from pg_class where oid = documents)
            from document_relay.pair";
        database.with(async |client| {
            let found = client.query_typed_one(&look, &[]).await?;
            let keeps_record: bool = found.try_get(3)?;
            let record = if keeps_record { client.query_typed_opt(read, &[]).await? } else { None };
            Ok(Self {
                database: found.try_get(0)?,
                table: found.try_get(1)?,
                has_triggers: found.try_get(2)?,
                record: record.as_ref().map(Record::from_row).transpose()?,
                is_old_source: !keeps_record && found.try_get(4)?,
                is_old_target: !keeps_record && found.try_get(5)?,
            })
        })
    }

    pub fn is_on_side(&self, side: &str) -> bool {
        self.record.as_ref().is_some_and(|record| record.side == side)
    }
}

impl Record {
    fn from_row(row: &Row) -> Result<Self, tokio_postgres::Error> {
        Ok(Self {
            name: row.try_get(0)?,
            side: row.try_get(1)?,
            database: row.try_get(2)?,
            table: row.try_get(3)?,
            table_name: row.try_get(4)?,
        })
    }
}

/// Counts up to [`MANY`] of `rows`, which is a table, and may have a condition.
pub fn count(database: &Database, rows: &str) -> Result<i64, Error> {
    let count = format!("select count(*) from (select from {rows} limit {MANY}) as some_rows");
    database.with(async |client| client.query_typed_one(&count, &[]).await?.try_get(0))
}

/// Says where else the source's table may be.
pub fn describe_missing_table(source: &Database) -> Result<String, Error> {
    let describe = r#"
        select format('relation "documents" does not exist in the database "%s"; %s',
            current_database(),
            coalesce(
                string_agg(format('%s.documents', relnamespace::regnamespace), ', ')
                    || ' is outside this role''s search_path, or in a schema that it may not use',
                'check --from, and whether the table was renamed'))
        from pg_class where relname = 'documents' and relkind in ('r', 'p')"#;
    source.with(async |client| client.query_typed_one(describe, &[]).await?.try_get(0))
}
