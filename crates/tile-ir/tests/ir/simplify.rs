//! What simplification makes of minimal inputs.

use expect_test::expect;
use tile_ir::{Kernel, passes};

use crate::harness::check;

fn simplify(kernel: &Kernel) -> Kernel {
    let tiled = passes::eliminate_scalars(kernel).unwrap();
    passes::remove_dead(&passes::simplify(&tiled))
}

#[test]
fn integers_have_identities_and_floats_almost_none() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
            %at = mul %n, 1
            %none = xor %n, %at
            %at = add %none, %at
            %x = add %x, 0.0
            %x = sub %x, 0.0
            store y[%at] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[4] = load x[%0] within [%0]
            %3: f32 = constant 0.0
            %4: f32[4] = broadcast %3
            %5: f32[4] = add %2, %4
            store y[%0] within [%0], %5
        "#]],
    );
}

#[test]
fn elementwise_work_goes_before_a_broadcast() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %n32: f32 = cast %n
            %all: f32[4] = broadcast %n32
            %all = exp %all
            store y[%n] within [%n] by [%s] from %s, %all
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32 = cast %0
            %3: f32 = exp %2
            %4: f32[4] = broadcast %3
            store y[%0] within [%0], %4
        "#]],
    );
}

#[test]
fn changes_of_shape_collapse() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
            %m: f32[2, 2] = reshape %x
            %m = permute %m, [1, 0]
            %m = permute %m, [1, 0]
            %row: f32[1, 4] = reshape %m
            %column = permute %row, [1, 0]
            %x: f32[4] = reshape %column
            store y[%n] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[4] = load x[%0] within [%0]
            store y[%0] within [%0], %2
        "#]],
    );
}

#[test]
fn a_uniform_mask_waits_until_after_the_reduction() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
            %c = argument c
            %x = select %c, %x, -inf
            %max = reduce_max %x, 0
            store y[%n] within [%n] by [%s] from %s, %max
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[4] = load x[%0] within [%0]
            %3: bool = argument c
            %4: f32[1] = reduce_max %2, 0
            %5: bool[1] = broadcast %3
            %6: f32 = constant -inf
            %7: f32[1] = broadcast %6
            %8: f32[1] = select %5, %4, %7
            store y[%0] within [%0], %8
        "#]],
    );
}

#[test]
fn zeros_are_not_zeroed_again() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %at = block_id 0
            %x: f32[4] = load x[%at] within [%n] by [%s] from %s
            %left = saturating_sub %n, %at
            %mask: bool[4] = lanes_below %left
            %squares = mul %x, %x
            %squares = select %mask, %squares, 0.0
            store y[%n] within [%n] by [%s] from %s, %squares
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = block_id 0
            %3: f32[4] = load x[%2] within [%0]
            %4: f32[4] = mul %3, %3
            store y[%0] within [%0], %4
        "#]],
    );
}

#[test]
fn a_mask_stays_where_zeros_do_not_stay_zero() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %at = block_id 0
            %x: f32[4] = load x[%at] within [%n] by [%s] from %s
            %left = saturating_sub %n, %at
            %mask: bool[4] = lanes_below %left
            %x = neg %x
            %x = select %mask, %x, 0.0
            store y[%n] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = block_id 0
            %3: f32[4] = load x[%2] within [%0]
            %4: u64 = saturating_sub %0, %2
            %5: bool[4] = lanes_below %4
            %6: f32[4] = neg %3
            %7: f32 = constant 0.0
            %8: f32[4] = broadcast %7
            %9: f32[4] = select %5, %6, %8
            store y[%0] within [%0], %9
        "#]],
    );
}

#[test]
fn a_zeroing_mask_becomes_the_extent_of_a_permuted_load() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %at = block_id 0
            %limit = extent y, 0
            %x: f32[4, 2] = load x[%at, %n] within [%n, %n] by [%s, %s] from %s
            %x = permute %x, [1, 0]
            %left = saturating_sub %limit, %at
            %mask: bool[4] = lanes_below %left
            %x = select %mask, %x, 0.0
            store y[%n, %n] within [%n, %n] by [%s, %s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = block_id 0
            %3: u64 = extent y, 0
            %4: u64 = min %0, %3
            %5: f32[4, 2] = load x[%2, %0] within [%4, %0]
            %6: f32[2, 4] = permute %5, [1, 0]
            store y[%0, %0] within [%0, %0], %6
        "#]],
    );
}

#[test]
fn a_tensor_that_may_have_changed_is_not_loaded_again() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %y: f32[4] = load y[%n] within [%n] by [%s] from %s
            %c = argument c
            %y = select %c, %y, 0.0
            store y[%n] within [%n] by [%s] from %s, %y
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[4] = load y[%0] within [%0]
            %3: bool = argument c
            %4: f32 = constant 0.0
            %5: bool[4] = broadcast %3
            %6: f32[4] = broadcast %4
            %7: f32[4] = select %5, %2, %6
            store y[%0] within [%0], %7
        "#]],
    );
}

#[test]
fn slices_of_slices_and_of_loads_are_loads() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %x: f32[8] = load x[%n] within [%n] by [%s] from %s
            %x = slice %x, 0, 7, 8 reversed
            %x = slice %x, 0, 5, 4 reversed
            store y[%n] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = constant 2
            %3: u64 = constant 18446744073709551613
            %4: u64 = min %0, %3
            %5: u64 = add %4, %2
            %6: f32[4] = load x[%5] within [%0]
            store y[%0] within [%0], %6
        "#]],
    );
}

#[test]
fn no_lanes_move_for_broadcasts_lane_numbers_or_constant_positions() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %table: f32[3] = table [1.0, 2.0, 3.0]
            %third = take %table, 2_u64
            %all: f32[8] = broadcast %third
            %some = slice %all, 0, 2, 4
            %mask: bool[8] = lanes_below %n
            %mask = slice %mask, 0, 2, 4
            %x: f32[4] = load y[%n] within [%n] by [%s] from %s
            %i: u64[4] = iota
            %x = take %x, %i
            %x = select %mask, %some, %x
            store y[%n] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32 = constant 3.0
            %3: f32[4] = broadcast %2
            %4: u64 = constant 8
            %5: u64 = constant 2
            %6: u64 = min %0, %4
            %7: u64 = saturating_sub %6, %5
            %8: bool[4] = lanes_below %7
            %9: f32[4] = load y[%0] within [%0]
            %10: f32[4] = select %8, %3, %9
            store y[%0] within [%0], %10
        "#]],
    );
}

#[test]
fn a_gather_is_already_zero_outside_its_own_mask() {
    check(
        simplify,
        "{
            %n = argument n
            %s = stride x, 0
            %lanes: u64[4] = iota
            %at: i64[4] = cast %lanes
            %low = lt %lanes, %n
            %high = gt %lanes, %n
            %x = gather x, %low, %at
            %x = select %low, %x, 0.0
            %x = select %high, %x, 0.0
            store y[%n] within [%n] by [%s] from %s, %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64[4] = iota
            %3: i64[4] = cast %2
            %4: u64[4] = broadcast %0
            %5: bool[4] = lt %2, %4
            %6: u64[4] = broadcast %0
            %7: bool[4] = gt %2, %6
            %8: f32[4] = gather x, %5, %3
            %9: f32 = constant 0.0
            %10: f32[4] = broadcast %9
            %11: f32[4] = select %7, %8, %10
            store y[%0] within [%0], %11
        "#]],
    );
}
