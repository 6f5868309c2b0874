//! Loads and stores. A window that is all in bounds is used where it lies; any other goes through
//! a dense buffer, so that nothing after this point knows about edges.

use tile_ir::MAX_RANK;

use super::sweep::STREAMED_ROW;
use super::{Machine, plane_offset};
use crate::kernels::{self, LINE, Plane, Rows};
use crate::plan::{Access, Axis};

/// A larger tile would leave the second-level cache before it was used.
const MOST_BYTES_AHEAD: usize = 256 << 10;

/// The processor follows a row of this many bytes as well as it does any.
const PAGE: usize = 4096;

impl Machine<'_> {
    pub(super) fn load(&self, access: &Access) {
        if !self.open(access) {
            self.clear_padding(access);
            self.copy_clipped::<false>(access);
        }
    }

    pub(super) fn end_store(&self, access: &Access) {
        if self.get(access.view) == self.get(access.buffer) {
            self.copy_clipped::<true>(access);
        }
    }

    /// Points the view at the tensor and returns true, or else at the buffer.
    #[inline(always)]
    pub(super) fn open(&self, access: &Access) -> bool {
        let (mut inside, mut offset) =
            (true, self.get(access.offset).wrapping_mul(access.size as _));
        for axis in &access.axes {
            let (origin, stride) = (self.get(axis.origin), self.tensor_stride(access, axis) as u64);
            inside &= self.get(axis.extent).saturating_sub(origin) >= self.get(axis.reach);
            inside &= self.get(axis.start) == 0;
            offset = offset.wrapping_add(origin.wrapping_mul(stride));
            self.set(axis.view_stride, stride);
        }
        let first = self.get(access.tensor).wrapping_add(offset);
        self.set(access.view, first);
        let previous = self.get(access.first);
        self.set(access.first, first);
        let streams = access.streams.is_some_and(|[wanted, possible]| {
            let streams = inside && self.get(wanted) != 0;
            self.set(possible, streams.into());
            streams
                && access.axes.last().is_some_and(|axis| axis.lanes >= STREAMED_ROW)
                && access.size == 4
        });
        if self.prefetcher.is_on() && !streams && first != previous && previous != 0 {
            self.expect(access, first.wrapping_add(first.wrapping_sub(previous)) as usize);
        }
        if !inside {
            self.set(access.view, self.get(access.buffer));
            access.axes.iter().rfold(access.size, |stride, axis| {
                self.set(axis.view_stride, stride as u64);
                stride * axis.lanes
            });
        }
        inside
    }

    /// Has the window's last two axes prefetched from `address`, if one of them has adjacent lanes.
    fn expect(&self, access: &Access, address: usize) {
        let mut axes = access
            .axes
            .iter()
            .rev()
            .filter(|axis| axis.lanes > 1)
            .map(|axis| (self.lanes_inside(axis), self.stride(axis.view_stride)));
        let [x, y] = [(); 2].map(|()| axes.next().unwrap_or((1, 0)));
        let ((lanes, step), (count, stride)) =
            if y.1 == access.size as isize { (y, x) } else { (x, y) };
        let wanted =
            self.prefetches_runs || (lanes * access.size < stride.unsigned_abs().min(PAGE));
        if wanted && step == access.size as isize && lanes != 0 && access.bytes <= MOST_BYTES_AHEAD
        {
            let bytes = lanes * access.size + address % LINE;
            self.prefetcher.expect(access.stream, Rows { address, stride, count, bytes });
        }
    }

    #[inline(always)]
    fn lanes_inside(&self, axis: &Axis) -> usize {
        self.get(axis.extent).saturating_sub(self.get(axis.origin)).min(axis.lanes as u64) as usize
    }

    #[inline(always)]
    fn tensor_stride(&self, access: &Access, axis: &Axis) -> isize {
        self.stride(axis.stride).wrapping_mul(access.size as isize)
    }

    /// Fills the buffer from its first lane that is out of bounds.
    fn clear_padding(&self, access: &Access) {
        let first_outside = |axis: &Axis| match self.lanes_inside(axis) {
            _ if self.get(axis.start) != 0 => 0,
            inside if inside as u64 >= self.get(axis.reach) => access.bytes,
            inside => inside * self.get(axis.view_stride) as usize,
        };
        let first = access.axes.iter().map(first_outside).fold(access.bytes, usize::min) / LINE;
        let (lines, fill) = (access.bytes.div_ceil(LINE) - first, self.get(access.fill));
        // SAFETY: the buffer holds the whole tile, in whole lines.
        unsafe {
            kernels::fill(
                self.arch,
                self.address(access.buffer).add(first * LINE),
                lines,
                fill,
                access.size,
            )
        };
    }

    /// Copies the lanes in bounds between the tensor and the buffer.
    #[inline(never)]
    fn copy_clipped<const TO_TENSOR: bool>(&self, access: &Access) {
        let (mut extents, mut in_tensor, mut in_buffer) =
            ([1; MAX_RANK], [0; MAX_RANK], [0; MAX_RANK]);
        let (mut tensor, mut buffer) = (self.address(access.first), self.address(access.buffer));
        let rank = access.axes.len().max(2);
        for (index, axis) in (rank - access.axes.len()..).zip(&access.axes) {
            let start = self.get(axis.start) as usize;
            extents[index] = self.lanes_inside(axis).saturating_sub(start);
            in_tensor[index] = self.tensor_stride(access, axis);
            in_buffer[index] = self.stride(axis.view_stride);
            tensor = tensor.wrapping_offset(in_tensor[index].wrapping_mul(start as isize));
            buffer = buffer.wrapping_offset(in_buffer[index].wrapping_mul(start as isize));
        }
        let outer = rank - 2;
        let (rows, cols) = (extents[outer], extents[outer + 1]);
        if rows == 0 || cols == 0 {
            return;
        }
        for index in 0..extents[..outer].iter().product() {
            let plane = |address: *mut u8, strides: &[isize]| {
                let axes = (0..outer).map(|axis| (extents[axis], strides[axis]));
                let address = address.wrapping_offset(plane_offset(index, axes));
                Plane { address, row: strides[outer], col: strides[outer + 1] }
            };
            let tensor = plane(tensor, &in_tensor);
            let buffer = plane(buffer, &in_buffer);
            let (to, from) = if TO_TENSOR { (tensor, buffer) } else { (buffer, tensor) };
            // SAFETY: these lanes are in the window's bounds, and the buffer holds the whole tile.
            unsafe { kernels::copy(self.arch, to, from, rows, cols, access.size) };
        }
    }
}
