//! The routine that keeps the cache, and adds the key of whatever changed.

use std::collections::HashMap;
use std::sync::Arc;

use crossbeam_channel::select_biased;
use parking_lot::RwLock;
use requeue::{AddError, AddOptions, BoxError, ObjectKey, Queue, StopToken};

use crate::api::{Api, ConfigMap};
use crate::reflector::{self, Change};

/// The cluster's ConfigMaps, as last heard of. It holds nothing until the first list is complete.
#[derive(Default)]
pub struct Cache(RwLock<Option<HashMap<ObjectKey, Arc<ConfigMap>>>>);

impl Cache {
    pub fn is_filled(&self) -> bool {
        self.0.read().is_some()
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<ConfigMap>> {
        self.0.read().as_ref()?.get(key).cloned()
    }

    fn apply(&self, change: Change, queue: &Queue<ObjectKey>) -> Result<(), AddError<ObjectKey>> {
        // Held until the keys are added, so a worker that takes one finds the change made.
        let mut cache = self.0.write();
        let cache = cache.get_or_insert_default();
        match change {
            Change::Listed(configmaps) => {
                let listed = configmaps.into_iter().filter_map(entry).collect();
                let before = std::mem::replace(cache, listed);
                // The old keys too: those that the list lacks were deleted unseen.
                for key in cache.keys().cloned().chain(before.into_keys()) {
                    queue.add_with(key, backlog())?;
                }
            }
            Change::Updated(configmap) => {
                if let Some((key, configmap)) = entry(configmap) {
                    cache.insert(key.clone(), configmap);
                    queue.add(key)?;
                }
            }
            Change::Deleted(configmap) => {
                if let Some((key, _)) = entry(configmap) {
                    cache.remove(&key);
                    queue.add(key)?;
                }
            }
        }
        Ok(())
    }
}

fn entry(configmap: ConfigMap) -> Option<(ObjectKey, Arc<ConfigMap>)> {
    let (namespace, name) = (&configmap.metadata.namespace, &configmap.metadata.name);
    let key = ObjectKey::new(Some(namespace), name)
        .inspect_err(|error| log::error!("refusing {name:?} in {namespace:?}: {error}"))
        .ok()?;
    Some((key, Arc::new(configmap)))
}

/// For keys that are most likely in step already. A live change overtakes them.
pub fn backlog() -> AddOptions {
    AddOptions::new().priority(-1)
}

pub fn run(
    api: Api,
    cache: &Cache,
    queue: &Queue<ObjectKey>,
    stopping: &StopToken,
) -> Result<(), BoxError> {
    let changes = reflector::start(api)?;
    loop {
        select_biased! {
            recv(stopping.receiver()) -> _ => return Ok(()),
            recv(changes) -> change => cache.apply(change?, queue)?,
        }
    }
}
