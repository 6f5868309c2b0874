//! Runs stages within their budgets. The report is saved after every job, with the jobs still to
//! come marked as not reached, so it is true whenever this process dies.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use tile_kernel::{Feature, Target};

use crate::bench::{Measurement, Platform, Scale};
use crate::bisect::{WITHOUT, bisect};
use crate::job::{Job, Kind, Verdict};
use crate::kit::Manifest;
use crate::report::{Machine, Record, Report};
use crate::stage::Stage;

/// Peers and fuzz tests compile many kernels, and get this many timeouts.
const LONG_JOB: u32 = 4;

#[derive(Args, Clone)]
pub struct Options {
    /// Runs only the jobs whose names contain this.
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// Runs the benchmarks at tiny sizes, to check them and not to time them.
    #[arg(long)]
    rehearse: bool,
    /// Time for one job. Peers and fuzz tests get four times as long.
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    /// Time for one stage.
    #[arg(long, value_name = "SECONDS", default_value_t = 450)]
    budget: u32,
    /// The Python that has the peers.
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    pub python: PathBuf,
    /// Where to write report.json and report.txt [default: $OUT, else the kit's results/ or
    /// target/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Options {
    pub fn out(&self) -> Option<PathBuf> {
        self.out.clone().or_else(|| variable("OUT").map(PathBuf::from))
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}

pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub struct Session {
    /// The folder that has `peers` and, if it is a kit, `bin` and `witnesses`.
    pub home: PathBuf,
    /// This program.
    pub program: PathBuf,
    pub options: Options,
    pub report: Report,
    out: PathBuf,
}

impl Session {
    /// Finds out what `TILE_DEVICE` is, or else `default_device`.
    pub fn start(
        home: PathBuf,
        build: Manifest,
        default_device: &str,
        out: PathBuf,
        options: Options,
    ) -> Result<Session> {
        let program = env::current_exe()?;
        let mut command = Command::new(&program);
        let device = variable("TILE_DEVICE").unwrap_or(default_device.into());
        command.arg("describe").env("TILE_DEVICE", device);
        let job = Job { name: "describe".into(), kind: Kind::Own, command };
        let description = output_of(job, options.timeout()).context("cannot open the device")?;
        let machine: Machine = serde_json::from_str(&description)?;
        let scale = match &machine {
            _ if options.rehearse || machine.simulated || !build.optimised => Scale::Rehearsal,
            machine if machine.platform() == Platform::Cpu => Scale::Cpu,
            _ => Scale::Gpu,
        };
        Ok(Session { home, program, options, report: Report::new(build, machine, scale), out })
    }

    /// Takes in the report that an earlier run left in the output folder.
    pub fn continue_report(&mut self) -> Result<()> {
        let path = self.out.join(Report::FILE);
        if path.exists() {
            let merged = Report::read(&path).and_then(|earlier| self.report.merge(earlier));
            merged.with_context(|| format!("cannot add to {path:?}: move it, or set OUT"))?;
        }
        Ok(())
    }

    /// What a job that must pass prints.
    pub fn output_of(&self, mut job: Job) -> Result<String> {
        job.command.env("TILE_DEVICE", self.report.machine.selector());
        output_of(job, self.options.timeout())
    }

    /// Runs these stages, or all if there are none, in their own order.
    pub fn run(&mut self, stages: &[Stage], resume: bool) -> Result<()> {
        let mut matched = 0;
        for &stage in Stage::value_variants() {
            if stages.is_empty() || stages.contains(&stage) {
                matched += self.run_stage(stage, resume)?;
            }
        }
        let only = &self.options.only;
        ensure!(matched > 0 || only.is_empty(), "no job's name contains {only:?}");
        self.report.save(&self.out)?;
        println!("The report is in {:?}.", self.out);
        Ok(())
    }

    /// How many of its jobs match `--only`.
    fn run_stage(&mut self, stage: Stage, resume: bool) -> Result<usize> {
        let deadline = Instant::now() + Duration::from_secs(self.options.budget.into());
        let mut jobs = self.list(stage);
        jobs.retain(|job| job.name.contains(&self.options.only));
        for job in &jobs {
            if self.report.find(stage, &job.name).is_none() {
                self.report.put(Record::new(stage, &job.name, Verdict::NotReached, ""));
            }
        }
        for job in &mut jobs {
            if resume && self.report.reached(stage, &job.name) {
                continue;
            }
            self.report.save(&self.out)?;
            let Some(record) = self.run_job(stage, job, deadline)? else {
                println!("{}: stopped at its budget; continue with --resume", stage.name());
                break;
            };
            let (verdict, name) = (record.verdict.words(), &record.name);
            println!("{verdict:<9} {} {name} ({:.1} s)", stage.name(), record.seconds);
            self.report.put(record);
        }
        // Another compiler's code has none of our features.
        for job in jobs.iter_mut().filter(|job| job.kind != Kind::Peer && stage != Stage::Witnesses)
        {
            if self.report.find(stage, &job.name).is_some_and(Record::awaits_bisection) {
                self.report.save(&self.out)?;
                self.bisect_job(stage, job, deadline)?;
            }
        }
        Ok(jobs.len())
    }

    /// Adds to a failed job's record which features it fails with, if the stage has the time.
    fn bisect_job(&mut self, stage: Stage, job: &mut Job, deadline: Instant) -> Result<()> {
        let machine = &self.report.machine;
        let Some(target) = machine.target() else { return Ok(()) };
        let features = Feature::ALL.iter().filter(|feature| feature.is_on(target));
        let finding = bisect(&Vec::from_iter(features.map(|feature| feature.name())), |off| {
            let already = Some(&*machine.without).filter(|names| !names.is_empty());
            job.command.env(WITHOUT, [already.as_slice(), off].concat().join(","));
            Ok(self.run_job(stage, job, deadline)?.map(|run| run.verdict == Verdict::Passed))
        })?;
        let said = finding.as_ref().map_or("out of time; use --resume".into(), ToString::to_string);
        println!("{:<9} {} {}: {said}", "bisected", stage.name(), job.name);
        let mut records = self.report.records.iter_mut();
        if let Some(record) = records.find(|it| it.stage == stage && it.name == job.name) {
            record.bisection = finding;
        }
        Ok(())
    }

    /// A stage's jobs. If it has none, the report says why.
    fn list(&mut self, stage: Stage) -> Vec<Job> {
        const WHOLE: &str = "(all)";
        self.report.records.retain(|record| record.stage != stage || record.name != WHOLE);
        let (verdict, detail) = match stage.jobs(self) {
            _ if stage.needs_hopper() && self.report.machine.target() != Some(Target::Sm90a) => {
                (Verdict::Skipped, "it needs an sm_90a device".into())
            }
            Ok(jobs) if !jobs.is_empty() => return jobs,
            Ok(_) => (Verdict::Skipped, "this kit has none".into()),
            Err(error) => (Verdict::Failed, format!("{error:#}")),
        };
        self.report.put(Record::new(stage, WHOLE, verdict, &detail));
        Vec::new()
    }

    /// Nothing if the stage's time ran out first.
    fn run_job(&self, stage: Stage, job: &mut Job, deadline: Instant) -> Result<Option<Record>> {
        let start = Instant::now();
        let Some(left) = deadline.checked_duration_since(start) else { return Ok(None) };
        let long = job.kind == Kind::Peer || stage == Stage::Fuzz;
        let timeout = self.options.timeout() * if long { LONG_JOB } else { 1 };
        job.command.env("TILE_DEVICE", self.report.machine.selector());
        let ending = job.run(timeout.min(left))?;
        if ending.verdict == Verdict::TimedOut && left < timeout {
            return Ok(None);
        }
        let mut record = Record::new(stage, &job.name, ending.verdict, &ending.detail);
        record.seconds = start.elapsed().as_secs_f64();
        if Stage::BENCHMARKS.contains(&stage) {
            record.measurements = ending.stdout.lines().filter_map(Measurement::parse).collect();
        }
        if self.report.scale == Scale::Rehearsal {
            record.measurements.iter_mut().for_each(|it| (it.seconds, it.spread) = (None, None));
        }
        Ok(Some(record))
    }
}

fn output_of(mut job: Job, timeout: Duration) -> Result<String> {
    let ending = job.run(timeout)?;
    ensure!(ending.verdict == Verdict::Passed, "{}", ending.detail.lines().next().unwrap_or(""));
    Ok(ending.stdout)
}
