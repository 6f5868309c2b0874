//! A [`Sweep`] in the making: a list of kernel calls, which at the end get a strip for each result.

use smallvec::SmallVec;
use tile_ir::{Dtype, ReduceOp, Shape};

use super::frame::Frame;
use super::scalars::PerAxis;
use crate::analysis::long_axes;
use crate::kernels::{self, Kernel};
use crate::plan::{Call, Port, Reduction, Reg, Role, Splat, Step, Sweep, View};

/// A strip that a call can read.
#[derive(Clone, Copy, PartialEq)]
pub enum Node {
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
pub struct Draft {
    shape: Shape,
    /// How many lanes of each axis to work on; all, if this is empty.
    pub reach: PerAxis,
    /// Whether what goes to its last port should pass the caches by.
    pub streams: Option<Reg>,
    /// See [`Reduction::is_search`].
    pub is_search: bool,
    /// The tile's axes in the sweep's order. `None` stands for an axis of one lane.
    axes: SmallVec<[Option<usize>; 4]>,
    ports: Vec<Port>,
    splats: Vec<Splat>,
    calls: Vec<Pending>,
    /// Whether a call only copies.
    copies: bool,
}

impl Draft {
    /// If an operand's lanes are adjacent along an axis other than the last, strips span both.
    pub fn new(shape: Shape, mut inner_axes: impl Iterator<Item = usize>) -> Draft {
        let mut axes: SmallVec<[_; 4]> = long_axes(shape).map(Some).collect();
        let last = axes.last().copied().flatten();
        if let Some(inner) = inner_axes.find(|&axis| shape[axis] > 1 && Some(axis) != last) {
            axes.retain(|axis| *axis != Some(inner));
            axes.insert(axes.len() - 1, Some(inner));
        }
        while axes.len() < 2 {
            axes.insert(0, None);
        }
        Draft {
            shape,
            reach: PerAxis::new(),
            streams: None,
            is_search: false,
            axes,
            ports: Vec::new(),
            splats: Vec::new(),
            calls: Vec::new(),
            copies: false,
        }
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

    pub fn read(&mut self, frame: &mut Frame, view: &View, size: usize) -> Node {
        Node::Ready(self.port(frame, view, size, Role::Read))
    }

    /// A strip with `value` in every lane.
    pub fn splat(&mut self, frame: &mut Frame, value: Reg, size: usize) -> Node {
        let operand = frame.repeating_operand(value, size);
        if !self.splats.iter().any(|splat| splat.operand == operand) {
            self.splats.push(Splat { value, size, operand });
        }
        Node::Ready(operand)
    }

    /// Emits a sweep that only writes.
    pub fn emit(self, frame: &mut Frame) {
        let last = Node::Result(self.calls.len() - 1);
        let (sweep, _) = self.finish(frame, last);
        frame.emit(Step::Sweep(Box::new(sweep)));
    }

    /// Emits a sweep that combines `node` into `totals`.
    pub fn emit_reduction(
        mut self,
        frame: &mut Frame,
        node: Node,
        totals: &View,
        op: ReduceOp,
        dtype: Dtype,
    ) {
        let totals = self.port(frame, totals, dtype.size(), Role::Accumulate);
        let is_search = self.is_search;
        let (sweep, source) = self.finish(frame, node);
        let kernel = kernels::binary(op.combiner(), dtype);
        let general = kernel.fold.expect("a reduction's combiner can fold");
        let (fold, combine) = (kernels::fold(op, dtype, general), kernel.strip);
        let identity = op.identity(dtype).bits();
        let reduction =
            Reduction { op, dtype, source, totals, fold, general, combine, identity, is_search };
        frame.emit(Step::Sweep(Box::new(Sweep { reduction: Some(reduction), ..sweep })));
    }

    pub fn chain(&mut self, kernels: &[Kernel], inputs: [Node; 3]) -> Node {
        let [result, ..] = kernels.iter().fold(inputs, |inputs, &kernel| {
            self.calls.push(Pending { kernel, inputs, port: None });
            [Node::Result(self.calls.len() - 1); 3]
        });
        result
    }

    /// Sends `node` to `view`: from the call that makes it, if that is free to, or else by a copy.
    pub fn write(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        match node {
            Node::Result(call) if self.calls[call].port.is_none() => {
                self.calls[call].port = Some(self.port(frame, view, size, Role::Write));
            }
            _ => self.write_copy(frame, node, view, size),
        }
    }

    /// Like `write`, but after every other call, because `view` may be one that they read.
    pub fn write_last(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        match node {
            Node::Result(call) if call + 1 == self.calls.len() => {
                self.write(frame, node, view, size)
            }
            _ => self.write_copy(frame, node, view, size),
        }
    }

    fn write_copy(&mut self, frame: &mut Frame, node: Node, view: &View, size: usize) {
        let port = Some(self.port(frame, view, size, Role::Write));
        self.copies = true;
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
            calls.push(Call { kernel, operands: [result, x, y, z] });
        }

        let lanes = |axis: &Option<usize>| axis.map_or(1, |axis| self.shape[axis]);
        let extent = |axis: &Option<usize>| {
            let reach = axis.and_then(|axis| self.reach.get(axis).copied());
            reach.unwrap_or_else(|| frame.constant(lanes(axis) as u64))
        };
        let extents = self.axes.iter().map(extent).collect();
        let shape = self.axes.iter().map(lanes).collect();
        let roles = self.ports.iter().map(|port| port.role);
        let copies = self.copies && calls.len() == 1 && roles.eq([Role::Read, Role::Write]);
        let (kept, Draft { ports, splats, streams, .. }) = (operand(&calls, kept), self);
        (Sweep { extents, shape, ports, splats, calls, reduction: None, copies, streams }, kept)
    }
}
