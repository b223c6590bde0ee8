//! Adding many keys with few locks.

use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::vec::Drain;

use super::add::{place_key, wait_for_place};
use super::error::AddError;
use super::handle::Queue;
use super::label::LabelList;
use super::options::AddOptions;
use crate::state::{Added, KEYS_PER_LOCK};

/// Keys that have been read, with their hashes.
type Chunk<K> = Vec<(K, u32)>;

/// The groups of a chunk's keys, in the same order.
type Labels<'a, K> = Option<Box<dyn LabelList<K> + 'a>>;

impl<K: Hash + Eq + Clone + Send + Sync + 'static> Queue<K> {
    /// Has the effect of one [`add`](Self::add) after another, but is faster. Returns how many of
    /// them were [new](Added::New).
    ///
    /// It is for keys at hand: it reads a few hundred ahead before it adds them, so a slow iterator
    /// holds those back. It blocks where `add` would, and workers can take the earlier keys
    /// meanwhile. Closing ends that wait.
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
        self.add_chunks(keys, AddOptions::new())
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
        self.add_chunks(keys, options)
    }

    fn add_chunks(
        &self,
        keys: impl IntoIterator<Item = K>,
        options: AddOptions,
    ) -> Result<usize, AddError<Vec<K>>> {
        let (mut keys, mut new) = (keys.into_iter().fuse(), 0);
        let mut labels = self.shared.labeller.as_ref().map(|labeller| labeller.new_list());
        let mut chunk = Chunk::new();
        // Each rate-limited add has a delay of its own, which comes from user code.
        let size = if options.rate_limited { 1 } else { KEYS_PER_LOCK };
        loop {
            let read = || self.read_chunk(keys.by_ref().take(size), &mut chunk, &mut labels);
            let read = catch_unwind(AssertUnwindSafe(read));
            let is_last = chunk.len() < size;
            // The keys before one that panicked are added, as they would be one by one.
            let mut rest = chunk.drain(..);
            let added = self.add_chunk(&mut rest, &mut labels, &options);
            read.unwrap_or_else(|panic| resume_unwind(panic));
            match added {
                Ok(count) if is_last => return Ok(new + count),
                Ok(count) => new += count,
                Err(refusal) => {
                    return Err(refusal.with_key(rest.map(|(key, _)| key).chain(keys).collect()));
                }
            }
        }
    }

    fn read_chunk(
        &self,
        keys: impl Iterator<Item = K>,
        chunk: &mut Chunk<K>,
        labels: &mut Labels<'_, K>,
    ) {
        labels.iter_mut().for_each(|labels| labels.clear());
        for key in keys {
            let hash = self.shared.hash(&key);
            labels.iter_mut().for_each(|labels| labels.push(&key));
            chunk.push((key, hash));
        }
    }

    /// Takes the keys that it adds out of `keys`, and returns how many were new.
    fn add_chunk(
        &self,
        keys: &mut Drain<'_, (K, u32)>,
        labels: &mut Labels<'_, K>,
        options: &AddOptions,
    ) -> Result<usize, AddError<()>> {
        let Some((first, hash)) = keys.as_slice().first() else { return Ok(0) };
        let (request, room) = (self.request(first, *hash, options), options.wait_for_room);
        let (mut locked, mut new) = (self.lock(), 0);
        for index in 0..keys.len() {
            let (key, hash) = &keys.as_slice()[0];
            let label = labels.as_mut().map(|labels| labels.get(index));
            let place = wait_for_place(&mut locked, (key, *hash), label, &request, room)?;
            let key = keys.next().expect("it was just read");
            new += usize::from(place_key(&mut locked, key, place, &request).1 == Added::New);
        }
        Ok(new)
    }
}
