//! Tiles far too large for registers, and offsets too large for 32 bits.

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

/// Five rows of 2^30 bytes pass both 2^31 and 2^32. Only the ends of each row are touched.
#[test]
fn offsets_past_32_bits() -> Outcome {
    const COLS: usize = 1 << 30;
    on_each_device(|device| {
        let is_vulkan = device.vulkan_profile().is_some();
        if device.is_simulated() && !is_vulkan {
            println!("skipped on {device}, which would need 5 GiB of the host's memory");
            return Ok(());
        }
        let mut x = match Tensor::<u8, 2>::zeros(device, [5, COLS]) {
            // Many Vulkan devices, lavapipe among them, can have no tensor with such offsets.
            Err(error) if is_vulkan && error.to_string().contains("for one allocation") => {
                return Ok(());
            }
            allocated => allocated?,
        };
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
