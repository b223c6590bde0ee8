//! Adding many keys with few locks.

use std::collections::VecDeque;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::add::{place_key, wait_for_place};
use super::error::AddError;
use super::handle::Queue;
use super::options::AddOptions;
use crate::state::{Added, Label};
use crate::util::limits::KEYS_PER_LOCK;

/// A few hundred keys that have been read, for one hold of the lock.
struct Chunk<K> {
    /// Those that have not been added yet, with their hashes.
    keys: VecDeque<(K, u32)>,
    /// The groups of all of them, in the same order. They stay, to be dropped outside the lock.
    labels: Vec<Box<dyn Label>>,
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Has the effect of one [`add`](Self::add) after another, but is faster. Returns how many of
    /// them were [new](Added::New).
    ///
    /// **It is for keys at hand. For anything that streams, call `add` in a loop.** It reads 256 keys
    /// ahead before it adds them, so a channel's first keys wait for the later ones. And at a refusal it
    /// collects the rest of the iterator, so an endless one uses up the memory at shutdown.
    ///
    /// It blocks where `add` would, and workers can take the earlier keys meanwhile. Closing ends that
    /// wait.
    ///
    /// # Errors
    ///
    /// At the first refusal, it hands back that key and all after it.
    ///
    /// ```
    /// let queue = requeue::Queue::new();
    /// assert_eq!(queue.add_all([1, 2, 1, 3])?, 3);
    /// queue.close();
    /// assert_eq!(queue.add_all([4, 5]).unwrap_err().into_key(), [4, 5]);
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) -> Result<usize, AddError<Vec<K>>> {
        self.add_all_with(keys, AddOptions::new())
    }

    /// Like [`add_all`](Self::add_all), with the same [`AddOptions`] for each key.
    ///
    /// # Errors
    ///
    /// As for [`add_all`](Self::add_all).
    ///
    /// ```
    /// use std::time::Duration;
    /// use requeue::{AddError, AddOptions, Queue};
    ///
    /// let queue = Queue::builder().capacity(2).build()?;
    /// let options = AddOptions::new().priority(-1).wait_for_room(Duration::ZERO);
    /// assert_eq!(queue.add_all_with(1..=4, options), Err(AddError::Full(vec![3, 4])));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn add_all_with(
        &self,
        keys: impl IntoIterator<Item = K>,
        options: AddOptions,
    ) -> Result<usize, AddError<Vec<K>>> {
        let (mut keys, mut new) = (keys.into_iter().fuse(), 0);
        let mut chunk = Chunk { keys: VecDeque::new(), labels: Vec::new() };
        // Each rate-limited add has a delay of its own, which comes from user code.
        let size = if options.rate_limited { 1 } else { KEYS_PER_LOCK };
        loop {
            let read = || self.read_chunk(keys.by_ref().take(size), &mut chunk);
            let read = catch_unwind(AssertUnwindSafe(read));
            let is_last = chunk.keys.len() < size;
            // The keys before one that panicked are added, as they would be one by one.
            let added = self.add_chunk(&mut chunk, &options);
            read.unwrap_or_else(|panic| resume_unwind(panic));
            match added {
                Ok(count) if is_last => return Ok(new + count),
                Ok(count) => new += count,
                Err(refusal) => {
                    let rest = chunk.keys.into_iter().map(|(key, _)| key);
                    return Err(refusal.with_key(rest.chain(keys).collect()));
                }
            }
        }
    }

    fn read_chunk(&self, keys: impl Iterator<Item = K>, chunk: &mut Chunk<K>) {
        chunk.labels.clear();
        for key in keys {
            let hash = self.shared.hash(&key);
            chunk.labels.extend(self.shared.labeller.as_ref().map(|of| of.boxed_label(&key)));
            chunk.keys.push_back((key, hash));
        }
    }

    /// Takes the keys that it adds out of the chunk, and returns how many were new.
    fn add_chunk(&self, chunk: &mut Chunk<K>, options: &AddOptions) -> Result<usize, AddError<()>> {
        let Some((first, hash)) = chunk.keys.front() else { return Ok(0) };
        let (request, room) = (self.request(first, *hash, options), options.wait_for_room);
        let (mut locked, mut labels, mut new) = (self.lock(), chunk.labels.iter_mut(), 0);
        while let Some((key, hash)) = chunk.keys.front() {
            let label = labels.next().map(Box::as_mut);
            let place = wait_for_place(&mut locked, key, *hash, label, &request, room)?;
            let (key, hash) = chunk.keys.pop_front().expect("it was just read");
            new += usize::from(place_key(&mut locked, key, hash, place, &request).1 == Added::New);
        }
        Ok(new)
    }
}
