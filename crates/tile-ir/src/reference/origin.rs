//! What the text of a kernel says of a value, whatever it holds.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::Machine;
use super::tile::Tile;
use crate::{Effect, Op, OpKind, Value};

#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The same for single elements that are computed in the same way from the same values.
    pub name: u64,
    pub is_constant: bool,
    /// How many of the maps round it, from the outermost, have lanes that it may differ between.
    pub maps: usize,
}

pub(super) fn name(parts: impl Hash) -> u64 {
    FxBuildHasher.hash_one(parts)
}

impl Origin {
    /// For a value that is like no other.
    pub fn unique(value: Value, maps: usize) -> Origin {
        Origin { name: name(value), is_constant: false, maps }
    }
}

impl Machine<'_> {
    /// How many maps any of `values` may differ within.
    pub(super) fn spread(&self, values: &[Value]) -> usize {
        values.iter().map(|value| self.origins[value].maps).max().unwrap_or(0)
    }

    /// Whether `op` works on single elements, and gives the same wherever it is done.
    pub(super) fn is_index_work(&self, op: &Op) -> bool {
        let kernel = self.kernel;
        let repeats = match op.kind.effect() {
            _ if op.kind == OpKind::If => {
                op.regions.iter().flat_map(|&arm| kernel.ops(arm)).all(|op| self.is_index_work(op))
            }
            Effect::Pure => !matches!(op.kind, OpKind::Math(_) | OpKind::Sort(_)),
            Effect::Reads(tensor) => !kernel[tensor].is_writable(),
            _ => false,
        };
        let is_single = |&value: &Value| kernel.shape(value).elements() == 1;
        repeats && (op.kind == OpKind::If || op.operands.iter().chain(&op.results).all(is_single))
    }

    /// The origin of `tile`, which `op` has just given as its result number `slot`.
    pub(super) fn origin(&self, op: &Op, slot: usize, tile: &Tile) -> Origin {
        let (kernel, result) = (self.kernel, op.results[slot]);
        let unique = Origin::unique(result, self.result_spread(op, slot));
        if !op.regions.is_empty() || !self.is_index_work(op) {
            return unique;
        }
        let shapes = || op.operands.iter().chain([&result]).map(|&value| kernel.shape(value));
        let operands = Vec::from_iter(op.operands.iter().map(|value| self.origins[value]));
        let is_constant = (op.kind.is_elementwise() || matches!(op.kind, OpKind::Constant(_)))
            && shapes().all(|shape| shape.is_empty())
            && operands.iter().all(|operand| operand.is_constant);
        let name = match is_constant {
            true => name(OpKind::Constant(tile.lanes[0])),
            false => name((op.kind, Vec::from_iter(operands.iter().map(|operand| operand.name)))),
        };
        Origin { name, is_constant, ..unique }
    }

    pub(super) fn result_spread(&self, op: &Op, slot: usize) -> usize {
        let (operands, all) = (self.spread(&op.operands), self.maps.len());
        match op.kind {
            OpKind::Map | OpKind::For | OpKind::Loop | OpKind::Atomic(..) => all,
            OpKind::Gather(_) | OpKind::Take if self.diverged && operands > 0 => all,
            OpKind::If if self.pads => {
                let yields = op.regions.iter().map(|&arm| self.kernel[arm].yields[slot]);
                operands.max(self.spread(&Vec::from_iter(yields)))
            }
            _ => operands,
        }
    }
}
