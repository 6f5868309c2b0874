//! [`Arithmetic`] on Rust's own floats. It is all inlined, so that a loop over lanes vectorises.

use super::Arithmetic;

macro_rules! methods {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: $type),*) -> $result {
            $value
        }
    )*};
}

macro_rules! native {
    ($name:ident, $float:ident, $bits:ident) => {
        /// If `HASTY`, it gives NaN rather than take a rare branch.
        #[derive(Clone, Copy)]
        pub(super) struct $name<const HASTY: bool>;

        impl<const HASTY: bool> Arithmetic for $name<HASTY> {
            type Float = $float;
            type Int = $bits;
            type Mask = bool;

            const DOUBLE: bool = $bits::BITS == 64;

            methods! {
                constant(value: f64) -> $float = value as $float;
                neg(x: $float) -> $float = -x;
                abs(x: $float) -> $float = x.abs();
                sqrt(x: $float) -> $float = x.sqrt();
                round(x: $float) -> $float = x.round_ties_even();
                add(x: $float, y: $float) -> $float = x + y;
                sub(x: $float, y: $float) -> $float = x - y;
                mul(x: $float, y: $float) -> $float = x * y;
                div(x: $float, y: $float) -> $float = x / y;
                mul_add(x: $float, y: $float, z: $float) -> $float = x.mul_add(y, z);
                less(x: $float, y: $float) -> bool = x < y;
                equal(x: $float, y: $float) -> bool = x == y;
                select(mask: bool, x: $float, y: $float) -> $float = if mask { x } else { y };
                bits_of(x: $float) -> $bits = x.to_bits();
                with_bits(bits: $bits) -> $float = $float::from_bits(bits);
                int_constant(value: i64) -> $bits = value as $bits;
                int_add(x: $bits, y: $bits) -> $bits = x.wrapping_add(y);
                int_sub(x: $bits, y: $bits) -> $bits = x.wrapping_sub(y);
                int_and(x: $bits, y: $bits) -> $bits = x & y;
                int_xor(x: $bits, y: $bits) -> $bits = x ^ y;
                int_is_zero(x: $bits) -> bool = x == 0;
                shift_left(x: $bits, count: u32) -> $bits = x << count;
                shift_right(x: $bits, count: u32) -> $bits = x >> count;
            }

            #[inline(always)]
            fn rarely(self, mask: bool, rare: impl FnOnce() -> $float, common: $float) -> $float {
                match mask {
                    false => common,
                    true if HASTY => $float::NAN,
                    true => rare(),
                }
            }
        }
    };
}

native!(Single, f32, u32);
native!(Double, f64, u64);
