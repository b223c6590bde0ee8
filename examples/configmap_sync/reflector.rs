//! Lists, then watches, and turns a connection that comes and goes into one stream of changes.

use std::convert::Infallible;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender};

use crate::api::{Api, ConfigMap, Error, Event};

pub enum Change {
    /// These are all there are. Any other has been deleted.
    Listed(Vec<ConfigMap>),
    Updated(ConfigMap),
    Deleted(ConfigMap),
}

/// Follows the cluster for as long as the program runs. `backoff` gives the wait before the next
/// request, from the number of waits since the server last worked.
///
/// Nothing can interrupt a blocked read, so this has a thread that nobody waits for. It touches
/// neither the queue nor the disk, and the program may end at any point of it.
pub fn start(
    api: Api,
    backoff: impl Fn(u32) -> Duration + Send + 'static,
) -> io::Result<Receiver<Change>> {
    let (changes, receiver) = crossbeam_channel::bounded(0);
    let pauses = Pauses { backoff: Box::new(backoff), waits: 0 };
    let mut reflector = Reflector { api, changes, pauses };
    thread::Builder::new().name("reflector".to_owned()).spawn(move || {
        loop {
            // Any failure but a 429 leads to a new list, since the database may have been replaced.
            // The new one can have the same version for other contents, and a watch cannot tell.
            let Err(error) = reflector.list_and_watch();
            let level = if error.is_gone() { log::Level::Info } else { log::Level::Warn };
            log::log!(level, "listing again: {error}");
            reflector.pauses.wait(error.retry_after());
        }
    })?;
    Ok(receiver)
}

struct Reflector {
    api: Api,
    changes: Sender<Change>,
    pauses: Pauses,
}

impl Reflector {
    fn list_and_watch(&mut self) -> Result<Infallible, Error> {
        let list = self.api.list(|error| self.pauses.throttled(error))?;
        log::info!("listed {} ConfigMaps", list.items.len());
        self.send(Change::Listed(list.items));
        let mut version = list.metadata.resource_version;
        loop {
            match self.watch(&mut version) {
                // The server ended the watch in good order, so the next one goes on from there.
                Ok(()) => self.pauses.wait(Duration::ZERO),
                // A list would only add to the load of a server that is too busy.
                Err(error) if error.is_throttled() => self.pauses.throttled(&error),
                Err(error) => return Err(error),
            }
        }
    }

    /// Follows one watch to its end, and keeps `version` at the last event.
    fn watch(&mut self, version: &mut String) -> Result<(), Error> {
        for event in self.api.watch(version)? {
            *version = self.forward(event?)?;
            self.pauses.waits = 0;
        }
        Ok(())
    }

    /// Returns the version that the event brings the watch to.
    fn forward(&self, event: Event) -> Result<String, Error> {
        let (configmap, change): (_, fn(_) -> _) = match event {
            Event::Added(configmap) | Event::Modified(configmap) => (configmap, Change::Updated),
            Event::Deleted(configmap) => (configmap, Change::Deleted),
            // Nothing changed, but a watch that resumes from here is less likely to be too old.
            Event::Bookmark { metadata } => return Ok(metadata.resource_version),
            Event::Error(status) => return Err(status.into()),
        };
        let version = configmap.metadata.resource_version.clone();
        self.send(change(configmap));
        Ok(version)
    }

    fn send(&self, change: Change) {
        // This fails only while the program is ending.
        let _ = self.changes.send(change);
    }
}

/// The waits between requests.
struct Pauses {
    backoff: Box<dyn Fn(u32) -> Duration + Send>,
    /// Since the last event.
    waits: u32,
}

impl Pauses {
    fn throttled(&mut self, error: &Error) {
        log::warn!("waiting, and then asking again: {error}");
        self.wait(error.retry_after());
    }

    fn wait(&mut self, at_least: Duration) {
        thread::sleep((self.backoff)(self.waits).max(at_least));
        self.waits = self.waits.saturating_add(1);
    }
}
