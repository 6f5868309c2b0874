//! The 8-bit floats, on the host. Every operation is [`Scalar`]'s, so it agrees with the devices.

use std::cmp::Ordering;
use std::{fmt, ops};

use tile_ir::{BinaryOp, Dtype, Scalar, UnaryOp};

macro_rules! operators {
    ($ty:ident $($op:ident $method:ident)*) => {$(
        impl ops::$op for $ty {
            type Output = $ty;

            fn $method(self, other: $ty) -> $ty {
                $ty::of(self.scalar().binary(BinaryOp::$op, other.scalar()))
            }
        }
    )*};
}

macro_rules! fp8 {
    ($(#[$doc:meta])* $ty:ident $dtype:ident, one $one:literal, epsilon $epsilon:literal, max $max:literal, infinity $infinity:literal) => {
        $(#[$doc])*
        ///
        /// Conversions and arithmetic round once, to even, and saturate at the greatest finite value.
        #[allow(non_camel_case_types, reason = "named like `f32` and `f16`")]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $ty(u8);

        impl $ty {
            /// 0.
            pub const ZERO: $ty = $ty(0);
            /// 1.
            pub const ONE: $ty = $ty($one);
            /// The gap between 1 and the next value.
            pub const EPSILON: $ty = $ty($epsilon);
            /// The greatest finite value.
            pub const MAX: $ty = $ty($max);
            /// The least finite value.
            pub const MIN: $ty = $ty(0x80 | $max);
            /// The greatest value: infinity if the type has it.
            pub const INFINITY: $ty = $ty($infinity);
            /// The least value: negative infinity if the type has it.
            pub const NEG_INFINITY: $ty = $ty(0x80 | $infinity);
            /// Not a number.
            pub const NAN: $ty = $ty(0x7f);

            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> $ty {
                $ty(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest finite value to `value`, or NaN.
            pub fn from_f32(value: f32) -> $ty {
                $ty::from_f64(value.into())
            }

            /// The nearest finite value to `value`, or NaN.
            pub fn from_f64(value: f64) -> $ty {
                $ty::of(Scalar::from_f64(Dtype::$dtype, value))
            }

            /// The same value, exactly.
            pub fn to_f32(self) -> f32 {
                self.to_f64() as f32
            }

            /// The same value, exactly.
            pub fn to_f64(self) -> f64 {
                self.scalar().to_f64()
            }

            /// Whether it is NaN.
            pub fn is_nan(self) -> bool {
                self.to_f64().is_nan()
            }

            fn scalar(self) -> Scalar {
                Scalar::from_bits(Dtype::$dtype, self.0.into())
            }

            fn of(scalar: Scalar) -> $ty {
                $ty(scalar.bits() as u8)
            }
        }

        impl From<$ty> for f32 {
            fn from(value: $ty) -> f32 {
                value.to_f32()
            }
        }

        impl From<$ty> for f64 {
            fn from(value: $ty) -> f64 {
                value.to_f64()
            }
        }

        impl PartialEq for $ty {
            fn eq(&self, other: &$ty) -> bool {
                self.to_f64() == other.to_f64()
            }
        }

        impl PartialOrd for $ty {
            fn partial_cmp(&self, other: &$ty) -> Option<Ordering> {
                self.to_f64().partial_cmp(&other.to_f64())
            }
        }

        impl fmt::Debug for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }

        impl ops::Neg for $ty {
            type Output = $ty;

            fn neg(self) -> $ty {
                $ty::of(self.scalar().unary(UnaryOp::Neg))
            }
        }

        operators!($ty Add add Sub sub Mul mul Div div Rem rem);
    };
}

fp8! {
    /// An 8-bit float with 4 bits of exponent and 3 of fraction. It reaches 448, and has no infinity.
    e4m3 E4M3, one 0x38, epsilon 0x20, max 0x7e, infinity 0x7e
}

fp8! {
    /// An 8-bit float with 5 bits of exponent and 2 of fraction. It reaches 57,344.
    e5m2 E5M2, one 0x3c, epsilon 0x34, max 0x7b, infinity 0x7c
}
