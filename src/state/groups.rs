//! The `fair_by` group of each key.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;

use hashbrown::HashTable;

use super::Id;
use super::column::Column;

/// What a `fair_by` function returned, with its type erased.
pub(crate) trait Label: Send + Sync {
    fn hash(&self) -> u64;
    fn value(&self) -> &dyn Any;
    fn equals(&self, other: &dyn Label) -> bool;
}

pub(crate) type Group = Arc<dyn Label>;

/// Tells groups apart without calling user code: the address of the label that members share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GroupId(NonZeroUsize);

#[derive(Default)]
pub(super) struct Groups {
    of: Column<Option<Group>>,
    /// Every group that has members, and their number.
    members: HashTable<(Group, u32)>,
}

impl Groups {
    #[inline]
    pub fn id_of(&self, key: Id) -> Option<GroupId> {
        let group = self.of.get(key)?.as_ref()?;
        NonZeroUsize::new(Arc::as_ptr(group).addr()).map(GroupId)
    }

    /// The shared label that equals `label`. This calls user code, and changes nothing.
    pub fn resolve(&self, label: &Group) -> Group {
        let known = self.members.find(label.hash(), |(group, _)| group.equals(&**label));
        Arc::clone(known.map_or(label, |(group, _)| group))
    }

    /// Puts a key in a [resolved](Self::resolve) group.
    pub fn join(&mut self, key: Id, group: Group) {
        let same = |(other, _): &(Group, u32)| Arc::ptr_eq(other, &group);
        let entry = self.members.entry(group.hash(), same, |(group, _)| group.hash());
        entry.or_insert_with(|| (Arc::clone(&group), 0)).get_mut().1 += 1;
        self.of.set(key, Some(group));
    }

    /// Takes a key out of its group. Dropping the result may call user code.
    #[inline]
    pub fn leave(&mut self, key: Id) -> Option<Group> {
        let group = self.of.take(key)?;
        self.count_down(&group);
        Some(group)
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        self.of.renumber(from, to);
    }

    pub fn shrink(&mut self, len: usize) {
        self.of.shrink(len);
        self.members.shrink_to_fit(|(group, _)| group.hash());
    }

    fn count_down(&mut self, group: &Group) {
        let found = self.members.find_entry(group.hash(), |(other, _)| Arc::ptr_eq(other, group));
        let Ok(mut entry) = found else { unreachable!("a member's group is listed") };
        entry.get_mut().1 -= 1;
        if entry.get().1 == 0 {
            entry.remove();
        }
    }
}
