//! What the examples move through global and shared memory, and how often they wait.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Feature, Features};

use crate::workload::Workload::{self, *};

#[test]
fn the_matmul_loop_has_no_bank_conflicts_and_one_barrier() {
    for sizes @ [_, k, _] in [[128, 320, 128], [120, 296, 104]] {
        for workload in [Matmul(sizes), MatmulTransposed(sizes)] {
            let in_loop = workload.count().sum_where(|site| site.loop_depth > 0);
            assert!(in_loop.shared_wavefronts > 0, "{workload:?}: {in_loop}");
            assert_eq!(in_loop.bank_conflicts, 0, "{workload:?}: {in_loop}");
            assert_eq!(in_loop.barriers, k.div_ceil(64) as u64, "{workload:?}: {in_loop}");
        }
    }
}

/// Asserts that `workload` loads and stores these numbers of `f32`s, and at most 5% more.
#[track_caller]
fn assert_moves(workload: Workload, loaded: usize, stored: usize) {
    let counts = workload.count().total();
    for (sectors, elements) in [(counts.sectors_loaded, loaded), (counts.sectors_stored, stored)] {
        let ratio = (32 * sectors) as f64 / (4 * elements) as f64;
        assert!((1.0..=1.05).contains(&ratio), "{workload:?} moves {ratio:.3} times: {counts}");
    }
}

#[test]
fn vector_add_moves_what_it_must() {
    for n in [8192, 10_001] {
        assert_moves(VectorAdd(n), 2 * n, n);
    }
}

#[test]
fn softmax_moves_what_it_must() {
    for shape @ [rows, cols] in [[4, 4096], [4, 1000]] {
        assert_moves(Softmax(shape), rows * cols, rows * cols);
    }
}

#[test]
fn transpose_moves_what_it_must_with_no_bank_conflicts() {
    for shape @ [rows, cols] in [[128, 192], [200, 104]] {
        assert_moves(Transpose(shape), rows * cols, rows * cols);
        assert_eq!(Transpose(shape).count().total().bank_conflicts, 0);
    }
}

#[test]
fn a_long_row_is_read_once_on_hopper() {
    let counts = Softmax([1, 65_536]).count_on(Target::Sm90a).total();
    assert_eq!([counts.sectors_loaded, counts.sectors_stored], [65_536 * 4 / 32; 2]);
}

#[test]
fn a_matrix_vector_product_reads_its_matrix_once() {
    let [k, n] = [1024, 128];
    for target in [Target::Sm80, Target::Sm90a] {
        let ratio = (32 * MatrixVector([k, n]).count_on(target).total().sectors_loaded) as f64
            / (2 * k * n) as f64;
        assert!((1.0..=1.05).contains(&ratio), "{target} moves {ratio:.3} times");
    }
}

#[test]
fn plain_kernels_get_hoppers_features() {
    use Feature::{Alternate, Edges, Multicast, Overlap, Persistent, Spread, Tma, TmaStore, Wgmma};
    for (workload, features) in [
        (WideMatmul([512; 3]), &[Wgmma, Tma, TmaStore, Persistent, Multicast, Overlap][..]),
        (WideMatmul([328; 3]), &[Wgmma, Tma, TmaStore, Persistent, Overlap]),
        (WideMatmul([201, 133, 255]), &[Wgmma]),
        (WideAttention(true, 1000), &[Edges, Wgmma, Tma, TmaStore, Overlap, Alternate]),
        (
            WideAttention(false, 1000),
            &[Edges, Wgmma, Tma, TmaStore, Persistent, Multicast, Overlap, Alternate],
        ),
        (Softmax([8, 131_072]), &[Spread]),
    ] {
        assert_eq!(
            workload.compile(Target::Sm90a).features(),
            Features::from_iter(features.iter().copied()).with(Feature::Dependent),
            "{workload:?}"
        );
    }
}

#[test]
fn the_fields_of_complex_numbers_move_together() {
    for shape @ [rows, cols] in [[64, 128], [70, 100]] {
        assert_moves(ComplexSquare(shape), 2 * rows * cols, 2 * rows * cols);
    }
}

/// Threads that each read it could see two values, and then part at a barrier.
#[test]
fn what_steers_is_read_once_only_if_another_block_could_write_it() -> Result<(), Error> {
    #[tile_kernel]
    fn steer(
        given: &Tensor<u32, 1>,
        y: &mut Tensor<u32, 1>,
        out: &mut Tensor<u32, 2>,
        #[constant] way: u8,
    ) {
        let value = match way {
            0 => given.gather([0]),
            1 | 2 => y.gather([0]),
            _ => y.load([0], [1]).reshape([]),
        };
        let mut row = 0;
        for _ in 0..given.dim(0) {
            if way == 1 || row == 0 {
                out.store([block_id(0), 0], full([1, 128], value));
            }
            if way != 1 {
                row += value;
            }
        }
    }
    let device = Device::simulated(Target::Sm80, 0)?;
    let (given, mut y) = (Tensor::zeros(&device, [3])?, Tensor::zeros(&device, [1])?);
    let (mut out, schedule) =
        (Tensor::zeros(&device, [2, 128])?, Schedule::default().with_warps(4));
    for (way, readers) in [(0, 4), (1, 4), (2, 1), (3, 1)] {
        launch!(steer(&given, &mut y, &mut out, way), grid = [2], schedule)?;
        assert_eq!(device.counters().unwrap().total().sectors_loaded, 2 * readers, "{way}");
    }
    Ok(())
}
