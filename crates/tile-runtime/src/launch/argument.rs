//! Run-time arguments with their types erased and their borrows kept.

use std::ops::{Deref, Range};
use std::sync::Arc;

use smallvec::SmallVec;
use tile_ir::ParamKind;

use crate::device::Buffer;
use crate::queue::{Access, Touch};
use crate::{Device, Element, ElementType, Field, Tensor, TensorMut};

/// One run-time argument of a [`Call`](crate::Call).
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub(super) element: &'static ElementType,
    pub(super) kind: ParamKind,
    /// Of a tensor's first element on its device, or of a scalar on the host.
    pub(super) address: u64,
    /// `None` for a scalar.
    pub(super) buffer: Option<&'a Arc<Buffer>>,
    pub(super) extents: &'a [usize],
    pub(super) strides: &'a [isize],
}

impl<'a> Argument<'a> {
    /// A scalar.
    pub fn scalar<T: Element>(value: &'a T) -> Argument<'a> {
        Argument {
            element: T::TYPE,
            kind: ParamKind::Scalar,
            address: std::ptr::from_ref(value) as u64,
            buffer: None,
            extents: &[],
            strides: &[],
        }
    }

    /// A tensor or view that the kernel only reads.
    pub fn tensor<T: Element, const N: usize>(tensor: &'a Tensor<T, N>) -> Argument<'a> {
        let (extents, strides) = tensor.axes();
        Argument {
            element: T::TYPE,
            kind: ParamKind::Tensor { rank: N, writable: false },
            address: tensor.address(),
            buffer: Some(tensor.buffer()),
            extents,
            strides,
        }
    }

    /// A tensor or view that the kernel may write.
    pub fn tensor_mut<T: Element, const N: usize>(
        tensor: &'a mut (impl TensorMut<T, N> + ?Sized),
    ) -> Argument<'a> {
        let kind = ParamKind::Tensor { rank: N, writable: true };
        Argument { kind, ..Argument::tensor((*tensor).as_tensor()) }
    }

    /// The arguments that are there, of a kernel with optional tensors.
    pub fn given<const N: usize>(all: [Option<Self>; N]) -> impl Deref<Target = [Self]> {
        all.into_iter().flatten().collect::<SmallVec<[Self; N]>>()
    }

    /// What it holds.
    #[inline]
    pub fn element(&self) -> &'static ElementType {
        self.element
    }

    /// What kind of parameter takes it.
    #[inline]
    pub fn kind(&self) -> ParamKind {
        self.kind
    }

    /// The device of a tensor.
    #[inline]
    pub fn device(&self) -> Option<&'a Device> {
        self.buffer.map(|buffer| buffer.device())
    }

    /// The extents and the strides. A scalar has none.
    #[inline]
    pub fn axes(&self) -> (&'a [usize], &'a [isize]) {
        (self.extents, self.strides)
    }

    /// Whether the two are one view of one tensor.
    #[inline]
    pub fn is_same_view(&self, other: &Argument<'_>) -> bool {
        self.address == other.address
            && self.buffer.zip(other.buffer).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
            && self.axes() == other.axes()
    }

    /// A tensor from the same first element, with other axes. A scalar stays as it is.
    ///
    /// # Safety
    /// There is a stride for each extent. The axes reach only this tensor's elements, and none twice.
    #[inline]
    pub unsafe fn with_axes(self, extents: &'a [usize], strides: &'a [isize]) -> Argument<'a> {
        let ParamKind::Tensor { writable, .. } = self.kind else { return self };
        let kind = ParamKind::Tensor { rank: extents.len(), writable };
        Argument { kind, extents, strides, ..self }
    }

    /// The same, for a kernel that only reads it.
    #[inline]
    pub fn read_only(self) -> Argument<'a> {
        let ParamKind::Tensor { rank, .. } = self.kind else { return self };
        Argument { kind: ParamKind::Tensor { rank, writable: false }, ..self }
    }

    #[inline]
    pub(super) fn is_output(&self) -> bool {
        matches!(self.kind, ParamKind::Tensor { writable: true, .. })
    }

    #[inline]
    pub(super) fn touch(&self) -> Option<Touch<'a>> {
        Some((self.buffer?, if self.is_output() { Access::Write } else { Access::Read }))
    }

    /// The addresses from a tensor's lowest byte to its highest, if it has any.
    pub(super) fn span(&self) -> Option<Range<u64>> {
        self.buffer.filter(|_| !self.extents.contains(&0))?;
        let size = self.element.size() as u64;
        let mut span = self.address..self.address + size;
        for (&extent, &stride) in self.extents.iter().zip(self.strides) {
            let reach = (extent as u64 - 1) * stride.unsigned_abs() as u64 * size;
            if stride < 0 { span.start -= reach } else { span.end += reach }
        }
        Some(span)
    }

    /// The axis along which neighbours are adjacent. If there is none, the last axis can be
    /// called that when no step is ever taken along it.
    #[inline]
    pub(super) fn unit_axis(&self) -> Option<usize> {
        let last = self.extents.len().checked_sub(1)?;
        let adjacent = (0..=last).rfind(|&axis| self.strides[axis] == 1 && self.extents[axis] > 1);
        adjacent.or((self.extents[last] <= 1).then_some(last))
    }

    /// The stride that kernels are given. Where it cannot matter, it is one that helps.
    #[inline]
    pub(super) fn stride(&self, axis: usize) -> i64 {
        match self.extents[axis] {
            0 | 1 => (self.unit_axis() == Some(axis)).into(),
            _ => self.strides[axis] as i64,
        }
    }

    /// The bits of one field of a scalar.
    ///
    /// # Safety
    /// This is a scalar, and `field` is one of its element's.
    pub(super) unsafe fn bits(&self, field: Field) -> u64 {
        // SAFETY: the scalar is borrowed, and the caller promises the rest.
        unsafe { field.bits(self.address as *const u8) }
    }
}
