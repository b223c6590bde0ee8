//! `~/.pgpass`, whose lines are `host:port:database:user:password`.

use anyhow::Result;

use super::settings::{Settings, usual_place};
use crate::error::warn_sparingly;

/// libpq's own socket folder, which the file calls `localhost`, is one of these.
const USUAL_SOCKETS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

#[derive(Default)]
pub struct PasswordFile(String);

impl PasswordFile {
    pub fn read(settings: &mut Settings) -> Result<Self> {
        Ok(match settings.file("passfile", usual_place(".pgpass", "pgpass.conf"))? {
            Some(file) if file.is_exposed => {
                warn_sparingly(format!("{} is not used until its mode is 600", file.origin));
                Self::default()
            }
            Some(file) => Self(String::from_utf8_lossy(&file.bytes).into_owned()),
            None => Self::default(),
        })
    }

    /// The password in the first line that matches.
    pub fn find(&self, host: &str, port: u16, database: &str, user: &str) -> Option<String> {
        let port = port.to_string();
        let alias = if USUAL_SOCKETS.contains(&host) { "localhost" } else { host };
        let wanted: [&[&str]; 4] = [&[host, alias], &[&port], &[database], &[user]];
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
            for names in wanted {
                let is_any = line.starts_with("*:");
                let (field, rest) = split_field(line);
                line = rest.filter(|_| is_any || names.contains(&field.as_str()))?;
            }
            Some(split_field(line).0)
        })
    }
}

/// The first field without its backslashes, and what follows its colon if it has one.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}
