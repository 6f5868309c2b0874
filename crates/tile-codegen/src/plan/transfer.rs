//! Decides whether TMA can move the tile of a load or a store.
//!
//! It can if the window is a view that the host can describe: extents and strides that hold for the
//! whole launch, all 16-byte aligned, and an offset that is a sum of indices times such strides.
//! Each of those terms becomes a further axis of the map.

use tile_ir::{BinaryOp, CompareOp, Dtype, Op, OpKind, ParamId, Value, Window};

use super::Plan;
use crate::SlotSource;
use crate::layout::{Panels, VECTOR_BYTES};
use crate::tensor_map::{Formula, MAX_MAP_RANK, MapAxis, TensorMap};

/// How many ops deep a formula can be.
const FORMULA_DEPTH: usize = 6;

/// A tile with two long axes, of which one is contiguous.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub panels: Panels,
    /// The axis that lines run along.
    pub along: usize,
    /// The axis that numbers the lines.
    pub across: usize,
}

/// An access by TMA.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub matrix: Matrix,
    /// Its box is one panel wide.
    pub map: TensorMap,
    /// The coordinate on each axis of the map past the matrix's two.
    pub indices: Vec<Value>,
    /// How many blocks fetch a share of it for all of them.
    pub parts: usize,
}

impl Plan<'_> {
    /// The tile of the load or store `op` as a matrix, if it can lie in panels.
    pub(super) fn matrix(&self, op: &Op) -> Option<Matrix> {
        let access = Some(self.access(op)).filter(|access| access.contiguous)?;
        let (shape, along) = (access.order.shape, access.order.fastest);
        let [across] = shape.long_axes().filter(|&axis| axis != along).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Matrix {
            panels: Panels::new(shape[across], shape[along], access.order.element_bytes)?,
            along,
            across,
        })
    }

    pub(super) fn transfer(&self, op: &Op, parts: usize) -> Option<Transfer> {
        let (matrix, access, window) =
            (self.matrix(op)?, self.access(op), Window::of(&op.operands));
        let element_bytes = access.order.element_bytes;
        let facts = &self.kernel.facts.tensors[access.tensor.index()];
        let is_small = facts
            .extents
            .iter()
            .chain(&facts.strides)
            .all(|facts| facts.min() >= 0 && facts.fits(Dtype::I32));
        if !is_small || element_bytes << access.order.vector_bits != VECTOR_BYTES {
            return None;
        }

        let mut axes = Vec::new();
        for (axis, lanes) in [
            (matrix.along, matrix.panels.panel_length()),
            (matrix.across, matrix.panels.box_lines(parts)?),
        ] {
            let stride = if axis == matrix.along {
                Formula::Constant(1)
            } else {
                self.map_stride(window.strides[axis], element_bytes)?
            };
            let extent = self
                .formula_or_zero(window.extents[axis])
                .filter(|_| self.facts[window.extents[axis]].fits(Dtype::I32))?;
            axes.push(MapAxis { extent, stride, lanes });
        }
        let short =
            (0..window.origins.len()).filter(|axis| ![matrix.along, matrix.across].contains(axis));
        let mut terms: Vec<_> =
            short.map(|axis| (window.origins[axis], window.strides[axis])).collect();
        terms.retain(|&(index, _)| self.facts[index].value() != Some(0));
        let mut offset = Formula::Constant(0);
        let known = terms.len();
        self.split_offset(window.offset, &mut offset, &mut terms)?;
        let is_coordinate = |&(index, _): &(Value, Value)| {
            self.facts[index].min() >= 0 && self.facts[index].fits(Dtype::I32)
                || self.is_empty_unless_small(window.extents[matrix.across], index)
        };
        if !terms[known..].iter().all(is_coordinate) {
            return None;
        }
        for &(_, stride) in &terms {
            let stride = self.map_stride(stride, element_bytes)?;
            let steps = self.last_offset(access.tensor).binary(BinaryOp::Div, stride.clone());
            let extent = steps
                .binary(BinaryOp::Add, Formula::Constant(1))
                .binary(BinaryOp::Min, Formula::Constant(1 << 31));
            axes.push(MapAxis { extent, stride, lanes: 1 });
        }
        let indices = terms.into_iter().map(|(index, _)| index).collect();
        (axes.len() <= MAX_MAP_RANK).then_some(Transfer {
            matrix,
            map: TensorMap { tensor: access.tensor, element_bytes, offset, axes },
            indices,
            parts,
        })
    }

    /// Whether `extent` is zero wherever `index` would not be a coordinate, as in a view of `index_axis`.
    fn is_empty_unless_small(&self, extent: Value, index: Value) -> bool {
        let made = |value| self.kernel.producer(value).map(|op| (op.kind, &op.operands[..]));
        match made(extent) {
            Some((OpKind::Select, &[test, chosen, other]))
                if self.facts[other].value() == Some(0) =>
            {
                let bounds = matches!(
                    (made(test), made(index)),
                    (Some((OpKind::Compare(CompareOp::Lt), &[x, end])), Some((OpKind::Cast(_), &[y])))
                        if x == y && self.kernel.dtype(x) == Dtype::U64 && self.facts[end].fits(Dtype::I32)
                );
                bounds || self.is_empty_unless_small(chosen, index)
            }
            Some((OpKind::Binary(BinaryOp::Min), sides)) => {
                sides.iter().any(|&side| self.is_empty_unless_small(side, index))
            }
            _ => false,
        }
    }

    fn map_stride(&self, stride: Value, element_bytes: usize) -> Option<Formula> {
        let facts = self.facts[stride];
        let suits =
            facts.fits(Dtype::U32) && facts.is_multiple_of((VECTOR_BYTES / element_bytes) as u64);
        // A map cannot repeat a line.
        self.formula(stride).filter(|_| suits && facts.value() != Some(0))
    }

    /// Adds each addend of `offset` to what is `fixed` for the launch, or to `terms` as an index and a stride.
    fn split_offset(
        &self,
        offset: Value,
        fixed: &mut Formula,
        terms: &mut Vec<(Value, Value)>,
    ) -> Option<()> {
        if let Some(addend) = self.formula(offset) {
            *fixed = fixed.clone().binary(BinaryOp::Add, addend);
            return Some(());
        }
        let op = self.kernel.producer(offset)?;
        match (op.kind, &op.operands[..]) {
            (OpKind::Binary(BinaryOp::Add), addends) => {
                addends.iter().try_for_each(|&addend| self.split_offset(addend, fixed, terms))
            }
            (OpKind::Binary(BinaryOp::Mul), &[x, y]) => {
                let (index, stride) = if self.formula(y).is_some() { (x, y) } else { (y, x) };
                terms.push((index, stride));
                Some(())
            }
            _ => None,
        }
    }

    /// The offset of the tensor's last element.
    fn last_offset(&self, tensor: ParamId) -> Formula {
        (0..self.kernel[tensor].rank()).fold(Formula::Constant(0), |sum, axis| {
            let [extent, stride] = [SlotSource::Extent, SlotSource::Stride]
                .map(|source| Formula::Input(source(tensor, axis)));
            sum.binary(
                BinaryOp::Add,
                extent
                    .binary(BinaryOp::SaturatingSub, Formula::Constant(1))
                    .binary(BinaryOp::Mul, stride),
            )
        })
    }

    /// `value` as the host can work it out, if it can and is never negative.
    fn formula(&self, value: Value) -> Option<Formula> {
        self.formula_within(value, FORMULA_DEPTH)
    }

    fn formula_within(&self, value: Value, depth: usize) -> Option<Formula> {
        let (op, dtype, depth) =
            (self.kernel.producer(value)?, self.kernel.dtype(value), depth.checked_sub(1)?);
        Some(match (op.kind, &op.operands[..]) {
            _ if !dtype.is_int() || self.facts[value].min() < 0 => return None,
            (OpKind::Constant(scalar), _) => Formula::Constant(scalar.bits()),
            (OpKind::Argument(param), _) => Formula::Input(SlotSource::Scalar(param)),
            (OpKind::Extent(tensor, axis), _) => Formula::Input(SlotSource::Extent(tensor, axis)),
            (OpKind::Stride(tensor, axis), _) => Formula::Input(SlotSource::Stride(tensor, axis)),
            (OpKind::Cast(_), &[x]) if self.facts[x].fits(dtype) => {
                self.formula_within(x, depth)?
            }
            (OpKind::Binary(op), &[x, y]) if dtype.size() == 8 => {
                self.formula_within(x, depth)?.binary(op, self.formula_within(y, depth)?)
            }
            _ => return None,
        })
    }

    /// A formula that `value` equals, unless that is zero.
    fn formula_or_zero(&self, value: Value) -> Option<Formula> {
        self.formula(value).or_else(|| {
            let op = self.kernel.producer(value)?;
            match (op.kind, &op.operands[..]) {
                (OpKind::Select, &[_, chosen, other]) if self.facts[other].value() == Some(0) => {
                    self.formula_or_zero(chosen)
                }
                (OpKind::Binary(BinaryOp::Min), &[x, y]) => {
                    Some(self.formula_or_zero(x)?.binary(BinaryOp::Min, self.formula_or_zero(y)?))
                }
                _ => None,
            }
        })
    }
}
