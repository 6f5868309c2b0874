//! The traversal that every pass shares: read one kernel in order, and build another.
//!
//! A pass says what becomes of each op. New ops inherit the span of the op being rewritten.

use smallvec::SmallVec;

use crate::{Builder, Kernel, Op, OpKind, RegionId, Scalar, Shape, Type, Value, ValueMap};

pub(crate) type Values = SmallVec<[Value; 8]>;

/// A kernel being read, the one being built from it, and which value stands for which.
pub(crate) struct Rewriter<'k> {
    pub old: &'k Kernel,
    pub new: Builder,
    images: ValueMap<Value>,
}

impl<'k> Rewriter<'k> {
    pub fn new(old: &'k Kernel) -> Rewriter<'k> {
        Rewriter { old, new: Builder::like(old), images: old.value_map(Value(u32::MAX)) }
    }

    /// The new value that stands for `old`.
    pub fn image(&self, old: Value) -> Value {
        self.images[old]
    }

    pub fn images(&self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.images[value]).collect()
    }

    /// Lets each of `new` stand for its partner in `old`.
    pub fn bind(&mut self, old: &[Value], new: &[Value]) {
        debug_assert_eq!(old.len(), new.len());
        old.iter().zip(new).for_each(|(&old, &new)| self.images[old] = new);
    }

    /// Opens a new region whose parameters stand for `params`.
    pub fn open(&mut self, params: &[Value]) -> Vec<Value> {
        let types: Vec<Type> = params.iter().map(|&param| self.old.type_of(param)).collect();
        let new = self.new.open_region(&types);
        self.bind(params, &new);
        new
    }

    /// Adds an op, and returns its results.
    pub fn results(&mut self, kind: OpKind, operands: &[Value], regions: &[RegionId]) -> Values {
        Values::from_slice(&self.new.op(kind, operands, regions).results)
    }

    /// Adds an op to an enclosing region, ahead of the ones that are open in it.
    pub fn results_at(
        &mut self,
        depth: usize,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Values {
        let op = self.new.try_op_at(depth, kind, operands, regions);
        Values::from_slice(&op.expect("moving an op keeps it well-typed").results)
    }

    /// How many regions enclose the next op, besides the kernel's body.
    pub fn depth(&self) -> usize {
        self.new.open_regions().len() - 1
    }

    /// The shape of a new value.
    pub fn shape(&self, new: Value) -> Shape {
        self.new.kernel().shape(new)
    }

    /// Adds a tile with `scalar` in every lane.
    pub fn splat(&mut self, scalar: Scalar, shape: Shape) -> Value {
        let constant = self.new.constant(scalar);
        self.new.broadcast(constant, shape)
    }

    /// `new` with this shape, by no op if it has it.
    pub fn reshape(&mut self, new: Value, shape: Shape) -> Value {
        if self.shape(new) == shape { new } else { self.new.value(OpKind::Reshape(shape), &[new]) }
    }

    /// The constant that an elementwise op makes of these new values, if they are all constants.
    pub fn evaluate(&self, kind: OpKind, operands: &[Value]) -> Option<Scalar> {
        let constants = operands.iter().map(|&operand| self.new.kernel().constant(operand));
        Scalar::evaluate(kind, &constants.collect::<Option<SmallVec<[Scalar; 3]>>>()?)
    }
}

/// A rewrite of a whole kernel.
pub(crate) trait Pass<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k>;

    /// Builds what takes the place of `op`, and binds its results.
    fn rewrite(&mut self, op: &'k Op);

    /// Rewrites the kernel's body. The result is in the rewriter.
    fn run(&mut self) {
        self.inline(Kernel::BODY);
    }

    fn visit(&mut self, op: &'k Op) {
        let outer = std::mem::replace(&mut self.rewriter().new.span, op.span);
        self.rewrite(op);
        self.rewriter().new.span = outer;
    }

    /// Rewrites the ops of `region` into the open one, and returns what it yields.
    fn inline(&mut self, region: RegionId) -> Values {
        let old = self.rewriter().old;
        old.ops(region).for_each(|op| self.visit(op));
        self.rewriter().images(&old[region].yields)
    }

    /// Rewrites `region` of `owner` into a new region with the same parameters.
    fn region(&mut self, _owner: &'k Op, region: RegionId) -> RegionId {
        let old = self.rewriter().old;
        self.rewriter().open(&old[region].params);
        let yields = self.inline(region);
        self.rewriter().new.close_region(&yields)
    }

    /// Keeps `op`, and rewrites its regions.
    fn keep(&mut self, op: &'k Op) {
        let operands = self.rewriter().images(&op.operands);
        let regions: SmallVec<[RegionId; 2]> =
            op.regions.iter().map(|&region| self.region(op, region)).collect();
        let rewriter = self.rewriter();
        let results = rewriter.results(op.kind, &operands, &regions);
        rewriter.bind(&op.results, &results);
    }
}
