//! Loads and stores. A window that is all in bounds is used where it lies; any other goes through
//! a dense buffer, so that nothing after this point knows about edges.

use tile_ir::MAX_RANK;

use super::{Machine, plane_offset};
use crate::kernels::{self, Plane};
use crate::plan::{Access, Axis};

impl Machine<'_> {
    pub(super) fn load(&self, access: &Access) {
        if !self.open(access) {
            let lanes: usize = access.axes.iter().map(|axis| axis.lanes).product();
            // SAFETY: the buffer holds the whole tile.
            unsafe { self.address(access.buffer).write_bytes(0, lanes * access.size) };
            self.copy_clipped(access, |tensor, buffer| (buffer, tensor));
        }
    }

    pub(super) fn end_store(&self, access: &Access) {
        if self.get(access.view) == self.get(access.buffer) {
            self.copy_clipped(access, |tensor, buffer| (tensor, buffer));
        }
    }

    /// Points the view at the tensor and returns true, or else at the buffer.
    #[inline(always)]
    pub(super) fn open(&self, access: &Access) -> bool {
        let mut inside = true;
        for axis in &access.axes {
            inside &= self.lanes_inside(axis) == axis.lanes;
            self.set(axis.view_stride, self.tensor_stride(access, axis) as u64);
        }
        if inside {
            self.set(access.view, self.first_lane(access) as u64);
        } else {
            self.set(access.view, self.get(access.buffer));
            access.axes.iter().rfold(access.size, |stride, axis| {
                self.set(axis.view_stride, stride as u64);
                stride * axis.lanes
            });
        }
        inside
    }

    #[inline(always)]
    fn lanes_inside(&self, axis: &Axis) -> usize {
        self.get(axis.extent).saturating_sub(self.get(axis.origin)).min(axis.lanes as u64) as usize
    }

    #[inline(always)]
    fn tensor_stride(&self, access: &Access, axis: &Axis) -> isize {
        self.stride(axis.stride).wrapping_mul(access.size as isize)
    }

    #[inline(always)]
    fn first_lane(&self, access: &Access) -> *mut u8 {
        let element = access.axes.iter().fold(self.get(access.offset), |element, axis| {
            element.wrapping_add(self.get(axis.origin).wrapping_mul(self.get(axis.stride)))
        });
        self.address(access.tensor).wrapping_add((element as usize).wrapping_mul(access.size))
    }

    /// Copies the lanes in bounds. `direct` orders the tensor and the buffer as `(to, from)`.
    #[inline(never)]
    fn copy_clipped(&self, access: &Access, direct: fn(Plane, Plane) -> (Plane, Plane)) {
        let (mut extents, mut in_tensor, mut in_buffer) =
            ([1; MAX_RANK], [0; MAX_RANK], [0; MAX_RANK]);
        let rank = access.axes.len().max(2);
        for (index, axis) in (rank - access.axes.len()..).zip(&access.axes) {
            extents[index] = self.lanes_inside(axis);
            in_tensor[index] = self.tensor_stride(access, axis);
            in_buffer[index] = self.stride(axis.view_stride);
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
            let tensor = plane(self.first_lane(access), &in_tensor);
            let (to, from) = direct(tensor, plane(self.address(access.buffer), &in_buffer));
            // SAFETY: these lanes are in the window's bounds, and the buffer holds the whole tile.
            unsafe { kernels::copy(to, from, rows, cols, access.size) };
        }
    }
}
