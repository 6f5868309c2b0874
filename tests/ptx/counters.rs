//! What the examples move through global and shared memory, and how often they wait.

use crate::workload::Workload::{self, Matmul, MatmulTransposed, Softmax, Transpose, VectorAdd};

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
