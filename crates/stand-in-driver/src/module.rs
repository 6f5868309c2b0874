//! Modules, their functions, and launches.

use std::ffi::{CStr, c_char, c_int};
use std::slice;

use crate::state::{Handle, Object, fails_with, in_context, put, put_text, require};
use crate::status::{
    ILLEGAL_ADDRESS, INVALID_HANDLE, INVALID_PTX, INVALID_VALUE, NOT_FOUND, Status,
};

const JIT_ERROR_LOG_BUFFER: u32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// `text` is null or ends in NUL.
unsafe fn read_text<'a>(text: *const c_char) -> Result<&'a str, Status> {
    require(!text.is_null())?;
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| INVALID_VALUE)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    output: *mut Handle,
    image: *const c_char,
    count: u32,
    options: *const u32,
    values: *const usize,
) -> Status {
    // SAFETY: the caller's promise.
    in_context(|context| unsafe {
        require(count == 0 || !(options.is_null() || values.is_null()))?;
        let (mut log, mut log_bytes) = (0, 0);
        for index in 0..count as usize {
            match *options.add(index) {
                JIT_ERROR_LOG_BUFFER => log = *values.add(index),
                JIT_ERROR_LOG_BUFFER_SIZE_BYTES => log_bytes = *values.add(index),
                _ => return Err(INVALID_VALUE),
            }
        }
        let complaint = match context.gpu.load_module(read_text(image)?) {
            Ok(_) if fails_with("refused-module") => "line 1; error: refused as asked".into(),
            Ok(module) => return put(output, context.add(Object::Module(module))),
            Err(error) => error.to_string(),
        };
        if log_bytes > 0 {
            put_text(log as *mut c_char, log_bytes, &complaint)?;
        }
        Err(INVALID_PTX)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(handle: Handle) -> Status {
    in_context(|context| {
        require(matches!(context.objects.get(&handle), Some(Object::Module(_))))?;
        context.objects.retain(|&own, object| {
            own != handle && !matches!(object, Object::Function { module, .. } if *module == handle)
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    output: *mut Handle,
    module: Handle,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller's promise.
    in_context(|context| unsafe {
        let Some(Object::Module(loaded)) = context.objects.get(&module) else {
            return Err(INVALID_HANDLE);
        };
        let function = loaded.function(read_text(name)?).map_err(|_| NOT_FOUND)?;
        put(output, context.add(Object::Function { module, function, shared_limit: 48 * 1024 }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(handle: Handle, which: c_int, value: c_int) -> Status {
    in_context(|context| {
        let Some(Object::Function { function, shared_limit, .. }) =
            context.objects.get_mut(&handle)
        else {
            return Err(INVALID_HANDLE);
        };
        require(which == MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        function.set_max_dynamic_shared_bytes(value as u32).map_err(|_| INVALID_VALUE)?;
        *shared_limit = value as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    handle: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    params: *const *const u8,
    extra: usize,
) -> Status {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    in_context(|context| {
        let Some(Object::Function { function, shared_limit, .. }) = context.objects.get(&handle)
        else {
            return Err(INVALID_HANDLE);
        };
        require(extra == 0 && shared_bytes <= *shared_limit)?;
        require(!grid.contains(&0) && !block.contains(&0) && grid_x <= i32::MAX as u32)?;
        let mut packed = vec![0; function.param_bytes()];
        for (index, param) in function.params().iter().enumerate() {
            // SAFETY: the caller gives a pointer to each parameter.
            let bytes = unsafe {
                require(!params.is_null() && !(*params.add(index)).is_null())?;
                slice::from_raw_parts(*params.add(index), param.size)
            };
            packed[param.offset..][..param.size].copy_from_slice(bytes);
        }
        context.enqueue(stream, move |context| match context.objects.get(&handle) {
            Some(Object::Function { function, .. }) if !fails_with("launch-fault") => {
                context.gpu.launch(function, grid, block, shared_bytes, &packed).map(drop)
            }
            // Its module was unloaded while it was queued, or the fault was asked for.
            _ => {
                context.fault = Some(ILLEGAL_ADDRESS);
                Ok(())
            }
        })
    })
}
