//! Views made inside a kernel, whatever their bounds and their tensor's strides.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::harness::Placement::{self, Dense};
use crate::harness::{Array, Guarded, Outcome, on_each_device};

#[tile_kernel]
fn segment_sums(x: &Tensor<f32, 1>, starts: &Tensor<usize, 1>, out: &mut Tensor<f32, 1>) {
    let i = block_id(0);
    let segment = x.slice([starts.gather([i])..starts.gather([i + 1])]);
    out.store([i], segment.load([0], [4]).sum());
}

#[test]
fn a_slice_pads_what_lies_past_its_end() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1.0, 2.0, 3.0, 4.0, 5.0], [5])?;
        let (starts, mut out) =
            (Tensor::from_slice(device, &[0, 3, 5], [3])?, Tensor::zeros(device, [2])?);
        launch!(segment_sums(&x, &starts, &mut out), grid = [2])?;
        assert_eq!(out.to_vec()?, [6.0, 9.0]);
        Ok(())
    })
}

/// Numbers the elements of `view` from 1000 in row-major order, one row at a time.
#[tile_fn]
fn number(view: &mut Tensor<f32, 2>) {
    for i in 0..view.dim(0) {
        let first = 1000 + i * view.dim(1);
        view.index_axis_mut(0, i).store([0], (first + arange(24)).cast::<f32>());
    }
}

#[tile_kernel]
fn number_slice(x: &mut Tensor<f32, 2>, start: usize, end: usize) {
    let part = x.slice_mut([1..=3, start..end]).flip_mut(0).permute_mut([1, 0]);
    for _ in 0..2 {
        number(part);
    }
    x.slice_mut([4.., ..]).scatter([0, start], 0.0);
}

#[test]
fn bounds_are_cut_to_the_tensor() -> Outcome {
    let values = Array::counting([5, 7]);
    on_each_device(|device| {
        for (start, end) in [
            (2, 5),
            (0, 99),
            (4, 2),
            (7, 9),
            (3, usize::MAX),
            (usize::MAX, usize::MAX),
            (1 << 63, 4),
        ] {
            let expected = Array::from_fn([5, 7], |[i, j]| match i {
                1..=3 if (start..end).contains(&j) => (1000 + 3 * (j - start) + 3 - i) as f64,
                4 if j == start => 0.0,
                _ => values[[i, j]],
            });
            for placement in [Dense, Placement::Reversed, Placement::Transposed] {
                let mut x = Guarded::in_place(device, &values, placement);
                launch!(number_slice(&mut x.view(), start, end), grid = [1])?;
                x.assert_equals(&expected, (start, end));
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn pick_line(x: &Tensor<(u8, f64), 3>, out: &mut Tensor<(u8, f64), 1>, j: usize, i: usize) {
    let line = x.index_axis(1, j).flip(1).index_axis(0, i);
    out.store([0], line.load_or([0], [6], (99, -1.0)));
}

#[test]
fn an_index_outside_the_tensor_gives_an_empty_view() -> Outcome {
    let values: Vec<_> = (0..30).map(|n| (n, f64::from(n))).collect();
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &values, [2, 3, 5])?;
        for (j, i) in [(0, 0), (2, 1), (3, 0), (0, 2), (usize::MAX, 1), (1, 1 << 62)] {
            let mut out = Tensor::zeros(device, [6])?;
            launch!(pick_line(&x, &mut out, j, i), grid = [1])?;
            let element = |k| {
                if j < 3 && i < 2 && k < 5 { values[i * 15 + j * 5 + 4 - k] } else { (99, -1.0) }
            };
            assert_eq!(out.to_vec()?, (0..6).map(element).collect::<Vec<_>>(), "{j}, {i}");
        }
        Ok(())
    })
}

#[tile_kernel]
fn read_reshaped(x: &Tensor<f32, 3>, out: &mut Tensor<f32, 1>, to: [usize; 3]) {
    let view = x.reshape([to[0], to[1], to[2]]);
    let at = arange(30);
    out.store([0], view.gather_or([at / to[2] / to[1], at / to[2] % to[1], at % to[2]], -1.0));
}

#[test]
fn a_reshape_is_the_hosts_or_else_is_refused() -> Outcome {
    let shapes = [
        [2, 3, 4],
        [1, 24, 1],
        [6, 1, 4],
        [4, 6, 1],
        [2, 2, 6],
        [1, 2, 12],
        [3, 2, 4],
        [5, 5, 1],
        [(1 << 61) + 3, 8, 1],
    ];
    on_each_device(|device| {
        for (from, placement) in
            shapes[..4].iter().flat_map(|&from| Placement::ALL.map(|it| (from, it)))
        {
            let mut x = Guarded::input(device, &Array::counting(from), placement);
            for to in shapes {
                let possible = x.view().reshape(to).is_ok();
                let mut out = Guarded::output(device, [30], Dense);
                match launch!(read_reshaped(&x.view(), &mut out.view(), to), grid = [1]) {
                    Err(Error::View(_)) if !possible => continue,
                    outcome => outcome?,
                }
                assert!(possible, "{from:?} {placement:?} is reshaped to {to:?}");
                let expected = |[at]: [usize; 1]| if at < 24 { at as f64 + 1.0 } else { -1.0 };
                out.assert_equals(&Array::from_fn([30], expected), (from, placement, to));
            }
        }
        Ok(())
    })
}

#[tile_kernel]
fn number_as_rows(x: &mut Tensor<f32, 1>, columns: usize) {
    let rows = x.dim(0) / columns;
    number(x.reshape_mut([rows, columns]).permute_mut([1, 0]));
}

#[test]
fn a_reshaped_view_can_be_written() -> Outcome {
    on_each_device(|device| {
        let mut x = Guarded::in_place(device, &Array::counting([6]), Placement::Spread);
        let words = launch!(number_as_rows(&mut x.view(), 4), grid = [1]).unwrap_err().to_string();
        assert!(words.contains("cannot reshape a view of 6 elements to 4"), "{words}");
        x.assert_equals(&Array::counting([6]), "4 does not divide 6");
        launch!(number_as_rows(&mut x.view(), 3), grid = [1])?;
        assert_eq!(x.read(()), [1000.0, 1002.0, 1004.0, 1001.0, 1003.0, 1005.0]);
        Ok(())
    })
}

/// Each block counts the pairs in its four elements, if the length is even or that is `forced`.
#[tile_kernel]
fn count_pairs(x: &Tensor<f32, 1>, out: &mut Tensor<usize, 1>, forced: bool) {
    let i = block_id(0);
    if forced || x.dim(0) % 2 == 0 {
        let own = x.slice([4 * i..4 * i + 4]);
        out.store([i], own.reshape([own.dim(0).div_ceil(2), 2]).dim(0));
    }
}

#[test]
fn a_reshape_that_only_a_later_block_cannot_make_is_empty_unless_checked() -> Outcome {
    on_each_device(|device| {
        let mut out = Tensor::from_slice(device, &[9; 2], [2])?;
        let (short, long) = (Tensor::zeros(device, [3])?, Tensor::zeros(device, [7])?);
        launch!(count_pairs(&short, &mut out, false), grid = [2])?;
        let first = launch!(count_pairs(&short, &mut out, true), grid = [2]);
        assert!(matches!(first, Err(Error::View(_))), "{first:?}");

        let checked = launch!(count_pairs(&long, &mut out, true), grid = [2], check = true);
        let words = checked.unwrap_err().to_string();
        assert!(
            words.contains("block [1, 0, 0] cannot reshape a view of 3 elements to 4"),
            "{words}"
        );
        launch!(count_pairs(&long, &mut out, true), grid = [2], check = false)?;
        assert_eq!(out.to_vec()?, [2, 0]);
        Ok(())
    })
}

#[tile_fn]
fn mark(y: &mut Tensor<usize, 1>, at: usize, value: usize) {
    y.store([at], value);
}

#[tile_kernel]
fn extents(x: &Tensor<f32, 2>, y: &mut Tensor<usize, 1>) {
    let [rows, columns] = x.slice([1.., ..]).shape();
    mark(y, y.dim(0) - 2, rows);
    mark(y, y.dim(0) - 1, columns);
}

#[test]
fn a_view_has_a_shape_and_can_be_read_while_it_is_lent() -> Outcome {
    on_each_device(|device| {
        let (x, mut y) = (Tensor::zeros(device, [4, 7])?, Tensor::zeros(device, [2])?);
        launch!(extents(&x, &mut y), grid = [1])?;
        assert_eq!(y.to_vec()?, [3, 7]);
        Ok(())
    })
}
