//! One case being measured: poison the output, run, check, and only then time.

use anyhow::{Context, Result, ensure};
use tile_kernel::{Device, Error, Float, Mistake, Tensor};

use super::check::{Expected, Tolerance, random};
use super::timing::{Method, Time};
use super::{Benchmark, Case, HAND_FUSED, Measurement, OWN_SM_80, Platform, Scale, Tiling, Work};

/// Evaluates `$body` with the constant `$name` as whichever listed tile `$tiling` has, because a
/// kernel's const generics cannot come from data.
macro_rules! with_tile {
    ($tiling:expr, $name:ident in [$($tile:expr),* $(,)?], $body:expr) => {
        match $tiling.tile {
            $(tile if tile == $tile => {
                const $name: &[usize] = &$tile;
                $body
            })*
            tile => unreachable!("{tile:?} is not listed"),
        }
    };
}
pub(super) use with_tile;

/// The error of a trial that is to be skipped.
pub const NO_TILING_FITS: &str = "every tiling is past a limit of the device";

pub struct Trial {
    benchmark: &'static Benchmark,
    case: Case,
    device: Device,
    /// Whose measurements these are.
    by: &'static str,
    pub method: Method,
}

impl Trial {
    pub fn new(
        benchmark: &'static Benchmark,
        case: Case,
        device: Device,
        by: &'static str,
        scale: Scale,
    ) -> Trial {
        Trial { benchmark, case, device, by, method: Method::at(scale) }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn size(&self) -> &'static str {
        self.case.size
    }

    pub fn dims<const N: usize>(&self) -> [usize; N] {
        self.case.dims.try_into().expect("a benchmark knows its own rank")
    }

    /// The random input at this place in the benchmark's shapes, on the host and on the device.
    pub fn input<T: Float, const N: usize>(&self, at: usize) -> Result<(Vec<T>, Tensor<T, N>)> {
        let shape = &self.shapes()[at];
        let values = random(shape.iter().product(), at as u64);
        let tensor = Tensor::from_slice(&self.device, &values, shape[..].try_into()?)?;
        Ok((values, tensor))
    }

    /// Measures our kernel at each tiling. One that fails does not stop the others. Vulkan devices
    /// differ in their limits, so there it is enough that some tiling is within them.
    pub fn kernel<T: Float, const N: usize>(
        &self,
        expected: &Expected,
        launch: impl Fn(&Tiling, &mut Tensor<T, N>) -> Result<(), Error>,
    ) -> Result<()> {
        let (mut failures, mut unfit) = (Vec::new(), 0);
        let tilings = self.benchmark.lineup(self.platform()).tilings;
        for &tiling in tilings {
            let tiling = &Tiling { as_sm_80: self.by == OWN_SM_80, ..tiling };
            match self.check_and_time(expected, |output| launch(tiling, output)) {
                Ok(time) => self.measurement(self.by, tiling.to_string(), time).print(),
                Err(error) if self.platform() == Platform::Vulkan && is_past_a_limit(&error) => {
                    eprintln!("tiling [{tiling}]: {error}");
                    unfit += 1;
                }
                Err(error) => {
                    eprintln!("tiling [{tiling}]: {error}");
                    failures.push(format!("[{tiling}] {}", error.to_string().replace('\n', " ")));
                }
            }
        }
        ensure!(failures.is_empty(), "{} tilings failed, first {}", failures.len(), failures[0]);
        ensure!(unfit < tilings.len(), NO_TILING_FITS);
        Ok(())
    }

    /// Measures plain Rust that does the same work, if the device is the CPU.
    pub fn hand_fused(&self, expected: &Expected, work: impl Fn(&mut [f32])) -> Result<()> {
        if self.platform() == Platform::Cpu {
            // It gets a tensor's alignment, which a `Vec` lacks.
            let len = self.output_shape().iter().product::<usize>();
            let mut storage = vec![f32::NAN; len + 16];
            let start = storage.as_ptr().align_offset(64);
            let output = &mut storage[start..][..len];
            work(output);
            expected.check(output, self.tolerance()).context(HAND_FUSED)?;
            let time = self.method.device_time(&self.device, || {
                work(output);
                Ok(())
            })?;
            self.measurement(HAND_FUSED, String::new(), time).print();
        }
        Ok(())
    }

    pub fn measurement(&self, by: &str, tiling: String, time: Time) -> Measurement {
        let (seconds, spread) = (Some(time.seconds), Some(time.spread));
        let (size, by) = (self.case.size.into(), by.into());
        Measurement { size, by, tiling, seconds, spread, ..Measurement::default() }
    }

    pub fn check<T: Float, const N: usize>(
        &self,
        expected: &Expected,
        output: &Tensor<T, N>,
    ) -> Result<()> {
        expected.check(&output.to_vec()?, self.tolerance())
    }

    fn check_and_time<T: Float, const N: usize>(
        &self,
        expected: &Expected,
        launch: impl Fn(&mut Tensor<T, N>) -> Result<(), Error>,
    ) -> Result<Time> {
        let shape: [usize; N] = self.output_shape()[..].try_into()?;
        let poison = vec![T::NAN; shape.iter().product()];
        let mut output = Tensor::from_slice(&self.device, &poison, shape)?;
        launch(&mut output)?;
        self.check(expected, &output)?;
        match (self.benchmark.work)(self.case.dims) {
            Work::Latency => self.method.host_time(&self.device, || launch(&mut output)),
            _ => self.method.device_time(&self.device, || launch(&mut output)),
        }
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        (self.benchmark.shapes)(self.case.dims)
    }

    fn output_shape(&self) -> Vec<usize> {
        self.shapes().pop().expect("a benchmark has an output")
    }

    fn tolerance(&self) -> Tolerance {
        (self.benchmark.tolerance)(self.case.dims)
    }

    fn platform(&self) -> Platform {
        Platform::of(self.device.name())
    }
}

fn is_past_a_limit(error: &anyhow::Error) -> bool {
    let Some(Error::Compile(mistakes)) = error.downcast_ref() else { return false };
    mistakes.items().iter().all(|it| matches!(it.kind, Mistake::SharedMemory | Mistake::Limit))
}
