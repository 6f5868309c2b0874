//! Runs another compiler's PTX through our driver calls. If this fails, our compiler is not why.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use tile_kernel::{Device, Target, Tensor};
use tile_runtime::raw::{self, Function, Geometry};
use tile_sim::witness::{Argument, Case, find_cases};

use crate::job::CANNOT_RUN;

/// The cases in a folder: older targets first, then shorter PTX. Unreadable ones lead.
pub fn simplest_first(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut cases = find_cases(folder)?;
    cases.sort_by_cached_key(|path| {
        let case = Case::load(path).ok()?;
        Some((Target::from_name(&case.target).map(Target::capability), case.ptx.len()))
    });
    Ok(cases)
}

pub fn run(folder: &Path) -> Result<ExitCode> {
    let (case, device) = (Case::load(folder)?, Device::best()?);
    let target = Target::from_name(&case.target).context("the case's target is unknown")?;
    // PTX for a target that ends in `a` runs on that architecture alone.
    let portable = !target.name().ends_with('a');
    let runs = |own: Target| own == target || portable && own.capability() > target.capability();
    if !device.target().is_some_and(runs) {
        return Ok(skip(&format!("{device} cannot run {target}")));
    }
    let mut tensors = BTreeMap::new();
    for (name, buffer) in &case.buffers {
        tensors.insert(name, Tensor::from_slice(&device, &buffer.initial, [buffer.initial.len()])?);
    }
    let bytes = |argument: &Argument| match argument {
        Argument::Scalar(scalar) => Some(scalar.to_le_bytes()),
        Argument::Buffer { buffer } => Some(raw::address(&tensors[buffer]).to_le_bytes().into()),
        Argument::Null => Some(vec![0; 8]),
        Argument::TensorMap(_) => None,
    };
    let Some(params) = case.params.iter().map(bytes).collect::<Option<Vec<_>>>() else {
        return Ok(skip("the runtime has no tensor maps"));
    };

    let shared_bytes = case.dynamic_shared_bytes;
    let function = Function::load(&device, &case.ptx, &case.entry, shared_bytes)?;
    let geometry = Geometry { grid: case.grid, block: case.block, shared_bytes };
    // SAFETY: a case lists its entry's parameters, and its kernel touches only its own buffers.
    unsafe { function.launch(geometry, &Vec::from_iter(params.iter().map(Vec::as_slice)))? };
    for (name, buffer) in &case.buffers {
        let checked = buffer.check(&tensors[name].to_vec()?);
        checked.map_err(|mismatch| anyhow!("buffer `{name}`: {mismatch}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn skip(reason: &str) -> ExitCode {
    eprintln!("{reason}");
    CANNOT_RUN.into()
}
