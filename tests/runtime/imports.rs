//! Tensors over memory that is known only by its address.

use std::sync::Arc;

use tile_kernel::prelude::*;
use tile_kernel::{Error, raw};

use crate::{Outcome, assert_error, axpy, on_each_device, vector};

#[test]
fn imported_memory_is_kept_until_its_work_is_done() -> Outcome {
    on_each_device(|device| {
        let (owner, mut y) =
            (Arc::new(vector(device, &[1, 2, 3, 4, 5])?), vector(device, &[0; 3])?);
        let (last, alive) = (raw::address(&owner) + 16, Arc::downgrade(&owner));
        // SAFETY: these are three of the owner's elements.
        let x = unsafe { raw::import(device, last, [3], [-2], owner)? };
        Queue::new(device)?.scope(|| axpy(0, &x, &mut y))?;
        drop(x);
        assert!(alive.upgrade().is_none());
        device.synchronize()?;
        assert_eq!(y.to_vec()?, [5, 3, 1]);
        Ok(())
    })
}

#[test]
fn an_output_that_overlaps_another_argument_is_refused() -> Outcome {
    on_each_device(|device| {
        let mut whole = vector(device, &[1, 2, 3, 4])?;
        // SAFETY: `whole` outlives it, and all work is on one queue.
        let mut tail = unsafe { raw::import(device, raw::address(&whole) + 8, [2], [1], ())? };
        let words = "output `y` of `axpy_tiles` overlaps argument `x`";
        assert_error!(
            axpy(1, &whole.slice([1..=2]).unwrap(), &mut tail),
            Error::Overlap { .. },
            words
        );
        assert_error!(axpy(1, &tail, &mut whole.view_mut().flip(0)?), Error::Overlap { .. }, words);
        assert_error!(whole.slice_mut([1..=2])?.copy_from(&tail), Error::Copy { .. }, "overlap");
        axpy(1, &whole.slice([..2]).unwrap(), &mut tail)?;
        assert_eq!(whole.to_vec()?, [1, 2, 4, 6]);
        Ok(())
    })
}

#[test]
fn impossible_layouts_are_refused() {
    // SAFETY: each is refused, or has no elements.
    let import = |address, shape, strides| unsafe {
        raw::import::<i32, 2>(&Device::cpu(), address, shape, strides, ())
    };
    assert_error!(import(64, [2, 3], [2, 1]), Error::Convert { .. }, "overlaps itself");
    assert_error!(import(64, [2, 3], [0, 1]), Error::Convert { .. }, "overlaps itself");
    assert_error!(import(64, [3, 3], [isize::MIN, 1]), Error::TooLarge { .. }, "too large");
    for address in [0, 66, u64::MAX - 3] {
        assert_error!(import(address, [2, 3], [3, 1]), Error::Convert { .. }, "cannot be at");
    }
    assert_error!(import(8, [2, 3], [-3, 1]), Error::Convert { .. }, "cannot be at");
    assert!(import(0, [0, 3], [0, 0]).unwrap().to_vec().unwrap().is_empty());
}
