//! The real driver, behind calls that fail on request as lavapipe's never do. Without a Vulkan
//! device these tests are skipped, or fail if `TILE_REQUIRE_TOOLS` is 1.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::mem::transmute;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ash::vk;

use super::loader::Loader;
use crate::gpu::{Direction, Gpu};
use crate::{Error, lock};

const MIB: usize = 1 << 20;

struct Faults {
    /// The bytes that may be allocated at once.
    budget: u64,
    allocations: BTreeMap<vk::DeviceMemory, u64>,
    /// What every submission returns, unless it is success.
    submission: vk::Result,
    submissions: usize,
}

const NONE: Faults = Faults {
    budget: u64::MAX,
    allocations: BTreeMap::new(),
    submission: vk::Result::SUCCESS,
    submissions: 0,
};
static FAULTS: Mutex<Faults> = Mutex::new(NONE);
static REAL: Mutex<Option<ash::DeviceFnV1_0>> = Mutex::new(None);

fn real() -> ash::DeviceFnV1_0 {
    lock(&REAL).clone().expect("the device has been loaded")
}

unsafe extern "system" fn allocate(
    device: vk::Device,
    info: *const vk::MemoryAllocateInfo<'_>,
    callbacks: *const vk::AllocationCallbacks<'_>,
    memory: *mut vk::DeviceMemory,
) -> vk::Result {
    let mut faults = lock(&FAULTS);
    // SAFETY: the arguments are the real call's.
    unsafe {
        let bytes = (*info).allocation_size;
        if faults.allocations.values().sum::<u64>() + bytes > faults.budget {
            return vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
        }
        let status = (real().allocate_memory)(device, info, callbacks, memory);
        faults.allocations.insert(*memory, bytes);
        status
    }
}

unsafe extern "system" fn free(
    device: vk::Device,
    memory: vk::DeviceMemory,
    callbacks: *const vk::AllocationCallbacks<'_>,
) {
    lock(&FAULTS).allocations.remove(&memory);
    // SAFETY: the arguments are the real call's.
    unsafe { (real().free_memory)(device, memory, callbacks) }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    let mut faults = lock(&FAULTS);
    faults.submissions += 1;
    match faults.submission {
        // SAFETY: the arguments are the real call's.
        vk::Result::SUCCESS => unsafe { (real().queue_submit)(queue, count, batches, fence) },
        failure => failure,
    }
}

unsafe extern "system" fn look_up(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let instance = &Loader::get().expect("it has made this device").instance;
    // SAFETY: the arguments are the real call's, and each stand-in has its function's signature.
    unsafe {
        let find = |name: &CStr| instance.get_device_proc_addr(device, name.as_ptr());
        let stand_in = match CStr::from_ptr(name).to_bytes() {
            b"vkAllocateMemory" => allocate as vk::PFN_vkAllocateMemory as *const (),
            b"vkFreeMemory" => free as vk::PFN_vkFreeMemory as *const (),
            b"vkQueueSubmit" => submit as vk::PFN_vkQueueSubmit as *const (),
            _ => return find(CStr::from_ptr(name)),
        };
        let address = |name: &CStr| find(name).map_or(std::ptr::null(), |it| it as *const _);
        *lock(&REAL) = Some(ash::DeviceFnV1_0::load(address));
        transmute::<*const (), vk::PFN_vkVoidFunction>(stand_in)
    }
}

/// Runs one test at a time, each on a device of its own.
fn on_faulty_device(test: impl FnOnce(&Gpu) -> Result<(), Error>) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = lock(&ALONE);
    *lock(&FAULTS) = NONE;
    let opened = Loader::get().and_then(|Loader { entry, instance }| {
        let calls = ash::InstanceFnV1_0 { get_device_proc_addr: look_up, ..*instance.fp_v1_0() };
        let (v1_1, v1_3) = (instance.fp_v1_1().clone(), instance.fp_v1_3().clone());
        let instance = ash::Instance::from_parts_1_3(instance.handle(), calls, v1_1, v1_3);
        Gpu::open_through(&Loader { entry: entry.clone(), instance }, 0)
    });
    match opened {
        Ok(gpu) => test(&gpu).unwrap(),
        Err(reason) => {
            assert!(std::env::var_os("TILE_REQUIRE_TOOLS").is_none_or(|it| it != "1"), "{reason}");
            writeln!(std::io::stderr(), "SKIPPED a Vulkan test: {reason}").unwrap();
        }
    }
}

fn allocated_bytes() -> usize {
    lock(&FAULTS).allocations.values().sum::<u64>() as usize
}

#[test]
fn exhausted_memory_is_an_error_once_the_spares_have_gone_back() {
    on_faulty_device(|gpu| {
        let lane = gpu.default_lane;
        lock(&FAULTS).budget = (allocated_bytes() + 150 * MIB) as u64;
        let first = gpu.allocate(lane, 80 * MIB)?;
        for error in [gpu.allocate(lane, 90 * MIB).err(), gpu.allocate_pinned(90 * MIB).err()] {
            assert!(matches!(error, Some(Error::OutOfMemory { bytes, .. }) if bytes == 90 * MIB));
        }
        // SAFETY: the memory is this long, and is not used again.
        unsafe { gpu.zero(lane.stream, first, 80 * MIB).and_then(|()| gpu.free(lane, first))? };
        gpu.allocate(lane, 90 * MIB).map(drop)
    });
}

#[test]
fn spares_of_ever_larger_sizes_do_not_pile_up() {
    on_faulty_device(|gpu| {
        let (lane, before) = (gpu.default_lane, allocated_bytes());
        for mebibytes in (70..140).step_by(5) {
            // SAFETY: the memory is new, and is never used.
            unsafe { gpu.free(lane, gpu.allocate(lane, mebibytes * MIB)?)? };
            assert!(allocated_bytes() - before <= 2 * mebibytes * MIB * 17 / 16);
        }
        gpu.trim()?;
        assert_eq!(allocated_bytes(), before);
        Ok(())
    });
}

#[test]
fn a_batch_that_nobody_waits_for_is_submitted_and_its_loss_is_reported() {
    for status in [vk::Result::ERROR_DEVICE_LOST, vk::Result::ERROR_OUT_OF_HOST_MEMORY] {
        on_faulty_device(|gpu| {
            let (lane, start) = (gpu.default_lane, Instant::now());
            lock(&FAULTS).submission = status;
            // SAFETY: the memory is new, and this long.
            unsafe { gpu.zero(lane.stream, gpu.allocate(lane, 4)?, 4)? };
            while lock(&FAULTS).submissions == 0 {
                assert!(start.elapsed() < Duration::from_secs(60), "it was never submitted");
                std::thread::yield_now();
            }
            lock(&FAULTS).submission = vk::Result::SUCCESS;
            for error in [gpu.synchronize(lane).unwrap_err(), gpu.allocate(lane, 4).unwrap_err()] {
                let is_named = error.to_string().contains(&format!("VK_{status:?}"));
                assert!(matches!(error, Error::Fault { .. }) && is_named, "{error}");
            }
            Ok(())
        });
    }
}

#[test]
fn a_fill_may_start_and_end_inside_a_word() {
    on_faulty_device(|gpu| {
        let (stream, address) = (gpu.default_lane.stream, gpu.allocate(gpu.default_lane, 16)?);
        for (start, end) in (0..8).flat_map(|start| (start..16).map(move |end| (start, end))) {
            let mut bytes = [1_u8; 16];
            // SAFETY: both ranges are this long, and the last copy is waited for.
            unsafe {
                gpu.copy(stream, Direction::FromHost, address, bytes.as_ptr() as u64, 16)?;
                gpu.zero(stream, address + start as u64, end - start)?;
                gpu.copy(stream, Direction::ToHost, bytes.as_mut_ptr() as u64, address, 16)?;
            }
            gpu.synchronize(gpu.default_lane)?;
            assert_eq!(bytes, std::array::from_fn(|at| u8::from(!(start..end).contains(&at))));
        }
        Ok(())
    });
}
