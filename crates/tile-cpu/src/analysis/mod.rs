//! What the planner needs to know of a kernel before it starts.

mod forms;
mod idioms;
mod reach;

pub use forms::{Forms, Test, keeps_axes, long_axes, source_axis};
pub use idioms::{Idiom, Idioms, Placement};
pub use reach::{Class, Limit, Reach};
use rustc_hash::{FxHashMap, FxHashSet};
use tile_ir::facts::{self, IntFacts};
use tile_ir::{
    AtomicOp, BinaryOp, Effect, Kernel, Op, OpKind, Ordering, ParamId, RegionId, Value, ValueMap,
};

/// What all a kernel's accesses to one tensor have in common.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Stores,
    /// They are relaxed atomic additions whose results are not used.
    Tallies,
    Other,
}

pub struct Analysis<'k> {
    kernel: &'k Kernel,
    pub bounds: ValueMap<IntFacts>,
    pub forms: Forms,
    pub idioms: Idioms,
    pub reach: Reach,
    pub usages: FxHashMap<ParamId, Usage>,
    /// How many operands and yields read each value, once idioms have replaced their ops.
    pub uses: ValueMap<u32>,
    /// The tiles that the places of a gather, a scatter, an atomic, a take or a histogram may be worked out from.
    pub steering: FxHashSet<Value>,
}

impl<'k> Analysis<'k> {
    pub fn of(kernel: &'k Kernel) -> Analysis<'k> {
        let bounds = facts::analyse(kernel);
        let forms = Forms::of(kernel, &bounds);
        let idioms = Idioms::of(kernel, &forms, &bounds);
        let (uses, (reach, usages, mut steering)) = (kernel.value_map(0), Default::default());
        find_steering(kernel, Kernel::BODY, &mut steering);
        let mut analysis =
            Analysis { kernel, bounds, forms, idioms, reach, usages, uses, steering };
        let mut uses = kernel.value_map(0);
        analysis.count_uses(Kernel::BODY, &mut uses);
        analysis.uses = uses;
        analysis.reach = Reach::of(&analysis);
        kernel.walk(Kernel::BODY, &mut |op| analysis.note_usage(op));
        analysis
    }

    fn note_usage(&mut self, op: &Op) {
        let (tensor, usage) = match op.kind {
            OpKind::Store(tensor) | OpKind::Scatter(tensor) => (tensor, Usage::Stores),
            OpKind::Atomic(tensor, AtomicOp::Add, Ordering::Relaxed)
                if self.uses[op.result()] == 0 =>
            {
                (tensor, Usage::Tallies)
            }
            OpKind::Atomic(tensor, ..) | OpKind::Load(tensor, _) | OpKind::Gather(tensor) => {
                (tensor, Usage::Other)
            }
            _ => return,
        };
        if *self.usages.entry(tensor).or_insert(usage) != usage {
            self.usages.insert(tensor, Usage::Other);
        }
    }

    /// Whether one of the kernel's own ops is a gather that can be put off, as elementwise work is.
    pub fn is_lanewise_gather(&self, op: &Op) -> bool {
        let OpKind::Gather(tensor) = op.kind else { return false };
        let (tensor, lanes) = (&self.kernel[tensor], self.kernel.shape(op.result()).elements());
        self.idioms.at(op).is_none()
            && !tensor.is_writable()
            && tensor.dtype.size() >= 4
            && lanes > 1
    }

    /// What is to be done for `op`, unless it makes a tile that nothing needs.
    pub fn actual<'a>(&'a self, op: &'a Op) -> Option<&'a Op> {
        self.actual_given(op, &self.uses)
    }

    fn actual_given<'a>(&'a self, op: &'a Op, uses: &ValueMap<u32>) -> Option<&'a Op> {
        let is_needed = |&result| uses[result] != 0 || self.forms.is_uniform(result);
        let is_optional = matches!(op.kind.effect(), Effect::Pure | Effect::Reads(_));
        (!is_optional || op.results.iter().any(is_needed)).then(|| self.idioms.replacement(op))
    }

    fn count_uses(&self, region: RegionId, uses: &mut ValueMap<u32>) {
        self.kernel[region].yields.iter().for_each(|&value| uses[value] += 1);
        for op in self.kernel.ops(region).rev() {
            let Some(op) = self.actual_given(op, uses) else { continue };
            op.operands.iter().for_each(|&value| uses[value] += 1);
            op.regions.iter().for_each(|&inner| self.count_uses(inner, uses));
        }
    }
}

/// The operator of a scan that goes forward along rows, if a routine does such scans.
pub fn running_operator(kernel: &Kernel, op: &Op) -> Option<BinaryOp> {
    let OpKind::Scan(axis, false) = op.kind else { return None };
    let ty = kernel.type_of(op.results[0]);
    let is_along_rows = long_axes(ty.shape).next_back() == Some(axis);
    kernel.scan_operator(op).filter(|&op| is_along_rows && crate::kernels::can_run(op, ty.dtype))
}

/// Any integer or mask that passes through control flow is taken to steer.
fn find_steering(kernel: &Kernel, region: RegionId, steering: &mut FxHashSet<Value>) {
    let may_steer = |value: &&Value| !kernel.dtype(**value).is_float();
    steering.extend(kernel[region].yields.iter().filter(may_steer));
    for op in kernel.ops(region).rev() {
        op.regions.iter().for_each(|&inner| find_steering(kernel, inner, steering));
        // A scalar is read once, into a register.
        let steers =
            |&result: &Value| steering.contains(&result) && kernel.shape(result).elements() > 1;
        if op.kind.is_indexed_access() {
            steering.extend(&op.operands[..2]);
        } else if let OpKind::Take | OpKind::Histogram(_) = op.kind {
            let first = usize::from(op.kind == OpKind::Take && !steers(&op.result()));
            steering.extend(&op.operands[first..]);
        } else if op.results.iter().any(steers) {
            steering.extend(&op.operands);
        } else if op.kind.is_loop() {
            steering.extend(op.operands.iter().filter(may_steer));
        }
    }
}
