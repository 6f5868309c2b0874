//! Makes kernels op by op. It works out each result's type, so an ill-typed op is never added.

use std::sync::Arc;

use crate::check::Expectation;
use crate::facts::{LaunchFacts, TensorFacts};
use crate::typing::Typing;
use crate::{
    BinaryOp, Diagnostic, Dtype, Kernel, Op, OpId, OpKind, Param, ParamId, Region, RegionId,
    Scalar, Shape, SourceMap, Span, Table, TableId, Type, Value,
};

/// A kernel under construction. Ops go to the end of the innermost open region.
#[derive(Debug)]
pub struct Builder {
    /// The span that new ops get.
    pub span: Span,
    kernel: Kernel,
    open: Vec<RegionId>,
}

impl Builder {
    /// An empty kernel with no parameters.
    pub fn new(name: impl Into<String>) -> Builder {
        let kernel = Kernel {
            name: name.into(),
            facts: LaunchFacts::default(),
            params: Vec::new(),
            tables: Vec::new(),
            values: Vec::new(),
            ops: Vec::new(),
            regions: vec![Region::default()],
            sources: Arc::default(),
            expectations: Vec::new(),
        };
        Builder { span: Span::UNKNOWN, kernel, open: vec![Kernel::BODY] }
    }

    /// An empty kernel with the name, parameters, facts and sources of `original`, for a pass to fill.
    pub fn like(original: &Kernel) -> Builder {
        let mut builder = Builder::new(&original.name);
        builder.kernel.facts = original.facts.clone();
        builder.kernel.params = original.params.clone();
        builder.kernel.tables = original.tables.clone();
        builder.kernel.sources = original.sources.clone();
        builder.kernel.ops.reserve(original.ops.len() * 3 / 2);
        builder.kernel.values.reserve(original.values.len() * 3 / 2);
        builder
    }

    /// What has been built so far.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Where to add sources and spans.
    pub fn sources_mut(&mut self) -> &mut SourceMap {
        Arc::make_mut(&mut self.kernel.sources)
    }

    /// Where to say what is known of the launch.
    pub fn facts_mut(&mut self) -> &mut LaunchFacts {
        &mut self.kernel.facts
    }

    /// Adds a parameter, of which nothing is known.
    pub fn param(&mut self, param: Param) -> ParamId {
        self.kernel.facts.tensors.push(TensorFacts::unknown(param.dtype, param.rank()));
        self.kernel.params.push(param);
        ParamId(self.kernel.params.len() as u32 - 1)
    }

    /// Adds a table, unless the kernel has an equal one.
    pub fn table(&mut self, table: Table) -> TableId {
        let tables = &mut self.kernel.tables;
        let index = tables.iter().position(|known| *known == table).unwrap_or_else(|| {
            tables.push(table);
            tables.len() - 1
        });
        TableId(index as u32)
    }

    /// Starts a region with parameters of these types, and returns them.
    pub fn open_region(&mut self, params: &[Type]) -> Vec<Value> {
        let params: Vec<_> = params.iter().map(|&ty| self.new_value(ty, None)).collect();
        self.open.push(RegionId(self.kernel.regions.len() as u32));
        self.kernel.regions.push(Region { params: params.clone(), ..Region::default() });
        params
    }

    /// Gives the innermost open region one more parameter, and returns it.
    pub fn add_region_param(&mut self, ty: Type) -> Value {
        let (param, region) = (self.new_value(ty, None), self.open[self.open.len() - 1]);
        self.kernel.regions[region.index()].params.push(param);
        param
    }

    /// Goes back into a closed region that no op owns yet, to add ops or change its yields.
    pub fn reopen_region(&mut self, region: RegionId) {
        self.open.push(region);
    }

    /// Ends the innermost region. If no op is given it, it is not part of the kernel.
    pub fn close_region(&mut self, yields: &[Value]) -> RegionId {
        assert!(self.open.len() > 1, "the kernel's body is closed by `finish`");
        let region = self.open.pop().expect("a region is open");
        self.kernel.regions[region.index()].yields = yields.to_vec();
        region
    }

    /// The regions being built, the kernel's body first.
    pub fn open_regions(&self) -> &[RegionId] {
        &self.open
    }

    /// Adds an op, or says in the user's terms why it is ill-typed.
    pub fn try_op(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Result<&Op, Box<Diagnostic>> {
        self.try_op_at(self.open.len() - 1, kind, operands, regions)
    }

    /// Like [`Builder::try_op`], but into `open_regions()[depth]`, ahead of the regions open in it.
    pub fn try_op_at(
        &mut self,
        depth: usize,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Result<&Op, Box<Diagnostic>> {
        let span = self.span;
        let types =
            Typing { kernel: &self.kernel, kind, operands, regions, span }.result_types()?;
        let id = OpId(self.kernel.ops.len() as u32);
        let results = types.into_iter().map(|ty| self.new_value(ty, Some(id))).collect();
        self.kernel.ops.push(Op {
            kind,
            operands: operands.into(),
            results,
            regions: regions.into(),
            span,
        });
        self.kernel.regions[self.open[depth].index()].ops.push(id);
        Ok(&self.kernel[id])
    }

    /// Says what a [checked run](crate::check) is to expect of the op that was added last.
    pub fn expect(&mut self, expectation: Expectation) {
        let last = self.kernel.ops.len().checked_sub(1).expect("an op has been added");
        self.kernel.expectations.push((OpId(last as u32), expectation));
    }

    /// Adds an op that is known to be well-typed.
    pub fn op(&mut self, kind: OpKind, operands: &[Value], regions: &[RegionId]) -> &Op {
        self.try_op(kind, operands, regions)
            .unwrap_or_else(|error| panic!("ill-typed `{}`: {}", kind.name(), error.message))
    }

    /// Adds a well-typed op that has one result and no regions.
    pub fn value(&mut self, kind: OpKind, operands: &[Value]) -> Value {
        self.op(kind, operands, &[]).result()
    }

    /// Adds a scalar constant.
    pub fn constant(&mut self, scalar: Scalar) -> Value {
        self.value(OpKind::Constant(scalar), &[])
    }

    /// Adds a `u64` constant.
    pub fn index(&mut self, value: u64) -> Value {
        self.constant(Scalar::from_bits(Dtype::U64, value))
    }

    /// Adds `x op y`.
    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.value(OpKind::Binary(op), &[x, y])
    }

    /// `value` with this shape, by the ops that lowered IR allows; by none if it has the shape.
    pub fn broadcast(&mut self, mut value: Value, shape: Shape) -> Value {
        let from = self.kernel.shape(value);
        if !from.is_empty() && from.rank() < shape.rank() {
            value = self.value(OpKind::Reshape(from.with_rank(shape.rank())), &[value]);
        }
        if self.kernel.shape(value) == shape {
            value
        } else {
            self.value(OpKind::Broadcast(shape), &[value])
        }
    }

    /// The finished kernel.
    pub fn finish(self) -> Kernel {
        assert_eq!(self.open.len(), 1, "every region is closed");
        self.kernel
    }

    fn new_value(&mut self, ty: Type, producer: Option<OpId>) -> Value {
        self.kernel.values.push((ty, producer));
        Value(self.kernel.values.len() as u32 - 1)
    }
}
