//! The CPU device beside PyTorch, NumPy, `gemm` and hand-fused Rust, on one core and on all.
//!
//! To add a workload, list it in [`WORKLOADS`], and give `peers/cpu_peer.py` a function of its name.

mod kernels;
mod ops;
mod products;
mod race;
mod workloads;

use std::num::{NonZeroUsize, ParseIntError};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::race::{Race, Times};
use self::workloads::WORKLOADS;
use crate::bench::{HAND_FUSED, OURS, extents};
use crate::python::Python;

const PEERS: [&str; 4] = [HAND_FUSED, "gemm", "NumPy", "PyTorch"];

#[derive(clap::Args)]
pub struct Options {
    /// The Python that has PyTorch.
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// The Python that has NumPy, if that is another.
    #[arg(long, value_name = "PROGRAM")]
    numpy: Option<PathBuf>,
    /// The numbers of threads to use [default: one, and all]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    threads: Vec<u16>,
    /// Runs the chosen workloads at this size, such as `300x700`, and not at their own. It may be repeated.
    #[arg(long, value_name = "EXTENTS", value_parser = parse_size, requires = "only")]
    size: Vec<&'static [usize]>,
    /// Runs only the cases whose name and size, as in `softmax 64x256`, start with one of these.
    #[arg(value_name = "CASE")]
    only: Vec<String>,
}

fn parse_size(text: &str) -> Result<&'static [usize], ParseIntError> {
    let extents = text.split('x').map(|extent| extent.parse().map(NonZeroUsize::get));
    Ok(extents.collect::<Result<Vec<_>, _>>()?.leak())
}

pub struct Workload {
    name: &'static str,
    against: Against,
    /// Sizes that fit the caches come first, and odd ones last.
    sizes: &'static [&'static [usize]],
    run: fn(&mut Race) -> Result<()>,
}

/// Whose time ours is divided by.
#[derive(Clone, Copy, PartialEq)]
enum Against {
    HandFused,
    /// PyTorch, which takes several ops to do it.
    Eager,
    /// PyTorch's equivalent of an op of `tile-ops`.
    Ready,
    /// The best of `gemm` and NumPy, because PyTorch's BLAS is slow on some processors.
    Blas,
    Best,
}

impl Against {
    fn ratio(self, times: &Times) -> Option<f64> {
        let peers: &[&str] = match self {
            Against::HandFused => &[HAND_FUSED],
            Against::Eager | Against::Ready => &["PyTorch"],
            Against::Blas => &["gemm", "NumPy"],
            Against::Best => &PEERS,
        };
        let best = peers.iter().filter_map(|peer| times.get(peer)).copied().reduce(f64::min)?;
        Some(times[OURS] / best)
    }
}

impl Options {
    /// The sizes at which `workload` is to run.
    fn cases<'a>(&self, workload: &'a Workload) -> Vec<(&'a Workload, &'static [usize])> {
        let sizes = if self.size.is_empty() { workload.sizes } else { &self.size };
        let is_chosen = |dims: &&[usize]| {
            let case = format!("{} {}", workload.name, extents(dims));
            dims.len() == workload.sizes[0].len()
                && (self.only.is_empty() || self.only.iter().any(|start| case.starts_with(start)))
        };
        sizes.iter().copied().filter(is_chosen).map(|dims| (workload, dims)).collect()
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut counts = Vec::from_iter(options.threads.iter().map(|&count| usize::from(count)));
    if counts.is_empty() {
        counts = vec![1, std::thread::available_parallelism()?.get()];
        counts.dedup();
    }
    let ready = ops::workloads();
    let cases = Vec::from_iter(WORKLOADS.iter().chain(&ready).flat_map(|it| options.cases(it)));
    ensure!(!cases.is_empty(), "no workload has such a name and a size with so many extents");
    let mut one_core = std::collections::HashMap::new();
    for threads in counts {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        let programs = [
            ("NumPy", options.numpy.as_ref().unwrap_or(&options.python)),
            ("PyTorch", &options.python),
        ];
        let mut pythons = Python::start_all(programs, threads);
        println!(
            "\nThreads: {threads}. Times are in µs, and the ratio is ours over the peer's to beat.\n"
        );
        println!(
            "| Workload | Size | Ours | {} | Ratio | Over one core |\n{}|",
            PEERS.join(" | "),
            "|---".repeat(9)
        );
        let mut ratios = Vec::new();
        for &(workload, dims) in &cases {
            let case = format!("{} {}", workload.name, extents(dims));
            let times = pool.install(|| Race::hold(workload, dims, &mut pythons))?;
            let ratio = workload.against.ratio(&times);
            ratios.extend(ratio.map(|ratio| (workload.against, ratio)));
            let gain = one_core.get(&case).map(|time| time / times[OURS]);
            if threads == 1 {
                one_core.insert(case, times[OURS]);
            }
            let micros =
                |by| times.get(by).map(|time| format!("{:.1}", time * 1e6)).unwrap_or_default();
            let [ratio, gain] =
                [ratio, gain].map(|x| x.map(|x| format!("{x:.2}")).unwrap_or_default());
            let (name, size, peers) = (workload.name, extents(dims), PEERS.map(micros).join(" | "));
            println!("| {name} | {size} | {} | {peers} | {ratio} | {gain} |", micros(OURS));
        }
        for (against, what) in [(Against::Eager, "Fused work"), (Against::Ready, "`tile-ops`")] {
            let logs =
                Vec::from_iter(ratios.iter().filter(|it| it.0 == against).map(|it| it.1.ln()));
            if !logs.is_empty() {
                let gain = (-logs.iter().sum::<f64>() / logs.len() as f64).exp();
                println!("\n{what} is {gain:.2} times as fast as PyTorch, by geometric mean.");
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
