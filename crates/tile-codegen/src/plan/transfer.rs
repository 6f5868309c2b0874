//! Decides whether TMA can move the tile of a load or a store.
//!
//! It can if the window is a view that the host can describe: extents and strides that hold for the
//! whole launch, all 16-byte aligned, and an offset that is a sum of indices times such strides.
//! Each of those terms becomes a further axis of the map.

use tile_ir::{BinaryOp, Dtype, Op, OpKind, ParamId, Value, Window};

use super::Plan;
use super::scalars::{formula, formula_or_zero};
use crate::SlotSource;
use crate::layout::{Panels, VECTOR_BYTES};
use crate::tensor_map::{Formula, MAX_MAP_RANK, MapAxis, TensorMap};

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
                Formula::index(1)
            } else {
                self.map_stride(window.strides[axis], element_bytes)?
            };
            let extent = formula_or_zero(self.kernel, window.extents[axis])
                .filter(|_| self.facts[window.extents[axis]].fits(Dtype::I32))?;
            axes.push(MapAxis { extent, stride, lanes });
        }
        let short =
            (0..window.origins.len()).filter(|axis| ![matrix.along, matrix.across].contains(axis));
        let mut terms: Vec<_> =
            short.map(|axis| (window.origins[axis], window.strides[axis])).collect();
        terms.retain(|&(index, _)| self.facts[index].value() != Some(0));
        let mut offset = Formula::index(0);
        self.split_offset(window.offset, &mut offset, &mut terms)?;
        for &(_, stride) in &terms {
            let stride = self.map_stride(stride, element_bytes)?;
            let steps = self.last_offset(access.tensor).binary(BinaryOp::Div, stride.clone());
            let extent = steps
                .binary(BinaryOp::Add, Formula::index(1))
                .binary(BinaryOp::Min, Formula::index(1 << 31));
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

    fn map_stride(&self, stride: Value, element_bytes: usize) -> Option<Formula> {
        let facts = self.facts[stride];
        let suits =
            facts.fits(Dtype::U32) && facts.is_multiple_of((VECTOR_BYTES / element_bytes) as u64);
        formula(self.kernel, stride).filter(|_| suits).map(Formula::unsigned)
    }

    /// Adds each addend of `offset` to what is `fixed` for the launch, or to `terms` as an index and a stride.
    fn split_offset(
        &self,
        offset: Value,
        fixed: &mut Formula,
        terms: &mut Vec<(Value, Value)>,
    ) -> Option<()> {
        if let Some(addend) = formula(self.kernel, offset).filter(|_| self.facts[offset].min() >= 0)
        {
            *fixed = fixed.clone().binary(BinaryOp::Add, addend.unsigned());
            return Some(());
        }
        let op = self.kernel.producer(offset)?;
        match (op.kind, &op.operands[..]) {
            (OpKind::Binary(BinaryOp::Add), addends) => {
                addends.iter().try_for_each(|&addend| self.split_offset(addend, fixed, terms))
            }
            (OpKind::Binary(BinaryOp::Mul), &[x, y]) => {
                let (index, stride) =
                    if formula(self.kernel, y).is_some() { (x, y) } else { (y, x) };
                terms.push((index, stride));
                (self.facts[index].min() >= 0 && self.facts[index].fits(Dtype::I32)).then_some(())
            }
            _ => None,
        }
    }

    /// The offset of the tensor's last element.
    fn last_offset(&self, tensor: ParamId) -> Formula {
        (0..self.kernel[tensor].rank()).fold(Formula::index(0), |sum, axis| {
            let [extent, stride] = [SlotSource::Extent, SlotSource::Stride]
                .map(|source| Formula::Input(source(tensor, axis), Dtype::U64));
            sum.binary(
                BinaryOp::Add,
                extent
                    .binary(BinaryOp::SaturatingSub, Formula::index(1))
                    .binary(BinaryOp::Mul, stride),
            )
        })
    }
}
