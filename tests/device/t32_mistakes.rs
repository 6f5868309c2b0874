//! Mistakes in calls of the library: each is found once, and has a fix.

use expect_test::{Expect, expect};
use tile_kernel::Error;
use tile_kernel::prelude::*;

#[track_caller]
fn check<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: Expect) {
    let Err(Error::Compile(mistakes)) = outcome else { panic!("no mistakes in {outcome:?}") };
    let describe = |it: &tile_kernel::Diagnostic| {
        assert!(mistakes.sources().location(it.span).is_some(), "`{}` has no place", it.message);
        format!("{}\n  {}\n", it.message, it.help.as_ref().unwrap())
    };
    expected.assert_eq(&mistakes.items().iter().map(describe).collect::<String>());
}

fn matrix() -> Tensor<f32, 2> {
    Tensor::zeros(&Device::cpu(), [2, 2]).unwrap()
}

#[tile_kernel]
fn bad_rearrangements(x: &mut Tensor<f32, 2>) {
    let tile = x.load([0, 0], [4, 6]);
    let [piece, _, _, _] = tile.split(1);
    let results = [
        piece,
        tile.slice_axis(1, 2..9),
        tile.split_at(0, 4).1,
        tile.index_axis(0, 4),
        tile.insert_axis(3),
        tile.remove_axis(1),
        tile.flip(2),
        tile.roll(2, 1),
        concatenate(0, [tile, tile.transpose()]),
        stack(0, [tile, tile.transpose()]),
        tile.take_along_axis(1, zeros::<usize>([3, 2])),
        table(Vec::<f32>::new()),
        table([0.0].repeat(70_000)),
    ];
    x.store([0, 0], concatenate(0, results));
}

#[test]
fn rearrangements() {
    check(
        compile!(bad_rearrangements(&mut matrix()), target = Target::Sm80),
        expect![[r#"
            cannot split the 6 lanes of axis 1 into 4 equal pieces
              `split_at` and `slice_axis` give unequal pieces
            cannot take lanes 2..9 of axis 1, which has 6
              take at least one lane, within 0..6
            cannot take lanes 4..4 of axis 0, which has 4
              take at least one lane, within 0..4
            cannot take lanes 4..5 of axis 0, which has 4
              take at least one lane, within 0..4
            cannot put a new axis at 3 in a tile of shape [4, 6]
              it can go from 0 to 2
            cannot remove axis 1 of shape [4, 6], whose extent is not 1
              reduce along it first, as with `sum_axis`, or choose one layer with `index_axis`
            a tile of shape [4, 6] has no axis 2
              axes count from 0, and it has 2
            a tile of shape [4, 6] has no axis 2
              axes count from 0, and it has 2
            cannot join shapes [4, 6] and [6, 4] along axis 0
              make the extents of every other axis equal
            shapes [4, 6] and [6, 4] do not match
              tiles that are used together must broadcast to one shape: counting from the last axis, extents must be equal or 1
            cannot take along axis 1 of shape [4, 6] with indices of shape [3, 2]
              on every other axis, the extents must be equal or 1
            a tile cannot be empty, but its shape is [0]
              give every axis an extent of at least 1; a load pads what the tensor lacks
            a table has at most 65536 values, but this one has 70000
              pass them in a tensor, and `gather` from it
        "#]],
    );
}

#[tile_kernel]
fn bad_combinations(x: &mut Tensor<f32, 2>) {
    let tile = x.load([0, 0], [4, 6]);
    let results = [
        tile.cumsum_axis(2),
        tile.mean_axis(2),
        tile.scan_axis(1, tile, |a, b| a + b),
        tile.scan_axis(1, 0.0, |a, b| a + b + tile),
        tile.fold_axis(1, 0.0, |_, _| tile),
        (tile, tile.transpose()).scan_axis(0, (0.0, 0.0), |a, _| a).0,
        tile.sort_axis(2),
        tile.top_k_axis(1, 7).0,
        tile.cast::<u8>().histogram(0).cast::<f32>(),
        tile.cast::<u8>().unpack_u4(2).cast::<f32>(),
        mma(stack(0, [tile; 2]), stack(0, [tile.transpose(); 3]), 0.0),
        rand::<f32>(1, arange(3), [4]),
        (complex(tile, tile) * tile.transpose()).norm(),
    ];
    x.store([0, 0], concatenate(0, results));
}

#[test]
fn scans_sorts_and_products() {
    check(
        compile!(bad_combinations(&mut matrix()), target = Target::Sm80),
        expect![[r#"
            a tile of shape [4, 6] has no axis 2
              its axes are 0 to 1
            a tile of shape [4, 6] has no axis 2
              its axes are 0 to 1
            the identity must be a scalar, but has shape [4, 6]
              give one value, such as 0 for a sum
            the closure of a scan or a fold works on scalars, but this works on a whole tile
              do this before or after it; a tuple takes several tiles, as in `(x, y).map(|(x, y)| ..)`
            the closure's result must be a scalar, but has shape [4, 6]
              pass every tile that the closure needs in a tuple: `(x, y).scan_axis(..)`
            shapes [4, 6] and [6, 4] do not match
              tiles that are used together must broadcast to one shape: counting from the last axis, extents must be equal or 1
            a tile of shape [4, 6] has no axis 2
              its axes are 0 to 1
            cannot take the top 7 of the 6 lanes of axis 1
              choose a `k` from 1 to 6
            a tile cannot be empty, but its shape is [0]
              give every axis an extent of at least 1; a load pads what the tensor lacks
            a tile of shape [4, 6] has no axis 2
              axes count from 0, and it has 2
            `mma` cannot pair the matrices of shapes [2, 4, 6] and [3, 6, 4]
              all axes but the last two must be equal; repeat one side with `broadcast`
            cannot broadcast shape [3] to [4]
              only an axis of extent 1 can grow
            shapes [4, 6] and [6, 4] do not match
              counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`
        "#]],
    );
}

#[tile_kernel]
fn bad_accesses(x: &mut Tensor<f32, 2>) {
    let (four, six) = (arange(4), arange(6));
    let results = [
        x.gather([four, six]),
        x.gather_where(six > 1, [four, 0], 0.0),
        x.load_at([0, 0], [4], 0.0),
        x.load_at([four, 0], [4, 1], 0.0),
        x.slice([0..four, ..]).load([0, 0], [1, 1]),
        x.flip(2).load([0, 0], [1, 1]),
        x.permute([1, 1]).gather([0, 0]),
        x.index_axis(2, 0).load([0], [1]),
        x.index_axis(0, 0).load([0], [1, 4]),
        x.reshape([]).gather([]),
    ];
    x.store_at([0, 0], concatenate(0, results));
    x.scatter([four, 0], zeros::<f32>([6]));
    x.atomic_add([four, 0], zeros::<f32>([6]));
}

#[test]
fn accesses_and_views() {
    check(
        compile!(bad_accesses(&mut matrix()), target = Target::Sm80),
        expect![[r#"
        shapes [4] and [6] do not match
          tiles that are used together must broadcast to one shape: counting from the last axis, extents must be equal or 1
        shapes [4] and [6] do not match
          counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`
        this tensor has rank 2, but the tile has shape [4]
          a tile needs one extent for each axis of the tensor; `reshape` adds or drops axes of extent 1
        an offset must be one value, but this is a tile of shape [4]
          an offset places the whole tile; `gather` and `scatter` take an index for each lane
        a bound must be one value, but this is a tile of shape [4]
          a slice has one range for each axis
        this tensor has no axis 2
          axes count from 0, and it has 2
        [1, 1] is not an order of axes
          name each axis once, counting from 0
        this tensor has no axis 2
          axes count from 0, and it has 2
        this view of `x` has rank 1, but this tile has shape [1, 4]
          a tile needs one extent for each axis of the tensor; `reshape` adds or drops axes of extent 1
        a view has 1 to 8 axes, but this one has 0
          merge neighbouring axes, or keep one of extent 1
        shapes [4] and [6] do not match
          counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`
        shapes [4] and [6] do not match
          counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`
    "#]],
    );
}

#[tile_kernel]
fn scan_that_gathers(x: &mut Tensor<f32, 2>) {
    let tile = x.load([0, 0], [4, 6]);
    let sums = tile.scan_axis(1, 0.0, |a, b| a + x.gather([0, b as usize]));
    x.store([0, 0], sums);
}

#[test]
fn the_closure_of_a_scan_cannot_read_memory() {
    check(
        compile!(scan_that_gathers(&mut matrix()), target = Target::Sm80),
        expect![[r#"
        the closure of a scan or a reduction cannot hold a memory access
          do it before, and use the scalar or combine a tuple of tiles
    "#]],
    );
}
