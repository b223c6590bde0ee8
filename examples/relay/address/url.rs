//! Splits a connection string into its options, as libpq does.
//!
//! The parser of tokio-postgres cannot serve. It knows only some options and modes, fills in the port
//! before `PGPORT` can, and adds `?host=` to the hosts where libpq replaces them.
//!
//! No error here quotes the string, since any part of a mistyped one may be the password.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

pub const EXPECTED: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE";

/// Names and values, in order. Of two with one name, the later holds.
type Options = Vec<(String, String)>;

/// Reads a URL, or the form `host=a dbname='b c'`.
pub fn parse(text: &str) -> Result<Options> {
    let text = text.trim();
    ensure!(!text.is_empty(), "it is empty; {EXPECTED}");
    match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
        Some(rest) => parse_url(rest),
        None => parse_words(text),
    }
}

fn parse_url(text: &str) -> Result<Options> {
    let (login, rest) = match text.split_once('@') {
        Some((login, rest)) if !login.contains('/') => (login, rest),
        _ => ("", text),
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Otherwise a part of the password is taken for a name, which servers print.
    ensure!(!place.contains('@'), "in a name or password, write @ as %40 and / as %2F");
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let servers: Vec<_> = servers.split(',').map(split_port).collect::<Result<_>>()?;
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut options = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    options.retain(|(_, value)| !value.is_empty());
    for option in query.split('&').filter(|option| !option.is_empty()) {
        options.push(match option.split_once('=').context(EXPECTED)? {
            // As JDBC spells it.
            ("ssl", "true") => ("sslmode", "require"),
            option => option,
        });
    }
    options.into_iter().map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

fn split_port(server: &str) -> Result<(&str, &str)> {
    let Some(ipv6) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let parts = ipv6.split_once("]:").or_else(|| Some((ipv6.strip_suffix(']')?, "")));
    parts.context("write an IPv6 host as [ADDRESS] or [ADDRESS]:PORT")
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok();
    Ok(decoded.context("its % codes are not UTF-8; write a % as %25")?.into_owned())
}

fn parse_words(mut text: &str) -> Result<Options> {
    let mut options = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=').context(EXPECTED)?;
        let rest = rest.trim_start();
        let is_quoted = rest.starts_with('\'');
        let mut characters = rest[usize::from(is_quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if is_quoted => break,
                Some(space) if space.is_whitespace() && !is_quoted => break,
                Some(character) => value.push(character),
                None if is_quoted => bail!("a quote is not closed"),
                None => break,
            }
        }
        options.push((name.trim_end().to_owned(), value));
        text = characters.as_str().trim_start();
    }
    Ok(options)
}
