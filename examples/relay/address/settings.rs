//! libpq's settings for one database: those in its URL, and for the rest, the `PG*` variables.
//!
//! Whoever honours a setting takes it out. What is left at the end is refused, so none is ignored.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail};

use super::url;

/// Every setting of libpq 18, with its variable if it has one.
const KNOWN: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("client_encoding", Some("PGCLIENTENCODING")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssdelegation", Some("PGGSSDELEGATION")),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("gsslib", Some("PGGSSLIB")),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("krbsrvname", Some("PGKRBSRVNAME")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION")),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION")),
    ("oauth_client_id", None),
    ("oauth_client_secret", None),
    ("oauth_issuer", None),
    ("oauth_scope", None),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("replication", None),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("requiressl", Some("PGREQUIRESSL")),
    ("scram_client_key", None),
    ("scram_server_key", None),
    ("service", Some("PGSERVICE")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslcompression", Some("PGSSLCOMPRESSION")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslkeylogfile", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslpassword", None),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
    // These three are only variables. libpq passes them on to the server.
    ("PGDATESTYLE", Some("PGDATESTYLE")),
    ("PGGEQO", Some("PGGEQO")),
    ("PGTZ", Some("PGTZ")),
];

pub struct Settings(BTreeMap<&'static str, Setting>);

struct Setting {
    /// The option or the variable that the user has set. Messages give this, and never the value.
    origin: String,
    value: String,
}

/// A file that a setting names, or that is in its usual place.
pub struct Contents {
    /// For messages.
    pub origin: String,
    pub bytes: Vec<u8>,
    /// Others may use it. Root may let a group read it.
    pub is_exposed: bool,
}

impl Settings {
    pub fn read(url: &str) -> Result<Self> {
        let mut settings = BTreeMap::new();
        for (name, value) in url::parse(url)? {
            let Some(&(name, _)) = KNOWN.iter().find(|(known, _)| *known == name) else {
                // It may be the end of a password that has a space, an & or a ? in it.
                let is_word = name.chars().all(|it| it.is_ascii_alphabetic() || it == '_');
                if is_word && !url.contains("password") && !value.contains('@') {
                    bail!("unknown option `{name}`");
                }
                bail!("{}, and only known options", url::EXPECTED);
            };
            settings.insert(name, Setting { origin: format!("option `{name}`"), value });
        }
        for &(name, variable) in KNOWN {
            let Some(variable) = variable.filter(|_| !settings.contains_key(name)) else {
                continue;
            };
            match env::var(variable) {
                Ok(value) if !value.is_empty() => {
                    settings.insert(name, Setting { origin: variable.to_owned(), value });
                }
                Err(VarError::NotUnicode(_)) => bail!("{variable} is not UTF-8"),
                _ => {}
            }
        }
        Ok(Self(settings))
    }

    /// An empty value stands for the default.
    fn take(&mut self, name: &str) -> Option<Setting> {
        self.0.remove(name).filter(|setting| !setting.value.is_empty())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_some_and(|setting| setting.value == value)
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.take(name).map(|setting| setting.value)
    }

    pub fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.take(name).map(|setting| setting.parse(&setting.value)).transpose()
    }

    /// Values with commas between them, any of which may be empty.
    pub fn list<T: FromStr>(&mut self, name: &str) -> Result<Vec<Option<T>>> {
        let Some(setting) = self.take(name) else {
            return Ok(Vec::new());
        };
        let parse = |item: &str| (!item.trim().is_empty()).then(|| setting.parse(item)).transpose();
        setting.value.split(',').map(parse).collect()
    }

    /// Here an empty value is an error, since `sslmode=$UNSET` must not mean a weaker mode.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(Setting { origin, value }) = self.0.remove(name) else {
            return Ok(None);
        };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value.trim())) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                bail!("{origin} must be one of: {}", words.join(", "))
            }
        }
    }

    /// Accepts only values that ask for what this program does anyway.
    pub fn only(&mut self, name: &str, words: &[&str]) -> Result<()> {
        let choices: Vec<_> = words.iter().map(|word| (*word, ())).collect();
        self.choice(name, &choices).map(drop)
    }

    /// Reads the file that is named, which must exist, or else the `usual` one, which need not.
    pub fn file(&mut self, name: &str, usual: Option<PathBuf>) -> Result<Option<Contents>> {
        let (path, origin) = match (self.take(name), usual.filter(|path| path.exists())) {
            (Some(named), _) => (named.value.into(), format!("the file of {}", named.origin)),
            (None, Some(path)) => (path.clone(), path.display().to_string()),
            (None, None) => return Ok(None),
        };
        let read = || io::Result::Ok((fs::read(&path)?, is_exposed(&fs::metadata(&path)?)));
        let (bytes, is_exposed) = read().with_context(|| format!("cannot read {origin}"))?;
        Ok(Some(Contents { origin, bytes, is_exposed }))
    }

    /// For settings that others make pointless, as `sslmode=disable` does a certificate.
    pub fn discard(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.contains(name));
    }

    pub fn refuse(&mut self, name: &str) -> Result<()> {
        self.take(name).map_or(Ok(()), |setting| bail!("{} is not supported", setting.origin))
    }

    /// Refuses what nobody has taken.
    pub fn finish(mut self) -> Result<()> {
        KNOWN.iter().try_for_each(|(name, _)| self.refuse(name))
    }
}

impl Setting {
    fn parse<T: FromStr>(&self, text: &str) -> Result<T> {
        text.trim().parse().map_err(|_| anyhow!("invalid value for {}", self.origin))
    }
}

/// Where libpq looks for a file that no setting names: under the home folder, or on Windows in its
/// own folder.
pub fn usual_place(on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        Some(PathBuf::from(env::var_os("APPDATA")?).join("postgresql").join(on_windows))
    } else {
        Some(env::home_dir()?.join(on_unix))
    }
}

#[cfg(unix)]
fn is_exposed(file: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0
}

#[cfg(not(unix))]
fn is_exposed(_: &fs::Metadata) -> bool {
    false
}
