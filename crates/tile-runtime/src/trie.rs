//! A hash table that only grows, so that finding an entry takes no lock and writes no memory.
//!
//! Each node holds one entry, and the next two bits of a hash choose among its four children.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use rustc_hash::FxBuildHasher;

pub(crate) struct Trie<T>(OnceLock<Box<Node<T>>>);

struct Node<T> {
    entry: T,
    children: [Trie<T>; 4],
}

impl<T> Trie<T> {
    pub const fn new() -> Trie<T> {
        Trie(OnceLock::new())
    }

    /// The entry that `is_wanted`, which `make` supplies if there is none. `key` only steers the
    /// search, so keys that hash alike are still told apart.
    #[inline]
    pub fn entry(
        &self,
        key: impl Hash,
        is_wanted: impl Fn(&T) -> bool,
        make: impl Fn() -> T,
    ) -> &T {
        let (mut trie, mut path) = (self, FxBuildHasher.hash_one(key));
        loop {
            let mut made = false;
            let node = trie.0.get_or_init(|| {
                made = true;
                Box::new(Node { entry: make(), children: [const { Trie::new() }; 4] })
            });
            if made || is_wanted(&node.entry) {
                return &node.entry;
            }
            (trie, path) = (&node.children[path as usize % 4], path.rotate_right(2));
        }
    }
}
