//! What the runtime adds to a launch, and what a graph saves.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, sys};
use tile_kernel::expression::Assign;
use tile_kernel::{Device, Error, Graph, Target, Tensor, compile, launch, raw, warm_up};

use super::check::Expected;
use super::memory::VECTOR_ADD;
use super::memory::vector_add::vector_add;
use super::trial::Trial;
use super::{BARE_CALL, Benchmark, Goal, LAUNCHES, Lineup, OURS, Tiling, Work};
use crate::stage::Stage;

const TILE: usize = 1024;
const ONE_BLOCK: &[Tiling] = &[Tiling::of(&[TILE])];
const GRAPH_LAUNCHES: usize = 8;

type Vector = Tensor<f32, 1>;

/// A vector add of one block. On the CPU its time includes the addition.
pub const LAUNCH: Benchmark = Benchmark {
    name: "launch",
    stage: Stage::Overhead,
    sizes: &[("warm", [&[TILE]; 3])],
    work: |_| Work::Latency,
    goal: Some(Goal::Launch),
    gpu: Lineup { tilings: ONE_BLOCK, peers: &[BARE_CALL, "Triton", "PyTorch"] },
    cpu: Lineup { tilings: ONE_BLOCK, peers: VECTOR_ADD.cpu.peers },
    run: run_launch,
    ..VECTOR_ADD
};

const ONE_BY_ONE: Lineup = Lineup { tilings: ONE_BLOCK, peers: &[LAUNCHES] };

/// A graph of eight such launches.
pub const REPLAY: Benchmark = Benchmark {
    name: "replay",
    goal: None,
    gpu: ONE_BY_ONE,
    cpu: ONE_BY_ONE,
    vulkan: Some(ONE_BY_ONE),
    run: run_replay,
    ..LAUNCH
};

/// The same addition as a tensor expression.
pub const ASSIGN: Benchmark = Benchmark { name: "assign", run: run_assign, ..REPLAY };

fn add(a: &Vector, b: &Vector, c: &mut Vector) -> Result<(), Error> {
    launch!(vector_add::<f32, TILE>(a, b, c), grid = [1])
}

fn inputs(trial: &Trial) -> Result<(Vector, Vector, Expected)> {
    let ((left, a), (right, b)) = (trial.input::<f32, 1>(0)?, trial.input::<f32, 1>(1)?);
    Ok((a, b, Expected::all(TILE, |at| f64::from(left[at]) + f64::from(right[at]))))
}

fn run_launch(trial: &Trial) -> Result<()> {
    (VECTOR_ADD.run)(trial)?;
    let (a, b, expected) = inputs(trial)?;
    let device = a.device();
    if device.driver_version().is_none() {
        return Ok(());
    }
    let mut c = Vector::zeros(device, [TILE])?;
    let context = CudaContext::new(device.name().split([':', ' ']).nth(1).unwrap_or("").parse()?)?;
    // SAFETY: nothing else uses the tensors between the two waits, and the second is never skipped.
    let time = unsafe { bare_call(&a, &b, &mut c) }.and_then(|mut bare| {
        context.synchronize()?;
        trial.method.batch_time(|| Ok(context.synchronize()?), || Ok(bare().result()?))
    });
    context.synchronize()?;
    let time = time?;
    trial.check(&expected, &c).context(BARE_CALL)?;
    trial.measurement(BARE_CALL, String::new(), time).print();
    Ok(())
}

/// `cuLaunchKernel` of the same code, with its parameters ready. It has a stream of its own in
/// the current context.
///
/// # Safety
/// The tensors have [`TILE`] adjacent elements, and are left to the closure until its launches end.
unsafe fn bare_call(
    a: &Vector,
    b: &Vector,
    c: &mut Vector,
) -> Result<impl FnMut() -> sys::CUresult + use<>> {
    let code =
        warm_up!(vector_add::<f32, TILE>(a, b, c), grid = [1])?.context("there is no code")?;
    let (description, tensors) = (code.description().parse::<serde_json::Value>()?, [a, b, c]);
    let value = |parameter: &serde_json::Value| match parameter["source"].as_str()? {
        "address" => Some(raw::address(tensors[parameter["argument"].as_u64()? as usize])),
        "extent" => Some(TILE as u64),
        "stride" | "grid" => Some(1),
        _ => None,
    };
    let values =
        description["parameters"].as_array().and_then(|all| all.iter().map(value).collect());
    let values: Vec<u64> = values.context("a parameter is of an unknown kind")?;
    let mut params =
        Vec::from_iter(values.leak().iter_mut().map(|it| (&raw mut *it).cast::<c_void>()));

    let (ptx, entry) = (CString::new(code.text())?, CString::new(code.entry())?);
    let (mut library, mut kernel, mut stream, none) =
        (null_mut(), null_mut(), null_mut(), null_mut());
    // SAFETY: the outputs are writable, the texts end in NUL, and the driver copies the image.
    unsafe {
        let image = ptx.as_ptr().cast();
        sys::cuLibraryLoadData(&mut library, image, null_mut(), none, 0, null_mut(), none, 0)
            .result()?;
        sys::cuLibraryGetKernel(&mut kernel, library, entry.as_ptr()).result()?;
        sys::cuStreamCreate(&mut stream, 0).result()?;
    }
    let (threads, shared) = (code.threads() as u32, code.shared_bytes() as u32);
    Ok(move || {
        let params = params.as_mut_ptr();
        // SAFETY: these are the code's parameters, whose values are leaked; the low bytes of each
        // come first. The caller promises the tensors.
        unsafe {
            sys::cuLaunchKernel(kernel.cast(), 1, 1, 1, threads, 1, 1, shared, stream, params, none)
        }
    })
}

fn run_replay(trial: &Trial) -> Result<()> {
    let (a, b, expected) = inputs(trial)?;
    let launches = |c: &mut Vector| (0..GRAPH_LAUNCHES).try_for_each(|_| add(&a, &b, c));
    let buffers = (&a, &b, Vector::zeros(a.device(), [TILE])?);
    let mut graph = Graph::record(a.device(), buffers, |(_, _, c)| launches(c))?;
    graph.replay()?;
    trial.check(&expected, &graph.buffers().2)?;
    trial
        .measurement(OURS, String::new(), trial.method.host_time(a.device(), || graph.replay())?)
        .print();
    let time = trial.method.host_time(a.device(), || launches(&mut graph.buffers_mut().2))?;
    trial.measurement(LAUNCHES, String::new(), time).print();
    Ok(())
}

/// Writes the export that `peers/cupy_export.py` launches.
pub fn export_vector_add(stem: &Path) -> Result<()> {
    let ragged = || Vector::zeros(&Device::cpu(), [TILE + 1]);
    let (a, mut c) = (ragged()?, ragged()?);
    Ok(compile!(vector_add::<f32, TILE>(&a, &a, &mut c), target = Target::Sm80)?.export(stem)?)
}

fn run_assign(trial: &Trial) -> Result<()> {
    let (a, b, expected) = inputs(trial)?;
    trial.kernel(&expected, |_, c: &mut Vector| c.assign(&a + &b))?;
    let mut c = Vector::zeros(a.device(), [TILE])?;
    let time = trial.method.host_time(a.device(), || add(&a, &b, &mut c))?;
    trial.check(&expected, &c).context(LAUNCHES)?;
    trial.measurement(LAUNCHES, String::new(), time).print();
    Ok(())
}
