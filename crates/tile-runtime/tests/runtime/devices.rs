//! Naming devices, and the raw operations on them.

use std::time::Duration;

use tile_runtime::{Device, Error, Tensor, View, ViewMut, raw};

use crate::{assert_error, devices};

const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Device, Error, Tensor<f32, 2>, View<'_, f32, 2>, ViewMut<'_, f32, 2>)>();
};

#[test]
fn a_name_is_a_device_or_an_error() {
    assert_eq!("cpu".parse::<Device>().unwrap(), Device::cpu());
    for name in ["", "gpu", "CPU", "cpu:0", "cuda:", "cuda:-1", "cuda:0:0", "sim", "sim:sm_70"] {
        assert_error!(Device::from_name(name), Error::UnknownDevice { .. }, &format!("{name:?}"));
    }
    assert_error!(Device::from_name("vulkan:99"), Error::DeviceUnavailable { .. }, "Vulkan");
    assert!(Device::cuda(usize::MAX).is_err());
}

#[cfg(not(feature = "sim"))]
#[test]
fn the_simulator_names_its_feature() {
    assert_error!(Device::from_name("sim:sm_80"), Error::DeviceUnavailable { .. }, "feature `sim`");
}

#[test]
fn a_copy_needs_contiguous_tensors_of_one_shape() {
    for device in devices() {
        let from = Tensor::from_slice(&device, &[1, 2, 3, 4], [2, 2]).unwrap();
        let mut to = Tensor::<i32, 2>::zeros(&device, [4, 2]).unwrap();
        assert_error!(raw::copy(&from, &mut to), Error::Copy { .. }, "same shape");
        let mut middle = to.slice_mut([1..3, 0..2]).unwrap();
        assert_error!(
            raw::copy(&from.flip(0).unwrap(), &mut middle),
            Error::Copy { .. },
            "contiguous"
        );
        raw::copy(&from, &mut middle).unwrap();
        assert_eq!(to.to_vec().unwrap(), [0, 0, 1, 2, 3, 4, 0, 0]);
    }
}

#[test]
fn timing_covers_the_work_and_passes_on_its_error() {
    for device in devices() {
        let pause = Duration::from_millis(2);
        let time = device.time(|| {
            std::thread::sleep(pause);
            Ok(())
        });
        assert!(time.unwrap() >= pause);
        let failed = device.time(|| Device::from_name("abacus").map(drop));
        assert_error!(failed, Error::UnknownDevice { .. }, "abacus");
    }
}

#[cfg(feature = "sim")]
mod simulated {
    use tile_runtime::Target;
    use tile_runtime::raw::{Function, Geometry};

    use super::*;

    const STORE: &str = ".version 7.0 .target sm_80 .address_size 64
        .entry store(.param .u64 to) {
            .reg .b64 %to;
            ld.param.u64 %to, [to];
            st.global.u32 [%to], 42;
        }";

    #[test]
    fn one_name_is_one_device() {
        let open = |name| Device::from_name(name).unwrap();
        assert_eq!(open("sim:sm_80"), open("sim:sm_80"));
        assert_ne!(open("sim:sm_80"), Device::simulated(Target::Sm80, 0).unwrap());
        assert_eq!(open("sim:sm_90a").target(), Some(Target::Sm90a));
        assert!(open("sim:sm_80").is_simulated() && !Device::cpu().is_simulated());
    }

    #[test]
    fn foreign_ptx_runs_is_counted_and_is_checked() {
        let device = Device::simulated(Target::Sm80, 0).unwrap();
        let y = Tensor::<u32, 1>::zeros(&device, [2]).unwrap();
        let function = Function::load(&device, STORE, "store", 0).unwrap();
        let geometry = Geometry { grid: [1; 3], block: [1; 3], shared_bytes: 0 };
        // SAFETY: the simulator checks every parameter and access, and nothing else uses `y`.
        let launch = |param: &[u8]| unsafe { function.launch(geometry, &[param]) };

        launch(&(raw::address(&y) + 4).to_le_bytes()).unwrap();
        assert_eq!(device.counters().unwrap().total().sectors_stored, 1);
        launch(&(raw::address(&y) + 8).to_le_bytes()).unwrap();
        assert!(device.counters().is_none());
        assert_error!(device.synchronize(), Error::Fault { .. }, "st.global");
        assert_error!(launch(&[0; 4]), Error::Driver { .. }, "[8] bytes, not [4]");
        assert_eq!(y.to_vec().unwrap(), [0, 42]);
    }

    #[test]
    fn bad_modules_are_refused() {
        let device = Device::simulated(Target::Sm80, 0).unwrap();
        let load = |ptx: &str, entry, shared| Function::load(&device, ptx, entry, shared);
        let bad = STORE.replace("st.global", "stow.global");
        assert_error!(load(&bad, "store", 0), Error::ModuleRefused { .. }, "line 5");
        assert_error!(load(STORE, "other", 0), Error::ModuleRefused { .. }, "no entry named");
        assert_error!(load(STORE, "store", 1 << 20), Error::Driver { .. }, "shared memory");
        assert_error!(Function::load(&Device::cpu(), STORE, "store", 0), Error::Raw { .. }, "GPU");
    }
}
