//! A key's group, from the user's function to the state machine, which knows no type of group.

use std::hash::Hash;
use std::time::Duration;

use super::add::{Accepted, add_labelled};
use super::error::AddError;
use super::shared::{Shared, hash_with};
use crate::state::{Label, LabelValue, Request, StoredLabel};
use crate::util::contain::Contained;

/// A `fair_by` function, with the type of its result erased. All its methods call user code.
pub(super) trait Labeller<K>: Send + Sync {
    /// The whole of an add, which locks and may block. It is here because only a labeller knows the
    /// label's type, and so can keep it on the stack.
    fn add(
        &self,
        shared: &Shared<K>,
        key: (K, u32),
        request: &Request,
        wait_for_room: Option<Duration>,
    ) -> Result<Accepted, AddError<K>>;
    fn new_list(&self) -> Box<dyn LabelList<K> + '_>;
}

/// The labels of many keys, made before the lock is taken.
pub(super) trait LabelList<K> {
    fn push(&mut self, key: &K);
    fn get(&mut self, index: usize) -> Label<'_>;
    fn clear(&mut self);
}

pub(super) struct FairBy<F> {
    pub group_of: F,
    pub hasher: ahash::RandomState,
}

impl<K, G, F> Labeller<K> for FairBy<F>
where
    K: Eq,
    G: Hash + Eq + Send + Sync + 'static,
    F: Fn(&K) -> G + Send + Sync,
{
    fn add(
        &self,
        shared: &Shared<K>,
        key: (K, u32),
        request: &Request,
        wait_for_room: Option<Duration>,
    ) -> Result<Accepted, AddError<K>> {
        let mut label = Hashed::new((self.group_of)(&key.0), &self.hasher);
        add_labelled(shared, key, Some(label.label()), request, wait_for_room)
    }

    fn new_list(&self) -> Box<dyn LabelList<K> + '_> {
        Box::new((self, Vec::new()))
    }
}

impl<K, G, F> LabelList<K> for (&FairBy<F>, Vec<Hashed<G>>)
where
    G: Hash + Eq + Send + Sync + 'static,
    F: Fn(&K) -> G,
{
    fn push(&mut self, key: &K) {
        self.1.push(Hashed::new((self.0.group_of)(key), &self.0.hasher));
    }

    fn get(&mut self, index: usize) -> Label<'_> {
        self.1[index].label()
    }

    fn clear(&mut self) {
        self.1.clear();
    }
}

/// A group's value, hashed outside the lock.
pub(super) struct Hashed<G> {
    hash: u32,
    value: Contained<G>,
}

impl<G: Hash + Eq + Send + Sync + 'static> Hashed<G> {
    pub fn new(value: G, hasher: &ahash::RandomState) -> Self {
        let value = Contained::new(value);
        Self { hash: hash_with(hasher, &*value), value }
    }

    pub fn label(&mut self) -> Label<'_> {
        Label { hash: self.hash, value: &mut self.value }
    }
}

impl<G: Eq + Send + Sync + 'static> LabelValue for Contained<G> {
    fn matches(&self, stored: &StoredLabel) -> bool {
        value_of::<G>(stored) == &**self
    }

    fn store(&mut self) -> StoredLabel {
        Box::new(self.take())
    }
}

pub(super) fn value_of<G: 'static>(stored: &StoredLabel) -> &G {
    stored.downcast_ref::<Contained<G>>().expect("a queue has one type of group")
}
