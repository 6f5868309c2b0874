//! Memory lane by lane, on whole tiles and inside maps, and the loops and exits of single lanes.

use expect_test::expect;
use tile_ir::{Dtype, Mistake, passes};

use crate::harness::{agreed, elements, floats, parse, tensor};
use crate::padding::{self, check};

/// Runs `body` with `%x` as 2, 1, 3 and a lane of padding, and `%at` as the same in `i64`. The
/// tensor `y` starts as zeros.
#[track_caller]
fn check_memory(body: &str, expected: [f64; 4]) {
    let kernel = parse(&format!(
        "kernel k param x: tensor<f32, 1> param y: mut tensor<f32, 1> {{
          %x: f32[4] = load x[0]\n %at: i64[4] = cast %x\n {body}
        }}"
    ));
    let arguments = [floats(&[3], &[2.0, 1.0, 3.0]), floats(&[4], &[0.0; 4])];
    assert_eq!(agreed(&kernel, [1; 3], &arguments), expected);
}

#[test]
fn padding_is_not_scattered_or_added() {
    check_memory("scatter y, true, %at, 7.0", [0.0, 7.0, 7.0, 7.0]);
    check_memory(
        "%one = select true, 1.0_f32, %x\n %old = atomic_add relaxed y, true, 0, %one",
        [3.0, 0.0, 0.0, 0.0],
    );
}

#[test]
fn a_gather_carries_the_padding_of_its_indices() {
    let gather = "%inside = lt %at, 3\n %g = gather x, %inside, %at\n";
    check_memory(&format!("{gather} store y[0], %g"), [3.0, 1.0, 0.0, 2.0]);
    check_memory(&format!("{gather} %g = fill %g, 9.0\n store y[0], %g"), [3.0, 1.0, 0.0, 9.0]);
}

#[test]
fn an_atomic_gives_the_old_value_once() {
    let kernel = parse(
        "kernel k param counter: mut tensor<u32, 0> param y: mut tensor<f32, 2> {
          %row = atomic_add relaxed counter, true, 0, 1\n %row: u64 = cast %row
          %fives: f32[1, 64] = broadcast 5.0\n store y[%row, 0], %fives
          %count = gather counter, true, 0\n %count: f32 = cast %count\n scatter y, true, 0, %count
        }",
    );
    let arguments = [tensor(Dtype::U32, &[], |_| 3.0), tensor(Dtype::F32, &[4, 64], |_| 0.0)];
    let expected = tensor(Dtype::F32, &[4, 64], |at| match at {
        0 => 4.0,
        _ => f64::from(at / 64 == 3) * 5.0,
    });
    assert_eq!(agreed(&kernel, [1; 3], &arguments), elements(&expected));
}

#[test]
fn an_atomic_heeds_its_mask_and_the_sign_of_zero() {
    let kernel = parse(
        "kernel k param y: mut tensor<f16, 1> {
          %mask: bool[4] = table [true, false, true, false]\n %at: i64[4] = table [0, 1, 2, 3]
          %old = atomic_add relaxed y, %mask, %at, 1.0\n %old = atomic_max relaxed y, true, 4, -0.0
        }",
    );
    let got =
        agreed(&kernel, [1; 3], &[tensor(Dtype::F16, &[5], |at| if at < 4 { 0.0 } else { -5.0 })]);
    assert_eq!(format!("{got:?}"), "[1.0, 0.0, 1.0, 0.0, -0.0]");
}

#[test]
fn a_gather_sees_the_store_before_it() {
    let kernel = parse(
        "kernel k param y: mut tensor<i64, 1> {
          %i: u64[1024] = iota\n %i: i64[1024] = cast %i\n %back = sub 1023_i64, %i
          %before = gather y, true, %back\n store y[0], %i\n %after = gather y, true, %back
          %sum = add %before, %after\n store y[0], %sum
        }",
    );
    let got = agreed(&kernel, [1; 3], &[tensor(Dtype::I64, &[1024], |_| 0.0)]);
    assert_eq!(got, (0..1024).rev().map(f64::from).collect::<Vec<_>>());
}

#[test]
fn only_the_lanes_that_reach_an_access_make_it() {
    let guarded = |body: &str| format!("map %i = %at {{ %low = lt %i, 3\n if %low {{ {body} }} }}");
    check_memory(
        &guarded("%v = gather x, true, %i\n scatter y, true, %i, %v"),
        [0.0, 1.0, 3.0, 0.0],
    );
    check_memory(&guarded("%old = atomic_add relaxed y, true, 0, 1.0"), [2.0, 0.0, 0.0, 0.0]);
}

#[test]
fn an_update_that_is_the_same_in_every_lane_happens_in_each() {
    let add = "%old = atomic_add relaxed y, true, 0, 1.0";
    check_memory(&format!("map %i = %at {{ {add} }}"), [3.0, 0.0, 0.0, 0.0]);
    check_memory(&format!("map %i = %at {{ for %k in 0..2 {{ {add} }} }}"), [6.0, 0.0, 0.0, 0.0]);
    check_memory(
        &format!("map %i = %at {{ for %k: i64 in 1..%i {{ {add} }} }}"),
        [3.0, 0.0, 0.0, 0.0],
    );
}

#[test]
fn each_lane_retries_its_own_exchange() {
    check_memory(
        "map %v = %x {
          %last = loop carry %guess: f32 = 0.0 {
            %new = mul_add %v, %v, %guess
            %old = atomic_compare_exchange relaxed y, true, 1, %guess, %new
            %again = ne %old, %guess\n yield %again, %old
          }
        }",
        [0.0, 14.0, 0.0, 0.0],
    );
}

#[test]
fn a_block_ends_if_a_lane_of_data_reaches_an_exit() {
    let ends_at = |value: &str| {
        format!("map %v = %x {{ %bad = eq %v, {value}\n if %bad {{ exit }} }}\n store y[0], %x")
    };
    check_memory(&ends_at("1.0"), [0.0; 4]);
    check_memory(&ends_at("0.0"), [2.0, 1.0, 3.0, 0.0]);
}

#[test]
fn padding_does_not_drive_an_open_loop() {
    // The steps of Collatz's walk, which from 0 never ends.
    check(
        "%x: f32[8] = load x[0]
        %out = map %lane = %x {
          %start: u32 = cast %lane
          %last, %steps = loop carry %v = %start, %steps: f32 = -1.0 {
            %again = ne %v, 1\n %steps = add %steps, 1.0\n %odd = and %v, 1\n %odd: bool = cast %odd
            %v = if %odd { %v = mul %v, 3\n %v = add %v, 1\n yield %v } else { %v = shr %v, 1\n yield %v }
            yield %again, %v, %steps
          }
          yield %steps
        }",
        &[0.0, 1.0, 7.0, 2.0, 5.0, -1.0, -1.0, -1.0],
    );
}

#[test]
fn a_lane_picks_up_only_the_padding_that_it_takes() {
    let lanes = |body: &str| {
        format!(
            "%x: f32[8] = load x[0]\n %i: u64[8] = iota\n %y = map %i = %i {{ {body} }}\n %out = fill %y, -1.0"
        )
    };
    check(
        &lanes(
            "%near = lt %i, 6\n %v = if %near { %v = take %x, %i\n yield %v } else { yield 9.0_f32 }\n yield %v",
        ),
        &[1.0, 2.0, 3.0, 4.0, 5.0, -1.0, 9.0, 9.0],
    );
    check(
        &lanes(
            "%p = for %k in 0..%i carry %p: f32 = 1.0 { %v = take %x, %k\n %p = mul %p, %v\n yield %p }\n yield %p",
        ),
        &[1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 120.0, 120.0],
    );
}

#[test]
fn a_lane_may_load_what_all_lanes_do_and_multiply_tiles_of_its_own() {
    check(
        "%x: f32[2] = load x[1]
        %out = map %lane = %x {
          %row: f32[1, 4] = load a[0, 0]\n %column: f32[4, 1] = broadcast %lane\n %acc: f32[1, 1] = broadcast 0.5
          %dot = mma %row, %column, %acc\n %dot: f32 = reshape %dot\n yield %dot
        }",
        &[12.5, 18.5],
    );
}

#[test]
fn what_cannot_be_done_lane_by_lane_is_refused_with_a_fix() {
    let scan = |body: &str| format!("%s = scan 0 (%p, %q) = %x from 0.0 {{ {body}\n yield %p }}");
    let bodies = [
        scan("for %k in 0..2 { }"),
        scan("%g = gather x, true, 0"),
        scan("%t = add %x, %p\n %t = reduce_sum %t, 0"),
        scan("exit"),
        "map %v = %x { store out[0], %x }".to_string(),
        "map %v = %x { %v: u64 = cast %v\n %h: u32[2] = histogram %v }".to_string(),
        "map %v = %x { %s = scan 0 (%p, %q) = %x from 0.0 { %r = mul %p, %v\n yield %r } }"
            .to_string(),
    ];
    let kernel = padding::kernel(
        &format!("%x: f32[2] = load x[0]\n {}\n %out = neg %x", bodies.join("\n")),
        2,
    );
    let error = passes::lower(&kernel).unwrap_err();
    assert!(error.items().iter().all(|mistake| mistake.kind == Mistake::Misplaced));
    let line = |mistake: &tile_ir::Diagnostic| {
        format!("{}: {}\n", mistake.message, mistake.help.as_ref().unwrap())
    };
    expect![[r#"
        the closure of a scan or a reduction cannot hold a loop: mark the loop `#[unroll]`, or do its work before with `map`
        the closure of a scan or a reduction cannot hold a memory access: do it before, and use the scalar or combine a tuple of tiles
        the closure of a scan or a reduction cannot hold work on tiles: do it before, and use its result as a scalar
        the closure of a scan or a reduction cannot hold an exit from the block: check the result afterwards
        `store` cannot be used inside `map`: write one element for each lane with `scatter`, or store the result of the `map`
        a `histogram` that differs from lane to lane cannot be used inside `map`: count with `atomic_add`, or take the histogram after the `map`
        a closure or an identity that differs from lane to lane cannot be used inside `map`: put the lane's value in a tile, and combine a tuple of tiles
    "#]].assert_eq(&error.items().iter().map(line).collect::<String>());
}
