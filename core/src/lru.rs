//! A map that forgets what has gone unused the longest.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Keeps at least the `capacity` entries that were used last, and at most twice as many.
#[derive(Debug)]
pub struct Lru<K, V> {
    capacity: usize,
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K: Hash + Eq + Clone, V> Lru<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, young: FxHashMap::default(), old: FxHashMap::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.young.is_empty() && self.old.is_empty()
    }

    pub fn insert(&mut self, key: K, value: V) {
        if self.young.len() >= self.capacity {
            self.old = std::mem::take(&mut self.young);
        }
        self.old.remove(&key);
        self.young.insert(key, value);
    }

    pub fn get(&mut self, key: &K) -> Option<&mut V> {
        if let Some(value) = self.old.remove(key) {
            self.insert(key.clone(), value);
        }
        self.young.get_mut(key)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_in_use_outlasts_any_number_of_others() {
        let mut map = Lru::new(4);
        for key in 0..100 {
            map.insert(key, ());
            assert!(map.get(&0).is_some());
        }
        assert!(map.get(&1).is_none() && map.young.len() + map.old.len() <= 8);
    }
}
