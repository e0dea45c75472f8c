//! A map that evicts its least recently used keys, so that memory is bounded in a long run.

use rustc_hash::FxHashMap;

/// Holds at least the `capacity` keys used last, and at most twice as many. Keys are hashes.
#[derive(Debug)]
pub(super) struct Recent<V> {
    young: FxHashMap<u64, V>,
    old: FxHashMap<u64, V>,
    capacity: usize,
}

impl<V: Default> Recent<V> {
    pub fn new(capacity: usize) -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default(), capacity }
    }

    pub fn entry(&mut self, key: u64) -> &mut V {
        let earlier = self.old.remove(&key);
        if self.young.len() >= self.capacity && !self.young.contains_key(&key) {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.entry(key).or_insert_with(|| earlier.unwrap_or_default())
    }

    /// Looks a key up without counting that as a use.
    pub fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.young.values_mut().chain(self.old.values_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_outlives_any_number_of_others() {
        let mut counts = Recent::<u64>::new(4);
        for key in 1..=1000 {
            *counts.entry(key) += 1;
            *counts.entry(0) += 1;
        }
        assert!(counts.values_mut().count() <= 8);
        assert_eq!((*counts.entry(0), *counts.entry(1)), (1000, 0));
    }
}
