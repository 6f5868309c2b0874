//! Turns a [`Fusion`] into a [`Sweep`].

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use tile_ir::{OpKind, Type, Value};

use super::Planner;
use super::draft::{Draft, Node};
use super::frame::Buffer;
use super::fusion::{Fusion, Sink};
use crate::analysis::Idiom;
use crate::kernels;
use crate::plan::{Input, View};

impl<'k> Planner<'k> {
    /// Emits one form of a sweep. With `full`, selects on masks that can be full take their first arm.
    pub(super) fn emit_sweep(
        &mut self,
        fusion: &Fusion<'k>,
        saved: &[(Value, Buffer)],
        sinks: &[(Value, Sink)],
        full: bool,
    ) {
        let ty = self.kernel.type_of(fusion.root);
        let reach = self.reach(fusion.root);
        let inner_axes = fusion.leaves.iter().filter_map(|&leaf| self.inner_axis(leaf));
        let mut draft = Draft::new(ty.shape, inner_axes);
        draft.reach = reach;
        let wanted =
            saved.iter().map(|saved| saved.0).chain(sinks.iter().map(|sink| sink.0)).collect();
        let nodes = self.compute_nodes(&mut draft, fusion, wanted, full);
        for &(value, buffer) in saved {
            let ty = self.kernel.type_of(value);
            let view = self.frame.dense(buffer.address, ty);
            draft.write(&mut self.frame, nodes[&value], &view, ty.dtype.size());
        }
        if let [(root, Sink::Reduce { ref totals, op, is_search })] = *sinks {
            draft.is_search = is_search && saved.is_empty();
            return draft.emit_reduction(&mut self.frame, nodes[&root], totals, op, ty.dtype);
        }

        let mut writes = Vec::new();
        for (root, sink) in sinks {
            let from = self.kernel.dtype(*root);
            let (view, mut kernels) = match *sink {
                Sink::Write(ref view, to) => (view, kernels::cast(from, to)),
                Sink::Apply(ref view, kernel) => (view, smallvec![kernel]),
                Sink::Store(ref view, _) => (view, smallvec![]),
                Sink::Reduce { .. } => unreachable!("a reduction has a sweep of its own"),
            };
            // Another sink may overwrite it first.
            if sinks.len() > 1 && matches!(nodes[root], Node::Ready(_)) {
                kernels.push(kernels::identity(from.size()));
            }
            let size = kernels.last().map_or(from.size(), |kernel| kernel.size);
            writes.push((draft.chain(&kernels, [nodes[root]; 3]), view, size));
        }
        for (node, view, size) in writes {
            draft.write_last(&mut self.frame, node, view, size);
        }
        if let [(_, Sink::Store(_, streams))] = *sinks {
            draft.streams = streams;
        }
        draft.emit(&mut self.frame);
    }

    /// Emits a sweep that copies a tile.
    pub(super) fn copy(&mut self, to: &View, from: &View, ty: Type) {
        let mut draft = Draft::new(ty.shape, std::iter::empty());
        let lanes = draft.read(&mut self.frame, from, ty.dtype.size());
        draft.write(&mut self.frame, lanes, to, ty.dtype.size());
        draft.emit(&mut self.frame);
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
                let skipped = full && self.selects_on_padding(op);
                wanted.extend(if skipped { &op.operands[1..2] } else { &op.operands });
                ops.push((op, skipped));
            }
        }

        let mut nodes = FxHashMap::default();
        for &leaf in fusion.leaves.iter().filter(|leaf| wanted.contains(leaf)) {
            let dtype = self.kernel.dtype(leaf);
            let node = match self.in_register(leaf) {
                Some(register) => draft.splat(&mut self.frame, register, dtype.size()),
                None => {
                    let view = self.view(leaf);
                    draft.read(&mut self.frame, &view, dtype.size())
                }
            };
            nodes.insert(leaf, node);
        }
        for (op, skipped) in ops.into_iter().rev() {
            let node = if skipped {
                nodes[&op.operands[1]]
            } else if let OpKind::Gather(tensor) = op.kind {
                let address = self.frame.input(Input::Address(tensor));
                let inputs = [
                    nodes[&op.operands[0]],
                    nodes[&op.operands[1]],
                    draft.splat(&mut self.frame, address, 8),
                ];
                draft.chain(&[kernels::gathering(self.kernel[tensor].dtype.size())], inputs)
            } else if let Some(&Idiom::Product { high }) =
                self.kernel.producer(op.result()).and_then(|op| self.analysis.idioms.at(op))
            {
                draft.chain(
                    &[kernels::half_product(high)],
                    [0, 1, 1].map(|at| nodes[&op.operands[at]]),
                )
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
