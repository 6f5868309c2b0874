//! A launch that cannot work gives a typed error that names the cause, and changes no tensor.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Mistake, ViewMut};

use crate::examples::matmul;
use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device};
use crate::t01_access::copy_matrix;

/// The error of `launch`, once its output is known to be as it was and the device to work still.
fn refusal(
    device: &Device,
    launch: impl FnOnce(&Tensor<f16, 2>, &mut ViewMut<'_, f16, 2>) -> Outcome,
) -> Result<Error, Error> {
    let (before, values) = (Array::counting([16, 16]), Array::integers([16, 16], 9, 1));
    let mut x = Guarded::input(device, &values, Dense);
    let mut y = Guarded::in_place(device, &before, Dense);
    let error = launch(&x.view(), &mut y.view()).expect_err("the launch should be refused");
    y.assert_equals(&before, &error);
    launch!(copy_matrix(&x.view(), &mut y.view(), [16, 16]), grid = [1, 1])?;
    y.assert_equals(&values, &error);
    Ok(error)
}

/// Asserts that `error` is one mistake of this `kind`, whose report has all of `words`.
#[track_caller]
fn assert_mistake(error: &Error, kind: Mistake, words: &[&str]) {
    let Error::Compile(mistakes) = error else { panic!("not a mistake in a kernel: {error}") };
    let kinds: Vec<_> = mistakes.items().iter().map(|mistake| mistake.kind).collect();
    assert_eq!(kinds, [kind], "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

#[tile_kernel]
fn multiply_unequal(x: &Tensor<f16, 2>, y: &mut Tensor<f16, 2>) {
    y.store([0, 0], zeros::<f16>([16, 16]));
    let product = mma(x.load([0, 0], [16, 8]), x.load([0, 0], [4, 16]), 0.0);
    y.store([0, 0], (product + product.sum_axis(1)).cast::<f16>());
}

#[tile_kernel]
fn add_unequal(x: &Tensor<f16, 2>, y: &mut Tensor<f16, 2>) {
    y.store([0, 0], x.load([0, 0], [4, 8]) + x.load([0, 0], [4, 6]));
}

#[test]
fn wrong_shapes() -> Outcome {
    on_each_device(|device| {
        // An empty grid hides no mistake.
        for grid in [[1], [0]] {
            let error = refusal(device, |x, y| launch!(multiply_unequal(x, y), grid = grid))?;
            let words = ["[16, 8]", "[4, 16]", "t15_errors.rs", "let product = mma("];
            assert_mistake(&error, Mistake::Shape, &words);
        }
        let error = refusal(device, |x, y| launch!(add_unequal(x, y), grid = [1]))?;
        assert_mistake(&error, Mistake::Shape, &["[4, 8]", "[4, 6]"]);
        let error = refusal(device, |x, y| launch!(copy_matrix(x, y, [4, 0]), grid = [1]))?;
        assert_mistake(&error, Mistake::Shape, &["[4, 0]"]);
        Ok(())
    })
}

#[tile_kernel]
fn store_a_vector(x: &Tensor<f16, 2>, y: &mut Tensor<f16, 2>) {
    y.store([0, 0], x.load([0, 0], [4, 4]).reshape([16]));
}

#[tile_kernel]
fn sum_a_third_axis(x: &Tensor<f16, 2>, y: &mut Tensor<f16, 2>) {
    y.store([0, 0], x.load([0, 0], [4, 4]).sum_axis(2));
}

#[test]
fn wrong_ranks() -> Outcome {
    on_each_device(|device| {
        let error = refusal(device, |x, y| launch!(store_a_vector(x, y), grid = [1]))?;
        assert_mistake(&error, Mistake::Rank, &["`y` has rank 2", "[16]"]);
        let error = refusal(device, |x, y| launch!(sum_a_third_axis(x, y), grid = [1]))?;
        assert_mistake(&error, Mistake::Rank, &["no axis 2"]);
        Ok(())
    })
}

#[test]
fn tensors_on_different_devices() -> Outcome {
    on_each_device(|device| {
        let other = Device::simulated(Target::Sm80, 0)?;
        let elsewhere = Tensor::zeros(&other, [16, 16])?;
        let error = refusal(device, |x, y| {
            launch!(matmul::<f16, 16, 16, 16>(x, &elsewhere, y), grid = [1, 1])
        })?;
        let Error::WrongDevice { kernel, argument, found, expected } = &error else {
            panic!("another error: {error}");
        };
        assert_eq!(
            [kernel, argument, found, expected],
            ["matmul", "b", other.name(), device.name()]
        );
        Ok(())
    })
}

/// The error of a launch, which only a GPU refuses, or else of compiling it for one.
fn refusal_by_a_gpu<const BK: usize>(device: &Device, schedule: Schedule) -> Result<Error, Error> {
    refusal(device, |x, y| match device.target() {
        Some(_) => {
            launch!(matmul::<f16, 128, 128, BK>(x, x, y), grid = [1, 1], schedule = schedule)
        }
        None => compile!(
            matmul::<f16, 128, 128, BK>(x, x, y),
            target = Target::Sm80,
            schedule = schedule
        )
        .map(drop),
    })
}

#[test]
fn tiles_too_large_for_shared_memory() -> Outcome {
    on_each_device(|device| {
        let target = device.target().unwrap_or(Target::Sm80);
        let bytes = device.vulkan_profile().map_or(target.shared_memory(), |it| it.shared_bytes);
        let limit = format!("{target} has {} KiB", bytes / 1024);
        // Vulkan gives up stages, and with few threads would find a deeper product too long first.
        if target == Target::SpirV {
            let error = refusal_by_a_gpu::<256>(device, Schedule::default())?;
            assert_mistake(&error, Mistake::SharedMemory, &["128 KiB", &limit, "a.load("]);
            return Ok(());
        }
        let error = refusal_by_a_gpu::<512>(device, Schedule::default())?;
        assert_mistake(&error, Mistake::SharedMemory, &["256 KiB", &limit, "a.load("]);
        let error = refusal_by_a_gpu::<64>(device, Schedule::default().with_stages(8))?;
        assert_mistake(&error, Mistake::SharedMemory, &["256 KiB", &limit, "8 stages"]);
        Ok(())
    })
}

#[test]
fn bad_schedules() -> Outcome {
    let default = Schedule::default();
    let cases = [
        (default.with_warps(0), "`warps` = 0"),
        (default.with_warps(3), "`warps` = 3"),
        (default.with_warps(64), "`warps` = 64"),
        (default.with_stages(0), "`stages` = 0"),
        (default.with_stages(9), "`stages` = 9"),
        (default.with_group(0), "`group` = 0"),
    ];
    on_each_device(|device| {
        for (schedule, words) in cases {
            assert_mistake(&refusal_by_a_gpu::<64>(device, schedule)?, Mistake::Limit, &[words]);
        }
        Ok(())
    })
}

#[test]
fn tiles_and_grids_past_their_limits() -> Outcome {
    on_each_device(|device| {
        let error = refusal(device, |x, y| launch!(copy_matrix(x, y, [1 << 40; 2]), grid = [1]))?;
        assert_mistake(&error, Mistake::Limit, &["1099511627776"]);
        let error =
            refusal(device, |x, y| launch!(copy_matrix(x, y, [4, 4]), grid = [1 << 32; 2]))?;
        assert!(matches!(error, Error::GridTooLarge { .. }), "{error}");
        Ok(())
    })
}

#[test]
fn failed_allocations() -> Outcome {
    on_each_device(|device| {
        let error = refusal(device, |_, _| Tensor::<f32, 1>::zeros(device, [1 << 58]).map(drop))?;
        let Error::OutOfMemory { device: name, bytes } = &error else { panic!("{error}") };
        assert_eq!((name.as_str(), *bytes), (device.name(), 1 << 60));
        let error =
            refusal(device, |_, _| Tensor::<f32, 2>::zeros(device, [1 << 40; 2]).map(drop))?;
        assert!(matches!(error, Error::TooLarge { element_size: 4, .. }), "{error}");
        Ok(())
    })
}
