//! What can go wrong with a database, sorted by what to do about it.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The server is down, full, read-only or out of reach.
    Outage,
    /// Another transaction holds a lock.
    Lock,
    /// A password, a right, a database or a table is wrong or missing.
    Setup,
    /// One of the rows, which a constraint or a trigger refuses.
    Row,
}

/// One line, with no part of a URL in it.
#[derive(Debug, thiserror::Error)]
#[error("the {database}: {text}")]
pub struct Error {
    pub cause: Cause,
    database: &'static str,
    text: String,
}

impl Error {
    pub fn new(database: &'static str, error: &postgres::Error) -> Self {
        // The server's DETAIL is left out, since it quotes the row.
        let text = match (error.as_db_error(), error.source()) {
            (Some(answer), _) => answer.message().replace(char::is_control, " "),
            (None, Some(source)) => format!("{error}: {source}"),
            (None, None) => error.to_string(),
        };
        Self { cause: cause_of(error), database, text }
    }

    pub fn setup(database: &'static str, text: &str) -> Self {
        Self { cause: Cause::Setup, database, text: text.to_owned() }
    }
}

fn cause_of(error: &postgres::Error) -> Cause {
    let Some(state) = error.code() else {
        let is_io = error.source().is_some_and(|source| source.is::<io::Error>());
        return if is_io || error.is_closed() { Cause::Outage } else { Cause::Setup };
    };
    // The first two characters of an SQLSTATE are its class.
    match (state.code().get(..2).unwrap_or_default(), state.code()) {
        ("40", _) | (_, "55P03") => Cause::Lock,
        ("08" | "25" | "53" | "57" | "58", _) => Cause::Outage,
        ("0A" | "28" | "3D" | "3F" | "42" | "55", _) => Cause::Setup,
        // A trigger can raise a code of its own, so the codes for rows cannot be listed.
        _ => Cause::Row,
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
