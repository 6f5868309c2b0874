//! What tensors hold. Kernels see only primitives, so a compound element is described by its
//! fields, and a tensor of them becomes one interleaved kernel parameter for each.

use half::{bf16, f16};
use tile_ir::Dtype;

/// A type that a tensor can hold, and that a kernel can take as a run-time scalar.
///
/// # Safety
/// [`Element::TYPE`] gives the type's true size, and fields that lie apart within it, each at a
/// multiple of its own size, as the whole's size and alignment are. Every other byte is padding,
/// and any values of the fields make a valid `Self`.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "the element types are `bool`, the integers of up to 64 bits, `f16`, `bf16`, `f32` and `f64`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// How it lies in memory.
    const TYPE: &'static ElementType;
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
    f16 F16,
    bf16 BF16,
    f32 F32,
    f64 F64,
}
