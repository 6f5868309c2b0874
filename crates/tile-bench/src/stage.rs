//! The stages of a run, simplest first, and the jobs in each.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::bench::{BENCHMARKS, Benchmark};
use crate::job::{Job, Kind};
use crate::session::Session;
use crate::witness;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Another compiler's PTX, through our driver calls
    Witnesses,
    /// The device tests
    Device,
    /// Queues, graphs and caches, and an exported kernel in CuPy
    Runtime,
    /// Random kernels, compared with the CPU
    Fuzz,
    /// The tests of tile-ops
    Ops,
    /// Memory-bound benchmarks
    Memory,
    /// Matrix product benchmarks
    Matmul,
    /// On Hopper: large and model-like bf16 products
    Gemm,
    /// On Hopper: skinny and odd bf16 products
    Skinny,
    /// On Hopper: attention
    Attention,
    /// On Hopper: softmax and layer norm of long rows
    Rows,
    /// Each op of tile-ops beside PyTorch in eager mode
    Eager,
    /// The llm example's decoding, beside transformers
    Llm,
    /// Launch and compile times
    Overhead,
}

impl Stage {
    /// Each is a test binary of the same name.
    pub const SUITES: [Stage; 4] = [Stage::Device, Stage::Runtime, Stage::Fuzz, Stage::Ops];
    pub const BENCHMARKS: [Stage; 9] = {
        use Stage::*;
        [Memory, Matmul, Gemm, Skinny, Attention, Rows, Eager, Llm, Overhead]
    };

    /// Whether its tiles and targets are Hopper's alone.
    pub fn needs_hopper(self) -> bool {
        matches!(self, Stage::Gemm | Stage::Skinny | Stage::Attention | Stage::Rows)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Its jobs. There are none only for a kit with no witnesses.
    pub fn jobs(self, session: &Session) -> Result<Vec<Job>> {
        match self {
            Stage::Witnesses => witness_jobs(session),
            Stage::Runtime => Ok(test_jobs(session, &self.name())?
                .into_iter()
                .chain([cupy_job(session)])
                .collect()),
            _ if Stage::SUITES.contains(&self) => test_jobs(session, &self.name()),
            _ => {
                let benchmarks = BENCHMARKS.iter().filter(|benchmark| benchmark.stage == self);
                Ok(benchmarks.flat_map(|benchmark| benchmark_jobs(session, benchmark)).collect())
            }
        }
    }
}

fn witness_jobs(session: &Session) -> Result<Vec<Job>> {
    let folder = session.home.join("witnesses");
    let cases = if folder.exists() { witness::simplest_first(&folder)? } else { Vec::new() };
    let jobs = cases.iter().map(|case| {
        let mut command = Command::new(&session.program);
        command.arg("witness").arg(case);
        let name = case.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Job { name, kind: Kind::Own, command }
    });
    Ok(jobs.collect())
}

fn cupy_job(session: &Session) -> Job {
    let (mut command, peers) = (Command::new(&session.options.python), session.home.join("peers"));
    command.arg("-B").args(["cupy_export.py", "vector_add"].map(|name| peers.join(name)));
    Job { name: "export/CuPy".into(), kind: Kind::Peer, command }
}

fn test_jobs(session: &Session, suite: &str) -> Result<Vec<Job>> {
    let job = |name: &str, kind, arguments: &[&str]| {
        let mut command = Command::new(session.home.join("bin").join(suite));
        command.args(arguments);
        Job { name: name.into(), kind, command }
    };
    let listing = session.output_of(job("list", Kind::Own, &["--list", "--format", "terse"]))?;
    let names: Vec<_> = listing.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    ensure!(!names.is_empty(), "`{suite}` lists no tests");
    let jobs = names.iter().map(|name| job(name, Kind::Test, &["--exact", name, "--nocapture"]));
    Ok(jobs.collect())
}

/// One job for each size of ours. A peer does all sizes in one, because it takes seconds to start.
fn benchmark_jobs(session: &Session, benchmark: &Benchmark) -> Vec<Job> {
    let (machine, scale) = (&session.report.machine, session.report.scale);
    let scale_name = format!("{scale:?}").to_lowercase();
    let ours = benchmark.cases(scale).into_iter().map(|case| {
        let mut command = Command::new(&session.program);
        command.args(["measure", benchmark.name, case.size, &scale_name]);
        Job { name: format!("{}/{}", benchmark.name, case.size), kind: Kind::Own, command }
    });
    let peers = benchmark.python_peers(machine.platform()).map(|peer| {
        let (python, scripts) = (&session.options.python, session.home.join("peers"));
        let is_python = benchmark.ops.is_empty();
        let mut command = Command::new(if is_python { python } else { &session.program });
        if is_python {
            command.arg("-B").arg(scripts.join("run.py"));
            command.arg(benchmark.request(peer, machine, scale).to_string());
        } else {
            // An op's inputs are made in Rust, which then starts Python.
            command.args(["ops-peer", benchmark.name, &scale_name, machine.peer_device()]);
            command.arg(python).arg(scripts.join("ops_peer.py"));
        }
        // glibc then reuses freed memory, so a peer that allocates its result pays no page faults.
        command.env("MALLOC_MMAP_MAX_", "0").env("MALLOC_TRIM_THRESHOLD_", "17179869184");
        Job { name: format!("{}/{peer}", benchmark.name), kind: Kind::Peer, command }
    });
    ours.chain(peers).collect()
}
