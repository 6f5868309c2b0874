//! Mistakes that are found when a kernel is compiled, and the places that ops are given.

use std::cell::Cell;

use expect_test::{Expect, expect};
use tile_kernel::prelude::*;
use tile_kernel::{Diagnostics, Error, Mistake};

/// The mistakes of a kernel whose one parameter is a matrix.
macro_rules! mistakes {
    ($kernel:ident) => {
        match compile!($kernel(&mut matrix()), target = Target::Sm80) {
            Err(Error::Compile(mistakes)) => mistakes,
            other => panic!("expected mistakes, but got {other:?}"),
        }
    };
}

fn matrix() -> Tensor<f32, 2> {
    Tensor::from_slice(&Device::cpu(), &[1.0; 4], [2, 2]).unwrap()
}

/// Compares the drawing without its line numbers, which change whenever this file does.
fn check_drawing(mistakes: &Diagnostics, expected: Expect) {
    let drawn = mistakes.to_string();
    let lines = drawn.lines().filter(|line| !line.contains("tests/diagnostics.rs"));
    let gutter = |c: char| c.is_ascii_digit() || c == ' ';
    let lines = lines.map(|line| format!("{}\n", line.trim_start_matches(gutter)));
    expected.assert_eq(&lines.collect::<String>());
}

/// Compares each message, after the text of this file at its span.
fn check_list(mistakes: &Diagnostics, expected: Expect) {
    let describe = |mistake: &tile_kernel::Diagnostic| {
        let at = mistakes.sources().location(mistake.span).unwrap();
        let line = line_of_this_file(at.start.line).chars();
        let text = line.take(at.end.column as usize - 1).skip(at.start.column as usize - 1);
        format!("{} => {}\n", text.collect::<String>(), mistake.message)
    };
    expected.assert_eq(&mistakes.items().iter().map(describe).collect::<String>());
}

fn line_of_this_file(line: u32) -> &'static str {
    include_str!("diagnostics.rs").lines().nth(line as usize - 1).unwrap()
}

#[test]
fn a_mismatched_mma_is_one_error_on_that_call() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let (a, b) = (x.load([0, 0], [16, 8]), x.load([0, 0], [4, 16]));
        let mut acc = zeros([16, 16]);
        for _ in 0..x.dim(0) {
            acc = mma(a, b, acc);
        }
        x.store([0, 0], acc.transpose() + acc.sum_axis(0));
    }
    let mistakes = mistakes!(kernel);
    assert_eq!(mistakes.items().iter().map(|it| it.kind).collect::<Vec<_>>(), [Mistake::Shape]);
    check_drawing(
        &mistakes,
        expect![[r#"
        error: `mma` cannot multiply shapes [16, 8] and [4, 16]
        |
        |         let (a, b) = (x.load([0, 0], [16, 8]), x.load([0, 0], [4, 16]));
        |                       -----------------------  ----------------------- this has shape [4, 16]
        |                       |
        |                       this has shape [16, 8]
        ...
        |             acc = mma(a, b, acc);
        |                   ^^^^^^^^^^^^^^ the first has 8 columns, but the second has 4 rows
        |
        = help: the shapes must be [M, K] and [K, N]
    "#]],
    );
}

#[test]
fn a_mistake_in_a_helper_shows_the_calls_that_led_there() {
    #[tile_fn]
    fn add(größe: Tile<f32>, b: Tile<f32>) -> Tile<f32> {
        größe * 2.0 + b
    }
    #[tile_fn]
    fn add_three(a: Tile<f32>) -> Tile<f32> {
        add(a, zeros([3]))
    }
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        x.store([0, 0], add_three(x.load([0, 0], [2, 4])));
    }
    check_drawing(
        &mistakes!(kernel),
        expect![[r#"
        error: shapes [2, 4] and [3] do not match
        |
        |         größe * 2.0 + b
        |         -----------^^^^
        |         |
        |         4 against 3
        |         this has shape [2, 4]
        |
        |
        |         add(a, zeros([3]))
        |         ------------------
        |         |      |
        |         |      this has shape [3]
        |         in this call
        |
        |
        |         x.store([0, 0], add_three(x.load([0, 0], [2, 4])));
        |                         --------------------------------- in this call
        |
        = help: counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`
    "#]],
    );
}

#[test]
fn all_mistakes_come_at_once() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let tile = x.load([0, 0], [2, 4]);
        let _ = x.load([0, 0], [4]).exp();
        let _ = x.load([arange(4), 0], [1, 1]);
        let _ = x.load([block_id(3), x.dim(2)], [2, 0]);
        let _ = tile.exp().argmax_axis(2);
        let _ = tile.permute([1, 1]);
        let _ = tile.reshape([3, 3]).shape();
        let _ = tile.bitcast::<u8>();
        let _ = zeros::<u8>([1 << 20, 1 << 20]);
        #[unroll]
        for _ in 0..3 {
            x.store([0, 0], tile.reshape([8]));
        }
    }
    check_list(
        &mistakes!(kernel),
        expect![[r#"
        x.load([0, 0], [4]) => `x` has rank 2, but this tile has shape [4]
        x.load([arange(4), 0], [1, 1]) => an index must be one value, but this is a tile of shape [4]
        block_id(3) => the grid has no axis 3
        x.dim(2) => this tensor has no axis 2
        x.load([block_id(3), x.dim(2)], [2, 0]) => a tile cannot be empty, but its shape is [2, 0]
        argmax_axis(2) => a tile of shape [2, 4] has no axis 2
        tile.permute([1, 1]) => [1, 1] is not an order of axes
        tile.reshape([3, 3]) => cannot reshape [2, 4] to [3, 3]
        tile.bitcast::<u8>() => cannot `bitcast` f32 to u8
        zeros::<u8>([1 << 20, 1 << 20]) => a tile has at most 16777216 elements, but its shape is [1048576, 1048576]
        x.store([0, 0], tile.reshape([8])) => `x` has rank 2, but this tile has shape [8]
    "#]],
    );
}

#[test]
fn control_flow_needs_scalars_and_steady_shapes() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let tile = x.load([0, 0], [2, 4]);
        let (mut turned, mut summed, mut grown) = (tile, tile, 0.0);
        for _ in 0..x.dim(0) {
            turned = turned.transpose();
            summed = summed.sum_axis(1);
            // Wrong while `grown` is still a scalar, and right once it has its shape.
            x.store([0, 0], grown.sum_axis(1));
            grown += tile;
        }
        for _ in 0..arange(2) {}
        let mut chosen = tile;
        if x.dim(0) > 1 {
            chosen = zeros([3]);
        }
        if tile > 0.0 {
            x.store([0, 0], chosen + turned + summed);
        }
        let _ = tile.map(|lane| lane + tile);
        tile.map(|lane| {
            if lane > 0.0 {
                mark(lane)
            }
        });
    }
    #[tile_fn]
    fn mark(lane: f32) {
        let _ = full([2], lane);
    }
    check_list(
        &mistakes!(kernel),
        expect![[r#"
        for _ in 0..x.dim(0) => `turned` changes shape in this loop, from [2, 4] to [4, 2]
        for _ in 0..x.dim(0) => `summed` changes shape in this loop, from [2, 4] to [2, 1]
        for _ in 0..arange(2) => a loop bound must be one value, but this is a tile of shape [2]
        x.dim(0) > 1 => `chosen` has shape [3] if this condition holds, but [2, 4] if not
        tile > 0.0 => a condition must be one value, but this is a tile of shape [2, 4]
        lane + tile => the closure of `map` works on scalars, but this works on a whole tile
        full([2], lane) => the closure of `map` works on scalars, but this works on a whole tile
    "#]],
    );
}

#[test]
fn nothing_follows_from_a_shape_that_is_not_known() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let tile = x.load([0, 0], [2, 4]);
        x.store([0, 0], tile.reshape([2, tile.shape()[2]]));
    }
    check_list(
        &mistakes!(kernel),
        expect![[r#"
        tile.shape() => a tile of shape [2, 4] has no axis 2
    "#]],
    );
}

#[test]
fn a_literal_must_fit_a_generic_integer() {
    #[tile_fn]
    fn bump<T: Integer>(x: T) -> T {
        x + 200
    }
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        x.store([0, 0], bump(1_u8) as f32 + bump(1_i8) as f32);
    }
    check_list(
        &mistakes!(kernel),
        expect![[r#"
        x + 200 => the literal 200 does not fit in i8
    "#]],
    );
}

#[test]
fn endless_unrolling_and_recursion_are_refused() {
    #[tile_kernel]
    fn unrolled(x: &mut Tensor<f32, 2>) {
        #[unroll]
        for _ in 0_u64.. {}
        x.store([0, 0], 0.0);
    }
    #[tile_fn]
    fn fibonacci(n: usize) -> usize {
        if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
    }
    #[tile_kernel]
    fn recursive(x: &mut Tensor<f32, 2>) {
        x.store([fibonacci(x.dim(0)), 0], 0.0);
    }
    #[tile_fn]
    #[constant]
    fn depth(n: usize) -> usize {
        for _ in 0..n {
            let _ = n > 0 && depth(n - 1) > 0;
        }
        1
    }
    #[tile_kernel]
    fn constant_result(x: &mut Tensor<f32, 2>) {
        x.store([depth(x.dim(0)), 0], 0.0);
    }
    assert_eq!(mistakes!(constant_result).items().len(), 1);
    check_list(
        &mistakes!(unrolled),
        expect![[r#"
        for _ in 0_u64.. => the kernel unrolls to more than 65536 iterations and helper calls
    "#]],
    );
    check_drawing(
        &mistakes!(recursive),
        expect![[r#"
        error: helper calls are nested more than 64 deep
        |
        |         if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
        |                               ^^^^^^^^^^^^^^^^
        |
        |
        |         x.store([fibonacci(x.dim(0)), 0], 0.0);
        |                  ------------------- in this call
        |
        = help: both arms of a run-time `if` are compiled, so a recursion must end by a `#[constant]` parameter; or use a loop
    "#]],
    );
}

#[test]
fn a_tile_cannot_leave_its_region_or_its_kernel() {
    thread_local!(static KEPT: Cell<Option<Tile<usize>>> = const { Cell::new(None) });
    fn swap(tile: Tile<usize>) -> Tile<usize> {
        KEPT.replace(Some(tile)).unwrap_or(tile)
    }
    #[tile_kernel]
    fn leaves_a_loop(x: &mut Tensor<f32, 2>) {
        for k in 0..x.dim(0) {
            let _ = swap(k + 1);
        }
        x.store([swap(block_id(0)), 0], 0.0);
    }
    #[tile_kernel]
    fn takes_anothers(x: &mut Tensor<f32, 2>) {
        x.store([swap(block_id(0)), 0], 0.0);
    }
    check_list(
        &mistakes!(leaves_a_loop),
        expect![[r#"
        x.store([swap(block_id(0)), 0], 0.0) => this uses a tile from a loop, a branch or a `map` that has ended
    "#]],
    );
    check_list(
        &mistakes!(takes_anothers),
        expect![[r#"
        x.store([swap(block_id(0)), 0], 0.0) => this uses a tile that was made outside this kernel
    "#]],
    );
    let _ = swap(block_id(0) + 1);
    let from_the_host = mistakes!(takes_anothers);
    assert_eq!(from_the_host.items()[0].kind, Mistake::Misplaced);
}

#[test]
fn assertions_on_constants_and_shapes_are_drawn() {
    #[tile_fn]
    fn halves<const PARTS: usize>(x: Tile<f32>) {
        const { assert!(PARTS > 0) };
        let width = x.shape()[1];
        assert!(width.is_multiple_of(PARTS), "{width} columns do not split into {PARTS}");
    }
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let tile = x.load([0, 0], [2, 3]);
        assert!(tile.shape()[0] == 2);
        debug_assert!(tile.shape().rank() > 2);
        assert_eq!(tile.shape()[0], 4);
        halves::<2>(tile);
    }
    check_drawing(
        &mistakes!(kernel),
        expect![[r#"
        error: assertion failed: `tile.shape().rank() > 2`
        |
        |         debug_assert!(tile.shape().rank() > 2);
        |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        |
        = help: launch the kernel with constants and generics for which this holds

        error: assertion failed: `tile.shape()[0] == 4`; the values are 2 and 4
        |
        |         assert_eq!(tile.shape()[0], 4);
        |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        |
        = help: launch the kernel with constants and generics for which this holds

        error: assertion failed: 3 columns do not split into 2
        |
        |         assert!(width.is_multiple_of(PARTS), "{width} columns do not split into {PARTS}");
        |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        |
        |
        |         halves::<2>(tile);
        |         ----------------- in this call
        |
        = help: launch the kernel with constants and generics for which this holds
    "#]],
    );
}

#[test]
fn a_panic_in_compile_time_code_is_a_mistake_each_time() {
    fn width(name: &str) -> usize {
        name.parse().expect("a width")
    }
    #[tile_kernel]
    fn in_a_function(x: &mut Tensor<f32, 2>) {
        x.store([0, 0], zeros([1, width("wide")]));
    }
    #[tile_kernel]
    fn past_an_array(x: &mut Tensor<f32, 2>) {
        let weights = [0.5, 0.25];
        for k in 0..x.dim(0) {
            #[unroll]
            for tap in 0..3 {
                let weight = weights[tap];
                x.store([k, tap], weight);
            }
        }
    }
    #[tile_kernel]
    fn in_an_arm(x: &mut Tensor<f32, 2>) {
        let value = match x.load([0, 0], [1, 2]).shape()[1] {
            0 | 1 => 1.0,
            _ => unreachable!(),
        };
        x.store([0, 0], value);
    }
    assert_eq!(mistakes!(in_a_function).items(), mistakes!(in_a_function).items());
    check_list(
        &mistakes!(in_a_function),
        expect![[r#"
        width("wide") => compile-time code panicked: a width: ParseIntError { kind: InvalidDigit }
    "#]],
    );
    check_list(
        &mistakes!(past_an_array),
        expect![[r#"
        weights[tap] => compile-time code panicked: index out of bounds: the len is 2 but the index is 2
    "#]],
    );
    check_drawing(
        &mistakes!(in_an_arm),
        expect![[r#"
        error: compile-time code panicked: `unreachable!` was reached
        |
        |             _ => unreachable!(),
        |                  ^^^^^^^^^^^^^^
        |
        = help: constants are worked out when the kernel is compiled; change them so that this succeeds
    "#]],
    );
}

#[test]
fn jumps_cannot_decide_constants_or_shapes() {
    #[tile_fn]
    fn either(x: Tile<f32>, flip: bool) -> Tile<f32> {
        if flip {
            return x.transpose();
        }
        x
    }
    #[tile_fn]
    #[constant]
    fn width(wide: bool) -> usize {
        if wide {
            return 8;
        }
        4
    }
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let (tile, flag) = (x.load([0, 0], [2, 4]), x.dim(0) > 1);
        #[constant]
        let mut done = 0;
        #[unroll]
        for _ in 0..2 {
            if flag {
                break;
            }
            done += 1;
        }
        for _ in (0..x.dim(0)).step_by(done - 2) {}
        let mut pair = [tile; 2];
        for item in pair.iter_mut() {
            if flag {
                continue;
            }
            *item = tile;
        }
        while tile > 0.0 {}
        match tile {
            0.0 => return,
            _ => x.store([0, 0], either(tile, flag)),
        }
        x.store([0, 0], zeros([1, width(flag)]));
    }
    check_drawing(
        &mistakes!(kernel),
        expect![[r#"
            error: `done` is a compile-time value, so it cannot change where a run-time `break`, `continue` or `return` may skip the change
            |
            |         for _ in 0..2 {
            |         ^^^^^^^^^^^^^
            |
            = help: change a run-time `let mut` by its own name, as in `items[k]`; or jump only on a condition that is a constant

            error: a loop cannot step by 0
            |
            |         for _ in (0..x.dim(0)).step_by(done - 2) {}
            |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
            |
            = help: give `step_by` a step of at least 1

            error: this loop's item is a `&mut`, so it cannot change where a run-time `break`, `continue` or `return` may skip the change
            |
            |         for item in pair.iter_mut() {
            |         ^^^^^^^^^^^^^^^^^^^^^^^^^^^
            |
            = help: change a run-time `let mut` by its own name, as in `items[k]`; or jump only on a condition that is a constant

            error: a condition must be one value, but this is a tile of shape [2, 4]
            |
            |         while tile > 0.0 {}
            |               ^^^^^^^^^^
            |
            = help: choose lane by lane with `select(mask, a, b)`, combine masks with `&` and `|`, or test `.any()` or `.all()`; scalar code, such as a helper that branches, runs on each lane with `x.map(..)`

            error: a condition must be one value, but this is a tile of shape [2, 4]
            |
            |         match tile {
            |         ^^^^^^^^^^
            |             0.0 => return,
            |             --- this has shape [2, 4]
            |
            = help: choose lane by lane with `select(mask, a, b)`, combine masks with `&` and `|`, or test `.any()` or `.all()`; scalar code, such as a helper that branches, runs on each lane with `x.map(..)`

            error: the value has shape [4, 2] if this jumps away, but [2, 4] if not
            |
            |         if flip {
            |            ^^^^
            |
            |
            |         let (tile, flag) = (x.load([0, 0], [2, 4]), x.dim(0) > 1);
            |                             ---------------------- this has shape [2, 4]
            ...
            |             _ => x.store([0, 0], either(tile, flag)),
            |                                  ------------------ in this call
            |
            = help: a shape cannot depend on a run-time condition: give every path the same one

            error: a run-time condition cannot choose a compile-time result
            |
            |             return 8;
            |             ^^^^^^^^
            |
            |
            |         x.store([0, 0], zeros([1, width(flag)]));
            |                                   ----------- in this call
            |
            = help: return a scalar or a tile from a function that is not marked `#[constant]`, or test only constants
        "#]],
    );
}

#[test]
fn a_launch_with_a_mistake_stores_nothing() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        x.store([0, 0], 5.0);
        x.store([0, 1], zeros([2]));
    }
    let mut x = matrix();
    assert!(matches!(launch!(kernel(&mut x), grid = [1]), Err(Error::Compile(_))));
    assert_eq!(x.to_vec().unwrap(), [1.0; 4]);
}

#[test]
fn ptx_lines_point_at_the_source() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<f32, 2>) {
        let tile = x.load([0, 0], [2, 2]);
        let root = tile.sqrt();
        x.store([0, 0], root);
    }
    let code = compile!(kernel(&mut matrix()), target = Target::Sm80).unwrap();
    let before = code.text().lines().take_while(|line| !line.contains("sqrt."));
    let place = before.filter_map(|line| line.trim().strip_prefix(".loc")).last().unwrap();
    let line = place.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert_eq!(line_of_this_file(line).trim(), "let root = tile.sqrt();");
}
