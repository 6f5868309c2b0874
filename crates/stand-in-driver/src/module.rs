//! Libraries, their kernels, and launches. A library is compiled only when a context needs it.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int};
use std::mem::{MaybeUninit, replace};
use std::sync::Arc;

use tile_sim::{Function, Module};

use crate::device::place_of;
use crate::state::{
    Driver, Handle, Kernel, Object, fails_with, in_context, initialised, list, put, put_text,
    require,
};
use crate::status::{INVALID_HANDLE, INVALID_PTX, INVALID_VALUE, NOT_FOUND, Status};

const JIT_ERROR_LOG_BUFFER: u32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const NUM_REGS: c_int = 4;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// What every kernel is said to use.
const REGISTERS: c_int = 77;

/// # Safety
/// `text` is null, or ends in NUL and stays as it is for `'a`.
unsafe fn read_text<'a>(text: *const c_char) -> Result<&'a str, Status> {
    require(!text.is_null())?;
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| INVALID_VALUE)
}

impl Driver {
    fn compile(&self, context: usize, ptx: &str) -> Result<Module, String> {
        match self.contexts[context].gpu.load_module(ptx) {
            Ok(_) if fails_with("refused-module") => Err("line 1; error: refused as asked".into()),
            loaded => loaded.map_err(|error| error.to_string()),
        }
    }

    fn kernel(&mut self, handle: Handle) -> Result<&mut Kernel, Status> {
        match self.objects.get_mut(&handle) {
            Some(Object::Kernel(kernel)) => Ok(kernel),
            _ => Err(INVALID_HANDLE),
        }
    }

    fn loaded(&mut self, handle: Handle, context: usize) -> Result<&mut (Function, u32), Status> {
        let Kernel { library, name, loaded, .. } = self.kernel(handle)?;
        if !loaded.contains_key(&context) {
            let (library, name) = (*library, name.clone());
            let Some(Object::Library(ptx)) = self.objects.get(&library) else {
                return Err(INVALID_HANDLE);
            };
            let module = self.compile(context, ptx).map_err(|_| INVALID_PTX)?;
            let function = module.function(&name).map_err(|_| NOT_FOUND)?;
            self.kernel(handle)?.loaded.insert(context, (function, 48 * 1024));
        }
        self.kernel(handle)?.loaded.get_mut(&context).ok_or(INVALID_HANDLE)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    output: *mut Handle,
    image: *const c_char,
    count: u32,
    options: *const u32,
    values: *const usize,
) -> Status {
    in_context(|driver, context| {
        // SAFETY: the caller gives a text, and `count` options with their values.
        let (ptx, options, values) = unsafe {
            (read_text(image)?, list(options, count as usize)?, list(values, count as usize)?)
        };
        let (mut log, mut log_bytes) = (0, 0);
        for (&option, &value) in options.iter().zip(values) {
            match option {
                JIT_ERROR_LOG_BUFFER => log = value,
                // The option is an `unsigned int`, so the rest of its slot may hold anything.
                JIT_ERROR_LOG_BUFFER_SIZE_BYTES => log_bytes = value as u32 as usize,
                _ => return Err(INVALID_VALUE),
            }
        }
        let Err(complaint) = driver.compile(context, ptx) else {
            // SAFETY: the caller's promise.
            return unsafe { put(output, driver.add(Object::Library(ptx.into()))) };
        };
        if log_bytes > 0 {
            // SAFETY: the caller's options say that the log has this many bytes.
            unsafe { put_text(log as *mut c_char, log_bytes, &complaint)? };
        }
        Err(INVALID_PTX)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Status {
    cuLibraryUnload(module)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLibraryLoadData(
    output: *mut Handle,
    code: *const c_char,
    _jit_options: usize,
    _jit_values: usize,
    jit_count: u32,
    _options: usize,
    _values: usize,
    count: u32,
) -> Status {
    // SAFETY: the caller's promise.
    initialised(|driver| unsafe {
        require(jit_count == 0 && count == 0)?;
        put(output, driver.add(Object::Library(read_text(code)?.into())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryUnload(library: Handle) -> Status {
    initialised(|driver| {
        driver.remove(library, |object| matches!(object, Object::Library(_)))?;
        let is_its =
            |object: &Object| matches!(object, Object::Kernel(its) if its.library == library);
        driver.objects.retain(|_, object| !is_its(object));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLibraryGetKernel(
    output: *mut Handle,
    library: Handle,
    name: *const c_char,
) -> Status {
    // SAFETY: the caller's promise.
    initialised(|driver| unsafe {
        let is_library = matches!(driver.objects.get(&library), Some(Object::Library(_)));
        is_library.then_some(()).ok_or(INVALID_HANDLE)?;
        let name = read_text(name)?.into();
        let kernel = Kernel { library, name, launched: false, loaded: HashMap::new() };
        put(output, driver.add(Object::Kernel(kernel)))
    })
}

/// A function's handle is the complement of its kernel's, so that neither passes for the other.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuKernelGetFunction(output: *mut Handle, kernel: Handle) -> Status {
    in_context(|driver, context| {
        driver.loaded(kernel, context)?;
        // SAFETY: the caller's promise.
        unsafe { put(output, !kernel) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuFuncGetAttribute(
    output: *mut c_int,
    which: c_int,
    function: Handle,
) -> Status {
    in_context(|driver, _| {
        driver.kernel(!function).and(require(which == NUM_REGS))?;
        // SAFETY: the caller's promise.
        unsafe { put(output, REGISTERS) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuKernelSetAttribute(
    which: c_int,
    value: c_int,
    kernel: Handle,
    device: c_int,
) -> Status {
    initialised(|driver| {
        require(which == MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        let (function, shared_limit) = driver.loaded(kernel, place_of(driver, device)?)?;
        function.set_max_dynamic_shared_bytes(value as u32).map_err(|_| INVALID_VALUE)?;
        *shared_limit = value as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    kernel: Handle,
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
    initialised(|driver| {
        if fails_with("lost-launches") && replace(&mut driver.kernel(kernel)?.launched, true) {
            return Ok(());
        }
        let context = driver.context_of(stream)?;
        driver.healthy(context)?;
        let (function, shared_limit) = driver.loaded(kernel, context)?.clone();
        require(extra == 0 && shared_bytes <= shared_limit)?;
        require(!grid.contains(&0) && !block.contains(&0) && grid_x <= i32::MAX as u32)?;
        let mut packed = vec![0; function.param_bytes()];
        // SAFETY: the caller gives a pointer for each parameter.
        let pointers = unsafe { list(params, function.params().len())? };
        for (&pointer, param) in pointers.iter().zip(function.params()) {
            // SAFETY: each points to as many bytes as its parameter has.
            let bytes = unsafe { list(pointer, param.size)? };
            packed[param.offset..][..param.size].copy_from_slice(bytes);
        }
        let run = move |driver: &mut Driver| {
            if fails_with("launch-fault") || driver.kernel(kernel).is_err() {
                return Err("the kernel was unloaded while queued, or a fault was asked for".into());
            }
            driver.contexts[context].gpu.launch(&function, grid, block, shared_bytes, &packed)?;
            Ok(())
        };
        driver.enqueue(context, stream, Arc::new(run))
    })
}

#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// The start of a launch's attribute.
#[repr(C)]
struct Attribute {
    id: u32,
    /// A caller need not write it.
    padding: MaybeUninit<u32>,
    value: u32,
}

/// Takes only a dependent launch, and refuses code that would race with the kernel before it.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: *const LaunchConfig,
    kernel: Handle,
    params: *const *const u8,
    extra: usize,
) -> Status {
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
    // SAFETY: the caller gives a configuration, or null.
    let Some(config) = (unsafe { config.as_ref() }) else { return INVALID_VALUE };
    let status = initialised(|driver| {
        require(config.attribute_count == 1)?;
        // SAFETY: there is one attribute.
        let Attribute { id, value, .. } = unsafe { list(config.attributes, 1)? }[0];
        let library = driver.kernel(kernel)?.library;
        let waits = |ptx: &str| ptx.contains("griddepcontrol.wait");
        require(matches!(driver.objects.get(&library), Some(Object::Library(ptx)) if waits(ptx)))?;
        driver.dependent_launches += 1;
        require(id == PROGRAMMATIC_STREAM_SERIALIZATION && value == 1)
    });
    if status != 0 {
        return status;
    }
    let LaunchConfig { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, stream, .. } =
        *config;
    // SAFETY: the caller's promise is the same.
    unsafe { cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, params, extra) }
}
