//! A stand-in for the CUDA driver library, with simulated GPUs behind it. Put it on
//! `LD_LIBRARY_PATH` as `libcuda.so` to run the code that calls the real driver.
//!
//! It takes every liberty that the driver's manual allows. Queued work runs only when something
//! waits for it, streams interleave at random, host memory is touched only then, PTX is compiled as
//! late as it can be, and a fault spoils its context for good.
//! It refuses a call with no current context, another context's handle, unknown
//! flags, a null pointer or a range outside an allocation.
//!
//! Each export has the contract that the manual gives it, which is "the caller's promise" below: a
//! pointer that is not null is valid for what the call reads or writes there, and host memory stays
//! so until its copy has run. Handles and device addresses are only ever looked up.
//!
//! `STAND_IN_ARCH` lists the GPUs (default `sm_80,sm_86`). `STAND_IN_FAILURE` asks for one of:
//!
//! | Value | Effect |
//! |---|---|
//! | `old-version` | The driver supports CUDA 11.8 |
//! | `no-device` | `cuInit` finds no GPU |
//! | `old-gpu` | Each GPU says that it is sm_70 |
//! | `refused-module` | Every module is refused, with a log |
//! | `out-of-memory` | Each GPU has 1 MiB |
//! | `launch-fault` | Every kernel faults |
//! | `no-pools` | No GPU has stream-ordered allocation |
//! | `lost-launches` | A kernel's launches after its first do nothing, so that their caller can be timed |
//! | `new-error` | Allocation fails with a code that no driver has yet |

#![allow(non_snake_case, reason = "the exports have the driver's names")]

mod device;
mod map;
mod memory;
mod module;
mod state;
mod status;
mod stream;
#[path = "../../tile-runtime/src/gpu/timeline.rs"]
mod timeline;
