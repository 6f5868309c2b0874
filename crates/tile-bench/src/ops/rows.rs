//! The ops along rows and of whole tensors. Dimensions are the rows and the columns, or for RoPE,
//! the tokens, the heads and the head size.

use anyhow::Result;
use tile_kernel::{Float, Tensor, bf16};
use tile_ops::{Activation, Pairing, Reduction, Rope, Sampling};

use super::operands::Operand;
use super::{Dims, Inputs, Op, Prepared, prepared};
use crate::bench::Work;
use crate::bench::memory::EPSILON;

// peers/torch_rows.py has these too.
const DROPPED: f64 = 0.1;
const ROPE_BASE: f64 = 1e4;
const TOP_K: usize = 50;
const TOP_P: f32 = 0.9;

const STREAM: [Dims; 2] = [&[8192, 4096], &[40, 777]];
const STREAMS: &[Dims] = &[&[64, 576], &[2048, 4096], &[20011, 77]];
const LOGITS: [Dims; 2] = [&[256, 128_256], &[3, 2001]];
const CLASSES: &[Dims] = &[&[64, 1000], &[128, 49152], &[1009, 3001]];
const NEXT: [Dims; 2] = [&[64, 128_256], LOGITS[1]];
const NEXTS: &[Dims] = &[&[1, 49152], &[16, 128_256], &[37, 3001]];
const HEADS: [Dims; 2] = [&[8192, 32, 128], &[9, 3, 64]];
const TOKENS: &[Dims] = &[&[64, 9, 64], &[2048, 32, 128], &[3001, 5, 80]];
/// Rows of an embedding's table.
const ENTRIES: usize = 4001;

/// So many bytes read and written for each element.
fn bytes<const EACH: usize>(dims: &[usize]) -> Work {
    Work::Bytes(EACH * dims.iter().product::<usize>())
}

/// Each op is named after its function, and is of the given type on a GPU and of `f32` on the CPU.
macro_rules! ops {
    ($($name:ident: $T:ty, $gpu:expr, $cpu:expr, $bytes:literal;)*) => {
        &[$(Op {
            name: stringify!($name),
            gpu: ($name::<$T>, $gpu),
            cpu: ($name::<f32>, $cpu),
            work: bytes::<$bytes>,
        }),*]
    };
}

pub const OPS: &[Op] = ops! {
    softmax: bf16, STREAM, STREAMS, 4;
    softmax_backward: bf16, STREAM, STREAMS, 6;
    layer_norm: bf16, STREAM, STREAMS, 4;
    layer_norm_backward: bf16, STREAM, STREAMS, 6;
    rms_norm: bf16, STREAM, STREAMS, 4;
    rms_norm_backward: bf16, STREAM, STREAMS, 6;
    add_layer_norm: bf16, STREAM, STREAMS, 8;
    add_layer_norm_backward: bf16, STREAM, STREAMS, 8;
    add_rms_norm: bf16, STREAM, STREAMS, 8;
    add_rms_norm_backward: bf16, STREAM, STREAMS, 8;
    cross_entropy: f32, LOGITS, CLASSES, 4;
    cross_entropy_backward: f32, LOGITS, CLASSES, 8;
    gelu: bf16, STREAM, STREAMS, 4;
    gelu_backward: bf16, STREAM, STREAMS, 6;
    swiglu: bf16, STREAM, STREAMS, 6;
    swiglu_backward: bf16, STREAM, STREAMS, 10;
    dropout: bf16, STREAM, STREAMS, 4;
    rope: bf16, HEADS, TOKENS, 4;
    rope_backward: bf16, HEADS, TOKENS, 4;
    embedding: bf16, STREAM, STREAMS, 4;
    embedding_backward: f32, STREAM, STREAMS, 12;
    argmax: f32, NEXT, NEXTS, 4;
    sample_top_k: f32, NEXT, NEXTS, 4;
    sample_top_p: f32, NEXT, NEXTS, 4;
    total: f32, STREAM, STREAMS, 4;
    cumsum: f32, [&[1, 1 << 25], &[1, 20_001]], &[&[64, 576], &[1, 1 << 23], &[1009, 3001]], 8;
    transpose: bf16, STREAM, STREAMS, 4;
};

trait Real: Operand + Float<FloatAcc = f32> {}

impl<T: Operand + Float<FloatAcc = f32>> Real for T {}

fn matrix<T: Real>(inputs: &mut Inputs) -> Result<Tensor<T, 2>> {
    inputs.floats(inputs.dims())
}

/// One value for each column.
fn vector<T: Real>(inputs: &mut Inputs) -> Result<Tensor<T, 1>> {
    inputs.floats([inputs.dims::<2>()[1]])
}

/// One index for each row.
fn indices(inputs: &mut Inputs, below: usize) -> Result<Tensor<u32, 1>> {
    inputs.drawn([inputs.dims::<2>()[0]], |random| random.u32(..below as u32))
}

fn output<T: Real>(inputs: &Inputs) -> Result<Tensor<T, 2>> {
    inputs.zeros(inputs.dims())
}

fn softmax<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = matrix::<T>(inputs)?;
    prepared(output(inputs)?, move |y| tile_ops::softmax(&x, y))
}

fn softmax_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, dy, mut y) = (matrix::<T>(inputs)?, matrix(inputs)?, output(inputs)?);
    tile_ops::softmax(&x, &mut y)?;
    prepared(output(inputs)?, move |dx| tile_ops::softmax_backward(&y, &dy, dx))
}

fn layer_norm<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, bias) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, vector(inputs)?);
    prepared(output(inputs)?, move |y| tile_ops::layer_norm(&x, &weight, &bias, y, EPSILON))
}

fn layer_norm_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, dy) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, matrix(inputs)?);
    let parameters = (inputs.zeros(weight.shape())?, inputs.zeros(weight.shape())?);
    prepared((output(inputs)?, parameters), move |(dx, (dweight, dbias))| {
        tile_ops::layer_norm_backward(&x, &weight, &dy, dx, dweight, dbias, EPSILON)
    })
}

fn rms_norm<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight) = (matrix::<T>(inputs)?, vector::<T>(inputs)?);
    prepared(output(inputs)?, move |y| tile_ops::rms_norm(&x, &weight, y, EPSILON))
}

fn rms_norm_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, dy) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, matrix(inputs)?);
    prepared((output(inputs)?, inputs.zeros(weight.shape())?), move |(dx, dweight)| {
        tile_ops::rms_norm_backward(&x, &weight, &dy, dx, dweight, EPSILON)
    })
}

fn add_layer_norm<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, bias) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, vector(inputs)?);
    prepared((matrix(inputs)?, output(inputs)?), move |(residual, y)| {
        tile_ops::add_layer_norm(&x, &weight, &bias, residual, y, EPSILON)
    })
}

fn add_layer_norm_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, dy) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, matrix(inputs)?);
    let parameters = (inputs.zeros(weight.shape())?, inputs.zeros(weight.shape())?);
    prepared((matrix(inputs)?, parameters), move |(dx, (dweight, dbias))| {
        tile_ops::add_layer_norm_backward(&x, &weight, &dy, dx, dweight, dbias, EPSILON)
    })
}

fn add_rms_norm<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight) = (matrix::<T>(inputs)?, vector::<T>(inputs)?);
    prepared((matrix(inputs)?, output(inputs)?), move |(residual, y)| {
        tile_ops::add_rms_norm(&x, &weight, residual, y, EPSILON)
    })
}

fn add_rms_norm_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, weight, dy) = (matrix::<T>(inputs)?, vector::<T>(inputs)?, matrix(inputs)?);
    prepared((matrix(inputs)?, inputs.zeros(weight.shape())?), move |(dx, dweight)| {
        tile_ops::add_rms_norm_backward(&x, &weight, &dy, dx, dweight, EPSILON)
    })
}

fn cross_entropy<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let logits = matrix::<T>(inputs)?;
    let labels = indices(inputs, logits.dim(1))?;
    prepared(inputs.zeros(labels.shape())?, move |loss| {
        tile_ops::cross_entropy(&logits, &labels, loss)
    })
}

fn cross_entropy_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let logits = matrix::<T>(inputs)?;
    let (labels, dloss) = (indices(inputs, logits.dim(1))?, inputs.floats([logits.dim(0)])?);
    prepared(output(inputs)?, move |dx| {
        tile_ops::cross_entropy_backward(&logits, &labels, &dloss, dx)
    })
}

fn gelu<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = matrix::<T>(inputs)?;
    prepared(output(inputs)?, move |y| tile_ops::activation(&x, y, Activation::Gelu))
}

fn gelu_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, dy) = (matrix::<T>(inputs)?, matrix(inputs)?);
    prepared(output(inputs)?, move |dx| {
        tile_ops::activation_backward(&x, &dy, dx, Activation::Gelu)
    })
}

fn swiglu<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, up) = (matrix::<T>(inputs)?, matrix(inputs)?);
    prepared(output(inputs)?, move |y| tile_ops::glu(&x, &up, y, Activation::Silu))
}

fn swiglu_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, up, dy) = (matrix::<T>(inputs)?, matrix(inputs)?, matrix(inputs)?);
    prepared((output(inputs)?, output(inputs)?), move |(dx, dup)| {
        tile_ops::glu_backward(&x, &up, &dy, dx, dup, Activation::Silu)
    })
}

fn dropout<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = matrix::<T>(inputs)?;
    prepared(output(inputs)?, move |y| tile_ops::dropout(&x, y, DROPPED, 1))
}

/// Heads, their positions, and the table that turns them.
fn rotary<T: Real>(inputs: &mut Inputs) -> Result<(Tensor<T, 3>, Tensor<u32, 1>, Rope)> {
    let [tokens, _, depth] = inputs.dims();
    let x = inputs.floats::<T, 3>(inputs.dims())?;
    let positions = inputs.given([tokens], &Vec::from_iter(0..tokens as u32))?;
    let rope =
        Rope::new(x.device(), &Rope::frequencies(ROPE_BASE, depth), tokens, Pairing::Halves)?;
    Ok((x, positions, rope))
}

fn rope<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (x, positions, rope) = rotary::<T>(inputs)?;
    prepared(inputs.zeros(x.shape())?, move |y| rope.apply(&x, &positions, y))
}

fn rope_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (dy, positions, rope) = rotary::<T>(inputs)?;
    prepared(inputs.zeros(dy.shape())?, move |dx| rope.backward(&dy, &positions, dx))
}

fn embedding<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let table = inputs.floats::<T, 2>([ENTRIES, inputs.dims::<2>()[1]])?;
    let ids = indices(inputs, ENTRIES)?;
    prepared(output::<T>(inputs)?, move |y| tile_ops::embedding(&table, &ids, y))
}

fn embedding_backward<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let (ids, dy) = (indices(inputs, ENTRIES)?, matrix::<T>(inputs)?);
    let dtable = inputs.floats::<f32, 2>([ENTRIES, dy.dim(1)])?;
    prepared(dtable, move |dtable| tile_ops::embedding_backward(&ids, &dy, dtable))
}

/// As a model's are, these are mostly low, with a few that hold most of the probability.
fn logits<T: Real>(inputs: &mut Inputs) -> Result<Tensor<T, 2>> {
    inputs.drawn(inputs.dims(), |random| T::from_f64(-1.5 * (1.0 - random.f64()).ln()))
}

fn argmax<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let logits = logits::<T>(inputs)?;
    prepared(inputs.zeros([logits.dim(0)])?, move |tokens| tile_ops::argmax(&logits, tokens))
}

fn sample<T: Real>(inputs: &mut Inputs, top_k: Option<usize>) -> Result<Prepared> {
    let logits = logits::<T>(inputs)?;
    let (rows, sampling) = (logits.dim(0), Sampling { temperature: 1.0, top_k, top_p: TOP_P });
    let seeds = Tensor::from_slice(logits.device(), &Vec::from_iter(0..rows as u64), [rows])?;
    prepared(inputs.zeros([rows])?, move |tokens| {
        tile_ops::sample(&logits, &seeds, tokens, sampling)
    })
}

fn sample_top_k<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    sample::<T>(inputs, Some(TOP_K))
}

fn sample_top_p<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    sample::<T>(inputs, None)
}

fn total<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = inputs.drawn::<T, 2>(inputs.dims(), |random| T::from_f64(random.f64()))?;
    prepared(inputs.zeros::<T, 0>([])?, move |y| tile_ops::reduce(&x, y, Reduction::Sum))
}

fn cumsum<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = matrix::<T>(inputs)?;
    prepared(output::<T>(inputs)?, move |y| tile_ops::cumsum(&x, y))
}

fn transpose<T: Real>(inputs: &mut Inputs) -> Result<Prepared> {
    let x = matrix::<T>(inputs)?;
    prepared(inputs.zeros([x.dim(1), x.dim(0)])?, move |y| tile_ops::transpose(&x, y))
}
