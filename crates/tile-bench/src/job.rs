//! One child process with a time limit, and what became of it.

use std::fs;
use std::io::ErrorKind;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

/// The exit status of a child that cannot run here. Its last line of standard error says why.
pub const CANNOT_RUN: u8 = 77;

/// What starts the line on which this program, or a test that returns an error, says why it failed.
pub const ERROR: &str = "Error: ";

/// A process stuck in the driver may never die, so it is not waited for longer than this.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Skipped,
    /// A peer is not installed.
    Missing,
    Failed,
    Crashed,
    TimedOut,
    NotReached,
}

impl Verdict {
    pub const ALL: [Verdict; 7] = {
        use Verdict::*;
        [Passed, Skipped, Missing, Failed, Crashed, TimedOut, NotReached]
    };

    pub fn is_bad(self) -> bool {
        !matches!(self, Verdict::Passed | Verdict::Skipped | Verdict::Missing)
    }

    pub fn words(self) -> &'static str {
        match self {
            Verdict::Passed => "passed",
            Verdict::Skipped => "skipped",
            Verdict::Missing => "missing",
            Verdict::Failed => "FAILED",
            Verdict::Crashed => "CRASHED",
            Verdict::TimedOut => "TIMED OUT",
            Verdict::NotReached => "NOT REACHED",
        }
    }
}

/// What a job runs, which decides how its ending is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// This program, or a test binary's list.
    Own,
    /// One test of a test binary.
    Test,
    /// A Python peer.
    Peer,
}

pub struct Job {
    pub name: String,
    pub kind: Kind,
    pub command: Command,
}

pub struct Ending {
    pub verdict: Verdict,
    pub stdout: String,
    /// Unless it passed: a line that says why, and then all that it printed.
    pub detail: String,
}

impl Job {
    pub fn run(&mut self, limit: Duration) -> Result<Ending> {
        // Files, unlike pipes, neither fill up nor stay open in a grandchild.
        let [out, err] = [tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?];
        self.command.stdin(Stdio::null()).stdout(out.reopen()?).stderr(err.reopen()?);
        let mut child = match self.command.spawn() {
            Ok(child) => child,
            Err(error) => {
                let absent = self.kind == Kind::Peer && error.kind() == ErrorKind::NotFound;
                let verdict = if absent { Verdict::Missing } else { Verdict::Failed };
                let detail = format!("cannot start {:?}: {error}", self.command.get_program());
                return Ok(Ending { verdict, stdout: String::new(), detail });
            }
        };
        let status = child.wait_timeout(limit)?;
        if status.is_none() {
            child.kill()?;
            child.wait_timeout(TIME_TO_DIE)?;
        }
        let read = |file| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (stdout, stderr) = (read(&out)?, read(&err)?);
        let (verdict, reason) = match status {
            Some(status) => self.judge(status, &stdout, &stderr),
            None => (Verdict::TimedOut, format!("killed after {limit:.0?}")),
        };
        let detail = match verdict {
            Verdict::Passed => String::new(),
            Verdict::Skipped | Verdict::Missing => reason,
            _ => format!("{reason}\n{stderr}{stdout}"),
        };
        Ok(Ending { verdict, stdout, detail })
    }

    fn judge(&self, status: ExitStatus, stdout: &str, stderr: &str) -> (Verdict, String) {
        let verdict = match (status.code(), self.kind) {
            (None, _) => return (Verdict::Crashed, status.to_string()),
            (Some(0), Kind::Test) if !stdout.contains("ok. 1 passed") => {
                return (Verdict::Skipped, "the test is ignored".into());
            }
            (Some(0), _) => Verdict::Passed,
            (Some(code), Kind::Own) if code == i32::from(CANNOT_RUN) => Verdict::Skipped,
            (Some(code), Kind::Peer) if code == i32::from(CANNOT_RUN) => Verdict::Missing,
            _ => Verdict::Failed,
        };
        let panic = stderr.lines().skip_while(|line| !line.contains(" panicked at ")).nth(1);
        let last = stderr.lines().rfind(|line| !line.is_empty());
        let error = stderr.lines().find_map(|line| line.strip_prefix(ERROR));
        (verdict, panic.or(error).or(last).map_or(status.to_string(), str::to_owned))
    }
}
