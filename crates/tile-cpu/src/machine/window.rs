//! The edges of loads and stores, which go through a dense buffer, and the prefetching of windows.

use tile_ir::MAX_RANK;

use super::{Machine, plane_offset};
use crate::kernels::{self, LINE, MOST_BYTES_AHEAD, PAGE, Plane, Rows};
use crate::plan::{Access, Axis, Expected};

impl Machine<'_> {
    pub(super) fn pad(&self, access: &Access) {
        self.clear_padding(access);
        self.copy_clipped::<false>(access);
    }

    pub(super) fn clip(&self, access: &Access) {
        self.copy_clipped::<true>(access);
    }

    /// Has the window's last two axes prefetched, if one of them has adjacent lanes.
    pub(super) fn expect(&self, window: &Expected) {
        let (access, previous) = (&window.access, self.get(window.previous));
        let first = self.get(access.first);
        self.set(window.previous, first);
        if self.get(window.wanted) == 0 || first == previous || previous == 0 {
            return;
        }
        let address = first.wrapping_add(first.wrapping_sub(previous)) as usize;
        let mut axes = access
            .axes
            .iter()
            .rev()
            .filter(|axis| axis.lanes > 1)
            .map(|axis| (self.lanes_inside(axis), self.stride(axis.stride)));
        let [x, y] = [(); 2].map(|()| axes.next().unwrap_or((1, 0)));
        let ((lanes, step), (count, stride)) =
            if y.1 == access.size as isize { (y, x) } else { (x, y) };
        let wanted =
            self.prefetches_runs || (lanes * access.size < stride.unsigned_abs().min(PAGE));
        if wanted && step == access.size as isize && lanes != 0 && access.bytes <= MOST_BYTES_AHEAD
        {
            let bytes = lanes * access.size + address % LINE;
            self.prefetcher.expect(window.stream, Rows { address, stride, count, bytes });
        }
    }

    #[inline(always)]
    fn lanes_inside(&self, axis: &Axis) -> usize {
        self.get(axis.end).min(axis.lanes as u64) as usize
    }

    /// Fills the buffer from its first lane that is out of bounds.
    fn clear_padding(&self, access: &Access) {
        let (mut first, mut stride) = (access.bytes, access.size);
        for axis in access.axes.iter().rev() {
            match self.lanes_inside(axis) {
                _ if self.get(axis.start) != 0 => first = 0,
                inside if inside as u64 >= self.get(axis.reach) => {}
                inside => first = first.min(inside * stride),
            }
            stride *= axis.lanes;
        }
        let first = first / LINE;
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
        let mut stride = access.bytes;
        for (index, axis) in (rank - access.axes.len()..).zip(&access.axes) {
            stride /= axis.lanes;
            let start = self.get(axis.start) as usize;
            extents[index] = self.lanes_inside(axis).saturating_sub(start);
            (in_tensor[index], in_buffer[index]) = (self.stride(axis.stride), stride as isize);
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
