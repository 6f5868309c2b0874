//! Promises of the manual that cross two features, where a wrong result would be silent.

use tile_codegen::SlotSource;
use tile_kernel::prelude::*;

use crate::{devices, get, vector};

#[test]
fn empty_matrices_add_and_their_columns_sum_to_zero() -> Result<(), tile_kernel::Error> {
    #[tile_kernel]
    fn kernel(x: &Tensor<f32, 2>, twice: &mut Tensor<f32, 2>, sums: &mut Tensor<f32, 1>) {
        let x = x.load([0, 0], [8, 4]);
        twice.store([0, 0], x + x);
        sums.store([0], (x + 1.0).sum_axis(0).reshape([4]));
    }
    for device in devices() {
        let (x, mut twice) = (Tensor::zeros(&device, [0, 4])?, Tensor::zeros(&device, [0, 4])?);
        let mut sums = Tensor::from_slice(&device, &[9.0; 4], [4])?;
        launch!(kernel(&x, &mut twice, &mut sums), grid = [1])?;
        assert_eq!(sums.to_vec()?, [0.0; 4]);
    }
    Ok(())
}

#[test]
fn a_loaded_scalar_is_carried_through_a_while_loop() {
    let y = run!(x: u32 = [6], y: [u32; 2], {
        let (mut n, mut steps) = (x.load([0], [1]).reshape([]), 0_u32);
        while n > 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        y.store([0], steps);
        y.store([1], n);
    });
    assert_eq!(y, [8, 1]);
}

#[test]
fn padding_from_before_a_loop_passes_through_nested_branches() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 2], {
        let (tile, mut acc, mut k) = (x.load([0], [4]), full([4], 1), 0_usize);
        while k < 9 {
            k += 1;
            if k > 1 {
                if k == 4 {
                    break;
                }
                if get(x, k) == 3 {
                    acc = acc * 2 - tile;
                }
            }
        }
        y.store([0], acc.sum());
        y.store([1], acc.count() as i32);
    });
    assert_eq!(y, [0, 3]);
}

#[test]
fn lanes_look_up_a_table_in_branches_and_loops() {
    let y = run!(x: usize = [0, 1, 2, 3, 7], y: [usize; 6], {
        let next = table([0_usize, 0, 1, 2]);
        let found = x.load([0], [8]).map(|start| {
            let (mut at, mut sum) = (start, 0_usize);
            while at > 0 {
                sum += if at % 2 == 1 { table([10_usize, 20, 30, 40]).take(at) } else { 1 };
                at = next.take(at);
            }
            sum + 100
        });
        y.store([0], found.slice_axis(0, 0..5));
        y.store([5], found.sum());
    });
    assert_eq!(y, [100, 120, 121, 161, 100, 602]);
}

#[test]
fn an_outer_scalar_pads_every_lane_of_a_map_unless_it_is_filled() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 2], {
        let (tile, outside) = (x.load([0], [4]), x.load([9], [1]).reshape([]));
        let filled = outside.fill(10);
        y.store([0], tile.map(|v| if v == 2 { v + outside } else { v }).count() as i32);
        y.store([1], tile.map(|v| if v == 2 { v + filled } else { v }).sum());
    });
    assert_eq!(y, [0, 16]);
}

#[test]
fn a_table_of_tuples_is_looked_up_by_lanes_and_by_constants() {
    let y = run!(x: usize = [1, 0, 5], y: [f32; 3], {
        let found = x.load([0], [3]).map(|at| {
            let (scale, negate) = table([(0.5_f32, false), (2.0, true)]).take(at);
            if negate { -scale * table([3.0_f32, 4.0]).take(1) } else { scale }
        });
        y.store([0], found);
    });
    assert_eq!(y, [-8.0, 0.5, 0.0]);
}

#[test]
fn a_scan_cannot_look_up_a_table() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<usize, 1>) {
        let weights = table([1_usize, 2]);
        x.store([0], x.load([0], [4]).scan_axis(0, 0, |a, b| a + weights.take(b)));
    }
    let error = launch!(kernel(&mut vector(&[0, 1])), grid = [1]).unwrap_err();
    assert!(error.to_string().contains("cannot hold work on tiles"), "{error}");
}

#[test]
fn an_accumulator_skips_padding_in_a_while_loop_and_under_a_branch() {
    let y = run!(x: i32 = [-5, -4, -3, -2, -6], y: [i32; 2], {
        let (mut most, mut product, mut k) = (full([2], -99), full([2], 1), 0_usize);
        while k * 2 < x.dim(0) {
            let tile = x.load([k], [2]);
            most = most.max(tile);
            if k != 1 {
                product *= tile;
            }
            k += 1;
        }
        y.store([0], most.reduce_max());
        y.store([1], product.product());
    });
    assert_eq!(y, [-2, -120]);
}

#[test]
fn a_branch_gives_the_padding_of_the_arm_that_ran() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 2], {
        for k in 0..2_usize {
            let tile = if k == 0 { x.load([0], [4]) + 10 } else { full([4], 10) };
            y.store([k], tile.sum());
        }
    });
    assert_eq!(y, [36, 40]);
}

#[test]
fn padding_is_no_candidate_wherever_it_has_moved() {
    let y = run!(x: f32 = [-3.0, -1.0, -2.0], y: [f32; 8], {
        let tile = x.load([0], [5]);
        let (best, at) = tile.flip(0).top_k_axis(0, 4);
        y.store([0], best.sum());
        y.store([1], at.index_axis(0, 0) as f32);
        y.store([2], tile.roll(0, 2).argmax() as f32);
        y.store([3], concatenate(0, [tile, tile * 2.0]).mean());
        y.store([4], tile.shift(0, 1, -6.0).reduce_max());
        y.store([5], tile.flip(0).cummax_axis(0).reduce_max());
        y.store([6], (tile < 0.0).all().cast::<f32>());
        y.store([7], (tile.insert_axis(1) * tile).count() as f32);
    });
    assert_eq!(y, [-6.0, 3.0, 3.0, -3.0, -1.0, -1.0, 1.0, 9.0]);
}

#[test]
fn store_at_skips_padding_and_store_does_not() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 8], {
        let tile = x.load([0], [4]) + 10;
        y.store([0], tile);
        y.store_at([4], tile);
    });
    assert_eq!(y, [11, 12, 13, 10, 11, 12, 13, 0]);
}

#[test]
fn a_step_of_zero_gives_one_iteration() {
    let y = run!(x: usize = [0], y: [usize; 1], {
        let mut sum = 0;
        for k in (5..9).step_by(get(x, 0)) {
            sum += k;
        }
        y.store([0], sum);
    });
    assert_eq!(y, [5]);
}

#[test]
fn unpacked_weights_keep_their_padding() {
    let y = run!(x: u8 = [0x21, 0xf3, 0x54], y: [i32; 2], {
        let weights = x.load([0], [4]).unpack_i4(0).cast::<i32>();
        y.store([0], weights.product());
        y.store([1], weights.count() as i32);
    });
    assert_eq!(y, [-120, 6]);
}

#[test]
fn a_padding_lane_never_spins_in_a_loop() {
    let y = run!(x: u32 = [1, 4, 32], y: [u32; 1], {
        let doublings = x.load([0], [4]).map(|start| {
            let (mut n, mut count) = (start, 0_u32);
            while n < 64 {
                (n, count) = (n * 2, count + 1);
            }
            count
        });
        y.store([0], doublings.sum());
    });
    assert_eq!(y, [11]);
}

#[test]
fn padding_never_ties_with_data_that_is_the_identity() {
    let y = run!(x: f32 = [f32::NEG_INFINITY; 2], y: [usize; 3], {
        let tile = x.load([0], [5]).flip(0);
        y.store([0], tile.argmax());
        y.store([1], (-tile).argmin());
        y.store([2], tile.cast::<i32>().argmax());
    });
    assert_eq!(y, [3, 3, 3]);
}

#[test]
fn a_variable_has_the_padding_of_a_tile_that_any_branch_gives_it() {
    let y = run!(x: i32 = [1, 2, 3], y: [i32; 1], {
        let (tile, mut acc) = (x.load([0], [4]), full([4], 1));
        for k in 0..3_usize {
            if get(x, k) > 1 {
                for _ in 0..get(x, k) {
                    if get(x, k + 1) == 3 {
                        acc = acc * 3 - tile;
                    }
                }
            }
        }
        y.store([0], acc.sum());
    });
    assert_eq!(y, [3]);
}

/// The simulator is driven directly, so that only the bytes that are read need the host's memory.
#[test]
fn simulated_offsets_pass_32_bits() -> Result<(), Box<dyn std::error::Error>> {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<u8, 2>) {
        let firsts = x.load([0, 0], [8, 1]);
        x.store([4, 1], firsts.transpose());
    }
    let shape = [5, 1 << 30];
    let mut example = Tensor::zeros(&Device::cpu(), shape)?;
    let ir = compile!(kernel(&mut example), target = Target::Sm80)?.ir().clone();
    let code =
        tile_codegen::compile(&tile_ir::Lowered::new(ir)?, Target::Sm80, &Schedule::default())?;

    let mut gpu = tile_sim::Gpu::new(tile_sim::Arch::Sm80).with_memory_capacity(6 << 30);
    let address = gpu.alloc(5 << 30)?;
    (0..5).try_for_each(|row| gpu.memset(address + (row << 30), row as u8 + 1, 1))?;
    let function = gpu.load_module(&code.text)?.function(&code.entry)?;
    let mut params = vec![0; function.param_bytes()];
    for (slot, param) in code.slots.iter().zip(function.params()) {
        let value = match slot.source {
            SlotSource::Address(_) => address,
            SlotSource::Extent(_, axis) => shape[axis] as u64,
            SlotSource::Stride(_, 0) => 1 << 30,
            _ => 1,
        };
        params[param.offset..][..param.size].copy_from_slice(&value.to_le_bytes()[..param.size]);
    }
    gpu.launch(&function, [1; 3], [code.threads as u32, 1, 1], code.shared_bytes as u32, &params)?;
    let mut found = [0; 8];
    gpu.copy_out(&mut found, address + (4 << 30) + 8)?;
    assert_eq!(found, [1, 2, 3, 4, 5, 0, 0, 0]);
    Ok(())
}
