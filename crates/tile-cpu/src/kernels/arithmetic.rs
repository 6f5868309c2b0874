//! [`Arithmetic`] on a register of `f32`.

use pulp::Simd;
use tile_ir::math::Arithmetic;

#[derive(Clone, Copy)]
pub(super) struct Registers<S>(pub S);

/// Defines each method as the one of [`Simd`] that takes the same arguments.
macro_rules! forward {
    ($($method:ident = $simd:ident($($argument:ident: $type:ident),*) -> $result:ident;)*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: S::$type),*) -> S::$result {
            self.0.$simd($($argument),*)
        }
    )*};
}

impl<S: Simd> Arithmetic for Registers<S> {
    type Float = S::f32s;
    type Int = S::u32s;
    type Mask = S::m32s;

    const DOUBLE: bool = false;

    forward! {
        neg = neg_f32s(x: f32s) -> f32s;
        abs = abs_f32s(x: f32s) -> f32s;
        sqrt = sqrt_f32s(x: f32s) -> f32s;
        add = add_f32s(x: f32s, y: f32s) -> f32s;
        sub = sub_f32s(x: f32s, y: f32s) -> f32s;
        mul = mul_f32s(x: f32s, y: f32s) -> f32s;
        div = div_f32s(x: f32s, y: f32s) -> f32s;
        mul_add = mul_add_f32s(x: f32s, y: f32s, z: f32s) -> f32s;
        less = less_than_f32s(x: f32s, y: f32s) -> m32s;
        equal = equal_f32s(x: f32s, y: f32s) -> m32s;
        select = select_f32s(mask: m32s, x: f32s, y: f32s) -> f32s;
        bits_of = transmute_u32s_f32s(x: f32s) -> u32s;
        with_bits = transmute_f32s_u32s(bits: u32s) -> f32s;
        int_add = add_u32s(x: u32s, y: u32s) -> u32s;
        int_sub = sub_u32s(x: u32s, y: u32s) -> u32s;
        int_and = and_u32s(x: u32s, y: u32s) -> u32s;
        int_xor = xor_u32s(x: u32s, y: u32s) -> u32s;
    }

    #[inline(always)]
    fn int_is_zero(self, x: S::u32s) -> S::m32s {
        self.0.equal_u32s(x, self.0.splat_u32s(0))
    }

    #[inline(always)]
    fn constant(self, value: f64) -> S::f32s {
        self.0.splat_f32s(value as f32)
    }

    #[inline(always)]
    fn int_constant(self, value: i64) -> S::u32s {
        self.0.splat_u32s(value as u32)
    }

    #[inline(always)]
    fn shift_left(self, x: S::u32s, count: u32) -> S::u32s {
        self.0.wrapping_dyn_shl_u32s(x, self.0.splat_u32s(count))
    }

    #[inline(always)]
    fn shift_right(self, x: S::u32s, count: u32) -> S::u32s {
        self.0.wrapping_dyn_shr_u32s(x, self.0.splat_u32s(count))
    }
}
