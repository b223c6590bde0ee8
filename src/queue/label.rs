//! A key's group, from the user's function to the state machine, which knows no type of group.

use std::hash::Hash;

use crate::state::{Label, StoredLabel};
use crate::util::contain::Contained;

/// A `fair_by` function, with the type of its result erased. Its methods call user code.
pub(crate) trait Labeller<K>: Send + Sync {
    /// Gives the key back to `then`, with its label. So the label can stay on the stack.
    fn with_label(&self, key: K, then: &mut dyn FnMut(K, &mut (dyn Label + 'static)));
}

pub(super) struct FairBy<F> {
    pub group_of: F,
    pub hasher: ahash::RandomState,
}

impl<K, G, F> Labeller<K> for FairBy<F>
where
    G: Hash + Eq + Send + Sync + 'static,
    F: Fn(&K) -> G + Send + Sync,
{
    fn with_label(&self, key: K, then: &mut dyn FnMut(K, &mut (dyn Label + 'static))) {
        let mut label = Hashed::new((self.group_of)(&key), &self.hasher);
        then(key, &mut label);
    }
}

/// A group's value, hashed outside the lock.
pub(super) struct Hashed<G> {
    hash: u32,
    value: Contained<G>,
}

impl<G: Hash> Hashed<G> {
    pub fn new(value: G, hasher: &ahash::RandomState) -> Self {
        let value = Contained::new(value);
        Self { hash: hash_with(hasher, &*value), value }
    }
}

impl<G: Eq + Send + Sync + 'static> Label for Hashed<G> {
    fn hash(&self) -> u32 {
        self.hash
    }

    fn matches(&self, stored: &StoredLabel) -> bool {
        value_of::<G>(stored) == &*self.value
    }

    fn store(&mut self) -> StoredLabel {
        Box::new(self.value.take())
    }
}

pub(super) fn value_of<G: 'static>(stored: &StoredLabel) -> &G {
    stored.downcast_ref::<Contained<G>>().expect("a queue has one type of group")
}

/// The hash of a key or a group, as the state machine keeps it.
pub(super) fn hash_with<Q: Hash + ?Sized>(hasher: &ahash::RandomState, value: &Q) -> u32 {
    hasher.hash_one(value) as u32
}
