//! Proves that blocks keep to their own parts of a tensor.
//!
//! Say that an access's index along some axis of its tensor is `64 * block_id(1)` plus something
//! below 64. It then *stakes* stretches of 64 along that axis, one for each `block_id(1)`. If all
//! the accesses to a tensor make one stake, no two blocks that differ in that id meet there.

use rustc_hash::FxHashMap;

use super::GridAxes;
use crate::facts::{self, IntFacts};
use crate::{BinaryOp, Dtype, Effect, Kernel, Op, OpKind, ParamId, Value, ValueMap, Window};

/// No launch of more blocks than this ever ends. Below it, no stretch starts past 2^64.
const MOST_BLOCKS: u64 = 1 << 38;
const LONGEST_STRETCH: u64 = u64::MAX / MOST_BLOCKS;

#[derive(Clone, Copy, PartialEq)]
struct Stake {
    grid_axis: usize,
    tensor_axis: usize,
    stretch: u64,
}

/// The tensors in which two blocks might race, if the grid has several along each of `long`.
///
/// Any other is only read, or only updated atomically, or divided among the blocks.
pub fn unproved(kernel: &Kernel, long: GridAxes) -> Vec<ParamId> {
    let proof = Proof { kernel, facts: facts::analyse(kernel) };
    let mut accesses: FxHashMap<ParamId, Vec<&Op>> = FxHashMap::default();
    kernel.walk(Kernel::BODY, &mut |op| {
        if let Effect::Reads(tensor) | Effect::Writes(tensor) | Effect::Synchronises(tensor) =
            op.kind.effect()
        {
            accesses.entry(tensor).or_default().push(op);
        }
    });
    let is_safe = |tensor, ops: &[&Op]| {
        ops.iter().all(|op| op.kind.effect() == Effect::Reads(tensor))
            || ops.iter().all(|op| matches!(op.kind, OpKind::Atomic(..)))
            || proof.divides(tensor, ops, long)
    };
    let tensors = kernel.params().map(|(tensor, _)| tensor);
    tensors.filter(|&it| accesses.get(&it).is_some_and(|ops| !is_safe(it, ops))).collect()
}

struct Proof<'k> {
    kernel: &'k Kernel,
    facts: ValueMap<IntFacts>,
}

/// One of the numbers whose sum is an index.
#[derive(Clone, Copy)]
enum Term {
    Value(Value),
    /// A window's lane, of this many.
    Lane(usize),
}

impl Proof<'_> {
    fn divides(&self, tensor: ParamId, accesses: &[&Op], long: GridAxes) -> bool {
        let mut common = self.stakes(tensor, accesses[0]);
        for access in &accesses[1..] {
            let own = self.stakes(tensor, access);
            common.retain(|stake| own.contains(stake));
        }
        long.iter().all(|axis| common.iter().any(|stake| stake.grid_axis == axis))
    }

    fn stakes(&self, tensor: ParamId, access: &Op) -> Vec<Stake> {
        let indices = self.indices(tensor, access).unwrap_or_default();
        indices.iter().enumerate().filter_map(|(axis, terms)| self.stake(axis, terms)).collect()
    }

    /// The terms of the index along each axis of the tensor, if no view has flipped or reshaped it.
    fn indices(&self, tensor: ParamId, access: &Op) -> Option<Vec<Vec<Term>>> {
        let mut indices = vec![Vec::new(); self.kernel[tensor].rank()];
        let axis_of = |stride| match self.source(stride)?.kind {
            OpKind::Stride(own, axis) if own == tensor => Some(axis),
            _ => None,
        };
        let (offset, shape) = match access.kind {
            OpKind::Load(_, shape) => (access.operands[0], Some(shape)),
            OpKind::Store(_) => {
                (access.operands[0], Some(self.kernel.shape(*access.operands.last()?)))
            }
            _ => (access.operands[1], None),
        };
        if let Some(shape) = shape {
            let Window { origins, strides, .. } = Window::of(&access.operands);
            for ((&origin, &stride), &lanes) in origins.iter().zip(strides).zip(&*shape) {
                let terms = self.addends(origin).into_iter().map(Term::Value);
                indices[axis_of(stride)?].extend(terms.chain([Term::Lane(lanes)]));
            }
        }
        for step in self.addends(offset).into_iter().filter(|&it| self.number(it) != Some(0)) {
            let [index, stride] = self.operands(step, BinaryOp::Mul)?;
            let cast = self.source(index).filter(|op| op.kind == OpKind::Cast(Dtype::I64))?;
            let index = Some(cast.operands[0]).filter(|&it| self.kernel.dtype(it) == Dtype::U64)?;
            indices[axis_of(stride)?].extend(self.addends(index).into_iter().map(Term::Value));
        }
        Some(indices)
    }

    fn stake(&self, tensor_axis: usize, terms: &[Term]) -> Option<Stake> {
        let (mut scaled, mut rest) = (None, 0);
        for &term in terms {
            match term {
                Term::Lane(lanes) => rest += lanes as i128 - 1,
                Term::Value(value) => match self.scaled_id(value) {
                    found @ Some(_) if scaled.is_none() => scaled = found,
                    _ => rest += self.facts[value].max(),
                },
            }
        }
        let (grid_axis, stretch) = scaled?;
        (rest < stretch.into()).then_some(Stake { grid_axis, tensor_axis, stretch })
    }

    /// The axis and the factor, if `value` is a block's id times a constant.
    fn scaled_id(&self, value: Value) -> Option<(usize, u64)> {
        let (value, factor) = self.with_constant(value, BinaryOp::Mul).unwrap_or((value, 1));
        let id = match self.with_constant(value, BinaryOp::Min) {
            Some((id, most)) if most >= MOST_BLOCKS => id,
            _ => value,
        };
        let OpKind::BlockId(axis) = self.source(id)?.kind else { return None };
        (factor <= LONGEST_STRETCH).then_some((axis, factor))
    }

    /// The operands of a commutative operator, the constant one second.
    fn with_constant(&self, value: Value, operator: BinaryOp) -> Option<(Value, u64)> {
        let [x, y] = self.operands(value, operator)?;
        [(x, y), (y, x)].into_iter().find_map(|(x, y)| Some((x, self.number(y)?)))
    }

    /// Values that add up to `sum`. There are few, however often a sum has been doubled.
    fn addends(&self, sum: Value) -> Vec<Value> {
        let (mut found, mut pending) = (Vec::new(), vec![sum]);
        while let Some(value) = pending.pop() {
            match self.operands(value, BinaryOp::Add) {
                Some(both) if found.len() + pending.len() < 32 => pending.extend(both),
                _ => found.push(value),
            }
        }
        found
    }

    fn operands(&self, value: Value, operator: BinaryOp) -> Option<[Value; 2]> {
        let op = self.source(value).filter(|op| op.kind == OpKind::Binary(operator))?;
        Some([op.operands[0], op.operands[1]])
    }

    fn number(&self, value: Value) -> Option<u64> {
        self.kernel.constant(value).map(|scalar| scalar.bits())
    }

    /// The op that computes the lanes of `value`, wherever they have been moved since.
    fn source(&self, value: Value) -> Option<&Op> {
        let mut op = self.kernel.producer(value)?;
        while let OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) = op.kind {
            op = self.kernel.producer(op.operands[0])?;
        }
        Some(op)
    }
}
