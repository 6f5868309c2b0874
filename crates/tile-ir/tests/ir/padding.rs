//! Each rule of padding on a small input whose answer is known, and the refusals.

use expect_test::expect;
use tile_ir::reference::Argument;
use tile_ir::{Dtype, Kernel, Mistake, passes};

use crate::harness::{agreed, assert_close, floats, output, parse, tensor, variants};
use crate::kernels::softmax_of;

const INF: f64 = f64::INFINITY;

/// A kernel with the vector `x` and the matrices `a` and `b`, which stores `%out` as a vector.
pub fn kernel(body: &str, lanes: usize) -> Kernel {
    parse(&format!(
        "kernel padded
        param x: tensor<f32, 1> param a: tensor<f32, 2> param b: tensor<f32, 2>
        param out: mut tensor<f32, 1>
        {{ %n = extent x, 0\n {body}\n %out: f32[{lanes}] = reshape %out\n store out[0], %out }}"
    ))
}

/// `x` is 1 to 5, and `a` and `b` are 1 to 6 in two and in three rows.
fn inputs(lanes: usize) -> [Argument; 4] {
    let counting = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let [x, a, b] = [&[5][..], &[2, 3], &[3, 2]].map(|extents| floats(extents, &counting));
    [x, a, b, output(&[lanes as u64])]
}

#[track_caller]
pub fn check(body: &str, expected: &[f64]) {
    assert_eq!(agreed(&kernel(body, expected.len()), [1; 3], &inputs(expected.len())), expected);
}

#[track_caller]
pub fn check_refused(body: &str, lanes: usize, words: &str) {
    for variant in variants(&kernel(body, lanes), [1; 3], &inputs(lanes)) {
        let error = passes::lower(&variant).expect_err("it is refused");
        let [mistake] = error.items() else { panic!("one mistake, not {error}") };
        assert!(mistake.message.contains(words), "{error}");
        assert!(mistake.help.as_ref().unwrap().contains(".fill("));
        assert_eq!(
            mistake.kind,
            if words == "over 256" { Mistake::Limit } else { Mistake::Padding }
        );
    }
}

#[test]
fn reductions_skip_padding() {
    let tail = "%x: f32[4] = load x[3]\n %x = sub %x, 9.0\n";
    check(&format!("{tail} %out = reduce_sum %x, 0"), &[-9.0]);
    check(&format!("{tail} %out = reduce_product %x, 0"), &[20.0]);
    check(&format!("{tail} %out = reduce_min %x, 0"), &[-5.0]);
    check(&format!("{tail} %out = reduce_max %x, 0"), &[-4.0]);
}

#[test]
fn unrolled_steps_skip_the_tests_that_some_iteration_lacks() {
    let step = |index: usize| {
        format!(
            "%a: f32[3, 2] = load a[0, {}]\n %a = add %a, 1.0\n %next = add %acc, %a
            %acc = step 0, {index}, %acc, %next\n",
            2 * index
        )
    };
    let sum = format!("%acc = constant 0.0_f32\n {}{}", step(0), step(1));
    check(&format!("{sum} %out = reduce_min %acc, 0"), &[6.0, 3.0]);
}

#[test]
fn nothing_to_count_gives_the_identity() {
    check("%a: f32[3, 4] = load a[0, 0]\n %out = reduce_max %a, 1", &[3.0, 6.0, -INF]);
    check("%x: f32[4] = load x[0xffffffffffffffff]\n %out = reduce_min %x, 0", &[INF]);
}

#[test]
fn stores_fills_and_masks_see_padding() {
    let tail = "%x: f32[4] = load x[3]\n %x = add %x, 1.0\n";
    check(&format!("{tail} %out = neg %x"), &[-5.0, -6.0, -1.0, -1.0]);
    check(&format!("{tail} %x = fill %x, 10.0\n %out = reduce_sum %x, 0"), &[31.0]);
    check(
        &format!("{tail} %v = valid %x\n %v: f32[4] = cast %v\n %out = reduce_min %v, 0"),
        &[0.0],
    );
}

#[test]
fn a_view_made_in_the_kernel_has_its_own_edge() {
    check("%x: f32[4] = load x[0] within [3]\n %out = reduce_sum %x, 0", &[6.0]);
    check("%x: f32[4] = load x[0] within [2] from 3\n %out = reduce_sum %x, 0", &[9.0]);
}

#[test]
fn a_select_carries_the_tests_of_an_arm_it_never_takes() {
    check(
        "%x: f32[8] = load x[0]\n %ones = select false, %x, 1.0\n %out = reduce_sum %ones, 0",
        &[5.0],
    );
}

#[test]
fn tests_follow_their_axes() {
    let ones = "%a: f32[4, 4] = load a[0, 0]\n %a = select true, 1.0_f32, %a\n";
    check(
        &format!("{ones} %t = permute %a, [1, 0]\n %out = reduce_sum %t, 1"),
        &[2.0, 2.0, 2.0, 0.0],
    );
    check(&format!("{ones} %f: f32[16] = reshape %a\n %out = reduce_sum %f, 0"), &[6.0]);
    check(&format!("{ones} %s = reduce_sum %a, 0\n %out = reduce_min %s, 1"), &[2.0]);
}

#[test]
fn a_test_over_two_axes_passes_if_any_lane_did() {
    let rows = "%x: f32[8] = load x[0]\n %x: f32[4, 2] = reshape %x\n %sums = reduce_sum %x, 1\n";
    check(&format!("{rows} %out = reduce_min %sums, 0"), &[3.0]);
    check(&format!("{rows} %out = fill %sums, -1.0"), &[3.0, 7.0, 5.0, -1.0]);
}

#[test]
fn the_test_of_an_axis_reshaped_away_is_skipped_by_and_then_dropped() {
    check(
        "%a: f32[1, 4] = load a[2, 0]\n %a: f32[4] = reshape %a\n %a = add %a, 1.0
        %sum = reduce_sum %a, 0\n %out = fill %sum, 9.0",
        &[0.0],
    );
}

#[test]
fn a_broadcast_row_is_not_at_another_position() {
    check(
        "%a: f32[2, 4] = load a[1, 0]\n %row: f32[1, 4] = load a[0, 0]\n %a = add %a, %row
        %out = reduce_sum %a, 0",
        &[5.0, 7.0, 9.0, 0.0],
    );
}

#[test]
fn a_broadcast_that_adds_axes_leaves_a_row_test_on_its_axis() {
    check(
        "%row: f32[1, 2] = load a[2, 0]\n %all: f32[2, 2, 2] = broadcast %row
        %sums = reduce_sum %all, 0\n %sums = fill %sums, 9.0\n %out = reduce_sum %sums, 2",
        &[18.0, 18.0],
    );
}

#[test]
fn softmax_of_an_fp8_row() {
    let kernel = parse(
        "kernel k param x: tensor<e4m3, 1> param y: mut tensor<f32, 1> {
          %x: e4m3[4] = load x[0]\n %x: f32[4] = cast %x\n %max = reduce_max %x, 0\n %x = sub %x, %max
          %e = exp %x\n %sum = reduce_sum %e, 0\n %y = div %e, %sum\n store y[0], %y
        }",
    );
    let got = agreed(&kernel, [1; 3], &[tensor(Dtype::E4M3, &[3], |_| 0.0), output(&[3])]);
    assert_eq!(got, [f64::from(1.0_f32 / 3.0); 3]);
}

#[test]
fn each_matrix_of_a_batch_skips_its_own_padding() {
    for mma in ["mma", "mma_tf32"] {
        let body = format!(
            "%a: f32[3, 4] = load a[0, 0]\n %a = add %a, 1.0\n %row: f32[3, 1, 4] = reshape %a
            %column: f32[3, 4, 1] = broadcast 1.0\n %acc: f32[3, 1, 1] = broadcast 0.5
            %out = {mma} %row, %column, %acc"
        );
        check(&body, &[9.5, 18.5, 0.5]);
    }
}

#[test]
fn softmax_of_a_product_skips_its_padded_columns() {
    let body = "%one: f32[1, 1] = broadcast 1.0\n %a: f32[1, 4] = load a[0, 0]\n %zeros: f32[1, 4] = broadcast 0.0
        %s = mma %one, %a, %zeros\n %e = exp %s\n %sum = reduce_sum %e, 1\n %out = div %e, %sum";
    assert_close(
        &agreed(&kernel(body, 4), [1; 3], &inputs(3)),
        &softmax_of(&[1.0, 2.0, 3.0]),
        1e-6,
    );
}

#[test]
fn no_infinity_faces_the_padding_of_the_other_operand() {
    let body = "%a: f32[1, 4] = load a[0, 0]\n %b: f32[4, 1] = load b[0, 0]\n %zero: f32[1, 1] = broadcast 0.0
        %out = mma %a, %b, %zero";
    let [short, long] = [&[1.0, 2.0][..], &[3.0, 4.0, INF]];
    for (a, b) in [(short, long), (long, short)] {
        let (a, b) = (floats(&[1, a.len() as u64], a), floats(&[b.len() as u64, 1], b));
        assert_eq!(
            agreed(&kernel(body, 1), [1; 3], &[floats(&[0], &[]), a, b, output(&[1])]),
            [11.0]
        );
    }
}

/// Walks `x` in three tiles of two, each as `%x`, with `%acc` starting at `first`.
pub fn walk(first: &str, step: &str) -> String {
    format!(
        "%first: f32[2] = broadcast {first}
        %out = for %k in 0..3 carry %acc = %first {{
          %at = mul %k, 2\n %x: f32[2] = load x[%at]\n %x = sub %x, 9.0\n {step}\n yield %acc
        }}"
    )
}

#[test]
fn accumulating_skips_the_ragged_tile() {
    check(&walk("0.0", "%acc = add %acc, %x"), &[-18.0, -12.0]);
    check(&walk("0.0", "%acc = sub %acc, %x"), &[18.0, 12.0]);
    check(&walk("0.0", "%acc = mul_add %x, %x, %acc"), &[116.0, 74.0]);
    check(&walk("1.0", "%acc = mul %x, %acc"), &[-192.0, 35.0]);
    check(&walk("0.0", "%acc = min %acc, %x"), &[-8.0, -7.0]);
    check(&walk("-inf", "%x = neg %x\n %acc = max %acc, %x"), &[8.0, 7.0]);
    check(&walk("0.0", "%acc = add %acc, %x\n %acc = add %acc, %x"), &[-36.0, -24.0]);
    let guarded =
        "%c = ne %k, 0\n %acc = if %c { %s = add %acc, %x\n yield %s } else { yield %acc }";
    check(&walk("0.0", guarded), &[-10.0, -5.0]);
}

#[test]
fn accumulating_through_breaks_and_continues() {
    // loop { if k == 3 { break } k += 1; if k == 1 { continue } acc *= x }
    check(
        "%ones: f32[2] = broadcast 1.0
        %k, %out = loop carry %k = 0, %acc = %ones {
          %again = ne %k, 3
          %next = add %k, 1
          %acc = if %again {
            %at = mul %k, 2\n %x: f32[2] = load x[%at]\n %skips = eq %k, 0
            %acc = if %skips { yield %acc } else { %acc = mul %acc, %x\n yield %acc }
            yield %acc
          } else { yield %acc }
          yield %again, %next, %acc
        }",
        &[15.0, 4.0],
    );
    check_refused(
        "%ones: f32[2] = broadcast 1.0
        %k, %out = loop carry %k = 0, %acc = %ones {
          %x: f32[2] = load x[%k]\n %again = lt %k, 4\n %k = add %k, 2\n yield %again, %k, %x
        }",
        2,
        "reaches a loop variable",
    );
}

#[test]
fn accumulating_through_nested_loops() {
    check(
        "%ones: f32[2, 2] = broadcast 1.0
        %out = for %i in 0..2 carry %outer = %ones {
          %inner = for %j in 0..2 carry %acc = %outer {
            %m = mul %i, 2\n %n = mul %j, 2\n %a: f32[2, 2] = load a[%m, %n]
            %acc = mul %acc, %a\n yield %acc
          }
          yield %inner
        }",
        &[3.0, 2.0, 24.0, 5.0],
    );
}

#[test]
fn a_variable_inherits_lasting_tests_even_with_no_trips() {
    for (trips, count) in [("0", 3.0), ("%n", 24.0)] {
        let body = format!(
            "%ones: f32[1, 4] = broadcast 1.0
            %sums = for %row in 0..{trips} carry %acc = %ones {{
              %zero = sub %n, %n\n %a: f32[1, 4] = load a[%row, %zero]\n %acc = add %acc, %a\n yield %acc
            }}
            %out = reduce_sum %sums, 1"
        );
        check(&body, &[count]);
    }
}

#[test]
fn a_variable_may_be_reshaped_each_time_round() {
    check(
        "%a: f32[2, 4] = load a[0, 0]
        %last = for %k in 0..%n carry %acc = %a {
          %flat: f32[8] = reshape %acc\n %flat = add %flat, 1.0\n %acc: f32[2, 4] = reshape %flat\n yield %acc
        }
        %out = reduce_sum %last, 1",
        &[21.0, 30.0],
    );
}

#[test]
fn a_branch_gives_the_tests_of_the_arm_that_ran() {
    // The second origin comes from a reduction, so its mask has to be made inside the arm.
    for (compare, count) in [("eq", 4.0), ("ne", 2.0)] {
        let body = format!(
            "%c = {compare} %n, 5
            %x = if %c {{ %x: f32[4] = load x[0]\n yield %x }} else {{
              %i: u64[4] = iota\n %at = reduce_max %i, 0\n %at: u64 = reshape %at
              %x: f32[4] = load x[%at]\n yield %x
            }}
            %ones = select true, 1.0_f32, %x\n %out = reduce_sum %ones, 0"
        );
        check(&body, &[count]);
    }
}

#[test]
fn a_map_carries_its_operands_tests_and_padding_drives_no_loop() {
    let x = "%x: f32[8] = load x[0]\n";
    check(
        &format!("{x} %y = map %lane = %x {{ yield 1.0_f32 }}\n %out = reduce_sum %y, 0"),
        &[5.0],
    );
    // In a padding lane `x - 1` wraps, and the loop would never end.
    let triangle = "%out = map %lane = %x {
        %end: u64 = cast %lane\n %end = sub %end, 1
        %sum = for %i in 0..%end carry %sum: f32 = 0.5 { %i: f32 = cast %i\n %sum = add %sum, %i\n yield %sum }
        yield %sum
    }";
    check(&format!("{x} {triangle}"), &[0.5, 0.5, 1.5, 3.5, 6.5, 0.5, 0.5, 0.5]);
}

#[test]
fn a_lane_that_takes_the_other_arm_drives_no_loop() {
    check(
        "%i: u64[3] = iota
        %out = map %lane = %i {
          %some = ne %lane, 0
          %count = if %some {
            %end = sub %lane, 1
            %count = for %k in 0..%end carry %c: f32 = 0.0 { %c = add %c, 1.0\n yield %c }
            yield %count
          } else { yield -1.0_f32 }
          yield %count
        }",
        &[-1.0, 0.0, 1.0],
    );
}

#[test]
fn maps_nest() {
    check(
        "%x: f32[2] = load x[0]\n %all: f32[8] = load x[0]
        %out = map %outer = %x {
          %powers = map %inner = %all {
            %end: i32 = cast %outer
            %p = for %k: i32 in 0..%end carry %p: f32 = 1.0 { %p = mul %p, %inner\n yield %p }
            yield %p
          }
          %sum = reduce_sum %powers, 0\n %sum: f32 = reshape %sum\n yield %sum
        }",
        &[15.0, 55.0],
    );
}

#[test]
fn other_varying_tests_may_not_reach_a_variable() {
    for step in [
        "%acc = sub %x, %acc",
        "%acc = neg %x",
        "%acc = mul %acc, 0.5\n %acc = add %acc, %x",
        "%acc = add %acc, %x\n %acc = add %acc, 1.0",
    ] {
        check_refused(&walk("0.0", step), 2, "reaches a loop variable");
    }
    check(&walk("0.0", "%x = fill %x, 0.0\n %acc = sub %x, %acc"), &[-6.0, -2.0]);
}

#[test]
fn skipping_may_not_mix_positions() {
    // Both tiles are whole, so the facts could prove that it makes no difference.
    let mixed = "%p: f32[2] = load x[0]\n %q: f32[2] = load x[2]\n";
    check_refused(
        &format!("{mixed} %s = add %p, %q\n %out = reduce_sum %s, 0"),
        1,
        "different positions",
    );
    check_refused(
        &walk("0.0", "%w: f32[2] = load x[0]\n %x = mul %x, %w\n %acc = add %acc, %x"),
        2,
        "different positions",
    );
    let rows = "%p: f32[2, 2] = load b[0, 0]\n %q: f32[2, 2] = load b[2, 0]\n %s = add %p, %q\n";
    check_refused(&format!("{rows} %out = reduce_sum %s, 1"), 2, "positions along axis 0");
    check_refused(&format!("{rows} %out = mma %s, %p, %p"), 4, "positions along axis 0");
    check(&format!("{mixed} %out = add %p, %q"), &[4.0, 6.0]);
    check(
        &format!("{mixed} %s = add %p, %q\n %s = fill %s, 0.0\n %out = reduce_sum %s, 0"),
        &[10.0],
    );
}

#[test]
fn one_position_computed_twice_is_one_position() {
    check(
        "%i = block_id 0\n %at = mul %i, 8\n %p: f32[8] = load x[%at]
        %i = block_id 0\n %at = mul %i, 8\n %q: f32[8] = load x[%at] within [3]
        %s = add %p, %q\n %out = reduce_sum %s, 0",
        &[12.0],
    );
}

#[test]
fn too_many_edges_are_refused() {
    let terms: String =
        (0..300).map(|at| format!("%p: f32[2] = load x[{at}]\n %s = add %s, %p\n")).collect();
    let sum = format!("%s: f32[2] = broadcast 0.0\n {terms}");
    check_refused(&format!("{sum} %out = fill %s, 0.0"), 2, "over 256");
    check(&format!("{sum} %out = neg %s"), &[-15.0, -14.0]);
}

#[test]
fn a_refusal_is_drawn_over_the_source() {
    let kernel = parse(
        r#"kernel decay param x: tensor<f32, 1>
        source "src/decay.rs" 7 "for k in 0..n {\n    let tile = x.load([k], [4]);\n    acc = acc * 0.5 + tile;\n}"
        {
          %zeros: f32[4] = broadcast 0.0
          %last = for %k in 0..9 carry %acc = %zeros {
            %tile: f32[4] = load x[%k] @ 0:8:16..8:32
            %acc = mul %acc, 0.5
            %acc = add %acc, %tile @ 0:9:11..9:27
            yield %acc
          }
        }"#,
    );
    expect![[r#"
        error: padding that changes with the iteration reaches a loop variable
         --> src/decay.rs:9:11
          |
        8 |     let tile = x.load([k], [4]);
          |                ---------------- the padding comes from this load
        9 |     acc = acc * 0.5 + tile;
          |           ^^^^^^^^^^^^^^^^ only `acc = acc + x` can skip it, or the same with `-`, `*`, `&`, `|`, `^`, `min` or `max`
          |
          = help: say what such lanes become, as in `acc = (..).fill(acc)` to leave them as they are; or load the tile with `load_or`"#]].assert_eq(&passes::lower(&kernel).unwrap_err().to_string());
}

/// Sums `%x` in iterations 1 and 2 of 4, by way of two branches, with `after` added each time round.
fn guarded_sum(ty: &str, load: &str, after: &str) -> String {
    format!(
        "{load}\n %zero: {ty} = broadcast 0.0
        %sum = for %k in 0..4 carry %sum = %zero {{
          %early = lt %k, 3
          %term = if %early {{
            %late = gt %k, 0
            %term = if %late {{ yield %x }} else {{ yield %zero }}
            yield %term
          }} else {{ yield %zero }}
          %sum = add %sum, %term\n {after}\n yield %sum
        }}
        %out = fill %sum, -1.0"
    )
}

#[test]
fn a_variable_gets_the_test_of_a_scalar_that_only_a_branch_varies() {
    for (at, sum) in [(2, 10.0), (5, -1.0)] {
        let load = format!("%x: f32[1] = load x[{at}]\n %x: f32 = reshape %x");
        check(&guarded_sum("f32", &load, "%sum = add %sum, 1.0"), &[sum]);
    }
}

#[test]
fn a_step_skips_a_tile_that_a_branch_varies() {
    let load = "%x: f32[2] = load x[4]";
    check(&guarded_sum("f32[2]", load, ""), &[10.0, 0.0]);
    check_refused(
        &guarded_sum("f32[2]", load, "%sum = add %sum, 1.0"),
        2,
        "changes with the iteration",
    );
}

#[test]
fn padding_from_before_a_loop_passes_through_nested_branches() {
    let body = |origin: &str| {
        format!(
            "%x: f32[2] = load x[4]\n %zero: f32[2] = broadcast 0.0
            %last = for %k in 0..4 carry %last = %zero {{
              %early = lt %k, 3
              %last = if %early {{
                %late = gt %k, 1
                %last = if %late {{ {origin} yield %x }} else {{ yield %last }}
                yield %last
              }} else {{ yield %last }}
              yield %last
            }}
            %out = fill %last, -1.0"
        )
    };
    check(&body(""), &[5.0, -1.0]);
    check_refused(&body("%x: f32[2] = load x[%k]\n"), 2, "changes with the iteration");
}

#[test]
fn a_test_that_is_joined_with_itself_again_and_again_is_made_once() {
    let round = "%y = slice %x, 0, 3, 4 reversed\n %z = slice %x, 0, 0, 4\n %x = max %y, %z
        %x = sort 0, %x\n";
    let body = format!(
        "%x: f32[4] = load x[1]\n %x: u8[4] = cast %x\n {} %x: f32[4] = cast %x
        %out = fill %x, -1.0",
        round.repeat(30)
    );
    check(&body, &[5.0; 4]);
}

#[test]
fn a_branch_that_is_never_taken_gives_a_variable_no_padding() {
    let body = |condition: &str| {
        format!(
            "%x: f32[2] = load x[4]\n %ones: f32[2] = broadcast 1.0\n %wanted = {condition} %n, 5
            %sum = for %k in 0..4 carry %sum = %ones {{
              %sum = if %wanted {{
                %first = eq %k, 0
                %sum = if %first {{ %more = add %sum, %x\n yield %more }} else {{ yield %sum }}
                yield %sum
              }} else {{ yield %sum }}
              yield %sum
            }}
            %out = fill %sum, -1.0"
        )
    };
    check(&body("eq"), &[6.0, -1.0]);
    check(&body("ne"), &[1.0, 1.0]);
}

#[test]
fn an_inner_loop_that_multiplies_by_a_variable_is_no_step_of_it() {
    let body = "%x: f32[2] = load x[4]\n %ones: f32[2] = broadcast 1.0\n %first = add %x, 2.0
        %last = for %k in 0..1 carry %last = %first {
          %power = for %j in 0..2 carry %power = %ones {
            %never = gt %k, %k
            %power = if %never { yield %ones } else { %more = mul %power, %last\n yield %more }
            yield %power
          }
          yield %power
        }
        %out = add %last, 0.0";
    check(body, &[49.0, 4.0]);
}

/// A take makes one test of a row's test and of the same one after a reduction.
#[test]
fn too_many_edges_are_refused_though_a_take_merges_those_that_were_followed() {
    let edge = |at: usize| {
        format!(
            "%more: f32[2, 1] = load a[0, {at}]\n %at: u64[2, 1] = cast %more
            %more = take %lone, %at\n %sum = add %sum, %more\n"
        )
    };
    let body = format!(
        "%lone: f32[1] = broadcast 1.0\n %sum: f32[2, 1] = broadcast 0.0\n {}
        %zero: u64[2, 1] = broadcast 0\n %moved = take %sum, %zero\n %rows = reduce_sum %moved, 1
        %both = add %moved, %rows\n %taken = take %both, %zero\n %out = fill %taken, -1.0",
        String::from_iter((0..200).map(edge))
    );
    check_refused(&body, 2, "over 256");
}
