//! A Python peer, which stays alive and answers each line of JSON with another.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

pub struct Python {
    pub name: &'static str,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Python {
    /// Those that start. The others are reported.
    pub fn start_all(programs: [(&'static str, &PathBuf); 2], threads: usize) -> Vec<Python> {
        let start = |(name, program)| {
            Python::start(name, program, threads)
                .inspect_err(|error| eprintln!("{name} is missing: {error}"))
                .ok()
        };
        programs.into_iter().filter_map(start).collect()
    }

    fn start(name: &'static str, program: &PathBuf, threads: usize) -> Result<Python> {
        let mut command = Command::new(program);
        command
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/peers/cpu_peer.py"), name])
            .envs(
                ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]
                    .map(|key| (key, threads.to_string())),
            )
            // Its idle threads must not spin into the next contender's turn.
            .envs([("KMP_BLOCKTIME", "1"), ("OPENBLAS_THREAD_TIMEOUT", "22")])
            // A peer that allocates its results is spared their page faults.
            .envs([("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "2000000000")]);
        Python::spawn(name, &mut command)
    }

    /// Starts a script whose first answer is its library's version.
    pub fn spawn(name: &'static str, command: &mut Command) -> Result<Python> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut python = Python { name, child, answers };
        eprintln!("{name} {}", python.answer()?.as_str().unwrap_or_default());
        Ok(python)
    }

    pub fn ask(&mut self, request: &Value) -> Result<Value> {
        writeln!(self.child.stdin.as_mut().expect("it is piped"), "{request}")?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("{} did not answer", self.name))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        _ = self.child.wait();
    }
}
