//! Names the compiler that this build holds, so that no other's code is taken from the disk cache.
//!
//! From a registry, the version does that: the compiler's crates are pinned to it. In a checkout
//! their sources lie beside this crate, and are hashed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        (path, fs::read(path)?).hash(hasher);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| entry.map(|entry| entry.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in ["../tile-ir/src", "../tile-codegen/src", "src/launch"] {
        if Path::new(folder).is_dir() {
            println!("cargo::rerun-if-changed={folder}");
            hash_tree(folder.as_ref(), &mut hasher)?;
        }
    }
    let version = env!("CARGO_PKG_VERSION");
    println!("cargo::rustc-env=TILE_COMPILER={version}+{:016x}", hasher.finish());
    Ok(())
}
