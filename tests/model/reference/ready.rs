//! The order in which ready keys are handed out.

use crate::script::Key;

/// The keys of one group at one priority, first in, first out. Never empty.
struct Line {
    priority: i32,
    group: u32,
    keys: Vec<Key>,
}

pub struct Ready {
    groups: u32,
    oldest_first: Vec<Key>,
    /// In the order of their turns.
    lines: Vec<Line>,
}

impl Ready {
    pub fn new(groups: u32) -> Self {
        Self { groups, oldest_first: Vec::new(), lines: Vec::new() }
    }

    pub fn oldest_first(&self) -> &[Key] {
        &self.oldest_first
    }

    pub fn contains(&self, key: Key) -> bool {
        self.oldest_first.contains(&key)
    }

    pub fn push(&mut self, key: Key, priority: i32) {
        self.oldest_first.push(key);
        self.join_line(key, priority);
    }

    /// Moves a key to the end of a higher level. It keeps its age.
    pub fn raise(&mut self, key: Key, priority: i32) {
        self.leave_line(key);
        self.join_line(key, priority);
    }

    pub fn remove(&mut self, key: Key) {
        strike(&mut self.oldest_first, key);
        self.leave_line(key);
    }

    /// The key whose turn it is at the highest priority.
    pub fn next_in_turn(&self) -> Option<Key> {
        let highest = self.lines.iter().map(|line| line.priority).max()?;
        let line = self.lines.iter().find(|line| line.priority == highest)?;
        Some(line.keys[0])
    }

    /// Removes a key, and sends its group to the back of the turns.
    pub fn hand_out(&mut self, key: Key) {
        let turn = self.lines.iter().position(|line| line.keys.contains(&key));
        let line = self.lines.remove(turn.expect("the key is ready"));
        self.lines.push(line);
        self.remove(key);
    }

    fn join_line(&mut self, key: Key, priority: i32) {
        let group = key % self.groups;
        let mut lines = self.lines.iter_mut();
        match lines.find(|line| line.priority == priority && line.group == group) {
            Some(line) => line.keys.push(key),
            None => self.lines.push(Line { priority, group, keys: vec![key] }),
        }
    }

    fn leave_line(&mut self, key: Key) {
        for line in &mut self.lines {
            strike(&mut line.keys, key);
        }
        self.lines.retain(|line| !line.keys.is_empty());
    }
}

fn strike(keys: &mut Vec<Key>, key: Key) {
    if let Some(place) = keys.iter().position(|&other| other == key) {
        keys.remove(place);
    }
}
