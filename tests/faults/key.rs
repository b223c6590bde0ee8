//! A key that counts its copies, and runs a test's code from inside its trait methods.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::scene::{Scene, Site};

pub struct Key {
    pub id: u32,
    scene: Scene,
}

impl Key {
    pub fn new(id: u32, scene: &Scene) -> Self {
        scene.count_made();
        Self { id, scene: scene.clone() }
    }

    pub fn group(&self) -> u32 {
        self.scene.pass(Site::FairBy);
        self.id % 2
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.scene.pass(Site::Hash);
        // Collisions make the queue compare different keys too.
        (self.id / 2).hash(hasher);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.scene.pass(Site::Eq);
        self.id == other.id
    }
}

impl Eq for Key {}

impl Clone for Key {
    fn clone(&self) -> Self {
        self.scene.pass(Site::Clone);
        Self::new(self.id, &self.scene)
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.scene.count_dropped();
        self.scene.pass(Site::Drop);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scene.pass(Site::Debug);
        write!(formatter, "key {}", self.id)
    }
}
