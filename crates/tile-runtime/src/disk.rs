//! Results that are worth keeping between processes, one file each.
//!
//! A file is `XX/REST`, from the hash of its key. It holds that hash again, the hash of its value,
//! and the value. It is written under another name and renamed, so no reader sees half of one, and
//! no lock is needed. Each of the 256 folders has its share of the size limit, so that making room
//! looks at few files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use twox_hash::XxHash3_128;

/// Changes with the form of the files.
const LAYOUT: &str = "tile-kernel-1";
const FOLDERS: u64 = 256;
const DEFAULT_LIMIT: u64 = 256 << 20;
/// A hit renews an entry that is older than this.
const STALE: Duration = Duration::from_secs(3600);

/// A folder of values, found by keys of any length. It is safe to share between threads and
/// processes, and whatever goes wrong with it is a miss.
#[derive(Clone, Debug)]
pub struct DiskCache {
    root: PathBuf,
    limit: u64,
}

fn hash_of(parts: &[&[u8]]) -> u128 {
    let hashes = parts.iter().flat_map(|part| XxHash3_128::oneshot(part).to_le_bytes());
    XxHash3_128::oneshot(&hashes.collect::<Vec<u8>>())
}

fn header(key: u128, value: &[u8]) -> Vec<u8> {
    [key, XxHash3_128::oneshot(value)].map(u128::to_le_bytes).concat()
}

impl DiskCache {
    /// The cache under `folder`, which keeps at most `limit` bytes and no value over 1/256 of that.
    pub fn new(folder: impl AsRef<Path>, limit: u64) -> DiskCache {
        DiskCache { root: folder.as_ref().join(LAYOUT), limit }
    }

    /// The cache of 256 MiB under `TILE_CACHE_DIR`, if that is set.
    pub fn from_environment() -> Option<DiskCache> {
        let folder = std::env::var_os("TILE_CACHE_DIR").filter(|folder| !folder.is_empty())?;
        Some(DiskCache::new(folder, DEFAULT_LIMIT))
    }

    /// That one, or else the like under the platform's cache folder, if the user has one.
    pub fn of_user() -> Option<DiskCache> {
        DiskCache::from_environment()
            .or_else(|| Some(DiskCache::new(dirs::cache_dir()?, DEFAULT_LIMIT)))
    }

    /// The value that was stored under these parts of a key, if it is still there and whole.
    pub fn get(&self, key: &[&[u8]]) -> Option<Vec<u8>> {
        let key = hash_of(key);
        let read = self.read(key);
        read.inspect_err(|error| report("read", &self.path(key), error)).ok()
    }

    /// Stores a value, if it can, and removes the least recently used to make room.
    pub fn put(&self, key: &[&[u8]], value: &[u8]) {
        let key = hash_of(key);
        if let Err(error) = self.write(key, value) {
            report("write", &self.path(key), &error);
        }
    }

    fn path(&self, key: u128) -> PathBuf {
        let name = format!("{key:032x}");
        self.root.join(&name[..2]).join(&name[2..])
    }

    fn share(&self) -> u64 {
        self.limit / FOLDERS
    }

    fn read(&self, key: u128) -> io::Result<Vec<u8>> {
        let (path, mut bytes) = (self.path(key), Vec::new());
        let metadata = fs::metadata(&path)?;
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it is damaged");
        if !metadata.is_file() || metadata.len() > self.share() {
            return Err(damaged());
        }
        let mut file = File::open(&path)?;
        file.read_to_end(&mut bytes)?;
        let (found, value) = bytes.split_at_checked(2 * size_of::<u128>()).ok_or_else(damaged)?;
        if found != header(key, value) {
            return Err(damaged());
        }
        if metadata.modified()?.elapsed().is_ok_and(|age| age > STALE) {
            // In a read-only folder it is still a hit.
            let writable = File::options().write(true).open(&path);
            let _ = writable.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Ok(value.to_vec())
    }

    fn write(&self, key: u128, value: &[u8]) -> io::Result<()> {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let (path, bytes) = (self.path(key), [&header(key, value), value].concat());
        let room =
            self.share().checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let folder = path.parent().expect("an entry is in a folder");
        fs::create_dir_all(folder)?;
        shrink(folder, room)?;
        let (process, count) = (std::process::id(), WRITES.fetch_add(1, Ordering::Relaxed));
        let draft = path.with_extension(format!("{process}-{count}"));
        (fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &path)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Removes the oldest entries and drafts until `folder` holds at most `room` bytes of them.
fn shrink(folder: &Path, room: u64) -> io::Result<()> {
    let is_ours = |stem: &OsStr| {
        stem.len() == 30 && stem.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
    };
    let mut files: Vec<_> = (fs::read_dir(folder)?.flatten())
        .filter(|file| file.path().file_stem().is_some_and(is_ours))
        .filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), file.path()))
        })
        .collect();
    files.sort();
    let mut kept = 0;
    for (_, bytes, path) in files.iter().rev() {
        kept += bytes;
        if kept > room {
            // Another process may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn report(verb: &str, path: &Path, error: &io::Error) {
    if error.kind() != io::ErrorKind::NotFound {
        tracing::debug!(target: "tile_kernel::cache", ?path, %error, "cannot {verb} a cache entry");
    }
}
