//! What constant propagation makes of minimal inputs.

use expect_test::expect;
use tile_ir::{BinaryOp, Kernel, OpKind, passes};

use crate::harness::check;

fn propagate(kernel: &Kernel) -> Kernel {
    let tiled = passes::eliminate_scalars(kernel).unwrap();
    passes::remove_dead(&passes::propagate_constants(&tiled))
}

#[test]
fn constants_fold_through_splats_and_branches() {
    check(
        propagate,
        "{
            %twos: f32[4] = broadcast 2.0
            %fours = mul %twos, %twos
            %never = lt 2, 1
            %r = if %never { yield %twos } else { yield %fours }
            store y[0], %r
        }",
        expect![[r#"
            %0: f32 = constant 4.0
            %1: f32[4] = broadcast %0
            %2: u64 = constant 0
            %3: u64 = extent y, 0
            %4: i64 = stride y, 0
            %5: i64 = constant 0
            store y[%2] within [%3], %1
        "#]],
    );
}

#[test]
fn loops_of_no_trips_and_of_one_are_no_loops() {
    check(
        propagate,
        "{
            %x: f32[4] = load x[0]
            %a = for %k in 5..2 carry %acc = %x { %acc = exp %acc yield %acc }
            for %k in 3..4 { store y[%k], %a }
        }",
        expect![[r#"
            %0: u64 = constant 0
            %1: u64 = extent x, 0
            %2: i64 = stride x, 0
            %3: i64 = constant 0
            %4: f32[4] = load x[%0] within [%1]
            %5: u64 = constant 3
            %6: u64 = extent y, 0
            %7: i64 = stride y, 0
            %8: i64 = constant 0
            store y[%5] within [%6], %4
        "#]],
    );
}

#[test]
fn a_carried_value_that_never_changes_is_not_carried() {
    check(
        propagate,
        "{
            %n = argument n
            %same, %one = for %k in 0..%n carry %same = %n, %one = 1 {
              %one = mul %one, %one
              yield %same, %one
            }
            %x: f32[4] = load x[%one]
            store y[%same], %x
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: u64 = constant 1
            %2: u64 = extent x, 0
            %3: i64 = stride x, 0
            %4: i64 = constant 0
            %5: f32[4] = load x[%1] within [%2]
            %6: u64 = extent y, 0
            %7: i64 = stride y, 0
            %8: i64 = constant 0
            store y[%0] within [%6], %5
        "#]],
    );
}

#[test]
fn facts_decide_strides_compares_minima_and_masks() {
    check(
        propagate,
        "param z: mut tensor<f32, 1> extents [16..=1024 by 16] strides [1] {
            %n = extent z, 0
            %at = min %n, 4096
            %full: bool[16] = lanes_below %n
            %left = saturating_sub %n, 32
            %uniform: bool[16] = lanes_below %left
            %some = gt %n, 0
            %mask = and %full, %some
            %mask = select %mask, %uniform, false
            %z: f32[16] = cast %mask
            store z[%at], %z
        }",
        expect![[r#"
            %0: u64 = extent z, 0
            %1: u64 = constant 32
            %2: u64 = saturating_sub %0, %1
            %3: u64 = constant 0
            %4: bool = ne %2, %3
            %5: bool[16] = broadcast %4
            %6: f32[16] = cast %5
            %7: u64 = extent z, 0
            %8: i64 = constant 1
            %9: i64 = constant 0
            store z[%0] within [%7], %6
        "#]],
    );
}

#[test]
fn constants_go_through_open_loops() {
    check(
        propagate,
        "{
            %once = loop carry %k = 7 { %again = lt %k, 3  %k = add %k, 1  yield %again, %k }
            %same = loop carry %k = %once { %c = argument c  yield %c, %k }
            %at: i64 = cast %same
            scatter y, true, %at, 1.0
            scatter y, false, %at, 2.0
        }",
        expect![[r#"
            %0: i64 = constant 8
            %1: bool = constant true
            %2: f32 = constant 1.0
            scatter y, %1, %0, %2
        "#]],
    );
}

#[test]
fn a_loop_over_the_tiles_of_an_extent_starts_none_outside_it() {
    check(
        propagate,
        "{
            %n = argument n
            %whole = div %n, 4
            %rest = rem %n, 4
            %rest = min %rest, 1
            %tiles = add %whole, %rest
            %block = block_id 0
            %causal = min %block, %tiles
            for %k in 0..%causal { %at = mul %k, 4  %inside = lt %at, %n  scatter y, %inside, 0, 1.0 }
            for %k in 0..%tiles { %at = mul %k, 8  %inside = lt %at, %n  scatter y, %inside, 0, 1.0 }
        }",
        expect![[r#"
            %0: u64 = argument n
            %1: u64 = constant 4
            %2: u64 = div %0, %1
            %3: u64 = constant 4
            %4: u64 = rem %0, %3
            %5: u64 = constant 1
            %6: u64 = min %4, %5
            %7: u64 = add %2, %6
            %8: u64 = block_id 0
            %9: u64 = min %8, %7
            %10: u64 = constant 0
            for %11: u64 in %10..%9 {
              %12: bool = constant true
              %13: i64 = constant 0
              %14: f32 = constant 1.0
              scatter y, %12, %13, %14
            }
            %15: u64 = constant 0
            for %16: u64 in %15..%7 {
              %17: u64 = constant 8
              %18: u64 = mul %16, %17
              %19: bool = lt %18, %0
              %20: i64 = constant 0
              %21: f32 = constant 1.0
              scatter y, %19, %20, %21
            }
        "#]],
    );
}

#[test]
fn only_a_subtraction_that_cannot_wrap_saturates() {
    let saturates = |difference: &str| {
        let kernel = crate::harness::parse(&format!(
            "kernel k param n: u64 param m: u64 param y: mut tensor<u64, 0> {{
              %n = argument n\n %m = argument m\n %all = num_blocks 0\n %own = block_id 0
              for %j in 0..%n {{ {difference}\n store y[], %d }}
            }}"
        ));
        let mut last = None;
        let kernel = propagate(&kernel);
        kernel.walk(Kernel::BODY, &mut |op| last = op.operands.last().copied().or(last));
        kernel.producer(last.unwrap()).unwrap().kind == OpKind::Binary(BinaryOp::SaturatingSub)
    };
    assert!(saturates("%top = sub %all, 1\n %d = sub %top, %own"));
    assert!(saturates("%left = sub %n, %j\n %d = sub %left, 1"));
    assert!(saturates("%start = min %m, %n\n %d = sub %n, %start"));
    assert!(!saturates("%top = sub %all, 2\n %d = sub %top, %own"));
    assert!(!saturates("%left = sub %n, %j\n %d = sub %left, 2"));
    assert!(!saturates("%end = min %m, %n\n %d = sub %end, %m"));
    assert!(!saturates("%d = sub %m, %j"));
}
