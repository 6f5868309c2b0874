//! Where a tensor's elements are in its buffer: an offset, a shape and signed strides.
//!
//! Every layout starts as one whose non-zero extents multiply to at most `isize::MAX` bytes, and
//! which spans no more. Each step keeps to its elements, reaching none twice. So nothing here
//! overflows.

use std::ops::{Bound, RangeBounds};

use tile_ir::{MAX_RANK, Permutation};

use crate::Error;

#[derive(Clone, Copy)]
pub(super) struct Layout<const N: usize> {
    /// The first element's place in the buffer; 0 if there are no elements.
    pub offset: usize,
    pub shape: [usize; N],
    pub strides: [isize; N],
}

impl<const N: usize> Layout<N> {
    pub fn row_major(shape: [usize; N], element_size: usize) -> Result<Self, Error> {
        const { assert!(N <= MAX_RANK, "a tensor has at most 8 axes") };
        let bytes = |bytes: usize, &extent: &usize| bytes.checked_mul(extent.max(1));
        let bytes = shape.iter().try_fold(element_size.max(1), bytes);
        if bytes.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            return Err(Error::TooLarge { shape: shape.to_vec(), element_size });
        }
        Ok(Layout { offset: 0, shape, strides: row_major_strides(shape) })
    }

    /// A layout that reaches no element twice, and the number of elements that it spans.
    pub fn strided(
        shape: [usize; N],
        strides: [isize; N],
        element_size: usize,
    ) -> Result<(Self, usize), Error> {
        let mut layout = Layout::row_major(shape, element_size)?;
        if layout.len() == 0 {
            return Ok((layout, 0));
        }
        let mut axes: Vec<usize> = layout.moving_axes().collect();
        axes.sort_by_key(|&axis| strides[axis].unsigned_abs());
        let mut span = 1_u128;
        for axis in axes {
            let step = strides[axis].unsigned_abs() as u128;
            if step < span {
                let reason = format!("shape {shape:?} with strides {strides:?} overlaps itself");
                return Err(Error::Convert { what: "memory to a tensor", reason });
            }
            let reach = step * (shape[axis] - 1) as u128;
            span += reach;
            if span > (isize::MAX as usize / element_size.max(1)) as u128 {
                return Err(Error::TooLarge { shape: shape.to_vec(), element_size });
            }
            layout.strides[axis] = strides[axis];
            layout.offset += if strides[axis] < 0 { reach as usize } else { 0 };
        }
        Ok((layout, span as usize))
    }

    pub fn check_length(&self, found: usize) -> Result<(), Error> {
        let (shape, expected) = (self.shape, self.len());
        let mismatch = || Error::DataLength { shape: shape.to_vec(), expected, found };
        (expected == found).then_some(()).ok_or_else(mismatch)
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_contiguous(&self) -> bool {
        let dense = row_major_strides(self.shape);
        self.len() == 0 || self.moving_axes().all(|axis| self.strides[axis] == dense[axis])
    }

    /// The axes whose strides matter.
    pub fn moving_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..N).filter(|&axis| self.shape[axis] > 1)
    }

    /// Moves the first element `steps` along `axis`.
    fn advance(&mut self, axis: usize, steps: usize) {
        self.offset = match self.len() {
            0 => 0,
            _ => self.offset.strict_add_signed(steps as isize * self.strides[axis]),
        };
    }

    pub fn slice(mut self, ranges: [impl RangeBounds<usize>; N]) -> Result<Self, Error> {
        for (axis, range) in ranges.iter().enumerate() {
            let extent = self.shape[axis];
            let start = match range.start_bound() {
                Bound::Included(&start) => start as u128,
                Bound::Excluded(&before) => before as u128 + 1,
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&last) => last as u128 + 1,
                Bound::Excluded(&end) => end as u128,
                Bound::Unbounded => extent as u128,
            };
            if start > end || end > extent as u128 {
                return Err(Error::Slice { axis, start, end, extent });
            }
            self.shape[axis] = (end - start) as usize;
            self.advance(axis, start as usize);
        }
        Ok(self)
    }

    pub fn permute(self, order: [usize; N]) -> Result<Self, Error> {
        Permutation::new(&order).ok_or_else(|| Error::Permutation { order: order.to_vec() })?;
        let (shape, strides) = (order.map(|at| self.shape[at]), order.map(|at| self.strides[at]));
        Ok(Layout { shape, strides, ..self })
    }

    pub fn flip(mut self, axis: usize) -> Result<Self, Error> {
        let Some(extent) = self.shape.get(axis) else { return Err(Error::Axis { axis, rank: N }) };
        self.advance(axis, extent.saturating_sub(1));
        self.strides[axis] = -self.strides[axis];
        Ok(self)
    }

    /// Deals the new axes, innermost first, from runs of evenly spaced elements. A run takes in
    /// the next old axis only when it must, and then that axis has to continue it.
    pub fn reshape<const M: usize>(
        self,
        shape: [usize; M],
        element_size: usize,
    ) -> Result<Layout<M>, Error> {
        let mut new = Layout { offset: self.offset, ..Layout::row_major(shape, element_size)? };
        let (from, to) = (|| self.shape.to_vec(), || shape.to_vec());
        if new.len() != self.len() {
            return Err(Error::ReshapeLength { from: from(), to: to() });
        }
        if self.is_contiguous() {
            return Ok(new);
        }
        let mut old_axes = self.moving_axes().rev().map(|at| (self.shape[at], self.strides[at]));
        let (mut run, mut step) = (1_usize, 1_isize);
        for axis in (0..M).rev() {
            while !run.is_multiple_of(shape[axis]) {
                let (extent, stride) = old_axes.next().expect("the lengths are equal");
                if run == 1 {
                    step = stride;
                } else if step.checked_mul(run as isize) != Some(stride) {
                    let strides = self.strides.to_vec();
                    return Err(Error::ReshapeStrides { from: from(), strides, to: to() });
                }
                run *= extent;
            }
            new.strides[axis] = step;
            run /= shape[axis];
            if run > 1 {
                step *= shape[axis] as isize;
            }
        }
        Ok(new)
    }
}

pub(super) fn row_major_strides<const N: usize>(shape: [usize; N]) -> [isize; N] {
    std::array::from_fn(|axis| shape[axis + 1..].iter().map(|&n| n.max(1) as isize).product())
}
