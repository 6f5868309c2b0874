//! A tile-based GPU kernel language for Rust.
//!
//! A kernel is a function that each block of a grid runs. It loads [`Tile`]s from tensors, computes
//! with them and stores them. `docs/language.md` is the reference.
//!
//! ```
//! use tile_kernel::prelude::*;
//!
//! #[tile_kernel]
//! fn softmax(x: &Tensor<f32, 2>, y: &mut Tensor<f32, 2>, #[constant] cols: usize) {
//!     let row = x.load([block_id(0), 0], [1, cols]);
//!     let e = (row - row.max_axis(1)).exp();
//!     y.store([block_id(0), 0], e / e.sum_axis(1));
//! }
//!
//! let device = Device::cpu();
//! let x = Tensor::from_slice(&device, &[5.0, 5.0, 7.0, 7.0], [2, 2])?;
//! let mut y = Tensor::zeros(&device, [2, 2])?;
//! launch!(softmax(&x, &mut y, 4), grid = [2])?;
//! assert_eq!(y.to_vec()?, [0.5; 4]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```

// The macros name this crate as its users do.
extern crate self as tile_kernel;

mod call;
mod complex;
mod create;
mod element;
mod elementwise;
mod expansion;
pub mod expression;
mod float;
mod integer;
mod map;
mod memory;
mod operators;
mod parts;
mod product;
mod random;
mod rearrange;
mod reduce;
mod scan;
mod shape;
mod sort;
mod tile;
mod tiles;
mod trace;

pub use call::KernelCall;
pub use complex::{ComplexNumber, ComplexOperand, complex};
pub use create::{arange, block_id, full, num_blocks, scalar, table, zeros};
pub use element::primitive::{Bitwise, Float, Integer, Number, Primitive, Signed, Unsigned};
pub use element::{Element, Lane};
pub use elementwise::select;
pub use half::{bf16, f16};
pub use map::MapTiles;
pub use memory::{Atomics, KernelTensor, Ordering};
pub use num_complex::Complex;
pub use product::{MatrixElement, mma, mma_tf32};
pub use random::{philox, rand, rand_bits, randn};
pub use rearrange::{concatenate, stack};
pub use shape::{IntoShape, TileShape};
pub use tile::{CompileTime, IntoTile, Tile};
pub use tile_ir::{Diagnostic, Diagnostics, Mistake};
pub use tile_macros::{
    Constant, Element, RunTime, compile, launch, tile_fn, tile_kernel, tune, warm_up,
};
pub use tile_runtime::{
    Buffers, Compiled, Completion, Constant, Device, DeviceFeature, DiskCache, Error, Event,
    Failure, Feature, Features, Graph, Loans, Pinned, Queue, Schedule, Target, Tensor, TensorMut,
    Trial, Tuned, Verdict, View, ViewMut, VulkanProfile, e4m3, e5m2, interop, raw,
};
pub use tiles::Tiles;
pub use trace::flatten::{RunTime, Traced};

/// The pages of the manual that have code. `tile-ops` tests its own.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal,)*) => {$(
            #[doc = include_str!($path)]
            struct $name;
        )*};
    }

    pages! {
        Readme "../README.md",
        Compilation "../docs/compilation.md",
        Debugging "../docs/debugging.md",
        Devices "../docs/devices.md",
        Export "../docs/export.md",
        Expressions "../docs/expressions.md",
        FirstKernel "../docs/first-kernel.md",
        Language "../docs/language.md",
        Library "../docs/library.md",
        Queues "../docs/queues.md",
        Schedules "../docs/schedules.md",
        Simulator "../docs/simulator.md",
        Tuning "../docs/tuning.md",
    }
}

/// What kernels and the code that launches them need.
pub mod prelude {
    pub use crate::expression::{Assign as _, Expression as _, Reduce as _};
    pub use crate::{
        Bitwise, Complex, Constant, Device, Element, Float, Graph, Integer, MapTiles as _, Number,
        Primitive, Queue, RunTime, Schedule, Signed, Target, Tensor, TensorMut, Tile, Tiles,
        Traced, Unsigned, arange, bf16, block_id, compile, complex, concatenate, e4m3, e5m2, f16,
        full, launch, mma, mma_tf32, num_blocks, philox, rand, rand_bits, randn, scalar, select,
        stack, table, tile_fn, tile_kernel, tune, warm_up, zeros,
    };
}

/// What the macros expand to. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use tile_runtime::{
        Argument, CompileOptions, Element as HostElement, ElementType, KernelCache, LaunchOptions,
        TuneOptions, TuningCache,
    };

    pub use crate::call::{compile, launch, type_id_of, visit, warm_up};
    pub use crate::element::{Field, is_field};
    pub use crate::expansion::arguments::{given, parameter};
    pub use crate::expansion::compare::{eq, ge, gt, le, lt, ne};
    pub use crate::expansion::indexing::Position;
    pub use crate::expansion::probe::{probe, probe_arm, probe_element};
    pub use crate::expansion::structs::{any, probe_result};
    pub use crate::expansion::{
        Extent, IndexList, KnownAtCompileTime, RunTimeValue, ascribe, index, run_time,
    };
    pub use crate::memory::{Declared, bounds, scalar_parameter, tensor_parameter};
    pub use crate::trace::branch::{Branch, condition, conjunct, never};
    pub use crate::trace::counting::Counting;
    pub use crate::trace::failure::{Assertion, fail, panic, panicked};
    pub use crate::trace::flatten::Flatten;
    pub use crate::trace::jump::{Entry, Exit, Guards, end_block};
    pub use crate::trace::log::{eprint, print};
    pub use crate::trace::looping::Loop;
    pub use crate::trace::site::{Frame, at};
    pub use crate::trace::unrolling::{History, unroll};
    pub use crate::trace::{Handle, trace};
}
