//! Puts a run of seeds before their judges. It goes on past failures, and shrinks the first of each kind.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, fs, process, thread};

use tile_ir::Mistake;
use tile_runtime::Features;

use crate::case::Case;
use crate::generate::{self, Tape};
use crate::judges::{Judge, Trial, Verdict};
use crate::shrink::shrink;

#[derive(Default)]
struct Campaign {
    /// For each judge, how often it gave each verdict, and how often its code used each feature.
    counts: BTreeMap<String, BTreeMap<&'static str, u64>>,
    /// How many cases passed before every judge.
    passed: u64,
    kinds: BTreeSet<String>,
    failures: Vec<String>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// The seeds that `TILE_FUZZ_SEED` and `TILE_FUZZ_CASES` ask for.
pub fn seeds(default_count: u64) -> Range<u64> {
    let first = setting("TILE_FUZZ_SEED", 0);
    first..first + setting("TILE_FUZZ_CASES", default_count)
}

/// The start of a failure's message without its numbers, so that shrinking keeps to one fault.
fn kind(message: &str) -> String {
    let words = message.lines().next().unwrap_or_default().split(' ');
    let is_plain = |word: &&str| !word.contains(|c: char| c.is_ascii_digit());
    words.filter(is_plain).take(if message.starts_with("element") { 1 } else { 12 }).collect()
}

/// Ends the process, naming the last seed that it was sent, if the next is too long in coming.
fn watchdog() -> mpsc::Sender<u64> {
    const PATIENCE: Duration = Duration::from_secs(300);
    let (sender, seeds) = mpsc::channel();
    thread::spawn(move || {
        let last = std::iter::from_fn(|| seeds.recv_timeout(PATIENCE).ok()).last();
        if let (Some(seed), Err(mpsc::TryRecvError::Empty)) = (last, seeds.try_recv()) {
            // The test harness would hide `println!`.
            let case = generate::case(&mut Tape::random(seed));
            let notice = format!("seed {seed} on some judge: it does not end\n{case}\n");
            io::stdout().write_all(notice.as_bytes()).unwrap();
            process::exit(1);
        }
    });
    sender
}

impl Campaign {
    fn try_seed(&mut self, seed: u64) {
        let case = generate::case(&mut Tape::random(seed));
        let (trial, mut passed) = (Trial::new(&case), true);
        for judge in Judge::panel(seed) {
            let verdict = judge.hear(&trial);
            let (name, features) = match verdict {
                Verdict::Passed(features) => ("passed", features),
                Verdict::Refused(_) => ("refused", Features::default()),
                Verdict::Excused => ("excused", Features::default()),
                Verdict::Failed(_) => ("failed", Features::default()),
            };
            let counts = self.counts.entry(judge.to_string()).or_default();
            for name in [name].into_iter().chain(features.iter().map(|feature| feature.name())) {
                *counts.entry(name).or_default() += 1;
            }
            passed &= name == "passed";
            match verdict {
                Verdict::Failed(message) => return self.report(seed, &judge, &message),
                // No device takes it.
                Verdict::Refused(Mistake::Padding) => return,
                _ => {}
            }
        }
        self.passed += u64::from(passed);
    }

    fn report(&mut self, seed: u64, judge: &Judge, message: &str) {
        let mut report =
            format!("seed {seed} on {judge}: {}", message.lines().next().unwrap_or_default());
        println!("{report}");
        if self.kinds.insert(format!("{judge} {}", kind(message))) {
            let failure = |case: &Case| match judge.hear(&Trial::new(case)) {
                Verdict::Failed(own) => Some(own).filter(|own| kind(own) == kind(message)),
                _ => None,
            };
            let case = shrink(seed, |case| failure(case).is_some());
            let message = failure(&Case::parse(&case))
                .unwrap_or_else(|| format!("only sometimes: {message}"));
            let comments = message.lines().take(8).map(|line| format!("// {line}\n"));
            let text = format!("// Seed {seed} on {judge}:\n{}{case}", String::from_iter(comments));
            let path = std::env::temp_dir().join(format!("tile-fuzz-{seed}.tir"));
            fs::write(&path, &text).unwrap();
            report = format!("{report}\nIt shrinks to {}:\n{text}", path.display());
        }
        self.failures.push(report);
    }
}

impl fmt::Display for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(judge, counts)| writeln!(f, "{judge}: {counts:?}"))
    }
}

#[test]
fn random_kernels_agree_with_the_reference() {
    let (mut campaign, seeds) = (Campaign::default(), seeds(200));
    let cases = seeds.end - seeds.start;
    let watchdog = watchdog();
    for seed in seeds {
        watchdog.send(seed).unwrap();
        campaign.try_seed(seed);
    }
    drop(watchdog);
    print!("{campaign}");
    assert!(campaign.failures.is_empty(), "{}", campaign.failures.join("\n"));
    assert!(campaign.passed >= cases * 2 / 3, "only {} of {cases} kernels ran", campaign.passed);
}
