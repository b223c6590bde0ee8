//! Keeps FILE equal to the manifest during a watch, and writes only when they differ.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::hash::Stamp;
use super::manifest::Manifest;
use super::output::{check_nothing_is_lost, replace};
use super::terminal::say;

/// The least time between two writes. Each one writes the whole manifest.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Saver<'a> {
    file: &'a Path,
    /// The manifest's version and FILE's stamp when the two were last equal.
    equal_at: Option<(u64, Stamp)>,
    next_write: Instant,
    failing: bool,
    /// Whether FILE has been true in this run. If DIR is empty after that, its files were deleted.
    was_equal: bool,
}

impl<'a> Saver<'a> {
    pub fn new(file: &'a Path) -> Self {
        Self { file, equal_at: None, next_write: Instant::now(), failing: false, was_equal: false }
    }

    /// To be called often. It reports a failed write once, and tries again in later calls.
    pub fn poll(&mut self, manifest: &Manifest) -> Result<()> {
        // Read before the text, so that the next call sees a change that is made meanwhile.
        let version = manifest.version();
        let is_equal = self.stamp().is_some_and(|stamp| self.equal_at == Some((version, stamp)));
        if Instant::now() < self.next_write || is_equal {
            return Ok(());
        }
        let Some(text) = manifest.text() else { return Ok(()) };
        self.check(&text)?;
        let saved = self.write(&text);
        match &saved {
            Err(error) if !self.failing => say(format_args!("{error}; still trying")),
            Ok(()) if self.failing => say(format_args!("{:?} is up to date again", self.file)),
            _ => {}
        }
        self.failing = saved.is_err();
        self.equal_at = saved.ok().and(self.stamp()).map(|stamp| (version, stamp));
        self.was_equal |= !self.failing;
        Ok(())
    }

    pub fn save(&mut self, text: &[u8]) -> Result<()> {
        self.check(text)?;
        self.write(text)
    }

    fn check(&self, text: &[u8]) -> Result<()> {
        if self.was_equal { Ok(()) } else { check_nothing_is_lost(self.file, text) }
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        if fs::read(self.file).is_ok_and(|old| old == text) {
            return Ok(());
        }
        let replaced = replace(self.file, text);
        self.next_write = Instant::now() + PAUSE;
        replaced
    }

    fn stamp(&self) -> Option<Stamp> {
        Some(Stamp::of(&rustix::fs::stat(self.file).ok()?))
    }
}
