//! The examples' kernels at given sizes, to compile for a target or to count on the simulator.

use tile_kernel::prelude::*;
use tile_kernel::{Compiled, Error};
use tile_sim::Counters;

use crate::examples::{attention, layer_norm, matmul, softmax, transpose, vector_add};

#[path = "../../examples/histogram/kernel.rs"]
mod histogram;
#[path = "../../examples/prefix_sum/kernel.rs"]
mod prefix_sum;

#[tile_kernel]
fn rough_softmax(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
    let row = x.load([block_id(0), 0], [1, cols]);
    let e = (row - row.max_axis(1)).exp_approx();
    y.store([block_id(0), 0], e.div_approx(e.sum_axis(1)));
}

#[tile_kernel]
fn rough_layer_norm(
    x: &Tensor<f32, 2>,
    weight: &Tensor<f32, 1>,
    bias: &Tensor<f32, 1>,
    y: &mut Tensor<f32, 2>,
    epsilon: f32,
    #[constant] cols: usize,
) {
    let (row, n) = (x.load([block_id(0), 0], [1, cols]), x.dim(1).cast::<f32>());
    let centred = row - row.sum_axis(1).div_approx(n);
    let unit = centred * ((centred * centred).sum_axis(1).div_approx(n) + epsilon).rsqrt_approx();
    y.store([block_id(0), 0], unit * weight.load([0], [cols]) + bias.load([0], [cols]));
}

#[tile_kernel]
fn square_in_place(z: &mut Tensor<Complex<f32>, 2>) {
    let at = [block_id(0), block_id(1)];
    let tile = z.load(at, [16, 64]);
    z.store(at, tile * tile);
}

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
    /// `m`, `k` and `n`, in bf16 with tiles of 128 by 256.
    WideMatmul([usize; 3]),
    /// One row times a `k` by `n` matrix.
    MatrixVector([usize; 2]),
    /// Causal or not, at this length, with 64 keys at a time and head size 64.
    Attention(bool, usize),
    /// Likewise with 64 keys and head size 128.
    DeepAttention(bool, usize),
    /// Likewise with 128 keys and head size 128.
    WideAttention(bool, usize),
    /// Softmax with the approximate `exp` and division that Triton uses.
    RoughSoftmax([usize; 2]),
    /// Layer norm with the approximate root and division that Triton uses.
    RoughLayerNorm([usize; 2]),
    PrefixSum([usize; 2]),
    Histogram(usize),
    ComplexSquare([usize; 2]),
}

impl Workload {
    pub fn compile(self, target: Target) -> Compiled {
        self.submit(&Device::cpu(), target).unwrap()
    }

    pub fn count(self) -> Counters {
        self.count_on(Target::Sm80)
    }

    pub fn count_on(self, target: Target) -> Counters {
        let device = Device::simulated(target, 0).unwrap();
        self.submit(&device, target).unwrap();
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
        macro_rules! attend {
            ($keys:literal, $depth:literal, $causal:expr, $length:expr) => {{
                let heads = || Tensor::<f16, 3>::zeros(device, [2, $length, $depth]);
                let (x, mut out) = (heads()?, heads()?);
                submit!(
                    [$length.div_ceil(128), 2],
                    attention::<128, $keys, $depth>(&x, &x, &x, &mut out, 1.0, $causal)
                )
            }};
        }
        match self {
            Workload::Attention(causal, length) => attend!(64, 64, causal, length),
            Workload::DeepAttention(causal, length) => attend!(64, 128, causal, length),
            Workload::WideAttention(causal, length) => attend!(128, 128, causal, length),
            Workload::WideMatmul([m, k, n]) => {
                let brain = |shape| Tensor::<bf16, 2>::zeros(device, shape);
                let (a, b, mut c) = (brain([m, k])?, brain([k, n])?, brain([m, n])?);
                submit!(
                    [m.div_ceil(128), n.div_ceil(256)],
                    matmul::<bf16, 128, 256, 64>(&a, &b, &mut c)
                )
            }
            Workload::MatrixVector([k, n]) => {
                let (a, b, mut c) = (narrow([1, k])?, narrow([k, n])?, narrow([1, n])?);
                submit!([1, n.div_ceil(64)], matmul::<f16, 1, 64, 128>(&a, &b, &mut c))
            }
            Workload::RoughSoftmax(shape @ [rows, cols]) => {
                let (x, mut y) = (matrix(shape)?, matrix(shape)?);
                submit!([rows], rough_softmax(&x, &mut y, cols.next_power_of_two()))
            }
            Workload::RoughLayerNorm(shape @ [rows, cols]) => {
                let (x, mut y, weight) = (matrix(shape)?, matrix(shape)?, vector(cols)?);
                submit!(
                    [rows],
                    rough_layer_norm(&x, &weight, &weight, &mut y, 1e-5, cols.next_power_of_two())
                )
            }
            Workload::PrefixSum(shape @ [rows, _]) => {
                let (x, mut y) = (matrix(shape)?, matrix(shape)?);
                submit!([rows], prefix_sum::prefix_sum::<1024>(&x, &mut y))
            }
            Workload::Histogram(n) => {
                let (keys, mut bins) = (Tensor::zeros(device, [n])?, Tensor::zeros(device, [256])?);
                submit!([n.div_ceil(1024)], histogram::histogram::<1024>(&keys, &mut bins))
            }
            Workload::ComplexSquare(shape @ [rows, cols]) => {
                let mut z = Tensor::zeros(device, shape)?;
                submit!([rows.div_ceil(16), cols.div_ceil(64)], square_in_place(&mut z))
            }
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
