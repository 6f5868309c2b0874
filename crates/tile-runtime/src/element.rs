//! What tensors hold. Kernels see only primitives, so a compound element is described by its
//! fields, and a tensor of them becomes one interleaved kernel parameter for each.

use std::mem::offset_of;

use half::{bf16, f16};
use num_complex::Complex;
use tile_ir::{Dtype, Scalar};

use crate::{e4m3, e5m2};

/// A type that a tensor can hold, and that a kernel can take as a run-time scalar.
///
/// # Safety
/// [`Element::TYPE`] gives the type's true size, and fields that lie apart within it, each at a
/// multiple of its own size, as the whole's size and alignment are. Every other byte is padding,
/// and any values of the fields make a valid `Self`.
///
/// No tensor can hold a type that is aligned to more than 64 bytes:
///
/// ```compile_fail,E0080
/// # use tile_runtime::{Device, Element, ElementType, Tensor};
/// #[derive(Clone, Copy)]
/// #[repr(align(128))]
/// struct Line([f32; 32]);
/// # unsafe impl Element for Line { const TYPE: &'static ElementType = <[f32; 32]>::TYPE; }
/// let lines = Tensor::<Line, 1>::zeros(&Device::cpu(), [4]);
/// ```
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "it holds `bool`, integers of up to 64 bits, floats, `Complex` numbers, tuples and arrays of elements, and structs with `#[derive(Element)]`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// How it lies in memory.
    const TYPE: &'static ElementType;
}

/// The value of each of the [fields](ElementType::fields) of `element`.
pub fn scalars_of<T: Element>(element: &T) -> Vec<Scalar> {
    let read = |field: Field| {
        // SAFETY: the field is one of this element's.
        Scalar::from_bits(field.dtype, unsafe { field.bits(std::ptr::from_ref(element).cast()) })
    };
    T::TYPE.fields().into_iter().map(read).collect()
}

/// How an [`Element`] lies in memory.
#[derive(Debug, PartialEq, Eq)]
pub enum ElementType {
    /// One number or `bool`.
    Primitive(Dtype),
    /// Several elements side by side.
    Compound {
        /// Bytes of the whole, padding included.
        size: usize,
        /// Each part's offset in bytes and its type, in the order of the kernel's parameters.
        parts: &'static [(usize, &'static ElementType)],
    },
}

/// One primitive within an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its type.
    pub dtype: Dtype,
    /// Bytes from the start of the element.
    pub offset: usize,
}

impl Field {
    /// Its bits in the element at `element`.
    ///
    /// # Safety
    /// `element` points at a live [`Element`] that has this field.
    #[inline]
    pub(crate) unsafe fn bits(self, element: *const u8) -> u64 {
        // SAFETY: the caller's promise, and an `Element`'s fields are aligned.
        unsafe {
            let at = element.add(self.offset);
            match self.dtype.size() {
                1 => (*at).into(),
                2 => (*at.cast::<u16>()).into(),
                4 => (*at.cast::<u32>()).into(),
                _ => *at.cast::<u64>(),
            }
        }
    }
}

impl ElementType {
    /// Bytes of one element.
    #[inline]
    pub const fn size(&self) -> usize {
        match *self {
            ElementType::Primitive(dtype) => dtype.size(),
            ElementType::Compound { size, .. } => size,
        }
    }

    /// Its primitives, however deeply nested: one for each kernel parameter that it becomes.
    pub fn fields(&self) -> Vec<Field> {
        match *self {
            ElementType::Primitive(dtype) => vec![Field { dtype, offset: 0 }],
            ElementType::Compound { parts, .. } => (parts.iter())
                .flat_map(|&(start, part)| {
                    let moved = move |field: Field| Field { offset: start + field.offset, ..field };
                    part.fields().into_iter().map(moved)
                })
                .collect(),
        }
    }

    /// Whether all bytes are valid as one, which they are unless it has a `bool`.
    pub(crate) fn takes_any_bits(&self) -> bool {
        match *self {
            ElementType::Primitive(dtype) => dtype != Dtype::Bool,
            ElementType::Compound { parts, .. } => {
                parts.iter().all(|(_, part)| part.takes_any_bits())
            }
        }
    }

    /// Whether every byte belongs to a field.
    pub(crate) fn is_dense(&self) -> bool {
        match *self {
            ElementType::Primitive(_) => true,
            ElementType::Compound { size, parts } => {
                parts.iter().all(|(_, part)| part.is_dense())
                    && parts.iter().map(|(_, part)| part.size()).sum::<usize>() == size
            }
        }
    }
}

macro_rules! primitives {
    ($($ty:ident $dtype:ident,)*) => {$(
        const _: () = assert!(size_of::<$ty>() == Dtype::$dtype.size(), "a 64-bit host is needed");

        // SAFETY: the sizes agree, and kernels store only 0 or 1 to a `bool`.
        unsafe impl Element for $ty {
            const TYPE: &'static ElementType = &ElementType::Primitive(Dtype::$dtype);
        }
    )*};
}

primitives! {
    bool Bool,
    i8 I8,
    i16 I16,
    i32 I32,
    i64 I64,
    isize I64,
    u8 U8,
    u16 U16,
    u32 U32,
    u64 U64,
    usize U64,
    e4m3 E4M3,
    e5m2 E5M2,
    f16 F16,
    bf16 BF16,
    f32 F32,
    f64 F64,
}

// SAFETY: the compiler gives the size and the offsets, and aligns each field.
unsafe impl<T: Element> Element for Complex<T> {
    const TYPE: &'static ElementType = &ElementType::Compound {
        size: size_of::<Self>(),
        parts: &[(offset_of!(Self, re), T::TYPE), (offset_of!(Self, im), T::TYPE)],
    };
}

// SAFETY: an array's items lie one after another.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    const TYPE: &'static ElementType = &ElementType::Compound {
        size: size_of::<Self>(),
        parts: &{
            assert!(N > 0, "an element cannot be an empty array");
            let (mut parts, mut at) = ([(0, T::TYPE); N], 0);
            while at < N {
                parts[at].0 = at * size_of::<T>();
                at += 1;
            }
            parts
        },
    };
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $ty:ident $field:tt $($rest:tt)*) => {
        tuples!(impl $($done)* $ty $field);
        tuples!([$($done)* $ty $field] $($rest)*);
    };
    (impl $($ty:ident $field:tt)*) => {
        // SAFETY: the compiler gives the size and the offsets, and aligns each field.
        unsafe impl<$($ty: Element),*> Element for ($($ty,)*) {
            const TYPE: &'static ElementType = &ElementType::Compound {
                size: size_of::<Self>(),
                parts: &[$((offset_of!(Self, $field), $ty::TYPE)),*],
            };
        }
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
