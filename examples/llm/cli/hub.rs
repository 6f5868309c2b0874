//! Downloads from the Hugging Face Hub, into the cache that Python's client uses too. What is in
//! the cache needs no network.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, HFResult, RepoTypeModel};
use indicatif::{ProgressBar, ProgressStyle};

pub struct Hub(HFRepositorySync<RepoTypeModel>);

impl Hub {
    pub fn open(model: &str) -> Result<Hub> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let parts = model.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name));
        let (owner, name) = parts.with_context(|| {
            format!(
                "{model:?} is not a folder, nor a name on the Hugging Face Hub like owner/model"
            )
        })?;
        Ok(Hub(HFClientSync::new()?.model(owner, name)))
    }

    pub fn cached(&self, name: &str) -> HFResult<PathBuf> {
        self.0.download_file().filename(name).local_files_only(true).send()
    }

    /// The file, downloaded if need be, or `None` if the model has none of this name.
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let outcome = match self.cached(name) {
            Err(HFError::LocalEntryNotFound { .. }) => {
                let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
                let bar = ProgressBar::no_length().with_style(style).with_message(name.to_owned());
                self.0.download_file().filename(name).progress(Bar(bar)).send()
            }
            known => known,
        };
        match outcome {
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let (Bar(bar), ProgressEvent::Download(event)) = (self, event) else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => bar.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| bar.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                bar.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => bar.finish_and_clear(),
        }
    }
}
