//! The report: what ran, on what, and what became of each job.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tile_kernel::{Device, Target};

use crate::bench::{Measurement, Platform, Scale};
use crate::bisect::{Finding, WITHOUT};
use crate::figure::{Figure, figures};
use crate::job::Verdict;
use crate::kit::Manifest;
use crate::margin::{Margin, margins};
use crate::stage::Stage;
use crate::table::Table;

/// Enough for a fuzzed kernel's text, and little enough that any report is a few megabytes.
const DETAIL_CHARS: usize = 12_000;

#[derive(Serialize, Deserialize)]
pub struct Machine {
    /// Such as `cuda:0 (NVIDIA H100 80GB HBM3)`.
    pub device: String,
    pub simulated: bool,
    /// The version of the NVIDIA driver, if `nvidia-smi` gives it.
    pub driver: Option<String>,
    pub processor: Option<String>,
    pub threads: usize,
    /// What kernels are compiled for, such as `sm_90a`.
    target: Option<String>,
    /// The features that were switched off for the whole run.
    #[serde(default)]
    pub without: String,
}

impl Machine {
    pub fn describe() -> Result<Machine> {
        let device = Device::best()?;
        let query = ["--query-gpu=driver_version", "--format=csv,noheader"];
        let processor = fs::read_to_string("/proc/cpuinfo").ok().and_then(|text| {
            let line = text.lines().find(|line| line.starts_with("model name"))?;
            Some(line.split_once(':')?.1.trim().to_owned())
        });
        Ok(Machine {
            device: device.name().into(),
            simulated: device.is_simulated(),
            driver: first_line(Command::new("nvidia-smi").args(query)),
            processor,
            threads: rayon::current_num_threads(),
            target: device.target().map(|target| target.name().into()),
            without: std::env::var(WITHOUT).unwrap_or_default(),
        })
    }

    pub fn target(&self) -> Option<Target> {
        Target::from_name(self.target.as_ref()?)
    }

    /// The device as `TILE_DEVICE` names it.
    pub fn selector(&self) -> &str {
        self.device.split(' ').next().unwrap_or_default()
    }

    /// The device as PyTorch names it. A simulated one stands for a GPU.
    pub fn peer_device(&self) -> &str {
        if self.simulated { "cuda" } else { self.selector() }
    }

    pub fn platform(&self) -> Platform {
        Platform::of(&self.device)
    }
}

/// The first line that a command prints, if it is there and succeeds.
pub fn first_line(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(str::to_owned)
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub stage: Stage,
    pub name: String,
    pub verdict: Verdict,
    pub seconds: f64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bisection: Option<Finding>,
}

impl Record {
    pub fn new(stage: Stage, name: &str, verdict: Verdict, detail: &str) -> Record {
        let detail = detail.chars().take(DETAIL_CHARS).collect();
        let (name, measurements) = (name.into(), Vec::new());
        Record { stage, name, verdict, seconds: 0.0, detail, measurements, bisection: None }
    }

    pub fn awaits_bisection(&self) -> bool {
        self.verdict.is_bad() && self.verdict != Verdict::NotReached && self.bisection.is_none()
    }

    pub fn reason(&self) -> &str {
        self.detail.lines().next().unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub build: Manifest,
    pub machine: Machine,
    pub scale: Scale,
    pub records: Vec<Record>,
}

/// A report, with what follows from it.
#[derive(Serialize)]
struct Saved<'a> {
    passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    figures: Vec<Figure>,
    margins: Vec<Margin>,
    #[serde(flatten)]
    report: &'a Report,
}

impl Report {
    pub const FILE: &str = "report.json";

    pub fn new(build: Manifest, machine: Machine, scale: Scale) -> Report {
        Report { build, machine, scale, records: Vec::new() }
    }

    pub fn read(path: &Path) -> Result<Report> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        serde_json::from_slice(&bytes).with_context(|| format!("{path:?} is not a report"))
    }

    /// Each file is replaced whole or not at all.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let (passed, warning) = (self.passed(), self.warning());
        let figures = figures(self);
        let margins = margins(&figures, self.scale);
        let saved = Saved { passed, warning, figures, margins, report: self };
        let json = serde_json::to_string_pretty(&saved)?;
        for (name, text) in [(Report::FILE, json), ("report.txt", Table(self).to_string())] {
            let (partial, path) = (folder.join(format!("{name}.partial")), folder.join(name));
            fs::create_dir_all(folder)
                .and_then(|()| fs::write(&partial, text))
                .and_then(|()| fs::rename(&partial, &path))
                .with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }

    pub fn passed(&self) -> bool {
        !self.records.iter().any(|record| record.verdict.is_bad())
    }

    pub fn warning(&self) -> Option<&'static str> {
        let warning = "A rehearsal: results were checked at tiny sizes, and nothing is a timing.";
        (self.scale == Scale::Rehearsal).then_some(warning)
    }

    pub fn find(&self, stage: Stage, name: &str) -> Option<&Record> {
        self.records.iter().find(|record| record.stage == stage && record.name == name)
    }

    pub fn reached(&self, stage: Stage, name: &str) -> bool {
        self.find(stage, name).is_some_and(|record| record.verdict != Verdict::NotReached)
    }

    /// Adds a record, in the place of any for the same job.
    pub fn put(&mut self, record: Record) {
        let same = |known: &&mut Record| known.stage == record.stage && known.name == record.name;
        match self.records.iter_mut().find(same) {
            Some(known) => *known = record,
            None => self.records.push(record),
        }
        self.records.sort_by_key(|record| record.stage);
    }

    /// Takes the other's results over ours, except where it did not reach a job.
    pub fn merge(&mut self, other: Report) -> Result<()> {
        let (ours, theirs) = (&self.machine, &other.machine);
        ensure!(self.build == other.build, "it is from another kit, of {}", other.build.commit);
        ensure!(ours.device == theirs.device, "it is from another device, {}", theirs.device);
        ensure!(ours.driver == theirs.driver, "it is from another driver");
        ensure!(ours.without == theirs.without, "it has {WITHOUT}={:?}", theirs.without);
        ensure!(self.scale == other.scale, "only one of the two is a rehearsal");
        for record in other.records {
            if record.verdict != Verdict::NotReached || !self.reached(record.stage, &record.name) {
                self.put(record);
            }
        }
        Ok(())
    }
}
