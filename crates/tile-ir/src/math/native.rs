//! [`Arithmetic`] on Rust's own floats. It is all inlined, so that a loop over lanes vectorises.

use super::Arithmetic;

macro_rules! native {
    ($name:ident, $float:ident, $bits:ident) => {
        pub(super) struct $name;

        impl Arithmetic for $name {
            type Float = $float;
            type Int = $bits;
            type Mask = bool;

            #[inline(always)]
            fn is_double(&self) -> bool {
                $bits::BITS == 64
            }
            #[inline(always)]
            fn constant(&mut self, value: f64) -> $float {
                value as $float
            }
            #[inline(always)]
            fn add(&mut self, x: $float, y: $float) -> $float {
                x + y
            }
            #[inline(always)]
            fn sub(&mut self, x: $float, y: $float) -> $float {
                x - y
            }
            #[inline(always)]
            fn mul(&mut self, x: $float, y: $float) -> $float {
                x * y
            }
            #[inline(always)]
            fn div(&mut self, x: $float, y: $float) -> $float {
                x / y
            }
            #[inline(always)]
            fn mul_add(&mut self, x: $float, y: $float, z: $float) -> $float {
                x.mul_add(y, z)
            }
            #[inline(always)]
            fn less(&mut self, x: $float, y: $float) -> bool {
                x < y
            }
            #[inline(always)]
            fn select(&mut self, mask: bool, x: $float, y: $float) -> $float {
                if mask { x } else { y }
            }
            #[inline(always)]
            fn bits_of(&mut self, x: $float) -> $bits {
                x.to_bits()
            }
            #[inline(always)]
            fn with_bits(&mut self, bits: $bits) -> $float {
                $float::from_bits(bits)
            }
            #[inline(always)]
            fn int_constant(&mut self, value: i64) -> $bits {
                value as $bits
            }
            #[inline(always)]
            fn int_add(&mut self, x: $bits, y: $bits) -> $bits {
                x.wrapping_add(y)
            }
            #[inline(always)]
            fn int_sub(&mut self, x: $bits, y: $bits) -> $bits {
                x.wrapping_sub(y)
            }
            #[inline(always)]
            fn int_and(&mut self, x: $bits, y: $bits) -> $bits {
                x & y
            }
            #[inline(always)]
            fn shift_left(&mut self, x: $bits, count: u32) -> $bits {
                x << count
            }
            #[inline(always)]
            fn shift_right(&mut self, x: $bits, count: u32) -> $bits {
                x >> count
            }
        }
    };
}

native!(Single, f32, u32);
native!(Double, f64, u64);
