//! The process's logger. It formats every record in full, and hands it to the scene of its thread.

use std::sync::Once;
use std::thread;

use log::kv::{self, VisitSource};
use log::{LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::scene::{Scene, Site};

static SCENES: Mutex<Vec<Scene>> = Mutex::new(Vec::new());

pub fn listen(scene: &Scene) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Logger).expect("there is no other logger");
        log::set_max_level(LevelFilter::Trace);
    });
    SCENES.lock().push(scene.clone());
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let mut line = Line(record.args().to_string());
        record.key_values().visit(&mut line).expect("a line takes any value");

        let thread = thread::current();
        let owner = thread.name().and_then(|name| name.split('-').next());
        let scene = SCENES.lock().iter().rfind(|scene| Some(scene.name()) == owner).cloned();
        if let Some(scene) = scene {
            scene.note_log(line.0);
            scene.pass(Site::Logger);
        }
    }

    fn flush(&self) {}
}

struct Line(String);

impl<'a> VisitSource<'a> for Line {
    fn visit_pair(&mut self, key: kv::Key<'a>, value: kv::Value<'a>) -> Result<(), kv::Error> {
        self.0 += &format!(" {key}={value}");
        Ok(())
    }
}
