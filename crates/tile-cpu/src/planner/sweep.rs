//! Turns a [`Fusion`] into a [`Sweep`]: a list of kernel calls, with a strip of memory for each result.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tile_ir::{Shape, Value};

use super::Planner;
use super::chain::find_chains;
use super::frame::{Buffer, Frame};
use super::fusion::{Fusion, Sink};
use super::layout::long_axes;
use crate::kernels::{self, Kernel};
use crate::plan::{Call, Port, Reduction, Reg, Role, Step, Sweep, View};

/// A strip that a call can read.
#[derive(Clone, Copy, PartialEq)]
enum Node {
    /// An operand that is ready before any call.
    Ready(Reg),
    /// The result of this call.
    Result(usize),
}

struct Pending {
    kernel: Kernel,
    inputs: [Node; 3],
    /// The port that takes the result, if one does.
    port: Option<Reg>,
}

/// A sweep whose calls have no temporary strips yet.
struct Draft {
    shape: Shape,
    /// The tile's axes in the sweep's order. `None` stands for an axis of one lane.
    axes: SmallVec<[Option<usize>; 4]>,
    ports: Vec<Port>,
    calls: Vec<Pending>,
}

impl<'k> Planner<'k> {
    /// Emits one form of a sweep. With `full`, selects on masks that can be full take their first arm.
    pub(super) fn emit_sweep(
        &mut self,
        fusion: &Fusion<'k>,
        saved: &[(Value, Buffer)],
        sink: &Sink,
        full: bool,
    ) {
        let ty = self.kernel.type_of(fusion.root);
        let inner_axes = fusion.leaves.iter().filter_map(|&leaf| self.inner_axis(leaf));
        let mut draft = Draft::new(ty.shape, inner_axes);
        let wanted = saved.iter().map(|&(value, _)| value).chain([fusion.root]).collect();
        let nodes = self.compute_nodes(&mut draft, fusion, wanted, full);

        for &(value, buffer) in saved {
            let ty = self.kernel.type_of(value);
            let view = self.frame.dense(buffer.address, ty);
            draft.write(&mut self.frame, nodes[&value], &view, ty.dtype.size());
        }
        let root = nodes[&fusion.root];
        let sweep = match *sink {
            Sink::Write(ref view, dtype) => {
                let converted = draft.chain(&kernels::cast(ty.dtype, dtype), [root; 3]);
                draft.write_last(&mut self.frame, converted, view, dtype.size());
                draft.finish(&mut self.frame, converted).0
            }
            Sink::Reduce(ref view, op) => {
                let totals = draft.port(&mut self.frame, view, ty.dtype.size(), Role::Accumulate);
                let (sweep, source) = draft.finish(&mut self.frame, root);
                let kernel = kernels::binary(op.combiner(), ty.dtype);
                let general = kernel.fold.expect("a reduction's combiner can fold");
                let fold = kernels::fold(op, ty.dtype, general);
                let (combine, identity) = (kernel.strip, op.identity(ty.dtype).bits());
                let reduction = Reduction { source, totals, fold, general, combine, identity };
                Sweep { reduction: Some(reduction), ..sweep }
            }
        };
        self.frame.emit(Step::Sweep(Box::new(sweep)));
    }

    /// Adds the ports and calls that the `wanted` values need.
    fn compute_nodes(
        &mut self,
        draft: &mut Draft,
        fusion: &Fusion<'k>,
        mut wanted: FxHashSet<Value>,
        full: bool,
    ) -> FxHashMap<Value, Node> {
        let mut ops = Vec::new();
        for &op in fusion.ops.iter().rev() {
            if wanted.contains(&op.result()) {
                let skipped = full && self.mask_is_full(op).is_some();
                wanted.extend(if skipped { &op.operands[1..2] } else { &op.operands });
                ops.push((op, skipped));
            }
        }

        let mut nodes = FxHashMap::default();
        for &leaf in fusion.leaves.iter().filter(|leaf| wanted.contains(leaf)) {
            let dtype = self.kernel.dtype(leaf);
            let operand = match self.in_register(leaf) {
                Some(register) => self.frame.splat(register, dtype.size()),
                None => {
                    let view = self.view(leaf);
                    draft.port(&mut self.frame, &view, dtype.size(), Role::Read)
                }
            };
            nodes.insert(leaf, Node::Ready(operand));
        }
        for (op, skipped) in ops.into_iter().rev() {
            let node = if skipped {
                nodes[&op.operands[1]]
            } else {
                let last = op.operands[op.operands.len() - 1];
                let recipe = kernels::recipe(op.kind, self.kernel.dtype(last));
                draft.chain(&recipe.kernels, recipe.arrange(&op.operands).map(|x| nodes[&x]))
            };
            nodes.insert(op.result(), node);
        }
        nodes
    }
}

impl Draft {
    /// If an operand's lanes are adjacent along an axis other than the last, strips span both.
    fn new(shape: Shape, mut inner_axes: impl Iterator<Item = usize>) -> Draft {
        let mut axes: SmallVec<[_; 4]> = long_axes(shape).map(Some).collect();
        let last = axes.last().copied().flatten();
        if let Some(inner) = inner_axes.find(|&axis| Some(axis) != last) {
            axes.retain(|axis| *axis != Some(inner));
            axes.insert(axes.len() - 1, Some(inner));
        }
        while axes.len() < 2 {
            axes.insert(0, None);
        }
        Draft { shape, axes, ports: Vec::new(), calls: Vec::new() }
    }

    /// Adds a port, and returns its operand.
    fn port(&mut self, frame: &mut Frame, view: &View, size: usize, role: Role) -> Reg {
        let zero = frame.constant(0);
        let axis = |index: usize| self.axes.get(index).copied().flatten();
        let strides = std::array::from_fn(|index| axis(index).map_or(zero, |at| view.strides[at]));
        let slot = frame.slot(self.ports.len());
        let (address, cursor, staging) = (view.address, slot.cursor, slot.address);
        self.ports.push(Port { address, strides, size, role, cursor, staging });
        slot.cursor
    }

    fn chain(&mut self, kernels: &[Kernel], inputs: [Node; 3]) -> Node {
        let [result, ..] = kernels.iter().fold(inputs, |inputs, &kernel| {
            self.calls.push(Pending { kernel, inputs, port: None });
            [Node::Result(self.calls.len() - 1); 3]
        });
        result
    }

    /// Sends `node` to `view`: from the call that makes it, if that is free to, or else by a copy.
    fn write(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        match node {
            Node::Result(call) if self.calls[call].port.is_none() => {
                self.calls[call].port = Some(self.port(frame, view, size, Role::Write));
            }
            _ => self.write_copy(frame, node, view, size),
        }
    }

    /// Like `write`, but after every other call, because `view` may be one that they read.
    fn write_last(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        match node {
            Node::Result(call) if call + 1 == self.calls.len() => {
                self.write(frame, node, view, size)
            }
            _ => self.write_copy(frame, node, view, size),
        }
    }

    fn write_copy(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        let port = Some(self.port(frame, view, size, Role::Write));
        self.calls.push(Pending { kernel: kernels::identity(size), inputs: [node; 3], port });
    }

    /// Gives each result without a port a slot until its last use. Also returns the operand of
    /// `kept`, which lasts to the end.
    fn finish(self, frame: &mut Frame, kept: Node) -> (Sweep, Reg) {
        let mut last_reader = vec![0; self.calls.len()];
        let inputs = self.calls.iter().map(|call| call.inputs).chain([[kept; 3]]);
        for (reader, node) in inputs.enumerate().flat_map(|(at, nodes)| nodes.map(|x| (at, x))) {
            if let Node::Result(call) = node {
                last_reader[call] = reader;
            }
        }

        for (reader, call) in last_reader.iter_mut().zip(&self.calls) {
            *reader = call.port.map_or(*reader, |_| usize::MAX);
        }

        let mut calls: Vec<Call> = Vec::new();
        let operand = |calls: &[Call], node| match node {
            Node::Ready(operand) => operand,
            Node::Result(call) => calls[call].operands[0],
        };
        // For each slot after the ports', the last call that reads it.
        let mut busy_until: Vec<usize> = Vec::new();
        for (index, &Pending { kernel, inputs, port }) in self.calls.iter().enumerate() {
            let result = port.unwrap_or_else(|| {
                let free = busy_until.iter().position(|&reader| reader < index);
                let slot = free.unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(slot + 1), 0);
                busy_until[slot] = last_reader[index];
                frame.slot(self.ports.len() + slot).operands[kernel.size.ilog2() as usize]
            });
            let [x, y, z] = inputs.map(|node| operand(&calls, node));
            let operands = [result, x, y, z];
            calls.push(Call { kernel: kernel.strip, operands, cycles: kernel.cycles, chain: None });
        }

        let extents =
            self.axes.iter().map(|axis| axis.map_or(1, |axis| self.shape[axis])).collect();
        let actions: Vec<_> = self.calls.iter().map(|call| call.kernel.action).collect();
        find_chains(&mut calls, &actions, &last_reader);
        let kept = operand(&calls, kept);
        (Sweep { extents, ports: self.ports, calls, reduction: None }, kept)
    }
}
