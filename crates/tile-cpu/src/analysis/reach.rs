//! How far along each axis a tile's lanes matter, so that padding need not be computed or copied.
//!
//! Axes that ops pair lane for lane form a *class*. If all that ever takes lanes out of a class is
//! stores that clip them and reductions that skip them, then lanes past the last that any of those
//! wants can hold anything. A block finds that count as it runs, and works on so many lanes only.
//! An axis in no class has all its lanes, at no cost: it is repeated, or comes from a table.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tile_ir::{Kernel, Op, OpKind, Scalar, Value, Window};

use super::forms::{Test, keeps_axes, long_axes, source_axis};
use super::{Analysis, Idiom, running_operator};

/// Past this, working out the count would cost more than it is likely to save.
const MOST_LIMITS: usize = 8;

/// How far to look for the reason that padding is zero.
const DEEPEST: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(usize);

/// The first lanes along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Fixed(usize),
    Count(Value),
    /// As many as there are from `origin` up to `end`.
    Window {
        origin: Value,
        end: Value,
    },
}

type Limits = SmallVec<[Limit; 2]>;

#[derive(Default)]
pub struct Reach {
    classes: FxHashMap<(Value, usize), Class>,
    /// A class that each has been merged into, or itself.
    parents: Vec<Class>,
    /// What each class's consumers want; `None` if that is every lane.
    limits: Vec<Option<Limits>>,
}

impl Reach {
    pub fn of(analysis: &Analysis) -> Reach {
        let mut builder = Builder { analysis, kernel: analysis.kernel, reach: Reach::default() };
        builder.region(Kernel::BODY);
        builder.reach
    }

    /// The class of an axis and its limits, unless all its lanes matter.
    pub fn along(&self, value: Value, axis: usize) -> Option<(Class, &[Limit])> {
        let class = self.class(value, axis)?;
        Some((class, self.limits[class.0].as_deref().filter(|limits| !limits.is_empty())?))
    }

    fn class(&self, value: Value, axis: usize) -> Option<Class> {
        let mut class = *self.classes.get(&(value, axis))?;
        while self.parents[class.0] != class {
            class = self.parents[class.0];
        }
        Some(class)
    }

    fn want(&mut self, value: Value, axis: usize, limits: Option<Limits>) {
        if let Some(class) = self.class(value, axis) {
            self.widen(class, limits);
        }
    }

    fn widen(&mut self, class: Class, more: Option<Limits>) {
        let both = self.limits[class.0].take().zip(more).map(|(mut limits, more)| {
            for limit in more {
                if !limits.contains(&limit) {
                    limits.push(limit);
                }
            }
            limits
        });
        self.limits[class.0] = both.filter(|limits| limits.len() <= MOST_LIMITS);
    }

    /// Merges the classes of these axes, and gives the result, if any has one.
    fn merge(&mut self, axes: impl IntoIterator<Item = (Value, usize)>) -> Option<Class> {
        let mut kept: Option<Class> = None;
        for (value, axis) in axes {
            let Some(class) = self.class(value, axis) else { continue };
            let other = *kept.get_or_insert(class);
            // The older survives, which keeps paths short.
            let (old, new) = if other.0 < class.0 { (other, class) } else { (class, other) };
            if old != new {
                let limits = self.limits[new.0].take();
                self.widen(old, limits);
                (self.parents[new.0], kept) = (old, Some(old));
            }
        }
        kept
    }

    /// Puts an axis in `class`, or else in a new one.
    fn enter(&mut self, value: Value, axis: usize, class: Option<Class>) {
        let class = class.unwrap_or_else(|| {
            self.limits.push(Some(Limits::new()));
            *self.parents.push_mut(Class(self.limits.len() - 1))
        });
        self.classes.insert((value, axis), class);
    }
}

struct Builder<'a> {
    analysis: &'a Analysis<'a>,
    kernel: &'a Kernel,
    reach: Reach,
}

impl Builder<'_> {
    fn region(&mut self, region: tile_ir::RegionId) {
        for original in self.kernel.ops(region) {
            let Some(op) = self.analysis.actual(original) else { continue };
            let forms = &self.analysis.forms;
            match (op.kind, self.analysis.idioms.at(original)) {
                (OpKind::If | OpKind::For | OpKind::Loop, _) => self.control(op),
                (OpKind::Store(_), None) => self.store(op),
                (OpKind::Reduce(_, first), Some(Idiom::MergedReduction)) => {
                    self.keep_leading(op, first)
                }
                (OpKind::Reduce(reduce, axis), _) => {
                    let (source, result) = (op.operands[0], op.result());
                    let identity = reduce.identity(self.kernel.dtype(source)).bits();
                    self.reach.want(source, axis, self.other_than(identity, source, axis, DEEPEST));
                    self.inherit(op, |kept| {
                        Some(kept).filter(|_| self.kernel.shape(result)[kept] > 1)
                    });
                }
                (OpKind::Slice(lanes), None) if !lanes.reversed => {
                    let end = lanes.source(lanes.len).clamp(0, i64::from(i32::MAX)) as usize;
                    for axis in 0..self.kernel.shape(op.result()).rank() {
                        self.reach.want(
                            op.operands[0],
                            axis,
                            (axis == lanes.axis).then(|| smallvec![Limit::Fixed(end)]),
                        );
                    }
                }
                (OpKind::Sort(axis), _) => {
                    op.operands.iter().for_each(|&key| self.want_all(key, usize::MAX));
                    for &result in
                        op.results.iter().filter(|&&result| self.kernel.shape(result)[axis] > 1)
                    {
                        let class = self.reach.class(op.results[0], axis);
                        self.reach.enter(result, axis, class);
                    }
                }
                (OpKind::Scan(axis, _), _) if running_operator(self.kernel, op).is_some() => {
                    self.join(op.results[0], &op.operands[..1]);
                    self.want_all(op.results[0], axis);
                }
                (_, Some(Idiom::NarrowIota)) => {}
                (OpKind::Mma(_), _) => self.mma(op),
                _ if op.results.len() == 1 && forms.is_padding_mask(op.result()) => {}
                _ if keeps_axes(self.kernel, op) => {
                    self.inherit(op, |axis| source_axis(self.kernel, op, axis))
                }
                (OpKind::Reshape(to), _) => {
                    let from = self.kernel.shape(op.operands[0]);
                    self.keep_leading(
                        op,
                        from.iter().zip(to.iter()).take_while(|(x, y)| x == y).count(),
                    );
                }
                (_, Some(&Idiom::Join(joined))) => {
                    op.operands.iter().for_each(|&part| self.reach.want(part, joined, None));
                    for axis in long_axes(self.kernel.shape(op.result())).filter(|&it| it != joined)
                    {
                        let class = self.reach.merge(op.operands.iter().map(|&part| (part, axis)));
                        self.reach.enter(op.result(), axis, class);
                    }
                }
                (kind, _) if kind.is_elementwise() && forms.is_uniform(op.result()) => {}
                (kind, _) if kind.is_elementwise() => self.join(op.result(), &op.operands),
                _ if self.analysis.is_lanewise_gather(original) => {
                    self.join(op.result(), &op.operands)
                }
                (OpKind::Load(..), _) | (OpKind::Gather(_), Some(Idiom::Window(_))) => {
                    self.join(op.result(), &[])
                }
                _ => op.operands.iter().for_each(|&operand| self.want_all(operand, usize::MAX)),
            }
        }
    }

    /// Pairs each axis of `value` with that of the `others`.
    fn join(&mut self, value: Value, others: &[Value]) {
        for axis in long_axes(self.kernel.shape(value)) {
            let class = self.reach.merge(others.iter().chain([&value]).map(|&other| (other, axis)));
            self.reach.enter(value, axis, class);
        }
    }

    fn inherit(&mut self, op: &Op, source: impl Fn(usize) -> Option<usize>) {
        for axis in 0..self.kernel.shape(op.result()).rank() {
            if let Some(class) =
                source(axis).and_then(|from| self.reach.class(op.operands[0], from))
            {
                self.reach.enter(op.result(), axis, Some(class));
            }
        }
    }

    /// For an op that leaves its first `kept` axes as they are, and wants every lane of the others.
    fn keep_leading(&mut self, op: &Op, kept: usize) {
        let source = op.operands[0];
        (kept..self.kernel.shape(source).rank())
            .for_each(|axis| self.reach.want(source, axis, None));
        self.inherit(op, |axis| Some(axis).filter(|_| axis < kept));
    }

    /// Wants every lane of the first `axes` axes.
    fn want_all(&mut self, value: Value, axes: usize) {
        (0..self.kernel.shape(value).rank().min(axes))
            .for_each(|axis| self.reach.want(value, axis, None));
    }

    fn control(&mut self, op: &Op) {
        if op.kind.is_loop() {
            let carried = self.kernel.carried(op);
            for (index, &result) in op.results.iter().enumerate() {
                self.join(result, &[carried.initial[index]]);
                self.join(carried.variables[index], &[result]);
            }
        }
        for &region in &op.regions {
            self.region(region);
            let yields = self.kernel[region].yields.iter().rev();
            op.results
                .iter()
                .rev()
                .zip(yields)
                .for_each(|(&result, &value)| self.join(result, &[value]));
        }
    }

    fn store(&mut self, op: &Op) {
        let (value, window) = (op.operands[op.operands.len() - 1], Window::of(&op.operands));
        for axis in 0..window.origins.len() {
            self.reach.want(value, axis, Some(window_limit(window, axis)));
        }
    }

    fn mma(&mut self, op: &Op) {
        let (&[a, b, acc], result) = (&op.operands[..], op.result()) else { return };
        let last = self.kernel.shape(a).rank() - 1;
        self.join(result, &[acc]);
        self.reach.merge([(a, last - 1), (result, last - 1)]);
        self.reach.merge([(b, last), (result, last)]);
        self.reach.merge([(a, last), (b, last - 1)]);
        [a, b, result].into_iter().for_each(|value| self.want_all(value, last - 1));
        // Zero times infinity counts, so both have to be zero.
        let limits =
            [(a, last), (b, last - 1)].map(|(x, axis)| self.other_than(0, x, axis, DEEPEST));
        for limits in limits {
            self.reach.want(a, last, limits.clone());
            self.reach.want(b, last - 1, limits);
        }
    }

    /// Limits past all of which `value` has only these `bits` along `axis`.
    fn other_than(&self, bits: u64, value: Value, axis: usize, depth: usize) -> Option<Limits> {
        let (op, depth) = (self.kernel.producer(value)?, depth.checked_sub(1)?);
        let operand = |index: usize| self.other_than(bits, op.operands[index], axis, depth);
        match op.kind {
            OpKind::Select if self.kernel.constant(op.operands[2])?.bits() == bits => {
                let tests = self.analysis.forms.tests(op.operands[0]).unwrap_or_default();
                let below = tests.into_iter().find_map(|test| match test {
                    Test::Below { axis: own, count } if own == axis => {
                        Some(smallvec![Limit::Count(count)])
                    }
                    _ => None,
                });
                below.or_else(|| operand(1))
            }
            _ if keeps_axes(self.kernel, op) => {
                self.other_than(bits, op.operands[0], source_axis(self.kernel, op, axis)?, depth)
            }
            _ if bits != 0 => None,
            OpKind::Load(..) => Some(window_limit(Window::of(&op.operands), axis)),
            kind if kind.is_elementwise() => {
                let zeros = op.operands.iter().map(|&x| Scalar::from_bits(self.kernel.dtype(x), 0));
                Scalar::evaluate(kind, &zeros.collect::<Vec<_>>())
                    .filter(|result| result.bits() == 0)?;
                (0..op.operands.len()).try_fold(Limits::new(), |all, index| {
                    Some(all.into_iter().chain(operand(index)?).collect())
                })
            }
            _ => None,
        }
    }
}

fn window_limit(window: Window, axis: usize) -> Limits {
    smallvec![Limit::Window { origin: window.origins[axis], end: window.extents[axis] }]
}
