//! Executes PTX text on the CPU, more strictly than a GPU does.
//!
//! [`Gpu`] is shaped like the CUDA driver. A launch either gives [`Counters`] or stops at the first
//! [`Violation`]: something that hardware might get away with, but that PTX does not promise.
//!
//! ```
//! use tile_sim::{Arch, Gpu};
//!
//! let mut gpu = Gpu::new(Arch::Sm80);
//! let module = gpu.load_module(
//!     ".version 7.0
//!      .target sm_80
//!      .address_size 64
//!      .entry answer(.param .u64 out) {
//!          .reg .b64 %out;
//!          ld.param.u64 %out, [out];
//!          st.global.u8 [%out], 42;
//!      }",
//! )?;
//! let out = gpu.alloc(1)?;
//! let counters = gpu.launch(&module.function("answer")?, [1; 3], [1; 3], 0, &out.to_le_bytes())?;
//! let mut byte = [0];
//! gpu.copy_out(&mut byte, out)?;
//! assert_eq!((byte[0], counters.total().sectors_stored), (42, 1));
//! # Ok::<(), tile_sim::Error>(())
//! ```
//!
//! Text goes through `ptx` (syntax) and `decode` (meaning) once, into the instructions of
//! `program`, which `exec` runs a warp at a time.

#![forbid(unsafe_code)]

mod arch;
mod counters;
mod decode;
mod directed;
mod error;
mod exec;
mod gpu;
mod memory;
mod module;
mod number;
mod program;
mod ptx;
mod tensor_map;
mod violation;
pub mod witness;

pub use arch::Arch;
pub use counters::{Counters, Counts};
pub use error::Error;
pub use gpu::Gpu;
pub use module::{Function, Module, Param, Site, SourcePosition};
pub use tensor_map::TiledMap;
pub use violation::{Actor, Hazard, Space, Violation, ViolationKind, Waiter};
