//! A model's files, in a folder or on the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::hub::Hub;

const WEIGHTS: &str = "model.safetensors";
const SHARDS: &str = "model.safetensors.index.json";

pub struct Files {
    model: String,
    /// `None` for a folder.
    hub: Option<Hub>,
}

impl Files {
    /// A folder if there is one of this name, or else a repository such as `owner/name`.
    pub fn of(model: &str) -> Result<Files> {
        let hub = (!Path::new(model).is_dir()).then(|| Hub::open(model)).transpose()?;
        Ok(Files { model: model.into(), hub })
    }

    /// The file, downloaded if need be, or `None` if the model has none of this name.
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        match &self.hub {
            None => Ok(Some(Path::new(&self.model).join(name)).filter(|path| path.exists())),
            Some(hub) => hub.find(name).with_context(|| {
                format!("{:?} is not a folder, and its {name} cannot be downloaded", self.model)
            }),
        }
    }

    pub fn needed(&self, name: &str) -> Result<PathBuf> {
        let place = if self.hub.is_some() { "on the Hugging Face Hub" } else { "in the folder" };
        self.find(name)?.with_context(|| format!("there is no {name} {place} for {:?}", self.model))
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.find(name)?.as_deref().map(read).transpose()
    }

    /// Null if there is no such file.
    pub fn json(&self, name: &str) -> Result<Value> {
        self.find(name)?.as_deref().map_or(Ok(Value::Null), read_json)
    }

    /// The one file of weights, or all the shards.
    pub fn weights(&self) -> Result<Vec<PathBuf>> {
        // Shards that are in the cache need no network to learn that there is no single file.
        let is_sharded = self.hub.as_ref().is_some_and(|hub| hub.cached(SHARDS).is_ok());
        if !is_sharded && let Some(path) = self.find(WEIGHTS)? {
            return Ok(vec![path]);
        }
        let path = self.find(SHARDS)?;
        let path =
            path.with_context(|| format!("{:?} has no {WEIGHTS} or {SHARDS}", self.model))?;
        let shards = BTreeMap::<String, String>::deserialize(&read_json(&path)?["weight_map"])
            .with_context(|| format!("{path:?} has no map from tensors to files"))?;
        let shard = |name: String| {
            let is_plain = Path::new(&name).file_name().is_some_and(|file| file == &*name);
            ensure!(is_plain, "{path:?} names {name:?}, which is outside the model");
            self.needed(&name)
        };
        BTreeSet::from_iter(shards.into_values()).into_iter().map(shard).collect()
    }
}

/// A file's text, without the byte order mark that some editors add.
pub fn read(path: &Path) -> Result<String> {
    let mut text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read(path)?).with_context(|| format!("{path:?} is damaged"))
}
