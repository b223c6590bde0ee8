//! Rules that were broken. They are noted for the audit, since the pool would catch a panic.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::ledger::Key;

/// Each rule, with the first key that broke it.
#[derive(Default)]
pub struct Broken(Mutex<BTreeMap<String, Key>>);

impl Broken {
    pub fn note_if(&self, is_broken: bool, key: Key, rule: &str) {
        if is_broken {
            self.0.lock().entry(rule.to_owned()).or_insert(key);
        }
    }

    pub fn assert_none(&self) {
        let broken = self.0.lock();
        assert!(broken.is_empty(), "{broken:?}");
    }
}
