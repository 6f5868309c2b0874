//! Splitting large tiles changes no result, and leaves no large value where it should not.

use tile_ir::reference::Argument;
use tile_ir::{Dtype, Kernel, Lowered, Stage, passes};

use crate::harness::{
    assert_close, elements, output, parse, pattern, run, tensor, tile_ops_in_loops, variants,
};
use crate::kernels::{softmax, softmax_of};

fn largest(kernel: &Kernel) -> usize {
    let mut largest = 0;
    kernel.walk(Kernel::BODY, &mut |op| {
        largest = op.results.iter().map(|&x| kernel.shape(x).elements()).fold(largest, usize::max);
    });
    largest
}

fn split(kernel: &Kernel, max_elements: usize) -> Lowered {
    passes::split_large_tiles(&passes::lower(kernel).unwrap(), max_elements)
}

/// Checks `body` on matrices smaller and larger than its tiles, and whether every tile ends up small.
#[track_caller]
fn check(body: &str, max_elements: usize, all_small: bool) {
    let kernel = parse(&format!(
        "kernel k param x: tensor<i32, 2> param y: mut tensor<i32, 2> {{ {body} }}"
    ));
    for extents in [[0, 4], [2, 9], [5, 16], [12, 23]] {
        let arguments: [Argument; 2] =
            [0, 11].map(|seed| tensor(Dtype::I32, &extents, |at| pattern(at + seed)));
        let expected = run(&kernel, Stage::Traced, [1; 3], &arguments);
        for variant in variants(&kernel, [1; 3], &arguments) {
            let split = split(&variant, max_elements);
            assert!(run(&split, Stage::Lowered, [1; 3], &arguments) == expected, "{split}");
        }
    }
    let split = split(&kernel, max_elements);
    assert_eq!(largest(&split) <= max_elements, all_small, "{split}");
}

#[test]
fn a_long_softmax_is_three_loops_and_a_long_add_is_one() {
    let add = parse(
        "kernel add param x: tensor<f32, 2> param y: mut tensor<f32, 2> {
          %x: f32[4, 65536] = load x[0, 0]\n %y: f32[4, 65536] = load y[0, 0]
          %y = add %x, %y\n store y[0, 0], %y
        }",
    );
    assert_eq!(tile_ops_in_loops(&split(&add, 8192)), ["load load add store"]);
    let softmax = split(&softmax(131_072, "y"), 8192);
    assert_eq!((tile_ops_in_loops(&softmax).len(), largest(&softmax)), (3, 8192));
}

#[test]
fn a_split_softmax_is_right_in_place_too() {
    for (columns, target) in [(1, 1), (16, 0), (19, 1), (21, 0)] {
        let arguments = [tensor(Dtype::F32, &[2, columns], pattern), output(&[2, columns])];
        let expected: Vec<_> =
            elements(&arguments[0]).chunks(columns as usize).flat_map(softmax_of).collect();
        let split = split(&softmax(21, ["x", "y"][target]), 8);
        assert_eq!(largest(&split), 8);
        assert_close(
            &elements(&run(&split, Stage::Lowered, [2, 1, 1], &arguments)[target]),
            &expected,
            1e-6,
        );
    }
}

#[test]
fn the_last_chunk_stops_where_the_tile_does() {
    let x = "%x: i32[3, 11] = load x[1, 2]\n %x = add %x, 1\n";
    check(&format!("{x} store y[0, 1], %x"), 12, true);
    check(&format!("{x} store y[0, 1], %x"), 2, true);
    check(&format!("{x} %x = fill %x, 5\n %s = reduce_sum %x, 1\n store y[0, 0], %s"), 12, true);
    check(&format!("{x} %s = reduce_min %x, 0\n store y[0, 0], %s"), 8, true);
    check("%x: i32[3, 11] = load x[0, 0xfffffffffffffffc]\n store y[0, 0], %x", 12, true);
}

#[test]
fn chunks_go_through_changes_of_shape() {
    let x = "%x: i32[6, 6] = load x[0, 0]\n";
    check(&format!("{x} %t = permute %x, [1, 0]\n %s = sub %x, %t\n store y[0, 0], %s"), 24, true);
    check(
        &format!(
            "{x} %i: u64[6] = iota\n %i: i32[6] = cast %i\n %s = mul %x, %i\n store y[0, 0], %s"
        ),
        4,
        true,
    );
    check(&format!("{x} %m = reduce_max %x, 1\n %s = sub %x, %m\n store y[0, 0], %s"), 12, true);
    check(&format!("{x} %f: i32[3, 12] = reshape %x\n store y[0, 0], %f"), 12, false);
}

#[test]
fn indexed_accesses_are_split_where_no_chunk_can_see_another() {
    // Offsets run backwards, so those of a last chunk that is too long would leave the tensor.
    let places = "%rows = extent x, 0\n %big = gt %rows, 4\n %mask: bool[21] = broadcast %big
        %i: u64[21] = iota\n %i = sub 20, %i\n %at: i64[21] = cast %i\n";
    let with =
        |source: &str, write: &str| format!("{places} %v = gather {source}, %mask, %at\n {write}");
    check(&with("x", "scatter y, %mask, %at, %v"), 8, true);
    check(&with("x", "%v: i32[1, 21] = reshape %v\n store y[0, 0], %v"), 8, true);
    check(&with("x", "%old = atomic_add relaxed y, %big, 3, %v"), 8, true);
    check(&with("x", "%old = atomic_add release y, %big, 3, %v"), 8, false);
    check(
        &with("x", "%old = atomic_add relaxed y, %big, 3, %v\n scatter y, %mask, %at, %old"),
        8,
        false,
    );
    check(&with("y", "%at = sub 20_i64, %at\n scatter y, %mask, %at, %v"), 8, false);
    check(&with("x", "%v = slice %v, 0, 1, 21\n scatter y, %mask, %at, %v"), 8, false);
}

#[test]
fn memory_order_is_kept() {
    let y = "%y: i32[6, 6] = load y[0, 0]\n";
    check(&format!("{y} %z = mul %y, 2\n store y[0, 0], %z"), 12, true);
    check(&format!("{y} store y[1, 0], %y"), 12, false);
    check(&format!("{y} %t = permute %y, [1, 0]\n store y[0, 0], %t"), 12, false);
    let overwrite = "%one: i32[1, 1] = broadcast 9\n store y[0, 0], %one\n";
    check(&format!("{y} {overwrite} %s = reduce_sum %y, 1\n store y[0, 8], %s"), 12, false);
    check(&format!("{y} for %k in 0..2 {{ %z = add %y, 1\n store y[0, 0], %z }}"), 12, false);
}
