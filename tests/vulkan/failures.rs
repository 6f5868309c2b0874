//! What is missing, lost or used up is an error that names the cause.

use std::fs;
use std::path::Path;

use tile_kernel::prelude::*;
use tile_kernel::{Error, Pinned, raw};

use crate::{Outcome, assert_says, is_child, on_lavapipe, on_vulkan, run_child};

fn assert_no_vulkan(words: &str) -> Outcome {
    let error = assert_says(Device::from_name("vulkan"), words);
    assert!(matches!(error, Error::DeviceUnavailable { .. }), "{error}");
    assert_ne!(Device::best()?.target(), Some(Target::SpirV));
    assert_says(Device::all().pop().unwrap(), words);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_loader() -> Outcome {
    if is_child() {
        return assert_no_vulkan("no Vulkan loader was found");
    }
    // A file of that name which is no library hides the system's.
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libvulkan.so.1"), "").unwrap();
    run_child(&[("LD_LIBRARY_PATH", folder.path())])
}

#[test]
fn a_loader_with_no_driver() -> Outcome {
    if is_child() {
        return assert_no_vulkan("the Vulkan loader found no driver");
    }
    let folder = tempfile::tempdir().unwrap();
    let none = folder.path().join("none.json");
    on_vulkan(|_| run_child(&[("VK_ICD_FILENAMES", &none), ("VK_DRIVER_FILES", &none)]))
}

#[test]
fn a_software_driver_is_opened_only_by_name() -> Outcome {
    on_lavapipe(|device| {
        if !is_child() {
            return run_child(&[]);
        }
        assert_ne!(&Device::best()?, device);
        assert!(device.is_simulated() && Device::from_name("vulkan:0")? == *device);
        assert!(Device::all().iter().flatten().any(|listed| listed == device));
        assert_says(Device::vulkan(99), "the number of Vulkan devices is");
        Ok(())
    })
}

#[tile_kernel]
fn spin(x: &mut Tensor<u32, 1>, turns: u32) {
    let mut value = x.load([0], [64]);
    for _ in 0..turns {
        value = value * value + 1;
    }
    x.store([0], value);
}

/// Mesa gives up a device whose work outlasts `MESA_VK_MAX_TIMEOUT` milliseconds.
#[test]
fn a_lost_device() -> Outcome {
    on_lavapipe(|device| {
        if !is_child() {
            let (limit, none) = (Path::new("3000"), Path::new(""));
            return run_child(&[("MESA_VK_MAX_TIMEOUT", limit), ("VK_INSTANCE_LAYERS", none)]);
        }
        let mut x = Tensor::zeros(device, [64])?;
        launch!(spin(&mut x, u32::MAX), grid = [1])?;
        let later = || Tensor::<u8, 1>::zeros(device, [1]).map(drop);
        for result in [device.synchronize(), x.to_vec().map(drop), later(), device.trim()] {
            let error = assert_says(result, "VK_ERROR_DEVICE_LOST: the device was lost");
            assert!(matches!(error, Error::Fault { .. }), "{error}");
        }
        Ok(())
    })
}

#[test]
fn a_process_may_end_with_work_queued() -> Outcome {
    on_lavapipe(|device| {
        if !is_child() {
            return run_child(&[("MESA_SHADER_CACHE_DISABLE", Path::new("true"))]);
        }
        let mut x = Tensor::zeros(device, [64])?;
        (0..300).try_for_each(|_| launch!(spin(&mut x, 1 << 12), grid = [1]))
    })
}

#[test]
fn more_memory_than_the_device_has() -> Outcome {
    on_vulkan(|device| {
        let error =
            assert_says(Tensor::<u8, 1>::zeros(device, [1 << 50]), "out of memory on vulkan:0");
        assert!(matches!(error, Error::OutOfMemory { bytes, .. } if bytes == 1 << 50));
        assert_says(Pinned::<u8>::zeros(device, 1 << 50), "out of memory on vulkan:0");
        assert_eq!(Tensor::from_slice(device, &[1, 2, 3], [3])?.to_vec()?, [1, 2, 3]);
        Ok(())
    })
}

#[test]
fn what_only_cuda_has_is_refused() -> Outcome {
    on_vulkan(|device| {
        assert_says(raw::Function::load(device, "", "entry", 0), "runs only SPIR-V");
        // SAFETY: the address is never used, since it is in none of the device's buffers.
        let foreign = unsafe { raw::import::<u32, 1>(device, 256, [4], [1], ())? };
        assert_says(foreign.to_vec(), "not in one of this device's buffers");
        Ok(())
    })
}
