//! What outlives a run: the unfinished webhooks and the dead letters, as JSON.

use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::webhook::{self, LONGEST_WAIT, Webhook};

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
    pub webhook: Webhook,
    pub due_in: Duration,
    pub priority: i32,
    pub retries: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeadLetter {
    pub webhook: Webhook,
    pub reason: String,
}

impl State {
    pub fn empty() -> Self {
        Self {
            version: VERSION,
            next_id: 1,
            as_of: SystemTime::now(),
            unfinished: Vec::new(),
            dead_letters: Vec::new(),
        }
    }

    /// Reads a saved state, and makes its delays count from now.
    pub fn parse(json: &str) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct AnyFormat {
            version: u64,
        }
        // Some editors begin a file with a byte order mark.
        let json = json.trim_start_matches('\u{feff}');
        let AnyFormat { version } = serde_json::from_str(json).context("it is damaged")?;
        ensure!(
            version == VERSION,
            "it has format version {version}, and this program reads version {VERSION}"
        );
        let mut state: Self = serde_json::from_str(json).context("it is damaged")?;
        let passed = state.as_of.elapsed().unwrap_or_default();
        for saved in &mut state.unfinished {
            saved.due_in = saved.due_in.min(LONGEST_WAIT).saturating_sub(passed);
        }
        state.as_of = SystemTime::now();
        Ok(state)
    }

    /// Takes on a new batch, whose ids follow those of the last one.
    pub fn begin_batch(&mut self) {
        for webhook in webhook::batch(self.next_id) {
            self.next_id = webhook.id.wrapping_add(1);
            let priority = webhook.priority();
            self.unfinished.push(Unfinished {
                webhook,
                due_in: Duration::ZERO,
                priority,
                retries: 0,
            });
        }
    }

    /// Replaces the unfinished webhooks. Their delays count from now.
    pub fn set_unfinished(&mut self, unfinished: Vec<Unfinished>) {
        (self.unfinished, self.as_of) = (unfinished, SystemTime::now());
    }
}
