//! Loads and stores, at every rank and on either side of a tile's edge.

use tile_kernel::prelude::*;

use crate::harness::Placement::{self, Dense, Pitched};
use crate::harness::{Array, Guarded, Outcome, covering, on_each_device, sizes_around};

#[tile_kernel]
fn copy_vector(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, #[constant] tile: usize) {
    y.store([block_id(0)], x.load([block_id(0)], [tile]));
}

#[tile_kernel]
pub fn copy_matrix<T: Element>(
    x: &Tensor<T, 2>,
    y: &mut Tensor<T, 2>,
    #[constant] tile: [usize; 2],
) {
    let (i, j) = (block_id(0), block_id(1));
    y.store([i, j], x.load([i, j], tile));
}

#[test]
fn a_vector_is_copied_at_every_size() -> Outcome {
    on_each_device(|device| {
        for tile in [1, 3, 32, 96, 176, 1024] {
            for n in sizes_around(tile) {
                let values = Array::counting([n]);
                let mut x = Guarded::input(device, &values, Dense);
                let mut y = Guarded::output(device, [n], Dense);
                launch!(copy_vector(&x.view(), &mut y.view(), tile), grid = [n.div_ceil(tile)])?;
                y.assert_equals(&values, tile);
            }
        }
        Ok(())
    })
}

#[test]
fn a_matrix_is_copied_at_every_size() -> Outcome {
    on_each_device(|device| {
        for (tile, placement) in [([8, 32], Dense), ([8, 32], Pitched), ([5, 12], Dense)] {
            for rows in sizes_around(tile[0]) {
                for shape in sizes_around(tile[1]).map(|cols| [rows, cols]) {
                    let values = Array::counting(shape);
                    let mut x = Guarded::<f32, 2>::input(device, &values, placement);
                    let mut y = Guarded::output(device, shape, placement);
                    let grid = covering(shape, tile);
                    launch!(copy_matrix(&x.view(), &mut y.view(), tile), grid = grid)?;
                    y.assert_equals(&values, tile);
                }
            }
        }
        Ok(())
    })
}

#[test]
fn loads_outside_give_zero_and_stores_outside_are_dropped() -> Outcome {
    on_each_device(|device| {
        let values = Array::counting([5, 9]);
        for shape in [[7, 20], [3, 4]] {
            let mut x = Guarded::<f32, 2>::input(device, &values, Dense);
            let mut y = Guarded::output(device, shape, Dense);
            launch!(copy_matrix(&x.view(), &mut y.view(), [4, 8]), grid = [4, 5])?;
            let inside = |[i, j]: [usize; 2]| if i < 5 && j < 9 { values[[i, j]] } else { 0.0 };
            y.assert_equals(&Array::from_fn(shape, inside), ());
        }
        Ok(())
    })
}

#[tile_kernel]
fn move_tile(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>, from: usize, to: usize) {
    y.store([to], x.load_or([from], [4], -1.0));
}

#[test]
fn a_huge_index_is_out_of_bounds_and_does_not_wrap() -> Outcome {
    on_each_device(|device| {
        let mut x = Guarded::input(device, &Array::counting([6]), Dense);
        let mut moved = |from, to, expected: [f64; 4]| {
            let mut y = Guarded::in_place(device, &Array::new([4], [9.0; 4]), Dense);
            launch!(move_tile(&x.view(), &mut y.view(), from, to), grid = [1])
                .map(|()| y.assert_equals(&Array::new([4], expected), (from, to)))
        };
        moved(1, 0, [5.0, 6.0, -1.0, -1.0])?;
        for index in [2, 1 << 29, 1 << 30, 1 << 32, 1 << 61, 1 << 62, 1 << 63, usize::MAX] {
            moved(index, 0, [-1.0; 4])?;
            moved(0, index, [9.0; 4])?;
        }
        Ok(())
    })
}

/// A test that doubles a tensor of one rank, with a block for each tile along the first axis.
macro_rules! ranks {
    ($($test:ident: $rank:literal, $shape:expr, $tile:expr, [$($index:expr),*];)*) => {$(
        #[test]
        fn $test() -> Outcome {
            #[tile_kernel]
            fn double(
                x: &Tensor<i32, $rank>,
                y: &mut Tensor<i32, $rank>,
                #[constant] tile: [usize; $rank],
            ) {
                y.store([$($index),*], x.load([$($index),*], tile) * 2);
            }

            on_each_device(|device| {
                let values = Array::counting($shape);
                for placement in Placement::ALL {
                    let mut x = Guarded::input(device, &values, placement);
                    let mut y = Guarded::output(device, $shape, placement);
                    let blocks = covering($shape, $tile).iter().product::<usize>();
                    launch!(double(&x.view(), &mut y.view(), $tile), grid = [blocks])?;
                    y.assert_equals(&values.map(|value| 2.0 * value), ());
                }
                Ok(())
            })
        }
    )*};
}

ranks! {
    rank_0: 0, [], [], [];
    rank_1: 1, [21], [8], [block_id(0)];
    rank_2: 2, [9, 7], [4, 8], [block_id(0), 0];
    rank_3: 3, [5, 3, 7], [2, 4, 8], [block_id(0), 0, 0];
    rank_4: 4, [3, 2, 3, 5], [2, 3, 4, 6], [block_id(0), 0, 0, 0];
    rank_5: 5, [3, 2, 1, 3, 4], [2, 2, 2, 3, 4], [block_id(0), 0, 0, 0, 0];
}
