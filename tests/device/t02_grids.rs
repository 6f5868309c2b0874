//! Every block of a grid runs exactly once, whatever the grid's shape and the order of blocks.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device};

/// Adds a number that tells the grid's shape to this block's own cell.
#[tile_kernel]
fn visit(cells: &mut Tensor<u32, 3>) {
    let (i, j, k) = (block_id(0), block_id(1), block_id(2));
    let mark = num_blocks(0) + 20 * num_blocks(1) + 200 * num_blocks(2);
    let before = cells.load([i, j, k], [1, 1, 1]);
    cells.store([i, j, k], before + mark.cast::<u32>());
}

/// There are `spare` more cells than blocks along each axis, to catch a block outside the grid.
fn check_visits(
    device: &Device,
    grid: [usize; 3],
    spare: usize,
    launch: impl FnOnce(&mut tile_kernel::ViewMut<'_, u32, 3>) -> Outcome,
) -> Outcome {
    let shape = grid.map(|extent| extent + spare);
    let mut cells = Guarded::in_place(device, &Array::from_fn(shape, |_| 0.0), Dense);
    launch(&mut cells.view())?;
    let mark = (grid[0] + 20 * grid[1] + 200 * grid[2]) as f64;
    let visited = |at: [usize; 3]| (0..3).all(|axis| at[axis] < grid[axis]);
    cells.assert_equals(&Array::from_fn(shape, |at| if visited(at) { mark } else { 0.0 }), grid);
    Ok(())
}

#[test]
fn grids_of_one_two_and_three_axes() -> Outcome {
    on_each_device(|device| {
        check_visits(device, [1, 1, 1], 1, |cells| launch!(visit(cells), grid = [1]))?;
        check_visits(device, [13, 1, 1], 1, |cells| launch!(visit(cells), grid = [13]))?;
        check_visits(device, [7, 5, 1], 1, |cells| launch!(visit(cells), grid = [7, 5]))?;
        check_visits(device, [3, 5, 7], 1, |cells| launch!(visit(cells), grid = [3, 5, 7]))
    })
}

#[test]
fn groups_only_reorder_blocks() -> Outcome {
    on_each_device(|device| {
        for schedule in [1, 2, 3, 8, 1024].map(|group| Schedule::default().with_group(group)) {
            for grid in [[11, 1, 1], [1, 5, 1], [1, 1, 3], [11, 7, 1], [16, 3, 1], [7, 3, 5]] {
                check_visits(device, grid, 1, |cells| {
                    launch!(visit(cells), grid = grid, schedule = schedule)
                })?;
            }
        }
        Ok(())
    })
}

#[test]
fn an_empty_grid_does_nothing() -> Outcome {
    on_each_device(|device| {
        [[0, 1, 1], [3, 0, 1], [3, 2, 0], [0, 0, 0]].into_iter().try_for_each(|grid| {
            check_visits(device, grid, 1, |cells| launch!(visit(cells), grid = grid))
        })
    })
}

#[test]
fn the_later_axes_go_past_the_hardware_limit_of_65535() -> Outcome {
    on_each_device(|device| {
        [[1, 65_537, 1], [1, 1, 65_537]].into_iter().try_for_each(|grid| {
            check_visits(device, grid, 0, |cells| launch!(visit(cells), grid = grid))
        })
    })
}
