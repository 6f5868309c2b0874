//! NumPy's rules for the shapes of an expression and of its output.

use tile_ir::MAX_RANK;
use tile_runtime::Argument;

use crate::Error;

/// The extents of a value, after enough ones that every rank ends at the last axis.
pub(super) type Extents = [usize; MAX_RANK];

/// A bit for each of some axes, the first axis lowest.
pub(super) type AxisSet = u8;

/// The axes of `set`, from the innermost.
#[inline]
pub(super) fn outwards(mut set: AxisSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let axis = set.checked_ilog2()?;
        set ^= 1 << axis;
        Some(axis as usize)
    })
}

#[inline]
fn padded(extents: &[usize]) -> Extents {
    let lacking = MAX_RANK - extents.len();
    std::array::from_fn(|axis| if axis < lacking { 1 } else { extents[axis - lacking] })
}

/// The shape of an expression.
pub(super) struct Broadcast {
    pub extents: Extents,
    rank: usize,
}

impl Broadcast {
    #[inline]
    pub fn of(leaves: &[Argument<'_>]) -> Result<Broadcast, Error> {
        let mut shape = Broadcast { extents: [1; MAX_RANK], rank: 0 };
        for leaf in leaves {
            let extents = leaf.axes().0;
            shape.rank = shape.rank.max(extents.len());
            for (joined, &extent) in shape.extents.iter_mut().rev().zip(extents.iter().rev()) {
                if *joined == 1 {
                    *joined = extent;
                } else if extent != 1 && extent != *joined {
                    return Err(clash(leaves, extents));
                }
            }
        }
        Ok(shape)
    }

    /// The extents of `output`, which this must broadcast to.
    #[inline]
    pub fn stretched_to(&self, output: &[usize]) -> Result<Extents, Error> {
        let extents = padded(output);
        let fits = self.extents.iter().zip(extents).all(|(&own, to)| own == to || own == 1);
        if fits { Ok(extents) } else { Err(self.misfit(self.extents, output)) }
    }

    /// `axis`, or else all axes. `output` must have the shape that is left when they are reduced.
    #[inline]
    pub fn reduced_to(&self, axis: Option<usize>, output: &[usize]) -> Result<AxisSet, Error> {
        let (rank, first) = (self.rank, MAX_RANK - self.rank);
        let reduced = match axis {
            Some(axis) if axis >= rank => return Err(Error::Axis { axis, rank }),
            Some(axis) => 1 << (first + axis),
            None => AxisSet::MAX,
        };
        let mut left = self.extents;
        outwards(reduced).for_each(|axis| left[axis] = 1);
        let kept = || outwards(!reduced).filter(|&axis| axis >= first).map(|axis| left[axis]);
        if padded(output) != left && !output.iter().rev().copied().eq(kept()) {
            return Err(self.misfit(left, output));
        }
        // No tensor need be as large as the shape, so nothing else has bounded its elements.
        let mut factors = self.extents.iter().map(|&extent| extent.max(1));
        match factors.try_fold(1, usize::checked_mul) {
            Some(_) => Ok(reduced),
            None => Err(Error::TooLarge { shape: self.extents[first..].to_vec(), element_size: 1 }),
        }
    }

    #[cold]
    fn misfit(&self, value: Extents, output: &[usize]) -> Error {
        Error::Assign { value: value[MAX_RANK - self.rank..].to_vec(), output: output.to_vec() }
    }
}

/// Names the first of `leaves` that does not broadcast with `right`.
#[cold]
fn clash(leaves: &[Argument<'_>], right: &[usize]) -> Error {
    let differ = |(&a, &b): (&usize, &usize)| a != b && a != 1 && b != 1;
    let clashes = |left: &&[usize]| left.iter().rev().zip(right.iter().rev()).any(differ);
    let left = leaves.iter().map(|leaf| leaf.axes().0).find(clashes);
    Error::Broadcast { left: left.expect("one has that extent").to_vec(), right: right.to_vec() }
}
