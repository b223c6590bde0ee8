//! The command line. No error here repeats an argument, since it may hold a password.

use std::env;
use std::error::Error;

use anyhow::{anyhow, ensure};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, value_parser};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

const URL_FORM: &str = "postgres://USER:PASSWORD@HOST:PORT/DATABASE";

/// Keep the table `documents` of one PostgreSQL database in step in another. Start as many relays
/// as you like: they share the work.
#[derive(Parser)]
pub struct Args {
    /// The source, as postgres://USER:PASSWORD@HOST:PORT/DATABASE; PGPASSWORD can give the password
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// The target. Rows that the source does not have are deleted from it
    #[arg(long, value_name = "URL")]
    pub to: String,
    /// How long a relay may be silent before others take its shards
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u16).range(1..=3600))]
    pub lease: u16,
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

/// Reads the URL that was given for `flag`.
pub fn parse_url(flag: &str, url: &str) -> anyhow::Result<Config> {
    let url = url.trim();
    let bad = |why: &str| anyhow!("{flag} is not a usable URL: {why}");
    let mut config: Config = url.parse().map_err(|error: tokio_postgres::Error| {
        // This cause names only a known option. The others quote the URL.
        let cause = error.source().map(ToString::to_string);
        let cause = cause.filter(|cause| cause.starts_with("invalid value for option"));
        bad(&cause.unwrap_or_else(|| format!("expected {URL_FORM}, and only known options")))
    })?;

    // After these two slips, a part of the password is taken for a name, which servers print.
    let has_stray_at = url.starts_with("postgres") && url.matches('@').count() > 1;
    ensure!(!has_stray_at, bad("write an @ in a name or password as %40"));
    let mut names = config.get_user().into_iter().chain(config.get_dbname());
    ensure!(!names.any(|name| name.contains('=')), bad("an option is in the place of a name"));

    let has_host = !config.get_hosts().is_empty() || !config.get_hostaddrs().is_empty();
    ensure!(has_host, bad(&format!("it names no host; expected {URL_FORM}")));
    ensure!(config.get_ssl_mode() != SslMode::Require, bad("this program has no TLS"));
    if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
        config.password(password);
    }
    Ok(config)
}
