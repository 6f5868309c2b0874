//! [`Arithmetic`] on Rust's own floats.

use super::Arithmetic;

macro_rules! native {
    ($name:ident, $float:ident, $bits:ident) => {
        pub(super) struct $name;

        impl Arithmetic for $name {
            type Float = $float;
            type Int = $bits;
            type Mask = bool;

            fn is_double(&self) -> bool {
                $bits::BITS == 64
            }
            fn constant(&mut self, value: f64) -> $float {
                value as $float
            }
            fn add(&mut self, x: $float, y: $float) -> $float {
                x + y
            }
            fn sub(&mut self, x: $float, y: $float) -> $float {
                x - y
            }
            fn mul(&mut self, x: $float, y: $float) -> $float {
                x * y
            }
            fn div(&mut self, x: $float, y: $float) -> $float {
                x / y
            }
            fn mul_add(&mut self, x: $float, y: $float, z: $float) -> $float {
                x.mul_add(y, z)
            }
            fn less(&mut self, x: $float, y: $float) -> bool {
                x < y
            }
            fn select(&mut self, mask: bool, x: $float, y: $float) -> $float {
                if mask { x } else { y }
            }
            fn bits_of(&mut self, x: $float) -> $bits {
                x.to_bits()
            }
            fn with_bits(&mut self, bits: $bits) -> $float {
                $float::from_bits(bits)
            }
            fn int_constant(&mut self, value: i64) -> $bits {
                value as $bits
            }
            fn int_add(&mut self, x: $bits, y: $bits) -> $bits {
                x.wrapping_add(y)
            }
            fn int_sub(&mut self, x: $bits, y: $bits) -> $bits {
                x.wrapping_sub(y)
            }
            fn int_and(&mut self, x: $bits, y: $bits) -> $bits {
                x & y
            }
            fn shift_left(&mut self, x: $bits, count: u32) -> $bits {
                x << count
            }
            fn shift_right(&mut self, x: $bits, count: u32) -> $bits {
                x >> count
            }
        }
    };
}

native!(Single, f32, u32);
native!(Double, f64, u64);
