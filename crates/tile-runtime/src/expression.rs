//! What Rust's operators make of tensors: a tree that only describes the work.
//!
//! `&a * 2.0 + &b` is an [`Expr`] of `Add` over a [`Zip`] of `&a * 2.0` and `&b`. Its type holds
//! the functions and its value the operands. `tile-kernel` gives the functions their meaning; they
//! are named here because an operator must be in the crate of its type.

use std::marker::PhantomData;
use std::ops;

use half::{bf16, f16};
use num_complex::Complex;

use crate::{Element, Tensor, View, ViewMut, e4m3, e5m2};

/// What an expression is made of: a borrowed tensor or view, a scalar, or another expression.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of a tensor expression",
    note = "an operand is a scalar, an expression, or a tensor or a view behind one `&`",
    note = "a reduction such as `sum_axis` comes last: assign it to a tensor, and go on from that"
)]
pub trait Operand {
    /// What it holds.
    type Element: Element;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Operand for T {
    type Element = T;
}

/// `function` of each element of `operand`, which gives a `T`.
#[derive(Clone, Copy)]
#[must_use = "an expression does nothing until it is assigned: write `out.assign(..)?`"]
pub struct Expr<F, A, T> {
    /// What is done. It holds no data.
    pub function: F,
    /// What it is done to.
    pub operand: A,
    element: PhantomData<T>,
}

impl<F, A, T> Expr<F, A, T> {
    /// `function` of each element of `operand`.
    pub fn new(function: F, operand: A) -> Self {
        Expr { function, operand, element: PhantomData }
    }
}

/// The pairs of two operands' elements.
#[derive(Clone, Copy)]
pub struct Zip<A, B>(pub A, pub B);

#[diagnostic::do_not_recommend]
impl<A: Operand, B: Operand> Operand for Zip<A, B> {
    type Element = (A::Element, B::Element);
}

/// An element that can stand on the left of an `R`. This is what gives a literal its type.
#[diagnostic::on_unimplemented(
    message = "cannot combine elements of `{Self}` with elements of `{R}`",
    note = "nothing converts implicitly: write `.cast::<T>()` after a tensor, `as T` after a scalar, and a float literal with a point"
)]
pub trait Beside<R> {
    /// The element that an operator gives.
    type Output;
}

#[diagnostic::do_not_recommend]
impl<T> Beside<T> for T {
    type Output = T;
}

#[diagnostic::do_not_recommend]
impl<T> Beside<T> for Complex<T> {
    type Output = Complex<T>;
}

#[diagnostic::do_not_recommend]
impl<T> Beside<Complex<T>> for T {
    type Output = Complex<T>;
}

/// Calls `rule` with the generics and the type of each kind of operand that holds many `$element`s.
macro_rules! for_each_array {
    ($rule:ident!($($given:tt)*), $element:ty) => {
        $rule!($($given)* ['a, const N: usize] &'a Tensor<$element, N>);
        $rule!($($given)* ['a, 'b, const N: usize] &'a View<'b, $element, N>);
        $rule!($($given)* ['a, 'b, const N: usize] &'a ViewMut<'b, $element, N>);
        $rule!($($given)* [F, A] Expr<F, A, $element>);
    };
}

macro_rules! operand {
    ([$($generics:tt)*] $array:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*, T: Element> Operand for $array {
            type Element = T;
        }
    };
}

for_each_array!(operand!(), T);

macro_rules! unary {
    ($op:ident $method:ident [$($generics:tt)*] $array:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*, T> ops::$op for $array {
            type Output = Expr<$op, Self, T>;

            fn $method(self) -> Self::Output {
                Expr::new($op, self)
            }
        }
    };
}

macro_rules! array_on_the_left {
    ($op:ident $method:ident [$($generics:tt)*] $array:ty) => {
        impl<$($generics)*, T: Beside<R::Element>, R: Operand> ops::$op<R> for $array {
            type Output = Expr<$op, Zip<Self, R>, T::Output>;

            fn $method(self, other: R) -> Self::Output {
                Expr::new($op, Zip(self, other))
            }
        }
    };
}

macro_rules! scalar_on_the_left {
    ($op:ident $method:ident $scalar:ty => $output:ty, [$($generics:tt)*] $array:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> ops::$op<$array> for $scalar {
            type Output = Expr<$op, Zip<Self, $array>, $output>;

            fn $method(self, other: $array) -> Self::Output {
                Expr::new($op, Zip(self, other))
            }
        }
    };
}

macro_rules! binary {
    ($scalars:tt $parts:tt $($op:ident $method:ident,)*) => {$(
        #[doc = concat!("The function of [`ops::", stringify!($op), "`].")]
        #[derive(Clone, Copy)]
        pub struct $op;

        for_each_array!(array_on_the_left!($op $method), T);
        binary!(@left $op $method $scalars $parts);
    )*};
    (@left $op:ident $method:ident [$($T:ident)*] [$($part:ident)*]) => {
        $(for_each_array!(scalar_on_the_left!($op $method $T => $T,), $T);)*
        $(binary!(@complex $op $method $part, Complex<$part>);)*
    };
    (@complex $op:ident $method:ident $part:ty, $complex:ty) => {
        for_each_array!(scalar_on_the_left!($op $method $part => $complex,), $complex);
        for_each_array!(scalar_on_the_left!($op $method $complex => $complex,), $complex);
        for_each_array!(scalar_on_the_left!($op $method $complex => $complex,), $part);
    };
}

/// The function of [`ops::Neg`].
#[derive(Clone, Copy)]
pub struct Neg;

/// The function of [`ops::Not`].
#[derive(Clone, Copy)]
pub struct Not;

for_each_array!(unary!(Neg neg), T);
for_each_array!(unary!(Not not), T);

binary! {
    [i8 i16 i32 i64 isize u8 u16 u32 u64 usize e4m3 e5m2 f16 bf16 f32 f64] [f16 bf16 f32 f64]
    Add add,
    Sub sub,
    Mul mul,
    Div div,
}

binary! {
    [i8 i16 i32 i64 isize u8 u16 u32 u64 usize e4m3 e5m2 f16 bf16 f32 f64] []
    Rem rem,
}

binary! {
    [i8 i16 i32 i64 isize u8 u16 u32 u64 usize] []
    BitAnd bitand,
    BitOr bitor,
    BitXor bitxor,
    Shl shl,
    Shr shr,
}
