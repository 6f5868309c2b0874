//! Targets against a peer, each over a group of figures.

use std::fmt;

use serde::Serialize;

use crate::bench::{BENCHMARKS, Scale, TUNED_TRITON};
use crate::figure::Figure;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Summary {
    Least,
    GeometricMean,
}

/// How the jobs' names start, a peer, and the least for a summary of its times over ours.
const TARGETS: &[(&str, &str, Summary, f64)] = &[
    ("cube/", "cuBLAS", Summary::Least, 1.05),
    ("gemm_", TUNED_TRITON, Summary::GeometricMean, 1.2),
    ("gemm_", "cuBLAS", Summary::Least, 0.9),
    ("attention_", TUNED_TRITON, Summary::Least, 1.3),
    ("attention_", "PyTorch", Summary::Least, 1.0),
    ("long_", "torch.compile", Summary::Least, 2.0),
    ("ops_", "PyTorch", Summary::GeometricMean, 2.0),
    ("llm/", "transformers", Summary::Least, 2.0),
    ("launch/", "Triton", Summary::Least, 2.0),
    ("compile_matmul/to_ptx", "Triton", Summary::Least, 30.0),
    ("compile_matmul/to_cubin", "Triton", Summary::Least, 2.0),
    ("compile_attention/to_ptx", "Triton", Summary::Least, 30.0),
    ("compile_attention/to_cubin", "Triton", Summary::Least, 2.0),
];

#[derive(Serialize)]
pub struct Margin {
    jobs: &'static str,
    peer: &'static str,
    judged_by: Summary,
    wanted: f64,
    /// These are unknown until both contenders have a time for every size.
    least: Option<f64>,
    geometric_mean: Option<f64>,
    met: Option<bool>,
}

/// The targets that some figure bears on.
pub fn margins(figures: &[Figure], scale: Scale) -> Vec<Margin> {
    let margins = TARGETS.iter().filter_map(|&(jobs, peer, judged_by, wanted)| {
        let covers = |benchmark: &str, size: &str| format!("{benchmark}/{size}").starts_with(jobs);
        let sizes = BENCHMARKS.iter().map(|benchmark| {
            benchmark.cases(scale).iter().filter(|case| covers(benchmark.name, case.size)).count()
        });
        let covered = figures.iter().filter(|figure| covers(figure.benchmark, figure.size));
        let entries = Vec::from_iter(covered.flat_map(|it| &it.peers).filter(|it| it.by == peer));
        let ratios = Vec::from_iter(entries.iter().filter_map(|entry| entry.ratio));
        let whole = ratios.len() == sizes.sum::<usize>();
        let least = ratios.iter().copied().reduce(f64::min).filter(|_| whole);
        let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
        let geometric_mean = whole.then(|| (logarithms / ratios.len() as f64).exp());
        let found = match judged_by {
            Summary::Least => least,
            Summary::GeometricMean => geometric_mean,
        };
        let met = found.map(|found| found >= wanted);
        let margin = Margin { jobs, peer, judged_by, wanted, least, geometric_mean, met };
        (!entries.is_empty()).then_some(margin)
    });
    margins.collect()
}

impl fmt::Display for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let over = match self.judged_by {
            Summary::Least => "at every size",
            Summary::GeometricMean => "in the geometric mean",
        };
        let jobs = self.jobs.trim_end_matches(['/', '_']);
        write!(
            f,
            "Target for {jobs}, {} x {} {over}: {}",
            self.wanted,
            self.peer,
            outcome(self.met)
        )?;
        match self.least.zip(self.geometric_mean) {
            Some((least, mean)) => write!(f, "; least {least:.2}, geometric mean {mean:.2}"),
            None => Ok(()),
        }
    }
}

pub fn outcome(met: Option<bool>) -> &'static str {
    met.map_or("not measured", |met| if met { "met" } else { "MISSED" })
}
