//! `TILE_DUMP`: each variant's IR and code, as `KERNEL.TARGET.HASH.tir` and `.ptx` or `.spv`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use tile_ir::Lowered;

use crate::{Error, Schedule};

const MAX_NAME_CHARS: usize = 64;

/// Where one variant's files go.
pub(super) struct Dump {
    folder: PathBuf,
    stem: String,
}

impl Dump {
    /// Where dumps are wanted, if they are.
    pub fn folder() -> Option<PathBuf> {
        std::env::var_os("TILE_DUMP").filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    /// Writes the IR if dumps are wanted, so that it is there even if the back end refuses it.
    pub fn start(ir: &Lowered, target: &str, schedule: Schedule) -> Result<Option<Dump>, Error> {
        let Some(folder) = Dump::folder() else {
            return Ok(None);
        };
        let kernel: &tile_ir::Kernel = ir;
        // The long form has the facts and the spans, so it tells any two variants apart.
        let mut hasher = DefaultHasher::new();
        (format!("{kernel:#}"), schedule).hash(&mut hasher);
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name: String = kernel.name.chars().take(MAX_NAME_CHARS).map(safe).collect();
        let stem = format!("{name}.{target}.{:016x}", hasher.finish());
        let dump = Dump { folder, stem };
        dump.write("tir", kernel.to_string().as_bytes())?;
        Ok(Some(dump))
    }

    pub fn write(&self, extension: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.folder.join(format!("{}.{extension}", self.stem));
        let written = fs::create_dir_all(&self.folder).and_then(|()| fs::write(&path, bytes));
        written.map_err(|cause| Error::Dump { path, cause })
    }
}
