//! The process's logger. It formats every record in full, and hands it to the scene of its queue.

use std::sync::Once;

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
        let values = record.key_values();
        values.visit(&mut line).expect("a line takes any value");

        let queue = values.get("queue".into()).map(|name| name.to_string());
        let is_its = |scene: &&Scene| Some(scene.name()) == queue.as_deref();
        let scene = SCENES.lock().iter().rfind(is_its).cloned();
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
