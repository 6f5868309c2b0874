//! Stores, scatters and concatenations wait for the next op that could tell, so that those of one
//! shape share a sweep. Then what they have in common, as the two parts of a complex product have, never
//! leaves its registers.

use tile_ir::{Effect, Op, OpKind, ParamId, Value};

use super::Planner;
use super::frame::Buffer;
use super::fusion::Sink;
use super::memory::Site;
use super::values::Place;
use crate::analysis::Idiom;
use crate::plan::{Step, View};

/// More would not fit the registers.
const MOST_OUTPUTS: usize = 8;

pub enum Output<'k> {
    Store {
        op: &'k Op,
        tensor: ParamId,
        site: Site,
    },
    Scatter(&'k Op, ParamId),
    /// A part of the tile `whole`.
    Part {
        value: Value,
        view: View,
        whole: Value,
    },
}

impl Output<'_> {
    fn roots(&self) -> &[Value] {
        match self {
            Output::Store { op, .. } => &op.operands[op.operands.len() - 1..],
            Output::Scatter(op, _) => &op.operands,
            Output::Part { value, .. } => std::slice::from_ref(value),
        }
    }

    /// Whether this must be done before the sweep that does `next`. Scatters come after that sweep.
    fn precedes(&self, next: &Output) -> bool {
        match (self, next) {
            (
                Output::Store { tensor, .. } | Output::Scatter(_, tensor),
                Output::Store { tensor: other, .. },
            ) => tensor == other,
            _ => false,
        }
    }
}

impl<'k> Planner<'k> {
    /// Whether `op` can be planned while outputs wait. It flushes them itself if it has to read memory.
    pub(super) fn can_overtake(&self, op: &Op, idiom: Option<&Idiom>) -> bool {
        match op.kind {
            OpKind::Store(_) | OpKind::Scatter(_) => !matches!(idiom, Some(Idiom::StoredRows(..))),
            OpKind::Load(tensor, _) => !self.kernel[tensor].is_writable(),
            OpKind::Gather(_) => self.analysis.is_lanewise_gather(op) && idiom.is_none(),
            OpKind::Reduce(..)
            | OpKind::Mma(_)
            | OpKind::Take
            | OpKind::Sort(_)
            | OpKind::Histogram(_) => false,
            kind => kind.effect() == Effect::Pure,
        }
    }

    /// Adds an output, which holds a use of each of its roots.
    pub(super) fn output(&mut self, output: Output<'k>) {
        if let Some(first) = self.outputs.first().map(|first| first.roots()[0]) {
            let leaves = self.fuse(output.roots()).leaves;
            let is_alike = |&root: &Value| {
                self.kernel.shape(root) == self.kernel.shape(first)
                    && self.reach(root) == self.reach(first)
            };
            let joins = output.roots().iter().all(is_alike)
                && self.outputs.len() < MOST_OUTPUTS
                && !self.outputs.iter().any(|earlier| earlier.precedes(&output))
                && !leaves.into_iter().any(|leaf| self.is_awaited(leaf));
            if !joins {
                self.flush();
            }
        }
        self.outputs.push(output);
    }

    /// Whether an output has yet to write the memory of `value`.
    fn is_awaited(&self, mut value: Value) -> bool {
        while let Place::Rearranged(op) = self.places[value] {
            value = op.operands[0];
        }
        self.outputs
            .iter()
            .any(|output| matches!(*output, Output::Part { whole, .. } if whole == value))
    }

    pub(super) fn flush_if_awaited(&mut self, value: Value) {
        if self.is_awaited(value) {
            self.flush();
        }
    }

    /// Does the outputs that wait.
    pub(super) fn flush(&mut self) {
        let outputs = std::mem::take(&mut self.outputs);
        if outputs.is_empty() {
            return;
        }
        self.sweep_outputs(&outputs);
        for output in outputs {
            match output {
                Output::Scatter(op, tensor) => self.scatter_lanes(op, tensor),
                Output::Part { value, whole, .. } => {
                    [value, whole].into_iter().for_each(|it| self.release(it))
                }
                Output::Store { .. } => self.release(output.roots()[0]),
            }
        }
    }

    /// Does the stores and the parts, and leaves the operands of the scatters in memory.
    fn sweep_outputs(&mut self, outputs: &[Output<'k>]) {
        let (scatters, writes): (Vec<_>, Vec<_>) =
            outputs.iter().partition(|it| matches!(it, Output::Scatter(..)));
        let is_computed =
            |&root: &Value| self.is_deferred(root) && !self.analysis.forms.is_padding_mask(root);
        let kept: Vec<Value> =
            scatters.iter().flat_map(|it| it.roots()).copied().filter(is_computed).collect();
        let roots: Vec<Value> =
            writes.iter().map(|it| it.roots()[0]).chain(kept.iter().copied()).collect();
        if roots.is_empty() {
            return;
        }
        let mut fusion = self.fuse(&roots);
        kept.into_iter().for_each(|root| fusion.keep(root));

        let (mut sinks, mut edges) = (Vec::new(), Vec::<(Option<Step>, Buffer)>::new());
        for output in writes {
            let root = output.roots()[0];
            sinks.push(match output {
                Output::Store { op, tensor, site } => {
                    let (sink, clip, buffer) = self.begin_store(op, *tensor, site, &fusion);
                    edges.push((clip, buffer));
                    (root, sink)
                }
                Output::Part { view, .. } => {
                    (root, Sink::Write(view.clone(), self.kernel.dtype(root)))
                }
                Output::Scatter(..) => unreachable!("it is no write"),
            });
        }
        self.sweep(&fusion, &sinks);
        for (clip, buffer) in edges {
            clip.into_iter().for_each(|step| self.frame.emit(step));
            self.frame.free(buffer);
        }
    }
}
