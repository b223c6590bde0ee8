//! Decides whether two databases belong together. A relay deletes every row that only the target
//! has, so it copies only while both say that they do.
//!
//! Each keeps a record of the pair's name, its own side, and its own database and table. The name is
//! made of the source's database and table, and the target's database.

mod survey;

use crate::database::{Database, Databases};
use crate::error::{Cause, Error};
use survey::{MANY, Survey, count};

pub use survey::name_here;

const WAY_ON: &str = "check --from and --to, or start a relay with --overwrite-target to make the \
                      target a copy of this source";

/// Two databases as they were just now, of which neither is on the wrong side.
pub struct Pair<'a> {
    databases: &'a Databases,
    source: Survey,
    target: Survey,
    source_table: u32,
    pub name: String,
}

impl<'a> Pair<'a> {
    /// Refuses what no flag allows.
    pub fn survey(databases: &'a Databases) -> Result<Self, Error> {
        // The target is asked first, so a relay that is cut off from it alone loses its leases too.
        let (target, source) = (Survey::of(&databases.target)?, Survey::of(&databases.source)?);
        let source_table = source.table.unwrap_or_default();
        let name = format!("{} {source_table} to {}", source.database, target.database);
        let pair = Self { databases, source, target, source_table, name };

        let Self { source, target, .. } = &pair;
        let wrong_side = |database: &Database, side| {
            let why = format!(
                "it is the {side} of a pair, or a copy of one; check whether --from and --to are \
                 swapped. To change its side, first run `drop schema document_relay cascade` in it"
            );
            Err(refusal(database, &why))
        };
        if target.is_on_side("source") || target.is_old_source && !pair.is_old() {
            return wrong_side(&databases.target, "source");
        }
        if source.is_on_side("target") || source.is_old_target && !source.is_old_source {
            return wrong_side(&databases.source, "target");
        }
        if source.table.is_none() {
            let why = survey::describe_missing_table(&databases.source)?;
            return Err(refusal(&databases.source, &why));
        }
        Ok(pair)
    }

    /// Fails unless both records are there, and right.
    pub fn check(&self) -> Result<(), Error> {
        self.check_records()?;
        let Databases { source, target } = self.databases;
        match (&self.source.record, &self.target.record) {
            (None, _) => Err(mismatch(source, "it is not paired with this target")),
            (_, None) => Err(mismatch(target, "it is not paired with this source")),
            _ => Ok(()),
        }
    }

    /// Whether both records are there, and right.
    pub fn is_recorded(&self) -> Result<bool, Error> {
        match self.check() {
            Err(error) if error.cause == Cause::Mismatch => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// Fails if making the two a pair could cost rows, or would break up another pair.
    pub fn check_new(&self) -> Result<(), Error> {
        self.check_records()?;
        let rows = self.target_rows()?;
        if rows == 0 || self.may_adopt(rows)? {
            return Ok(());
        }
        let at_least = if rows == MANY { "at least " } else { "" };
        let why = format!("it has {at_least}{rows} row(s), and is not paired with this source");
        Err(mismatch(&self.databases.target, &why))
    }

    /// SQL that writes the source's record.
    pub fn record_in_source(&self) -> String {
        self.record("source", &self.source, &self.source_table.to_string())
    }

    /// SQL that writes the target's record, once its table is there.
    pub fn record_in_target(&self) -> String {
        self.record("target", &self.target, "'documents'::regclass")
    }

    /// All values are made of numbers, and need no escaping.
    fn record(&self, side: &str, Survey { database, .. }: &Survey, table: &str) -> String {
        format!(
            "delete from document_relay.pair;
             insert into document_relay.pair values ('{}', '{side}', '{database}', {table});",
            self.name
        )
    }

    /// Fails if a record that is there speaks against this pair.
    fn check_records(&self) -> Result<(), Error> {
        let Databases { source, target } = self.databases;
        for (database, survey) in [(source, &self.source), (target, &self.target)] {
            if let Some(why) = self.how_it_has_changed(survey)? {
                return Err(mismatch(database, &why));
            }
        }
        let has_another = |it: &Survey| it.record.as_ref().is_some_and(|it| it.name != self.name);
        if has_another(&self.target) {
            return Err(mismatch(target, "it is paired with another source"));
        }
        if has_another(&self.source) {
            return Err(mismatch(source, "it is paired with another target"));
        }
        Ok(())
    }

    /// `None` unless the database or its table is another than its own record says.
    fn how_it_has_changed(&self, survey: &Survey) -> Result<Option<String>, Error> {
        let Some(record) = &survey.record else {
            return Ok(None);
        };
        Ok(if record.database != survey.database {
            Some("it is a copy of a paired database, or was restored".to_owned())
        } else if survey.table == Some(record.table) {
            None
        } else if let Some(name) = &record.table_name {
            Some(format!("the paired table is {name}, but the name documents does not lead to it"))
        } else if record.side == "target" && self.target_rows()? == 0 {
            // An empty table has nothing to lose, so it may take the place of the dropped one.
            None
        } else {
            Some("its table documents was replaced since it was paired".to_owned())
        })
    }

    fn target_rows(&self) -> Result<i64, Error> {
        self.target.table.map_or(Ok(0), |_| count(&self.databases.target, "documents"))
    }

    /// Whether relays that kept no record have used the two in this direction.
    fn is_old(&self) -> bool {
        let Self { source, target, .. } = self;
        let went_both_ways = source.is_old_target && target.is_old_source;
        target.is_old_target && (source.is_old_source && !went_both_ways || self.is_half_made())
    }

    /// The source's record is written first, and a relay can be stopped after that.
    fn is_half_made(&self) -> bool {
        self.source.record.as_ref().is_some_and(|record| record.name == self.name)
    }

    /// Those relays did not note which source a target had. So this one must account for at least
    /// half as many rows as the target has, with its own rows and its recorded changes. An empty copy
    /// of the real source does not.
    fn may_adopt(&self, target_rows: i64) -> Result<bool, Error> {
        if !self.is_old() || !self.source.has_triggers {
            return Ok(false);
        }
        let count = |rows| count(&self.databases.source, rows);
        Ok(self.is_half_made()
            || (count("documents")? + count("document_relay.changes")?) * 2 >= target_rows
            || count("document_relay.changes where id is null")? > 0)
    }
}

fn refusal(database: &Database, why: &str) -> Error {
    Error::of(Cause::Refusal, database.name, why)
}

fn mismatch(database: &Database, why: &str) -> Error {
    Error::of(Cause::Mismatch, database.name, &format!("{why}; {WAY_ON}"))
}
