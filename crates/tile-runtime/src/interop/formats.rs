//! What the formats have in common: an element type that is one number, and a shape of any rank.

use std::fmt::Debug;

use tile_ir::Dtype;

use crate::{Element, ElementType, Error};

/// The conversion that is under way, to name in its errors.
#[derive(Clone, Copy)]
pub(super) struct Conversion(pub &'static str);

impl Conversion {
    pub fn refuse(self, reason: impl ToString) -> Error {
        Error::Convert { what: self.0, reason: reason.to_string() }
    }

    /// What a format's `spelling` calls `T`.
    pub fn element<T: Element, S>(self, spelling: fn(Dtype) -> Option<S>) -> Result<S, Error> {
        let spelt = match *T::TYPE {
            ElementType::Primitive(dtype) => spelling(dtype),
            ElementType::Compound { .. } => None,
        };
        spelt.ok_or_else(|| {
            self.refuse(format!("it has no type for {}", std::any::type_name::<T>()))
        })
    }

    pub fn check_element<S: PartialEq + Debug>(self, found: S, wanted: S) -> Result<(), Error> {
        let mismatch = || self.refuse(format!("its elements are {found:?}, not {wanted:?}"));
        (found == wanted).then_some(()).ok_or_else(mismatch)
    }

    pub fn shape<I, const N: usize>(self, extents: &[I]) -> Result<[usize; N], Error>
    where
        I: Copy + Debug + TryInto<usize>,
    {
        let shape: Option<Vec<usize>> = extents.iter().map(|&own| own.try_into().ok()).collect();
        let shape = shape.and_then(|shape| shape.try_into().ok());
        shape.ok_or_else(|| self.refuse(format!("{extents:?} is not a shape of rank {N}")))
    }

    /// A tensor of the little-endian `bytes`, which need not be aligned. `T` is a primitive.
    #[cfg(any(feature = "npy", feature = "safetensors"))]
    pub fn tensor<T: Element, const N: usize>(
        self,
        device: &crate::Device,
        bytes: &[u8],
        shape: [usize; N],
    ) -> Result<crate::Tensor<T, N>, Error> {
        if T::TYPE == bool::TYPE && bytes.iter().any(|&byte| byte > 1) {
            return Err(self.refuse("a `bool` in it is neither 0 nor 1"));
        }
        // SAFETY: any bytes make a number.
        unsafe { crate::Tensor::from_bytes(device, bytes, shape) }
    }
}
