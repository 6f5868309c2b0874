//! An op's tensors, and their copies on the host, which Python reads from files.

use std::path::Path;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use rayon::prelude::*;
use serde_json::{Value, json};
use tile_kernel::{Complex, Device, Error, Float, Number, Tensor, bf16, e4m3, f16};

use super::Dims;
use crate::bench::random;

/// An element that PyTorch has.
pub trait Operand: Number + Pod {
    const DTYPE: &str;
    /// How far two results may differ, as a share of the largest.
    const TOLERANCE: f64;

    fn value(self) -> f64;
}

macro_rules! operands {
    ($($T:ty: $name:literal, $tolerance:literal;)*) => {$(
        impl Operand for $T {
            const DTYPE: &str = $name;
            const TOLERANCE: f64 = $tolerance;

            fn value(self) -> f64 {
                self.into()
            }
        }
    )*};
}

operands! {
    f64: "float64", 1e-12;
    f32: "float32", 1e-4;
    f16: "float16", 4e-3;
    bf16: "bfloat16", 2e-2;
    e4m3: "float8_e4m3fn", 0.125;
    i8: "int8", 0.0;
    u8: "uint8", 0.0;
    i32: "int32", 0.0;
    u32: "uint32", 0.0;
}

/// A tensor's elements, whatever their type.
pub struct Array {
    dtype: &'static str,
    shape: Vec<usize>,
    tolerance: f64,
    bytes: Vec<u8>,
    size: usize,
    value: fn(&[u8]) -> f64,
}

impl Array {
    fn of<T: Operand>(elements: &[T], shape: &[usize]) -> Array {
        Array {
            dtype: <T as Operand>::DTYPE,
            shape: shape.into(),
            tolerance: T::TOLERANCE,
            bytes: bytemuck::cast_slice(elements).into(),
            size: size_of::<T>(),
            value: |bytes| bytemuck::pod_read_unaligned::<T>(bytes).value(),
        }
    }

    fn values(&self) -> impl IndexedParallelIterator<Item = f64> {
        self.bytes.par_chunks(self.size).map(self.value)
    }

    /// NaN never passes.
    pub fn check(&self, expected: &Array) -> Result<()> {
        let most = self.tolerance * expected.values().map(f64::abs).reduce(|| 0.0, f64::max);
        let agree = |&(found, expected): &(f64, f64)| (found - expected).abs() <= most;
        let wrong = self.values().zip(expected.values()).filter(|pair| !agree(pair)).count();
        ensure!(wrong == 0, "{wrong} elements of {:?} differ from the CPU device's", self.shape);
        Ok(())
    }

    fn write(&self, path: &Path, is_output: bool) -> Result<Value> {
        std::fs::write(path, &self.bytes)?;
        let Array { dtype, shape, tolerance, .. } = self;
        let tolerance = is_output.then_some(tolerance);
        Ok(json!({"path": path, "dtype": dtype, "shape": shape, "tolerance": tolerance}))
    }
}

/// Makes an op's inputs, which are the same on every device, and keeps their copies.
pub struct Inputs {
    device: Device,
    dims: Dims,
    arrays: Vec<Array>,
}

impl Inputs {
    pub fn new(device: &Device, dims: Dims) -> Inputs {
        Inputs { device: device.clone(), dims, arrays: Vec::new() }
    }

    pub fn dims<const N: usize>(&self) -> [usize; N] {
        self.dims.try_into().expect("an op knows its own rank")
    }

    /// The next input, of these elements.
    pub fn given<T: Operand, const N: usize>(
        &mut self,
        shape: [usize; N],
        elements: &[T],
    ) -> Result<Tensor<T, N>> {
        self.arrays.push(Array::of(elements, &shape));
        Ok(Tensor::from_slice(&self.device, elements, shape)?)
    }

    /// The next input, whose elements `draw` makes.
    pub fn drawn<T: Operand, const N: usize>(
        &mut self,
        shape: [usize; N],
        draw: impl Fn(&mut fastrand::Rng) -> T,
    ) -> Result<Tensor<T, N>> {
        let mut random = fastrand::Rng::with_seed(self.arrays.len() as u64);
        let elements = (0..shape.iter().product()).map(|_: usize| draw(&mut random));
        self.given(shape, &Vec::from_iter(elements))
    }

    /// The next input, spread evenly over -1 to 1.
    pub fn floats<T: Operand + Float, const N: usize>(
        &mut self,
        shape: [usize; N],
    ) -> Result<Tensor<T, N>> {
        self.given(shape, &random(shape.iter().product(), self.arrays.len() as u64))
    }

    /// A tensor that Python is not given: an output, or something that one pass saves for another.
    pub fn zeros<T: Operand, const N: usize>(&self, shape: [usize; N]) -> Result<Tensor<T, N>> {
        Ok(Tensor::zeros(&self.device, shape)?)
    }

    /// Writes them to `folder`, and then the outputs of `op`. Gives what Python needs to read them.
    pub fn share(self, op: &Prepared, folder: &Path) -> Result<Vec<Value>> {
        let (inputs, outputs) = (self.arrays.len(), op.outputs()?);
        let all = self.arrays.iter().chain(&outputs).enumerate();
        all.map(|(at, array)| array.write(&folder.join(at.to_string()), at >= inputs)).collect()
    }
}

/// A tensor, or a pair of such things.
pub trait Outputs: 'static {
    fn read(&self) -> Result<Vec<Array>>;
}

impl<T: Operand, const N: usize> Outputs for Tensor<T, N> {
    fn read(&self) -> Result<Vec<Array>> {
        Ok(vec![Array::of(&self.to_vec()?, &self.shape())])
    }
}

/// As pairs of floats.
impl Outputs for Tensor<Complex<f32>, 1> {
    fn read(&self) -> Result<Vec<Array>> {
        Ok(vec![Array::of::<f32>(bytemuck::cast_slice(&self.to_vec()?), &[self.len(), 2])])
    }
}

impl<A: Outputs, B: Outputs> Outputs for (A, B) {
    fn read(&self) -> Result<Vec<Array>> {
        Ok(self.0.read()?.into_iter().chain(self.1.read()?).collect())
    }
}

/// An op that owns its tensors.
pub type Prepared = Box<dyn Launch>;

pub trait Launch {
    fn launch(&mut self) -> Result<(), Error>;
    fn outputs(&self) -> Result<Vec<Array>>;
}

impl<O: Outputs, F: FnMut(&mut O) -> Result<(), Error>> Launch for (O, F) {
    fn launch(&mut self) -> Result<(), Error> {
        self.1(&mut self.0)
    }

    fn outputs(&self) -> Result<Vec<Array>> {
        self.0.read()
    }
}

/// The op that `launch` runs on `outputs`, which are in the order of the Python function's results.
pub fn prepared<O: Outputs>(
    outputs: O,
    launch: impl FnMut(&mut O) -> Result<(), Error> + 'static,
) -> Result<Prepared> {
    Ok(Box::new((outputs, launch)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_element_and_a_nan_are_found() {
        let check =
            |last: f32| Array::of(&[100.0, last], &[2]).check(&Array::of(&[100.0_f32, 1.0], &[2]));
        assert_eq!([1.005, 1.02, f32::NAN].map(|last| check(last).is_ok()), [true, false, false]);
    }
}
