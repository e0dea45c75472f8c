//! Paths on their way to another thread.
//!
//! They share one buffer, which the threads swap back and forth. To allocate each path on one thread
//! and free it on another would cost more than all the rest of the hand-over.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(super) struct PathQueue<T> {
    /// Each value, and where its path ends in `bytes`.
    items: Vec<(T, usize)>,
    bytes: Vec<u8>,
}

impl<T> Default for PathQueue<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: Vec::new() }
    }
}

impl<T: Copy> PathQueue<T> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn push(&mut self, value: T, path: &Path) {
        self.bytes.extend_from_slice(path.as_os_str().as_bytes());
        self.items.push((value, self.bytes.len()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (T, &Path)> {
        self.items.iter().scan(0, |start, &(value, end)| {
            let path = &self.bytes[std::mem::replace(start, end)..end];
            Some((value, Path::new(OsStr::from_bytes(path))))
        })
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.bytes.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_come_out_as_they_went_in() {
        let mut queue = PathQueue::default();
        queue.push(0, Path::new("/old"));
        queue.clear();
        let items = [(1, "/a/b"), (2, ""), (3, "/c")].map(|(value, it)| (value, Path::new(it)));
        items.iter().for_each(|&(value, path)| queue.push(value, path));
        assert_eq!(queue.iter().collect::<Vec<_>>(), items);
    }
}
