//! Follows one block of one launch as far as can be done without reading a tensor.
//!
//! It works out the first lane of each value, and goes round each loop once. It stops where the
//! block might have ended, so every store that it passes is sure to run.

use smallvec::SmallVec;

use crate::{Dtype, Kernel, Op, OpId, OpKind, RegionId, Scalar, Value, ValueMap, Window};

/// What is known of the first lane of a tile.
#[derive(Clone, Copy, Default)]
struct Lane {
    value: Option<Scalar>,
    /// Whether it is sure not to be padding.
    counts: bool,
}

pub(crate) struct Witness<'k> {
    /// The stores and scatters whose first lane is sure to be written.
    pub writes: Vec<OpId>,
    kernel: &'k Kernel,
    block: [u64; 3],
    grid: [u64; 3],
    given: &'k dyn Fn(OpKind) -> Option<Scalar>,
    lanes: ValueMap<Lane>,
}

impl<'k> Witness<'k> {
    pub fn of(
        kernel: &'k Kernel,
        block: [u64; 3],
        grid: [u64; 3],
        given: &'k dyn Fn(OpKind) -> Option<Scalar>,
    ) -> Witness<'k> {
        let lanes = kernel.value_map(Lane::default());
        let mut witness = Witness { writes: Vec::new(), kernel, block, grid, given, lanes };
        witness.region(Kernel::BODY);
        witness
    }

    /// The whole of `value`, if it has one lane and that is known.
    pub fn scalar(&self, value: Value) -> Option<Scalar> {
        self.lanes[value].value.filter(|_| self.kernel.shape(value).elements() == 1)
    }

    fn number(&self, value: Value) -> Option<i128> {
        self.lanes[value].value.map(Scalar::to_int)
    }

    fn is_below(&self, x: Value, limit: Value) -> bool {
        self.number(x).zip(self.number(limit)).is_some_and(|(x, limit)| x < limit)
    }

    /// Whether the first lane of a load's or a store's window is in bounds.
    fn starts_inside(&self, op: &Op) -> bool {
        let Window { origins, extents, .. } = Window::of(&op.operands);
        origins.iter().zip(extents).all(|(&origin, &extent)| self.is_below(origin, extent))
    }

    fn all_count(&self, op: &Op) -> bool {
        op.operands.iter().all(|&operand| self.lanes[operand].counts)
    }

    /// Gives `None` unless the block is sure to go on afterwards.
    fn region(&mut self, region: RegionId) -> Option<()> {
        let kernel = self.kernel;
        for &id in &kernel[region].ops {
            let op = &kernel[id];
            match op.kind {
                OpKind::Exit => return None,
                OpKind::Store(_) if self.starts_inside(op) => self.writes.push(id),
                OpKind::Scatter(_)
                    if self.all_count(op) && self.number(op.operands[0]) == Some(1) =>
                {
                    self.writes.push(id);
                }
                _ if !op.regions.is_empty() => self.control(op)?,
                _ if op.results.len() == 1 => self.lanes[op.result()] = self.first_lane(op),
                _ => {}
            }
        }
        Some(())
    }

    fn control(&mut self, op: &Op) -> Option<()> {
        let kernel = self.kernel;
        match op.kind {
            OpKind::If if let Some(condition) = self.number(op.operands[0]) => {
                let arm = op.regions[usize::from(condition == 0)];
                self.region(arm)?;
                for (&result, &value) in op.results.iter().zip(&kernel[arm].yields) {
                    self.lanes[result] = self.lanes[value];
                }
                return Some(());
            }
            OpKind::For if self.is_below(op.operands[0], op.operands[1]) => {
                self.lanes[kernel[op.regions[0]].params[0]] = self.lanes[op.operands[0]];
                self.region(op.regions[0])?;
            }
            OpKind::Loop => self.region(op.regions[0])?,
            _ => {}
        }
        let mut may_exit = false;
        for &region in &op.regions {
            kernel.walk(region, &mut |inner| may_exit |= inner.kind == OpKind::Exit);
        }
        (!may_exit).then_some(())
    }

    fn first_lane(&self, op: &Op) -> Lane {
        let known = |value| Lane { value, counts: true };
        let index = |number| known(Some(Scalar::from_bits(Dtype::U64, number)));
        let unknown = Lane { value: None, counts: self.all_count(op) };
        match op.kind {
            OpKind::Constant(scalar) => known(Some(scalar)),
            OpKind::Argument(_) | OpKind::Extent(..) | OpKind::Stride(..) => {
                known((self.given)(op.kind))
            }
            OpKind::BlockId(axis) => index(self.block[axis]),
            OpKind::NumBlocks(axis) => index(self.grid[axis]),
            OpKind::Iota(_) => index(0),
            OpKind::Broadcast(_) | OpKind::Reshape(_) | OpKind::Permute(_) => {
                self.lanes[op.operands[0]]
            }
            OpKind::Load(..) => {
                Lane { counts: unknown.counts && self.starts_inside(op), ..unknown }
            }
            OpKind::Gather(_) | OpKind::Reduce(..) | OpKind::Mma(_) => unknown,
            OpKind::Fill => Lane { value: None, counts: self.lanes[op.operands[1]].counts },
            kind if kind.is_elementwise() => {
                let operands = op.operands.iter().map(|&operand| self.lanes[operand].value);
                let operands: Option<SmallVec<[Scalar; 3]>> = operands.collect();
                Lane { value: operands.and_then(|all| Scalar::evaluate(kind, &all)), ..unknown }
            }
            _ => Lane::default(),
        }
    }
}
