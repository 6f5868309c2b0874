//! Benchmarks of tile-kernel beside its peers, and the kit that takes them and the tests to a GPU.
//!
//! The process that the user starts never opens a device. It runs each test and benchmark as a
//! child, which is often this program again under a hidden command, and keeps the report.

mod bench;
mod bisect;
mod build_time;
mod chart;
mod cpu;
mod figure;
mod job;
mod kit;
mod margin;
mod ops;
mod python;
mod report;
mod session;
mod stage;
mod table;
mod witness;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::kit::Manifest;
use crate::report::{Machine, Report};
use crate::session::{Options, Session};
use crate::stage::Stage;

/// Benchmarks of tile-kernel, and the hardware kit.
#[derive(Parser)]
enum Command {
    /// Runs the benchmarks and their peers on TILE_DEVICE, or else on the best device.
    Bench {
        #[command(flatten)]
        options: Options,
    },
    /// Races the CPU device against its peers at every family of op.
    Cpu(cpu::Options),
    /// Times a user's first build, and their `cargo check` after editing a kernel.
    Build,
    /// Draws the results of a run as SVG.
    Chart(chart::Options),
    /// Writes a folder whose run.sh tests and measures a GPU, and needs only its driver.
    Kit {
        /// A new or empty folder, or an earlier kit.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Witness cases to take along [default: ../shared/witness/cases, if it exists]
        #[arg(long, value_name = "DIR")]
        witnesses: Option<PathBuf>,
    },
    /// Runs a kit on TILE_DEVICE, or else on cuda:0 and then on vulkan:0. This is what run.sh does.
    RunKit {
        /// The kit's folder.
        #[arg(long, value_name = "DIR")]
        kit: PathBuf,
        /// The stages to run [default: all]
        #[arg(value_name = "STAGE")]
        stages: Vec<Stage>,
        /// Runs only what the report lacks or did not reach.
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Joins reports from one kit on one model of GPU. Of two results the later is kept.
    Merge {
        /// Where to write report.json and report.txt.
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// The report.json files, oldest first.
        #[arg(value_name = "REPORT", required = true)]
        reports: Vec<PathBuf>,
    },
    #[command(hide = true)]
    Describe,
    #[command(hide = true)]
    Witness { case: PathBuf },
    #[command(hide = true)]
    Measure { benchmark: String, size: String, scale: bench::Scale },
    #[command(hide = true)]
    OpsPeer {
        benchmark: String,
        scale: bench::Scale,
        device: String,
        python: PathBuf,
        script: PathBuf,
    },
}

fn main() -> ExitCode {
    dispatch(Command::parse()).unwrap_or_else(|error| {
        eprintln!("{}{error:#}", job::ERROR);
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Bench { options } => run_benchmarks(options),
        Command::Cpu(options) => cpu::run(options),
        Command::Build => build_time::run().map(|()| ExitCode::SUCCESS),
        Command::Chart(options) => chart::run(options).map(|()| ExitCode::SUCCESS),
        Command::Kit { folder, witnesses } => {
            kit::write(&folder, witnesses).map(|()| ExitCode::SUCCESS)
        }
        Command::RunKit { kit, stages, resume, options } => run_kit(kit, &stages, resume, options),
        Command::Merge { out, reports } => merge(&out, &reports),
        Command::Describe => {
            println!("{}", serde_json::to_string(&Machine::describe()?)?);
            Ok(ExitCode::SUCCESS)
        }
        Command::Witness { case } => witness::run(&case),
        Command::Measure { benchmark, size, scale } => bench::measure(&benchmark, &size, scale),
        Command::OpsPeer { benchmark, scale, device, python, script } => ops::kit::measure_peer(
            bench::named(&benchmark)?.ops,
            scale,
            &device,
            [&python, &script],
        ),
    }
}

fn run_benchmarks(options: Options) -> Result<ExitCode> {
    let out = options.out().unwrap_or_else(|| kit::checkout().join("target/bench"));
    let home = env!("CARGO_MANIFEST_DIR").into();
    let mut session = Session::start(home, Manifest::of_checkout(), "", out, options)?;
    session.run(&Stage::BENCHMARKS, false)?;
    Ok(conclude([&session.report]))
}

fn run_kit(kit: PathBuf, stages: &[Stage], resume: bool, options: Options) -> Result<ExitCode> {
    let out = options.out().unwrap_or_else(|| kit.join("results"));
    let start = |device, out| {
        Session::start(kit.clone(), Manifest::read(&kit)?, device, out, options.clone())
    };
    // Falling back to the CPU, or to a software driver, would pass every test and prove nothing.
    let mut sessions = vec![start("cuda", out.clone())?];
    let mut absence = None;
    if session::variable("TILE_DEVICE").is_none() {
        match start("vulkan", out.join("vulkan")) {
            Ok(vulkan) if !vulkan.report.machine.simulated => sessions.push(vulkan),
            Ok(vulkan) => absence = Some(format!("{} is software", vulkan.report.machine.device)),
            Err(error) => absence = Some(format!("{error:#}")),
        }
    }
    for session in &mut sessions {
        session.continue_report()?;
        session.run(stages, resume)?;
    }
    let status = conclude(sessions.iter().map(|session| &session.report));
    absence.inspect(|reason| println!("Nothing ran on Vulkan: {reason}"));
    Ok(status)
}

fn merge(out: &Path, reports: &[PathBuf]) -> Result<ExitCode> {
    let mut merged = Report::read(&reports[0])?;
    for path in &reports[1..] {
        merged.merge(Report::read(path)?).with_context(|| format!("cannot merge {path:?}"))?;
    }
    merged.save(out)?;
    Ok(conclude([&merged]))
}

fn conclude<'a>(reports: impl IntoIterator<Item = &'a Report>) -> ExitCode {
    let mut passed = true;
    for report in reports {
        print!("\n{}", table::Table(report));
        passed &= report.passed();
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
