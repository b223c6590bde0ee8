//! The command line. No error here repeats an argument, since it may hold a password.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, value_parser};

/// Keep the table `documents` of one PostgreSQL database in step in another. Start as many relays
/// as you like: they share the work.
#[derive(Parser)]
pub struct Args {
    /// The source, as postgres://USER:PASSWORD@HOST:PORT/DATABASE; options and PG* variables are as for psql
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// The target. Rows that the source does not have are deleted from it
    #[arg(long, value_name = "URL")]
    pub to: String,
    /// Pair the two databases even if the target has rows, or either was restored or has another
    /// partner. The target's own rows are lost
    #[arg(long)]
    pub overwrite_target: bool,
    /// How long a relay may be silent before others take its shards
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u16).range(1..=3600))]
    pub lease: u16,
    /// The pause between two checks of every row, which repair changes that fire no trigger
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = value_parser!(u32).range(1..=604_800))]
    pub catch_up: u32,
    /// The most rows in one write
    #[arg(long, value_name = "ROWS", default_value_t = 500)]
    #[arg(value_parser = value_parser!(u16).range(1..=500))]
    pub batch: u16,
}

impl Args {
    /// Like `parse`, but a URL in the wrong place is not printed.
    pub fn parse_or_exit() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            let part = match error.kind() {
                ErrorKind::UnknownArgument => ContextKind::InvalidArg,
                _ => ContextKind::InvalidValue,
            };
            let is_harmless = |text: &str| {
                let is_flag = text.starts_with("--") && !text.contains([':', '=']);
                text.is_empty() || is_flag
            };
            if error.get(part).is_some_and(|text| !is_harmless(&text.to_string())) {
                error.insert(part, ContextValue::String("...".to_owned()));
            }
            error.exit()
        })
    }
}
