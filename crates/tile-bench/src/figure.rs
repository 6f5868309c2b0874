//! From measurements to figures: each contender's best time, its ratio to ours, and our targets.

use serde::Serialize;

use crate::bench::{
    BARE_CALL, BENCHMARKS, Benchmark, COPY, Case, Goal, Measurement, OURS, OWN_SM_80, Platform,
    Work,
};
use crate::job::Verdict;
use crate::report::{Record, Report};

/// One benchmark at one size.
#[derive(Serialize)]
pub struct Figure {
    pub benchmark: &'static str,
    pub size: &'static str,
    pub dims: &'static [usize],
    pub ours: Entry,
    /// Our gigabytes or gigaflops a second.
    pub rate: Option<(f64, &'static str)>,
    pub target: Option<Target>,
    pub peers: Vec<Entry>,
}

/// One contender's result.
#[derive(Serialize)]
pub struct Entry {
    pub by: &'static str,
    /// `passed`, or why there is no time.
    pub status: &'static str,
    pub seconds: Option<f64>,
    /// Its time over ours: above 1, we are faster.
    pub ratio: Option<f64>,
    pub tiling: String,
    pub sass: Option<String>,
}

#[derive(Serialize)]
pub struct Target {
    pub wanted: String,
    pub share: Option<f64>,
    /// Unknown without the times.
    pub met: Option<bool>,
}

/// The figures of every case that the report has a record of.
pub fn figures(report: &Report) -> Vec<Figure> {
    let mut figures: Vec<Figure> = Vec::new();
    for benchmark in BENCHMARKS {
        for case in benchmark.cases(report.scale) {
            let copy = figures.iter().find(|figure| figure.benchmark == COPY.name);
            let copy_rate = copy.and_then(|copy| Some(copy.rate?.0));
            figures.extend(figure(report, benchmark, &case, copy_rate));
        }
    }
    figures
}

fn figure(
    report: &Report,
    benchmark: &Benchmark,
    case: &Case,
    copy: Option<f64>,
) -> Option<Figure> {
    let record = |job: &str| report.find(benchmark.stage, &format!("{}/{job}", benchmark.name));
    let own_record = record(case.size);
    let ours = entry(OURS, own_record, case);
    let platform = report.machine.platform();
    let peers = benchmark.peers(platform);
    own_record.or(peers.iter().find_map(|peer| record(peer)))?;
    let peers = peers.iter().map(|&peer| {
        let in_python = benchmark.python_peers(platform).any(|it| it == peer);
        let entry = entry(peer, if in_python { record(peer) } else { own_record }, case);
        Entry {
            ratio: entry.seconds.zip(ours.seconds).map(|(theirs, ours)| theirs / ours),
            ..entry
        }
    });
    let peers: Vec<Entry> = peers.collect();
    let rate = ours.seconds.and_then(|seconds| match benchmark.work(case, report.scale) {
        Work::Bytes(bytes) => Some((bytes as f64 / seconds / 1e9, "GB/s")),
        Work::Flops(flops) => Some((flops as f64 / seconds / 1e9, "GFLOP/s")),
        Work::Latency => None,
    });
    let share_of = |what: &str, least: f64, share: Option<f64>| {
        let wanted = format!("{:.0}% of {what}", 100.0 * least);
        Some(Target { wanted, share, met: share.map(|share| share >= least) })
    };
    let target = benchmark.goal.and_then(|goal| match goal {
        Goal::ShareOfCopy { .. } if platform == Platform::Cpu || case.size == "small" => None,
        Goal::ShareOfCopy { cuda, vulkan } => {
            let least = if platform == Platform::Vulkan { vulkan } else { cuda };
            share_of("copy", least, rate.zip(copy).map(|((rate, _), copy)| rate / copy))
        }
        Goal::ShareOfSm80(least) => {
            let peer = peers.iter().find(|peer| peer.by == OWN_SM_80 && case.size == "large")?;
            share_of(OWN_SM_80, least, peer.ratio)
        }
        Goal::Launch if platform == Platform::Vulkan => None,
        Goal::Launch => {
            let (wanted, most) = match peers.iter().find(|peer| peer.by == BARE_CALL) {
                Some(bare) => ("bare call + 150 ns", bare.seconds.map(|seconds| seconds + 150e-9)),
                None => ("under 1 µs", Some(1e-6)),
            };
            let met = ours.seconds.zip(most).map(|(seconds, most)| seconds <= most);
            Some(Target { wanted: wanted.into(), share: None, met })
        }
        Goal::UnderSeconds(most) => Some(Target {
            wanted: format!("under {} ms", 1e3 * most),
            share: None,
            met: ours.seconds.map(|seconds| seconds < most),
        }),
    });
    let Case { size, dims, .. } = *case;
    Some(Figure { benchmark: benchmark.name, size, dims, ours, rate, target, peers })
}

fn entry(by: &'static str, record: Option<&Record>, case: &Case) -> Entry {
    let measurements = record.iter().flat_map(|record| &record.measurements);
    let seconds = |measurement: &Measurement| measurement.seconds.unwrap_or(f64::INFINITY);
    let best = measurements
        .filter(|measurement| measurement.by == by && measurement.size == case.size)
        .min_by(|a, b| seconds(a).total_cmp(&seconds(b)));
    Entry {
        by,
        status: (record.filter(|record| best.is_some() || record.verdict != Verdict::Passed))
            .map_or("not run", |record| record.verdict.words()),
        seconds: best.and_then(|best| best.seconds),
        ratio: None,
        tiling: best.map(|best| best.tiling.clone()).unwrap_or_default(),
        sass: best.and_then(|best| best.sass.clone()),
    }
}
