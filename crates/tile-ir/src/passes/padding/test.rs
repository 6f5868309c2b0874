//! A test tells padding from data. It is kept as a formula until an op needs it as a mask.
//!
//! A [`Term`] is a `bool` tile, and a [`Test`] lays one over the axes of a value. A load of shape
//! `[4, 8]` has two tests, of 4 lanes on axis 0 and of 8 on axis 1; a transpose only swaps their axes.

use std::ops::Index;

use rustc_hash::FxHashMap;

use super::analysis::MAX_TESTS;
use crate::{Lanes, MAX_RANK, Permutation, RegionId, Shape, Span, Value};

/// A [`Term`] in [`Terms`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct TermId(u32);

/// For each axis of a term, the value's axis that it lies along; none if its extent is 1.
pub(super) type Axes = [Option<u8>; MAX_RANK];

/// A formula for a `bool` tile that is true for data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    /// Stands for tests that were too many to follow.
    Lost,
    /// `origin + lane < extent`; a scalar if there is one lane.
    Bound { origin: Value, extent: Value, lanes: usize },
    /// `inner` if a branch on `condition` took this arm, and otherwise true.
    When { condition: Value, arm: usize, inner: TermId },
    /// The same for an `inner` that cannot be computed outside the arm, and so is yielded by it.
    Yielded { region: RegionId, condition: Value, arm: usize, inner: TermId },
    /// `inner`, laid over the shape `from` and reshaped.
    Reshaped { inner: TermId, axes: Axes, from: Shape, to: Shape },
    /// Whether `inner` holds anywhere along one of its axes.
    Any { inner: TermId, axis: usize },
    /// `inner`, laid over the shape `from` and sliced. Lanes that are made up pass.
    Sliced { inner: TermId, axes: Axes, from: Shape, lanes: Lanes },
    /// `inner`, laid over the shape `from` and taken from. Lanes that are made up pass.
    Taken { inner: TermId, axes: Axes, from: Shape, positions: Value },
    /// Whether both hold, laid over `shape`.
    Both { parts: [(TermId, Axes); 2], shape: Shape },
    /// `inner`, laid over `shape`, with the lanes that pass moved to the front of `axis`.
    Sorted { inner: TermId, axes: Axes, shape: Shape, axis: usize },
}

impl Term {
    /// The condition and the arm of the branch that it came out of, and what it was there.
    pub fn guard(self) -> Option<(Value, usize, TermId)> {
        match self {
            Term::When { condition, arm, inner } | Term::Yielded { condition, arm, inner, .. } => {
                Some((condition, arm, inner))
            }
            _ => None,
        }
    }
}

/// A term, and what follows from it.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub term: Term,
    pub shape: Shape,
    /// The depth of the innermost region that it needs a value from.
    pub depth: usize,
    /// How many terms deep its formula is.
    pub height: usize,
    /// The load that it began with.
    pub load: Span,
}

/// Where a tile was in its tensor along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub origin: Value,
    /// The tile's extent, and the distance between its lanes once reshapes have merged axes.
    pub lanes: (usize, usize),
    /// A hash of the slices that it has been through. Only tiles that were cut alike can clash.
    pub slices: u64,
}

/// One reason why lanes of a value may be padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Test {
    pub term: TermId,
    pub axes: Axes,
    /// A bit for each axis that it belongs to, even of extent 1; none if that was reshaped away.
    pub spans: u8,
    /// None for a test of one lane, which is the same along its axis wherever it came from.
    pub place: Option<Place>,
}

impl Test {
    /// It sorts first, and is too high to be made into a mask, as is whatever is made from it.
    pub const LOST: Test = Test { term: TermId(0), axes: [None; MAX_RANK], spans: 0, place: None };

    pub fn spans(&self, axis: usize) -> bool {
        self.spans & (1 << axis) != 0
    }

    /// Whether it can differ from lane to lane along `axis`. Where it does not span that axis, this
    /// is only because a slice made lanes up.
    pub fn lies_along(&self, axis: usize) -> bool {
        self.axes.contains(&Some(axis as u8))
    }

    /// Whether the two are about the same lanes of tiles at different positions.
    pub fn clashes(&self, other: &Test) -> bool {
        let differ = |(a, b): (Place, Place)| {
            (a.lanes, a.slices) == (b.lanes, b.slices) && a.origin != b.origin
        };
        self.spans == other.spans && self.place.zip(other.place).is_some_and(differ)
    }

    pub fn permuted(self, order: Permutation) -> Test {
        let to = order.inverse();
        let spanned = (0..order.rank()).filter(|&axis| self.spans(axis));
        Test {
            axes: self.axes.map(|axis| axis.map(|axis| to.source(axis.into()) as u8)),
            spans: spanned.map(|axis| 1 << to.source(axis)).sum(),
            ..self
        }
    }
}

/// Every term of a kernel, each once.
pub(super) struct Terms {
    entries: Vec<Entry>,
    ids: FxHashMap<Term, TermId>,
}

impl Index<TermId> for Terms {
    type Output = Entry;

    fn index(&self, id: TermId) -> &Entry {
        &self.entries[id.0 as usize]
    }
}

impl Terms {
    pub fn new() -> Terms {
        let (term, height, load) = (Term::Lost, MAX_TESTS + 1, Span::UNKNOWN);
        let lost = Entry { term, shape: Shape::SCALAR, depth: 0, height, load };
        Terms { entries: vec![lost], ids: FxHashMap::default() }
    }

    pub fn add(&mut self, entry: Entry) -> TermId {
        *self.ids.entry(entry.term).or_insert_with(|| {
            self.entries.push(entry);
            TermId(self.entries.len() as u32 - 1)
        })
    }

    /// Adds a term of this shape that is made from `inner`, and from values at `depth`.
    pub fn derive(&mut self, term: Term, shape: Shape, inner: TermId, depth: usize) -> TermId {
        let inner = self[inner];
        let (depth, height) = (depth.max(inner.depth), inner.height + 1);
        self.add(Entry { term, shape, depth, height, ..inner })
    }

    /// `inner` where a branch took `arm`. Asking twice is asking once, so that loops reach a fixed point.
    pub fn when(&mut self, condition: Value, depth: usize, arm: usize, inner: TermId) -> TermId {
        let mut within = inner;
        while let Term::When { condition: asked, arm: taken, inner: next } = self[within].term {
            if (asked, taken) == (condition, arm) {
                return inner;
            }
            within = next;
        }
        self.derive(Term::When { condition, arm, inner }, self[inner].shape, inner, depth)
    }

    /// What is left of `test` once `axis` is contracted: a lane passes if any along the axis did.
    pub fn without_axis(&mut self, mut test: Test, axis: usize) -> Test {
        if test.spans(axis) {
            test.spans ^= 1 << axis;
            test.place = None;
        }
        if let Some(own) = test.axes.iter().position(|&on| on == Some(axis as u8)) {
            let term = Term::Any { inner: test.term, axis: own };
            test.term = self.derive(term, self[test.term].shape.with_extent(own, 1), test.term, 0);
            test.axes[own] = None;
        }
        test
    }

    pub fn reshaped(&mut self, test: Test, from: Shape, to: Shape) -> Test {
        let spanned = || (0..from.rank()).filter(|&axis| test.spans(axis));
        let spans = spanned().fold(0, |spans, axis| spans | successors(from, axis, to));
        let moved = |axis: u8| {
            let successor = successors(from, axis.into(), to).trailing_zeros() as usize;
            let intact = (before(from, axis.into()), from[axis as usize])
                == (before(to, successor), to[successor]);
            intact.then_some(successor as u8)
        };
        if test.axes.iter().flatten().all(|&axis| moved(axis).is_some()) {
            return Test { axes: test.axes.map(|axis| axis.and_then(moved)), spans, ..test };
        }
        let along = test.axes.iter().flatten();
        let covered = along.fold(spans, |all, &axis| all | successors(from, axis.into(), to));
        let merged = |axis| from[axis] > 1 && successors(from, axis, to) & covered != 0;
        let (from, to) = (from.keeping(merged), to.keeping(|axis| covered & (1 << axis) != 0));
        let step: usize = from[spanned().next_back().map_or(0, |last| last + 1)..].iter().product();
        let spread = |place: Place| Place {
            lanes: (place.lanes.0, place.lanes.1.saturating_mul(step)),
            ..place
        };
        let inner = self[test.term];
        let term = match inner.term {
            // A reshape of a reshape is one reshape, so that loops reach a fixed point.
            Term::Reshaped { inner: first, axes, from: start, to: middle }
                if middle.elements() == from.elements()
                    && test.axes.iter().flatten().is_sorted() =>
            {
                Term::Reshaped { inner: first, axes, from: start, to }
            }
            _ => Term::Reshaped { inner: test.term, axes: test.axes, from, to },
        };
        let term = self.derive(term, to, test.term, 0);
        Test { term, axes: own_axes(to), spans, place: test.place.map(spread) }
    }
}

/// The axes of a term that has the same rank as its value.
pub(super) fn own_axes(shape: Shape) -> Axes {
    std::array::from_fn(|axis| shape.get(axis).filter(|&&n| n > 1).map(|_| axis as u8))
}

/// The product of the extents before `axis`.
fn before(shape: Shape, axis: usize) -> usize {
    shape[..axis].iter().product()
}

/// A bit for each axis of `to` that `axis` of `from` becomes a part of in a reshape.
///
/// The two shapes fall into the shortest runs of axes that have equal products. Axes of extent 1
/// pair up in order with those that stand at the same place, if there are any; leading ones from
/// the last, as they do in a broadcast.
fn successors(from: Shape, axis: usize, to: Shape) -> u8 {
    let start = before(from, axis);
    if from[axis] == 1 {
        let units = |shape: Shape| {
            (0..shape.rank()).filter(move |&unit| shape[unit] == 1 && before(shape, unit) == start)
        };
        let is_own = |&(unit, _): &(usize, usize)| unit == axis;
        let partner = match start {
            1 => units(from).rev().zip(units(to).rev()).find(is_own),
            _ => units(from).zip(units(to)).find(is_own),
        };
        return partner.map_or(0, |(_, unit)| 1 << unit);
    }
    let shared = |cut: &usize| (0..=to.rank()).any(|axis| before(to, axis) == *cut);
    let first = (0..=axis).rev().map(|cut| before(from, cut)).find(shared).unwrap_or(1);
    let last = (axis + 1..=from.rank()).map(|cut| before(from, cut)).find(shared).unwrap_or(1);
    let run =
        (0..to.rank()).filter(|&axis| to[axis] > 1 && (first..last).contains(&before(to, axis)));
    run.map(|axis| 1 << axis).sum()
}
