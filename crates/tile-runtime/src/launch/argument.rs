//! Run-time arguments with their types erased and their borrows kept.

use tile_ir::ParamKind;

use crate::{Device, Element, ElementType, Field, Tensor, TensorMut};

/// One run-time argument of a [`Call`](crate::Call).
pub struct Argument<'a> {
    pub(super) element: &'static ElementType,
    pub(super) kind: ParamKind,
    /// Of a tensor's first element on its device, or of a scalar on the host.
    pub(super) address: u64,
    /// `None` for a scalar.
    pub(super) device: Option<&'a Device>,
    pub(super) extents: &'a [usize],
    strides: &'a [isize],
}

impl<'a> Argument<'a> {
    /// A scalar.
    pub fn scalar<T: Element>(value: &'a T) -> Argument<'a> {
        Argument {
            element: T::TYPE,
            kind: ParamKind::Scalar,
            address: std::ptr::from_ref(value) as u64,
            device: None,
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
            device: Some(tensor.device()),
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
