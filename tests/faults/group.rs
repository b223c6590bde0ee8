//! A group that counts its copies, and runs a test's code from inside its trait methods.

use std::hash::{Hash, Hasher};

use requeue::{Groups, Queue, QueueBuilder};

use crate::key::Key;
use crate::scene::{Scene, Site};

pub struct Group {
    pub id: u32,
    scene: Scene,
    /// A handle that the group keeps alive.
    pub holds: Option<Queue<Key>>,
}

impl Group {
    pub fn new(id: u32, scene: &Scene) -> Self {
        scene.count_made();
        Self { id, scene: scene.clone(), holds: None }
    }
}

/// A queue in which a key's tens are its group.
pub fn grouped(scene: &Scene, builder: QueueBuilder<Key>) -> (Queue<Key>, Groups<Group, Key>) {
    let scene = scene.clone();
    let built = builder.build_grouped(move |key| Group::new(key.id / 10, &scene));
    built.expect("the settings are valid")
}

impl Hash for Group {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.scene.pass(Site::GroupHash);
        self.id.hash(hasher);
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.scene.pass(Site::GroupEq);
        self.id == other.id
    }
}

impl Eq for Group {}

impl Clone for Group {
    fn clone(&self) -> Self {
        self.scene.pass(Site::GroupClone);
        let mut clone = Self::new(self.id, &self.scene);
        clone.holds.clone_from(&self.holds);
        clone
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.scene.count_dropped();
        self.scene.pass(Site::GroupDrop);
    }
}
