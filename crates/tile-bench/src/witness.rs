//! Runs another compiler's PTX through our driver calls. If this fails, our compiler is not why.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use tile_kernel::{Device, Target, Tensor};
use tile_runtime::raw::{self, Function, Geometry, MapArguments};
use tile_sim::witness::{Argument, Case, TensorMap, find_cases};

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
    let (case, mut device) = (Case::load(folder)?, Device::best()?);
    if let Some(own) = device.target().filter(|_| device.is_simulated()) {
        device = raw::lenient_simulator(own, 0)?;
    }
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
    let address = |buffer: &String| raw::address(&tensors[buffer]);
    let mut params: Vec<Vec<u8>> = Vec::new();
    for argument in &case.params {
        params.push(match argument {
            Argument::Scalar(scalar) => scalar.to_le_bytes(),
            Argument::Buffer { buffer } => address(buffer).to_le_bytes().into(),
            Argument::Null => vec![0; 8],
            Argument::TensorMap(map) => match plain_map(map, address(&map.buffer)) {
                Some(arguments) => raw::encode_map(&device, &arguments)?.0.into(),
                None => return Ok(skip("the runtime makes no tensor map like this case's")),
            },
        });
    }

    let shared_bytes = case.dynamic_shared_bytes;
    check_parameters(&case, &params)?;
    let function = Function::load(&device, &case.ptx, &case.entry, shared_bytes)?;
    let geometry = Geometry { grid: case.grid, block: case.block, shared_bytes };
    // SAFETY: these are the entry's parameters. A case is code that the user chose to run, and is
    // trusted to stay in its buffers; this process has no other tensor, and any byte is a `u8`.
    unsafe { function.launch(geometry, &Vec::from_iter(params.iter().map(Vec::as_slice)))? };
    for (name, buffer) in &case.buffers {
        let checked = buffer.check(&tensors[name].to_vec()?);
        checked.map_err(|mismatch| anyhow!("buffer `{name}`: {mismatch}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A driver reads as many bytes as the entry declares, whatever the case lists.
fn check_parameters(case: &Case, params: &[Vec<u8>]) -> Result<()> {
    let gpu = tile_sim::Gpu::new(case.target.parse()?);
    let function = gpu.load_module(&case.ptx)?.function(&case.entry)?;
    let declared = Vec::from_iter(function.params().iter().map(|param| param.size));
    let listed = Vec::from_iter(params.iter().map(Vec::len));
    ensure!(
        listed == declared,
        "the case's parameters have {listed:?} bytes, but the entry's have {declared:?}"
    );
    Ok(())
}

/// The map as our own kernels would have it, if it is dense and reads zeros outside the tensor.
fn plain_map(map: &TensorMap, address: u64) -> Option<MapArguments> {
    let given = map.arguments(address)?;
    let dense = given.interleave == 0 && given.element_strides.iter().all(|&step| step == 1);
    let (rank, mut plain) = (given.global_dim.len(), MapArguments::default());
    plain.extents.get_mut(..rank)?.copy_from_slice(given.global_dim);
    plain.strides.iter_mut().skip(1).zip(given.global_strides).for_each(|(to, &from)| *to = from);
    plain.lanes.iter_mut().zip(given.box_dim).for_each(|(to, &from)| *to = from);
    let bits = map.data_type.trim_start_matches(char::is_alphabetic).parse::<usize>().ok()?;
    let swizzle_bytes = if given.swizzle == 0 { 0 } else { 16 << given.swizzle };
    let plain = MapArguments { address, element_bytes: bits / 8, rank, swizzle_bytes, ..plain };
    (dense && given.oob_fill == 0).then_some(plain)
}

fn skip(reason: &str) -> ExitCode {
    eprintln!("{reason}");
    CANNOT_RUN.into()
}
