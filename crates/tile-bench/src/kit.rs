//! Writes the kit: this program, the test binaries, the peers and the witnesses, in one folder.
//!
//! It is put together aside and moved in last, so a failure leaves an earlier kit as it was.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::report::first_line;
use crate::stage::Stage;

const MAX_BYTES: u64 = 40_000_000;
const MANIFEST: &str = "tile-kit.json";

/// Which build this is. Its file marks a folder as a kit.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub commit: String,
    /// Seconds since 1970, which tell apart two builds with uncommitted changes.
    pub written: u64,
    pub optimised: bool,
}

impl Manifest {
    pub fn of_checkout() -> Manifest {
        let describe = ["describe", "--always", "--dirty", "--abbrev=12"];
        let commit = first_line(Command::new("git").args(describe).current_dir(checkout()));
        Manifest {
            commit: commit.unwrap_or("unknown".into()),
            written: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            optimised: !cfg!(debug_assertions),
        }
    }

    pub fn read(kit: &Path) -> Result<Manifest> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(kit.join(MANIFEST))?)?);
        read().with_context(|| format!("{kit:?} is not a kit: cannot read its {MANIFEST}"))
    }
}

/// The root of the source tree that this program was built from.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in crates/")
}

pub fn write(folder: &Path, witnesses: Option<PathBuf>) -> Result<()> {
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        Manifest::read(folder).context("refusing to overwrite what is there")?;
    }
    let default = Some(checkout().join("../shared/witness/cases")).filter(|path| path.exists());
    let cases = match witnesses.or(default) {
        Some(witnesses) => {
            let cases = tile_sim::witness::find_cases(&witnesses)?;
            ensure!(!cases.is_empty(), "{witnesses:?} has no witness cases");
            cases
        }
        None => Vec::new(),
    };

    let folder = std::path::absolute(folder)?;
    let parent = folder.parent().unwrap_or(&folder);
    fs::create_dir_all(parent).with_context(|| format!("cannot create {parent:?}"))?;
    let aside = tempfile::tempdir_in(parent)?;
    assemble(aside.path(), &cases)?;
    let bytes = bytes_in(aside.path())?;
    ensure!(bytes < MAX_BYTES, "the kit would have {bytes} bytes, but must have under {MAX_BYTES}");
    install(aside.path(), &folder).with_context(|| format!("cannot write {folder:?}"))?;
    let (megabytes, script) = (bytes as f64 / 1e6, folder.join("run.sh"));
    println!("The kit has {megabytes:.1} MB and {} witnesses. Run {script:?}.", cases.len());
    Ok(())
}

fn assemble(kit: &Path, cases: &[PathBuf]) -> Result<()> {
    let (source, bin) = (Path::new(env!("CARGO_MANIFEST_DIR")), kit.join("bin"));
    fs::create_dir(&bin)?;
    strip(&env::current_exe()?, &bin.join("tile-bench"))?;
    for (name, executable) in build_suites()? {
        strip(&executable, &bin.join(name))?;
    }
    pack_binaries(kit)?;
    copy_files(&source.join("peers"), &kit.join("peers"))?;
    crate::bench::export_vector_add(&kit.join("peers/vector_add"))?;
    fs::create_dir(kit.join("witnesses"))?;
    for case in cases {
        let name = case.file_name().with_context(|| format!("{case:?} has no name"))?;
        copy_files(case, &kit.join("witnesses").join(name))?;
    }
    fs::copy(source.join("run.sh"), kit.join("run.sh"))?;
    Ok(fs::write(kit.join(MANIFEST), serde_json::to_string(&Manifest::of_checkout())?)?)
}

/// The name and path of each test binary, built as this program was.
fn build_suites() -> Result<Vec<(String, PathBuf)>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "test",
        "-p",
        "tile-kernel",
        "-p",
        "tile-ops",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args(Stage::SUITES.map(|suite| format!("--test={}", suite.name())));
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let output = cargo.current_dir(checkout()).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the tests do not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let messages: Vec<serde_json::Value> = messages.collect::<Result<_, _>>()?;
    let executables = messages.iter().filter_map(|message| {
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    });
    Ok(executables.collect())
}

fn strip(from: &Path, to: &Path) -> Result<()> {
    let status = Command::new("strip").arg("-o").arg(to).arg(from).status();
    ensure!(status.context("cannot run `strip`")?.success(), "cannot strip {from:?}");
    Ok(())
}

/// Each binary holds the whole compiler, and packs to a quarter of its size.
fn pack_binaries(kit: &Path) -> Result<()> {
    let status = Command::new("tar").args(["-czf", "bin.tar.gz", "bin"]).current_dir(kit).status();
    ensure!(status.context("cannot run `tar`")?.success(), "cannot pack the binaries");
    Ok(fs::remove_dir_all(kit.join("bin"))?)
}

/// Copies a folder's files, and not its folders.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let path = entry.path();
        if path.is_file() {
            let copied = fs::copy(&path, to.join(entry.file_name()));
            copied.with_context(|| format!("cannot copy {path:?}"))?;
        }
    }
    Ok(())
}

fn bytes_in(path: &Path) -> io::Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}

/// Replaces the kit's own entries, and leaves any others, such as its results.
fn install(from: &Path, kit: &Path) -> io::Result<()> {
    fs::create_dir_all(kit)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let to = kit.join(entry.file_name());
        if to.is_dir() {
            fs::remove_dir_all(&to)?;
        }
        fs::rename(entry.path(), to)?;
    }
    Ok(())
}
