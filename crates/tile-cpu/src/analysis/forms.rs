//! The tiles that a few scalars describe: those with one value, those that are linear in their
//! lanes' positions, and masks that are true in a box.

use smallvec::{SmallVec, smallvec};
use tile_ir::facts::{self, AxisFacts, IntFacts};
use tile_ir::{BinaryOp, CompareOp, Dtype, Kernel, Op, OpKind, Shape, Value, ValueMap};

/// Each use of a form repeats its scalar work, so larger ones are left as tiles.
const MOST_TESTS: usize = 12;
const MOST_LINEAR_OPS: u8 = 64;

/// Something that a mask's true lanes pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// This uniform value is true.
    Uniform(Value),
    /// The lane is among the first `count` along the axis.
    Below { axis: usize, count: Value },
    /// The linear `index`, which moves by `step` along the axis alone, is below the uniform `limit`.
    Inside { axis: usize, index: Value, step: i16, limit: Value },
}

pub type Tests = SmallVec<[Test; 2]>;

#[derive(Clone)]
enum Form {
    Other,
    Uniform,
    /// A 64-bit integer, made by this many ops.
    Linear(u8),
    Mask(Tests),
}

pub struct Forms(ValueMap<Form>);

impl Forms {
    pub fn of(kernel: &Kernel, bounds: &ValueMap<IntFacts>) -> Forms {
        let (mut forms, lanes) =
            (Forms(kernel.value_map(Form::Other)), facts::analyse_lanes(kernel, bounds));
        kernel.walk(Kernel::BODY, &mut |op| {
            let params = op.regions.iter().flat_map(|&region| &kernel[region].params);
            for &value in params.chain(&op.results) {
                let moves = matches!(
                    op.kind,
                    OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_)
                );
                let copies = (moves || op.kind.is_elementwise())
                    && op.operands.iter().all(|&x| forms.is_uniform(x));
                forms.0[value] = if copies || kernel.shape(value).elements() == 1 {
                    Form::Uniform
                } else if let Some(ops) =
                    forms.linear(kernel, op).filter(|&ops| ops <= MOST_LINEAR_OPS)
                {
                    Form::Linear(ops)
                } else {
                    let tests = forms.mask(kernel, op, bounds, |index| &lanes[index][..]);
                    tests.filter(|tests| tests.len() <= MOST_TESTS).map_or(Form::Other, Form::Mask)
                };
            }
        });
        forms
    }

    /// Whether all its lanes are equal, by the way that it is made.
    pub fn is_uniform(&self, value: Value) -> bool {
        matches!(self.0[value], Form::Uniform)
    }

    pub fn is_linear(&self, value: Value) -> bool {
        self.linear_ops(value).is_some()
    }

    /// The tests that make up a mask.
    pub fn tests(&self, mask: Value) -> Option<Tests> {
        match &self.0[mask] {
            Form::Uniform => Some(smallvec![Test::Uniform(mask)]),
            Form::Mask(tests) => Some(tests.clone()),
            _ => None,
        }
    }

    /// Whether it is a mask of padding, which most blocks find to be all true.
    pub fn is_padding_mask(&self, value: Value) -> bool {
        matches!(&self.0[value], Form::Mask(tests) if !tests.iter().any(|test| matches!(test, Test::Inside { .. })))
    }

    fn linear_ops(&self, value: Value) -> Option<u8> {
        match self.0[value] {
            Form::Uniform => Some(0),
            Form::Linear(ops) => Some(ops),
            _ => None,
        }
    }

    fn linear(&self, kernel: &Kernel, op: &Op) -> Option<u8> {
        let is_wide = |&value: &Value| matches!(kernel.dtype(value), Dtype::U64 | Dtype::I64);
        let keeps = match op.kind {
            OpKind::Iota(_) | OpKind::Cast(_) | OpKind::Bitcast(_) => true,
            OpKind::Binary(BinaryOp::Add | BinaryOp::Sub) => true,
            OpKind::Binary(BinaryOp::Mul) => op.operands.iter().any(|&x| self.is_uniform(x)),
            OpKind::Binary(BinaryOp::Shl) => self.is_uniform(op.operands[1]),
            _ => keeps_axes(kernel, op),
        };
        let keeps = keeps && op.operands.iter().chain(&op.results).all(is_wide);
        keeps.then(|| op.operands.iter().try_fold(1, |ops, &x| Some(ops + self.linear_ops(x)?)))?
    }

    fn mask<'a>(
        &self,
        kernel: &Kernel,
        op: &Op,
        bounds: &ValueMap<IntFacts>,
        lanes: impl Fn(Value) -> &'a [AxisFacts],
    ) -> Option<Tests> {
        match (op.kind, &op.operands[..]) {
            (OpKind::LanesBelow(_), &[count]) => Some(smallvec![Test::Below { axis: 0, count }]),
            (OpKind::Binary(BinaryOp::And), &[x, y]) if kernel.dtype(x) == Dtype::Bool => {
                let (mut all, more) = (self.tests(x)?, self.tests(y)?);
                all.retain(|test| !more.contains(test));
                all.extend(more);
                Some(all)
            }
            (OpKind::Compare(CompareOp::Lt), &[index, limit]) => {
                // Below such a limit, an index that wraps round passes in only one run of lanes.
                let is_modest =
                    kernel.dtype(limit) == Dtype::U64 && bounds[limit].max() <= i64::MAX.into();
                let mut moving =
                    lanes(index).iter().enumerate().filter(|(_, facts)| facts.step != Some(0));
                let (axis, facts) = moving.next()?;
                let step = i16::try_from(facts.step?).ok()?;
                let is_steady = moving.next().is_none() && self.is_linear(index);
                (is_steady && is_modest && self.is_uniform(limit))
                    .then(|| smallvec![Test::Inside { axis, index, step, limit }])
            }
            (_, &[x]) if keeps_axes(kernel, op) => {
                let (mut tests, rank) = (self.tests(x)?, kernel.shape(op.result()).rank());
                for test in &mut tests {
                    if let Test::Below { axis, .. } | Test::Inside { axis, .. } = test {
                        *axis = (0..rank).find(|&to| source_axis(kernel, op, to) == Some(*axis))?;
                    }
                }
                Some(tests)
            }
            _ => None,
        }
    }
}

/// The axes of more than one lane.
pub fn long_axes(shape: Shape) -> impl DoubleEndedIterator<Item = usize> {
    (0..shape.rank()).filter(move |&axis| shape[axis] > 1)
}

/// Whether `op` only repeats its operand, or renumbers its axes.
pub fn keeps_axes(kernel: &Kernel, op: &Op) -> bool {
    let extents = |shape: Shape| long_axes(shape).map(move |axis| shape[axis]);
    match op.kind {
        OpKind::Reshape(shape) => extents(shape).eq(extents(kernel.shape(op.operands[0]))),
        kind => matches!(kind, OpKind::Broadcast(_) | OpKind::Permute(_)),
    }
}

/// The operand's axis of more than one lane that such an op, or a slice, makes `axis` of its result.
pub fn source_axis(kernel: &Kernel, op: &Op, axis: usize) -> Option<usize> {
    let from = kernel.shape(op.operands[0]);
    let source = match op.kind {
        OpKind::Permute(order) => order.source(axis),
        OpKind::Reshape(to) => long_axes(from).nth(long_axes(to).position(|at| at == axis)?)?,
        _ => axis,
    };
    (*from.get(source)? > 1).then_some(source)
}
