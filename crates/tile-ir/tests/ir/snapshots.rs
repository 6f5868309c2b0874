//! What each pass makes of a minimal input. Simplification and propagation have files of their own.

use expect_test::expect;
use tile_ir::{Kernel, passes};

use crate::harness::check;

fn eliminate_scalars(kernel: &Kernel) -> Kernel {
    passes::eliminate_scalars(kernel).unwrap()
}

fn lower_padding(kernel: &Kernel) -> Kernel {
    passes::lower_padding(&eliminate_scalars(kernel)).unwrap()
}

#[test]
fn broadcasts_become_explicit() {
    check(
        eliminate_scalars,
        "{
            %i: u64[4] = iota
            %all: u64[2, 4] = broadcast 1
            %sum = add %all, %i
        }",
        expect![[r#"
            %0: u64[4] = iota
            %1: u64 = constant 1
            %2: u64[2, 4] = broadcast %1
            %3: u64[1, 4] = reshape %0
            %4: u64[2, 4] = broadcast %3
            %5: u64[2, 4] = add %2, %4
        "#]],
    );
}

#[test]
fn a_map_keeps_uniform_work_scalar_and_selects_its_arms() {
    check(
        eliminate_scalars,
        "{
            %i: u64[4] = iota
            %out = map %lane = %i {
              %n = argument n
              %square = mul %n, %n
              %low = lt %lane, %square
              %r = if %low { yield %lane } else { yield %n }
              yield %r
            }
        }",
        expect![[r#"
            %0: u64[4] = iota
            %1: bool[4] = cast %0
            %2: u64 = argument n
            %3: u64 = mul %2, %2
            %4: u64[4] = broadcast %3
            %5: bool[4] = lt %0, %4
            %6: bool[4] = fill %5, %5
            %7: bool[4] = not %6
            %8: u64[4] = broadcast %2
            %9: u64[4] = select %6, %0, %8
            %10: u64[4] = select %1, %9, %9
        "#]],
    );
}

#[test]
fn a_loop_with_bounds_of_its_own_in_each_lane_is_masked() {
    check(
        eliminate_scalars,
        "{
            %i: u64[4] = iota
            %out = map %lane = %i {
              %sum = for %k in 1..%lane carry %acc = %lane {
                %acc = add %acc, %k
                yield %acc
              }
              yield %sum
            }
        }",
        expect![[r#"
            %0: u64[4] = iota
            %1: bool[4] = cast %0
            %2: u64 = constant 1
            %3: u64 = fill %2, %2
            %4: u64[4] = broadcast %3
            %5: u64[4] = fill %0, %0
            %6: bool[4] = lt %4, %5
            %7: u64 = constant 0
            %8: u64[4] = broadcast %7
            %9: u64[4] = cast %4
            %10: u64[4] = cast %5
            %11: u64[4] = sub %10, %9
            %12: u64[4] = select %6, %11, %8
            %13: u64[4] = select %1, %12, %12
            %14: u64[4] = fill %13, %8
            %15: u64[1] = reduce_max %13, 0
            %16: u64 = reshape %15
            %17: u64 = constant 0
            %18: u64[4] = for %19: u64 in %17..%16 carry %20: u64[4] = %0 {
              %21: u64[4] = broadcast %19
              %22: bool[4] = lt %21, %14
              %23: u64[4] = cast %21
              %24: u64[4] = add %4, %23
              %25: u64[4] = add %20, %24
              %26: u64[4] = select %22, %25, %20
              yield %26
            }
            %27: u64[4] = select %1, %18, %18
        "#]],
    );
}

#[test]
fn indices_are_folded_merged_and_hoisted() {
    check(
        passes::place_indices,
        "{
            %n = argument n
            for %k in 0..%n {
              %two = add 1, 1
              %a = mul %n, %two
              %b = mul %n, 2
              %c = argument c
              %either = if %c { yield %a } else { yield %n }
              %sum = add %b, %k
            }
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: u64 = constant 0
            %2: u64 = constant 1
            %3: u64 = constant 2
            %4: u64 = mul %0, %3
            %5: bool = argument c
            %6: u64 = if %5 {
              yield %4
            } else {
              yield %0
            }
            for %7: u64 in %1..%0 {
              %8: u64 = add %4, %7
            }
        "#]],
    );
}

#[test]
fn a_reduction_gets_its_identity_in_padding() {
    check(
        lower_padding,
        "{
            %n = argument n
            %s = stride x, 0
            %x: f32[4] = load x[8] within [%n] by [%s] from %s
            %max = reduce_max %x, 0
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = constant 8
            %3: f32[4] = load x[%2] within [%0]
            %4: f32 = constant -inf
            %5: f32[4] = broadcast %4
            %6: u64 = saturating_sub %0, %2
            %7: bool[4] = lanes_below %6
            %8: f32[4] = select %7, %3, %5
            %9: f32[1] = reduce_max %8, 0
        "#]],
    );
}

#[test]
fn a_step_skips_what_varies() {
    check(
        lower_padding,
        "{
            %n = argument n
            %s = stride x, 0
            %ones: f32[4] = broadcast 1.0
            %product = for %k in 0..%n carry %acc = %ones {
              %x: f32[4] = load x[%k] within [%n] by [%s] from %s
              %acc = mul %acc, %x
              yield %acc
            }
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32 = constant 1.0
            %3: f32[4] = broadcast %2
            %4: u64 = constant 0
            %5: f32[4] = for %6: u64 in %4..%0 carry %7: f32[4] = %3 {
              %8: f32[4] = load x[%6] within [%0]
              %9: f32 = constant 1.0
              %10: f32[4] = broadcast %9
              %11: u64 = saturating_sub %0, %6
              %12: bool[4] = lanes_below %11
              %13: f32[4] = select %12, %8, %10
              %14: f32[4] = mul %7, %13
              yield %14
            }
        "#]],
    );
}

#[test]
fn narrow_floats_compute_in_f32() {
    check(
        passes::widen_narrow_floats,
        "{
            %h: bf16[4] = broadcast 1.5
            %sum = reduce_sum %h, 0
            %less = lt %sum, %sum
        }",
        expect![[r#"
            %0: bf16 = constant 1.5
            %1: bf16[4] = broadcast %0
            %2: f32[4] = cast %1
            %3: f32[1] = reduce_sum %2, 0
            %4: bf16[1] = cast %3
            %5: f32[1] = cast %4
            %6: f32[1] = cast %4
            %7: bool[1] = lt %5, %6
        "#]],
    );
}

#[test]
fn equal_ops_merge_within_their_scope() {
    check(
        passes::merge_common,
        "{
            %n = argument n
            %c = argument c
            %a = add %n, 1
            if %c {
              %b = add 1, %n
              %d = mul %b, %b
            }
            %d = mul %a, %a
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: bool = argument c
            %2: u64 = constant 1
            %3: u64 = add %0, %2
            if %1 {
              %4: u64 = mul %3, %3
            }
            %5: u64 = mul %3, %3
        "#]],
    );
}

#[test]
fn loads_merge_unless_a_store_can_come_between() {
    check(
        passes::merge_common,
        "{
            %n = argument n
            %s = stride x, 0
            %a: f32[4] = load y[%n] within [%n] by [%s] from %s
            %b: f32[4] = load y[%n] within [%n] by [%s] from %s
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
            for %k in %n..%n {
              %b: f32[4] = load y[%n] within [%n] by [%s] from %s
              store y[%k] within [%n] by [%s] from %s, %b
            }
            %b: f32[4] = load y[%n] within [%n] by [%s] from %s
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[4] = load y[%0] within [%0]
            %3: f32[4] = load x[%0] within [%0]
            for %4: u64 in %0..%0 {
              %5: f32[4] = load y[%0] within [%0]
              store y[%4] within [%0], %5
            }
            %6: f32[4] = load y[%0] within [%0]
        "#]],
    );
}

#[test]
fn invariant_work_leaves_loops_but_cheap_tiles_stay() {
    check(
        passes::hoist_invariants,
        "{
            %n = argument n
            %s = stride x, 0
            for %k in %n..%n {
              %x: f32[1024] = load x[%n] within [%n] by [%s] from %s
              %half: f32[1024] = broadcast 0.5
              %scaled = mul %x, %half
              %y: f32[1024] = load y[%n] within [%n] by [%s] from %s
              %y = add %y, %half
              store y[%k] within [%n] by [%s] from %s, %scaled
            }
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: f32[1024] = load x[%0] within [%0]
            %3: f32 = constant 0.5
            %4: f32[1024] = broadcast %3
            %5: f32[1024] = mul %2, %4
            for %6: u64 in %0..%0 {
              %7: f32[1024] = broadcast %3
              %8: f32[1024] = load y[%0] within [%0]
              %9: f32[1024] = add %8, %7
              store y[%6] within [%0], %5
            }
        "#]],
    );
}

#[test]
fn only_scalars_leave_a_branch() {
    check(
        passes::hoist_invariants,
        "{
            %n = argument n
            %s = stride x, 0
            for %k in %n..%n {
              %last = eq %k, %n
              if %last {
                %at = mul %n, %n
                %x: f32[4] = load x[%at] within [%n] by [%s] from %s
              }
            }
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = mul %0, %0
            for %3: u64 in %0..%0 {
              %4: bool = eq %3, %0
              if %4 {
                %5: f32[4] = load x[%2] within [%0]
              }
            }
        "#]],
    );
}

#[test]
fn dead_ops_results_variables_and_regions_go() {
    check(
        passes::remove_dead,
        "{
            %n = argument n
            %s = stride x, 0
            %c = argument c
            %x: f32[4] = load x[%n] within [%n] by [%s] from %s
            %count, %last = for %k in %n..%n carry %count = 0, %acc = %x {
              %count = add %count, 1
              %dead, %acc = if %c { yield %count, %acc } else { yield %k, %x }
              yield %count, %acc
            }
            for %k in 0..%count { if %c { %unused = exp %x } }
            store y[%n] within [%n] by [%s] from %s, %last
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: bool = argument c
            %3: f32[4] = load x[%0] within [%0]
            %4: f32[4] = for %5: u64 in %0..%0 carry %6: f32[4] = %3 {
              %7: f32[4] = if %2 {
                yield %6
              } else {
                yield %3
              }
              yield %7
            }
            store y[%0] within [%0], %4
        "#]],
    );
}

#[test]
fn a_loop_with_a_condition_of_its_own_in_each_lane_is_masked() {
    check(
        eliminate_scalars,
        "{
            %i: u64[4] = iota
            %out = map %lane = %i {
              %last = loop carry %v = %lane { %again = gt %v, 1  %v = shr %v, 1  yield %again, %v }
              yield %last
            }
        }",
        expect![[r#"
            %0: u64[4] = iota
            %1: bool[4] = cast %0
            %2: bool = constant true
            %3: bool[4] = broadcast %2
            %4: bool[4] = select %1, %3, %3
            %5: bool = constant false
            %6: bool[4] = broadcast %5
            %7: bool[4] = fill %4, %6
            %8: bool[1] = reduce_max %4, 0
            %9: bool = reshape %8
            %10: bool[4], %11: u64[4] = loop carry %12: bool[4] = %7, %13: u64[4] = %0 {
              %14: u64 = constant 1
              %15: u64[4] = broadcast %14
              %16: bool[4] = gt %13, %15
              %17: u64 = constant 1
              %18: u64[4] = broadcast %17
              %19: u64[4] = shr %13, %18
              %20: u64[4] = select %12, %19, %13
              %21: bool[4] = fill %16, %16
              %22: bool[4] = and %12, %21
              %23: bool[4] = fill %22, %6
              %24: bool[1] = reduce_max %22, 0
              %25: bool = reshape %24
              yield %25, %23, %20
            }
            %26: u64[4] = select %1, %11, %11
        "#]],
    );
}

#[test]
fn a_combiner_becomes_straight_and_a_fold_a_scan() {
    check(
        lower_padding,
        "{
            %i: u64[4] = iota
            %top = fold 0 (%a, %b) = %i from 0 {
              %less = lt %a, %b
              %c = if %less { %n = argument n  %b = min %b, %n  yield %b } else { yield %a }
              yield %c
            }
        }",
        expect![[r#"
            %0: u64[4] = iota
            %1: u64 = constant 0
            %2: u64 = argument n
            %3: u64[4] = broadcast %1
            %4: u64[4] = scan 0 (%5: u64, %6: u64) = %0 from %1 {
              %7: bool = lt %5, %6
              %8: u64 = min %6, %2
              %9: u64 = select %7, %8, %5
              yield %9
            }
            %10: u64[1] = slice %4, 0, 3, 1
        "#]],
    );
}

#[test]
fn no_read_of_a_writable_tensor_is_merged_across_an_ordered_atomic() {
    check(
        passes::merge_common,
        "param flag: mut tensor<i64, 0> {
            %c = argument c
            %s = stride x, 0
            %y = gather y, %c, %s
            %old = atomic_add relaxed flag, %c, %s, %s
            %y = gather y, %c, %s
            %x = gather x, %c, %s
            loop {
              %y = gather y, %c, %s
              %x = gather x, %c, %s
              %old = atomic_add acquire flag, %c, %s, %s
              yield %c
            }
        }",
        expect![[r#"
            %0: bool = argument c
            %1: i64 = stride x, 0
            %2: f32 = gather y, %0, %1
            %3: i64 = atomic_add relaxed flag, %0, %1, %1
            %4: f32 = gather x, %0, %1
            loop {
              %5: f32 = gather y, %0, %1
              %6: i64 = atomic_add acquire flag, %0, %1, %1
              yield %0
            }
        "#]],
    );
}

#[test]
fn a_mask_goes_only_if_every_use_clips_what_it_changes() {
    check(
        |kernel| passes::remove_dead(&passes::drop_unseen_masks(&eliminate_scalars(kernel))),
        "{
            %n = argument n
            %s = stride x, 0
            %at = block_id 0
            %x: f32[4] = load x[%at] within [%at] by [%s] from %s
            %left = saturating_sub %n, %at
            %mask: bool[4] = lanes_below %left
            %e = exp %x
            %clipped = select %mask, %e, %x
            store y[%at] within [%n] by [%s] from %s, %clipped
            %moved = select %mask, %e, %x
            store y[%n] within [%n] by [%s] from %s, %moved
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: i64 = stride x, 0
            %2: u64 = block_id 0
            %3: f32[4] = load x[%2] within [%2]
            %4: u64 = saturating_sub %0, %2
            %5: bool[4] = lanes_below %4
            %6: f32[4] = exp %3
            store y[%2] within [%0], %6
            %7: f32[4] = select %5, %6, %3
            store y[%0] within [%0], %7
        "#]],
    );
}
