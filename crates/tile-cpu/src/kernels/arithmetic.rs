//! [`Arithmetic`] on four registers of `f32` in step. A function is one long dependence, and a
//! processor does not look far enough ahead to overlap four of them for itself.

use pulp::Simd;
use tile_ir::math::Arithmetic;

#[derive(Clone, Copy)]
pub(super) struct Registers<S>(pub S);

/// Defines each method as the one of [`Simd`] that takes the same arguments.
macro_rules! forward {
    ($($method:ident = $simd:ident($($argument:ident: $type:ident),*) -> $result:ident;)*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: [S::$type; 4]),*) -> [S::$result; 4] {
            [
                self.0.$simd($($argument[0]),*),
                self.0.$simd($($argument[1]),*),
                self.0.$simd($($argument[2]),*),
                self.0.$simd($($argument[3]),*),
            ]
        }
    )*};
}

impl<S: Simd> Registers<S> {
    forward! {
        int_equal = equal_u32s(x: u32s, y: u32s) -> m32s;
        shl = wrapping_dyn_shl_u32s(x: u32s, counts: u32s) -> u32s;
        shr = wrapping_dyn_shr_u32s(x: u32s, counts: u32s) -> u32s;
    }
}

impl<S: Simd> Arithmetic for Registers<S> {
    type Float = [S::f32s; 4];
    type Int = [S::u32s; 4];
    type Mask = [S::m32s; 4];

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
    fn int_is_zero(self, x: Self::Int) -> Self::Mask {
        self.int_equal(x, self.int_constant(0))
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Float {
        [self.0.splat_f32s(value as f32); 4]
    }

    #[inline(always)]
    fn int_constant(self, value: i64) -> Self::Int {
        [self.0.splat_u32s(value as u32); 4]
    }

    #[inline(always)]
    fn shift_left(self, x: Self::Int, count: u32) -> Self::Int {
        self.shl(x, self.int_constant(count.into()))
    }

    #[inline(always)]
    fn shift_right(self, x: Self::Int, count: u32) -> Self::Int {
        self.shr(x, self.int_constant(count.into()))
    }
}
