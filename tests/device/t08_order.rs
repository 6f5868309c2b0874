//! Memory operations take effect in source order within a block, and launches in the host's order.

use tile_kernel::prelude::*;

use crate::harness::Placement::{self, Dense};
use crate::harness::{Array, Guarded, Outcome, in_several_orders, on_each_device, warp_counts};

#[tile_kernel]
fn increment(x: &mut Tensor<f32, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    x.store([i, j], x.load([i, j], [4, 16]) + 1.0);
}

#[test]
fn an_update_in_place_happens_once_for_each_launch() -> Outcome {
    on_each_device(|device| {
        for placement in Placement::ALL {
            // With eight warps, several threads hold each lane.
            for schedule in warp_counts() {
                let values = Array::counting([7, 33]);
                let mut x = Guarded::in_place(device, &values, placement);
                for _ in 0..3 {
                    launch!(increment(&mut x.view()), grid = [2, 3], schedule = schedule)?;
                }
                x.assert_equals(&values.map(|value| value + 3.0), schedule);
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn store_then_read_backwards(t: &mut Tensor<u32, 1>, out: &mut Tensor<u32, 1>) {
    t.store([0], arange(1024).cast::<u32>());
    for i in 0..1024_usize {
        out.store([i], t.load([1023 - i], [1]));
    }
}

#[test]
fn a_load_sees_what_other_threads_stored() -> Outcome {
    in_several_orders(|device| {
        let [mut t, mut out] = [(); 2].map(|()| Guarded::output(device, [1024], Dense));
        launch!(store_then_read_backwards(&mut t.view(), &mut out.view()), grid = [1])?;
        out.assert_equals(&Array::from_fn([1024], |[i]| 1023.0 - i as f64), ());
        Ok(())
    })
}

#[tile_kernel]
fn swap_and_transpose(x: &mut Tensor<i32, 2>) {
    let (left, right) = (x.load([0, 0], [32, 32]), x.load([0, 1], [32, 32]));
    x.store([0, 0], right.transpose());
    x.store([0, 1], left);
}

#[test]
fn a_loaded_tile_keeps_its_value_when_its_memory_is_overwritten() -> Outcome {
    in_several_orders(|device| {
        let values = Array::counting([32, 64]);
        let mut x = Guarded::in_place(device, &values, Dense);
        launch!(swap_and_transpose(&mut x.view()), grid = [1])?;
        let source = |[i, j]: [usize; 2]| if j < 32 { [j, 32 + i] } else { [i, j - 32] };
        x.assert_equals(&Array::from_fn([32, 64], |at| values[source(at)]), ());
        Ok(())
    })
}

#[tile_kernel]
fn overwrite(x: &mut Tensor<i32, 1>, seen: &mut Tensor<i32, 1>) {
    let before = x.load([0], [512]);
    x.store([0], full([512], 7));
    x.store([1], full([100], 8));
    seen.store([0], x.load([0], [512]) * 1000 + before);
}

#[test]
fn the_later_store_wins_and_equal_loads_around_it_differ() -> Outcome {
    in_several_orders(|device| {
        let mut x = Guarded::in_place(device, &Array::counting([512]), Dense);
        let mut seen = Guarded::output(device, [512], Dense);
        launch!(overwrite(&mut x.view(), &mut seen.view()), grid = [1])?;
        let after = Array::from_fn([512], |[i]| if i / 100 == 1 { 8.0 } else { 7.0 });
        x.assert_equals(&after, ());
        seen.assert_equals(&Array::from_fn([512], |[i]| after[[i]] * 1000.0 + (i + 1) as f64), ());
        Ok(())
    })
}

#[tile_kernel]
fn double_each(b: &mut Tensor<i32, 1>) {
    for i in 1..b.dim(0) {
        b.store([i], 2 * b.load([i - 1], [1]));
    }
}

/// The same through `mma`, whose operands a pipeline would like to fetch early.
#[tile_kernel]
fn multiply_each(factor: &Tensor<f16, 2>, b: &mut Tensor<f16, 2>) {
    for i in 1..b.dim(0) / 32 {
        let product = mma(factor.load([0, 0], [32, 32]), b.load([i - 1, 0], [32, 32]), 0.0);
        b.store([i, 0], product.cast::<f16>());
    }
}

#[test]
fn an_iteration_sees_the_stores_of_the_last_at_every_depth() -> Outcome {
    in_several_orders(|device| {
        for schedule in (1..=4).map(|stages| Schedule::default().with_stages(stages)) {
            let mut b = Guarded::in_place(device, &Array::new([4], [1.0, 0.0, 0.0, 0.0]), Dense);
            launch!(double_each(&mut b.view()), grid = [1], schedule = schedule)?;
            assert_eq!(b.read(()), [1, 2, 4, 8]);

            let twice = Array::from_fn([32, 32], |[i, j]| if i == j { 2.0 } else { 0.0 });
            let values = Array::integers([5 * 32, 32], 9, 1);
            let mut factor = Guarded::input(device, &twice, Dense);
            let mut b = Guarded::in_place(device, &values, Dense);
            launch!(multiply_each(&factor.view(), &mut b.view()), grid = [1], schedule = schedule)?;
            let doubled = |[i, j]: [usize; 2]| values[[i % 32, j]] * f64::from(1 << (i / 32));
            b.assert_equals(&Array::from_fn(values.shape, doubled), schedule);
        }
        Ok(())
    })
}

/// `y = x + 1`, reading `x` only after `delay` steps of a loop that cannot be folded.
#[tile_kernel]
fn add_one_late(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, delay: u32) {
    let mut state = 1_u32;
    for _ in 0..delay {
        state = state * 3 + 2;
    }
    // The state stays odd, so this is tile 0.
    let at = (1 - state % 2).cast::<usize>();
    y.store([0], x.load([at], [256]) + 1.0);
}

#[test]
fn queued_work_outlives_a_dropped_or_forgotten_input() -> Outcome {
    on_each_device(|device| {
        let on_hardware = device.target().is_some() && !device.is_simulated();
        let delay = if on_hardware { 2_000_000 } else { 100 };
        for let_go in [drop, std::mem::forget] {
            let x = Tensor::from_slice(device, &[2.0; 256], [256])?;
            let mut y = Guarded::output(device, [256], Dense);
            launch!(add_one_late(&x, &mut y.view(), delay), grid = [1])?;
            let_go(x);
            let nines = Tensor::from_slice(device, &[9.0_f32; 256], [256])?;
            assert_eq!((y.read(()), nines.to_vec()?), (vec![3.0; 256], vec![9.0; 256]));
        }
        Ok(())
    })
}
