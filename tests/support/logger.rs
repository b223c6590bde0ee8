//! A logger that keeps what it is given.

use std::collections::BTreeMap;
use std::sync::Once;

use log::kv::{self, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::{Mutex, RwLock};

use crate::watchdog::{Watchdog, until};

#[derive(Debug)]
pub struct Line {
    pub level: Level,
    pub target: String,
    pub message: String,
    pub values: BTreeMap<String, String>,
}

impl VisitSource<'_> for Line {
    fn visit_pair(&mut self, name: kv::Key, value: kv::Value) -> Result<(), kv::Error> {
        self.values.insert(name.to_string(), value.to_string());
        Ok(())
    }
}

struct Logger(Mutex<Vec<Line>>);

static LOGGER: Logger = Logger(Mutex::new(Vec::new()));

/// While this is locked for writing, the logger blocks.
static OUTPUT: RwLock<()> = RwLock::new(());

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let mut line = Line {
            level: record.level(),
            target: record.target().to_owned(),
            message: record.args().to_string(),
            values: BTreeMap::new(),
        };
        record.key_values().visit(&mut line).unwrap();
        self.0.lock().push(line);
        drop(OUTPUT.read());
    }

    fn flush(&self) {}
}

/// Everything that is logged while `work` runs and its result is dropped.
pub fn capture<T>(work: impl FnOnce() -> T) -> Vec<Line> {
    capture_at(LevelFilter::Trace, work)
}

/// Like `capture`, down to `level`. A process has one logger, so callers take turns.
pub fn capture_at<T>(level: LevelFilter, work: impl FnOnce() -> T) -> Vec<Line> {
    static INSTALL: Once = Once::new();
    static TURN: Mutex<()> = Mutex::new(());

    INSTALL.call_once(|| log::set_logger(&LOGGER).unwrap());
    let _turn = TURN.lock();
    let _watchdog = Watchdog::start();
    log::set_max_level(level);
    LOGGER.0.lock().clear();
    drop(work());
    std::mem::take(&mut LOGGER.0.lock())
}

/// Inside `capture`, waits for another thread to log `words`.
pub fn until_logged(words: &str) {
    until(|| LOGGER.0.lock().iter().any(|line| line.message.contains(words)));
}

/// Inside `capture`, makes the logger block after each line, like a full pipe, until the result drops.
pub fn block() -> impl Sized {
    OUTPUT.write()
}
