//! Drops the masks that only change lanes which nobody sees.
//!
//! In attention, the rows past the last query are masked in every iteration, and then the store
//! clips them. So what is *seen* of each value is worked out backwards from the effects, as edges
//! that all its seen lanes lie within. A `select` by one of those edges can go.

use smallvec::SmallVec;

use super::rewrite::{Pass, Rewriter};
use crate::facts::{self, IntFacts};
use crate::{
    BinaryOp, CompareOp, Effect, Kernel, Op, OpKind, RegionId, Shape, Value, ValueMap, Window,
};

/// The most edges that are followed for one value, which bounds how often it is looked at.
const MAX_EDGES: usize = 12;

/// Replaces each `select` by its first arm, if the lanes that take the other are never seen.
///
/// It tells edges apart by their values, so run [`merge_extents`](super::merge_extents) first.
pub fn drop_unseen_masks(kernel: &Kernel) -> Kernel {
    let mut pass = Dropping { rewriter: Rewriter::new(kernel), sight: Sight::of(kernel) };
    pass.run();
    pass.rewriter.new.finish()
}

/// The claim that `origin + lane < extent` along `axis`; with no axis, just `origin < extent`.
#[derive(Clone, Copy, PartialEq)]
struct Edge {
    origin: Value,
    extent: Value,
    axis: Option<u8>,
}

/// Beside each edge that has an axis stands the one without, which follows from it.
type Edges = SmallVec<[Edge; 4]>;

fn add(edges: &mut Edges, edge: Edge) {
    for edge in [Edge { axis: None, ..edge }, edge] {
        if edges.len() < MAX_EDGES && !edges.contains(&edge) {
            edges.push(edge);
        }
    }
}

/// `edges` on an operand, given which of its axes each axis of the result follows lane for lane.
fn moved(edges: &Edges, to: impl Fn(usize) -> Option<usize>) -> Edges {
    let follow = |edge: &Edge| match edge.axis {
        None => Some(*edge),
        Some(axis) => Some(Edge { axis: Some(to(axis.into())? as u8), ..*edge }),
    };
    edges.iter().filter_map(follow).collect()
}

struct Sight<'k> {
    kernel: &'k Kernel,
    facts: ValueMap<IntFacts>,
    /// What every seen lane of each value lies within; `None` if nothing uses the value.
    seen: ValueMap<Option<Edges>>,
    depths: ValueMap<usize>,
    /// For a loop's variable, the loop and its place among the results.
    variables: ValueMap<Option<(&'k Op, usize)>>,
    pending: Vec<Value>,
}

impl<'k> Sight<'k> {
    fn of(kernel: &'k Kernel) -> Sight<'k> {
        let mut sight = Sight {
            kernel,
            facts: facts::analyse(kernel),
            seen: kernel.value_map(None),
            depths: kernel.value_map(0),
            variables: kernel.value_map(None),
            pending: Vec::new(),
        };
        sight.region(Kernel::BODY, 0);
        while let Some(value) = sight.pending.pop() {
            sight.look_behind(value);
        }
        sight
    }

    /// Notes what effects and control flow see.
    fn region(&mut self, region: RegionId, depth: usize) {
        let kernel = self.kernel;
        kernel[region].params.iter().for_each(|&param| self.depths[param] = depth);
        for op in kernel.ops(region) {
            op.results.iter().for_each(|&result| self.depths[result] = depth);
            op.regions.iter().for_each(|&inner| self.region(inner, depth + 1));
            match op.kind {
                OpKind::Store(_) => self.store(op),
                OpKind::Scatter(_) | OpKind::Atomic(..) => {
                    self.see_all(&op.operands[..1]);
                    let edges = self.within(Edges::new(), op.operands[0]);
                    op.operands[1..].iter().for_each(|&x| self.see(x, edges.clone()));
                }
                OpKind::If => self.see_all(&op.operands),
                OpKind::For | OpKind::Loop => {
                    for values in [&op.operands[..], &kernel[op.regions[0]].yields] {
                        self.see_all(&values[..values.len() - op.results.len()]);
                    }
                    for (slot, &variable) in kernel.carried(op).variables.iter().enumerate() {
                        self.variables[variable] = Some((op, slot));
                    }
                }
                OpKind::Scan(..) => self.see_all(&kernel[op.regions[0]].yields),
                // An address must be right even where what it reads is not seen.
                kind if kind.effect() != Effect::Pure => self.see_all(&op.operands),
                _ => {}
            }
        }
    }

    fn store(&mut self, op: &Op) {
        let (&tile, window) = op.operands.split_last().expect("a store has a tile");
        self.see_all(window);
        let (Window { origins, extents, .. }, mut edges) = (Window::of(window), Edges::new());
        for (axis, (&origin, &extent)) in origins.iter().zip(extents).enumerate() {
            let axis = (self.kernel.shape(tile)[axis] > 1).then_some(axis as u8);
            add(&mut edges, Edge { origin, extent, axis });
        }
        self.see(tile, edges);
    }

    fn see_all(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.see(value, Edges::new()));
    }

    /// Notes that the lanes of `value` within `edges` may be seen.
    fn see(&mut self, value: Value, edges: Edges) {
        match &mut self.seen[value] {
            Some(known) if known.iter().all(|edge| edges.contains(edge)) => return,
            Some(known) => known.retain(|edge| edges.contains(edge)),
            unseen => *unseen = Some(edges),
        }
        self.pending.push(value);
    }

    /// Passes what is seen of `value` on to what it is made from.
    fn look_behind(&mut self, value: Value) {
        let (kernel, edges) = (self.kernel, self.seen[value].clone().unwrap_or_default());
        if let Some((op, slot)) = self.variables[value] {
            // An edge that is made in the loop was elsewhere in the iteration before.
            let outside = |x: Value| self.depths[x] < self.depths[value];
            let lasting = edges.iter().filter(|edge| outside(edge.origin) && outside(edge.extent));
            return self.see(op.results[slot], lasting.copied().collect());
        }
        let Some(op) = kernel.producer(value) else { return };
        let slot = value.index() - op.results[0].index();
        match op.kind {
            OpKind::If => {
                op.regions
                    .iter()
                    .for_each(|&arm| self.see(kernel[arm].yields[slot], edges.clone()));
            }
            OpKind::For | OpKind::Loop => {
                self.see(kernel.carried(op).initial[slot], edges.clone());
                self.see(kernel.carried(op).next[slot], edges);
            }
            _ => {
                for (index, &operand) in op.operands.iter().enumerate() {
                    self.see(operand, self.of_operand(op, index, &edges));
                }
            }
        }
    }

    fn of_operand(&self, op: &Op, index: usize, edges: &Edges) -> Edges {
        let [from, to] = [op.operands[index], op.results[0]].map(|x| self.kernel.shape(x));
        let except = |mixed: usize| moved(edges, |axis| (axis != mixed).then_some(axis));
        match op.kind {
            _ if from.is_empty() && op.kind != OpKind::Select => moved(edges, |_| None),
            OpKind::Select if index == 1 => self.within(edges.clone(), op.operands[0]),
            OpKind::Broadcast(_) => moved(edges, |axis| (from[axis] > 1).then_some(axis)),
            OpKind::Permute(order) => moved(edges, |axis| Some(order.source(axis))),
            OpKind::Reshape(_) => moved(edges, |axis| same_axis(to, axis, from)),
            OpKind::Reduce(_, axis) | OpKind::Sort(axis) | OpKind::Scan(axis, true) => except(axis),
            OpKind::Slice(lanes) => except(lanes.axis),
            OpKind::Mma(_) if index < 2 => except(to.rank() - 1 - index),
            OpKind::Mma(_) | OpKind::Scan(_, false) => edges.clone(),
            kind if kind.is_elementwise() => edges.clone(),
            _ => moved(edges, |_| None),
        }
    }

    /// `edges`, and those that every true lane of `mask` lies within.
    fn within(&self, mut edges: Edges, mut mask: Value) -> Edges {
        // Padding joins each of its masks to the ones before.
        for _ in 0..MAX_EDGES {
            let both =
                self.kernel.producer(mask).filter(|op| op.kind == OpKind::Binary(BinaryOp::And));
            let last = both.map_or(mask, |op| op.operands[1]);
            self.edge(last).into_iter().for_each(|edge| add(&mut edges, edge));
            let Some(both) = both else { break };
            mask = both.operands[0];
        }
        edges
    }

    /// The edge that `mask` is true within, and nowhere else.
    fn edge(&self, mask: Value) -> Option<Edge> {
        let kernel = self.kernel;
        let under = |value: Value, view: fn(Shape) -> OpKind| match kernel.producer(value) {
            Some(op) if op.kind == view(kernel.shape(value)) => op.operands[0],
            _ => value,
        };
        let thin = under(mask, OpKind::Broadcast);
        let axis = kernel.shape(thin).long_axes().next();
        let lanes = axis.map_or(1, |axis| kernel.shape(thin)[axis]);
        let op = kernel.producer(under(thin, OpKind::Reshape))?;
        match (op.kind, &op.operands[..]) {
            (OpKind::Compare(CompareOp::Lt), &[origin, extent])
                if kernel.shape(origin).is_empty() =>
            {
                Some(Edge { origin, extent, axis: None })
            }
            (OpKind::LanesBelow(all), &[count]) if all == lanes => {
                let left = kernel.producer(count)?;
                let is_uniform = self.facts[count].is_multiple_of(lanes as u64);
                (left.kind == OpKind::Binary(BinaryOp::SaturatingSub)).then(|| Edge {
                    origin: left.operands[1],
                    extent: left.operands[0],
                    axis: axis.filter(|_| !is_uniform).map(|axis| axis as u8),
                })
            }
            _ => None,
        }
    }
}

/// The axis of `other` that a reshape keeps whole as `axis` of `shape`.
fn same_axis(shape: Shape, axis: usize, other: Shape) -> Option<usize> {
    let place = |shape: Shape, axis: usize| (shape[axis], shape[axis..].iter().product::<usize>());
    (0..other.rank()).find(|&own| place(other, own) == place(shape, axis))
}

struct Dropping<'k> {
    rewriter: Rewriter<'k>,
    sight: Sight<'k>,
}

impl<'k> Pass<'k> for Dropping<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn rewrite(&mut self, op: &'k Op) {
        if op.kind == OpKind::Select
            && let Some(edge) = self.sight.edge(op.operands[0])
            && self.sight.seen[op.result()].as_ref().is_some_and(|edges| edges.contains(&edge))
        {
            return self.rewriter.bind(&op.results, &[self.rewriter.image(op.operands[1])]);
        }
        self.keep(op);
    }
}
