//! The driver's error codes, with their names and meanings.

use std::ffi::{CStr, c_char};

use crate::state::{call, put};

/// A `CUresult`.
pub type Status = u32;

macro_rules! statuses {
    ($($status:ident $code:literal $meaning:literal,)*) => {
        $(pub const $status: Status = $code;)*

        const TEXTS: &[(Status, [&str; 2])] = &[
            $(($code, [concat!("CUDA_ERROR_", stringify!($status), "\0"), concat!($meaning, "\0")])),*
        ];
    };
}

statuses! {
    INVALID_VALUE 1 "an argument is not valid",
    OUT_OF_MEMORY 2 "out of memory",
    NOT_INITIALIZED 3 "the driver is not initialised",
    NO_DEVICE 100 "there is no GPU",
    INVALID_DEVICE 101 "no GPU has this number",
    INVALID_CONTEXT 201 "no context is current",
    INVALID_PTX 218 "the PTX does not compile",
    INVALID_HANDLE 400 "the handle is not of the current context",
    ILLEGAL_STATE 401 "the stream is not in a state for this",
    NOT_FOUND 500 "nothing has this name",
    NOT_READY 600 "the work is still queued",
    ILLEGAL_ADDRESS 700 "a kernel broke a rule",
    NOT_SUPPORTED 801 "the GPU cannot do this",
    STREAM_CAPTURE_UNSUPPORTED 900 "this cannot be captured",
}

/// A code that `cuGetErrorName` does not know.
pub const FROM_THE_FUTURE: Status = 4242;

/// # Safety
/// As [`put`].
unsafe fn describe(status: Status, which: usize, output: *mut *const c_char) -> Status {
    call(|_| {
        let texts = TEXTS.iter().find(|(code, _)| *code == status);
        let text =
            texts.and_then(|(_, texts)| CStr::from_bytes_with_nul(texts[which].as_bytes()).ok());
        // SAFETY: the caller's promise.
        unsafe { put(output, text.map_or(std::ptr::null(), CStr::as_ptr))? };
        text.map(drop).ok_or(INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorName(status: Status, output: *mut *const c_char) -> Status {
    // SAFETY: the caller's promise.
    unsafe { describe(status, 0, output) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(status: Status, output: *mut *const c_char) -> Status {
    // SAFETY: the caller's promise.
    unsafe { describe(status, 1, output) }
}
