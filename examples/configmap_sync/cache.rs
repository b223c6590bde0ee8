//! The cluster's ConfigMaps, as last heard of.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::api::ConfigMap;
use crate::reflector::Change;

/// By path, which is `namespace/name`. It is `None` until the first list is complete.
#[derive(Default)]
pub struct Cache(RwLock<Option<HashMap<String, Arc<ConfigMap>>>>);

impl Cache {
    pub fn is_filled(&self) -> bool {
        self.0.read().is_some()
    }

    pub fn get(&self, path: &str) -> Option<Arc<ConfigMap>> {
        self.0.read().as_ref()?.get(path).cloned()
    }

    /// Returns the paths whose files may now be out of step.
    pub fn apply(&self, change: Change) -> Vec<String> {
        let mut cache = self.0.write();
        let cache = cache.get_or_insert_default();
        match change {
            Change::Listed(configmaps) => {
                let listed = configmaps.into_iter().map(|listed| (listed.path(), Arc::new(listed)));
                let before = mem::replace(cache, listed.collect());
                // Those that the list lacks were deleted unseen.
                let deleted = before.into_keys().filter(|path| !cache.contains_key(path));
                cache.keys().cloned().chain(deleted).collect()
            }
            Change::Updated(configmap) => {
                let path = configmap.path();
                cache.insert(path.clone(), Arc::new(configmap));
                vec![path]
            }
            Change::Deleted(configmap) => {
                let path = configmap.path();
                cache.remove(&path);
                vec![path]
            }
        }
    }
}
