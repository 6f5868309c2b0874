//! A kernel sees the same elements through any view, and touches no others.

use tile_kernel::prelude::*;

use crate::harness::Placement::{self, Dense, Offset, Pitched};
use crate::harness::{Array, Guarded, Outcome, Value, covering, on_each_device};
use crate::t01_access::copy_matrix;

fn copy<T: Value>(device: &Device, shape: [usize; 2], from: Placement, to: Placement) -> Outcome {
    let values = Array::integers(shape, 100, 1);
    let mut x = Guarded::<T, 2>::input(device, &values, from);
    let mut y = Guarded::output(device, shape, to);
    launch!(copy_matrix(&x.view(), &mut y.view(), [16, 32]), grid = covering(shape, [16, 32]))?;
    y.assert_equals(&values, from);
    Ok(())
}

#[test]
fn any_view_is_copied_to_any_other() -> Outcome {
    on_each_device(|device| {
        for from in Placement::ALL {
            for to in Placement::ALL {
                copy::<f32>(device, [32, 64], from, to)?;
                copy::<i16>(device, [17, 35], from, to)?;
            }
        }
        Ok(())
    })
}

#[test]
fn views_of_the_narrowest_and_widest_elements() -> Outcome {
    on_each_device(|device| {
        for placement in Placement::ALL {
            for shape in [[16, 32], [17, 35], [1, 35], [17, 1], [0, 3]] {
                copy::<i8>(device, shape, placement, Pitched)?;
                copy::<f64>(device, shape, Pitched, placement)?;
            }
        }
        Ok(())
    })
}

#[test]
fn code_for_an_aligned_view_is_not_reused_for_a_misaligned_one() -> Outcome {
    on_each_device(|device| {
        [Dense, Offset, Dense]
            .into_iter()
            .try_for_each(|placement| copy::<u32>(device, [16, 32], placement, placement))
    })
}

#[test]
fn views_compose() -> Outcome {
    on_each_device(|device| {
        let flat = Tensor::from_slice(device, &(0..26).collect::<Vec<i32>>(), [26])?;
        let x =
            flat.slice([2..])?.reshape([4, 6])?.slice([1..4, 2..4])?.flip(0)?.permute([1, 0])?;
        let mut y = Guarded::output(device, [6], Dense);
        launch!(copy_matrix(&x, &mut y.view().reshape([2, 3])?.flip(1)?, [2, 2]), grid = [1, 2])?;
        assert_eq!(y.read(()), [10, 16, 22, 11, 17, 23]);
        Ok(())
    })
}

#[test]
fn more_kinds_of_view_than_there_are_variants() -> Outcome {
    on_each_device(|device| {
        for shape in [[16, 32], [15, 32], [16, 24], [3, 7]] {
            for from in Placement::ALL {
                copy::<u8>(device, shape, from, Dense)?;
                copy::<u8>(device, shape, from, from)?;
            }
        }
        Ok(())
    })
}
