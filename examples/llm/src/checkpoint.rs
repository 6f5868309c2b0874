//! The tensors of one or more `safetensors` files. Only the headers are held: a file that is
//! mapped, or read whole, would be in memory beside its copy on the device.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// Where each tensor of a saved model is.
#[derive(Debug)]
pub struct Checkpoint {
    entries: BTreeMap<String, Entry>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub file: PathBuf,
    start: u64,
}

impl Checkpoint {
    /// Reads and checks the headers of a model's shards.
    pub fn open(shards: &[PathBuf]) -> Result<Checkpoint> {
        let mut entries = BTreeMap::new();
        for path in shards {
            let (header, data) = header(path).with_context(|| format!("cannot read {path:?}"))?;
            for (name, info) in header.tensors() {
                let (dtype, start) = (info.dtype, data + info.data_offsets.0 as u64);
                let entry = Entry { dtype, shape: info.shape.clone(), file: path.clone(), start };
                ensure!(entries.insert(name.clone(), entry).is_none(), "two shards have {name:?}");
            }
        }
        Ok(Checkpoint { entries })
    }

    pub(crate) fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).with_context(|| format!("the weights have no tensor {name:?}"))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }
}

impl Entry {
    /// Its file, at its first byte.
    pub fn open(&self) -> Result<File> {
        let mut file = File::open(&self.file)?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(file)
    }
}

/// The header, and where the data starts.
fn header(path: &Path) -> Result<(Metadata, u64)> {
    let mut file = File::open(path)?;
    let (mut length, bytes) = ([0; 8], file.metadata()?.len());
    file.read_exact(&mut length).context("it is too short to be a safetensors file")?;
    ensure!(&length != b"version ", "it is a Git LFS pointer: run `git lfs pull`");
    let length = u64::from_le_bytes(length);
    ensure!(length <= LONGEST_HEADER, "it is not a safetensors file");
    let mut text = Vec::new();
    file.take(length).read_to_end(&mut text)?;
    let header: Metadata = serde_json::from_slice(&text).context("its header is damaged")?;
    let whole = (8 + length).saturating_add(header.data_len() as u64);
    ensure!(bytes == whole, "it is damaged: it has {bytes} bytes, but its header says {whole}");
    Ok((header, 8 + length))
}
