//! The examples' kernels at given sizes, to compile for a target or to count on the simulator.

use tile_kernel::prelude::*;
use tile_kernel::{Compiled, Error};
use tile_sim::Counters;

use crate::examples::{layer_norm, matmul, softmax, transpose, vector_add};

/// A kernel, with the tile that its example uses, and the sizes of its tensors.
#[derive(Clone, Copy, Debug)]
pub enum Workload {
    VectorAdd(usize),
    Softmax([usize; 2]),
    LayerNorm([usize; 2]),
    Transpose([usize; 2]),
    /// `m`, `k` and `n`, with `b` row-major.
    Matmul([usize; 3]),
    /// `m`, `k` and `n`, with `b` column-major.
    MatmulTransposed([usize; 3]),
}

impl Workload {
    pub fn compile(self, target: Target) -> Compiled {
        self.submit(&Device::cpu(), target).unwrap()
    }

    pub fn count(self) -> Counters {
        let device = Device::simulated(Target::Sm80, 0).unwrap();
        self.submit(&device, Target::Sm80).unwrap();
        device.counters().unwrap()
    }

    /// Compiles it, and runs it too if `device` is a GPU.
    fn submit(self, device: &Device, target: Target) -> Result<Compiled, Error> {
        macro_rules! submit {
            ($grid:expr, $($call:tt)*) => {{
                if device.target().is_some() {
                    launch!($($call)*, grid = $grid)?;
                }
                compile!($($call)*, target = target, grid = $grid)
            }};
        }
        let vector = |n| Tensor::<f32, 1>::zeros(device, [n]);
        let matrix = |shape| Tensor::<f32, 2>::zeros(device, shape);
        let narrow = |shape| Tensor::<f16, 2>::zeros(device, shape);
        match self {
            Workload::VectorAdd(n) => {
                let (a, b, mut c) = (vector(n)?, vector(n)?, vector(n)?);
                submit!([n.div_ceil(1024)], vector_add::<f32, 1024>(&a, &b, &mut c))
            }
            Workload::Softmax(shape @ [rows, cols]) => {
                let (x, mut y) = (matrix(shape)?, matrix(shape)?);
                submit!([rows], softmax(&x, &mut y, cols.next_power_of_two()))
            }
            Workload::LayerNorm(shape @ [rows, cols]) => {
                let (x, mut y, tile) = (matrix(shape)?, matrix(shape)?, cols.next_power_of_two());
                let (weight, bias) = (vector(cols)?, vector(cols)?);
                submit!([rows], layer_norm(&x, &weight, &bias, &mut y, 1e-5, tile))
            }
            Workload::Transpose([rows, cols]) => {
                let (x, mut y) = (matrix([rows, cols])?, matrix([cols, rows])?);
                submit!([rows.div_ceil(64), cols.div_ceil(64)], transpose::<f32, 64>(&x, &mut y))
            }
            Workload::Matmul([m, k, n]) | Workload::MatmulTransposed([m, k, n]) => {
                let (a, b, mut c) = (narrow([m, k])?, narrow([k, n])?, narrow([m, n])?);
                let b = match self {
                    Workload::Matmul(_) => b.view(),
                    _ => b.reshape([n, k])?.permute([1, 0])?,
                };
                let grid = [m.div_ceil(128), n.div_ceil(128)];
                submit!(grid, matmul::<f16, 128, 128, 64>(&a, &b, &mut c))
            }
        }
    }
}
