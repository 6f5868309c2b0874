//! The functions of expressions. Each is the method or the operator of [`Tile`] with its name, and
//! has a type of that name, which stands for it in a tree.

#![allow(non_camel_case_types, reason = "a function's type has the name of its method")]

use std::marker::PhantomData;
use std::ops;

use tile_runtime::expression::{self as operator, Expr, Operand, Zip};

use super::node::{Function, Identity, Node, TilesOf};
use crate::expansion::compare::{self, Equality, Order};
use crate::map::map_lanes;
use crate::{
    Complex, ComplexNumber, Element, Float, Integer, Lane, Number, Primitive, RunTime, Signed,
    Tensor, Tile, Tiles, Unsigned,
};

/// `F` of each element of `A`.
type Applied<F, A> = Expr<F, A, <F as Function<<A as Operand>::Element>>::Output>;

/// Says what the function `$name` makes of elements of `$input`.
macro_rules! function {
    ($name:ty, [$($generics:tt)*] $input:ty => $output:ty, $body:expr $(, where $($bound:tt)*)?) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Function<$input> for $name $(where $($bound)*)? {
            type Output = $output;

            fn apply(&self, tiles: TilesOf<$input>) -> TilesOf<$output> {
                let body: fn(TilesOf<$input>) -> TilesOf<$output> = $body;
                body(tiles)
            }
        }
    };
}

/// The same, for a method of a tile. Any arguments after `self` are a nest of pairs.
macro_rules! delegate {
    ($generics:tt $this:ty, () => $output:ty: $($name:ident)*) => {
        $(function!($name, $generics $this => $output, |x| x.$name());)*
    };
    ($generics:tt $this:ty, ($a:ty) => $output:ty: $($name:ident)*) => {
        $(function!($name, $generics ($this, $a) => $output, |(x, a)| x.$name(a));)*
    };
    ($generics:tt $this:ty, ($a:ty, $b:ty) => $output:ty: $($name:ident)*) => {
        $(function!($name, $generics (($this, $a), $b) => $output, |((x, a), b)| x.$name(a, b));)*
    };
}

/// The method of [`Expression`] that applies the function `$name`.
macro_rules! method {
    ($doc:expr, $name:ident()) => {
        #[doc = $doc]
        fn $name(self) -> Applied<$name, Self>
        where
            $name: Function<Self::Element>,
        {
            Expr::new($name, self)
        }
    };
    ($doc:expr, $name:ident($a:ty)) => {
        #[doc = $doc]
        fn $name<A: Node>(self, other: A) -> Applied<$name, Zip<Self, A>>
        where
            $name: Function<(Self::Element, A::Element)>,
        {
            Expr::new($name, Zip(self, other))
        }
    };
    ($doc:expr, $name:ident($a:ty, $b:ty)) => {
        #[doc = $doc]
        fn $name<A: Node, B: Node>(self, a: A, b: B) -> Applied<$name, Zip<Zip<Self, A>, B>>
        where
            $name: Function<((Self::Element, A::Element), B::Element)>,
        {
            Expr::new($name, Zip(Zip(self, a), b))
        }
    };
}

/// Makes the trait, from methods of tiles and then from functions that are spelt otherwise there.
macro_rules! methods {
    (
        $(impl $generics:tt $this:ty, $arguments:tt => $output:ty: $($name:ident)*;)*
        $(#[doc = $doc:literal] $other:ident $other_arguments:tt)*
    ) => {
        $(
            $(#[derive(Clone, Copy)] pub struct $name;)*
            delegate!($generics $this, $arguments => $output: $($name)*);
        )*
        $(#[derive(Clone, Copy)] pub struct $other;)*

        /// The functions of each element of a tensor or an expression. Operands broadcast together.
        #[allow(clippy::wrong_self_convention, reason = "the names are those of `std`")]
        pub trait Expression: Node + Sized {
            /// Each element converted as [`Tile::cast`] does.
            fn cast<U>(self) -> Applied<Cast<U>, Self>
            where
                Cast<U>: Function<Self::Element>,
            {
                Expr::new(Cast(PhantomData), self)
            }

            /// The pairs of its elements and `other`'s, for a [`map`](Self::map) of both.
            fn zip<A: Node>(self, other: A) -> Applied<Identity, Zip<Self, A>> {
                Expr::new(Identity, Zip(self, other))
            }

            /// `function` of each element, as in [`Tile::map`]: a `#[tile_fn]`, or a closure of the
            /// language's operators and functions. It is traced once, so it cannot capture anything:
            ///
            /// ```compile_fail,E0080
            /// # use tile_kernel::prelude::*;
            /// let (mut x, scale) = (Tensor::<f32, 1>::zeros(&Device::cpu(), [4]).unwrap(), 2.0);
            /// x.update(|x| x.map(move |x| x * scale)).unwrap();
            /// ```
            fn map<F, R>(self, function: F) -> Applied<Map<F>, Self>
            where
                F: Fn(TilesOf<Self::Element>) -> R + 'static,
                R: RunTime<Traced: Tiles>,
            {
                const {
                    assert!(
                        size_of::<F>() == 0,
                        "the function of an expression's `map` cannot capture: bring a value in with `.zip(value)`"
                    );
                }
                Expr::new(Map(function), self)
            }

            $(method!($doc, $other $other_arguments);)*
            $($(method!(concat!("[`Tile::", stringify!($name), "`] of each element."), $name $arguments);)*)*
        }
    };
}

methods! {
    impl [T: Primitive] T, (T) => T: min max;
    impl [T: Primitive] T, (T, T) => T: clamp;
    impl [T: Number] T, () => T::Bits: to_bits;
    impl [T: Number] T, (T) => T: div_euclid rem_euclid;
    impl [T: Signed] T, () => T: abs signum;
    impl [T: Integer] T, () => T: reverse_bits swap_bytes;
    impl [T: Integer] T, () => T::Bits: unsigned_abs;
    impl [T: Integer] T, () => u32: count_ones count_zeros leading_zeros leading_ones trailing_zeros
        trailing_ones ilog2;
    impl [T: Integer] T, (T) => T: saturating_add saturating_sub saturating_mul mul_hi;
    impl [T: Integer] T, (T) => T::Bits: abs_diff;
    impl [T: Integer] T, (u32) => T: pow rotate_left rotate_right;
    impl [T: Unsigned] T, (T) => T: div_ceil next_multiple_of;
    impl [T: Float] T, () => T: sqrt floor ceil trunc round round_ties_even fract recip next_up
        next_down exp exp2 exp_m1 sigmoid ln log2 log10 ln_1p rsqrt cbrt sin cos tan asin acos atan
        sinh cosh tanh asinh acosh atanh erf to_degrees to_radians exp_approx exp2_approx
        sigmoid_approx ln_approx log2_approx sin_approx cos_approx tanh_approx sqrt_approx
        rsqrt_approx recip_approx;
    impl [T: Float] T, () => bool: is_nan is_infinite is_finite is_normal is_subnormal
        is_sign_negative is_sign_positive;
    impl [T: Float] T, (T) => T: powf hypot atan2 log midpoint copysign div_approx;
    impl [T: Float] T, (i32) => T: powi;
    impl [T: Float] T, (T, T) => T: mul_add;
    impl [T: Number] Complex<T>, () => T: norm_sqr;
    impl [T: Signed] Complex<T>, () => Complex<T>: conj;
    impl [T: Float] Complex<T>, () => T: norm arg;
    impl [T: Float] Complex<T>, () => Complex<T>: inv;
    #[doc = "Where it equals `other`."] eq(T)
    #[doc = "Where it differs from `other`."] ne(T)
    #[doc = "Where it is less than `other`."] lt(T)
    #[doc = "Where it is at most `other`."] le(T)
    #[doc = "Where it is greater than `other`."] gt(T)
    #[doc = "Where it is at least `other`."] ge(T)
    #[doc = "`a` where it is true, and `b` elsewhere."] select(T, T)
    #[doc = "The real parts."] re()
    #[doc = "The imaginary parts."] im()
}

impl<T: Element, const N: usize> Expression for &Tensor<T, N> {}

impl<F, A, T> Expression for Expr<F, A, T> where Self: Node {}

delegate!([T: Float] Complex<T>, () => Complex<T>: exp ln);
delegate!([T: Float] Complex<T>, () => bool: is_nan);
function!(re, [T: Number] Complex<T> => T, |z| z.re);
function!(im, [T: Number] Complex<T> => T, |z| z.im);
function!(select, [T: Element] ((bool, T), T) => T, |((mask, a), b)| crate::select::<T>(mask, a, b));

macro_rules! comparisons {
    ($($name:ident $kind:ident,)*) => {$(
        function!($name, [T: Lane] (T, T) => bool, |(a, b)| compare::$name(&a, &b),
            where Tile<T>: $kind<Tile<T>, Output = Tile<bool>>);
    )*};
}

comparisons!(eq Equality, ne Equality, lt Order, le Order, gt Order, ge Order,);

macro_rules! operators {
    ($($op:ident $method:ident,)*) => {$(
        function!(operator::$op, [L: Lane, R: Lane, T: Lane] (L, R) => T, |(a, b)| ops::$op::$method(a, b),
            where Tile<L>: ops::$op<Tile<R>, Output = Tile<T>>);
    )*};
}

operators! {
    Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl,
    Shr shr,
}

function!(operator::Neg, [T: Lane] T => T, |x| -x, where Tile<T>: ops::Neg<Output = Tile<T>>);
function!(operator::Not, [T: Lane] T => T, |x| !x, where Tile<T>: ops::Not<Output = Tile<T>>);

/// The function that converts to `U`.
#[derive(Clone, Copy)]
pub struct Cast<U>(PhantomData<U>);

function!(Cast<U>, [T: Primitive, U: Primitive] T => U, |x| x.cast());
function!(Cast<Z>, [T: Number, Z: ComplexNumber] Complex<T> => Z, |z| z.cast());

/// A user's function of one element.
#[derive(Clone, Copy)]
pub struct Map<F>(F);

#[diagnostic::do_not_recommend]
impl<T: Element, F: Fn(T::Tiles) -> R + 'static, R: RunTime<Traced: Tiles>> Function<T> for Map<F> {
    type Output = <R::Traced as Tiles>::Element;

    fn apply(&self, tiles: T::Tiles) -> R::Traced {
        map_lanes(tiles, &self.0)
    }
}
