//! The data of a kernel: values, ops and regions, each named by its own kind of handle.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::check::Expectation;
use crate::facts::LaunchFacts;
use crate::{BinaryOp, Diagnostic, Diagnostics, Dtype, OpKind, Scalar, Shape, SourceMap, Span};

macro_rules! handles {
    ($($(#[$doc:meta])* $handle:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $handle(pub(crate) u32);

        impl $handle {
            /// Its position among the kernel's handles of this kind.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    /// An op's result or a region's parameter.
    Value,
    /// An [`Op`].
    OpId,
    /// A [`Region`].
    RegionId,
    /// A [`Param`].
    ParamId,
    /// A [`Table`].
    TableId,
}

/// The type of a value. A scalar is a tile of rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of each element.
    pub dtype: Dtype,
    /// The tile's extents.
    pub shape: Shape,
}

impl Type {
    /// The type of one element of `dtype`.
    pub const fn scalar(dtype: Dtype) -> Type {
        Type { dtype, shape: Shape::SCALAR }
    }

    /// Whether it has no axes.
    pub fn is_scalar(&self) -> bool {
        self.shape.is_empty()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_scalar() {
            write!(f, "{}", self.dtype)
        } else {
            write!(f, "{}{}", self.dtype, self.shape)
        }
    }
}

/// A run-time parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// The user's name for it.
    pub name: String,
    /// Its type, or that of its elements.
    pub dtype: Dtype,
    /// Whether it is a scalar or a tensor.
    pub kind: ParamKind,
}

/// What a [`Param`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// One value.
    Scalar,
    /// An address, with an extent and a stride for each axis.
    Tensor {
        /// The number of axes.
        rank: usize,
        /// Whether it may be stored to. If so, no element of it is reached by two indices, or
        /// through another parameter.
        writable: bool,
    },
}

impl Param {
    /// Its name, without the number of the field that it is, if its elements have several.
    pub fn users_name(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(whole, _)| whole)
    }

    /// The number of axes; 0 for a scalar.
    pub fn rank(&self) -> usize {
        match self.kind {
            ParamKind::Scalar => 0,
            ParamKind::Tensor { rank, .. } => rank,
        }
    }

    /// Whether it is a tensor that may be stored to.
    pub fn is_writable(&self) -> bool {
        matches!(self.kind, ParamKind::Tensor { writable: true, .. })
    }
}

/// A list of constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// Their type.
    pub dtype: Dtype,
    /// The [`Scalar::bits`] of each.
    pub bits: Arc<[u64]>,
}

/// One operation.
#[derive(Clone, Debug)]
pub struct Op {
    /// What it does.
    pub kind: OpKind,
    /// What it does that to.
    pub operands: SmallVec<[Value; 4]>,
    /// The values it defines.
    pub results: SmallVec<[Value; 2]>,
    /// The code it controls.
    pub regions: SmallVec<[RegionId; 2]>,
    /// The source it came from.
    pub span: Span,
}

impl Op {
    /// The result of an op that has just one.
    pub fn result(&self) -> Value {
        debug_assert_eq!(self.results.len(), 1, "`{}` has one result", self.kind.name());
        self.results[0]
    }
}

/// A list of ops that run in order. They see every value defined before them, here or further out.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The values that its owner gives it.
    pub params: Vec<Value>,
    /// Its ops.
    pub ops: Vec<OpId>,
    /// The values that it gives its owner.
    pub yields: Vec<Value>,
}

/// The values that a loop carries from one iteration to the next, one of each for each result.
#[derive(Clone, Copy, Debug)]
pub struct Carried<'a> {
    /// What they are at first.
    pub initial: &'a [Value],
    /// The body's names for them.
    pub variables: &'a [Value],
    /// What the body makes of them.
    pub next: &'a [Value],
}

/// A kernel, or the part of one that a [`Builder`](crate::Builder) has made so far.
///
/// Index it with an [`OpId`], a [`RegionId`], a [`ParamId`] or a [`TableId`].
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The user's name for it.
    pub name: String,
    /// What is known of every launch that this variant of the kernel serves.
    pub facts: LaunchFacts,
    pub(crate) params: Vec<Param>,
    pub(crate) tables: Vec<Table>,
    pub(crate) values: Vec<(Type, Option<OpId>)>,
    pub(crate) ops: Vec<Op>,
    pub(crate) regions: Vec<Region>,
    pub(crate) sources: Arc<SourceMap>,
    /// Only the front end notes these. No pass keeps them, nor does the text form.
    pub(crate) expectations: Vec<(OpId, Expectation)>,
}

impl Kernel {
    /// The region that each block runs.
    pub const BODY: RegionId = RegionId(0);

    /// The parameters, in order.
    pub fn params(&self) -> impl ExactSizeIterator<Item = (ParamId, &Param)> + Clone {
        self.params.iter().enumerate().map(|(index, param)| (ParamId(index as u32), param))
    }

    /// The ops of `region`, in order.
    pub fn ops(&self, region: RegionId) -> impl DoubleEndedIterator<Item = &Op> + Clone {
        self[region].ops.iter().map(|&op| &self[op])
    }

    /// Calls `visit` on every op under `region` in source order, each before the ops of its regions.
    pub fn walk<'a>(&'a self, region: RegionId, visit: &mut impl FnMut(&'a Op)) {
        for op in self.ops(region) {
            visit(op);
            op.regions.iter().for_each(|&inner| self.walk(inner, visit));
        }
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.values[value.index()].0
    }

    /// The element type of `value`.
    pub fn dtype(&self, value: Value) -> Dtype {
        self.values[value.index()].0.dtype
    }

    /// The shape of `value`.
    pub fn shape(&self, value: Value) -> Shape {
        self.values[value.index()].0.shape
    }

    /// The op whose result `value` is, unless it is a region's parameter.
    pub fn producer(&self, value: Value) -> Option<&Op> {
        self.values[value.index()].1.map(|op| &self[op])
    }

    /// The constant in every lane of `value`, if it is a constant or a repetition of one.
    pub fn constant(&self, mut value: Value) -> Option<Scalar> {
        loop {
            let op = self.producer(value)?;
            match op.kind {
                OpKind::Constant(scalar) => return Some(scalar),
                OpKind::Broadcast(_) | OpKind::Reshape(_) => value = op.operands[0],
                _ => return None,
            }
        }
    }

    /// What the loop `op` carries.
    pub fn carried<'a>(&'a self, op: &'a Op) -> Carried<'a> {
        debug_assert!(op.kind.is_loop());
        let last = |values: &'a [Value]| &values[values.len() - op.results.len()..];
        let body = &self[op.regions[0]];
        Carried {
            initial: last(&op.operands),
            variables: last(&body.params),
            next: last(&body.yields),
        }
    }

    /// The operator of a scan or a fold of one tile whose region is just `first op next`.
    pub fn scan_operator(&self, scan: &Op) -> Option<BinaryOp> {
        let Region { params, yields, .. } = &self[scan.regions[0]];
        let op = self.producer(*yields.first()?)?;
        let OpKind::Binary(operator) = op.kind else { return None };
        (op.operands[..] == params[..]).then_some(operator)
    }

    /// A side table with `initial` for every value.
    pub fn value_map<T: Clone>(&self, initial: T) -> ValueMap<T> {
        ValueMap(vec![initial; self.values.len()])
    }

    /// What the spans refer to.
    pub fn sources(&self) -> &Arc<SourceMap> {
        &self.sources
    }

    /// Joins mistakes in this kernel to its source.
    pub fn report(&self, mistakes: impl IntoIterator<Item = Diagnostic>) -> Diagnostics {
        Diagnostics::new(mistakes.into_iter().collect(), self.sources.clone())
    }
}

macro_rules! index_kernel {
    ($($handle:ident $field:ident $output:ident,)*) => {$(
        impl Index<$handle> for Kernel {
            type Output = $output;

            fn index(&self, handle: $handle) -> &$output {
                &self.$field[handle.index()]
            }
        }
    )*};
}

index_kernel! {
    OpId ops Op,
    RegionId regions Region,
    ParamId params Param,
    TableId tables Table,
}

/// A `T` for each value of one kernel.
#[derive(Clone, Debug)]
pub struct ValueMap<T>(Vec<T>);

impl<T> Index<Value> for ValueMap<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.0[value.index()]
    }
}

impl<T> IndexMut<Value> for ValueMap<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.index()]
    }
}
