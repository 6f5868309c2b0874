//! Starting the driver, asking about GPUs, and contexts.

use std::ffi::{c_char, c_int};

use crate::state::{
    CURRENT, Context, Driver, Handle, call, fails_with, initialised, put, put_text, require,
};
use crate::status::{INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, Status};

/// A `CUdevice` is not promised to be its ordinal, so here it is not.
const FIRST_DEVICE: c_int = 100;

const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
const MEMORY_POOLS_SUPPORTED: c_int = 115;

pub fn place_of(driver: &Driver, device: c_int) -> Result<usize, Status> {
    let place = device.wrapping_sub(FIRST_DEVICE) as usize;
    (place < driver.contexts.len()).then_some(place).ok_or(INVALID_DEVICE)
}

fn context_of(driver: &mut Driver, device: c_int) -> Result<&mut Context, Status> {
    place_of(driver, device).map(|place| &mut driver.contexts[place])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDriverGetVersion(version: *mut c_int) -> Status {
    // SAFETY: the caller's promise.
    call(|_| unsafe { put(version, if fails_with("old-version") { 11080 } else { 13000 }) })
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    call(|driver| {
        require(flags == 0)?;
        driver.initialised = !fails_with("no-device");
        driver.initialised.then_some(()).ok_or(NO_DEVICE)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetCount(count: *mut c_int) -> Status {
    // SAFETY: the caller's promise.
    initialised(|driver| unsafe { put(count, driver.contexts.len() as c_int) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGet(output: *mut c_int, ordinal: c_int) -> Status {
    initialised(|driver| {
        let device = FIRST_DEVICE.wrapping_add(ordinal);
        context_of(driver, device)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, device) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, length: c_int, device: c_int) -> Status {
    initialised(|driver| {
        let text = format!("Stand-in {}", context_of(driver, device)?.gpu.arch());
        // SAFETY: the caller's promise.
        unsafe { put_text(name, length.try_into().unwrap_or(0), &text) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetAttribute(
    output: *mut c_int,
    which: c_int,
    device: c_int,
) -> Status {
    initialised(|driver| {
        let arch = context_of(driver, device)?.gpu.arch();
        let (major, minor) = if fails_with("old-gpu") { (7, 5) } else { arch.compute_capability() };
        let value = match which {
            COMPUTE_CAPABILITY_MAJOR => major,
            COMPUTE_CAPABILITY_MINOR => minor,
            MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => arch.max_shared_bytes(),
            MEMORY_POOLS_SUPPORTED => (!fails_with("no-pools")).into(),
            _ => return Err(INVALID_VALUE),
        };
        // SAFETY: the caller's promise.
        unsafe { put(output, value as c_int) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDevicePrimaryCtxRetain(output: *mut Handle, device: c_int) -> Status {
    initialised(|driver| {
        let context = context_of(driver, device)?;
        context.retained = true;
        // SAFETY: the caller's promise.
        unsafe { put(output, context.handle) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status {
    initialised(|driver| require(context_of(driver, device)?.retained))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuCtxGetCurrent(output: *mut Handle) -> Status {
    // SAFETY: the caller's promise.
    initialised(|_| unsafe { put(output, CURRENT.get()) })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(handle: Handle) -> Status {
    initialised(|driver| {
        if handle != 0 {
            driver.context(handle)?;
        }
        CURRENT.set(handle);
        Ok(())
    })
}
