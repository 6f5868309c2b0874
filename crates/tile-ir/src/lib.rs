//! The tile IR: what a kernel computes, with no word of where it runs.
//!
//! A [`Kernel`] is structured SSA. Every value is a tile of a primitive type, every op has a
//! source [`Span`], and loops and branches own [`Region`]s. The front end makes one with a
//! [`Builder`], the passes rewrite it, and back ends accept only the [`Lowered`] result.

mod builder;
pub mod check;
mod diagnostic;
mod dtype;
pub mod facts;
mod kernel;
pub mod math;
pub mod message;
mod op;
pub mod passes;
pub mod races;
#[cfg(feature = "reference")]
pub mod reference;
mod scalar;
mod shape;
mod source;
pub mod text;
mod typing;
mod verify;

pub use builder::Builder;
pub use diagnostic::{Diagnostic, Diagnostics, Mistake};
pub use dtype::Dtype;
pub use kernel::{
    Carried, Kernel, Op, OpId, Param, ParamId, ParamKind, Region, RegionId, Table, TableId, Type,
    Value, ValueMap,
};
pub use op::{
    AtomicOp, BinaryOp, CompareOp, Effect, Iteration, Lanes, OpKind, Ordering, Precision, ReduceOp,
    UnaryOp, Window,
};
pub use scalar::Scalar;
pub use shape::{MAX_RANK, MAX_TILE_ELEMENTS, Permutation, Shape, ShapeError};
pub use source::{Location, Position, Source, SourceId, SourceMap, Span};
pub use verify::{Lowered, Stage, verify};
