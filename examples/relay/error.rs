//! What can go wrong with a database, sorted by what to do about it.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::{Duration, Instant};
use std::{io, iter};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The server is down, full, read-only or out of reach.
    Outage,
    /// The server allows no more connections.
    Crowded,
    /// Another transaction holds a lock.
    Lock,
    /// A password, a right, a database or a table is wrong or missing, or a rule says no.
    Refusal,
    /// The two databases are not a pair, and only `--overwrite-target` makes them one.
    Mismatch,
    /// One statement needed more time, memory or temporary space than the server allows.
    TooMuch,
    /// One of the rows, since the same work on no rows succeeds.
    Row,
    /// The shard's fence is no longer this lease's to use.
    Fence,
}

/// One line, with no part of a URL in it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the {database}: {text}")]
pub struct Error {
    pub cause: Cause,
    database: &'static str,
    pub text: String,
}

impl Error {
    pub fn new(database: &'static str, error: &tokio_postgres::Error) -> Self {
        // The server's DETAIL is left out, since it quotes the row.
        let text = match (error.as_db_error(), error.source()) {
            (Some(answer), _) => answer.message().replace(char::is_control, " "),
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        Self { cause: cause_of(error), database, text }
    }

    pub fn of(cause: Cause, database: &'static str, text: &str) -> Self {
        Self { cause, database, text: text.to_owned() }
    }

    pub fn is_about_a_row(&self) -> bool {
        self.cause == Cause::Row
    }

    /// Whether only a person can end it.
    pub fn is_a_mistake(&self) -> bool {
        matches!(self.cause, Cause::Refusal | Cause::Mismatch)
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }
}

fn cause_of(error: &tokio_postgres::Error) -> Cause {
    let Some(answer) = error.as_db_error() else {
        // An error of TLS can have one of the network under it.
        let mut sources = iter::successors(error.source(), |&source| source.source());
        let is_io = sources.any(|source| source.is::<io::Error>());
        return if is_io || error.is_closed() { Cause::Outage } else { Cause::Refusal };
    };
    // A trigger's RAISE can give any code, which then says nothing about the server.
    let is_raised = answer.routine() == Some("exec_stmt_raise");
    let code = answer.code().code();
    // The first two characters of an SQLSTATE are its class.
    match (code.get(..2).unwrap_or_default(), code) {
        ("40", _) | (_, "55P03") => Cause::Lock,
        _ if is_raised => Cause::Refusal,
        (_, "53300") => Cause::Crowded,
        (_, "53200" | "53400" | "57014") => Cause::TooMuch,
        ("08" | "25" | "53" | "57" | "58", _) => Cause::Outage,
        _ => Cause::Refusal,
    }
}

/// Logs a warning, unless the same one was logged in the last 10 s. Every shard meets an outage, and
/// meets it again at each try.
pub fn warn_sparingly(text: String) {
    static LOGGED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let mut logged = LOGGED.lock();
    logged.retain(|_, at| at.elapsed() < Duration::from_secs(10));
    logged.entry(text).or_insert_with_key(|text| {
        log::warn!("{text}");
        Instant::now()
    });
}
