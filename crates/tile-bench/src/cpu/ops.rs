//! The kit's ops as workloads: those of `tile-ops` as `ops/NAME`, and the rest as `applications/NAME`.

use anyhow::Result;

use super::race::Race;
use super::{Against, Workload};
use crate::bench::BENCHMARKS;
use crate::ops::Op;

fn all() -> impl Iterator<Item = (String, Against, &'static Op)> {
    BENCHMARKS.iter().flat_map(|benchmark| {
        let (prefix, against) = match benchmark.name.starts_with("ops_") {
            true => ("ops", Against::Ready),
            false => (benchmark.name, Against::Best),
        };
        benchmark.ops.iter().map(move |op| (format!("{prefix}/{}", op.name), against, op))
    })
}

pub fn workloads() -> Vec<Workload> {
    let workload = |(name, against, op): (String, _, &Op)| Workload {
        name: name.leak(),
        against,
        sizes: op.cpu.1,
        run,
    };
    all().map(workload).collect()
}

fn run(race: &mut Race) -> Result<()> {
    let (.., op) = all().find(|it| it.0 == race.name).expect("the workload was made from an op");
    race.run_op(op.cpu.0)
}
