//! The axes along which an expression's tensors are walked together.
//!
//! They are put in the order of memory, those of extent 1 are dropped, and neighbours are merged
//! where every tensor allows it. So `[64, 8, 32] + [8, 32]` is walked as `[64, 256] + [256]`, and
//! tensors that are all permuted alike are walked as one row.

use std::cmp::Reverse;

use tile_ir::MAX_RANK;
use tile_runtime::Argument;

use super::node::Few;
use super::shapes::{AxisSet, Extents, outwards};

type Strides = [isize; MAX_RANK];

#[derive(Clone, Default)]
pub(super) struct Space {
    pub rank: usize,
    /// The first `rank` count, outermost first.
    pub extents: Extents,
    pub reduced: AxisSet,
    /// For the output, and then for each other argument.
    pub arguments: Few<Axes>,
}

/// The axes of a [`Space`] that one argument moves along.
#[derive(Clone, Copy, Default)]
pub(super) struct Axes {
    pub set: AxisSet,
    rank: u8,
    extents: Extents,
    strides: Strides,
}

impl Axes {
    #[inline]
    fn push(&mut self, extent: usize, stride: isize) {
        let axis = usize::from(self.rank);
        (self.extents[axis], self.strides[axis]) = (extent, stride);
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
        &self.extents[..self.rank.into()]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank.into()]
    }

    /// The space's axis along which the stride is shortest, if there is one.
    #[inline]
    pub fn closest(&self) -> Option<usize> {
        let axes = outwards(self.set).zip(self.strides().iter().rev());
        axes.min_by_key(|(_, stride)| stride.unsigned_abs()).map(|(axis, _)| axis)
    }
}

impl Space {
    /// Fills an empty space, which is too large to be moved cheaply.
    ///
    /// The inputs, which follow the output in `arguments`, broadcast to `extents`. The output has
    /// those extents, give or take ones, but for the `reduced` axes.
    #[inline]
    pub fn span(&mut self, extents: &Extents, reduced: AxisSet, arguments: &[Argument<'_>]) {
        let (mut order, mut rank) = ([0; MAX_RANK], 0);
        for axis in (0..MAX_RANK).filter(|&axis| extents[axis] != 1) {
            (order[rank], rank) = (axis, rank + 1);
        }
        let order = &mut order[..rank];
        let output = output_strides(&arguments[0], order, reduced);
        let stride =
            |at: usize, axis| if at == 0 { output[axis] } else { stride(&arguments[at], axis) };

        // The largest tensor is read in order. If nothing is reduced, none is larger than the output.
        let length = |&at: &usize| arguments[at].axes().0.iter().product::<usize>();
        let count = if reduced == 0 { 1 } else { arguments.len() };
        let largest = (0..count).rev().max_by_key(length).unwrap_or(0);
        let step = |axis| Some(stride(largest, axis)).filter(|&it| it != 0).unwrap_or(output[axis]);
        order.sort_by_key(|&axis| Reverse(step(axis).unsigned_abs().wrapping_sub(1)));

        // The output has only one of a reduced axis and a kept one, so those never merge.
        let continues = |outer, inner: usize| {
            let span = |at| stride(at, inner).checked_mul(extents[inner].max(1) as isize);
            (0..arguments.len()).all(|at| span(at) == Some(stride(at, outer)))
        };
        self.arguments.resize(arguments.len(), Axes::default());
        for run in order.chunk_by(|&outer, &inner| continues(outer, inner)) {
            let (extent, innermost) =
                (run.iter().map(|&axis| extents[axis]).product(), run[run.len() - 1]);
            self.push(extent, reduced >> innermost & 1 == 1, |at| stride(at, innermost));
        }
    }

    /// Adds an innermost axis. An argument whose `stride` is zero lacks it.
    #[inline]
    fn push(&mut self, extent: usize, is_reduced: bool, stride: impl Fn(usize) -> isize) {
        for (at, axes) in self.arguments.iter_mut().enumerate() {
            let stride = stride(at);
            if stride != 0 {
                axes.push(extent, stride);
                axes.set |= 1 << self.rank;
            }
        }
        self.extents[self.rank] = extent;
        self.reduced |= AxisSet::from(is_reduced) << self.rank;
        self.rank += 1;
    }

    #[inline]
    pub fn kept(&self) -> AxisSet {
        ((1_u16 << self.rank) - 1) as AxisSet & !self.reduced
    }

    /// The number of indices along `axes`.
    #[inline]
    pub fn count(&self, axes: AxisSet) -> usize {
        outwards(axes).map(|axis| self.extents[axis]).product()
    }
}

/// Its stride along an axis of the value, which is zero just where it is broadcast.
#[inline]
fn stride(input: &Argument<'_>, axis: usize) -> isize {
    let (extents, strides) = input.axes();
    let own = (axis + extents.len()).checked_sub(MAX_RANK);
    own.filter(|&own| extents[own] != 1).map_or(0, |own| strides[own])
}

/// Deals the output's axes whose extent is not 1 to those of `order` that are kept.
#[inline]
fn output_strides(output: &Argument<'_>, order: &[usize], reduced: AxisSet) -> Strides {
    let ((extents, strides), mut all) = (output.axes(), [0; MAX_RANK]);
    let own = extents.iter().zip(strides).filter(|&(&extent, _)| extent != 1);
    for (&axis, (_, &stride)) in order.iter().filter(|&axis| reduced >> axis & 1 == 0).zip(own) {
        all[axis] = stride;
    }
    all
}
