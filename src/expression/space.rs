//! The axes along which an expression's tensors are walked together.
//!
//! They are put in the order of memory, those of extent 1 are dropped, and neighbours are merged
//! where every tensor allows it. So `[64, 8, 32] + [8, 32]` is walked as `[64, 256] + [256]`, and
//! tensors that are all permuted alike are walked as one row.

use std::cmp::Reverse;

use tile_ir::MAX_RANK;
use tile_runtime::Argument;

use super::node::Few;
use super::shapes::{AxisSet, Extents, members};

/// An argument's stride along each axis. It is zero just where the argument lacks the axis.
pub(super) type Strides = [isize; MAX_RANK];

#[derive(Clone)]
pub(super) struct Space {
    pub rank: usize,
    /// The first `rank` count, outermost first.
    pub extents: Extents,
    pub reduced: AxisSet,
    /// For the output, and then for each other argument.
    pub strides: Few<Strides>,
}

/// Some axes of a [`Space`], as one argument's own.
#[derive(Clone, Copy, Default)]
pub(super) struct Axes {
    pub set: AxisSet,
    rank: usize,
    extents: Extents,
    strides: Strides,
}

impl Axes {
    #[inline]
    fn push(&mut self, extent: usize, stride: isize) {
        (self.extents[self.rank], self.strides[self.rank]) = (extent, stride);
        self.rank += 1;
    }

    /// Row-major axes with these extents, after a first one of `outer`.
    pub fn dense_under(&self, outer: usize) -> Axes {
        let mut dense = Axes { set: self.set, ..Axes::default() };
        for (inner, &extent) in [outer].iter().chain(self.extents()).enumerate() {
            dense.push(extent, self.extents()[inner..].iter().product::<usize>() as isize);
        }
        dense
    }

    #[inline]
    pub fn extents(&self) -> &[usize] {
        &self.extents[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }
}

impl Space {
    /// The inputs, which follow the output in `arguments`, broadcast to `extents`. The output has
    /// those extents, give or take ones, but for the `reduced` axes.
    #[inline]
    pub fn new(extents: Extents, reduced: AxisSet, arguments: &[Argument<'_>]) -> Space {
        let (mut order, mut rank) = ([0; MAX_RANK], 0);
        for axis in (0..MAX_RANK).filter(|&axis| extents[axis] != 1) {
            (order[rank], rank) = (axis, rank + 1);
        }
        let order = &mut order[..rank];
        let mut strides = Few::new();
        strides.push(of_output(&arguments[0], order, reduced));
        strides.extend(arguments[1..].iter().map(of_input));

        // The largest tensor is read in order. If nothing is reduced, none is larger than the output.
        let length = |&at: &usize| arguments[at].axes().0.iter().product::<usize>();
        let largest = if reduced == 0 { None } else { (0..strides.len()).rev().max_by_key(length) };
        let (guide, output) = (&strides[largest.unwrap_or(0)], &strides[0]);
        let step = |axis: usize| if guide[axis] == 0 { output[axis] } else { guide[axis] };
        order.sort_by_key(|&axis| Reverse(step(axis).unsigned_abs().wrapping_sub(1)));

        let mut space = Space { rank: 0, extents, reduced: 0, strides };
        space.merge(order, reduced);
        space
    }

    /// Keeps the axes in `order`, as few as they can be.
    #[inline]
    fn merge(&mut self, order: &[usize], reduced: AxisSet) {
        let (extents, mut innermost) = (self.extents, [0; MAX_RANK]);
        for &axis in order {
            let is_reduced = reduced >> axis & 1;
            // The output has only one of a reduced axis and a kept one, so those never merge.
            let continues = |outer: usize| {
                let span = |own: &Strides| own[axis].checked_mul(extents[axis].max(1) as isize);
                self.strides.iter().all(|own| span(own) == Some(own[outer]))
            };
            if self.rank > 0 && continues(innermost[self.rank - 1]) {
                self.extents[self.rank - 1] *= extents[axis];
            } else {
                self.extents[self.rank] = extents[axis];
                self.reduced |= is_reduced << self.rank;
                self.rank += 1;
            }
            innermost[self.rank - 1] = axis;
        }
        for own in &mut self.strides {
            *own = innermost.map(|axis| own[axis]);
        }
    }

    #[inline]
    pub fn kept(&self) -> AxisSet {
        ((1_u16 << self.rank) - 1) as AxisSet & !self.reduced
    }

    /// The number of indices along `axes`.
    #[inline]
    pub fn count(&self, axes: AxisSet) -> usize {
        members(axes).map(|axis| self.extents[axis]).product()
    }

    /// The axes that the argument with these `strides` has.
    #[inline]
    pub fn axes_of(&self, strides: &Strides) -> Axes {
        let mut axes = Axes::default();
        for axis in (0..self.rank).filter(|&axis| strides[axis] != 0) {
            axes.push(self.extents[axis], strides[axis]);
            axes.set |= 1 << axis;
        }
        axes
    }
}

#[inline]
fn of_input(input: &Argument<'_>) -> Strides {
    let ((extents, strides), mut all) = (input.axes(), [0; MAX_RANK]);
    for (own, (&extent, &stride)) in all.iter_mut().rev().zip(extents.iter().zip(strides).rev()) {
        *own = if extent == 1 { 0 } else { stride };
    }
    all
}

/// Deals the output's axes whose extent is not 1 to those of `order` that are kept.
#[inline]
fn of_output(output: &Argument<'_>, order: &[usize], reduced: AxisSet) -> Strides {
    let ((extents, strides), mut all) = (output.axes(), [0; MAX_RANK]);
    let own = extents.iter().zip(strides).filter(|&(&extent, _)| extent != 1);
    for (&axis, (_, &stride)) in order.iter().filter(|&axis| reduced >> axis & 1 == 0).zip(own) {
        all[axis] = stride;
    }
    all
}
