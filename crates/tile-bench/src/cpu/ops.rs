//! The ops of `tile-ops` as workloads, each under its name with `ops/` in front.

use anyhow::Result;

use super::race::Race;
use super::{Against, Workload};

const PREFIX: &str = "ops/";

pub fn workloads() -> Vec<Workload> {
    let workload = |op: &crate::ops::Op| {
        let name = format!("{PREFIX}{}", op.name).leak();
        Workload { name, against: Against::Ready, sizes: op.cpu.1, run }
    };
    crate::ops::all().map(workload).collect()
}

fn run(race: &mut Race) -> Result<()> {
    let op = crate::ops::all().find(|op| race.name.strip_prefix(PREFIX) == Some(op.name));
    race.run_op(op.expect("the workload was made from an op").cpu.0)
}
