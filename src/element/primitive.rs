//! The primitive element types, and the bounds that generic kernels put on them.

use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use half::{bf16, f16};
use tile_ir::{Dtype, Scalar};

use crate::trace::Handle;
use crate::{Constant, Lane, Tile, e4m3, e5m2};

/// Kernels trust [`Primitive::DTYPE`], so no other crate may implement it.
pub trait Sealed {}

/// `bool`, an integer of up to 64 bits or a float: an [`Element`](crate::Element) with no parts.
#[diagnostic::on_unimplemented(
    message = "this needs a number or a `bool`, but `{Self}` may not be one",
    label = "not a primitive element",
    note = "the primitives are `bool`, the integers of up to 64 bits, `e4m3`, `e5m2`, `f16`, `bf16`, `f32` and `f64`",
    note = "a type parameter needs a bound such as `Primitive`, `Number` or `Float`"
)]
pub trait Primitive:
    Lane<Parts = Handle> + Constant + Sealed + Debug + Default + PartialOrd
{
    #[doc(hidden)]
    const DTYPE: Dtype;

    #[doc(hidden)]
    fn to_scalar(self) -> Scalar;

    #[doc(hidden)]
    fn from_scalar(scalar: Scalar) -> Self;
}

/// An integer or a float.
#[diagnostic::on_unimplemented(
    message = "arithmetic needs numbers, but `{Self}` may not be one",
    note = "convert with `.cast::<T>()`, or give a type parameter the bound `Number` or `Float`"
)]
pub trait Number:
    Primitive
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Add<Tile<Self>, Output = Tile<Self>>
    + Sub<Tile<Self>, Output = Tile<Self>>
    + Mul<Tile<Self>, Output = Tile<Self>>
    + Div<Tile<Self>, Output = Tile<Self>>
    + Rem<Tile<Self>, Output = Tile<Self>>
{
    /// The type in which [`mma`](crate::mma) sums products: `f32` for floats other than `f64`,
    /// `i32` for integers of under 32 bits, and otherwise the type itself.
    type Acc: Number<Acc = Self::Acc>;

    /// The unsigned integer of the same size.
    type Bits: Unsigned<Bits = Self::Bits>;

    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// A float or a signed integer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` may have no negative values",
    note = "convert with `.cast::<T>()`, or give a type parameter the bound `Signed` or `Float`"
)]
pub trait Signed: Number + Neg<Output = Self> {}

/// An integer or `bool`.
#[diagnostic::on_unimplemented(
    message = "`&`, `|`, `^` and `!` need integers or `bool`, not `{Self}`",
    note = "`.bitcast::<T>()` gives the bits of a float"
)]
pub trait Bitwise:
    Primitive
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + BitAnd<Tile<Self>, Output = Tile<Self>>
    + BitOr<Tile<Self>, Output = Tile<Self>>
    + BitXor<Tile<Self>, Output = Tile<Self>>
{
}

/// An integer of up to 64 bits.
#[diagnostic::on_unimplemented(
    message = "this needs an integer, not `{Self}`",
    note = "convert with `.cast::<T>()`, or give a type parameter the bound `Integer`"
)]
pub trait Integer: Number + Bitwise + Ord {}

/// An integer with no sign.
#[diagnostic::on_unimplemented(
    message = "this needs an unsigned integer, not `{Self}`",
    note = "convert with `.cast::<T>()`, or give a type parameter the bound `Unsigned`"
)]
pub trait Unsigned: Integer {}

/// `e4m3`, `e5m2`, `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "this needs a float, not `{Self}`",
    note = "convert with `.cast::<f32>()`, or give a type parameter the bound `Float`"
)]
pub trait Float: Signed + Number<Acc = <Self as Float>::FloatAcc> {
    /// Says that [`Number::Acc`] is a float too, which a bound on it cannot without a cycle.
    #[doc(hidden)]
    type FloatAcc: Float<FloatAcc = Self::FloatAcc>;

    /// Positive infinity, or the greatest value if the type has none.
    const INFINITY: Self;
    /// Negative infinity, or the least value if the type has none.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The gap between 1 and the next value.
    const EPSILON: Self;

    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self {
        Self::from_scalar(Scalar::from_f64(Self::DTYPE, value))
    }

    /// The same value, exactly.
    fn to_f64(self) -> f64 {
        self.to_scalar().to_f64()
    }
}

/// An element type that Rust has literals for.
pub trait Native: Primitive {}

macro_rules! element {
    ($ty:ident $dtype:ident, |$value:ident| $to_bits:expr, |$bits:ident| $from_bits:expr) => {
        impl Sealed for $ty {}

        impl Primitive for $ty {
            const DTYPE: Dtype = Dtype::$dtype;

            fn to_scalar(self) -> Scalar {
                let $value = self;
                Scalar::from_bits(Self::DTYPE, $to_bits)
            }

            fn from_scalar(scalar: Scalar) -> Self {
                let $bits = scalar.bits();
                $from_bits
            }
        }
    };
}

macro_rules! number {
    ($ty:ident $acc:ident $bits:ident $zero:expr, $one:expr, $($bound:ident)*) => {
        impl Number for $ty {
            type Acc = $acc;
            type Bits = $bits;

            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = $ty::MIN;
            const MAX: Self = $ty::MAX;
        }
        $(impl $bound for $ty {})*
    };
}

macro_rules! integers {
    ($($ty:ident $dtype:ident $acc:ident $bits:ident $sign:ident,)*) => {$(
        element!($ty $dtype, |value| value as u64, |bits| bits as $ty);
        number!($ty $acc $bits 0, 1, Native Bitwise Integer $sign);
    )*};
}

macro_rules! floats {
    ($($ty:ident $dtype:ident $acc:ident $bits:ident $zero:expr, $one:expr, $($native:ident)?;)*) => {$(
        element!($ty $dtype, |value| value.to_bits().into(), |bits| $ty::from_bits(bits as _));
        number!($ty $acc $bits $zero, $one, Signed $($native)?);

        impl Float for $ty {
            type FloatAcc = $acc;

            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;
            const EPSILON: Self = $ty::EPSILON;
        }
    )*};
}

element!(bool Bool, |value| value.into(), |bits| bits != 0);
impl Native for bool {}
impl Bitwise for bool {}

integers! {
    i8 I8 i32 u8 Signed,
    i16 I16 i32 u16 Signed,
    i32 I32 i32 u32 Signed,
    i64 I64 i64 u64 Signed,
    isize I64 isize usize Signed,
    u8 U8 i32 u8 Unsigned,
    u16 U16 i32 u16 Unsigned,
    u32 U32 u32 u32 Unsigned,
    u64 U64 u64 u64 Unsigned,
    usize U64 usize usize Unsigned,
}

floats! {
    e4m3 E4M3 f32 u8 e4m3::ZERO, e4m3::ONE,;
    e5m2 E5M2 f32 u8 e5m2::ZERO, e5m2::ONE,;
    f16 F16 f32 u16 f16::ZERO, f16::ONE,;
    bf16 BF16 f32 u16 bf16::ZERO, bf16::ONE,;
    f32 F32 f32 u32 0.0, 1.0, Native;
    f64 F64 f64 u64 0.0, 1.0, Native;
}
