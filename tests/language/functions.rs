//! Helpers, closures, generics and launches.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::get;

#[tile_fn]
fn accumulate<T: Number>(
    total: &mut (T, u32),
    x: &Tensor<T, 1>,
    scale: impl Fn(Tile<T>) -> Tile<T>,
) {
    for k in 0..x.dim(0) {
        total.0 += scale(get(x, k)) * 2;
        count(&mut total.1);
    }
}

#[tile_fn]
fn count(calls: &mut u32) {
    *calls += 1;
}

#[tile_fn]
fn power(x: i32, #[constant] n: u32) -> i32 {
    if n == 0 { 1 } else { x * power(x, n - 1) }
}

#[tile_fn]
fn divide((a, b): (i32, i32), mut bias: i32) -> (i32, i32) {
    bias *= 2;
    (a / b + bias, a % b)
}

#[tile_fn]
#[constant]
fn twice_the_length(x: Tile<i32>) -> usize {
    2 * x.shape()[0]
}

#[test]
fn helpers_take_references_closures_and_tuples() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 5], {
        let mut total = (0, 0);
        for _ in 0..2 {
            accumulate(&mut total, x, |x| x + 1);
        }
        let (quotient, remainder): (i32, i32) = divide((power(get(x, 2), 3), 4), 10);
        y.store([0], total.0);
        y.store([1], total.1 as i32);
        y.store([2], quotient);
        y.store([3], remainder);
        y.store([4], full([twice_the_length(x.load([0], [3]))], 1).sum_axis(0));
    });
    assert_eq!(y, [36, 6, 26, 3, 6]);
}

#[tile_fn]
fn triangle(n: u32) -> u32 {
    let mut sum: u32 = 0;
    for k in 0..n {
        sum += k + 1;
    }
    sum
}

#[test]
fn map_runs_scalar_code_on_each_lane() {
    let y = run!(x: u32 = [0, 3, 4], y: [u32; 12], {
        let (tile, limit) = (x.load([0], [3]), get(x, 1));
        y.store([0], tile.map(triangle));
        y.store([1], tile.map(|lane: u32| if lane > limit { 100 } else { lane }));
        let (sum, less) = (tile, limit).map(|(a, b)| (a + b, a < b));
        y.store([2], sum);
        y.store([3], select(less, 1, 2));
    });
    assert_eq!(y, [0, 6, 10, 0, 3, 100, 3, 6, 7, 1, 2, 2]);
}

#[tile_kernel]
fn place(y: &mut Tensor<usize, 2>, base: usize, flip: bool) {
    let at = [block_id(0), 1];
    y.store(at, if flip { base - block_id(0) } else { base + num_blocks(0) });
}

#[test]
fn options_are_evaluated_before_arguments() -> Result<(), Error> {
    let (device, schedule) = (Device::cpu(), Schedule::default().with_warps(1));
    let mut y = Tensor::zeros(&device, [2, 2])?;
    launch!(place(&mut y, 9, true), device = &device, grid = [y.dim(0)], schedule)?;
    assert_eq!(y.to_vec()?, [0, 9, 0, 8]);
    let code =
        compile!(place(&mut y, 9, true), target = Target::Sm80, schedule, grid = [y.dim(0)])?;
    assert_eq!(code.schedule().warps, Some(1));
    Ok(())
}

trait Activation {
    fn apply(x: Tile<f32>) -> Tile<f32>;
}

struct Relu;

impl Activation for Relu {
    #[tile_fn]
    fn apply(x: Tile<f32>) -> Tile<f32> {
        x.max(0.0)
    }
}

/// It has a parameter of its own name.
#[tile_kernel]
fn scale<A: Activation, T: Float>(
    y: &mut Tensor<f32, 0>,
    mut scale: T,
    #[constant] shift: T,
    #[constant] shape: [usize; 2],
) {
    scale += shift * 2.0;
    let lanes = A::apply(full(shape, scale as f32));
    y.store([], y.load([], []) + lanes.sum_axis(0).sum_axis(1).reshape([]));
}

#[test]
fn kernels_take_policy_types_and_generic_constants() -> Result<(), Error> {
    let mut y = Tensor::zeros(&Device::cpu(), [])?;
    launch!(scale::<Relu, _>(&mut y, f16::ONE, f16::ONE, [2, 3]), grid = [1])?;
    launch!(scale::<Relu, _>(&mut y, 1.0_f64, -1.0, [2, 3]), grid = [1])?;
    launch!(scale::<Relu, _>(&mut y, 1.0_f64, 0.5, [1, 2]), grid = [1])?;
    assert_eq!(y.to_vec()?, [22.0]);
    Ok(())
}

#[tile_fn]
fn biased<T: Float>(x: Tile<T>, bias: Option<&Tensor<T, 1>>) -> Tile<T> {
    if let Some(bias) = bias { x + bias.load_or([0], [2], 0.0) } else { x }
}

#[tile_kernel]
fn add_twice<T: Float>(
    bias: Option<&Tensor<T, 1>>,
    y: &mut Tensor<T, 1>,
    mut before: Option<&mut Tensor<T, 1>>,
    steps: usize,
) {
    let mut x = y.load([0], [2]);
    for at in 1..steps {
        if let Some(before) = before.as_deref_mut() {
            before.store([at], x);
        }
    }
    if let Some(before) = before {
        for at in 0..steps.min(1) {
            before.store([at], x);
        }
    }
    for _ in 0..steps {
        x = biased(x, bias);
    }
    y.store([0], x);
}

#[test]
fn optional_tensors_may_be_left_out() -> Result<(), Error> {
    for device in crate::devices() {
        let bias = Tensor::from_slice(&device, &[10.0_f32, 20.0], [2])?;
        let mut y = Tensor::from_slice(&device, &[1.0, 2.0], [2])?;
        let mut before = Tensor::zeros(&device, [4])?;
        launch!(add_twice(None, &mut y, None, 2), grid = [1])?;
        launch!(add_twice(Some(&bias), &mut y, None, 2), grid = [1])?;
        launch!(add_twice(None, &mut y, Some(&mut before), 1), grid = [1])?;
        assert_eq!(before.to_vec()?, [21.0, 42.0, 0.0, 0.0]);
        let (bias, mut tail) = (bias.flip(0)?, before.slice_mut([2..=3])?);
        launch!(add_twice(Some(&bias), &mut y, Some(&mut tail), 2), grid = [1])?;
        assert_eq!((y.to_vec()?, before.to_vec()?), (vec![61.0, 62.0], [21.0, 42.0].repeat(2)));
    }
    Ok(())
}
