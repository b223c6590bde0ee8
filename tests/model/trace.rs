//! Prints the steps of a sequence that fails.

use std::fmt::Debug;

/// It is off where proptest prints the steps, and where they are too many to read.
#[derive(Default)]
pub struct Trace(Option<Vec<String>>);

impl Trace {
    pub fn on() -> Self {
        Self(Some(Vec::new()))
    }

    pub fn note(&mut self, step: impl Debug) {
        self.0.iter_mut().for_each(|lines| lines.push(format!("{step:?}")));
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if let Some(lines) = self.0.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("{}", lines.join("\n"));
        }
    }
}
