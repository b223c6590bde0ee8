//! Lists, then watches, and turns a connection that comes and goes into one stream of changes.

use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender};
use requeue::Backoff;

use crate::api::{Api, ConfigMap, Error, Event};

pub enum Change {
    /// These are all there are. Any other has been deleted.
    Listed(Vec<ConfigMap>),
    Updated(ConfigMap),
    Deleted(ConfigMap),
}

/// Follows the cluster until the receiver is dropped.
///
/// Nothing can interrupt a blocked read, so this has a thread that nobody waits for. It touches
/// neither the queue nor the disk, and the program may end at any point of it.
pub fn start(api: Api) -> io::Result<Receiver<Change>> {
    let (changes, receiver) = crossbeam_channel::bounded(0);
    let reflector = Reflector { api, changes, version: None, fruitless_rounds: 0 };
    let thread = thread::Builder::new().name("reflector".to_owned());
    thread.spawn(|| reflector.run())?;
    Ok(receiver)
}

struct Reflector {
    api: Api,
    changes: Sender<Change>,
    /// Every change up to this version has been sent. Without one, the next round lists.
    version: Option<String>,
    /// Rounds that have ended since the last event.
    fruitless_rounds: u32,
}

/// Why a round ended, other than by the watch's time running out.
enum Interruption {
    Api(Error),
    NobodyListens,
}

impl<E: Into<Error>> From<E> for Interruption {
    fn from(error: E) -> Self {
        Self::Api(error.into())
    }
}

impl Reflector {
    fn run(mut self) {
        let pause = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
        let pause = pause.jitter(0.2);
        let mut reconnecting = false;
        loop {
            let round = self.round(reconnecting);
            reconnecting = round.is_err();
            match round {
                Ok(()) => {}
                Err(Interruption::NobodyListens) => return,
                Err(Interruption::Api(error)) if error.is_version_lost() => {
                    log::info!("listing again: {error}");
                    self.version = None;
                }
                Err(Interruption::Api(error)) => log::warn!("trying again: {error}"),
            }
            thread::sleep(pause.delay(self.fruitless_rounds));
            self.fruitless_rounds = self.fruitless_rounds.saturating_add(1);
        }
    }

    fn round(&mut self, reconnecting: bool) -> Result<(), Interruption> {
        let version = match self.version.clone() {
            Some(version) if reconnecting => self.api.confirm(&version).map(|()| version)?,
            Some(version) => version,
            None => self.list()?,
        };
        for event in self.api.watch(&version)? {
            self.forward(event?)?;
            self.fruitless_rounds = 0;
        }
        Ok(())
    }

    fn list(&mut self) -> Result<String, Interruption> {
        let list = self.api.list()?;
        log::info!("listed {} ConfigMaps", list.items.len());
        self.send(Change::Listed(list.items))?;
        Ok(self.version.insert(list.metadata.resource_version).clone())
    }

    fn forward(&mut self, event: Event) -> Result<(), Interruption> {
        let (configmap, change): (_, fn(_) -> _) = match event {
            Event::Added(configmap) | Event::Modified(configmap) => (configmap, Change::Updated),
            Event::Deleted(configmap) => (configmap, Change::Deleted),
            // Nothing changed, but a watch that resumes from here is less likely to be too old.
            Event::Bookmark { metadata } => {
                self.version = Some(metadata.resource_version);
                return Ok(());
            }
            Event::Error(status) => return Err(status.into()),
        };
        self.version = Some(configmap.metadata.resource_version.clone());
        self.send(change(configmap))
    }

    fn send(&self, change: Change) -> Result<(), Interruption> {
        let sent = self.changes.send(change);
        sent.map_err(|_| Interruption::NobodyListens)
    }
}
