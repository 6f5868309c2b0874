//! Tiles far too large for registers, and offsets too large for 32 bits.

use tile_kernel::ViewMut;
use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device};
use crate::t10_streaming::{check_layer_norm, check_softmax};

#[tile_kernel]
fn add_at_once(a: &Tensor<f32, 2>, b: &Tensor<f32, 2>, c: &mut Tensor<f32, 2>) {
    c.store([0, 0], a.load([0, 0], [4, 65_536]) + b.load([0, 0], [4, 65_536]));
}

#[test]
fn add_with_a_tile_of_4_by_65536() -> Outcome {
    on_each_device(|device| {
        for shape in [[4, 65_536], [3, 10_001], [0, 4]] {
            let (left, right) = (Array::counting(shape), Array::integers(shape, 100, 1));
            let [mut a, mut b] = [&left, &right].map(|x| Guarded::input(device, x, Dense));
            let mut c = Guarded::output(device, shape, Dense);
            launch!(add_at_once(&a.view(), &b.view(), &mut c.view()), grid = [1])?;
            c.assert_equals(&Array::from_fn(shape, |at| left[at] + right[at]), ());
        }
        Ok(())
    })
}

#[test]
fn softmax_over_131072_columns() -> Outcome {
    on_each_device(|device| {
        [131_072, 70_001].into_iter().try_for_each(|cols| {
            let values = Array::integers([1, cols], 40, 1).map(|value| value / 8.0 - 200.0);
            check_softmax(device, &values, 131_072, Dense, Schedule::default())
        })
    })
}

#[test]
fn layer_norm_over_100000_columns() -> Outcome {
    on_each_device(|device| check_layer_norm(device, 99_999, 100_000, Dense, Schedule::default()))
}

#[tile_kernel]
fn mark_rows(x: &mut Tensor<u8, 2>, at: usize) {
    x.store([block_id(0), at], full([1, 64], (block_id(0) + 1).cast::<u8>()));
}

#[tile_kernel]
fn read_rows(x: &Tensor<u8, 2>, out: &mut Tensor<u8, 2>, at: usize) {
    out.store([0, 0], x.load([0, at], [8, 64]));
}

/// Marks `x` at `at` by a store, a scatter, an atomic and a flipped view, in turn.
#[tile_kernel]
fn mark_in_each_way(x: &mut Tensor<u8, 1>, at: usize) {
    x.store([at / 2], full([2], 1_u8));
    x.scatter_where(arange(2) == 1, [at + 2 * arange(2)], 2);
    x.atomic_add([at + 3 + arange(1)], 3);
    let from_end = x.dim(0) - at - 5;
    x.flip_mut(0).store([from_end], 4);
}

/// Reads the six elements from `at` by a load, a gather, a reshaped view and a loop.
#[tile_kernel]
fn read_in_each_way(x: &Tensor<u8, 1>, out: &mut Tensor<u8, 2>, at: usize) {
    for k in 0..3_usize {
        out.store([0, k], x.load([at / 2 + k], [2]).reshape([1, 2]));
    }
    out.store([1, 0], x.gather_or([at + arange(6)], 0).reshape([1, 6]));
    let pairs = x.reshape([x.dim(0) / 2, 2]);
    out.store([2, 0], pairs.load_at([at / 2, 0], [3, 2], 0).reshape([1, 6]));
    for i in at..at + 6 {
        out.store([3, i - at], x.gather([i]));
    }
}

#[tile_kernel]
fn add_up(x: &Tensor<u8, 1>, total: &mut Tensor<u32, 1>) {
    total.atomic_add([0], x.load([block_id(0)], [1 << 14]).cast::<u32>().sum());
}

const COLS: usize = 1 << 30;

/// Five rows of 2^30 bytes pass both 2^31 and 2^32. Few of their pages are written.
#[test]
fn offsets_past_32_bits() -> Outcome {
    on_each_device(|device| {
        let is_vulkan = device.vulkan_profile().is_some();
        let mut x = match Tensor::<u8, 2>::zeros(device, [5, COLS]) {
            // Many Vulkan devices, lavapipe among them, can have no tensor with such offsets.
            Err(error) if is_vulkan && error.to_string().contains("for one allocation") => {
                return Ok(());
            }
            allocated => allocated?,
        };
        check_one_long_axis(device, &mut x.view_mut().reshape([5 * COLS])?)?;
        let expected = Array::from_fn([5, 64], |[row, _]| (row + 1) as f64);
        for at in [0, COLS / 64 - 1] {
            launch!(mark_rows(&mut x, at), grid = [5])?;
            let mut out = Guarded::output(device, [5, 64], Dense);
            launch!(read_rows(&x, &mut out.view(), at), grid = [1])?;
            out.assert_equals(&expected, at);
            assert_eq!(x.slice([0..5, 64 * at..64 * at + 1])?.to_vec()?, [1, 2, 3, 4, 5]);
        }
        Ok(())
    })
}

fn check_one_long_axis(device: &Device, x: &mut ViewMut<'_, u8, 1>) -> Outcome {
    let marks = [1, 1, 2, 3, 4, 0];
    for at in [(1 << 31) - 2, (1 << 32) - 2, x.len() - 6] {
        launch!(mark_in_each_way(x, at), grid = [1])?;
        let mut out = Tensor::zeros(device, [4, 6])?;
        launch!(read_in_each_way(x, &mut out, at), grid = [1])?;
        assert_eq!(out.to_vec()?, marks.repeat(4), "at {at}");
        let around = at..at + 6;
        assert_eq!(x.as_tensor().slice([around])?.to_vec()?, marks, "at {at}");
    }
    // The simulator would take minutes to read it all.
    if !device.is_simulated() {
        let mut total = Tensor::zeros(device, [1])?;
        launch!(add_up(x, &mut total), grid = [x.len() >> 14])?;
        assert_eq!(total.to_vec()?, [33]);
    }
    Ok(())
}
