//! The instantiations of one kernel, found by their generics and constants.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::OnceLock;

use tile_ir::Diagnostics;

use super::traced::Traced;
use crate::trie::Trie;

/// All that has been traced and compiled for one kernel. Each kernel has one, in a `static`.
pub struct KernelCache(Trie<Instance>);

struct Instance {
    generics: TypeId,
    constants: Box<dyn Any + Send + Sync>,
    traced: OnceLock<Result<Traced, Diagnostics>>,
}

impl KernelCache {
    /// An empty cache.
    pub const fn new() -> KernelCache {
        KernelCache(Trie::new())
    }

    pub(super) fn entry<K: Clone + Eq + Hash + Send + Sync + 'static>(
        &self,
        generics: TypeId,
        constants: K,
    ) -> &OnceLock<Result<Traced, Diagnostics>> {
        let is_wanted = |known: &Instance| {
            known.generics == generics && known.constants.downcast_ref() == Some(&constants)
        };
        let untraced = || Instance {
            generics,
            constants: Box::new(constants.clone()),
            traced: OnceLock::new(),
        };
        &self.0.entry((generics, &constants), is_wanted, untraced).traced
    }
}

impl Default for KernelCache {
    fn default() -> KernelCache {
        KernelCache::new()
    }
}
