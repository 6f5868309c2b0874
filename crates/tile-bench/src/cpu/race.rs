//! One case: every contender gets the same inputs and must agree with our result. Then they take
//! turns, and each keeps its best time. On one thread that is the thread's CPU time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use cpu_time::ThreadTime;
use serde_json::{Value, json};
use tile_kernel::{Device, Error, Float, Tensor, raw};

use super::Workload;
use crate::bench::OURS;
use crate::ops::{self, Prepare};
use crate::python::Python;

const ROUNDS: usize = 3;
/// The least length of a turn, and of one sample in it.
const TURN_SECONDS: f64 = 0.02;
const SAMPLE_SECONDS: f64 = 1e-4;
/// No round starts after this long.
const CASE_SECONDS: f64 = 4.0;

/// Seconds, by contender.
pub type Times = HashMap<&'static str, f64>;
pub type Launch<'a, T, const N: usize> = &'a dyn Fn(&mut Tensor<T, N>) -> Result<(), Error>;
pub type Rival<'a, T> = (&'static str, &'a dyn Fn(&mut [T]));

/// An element that NumPy can read.
pub trait Sample: tile_kernel::Element + Pod {
    const NAME: &str;
}

macro_rules! samples {
    ($($T:ty: $name:literal),*) => {$(impl Sample for $T { const NAME: &str = $name; })*};
}

samples!(f32: "float32", f64: "float64", tile_kernel::f16: "float16", tile_kernel::bf16: "bfloat16",
    i8: "int8", i32: "int32", u32: "int32", usize: "int64", tile_kernel::Complex<f32>: "complex64");

/// The memory of a dense tensor of a race. Rivals work there too, since the pages that a buffer happens to
/// get decide how much of it stays in a cache.
pub fn elements<T: Sample, const N: usize>(tensor: &Tensor<T, N>) -> &[T] {
    assert!(tensor.is_contiguous() && *tensor.device() == Device::cpu());
    // SAFETY: it is in the host's memory, and borrowed.
    unsafe { std::slice::from_raw_parts(raw::address(tensor) as *const T, tensor.len()) }
}

fn elements_mut<const N: usize>(tensor: &mut Tensor<f32, N>) -> &mut [f32] {
    // SAFETY: `elements` vouches for the range, and the tensor is borrowed exclusively.
    unsafe {
        std::slice::from_raw_parts_mut(raw::address(tensor) as *mut f32, elements(tensor).len())
    }
}

pub struct Race<'a> {
    pub name: &'static str,
    dims: &'static [usize],
    pythons: &'a mut [Python],
    device: Device,
    folder: tempfile::TempDir,
    /// The inputs, and then our result.
    files: Vec<Value>,
    times: Times,
}

impl Race<'_> {
    pub fn hold(
        workload: &Workload,
        dims: &'static [usize],
        pythons: &mut [Python],
    ) -> Result<Times> {
        let (name, device, folder) =
            (workload.name, Device::from_name("cpu")?, tempfile::tempdir()?);
        let mut race =
            Race { name, dims, pythons, device, folder, files: Vec::new(), times: Times::new() };
        (workload.run)(&mut race).with_context(|| format!("{name} {dims:?}"))?;
        Ok(race.times)
    }

    pub fn dims<const N: usize>(&self) -> [usize; N] {
        self.dims.try_into().expect("a workload knows its own rank")
    }

    /// The next input, whose elements `draw` makes.
    pub fn drawn<T: Sample, const N: usize>(
        &mut self,
        shape: [usize; N],
        draw: impl Fn(&mut fastrand::Rng) -> T,
    ) -> Result<Tensor<T, N>> {
        let mut random = fastrand::Rng::with_seed(self.files.len() as u64);
        let values = Vec::from_iter((0..shape.iter().product()).map(|_: usize| draw(&mut random)));
        self.share(&values, &shape)?;
        Ok(Tensor::from_slice(&self.device, &values, shape)?)
    }

    /// The next input, spread evenly over -1 to 1.
    pub fn input<const N: usize>(&mut self, shape: [usize; N]) -> Result<Tensor<f32, N>> {
        self.drawn(shape, |random| random.f32_inclusive() * 2.0 - 1.0)
    }

    /// The same as another type of float.
    pub fn floats<T: Sample + Float, const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<Tensor<T, N>> {
        let choices: Vec<T> = crate::bench::random(1 << 12, 0);
        self.drawn(shape, |random| choices[random.usize(..choices.len())])
    }

    /// The next input, of indices.
    pub fn indices(&mut self, len: usize, below: usize) -> Result<Tensor<u32, 1>> {
        self.drawn([len], |random| random.u32(..below as u32))
    }

    fn share<T: Sample>(&mut self, values: &[T], shape: &[usize]) -> Result<()> {
        let path = self.folder.path().join(self.files.len().to_string());
        std::fs::write(&path, bytemuck::cast_slice(values))?;
        self.files.push(json!({"path": path, "dtype": T::NAME, "shape": shape}));
        Ok(())
    }

    /// Races our kernel, which makes a tensor of this shape, against the Python peers.
    pub fn run<T: Sample, const N: usize>(
        &mut self,
        shape: [usize; N],
        launch: impl Fn(&mut Tensor<T, N>) -> Result<(), Error>,
    ) -> Result<()> {
        let output = RefCell::new(self.first_run(shape, &launch)?);
        self.take_turns(vec![(OURS, Box::new(|| launch(&mut output.borrow_mut())))])
    }

    /// The same for the best of several tilings, and with rivals in Rust.
    pub fn run_all<const N: usize>(
        &mut self,
        shape: [usize; N],
        tilings: &[Launch<f32, N>],
        rivals: &[Rival<f32>],
    ) -> Result<()> {
        let output = &RefCell::new(self.first_run(shape, tilings[0])?);
        let wanted = output.borrow().to_vec()?;
        let mut contenders: Vec<Contender> = Vec::new();
        for (index, launch) in tilings.iter().enumerate() {
            if index != 0 {
                let mut other = Tensor::zeros(&self.device, shape)?;
                launch(&mut other)?;
                ensure!(agree(&other.to_vec()?, &wanted), "our tilings disagree");
            }
            contenders.push((OURS, Box::new(move || launch(&mut output.borrow_mut()))));
        }
        for &(name, work) in rivals {
            elements_mut(&mut output.borrow_mut()).fill(f32::NAN);
            work(elements_mut(&mut output.borrow_mut()));
            ensure!(agree(elements(&output.borrow()), &wanted), "{name} disagrees with us");
            contenders.push((
                name,
                Box::new(move || {
                    work(elements_mut(&mut output.borrow_mut()));
                    Ok(())
                }),
            ));
        }
        self.take_turns(contenders)
    }

    /// Races an op of `tile-ops`, which makes its own inputs.
    pub fn run_op(&mut self, prepare: Prepare) -> Result<()> {
        let (op, inputs) = ops::first_run(&self.device, (prepare, self.dims))?;
        self.files = inputs.share(&op, self.folder.path())?;
        let op = RefCell::new(op);
        self.take_turns(vec![(OURS, Box::new(|| op.borrow_mut().launch()))])
    }

    fn first_run<T: Sample, const N: usize>(
        &mut self,
        shape: [usize; N],
        launch: Launch<T, N>,
    ) -> Result<Tensor<T, N>> {
        let mut output = Tensor::zeros(&self.device, shape)?;
        launch(&mut output)?;
        self.share(&output.to_vec()?, &shape)?;
        Ok(output)
    }

    fn take_turns(&mut self, contenders: Vec<Contender>) -> Result<()> {
        let (mut pythons, alone) = (Vec::new(), rayon::current_num_threads() == 1);
        for python in &mut *self.pythons {
            if python.ask(&json!({"function": self.name, "files": self.files}))? == true {
                pythons.push(python);
            }
        }
        let request = json!({"turn": TURN_SECONDS, "sample": SAMPLE_SECONDS, "alone": alone});
        let mut record = |name, time: f64| {
            _ = self.times.entry(name).and_modify(|best| *best = best.min(time)).or_insert(time)
        };
        let start = Instant::now();
        for _ in (0..ROUNDS).take_while(|_| start.elapsed().as_secs_f64() < CASE_SECONDS) {
            for (name, work) in &contenders {
                record(*name, turn(work, alone)?);
            }
            for python in &mut pythons {
                record(python.name, python.ask(&request)?.as_f64().context("a peer gave no time")?);
            }
        }
        Ok(())
    }
}

type Contender<'a> = (&'static str, Box<dyn Fn() -> Result<(), Error> + 'a>);

fn turn(work: &dyn Fn() -> Result<(), Error>, alone: bool) -> Result<f64> {
    let (mut best, mut spent, mut batch) = (f64::INFINITY, 0.0, 1);
    while spent < TURN_SECONDS {
        let (thread, wall) = (ThreadTime::now(), Instant::now());
        (0..batch).try_for_each(|_| work())?;
        let seconds = if alone { thread.elapsed() } else { wall.elapsed() }.as_secs_f64();
        (best, spent) = (best.min(seconds / f64::from(batch)), spent + seconds);
        batch *= if seconds < SAMPLE_SECONDS { 2 } else { 1 };
    }
    Ok(best)
}

fn agree(got: &[f32], wanted: &[f32]) -> bool {
    let scale = wanted.iter().fold(0.0, |scale, x| x.abs().max(scale));
    got.iter().zip(wanted).all(|(x, y)| (x - y).abs() <= 1e-4 * scale)
}
