//! What a careful Rust programmer would write for the CPU: one pass over memory, on all cores, in
//! loops that the compiler vectorises for the widest instructions that the processor has.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

/// Fewer elements than this are not worth a thread.
const PER_TASK: usize = 1 << 16;
/// Partial results of a reduction: four AVX-512 registers.
const LANES: usize = 64;

/// Calls `work` with each `len` elements of `output`, and their offset.
fn for_pieces(output: &mut [f32], len: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
    struct Piece<'a, F>(&'a F, usize, &'a mut [f32]);
    impl<F: Fn(usize, &mut [f32])> WithSimd for Piece<'_, F> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) {
            self.0(self.1, self.2)
        }
    }
    let arch = Arch::new();
    let pieces = output.par_chunks_mut(len).with_min_len(PER_TASK.div_ceil(len)).enumerate();
    pieces.for_each(|(at, piece)| arch.dispatch(Piece(&work, at * len, piece)));
}

#[inline(always)]
fn reduce(
    row: &[f32],
    start: f32,
    map: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let mut lanes = [start; LANES];
    let (whole, rest) = row.as_chunks::<LANES>();
    for chunk in whole {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], map(chunk[lane]));
        }
    }
    for (lane, &value) in lanes.iter_mut().zip(rest) {
        *lane = join(*lane, map(value));
    }
    for half in [32, 16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

#[inline(always)]
fn sum(row: &[f32], map: impl Fn(f32) -> f32) -> f32 {
    reduce(row, 0.0, map, |a, b| a + b)
}

/// For `x <= 0`: `2^n` times a Taylor series in what is left.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = if x < -87.0 { -87.0 } else { x };
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUND);
    let rest = (shifted - ROUND).mul_add(-std::f32::consts::LN_2, x);
    let mut series: f32 = 1.0 / 720.0;
    for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

pub fn add(a: &[f32], b: &[f32], c: &mut [f32]) {
    for_pieces(
        c,
        PER_TASK,
        #[inline(always)]
        |start, c| {
            for ((c, a), b) in c.iter_mut().zip(&a[start..]).zip(&b[start..]) {
                *c = a + b;
            }
        },
    );
}

pub fn softmax(x: &[f32], y: &mut [f32], cols: usize) {
    for_pieces(
        y,
        cols,
        #[inline(always)]
        |start, y| {
            let x = &x[start..][..cols];
            let max = reduce(x, f32::NEG_INFINITY, |x| x, |a, b| if a > b { a } else { b });
            for (y, x) in y.iter_mut().zip(x) {
                *y = exp(x - max);
            }
            let scale = 1.0 / sum(y, |e| e);
            for y in y {
                *y *= scale;
            }
        },
    );
}

pub fn layer_norm(x: &[f32], weights: &[f32], biases: &[f32], y: &mut [f32], epsilon: f32) {
    let cols = weights.len();
    for_pieces(
        y,
        cols,
        #[inline(always)]
        |start, y| {
            let x = &x[start..][..cols];
            let mean = sum(x, |x| x) / cols as f32;
            let variance = sum(x, |x| (x - mean) * (x - mean)) / cols as f32;
            let scale = 1.0 / (variance + epsilon).sqrt();
            for (((y, x), weight), bias) in y.iter_mut().zip(x).zip(weights).zip(biases) {
                *y = ((x - mean) * scale).mul_add(*weight, *bias);
            }
        },
    );
}

/// Squares go through a buffer, so that both matrices are touched only along their rows.
pub fn transpose(x: &[f32], y: &mut [f32], rows: usize, cols: usize) {
    const SIDE: usize = 64;
    for_pieces(
        y,
        SIDE * rows,
        #[inline(always)]
        |start, band| {
            let (first_col, width) = (start / rows, band.len() / rows);
            let mut square = [[0.0; SIDE]; SIDE];
            for first_row in (0..rows).step_by(SIDE) {
                let height = SIDE.min(rows - first_row);
                for (row, line) in square[..height].iter_mut().enumerate() {
                    line[..width]
                        .copy_from_slice(&x[(first_row + row) * cols + first_col..][..width]);
                }
                for (col, out) in band.chunks_exact_mut(rows).enumerate() {
                    for (out, line) in out[first_row..][..height].iter_mut().zip(&square) {
                        *out = line[col];
                    }
                }
            }
        },
    );
}

/// The form with `tanh`, which is `x` times a sigmoid.
pub fn gelu(x: &[f32], y: &mut [f32]) {
    for_pieces(
        y,
        PER_TASK,
        #[inline(always)]
        |start, y| {
            for (y, &x) in y.iter_mut().zip(&x[start..]) {
                let twice = (x * x).mul_add(0.071_354_816, 1.595_769_2) * x;
                let small = exp(-twice.abs());
                *y = x * if twice < 0.0 { small } else { 1.0 } / (1.0 + small);
            }
        },
    );
}
