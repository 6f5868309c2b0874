//! Turns a [`Fusion`] into a [`Sweep`].

use rustc_hash::{FxHashMap, FxHashSet};
use tile_ir::{Type, Value};

use super::Planner;
use super::draft::{Draft, Node};
use super::frame::Buffer;
use super::fusion::{Fusion, Sink};
use crate::analysis::Idiom;
use crate::kernels;
use crate::plan::{Reduction, Role, Step, Sweep, View};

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
        let reach = self.reach(fusion.root);
        let inner_axes = fusion.leaves.iter().filter_map(|&leaf| self.inner_axis(leaf));
        let mut draft = Draft::new(ty.shape, inner_axes);
        draft.reach = reach;
        let wanted = saved.iter().map(|&(value, _)| value).chain([fusion.root]).collect();
        let nodes = self.compute_nodes(&mut draft, fusion, wanted, full);

        for &(value, buffer) in saved {
            let ty = self.kernel.type_of(value);
            let view = self.frame.dense(buffer.address, ty);
            draft.write(&mut self.frame, nodes[&value], &view, ty.dtype.size());
        }
        let root = nodes[&fusion.root];
        let sweep = match *sink {
            Sink::Store(ref view, streams) => {
                draft.write_last(&mut self.frame, root, view, ty.dtype.size());
                Sweep { streams, ..draft.finish(&mut self.frame, root).0 }
            }
            Sink::Write(ref view, dtype) => {
                let converted = draft.chain(&kernels::cast(ty.dtype, dtype), [root; 3]);
                draft.write_last(&mut self.frame, converted, view, dtype.size());
                draft.finish(&mut self.frame, converted).0
            }
            Sink::Apply(ref view, kernel) => {
                let result = draft.chain(&[kernel], [root; 3]);
                draft.write_last(&mut self.frame, result, view, kernel.size);
                draft.finish(&mut self.frame, result).0
            }
            Sink::Reduce(ref view, op) => {
                let totals = draft.port(&mut self.frame, view, ty.dtype.size(), Role::Accumulate);
                let (sweep, source) = draft.finish(&mut self.frame, root);
                let kernel = kernels::binary(op.combiner(), ty.dtype);
                let general = kernel.fold.expect("a reduction's combiner can fold");
                let fold = kernels::fold(op, ty.dtype, general);
                let (combine, identity) = (kernel.strip, op.identity(ty.dtype).bits());
                let reduction = Reduction {
                    op,
                    dtype: ty.dtype,
                    source,
                    totals,
                    fold,
                    general,
                    combine,
                    identity,
                };
                Sweep { reduction: Some(reduction), ..sweep }
            }
        };
        self.frame.emit(Step::Sweep(Box::new(sweep)));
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
