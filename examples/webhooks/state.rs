//! What outlives a run: the unfinished webhooks and the dead letters.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{self, Path};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use requeue::{AddError, AddOptions, KeyInfo, Queue};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::webhook::{self, Webhook};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    next_id: u64,
    /// The moment that the delays count from, so that they also pass while nothing runs.
    as_of: SystemTime,
    pub unfinished: Vec<Unfinished>,
    pub dead_letters: Vec<DeadLetter>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unfinished {
    webhook: Webhook,
    due_in: Duration,
    priority: i32,
    retries: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeadLetter {
    pub webhook: Webhook,
    pub reason: String,
}

impl State {
    /// Only a missing file is a fresh start: one that cannot be read may still hold webhooks.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        match fs::read(path) {
            Ok(json) => Self::parse(&json),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::empty()),
            Err(error) => Err(error.into()),
        }
        .with_context(|| format!("cannot load {path:?}, which is left as it is"))
    }

    fn empty() -> Self {
        Self {
            version: VERSION,
            next_id: 1,
            as_of: SystemTime::now(),
            unfinished: Vec::new(),
            dead_letters: Vec::new(),
        }
    }

    fn parse(json: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct AnyFormat {
            version: u64,
        }
        let AnyFormat { version } = serde_json::from_slice(json).context("it is damaged")?;
        ensure!(
            version == VERSION,
            "it has format version {version}, and this program reads version {VERSION}"
        );
        serde_json::from_slice(json).context("it is damaged")
    }

    /// Replaces the file in one step, so that a crash leaves the old state or the new.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let replace = || {
            let path = path::absolute(path)?;
            let folder = path.parent().context("it is not a file")?;
            fs::create_dir_all(folder)?;
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.as_file().sync_all()?;
            file.persist(&path).map_err(|failed| failed.error)?;
            anyhow::Ok(())
        };
        replace().with_context(|| format!("cannot save {path:?}"))
    }

    /// Takes on a new batch, whose ids follow those of the last one.
    pub fn begin_batch(&mut self) {
        for webhook in webhook::batch(self.next_id) {
            self.next_id = webhook.id.wrapping_add(1);
            self.unfinished.push(Unfinished {
                priority: webhook.priority(),
                due_in: Duration::ZERO,
                retries: 0,
                webhook,
            });
        }
    }

    /// Adds each unfinished webhook with its priority, its retries and the rest of its delay.
    pub fn restore(&self, queue: &Queue<Webhook>) -> Result<(), AddError<Webhook>> {
        let passed = self.as_of.elapsed().unwrap_or_default();
        for saved in &self.unfinished {
            let options = AddOptions::new()
                .after(saved.due_in.saturating_sub(passed))
                .priority(saved.priority)
                .retries(saved.retries);
            queue.add_with(saved.webhook.clone(), options)?;
        }
        Ok(())
    }

    /// Keeps what a pool's report lists as unfinished.
    pub fn set_unfinished(&mut self, keys: Vec<KeyInfo<Webhook>>) {
        let saved = keys.into_iter().map(|info| Unfinished {
            webhook: info.key,
            due_in: info.due_in,
            priority: info.priority,
            retries: info.retries,
        });
        self.unfinished = saved.collect();
        self.as_of = SystemTime::now();
    }
}
