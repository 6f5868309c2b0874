//! Gathers, scatters, tiles at any element offset, and tables.

use tile_kernel::prelude::*;

use crate::harness::Placement::{self, Dense};
use crate::harness::{Array, Guarded, Outcome, on_each_device};

const ROWS: [usize; 6] = [4, 0, 5, usize::MAX, 2, 1 << 63];
const COLUMNS: [usize; 5] = [6, 7, 1, (1 << 32) + 1, 3];

#[tile_kernel]
fn gather_grid(x: &Tensor<f32, 2>, at: &Tensor<usize, 1>, out: &mut Tensor<f32, 3>) {
    let (i, j) = (at.load([0], [6]).reshape([6, 1]), table(COLUMNS));
    let masked = x.gather_where(j != 1, [i, j], -2.0);
    out.store([0, 0, 0], stack(0, [x.gather([i, j]), x.gather_or([i, j], -1.0), masked]));
}

#[test]
fn indices_broadcast_and_those_outside_give_the_fill() -> Outcome {
    let values = Array::counting([5, 7]);
    let expected = Array::from_fn([3, 6, 5], |[kind, i, j]| {
        let inside = ROWS[i] < 5 && COLUMNS[j] < 7 && (kind, COLUMNS[j]) != (2, 1);
        if inside { values[[ROWS[i], COLUMNS[j]]] } else { 0.0 - kind as f64 }
    });
    on_each_device(|device| {
        for placement in Placement::ALL {
            let (mut x, at) = (
                Guarded::input(device, &values, placement),
                Tensor::from_slice(device, &ROWS, [6])?,
            );
            let mut out = Guarded::output(device, expected.shape, Dense);
            launch!(gather_grid(&x.view(), &at, &mut out.view()), grid = [1])?;
            out.assert_equals(&expected, placement);
        }
        Ok(())
    })
}

#[tile_kernel]
fn scatter_grid(at: &Tensor<usize, 1>, x: &mut Tensor<f16, 2>) {
    // The last two rows are padding, and hold the index 0.
    let (i, j) = (at.load([0], [8]).reshape([8, 1]), table(COLUMNS));
    x.scatter([i, j], (100 + arange(40).reshape([8, 5])).cast::<f16>());
    x.scatter_where(i == 2, [i, 0], 0.5);
}

#[test]
fn a_scatter_skips_padding_masked_lanes_and_indices_outside() -> Outcome {
    let values = Array::counting([5, 7]);
    let expected = Array::from_fn([5, 7], |[i, j]| {
        match (
            ROWS.iter().position(|&row| row == i),
            COLUMNS.iter().position(|&column| column == j),
        ) {
            (Some(row), Some(column)) => (100 + 5 * row + column) as f64,
            _ if [i, j] == [2, 0] => 0.5,
            _ => values[[i, j]],
        }
    });
    on_each_device(|device| {
        for placement in Placement::ALL {
            let mut x = Guarded::in_place(device, &values, placement);
            launch!(
                scatter_grid(&Tensor::from_slice(device, &ROWS, [6])?, &mut x.view()),
                grid = [1]
            )?;
            x.assert_equals(&expected, placement);
        }
        Ok(())
    })
}

#[tile_kernel]
fn move_block(
    x: &Tensor<f32, 2>,
    window: &mut Tensor<f32, 2>,
    y: &mut Tensor<f32, 2>,
    at: [isize; 2],
) {
    let (i, j) = (at[0] as usize, at[1] as usize);
    window.store([0, 0], x.load_at([i, j], [3, 12], -1.0));
    y.store_at([i, j], x.load([0, 0], [7, 12]));
}

#[test]
fn a_tile_at_any_offset_is_clipped_lane_by_lane() -> Outcome {
    let values = Array::counting([5, 16]);
    let get = |index: [isize; 2], shape: [isize; 2]| {
        (0..2)
            .all(|axis| (0..shape[axis]).contains(&index[axis]))
            .then(|| values[index.map(|at| at as usize)])
    };
    on_each_device(|device| {
        for at in
            [[0, 0], [-1, -1], [3, 9], [-2, 4], [1, -8], [5, 0], [0, -12], [isize::MIN, isize::MAX]]
        {
            for placement in [Dense, Placement::Reversed] {
                let mut x = Guarded::input(device, &values, placement);
                let mut window = Guarded::output(device, [3, 12], Dense);
                let mut y = Guarded::in_place(device, &Array::from_fn([9, 16], |_| 0.0), placement);
                launch!(move_block(&x.view(), &mut window.view(), &mut y.view(), at), grid = [1])?;
                let moved = |index: [usize; 2], by: [isize; 2]| {
                    [0, 1].map(|axis| by[axis].wrapping_add_unsigned(index[axis]))
                };
                window.assert_equals(
                    &Array::from_fn([3, 12], |index| {
                        get(moved(index, at), [5, 16]).unwrap_or(-1.0)
                    }),
                    at,
                );
                let back = at.map(isize::wrapping_neg);
                y.assert_equals(
                    &Array::from_fn([9, 16], |index| {
                        get(moved(index, back), [5, 12]).unwrap_or(0.0)
                    }),
                    at,
                );
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn total_of_chosen(x: &Tensor<i32, 1>, at: &Tensor<usize, 1>, out: &mut Tensor<i32, 1>) {
    let at = at.load([0], [8]);
    out.store([0], x.gather_or([at], 100).sum());
    out.store([1], x.gather([1]));
    out.store([2], at.map(|at| if at < 2 { x.gather([at + 1]) } else { 0 }).sum());
}

#[test]
fn a_gather_has_the_padding_of_its_indices() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1, 20, 3], [3])?;
        let (at, mut out) =
            (Tensor::from_slice(device, &[2, 9, 1], [3])?, Tensor::zeros(device, [3])?);
        launch!(total_of_chosen(&x, &at, &mut out), grid = [1])?;
        assert_eq!(out.to_vec()?, [123, 20, 3]);
        Ok(())
    })
}

#[tile_kernel]
fn copy_by_index(x: &Tensor<f32, 1>, y: &mut Tensor<f32, 1>) {
    let at = block_id(0) * 1024 + arange(1024);
    y.scatter([at], x.gather([at]) + x.load_at([block_id(0) * 1024 + 4], [1024], 0.0));
}

#[test]
fn neighbouring_indices_move_as_vectors() -> Outcome {
    let (x, mut y) =
        (Tensor::zeros(&Device::cpu(), [4096])?, Tensor::zeros(&Device::cpu(), [4096])?);
    let code = compile!(copy_by_index(&x, &mut y), target = Target::Sm80)?;
    let accesses =
        code.text().lines().filter(|line| line.contains("ld.global") || line.contains("st.global"));
    let narrow = accesses.clone().find(|line| !line.contains(".v4."));
    assert_eq!((accesses.count() > 0, narrow), (true, None));
    Ok(())
}

const NAMES: [(u8, f64); 3] = [(7, 0.5), (8, -1.5), (9, 1e300)];

#[tile_kernel]
fn look_up(codes: &Tensor<u8, 2>, out: &mut Tensor<(u8, f64), 2>) {
    out.store([0, 0], table(NAMES).take(codes.load([0, 0], [3, 3]).cast::<usize>()));
}

#[test]
fn a_table_gives_zero_past_its_end() -> Outcome {
    on_each_device(|device| {
        let (codes, mut out) =
            (Tensor::from_slice(device, &[2, 0, 3, 1], [2, 2])?, Tensor::zeros(device, [2, 2])?);
        launch!(look_up(&codes, &mut out), grid = [1])?;
        assert_eq!(out.to_vec()?, [NAMES[2], NAMES[0], (0, 0.0), NAMES[1]]);
        Ok(())
    })
}
