//! `acc = acc ⊕ x` skips padding for every operator, whether or not its loop is unrolled.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device};

#[derive(RunTime)]
struct Total {
    sum: Tile<f32>,
}

#[tile_fn]
fn add_to(total: &mut Total, x: Tile<f32>) {
    total.sum += x;
}

/// Each element of `y` is one case. Tiles of `x` pass its edge in both directions.
macro_rules! cases {
    ($name:ident $(#[$unroll:meta])?) => {
        #[tile_kernel]
        fn $name(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 1>, stop: usize) {
            let mut greatest = -99.0;
            let mut total = Total { sum: 0.0 };
            let (mut rows, mut difference, mut squares) = (0.0, 0.0, 0.0);
            let (mut all, mut any, mut bits, mut product) = (true, false, 0, 1.0);
            $(#[$unroll])?
            for k in 0..3 {
                let tile = x.load([0, k], [4, 4]);
                greatest = tile.max(greatest);
                add_to(&mut total, tile + 1.0);
                rows += -tile;
                difference -= tile - 1.0;
                squares = (tile - 1.0).mul_add(tile - 1.0, squares);
                all &= tile < 0.0;
                any |= tile >= 0.0;
                bits ^= (tile - 1.0) as i32;
                product *= (tile == -1.0) as i32 as f32 + (tile < 0.0) as i32 as f32;
            }
            y.store([0], greatest.reduce_max());
            y.store([1], total.sum.sum());
            // The last row is padding in every iteration, and so in the variable too.
            y.store([2], rows.reduce_min());
            y.store([3], difference.sum());
            y.store([4], squares.sum());
            y.store([5], (all.all() & !any.any()) as i32 as f32);
            y.store([6], bits.sum() as f32);
            y.store([7], product.product());

            let mut window = -99.0;
            $(#[$unroll])?
            for i in 2..5 {
                $(#[$unroll])?
                for j in 4..7 {
                    window = x.load([i, j], [1, 1]).max(window);
                }
            }
            y.store([8], window.reduce_max());

            let (mut outside, mut inside) = (0.0, 0.0);
            for i in 0..2 {
                $(#[$unroll])?
                for j in 0..2 {
                    outside += x.load([i, j], [2, 4]) - 1.0;
                }
            }
            $(#[$unroll])?
            for i in 0..2 {
                for j in 0..2 {
                    inside += x.load([i, j], [2, 4]) - 1.0;
                }
            }
            y.store([9], outside.sum());
            y.store([10], inside.sum());

            let mut some = 0.0;
            $(#[$unroll])?
            for k in 3..10 {
                if k == stop {
                    break;
                }
                if k != stop - 4 {
                    some += x.load([0, k], [1, 1]) - 1.0;
                }
            }
            y.store([11], some.sum());
        }
    };
}

cases!(on_the_device);
cases!(unrolled #[unroll]);

#[test]
fn steps_skip_padding_in_loops_of_both_kinds() -> Outcome {
    let values: Vec<f32> = (1..=18).map(|n| -(n as f32)).collect();
    let sum = |term: fn(f32) -> f32| values.iter().map(|&x| term(x)).sum::<f32>();
    let bits = |row: &[f32]| {
        let lane = |at| row.iter().skip(at).step_by(4).fold(0, |all, x| all ^ (x - 1.0) as i32);
        (0..4).map(lane).sum::<i32>() as f32
    };
    let expected = [
        -1.0,
        sum(|x| x + 1.0),
        3.0,
        sum(|x| 1.0 - x),
        sum(|x| (x - 1.0) * (x - 1.0)),
        1.0,
        values.chunks(6).map(bits).sum(),
        2.0,
        -17.0,
        sum(|x| x - 1.0),
        sum(|x| x - 1.0),
        -5.0 - 7.0,
    ];
    let expected = Array::new([12], expected.map(f64::from));
    let input = Array::new([3, 6], Vec::from_iter(values.iter().map(|&x| f64::from(x))));
    on_each_device(|device| {
        let mut x = Guarded::input(device, &input, Dense);
        let mut y = Guarded::output(device, [12], Dense);
        launch!(on_the_device(&x.view(), &mut y.view(), 8), grid = [1])?;
        y.assert_equals(&expected, "on the device");
        let mut y = Guarded::output(device, [12], Dense);
        launch!(unrolled(&x.view(), &mut y.view(), 8), grid = [1])?;
        y.assert_equals(&expected, "unrolled");
        launch!(unrolled(&x.view(), &mut y.view(), 8), grid = [1], check = true)
    })
}

/// The loop's items borrow one field while it changes another.
#[tile_fn]
fn gather_up(state: &mut ([f32; 2], f32)) {
    for tile in state.0.iter_mut() {
        state.1 = state.1.max(*tile);
        *tile = -*tile;
    }
}

#[tile_kernel]
fn over_an_array(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    let mut state = ([x.load([0], [4]), x.load([1], [4])], -99.0);
    gather_up(&mut state);
    let mut sum = state.1;
    for negated in state.0.iter() {
        sum += negated;
    }
    y.store([0], sum);
}

#[test]
fn a_loop_over_an_array_skips_padding() -> Outcome {
    on_each_device(|device| {
        let mut x = Guarded::input(device, &Array::new([5], [-5.0, -2.0, -3.0, -4.0, -1.0]), Dense);
        let mut y = Guarded::output(device, [4], Dense);
        launch!(over_an_array(&x.view(), &mut y.view()), grid = [1])?;
        y.assert_equals(&Array::new([4], [-1.0 + 6.0, 0.0, 0.0, 0.0]), ());
        Ok(())
    })
}

#[tile_kernel]
fn adds_one_too(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    let mut sum = 0.0;
    #[unroll]
    for k in 0..2 {
        sum = sum + x.load([k], [4]) + 1.0;
    }
    y.store([0], sum);
}

#[test]
fn an_unrolled_step_that_only_half_skips_is_refused() -> Outcome {
    let (x, mut y) = (Tensor::zeros(&Device::cpu(), [5])?, Tensor::zeros(&Device::cpu(), [4])?);
    let Err(Error::Compile(mistakes)) = launch!(adds_one_too(&x, &mut y), grid = [1]) else {
        panic!("it is refused")
    };
    assert!(mistakes.to_string().contains("padding that changes with the iteration"), "{mistakes}");
    Ok(())
}
