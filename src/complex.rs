//! Tiles of complex numbers: a real and an imaginary tile, with the formulas of `num_complex`.

use std::ops::{self, Deref, DerefMut};

use half::{bf16, f16};
use tile_ir::{CompareOp, Scalar};

use crate::expansion::compare::Equality;
use crate::expansion::probe::HasElement;
use crate::parts::known_shape;
use crate::trace::Handle;
use crate::trace::flatten::Flatten;
use crate::{Complex, Float, IntoTile, Lane, Number, RunTime, Signed, Tile, select};

#[diagnostic::do_not_recommend]
impl<T: Number> Lane for Complex<T> {
    type Parts = Complex<Tile<T>>;
}

/// Gives a complex tile the fields `re` and `im`.
impl<T: Number> Deref for Tile<Complex<T>> {
    type Target = Complex<Tile<T>>;

    fn deref(&self) -> &Complex<Tile<T>> {
        &self.handle
    }
}

impl<T: Number> DerefMut for Tile<Complex<T>> {
    fn deref_mut(&mut self) -> &mut Complex<Tile<T>> {
        &mut self.handle
    }
}

impl<T: Number> Flatten for Complex<Tile<T>> {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
        self.re.visit(visit);
        self.im.visit(visit);
    }

    fn look(&self, look: &mut dyn FnMut(Handle)) {
        (self.re, self.im).look(look);
    }

    fn poisoned() -> Self {
        Complex::new(Flatten::poisoned(), Flatten::poisoned())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Number> IntoTile<Complex<T>> for Complex<Tile<T>> {
    fn into_tile(self) -> Tile<Complex<T>> {
        complex(self.re, self.im)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Number> RunTime for Complex<Tile<T>> {
    type Traced = Tile<Complex<T>>;

    fn into_run_time(self) -> Tile<Complex<T>> {
        complex(self.re, self.im)
    }
}

/// A literal beside a complex tile is real.
impl<T: Number> HasElement for Tile<Complex<T>> {
    type Element = T;
}

/// The complex tile `re + i im`.
pub fn complex<T: Number>(re: impl IntoTile<T>, im: impl IntoTile<T>) -> Tile<Complex<T>> {
    let (re, im) = (re.into_tile(), im.into_tile());
    if known_shape(re) == known_shape(im) {
        return Tile::new(Complex::new(re, im));
    }
    Tile::new(Complex::new(beside(re, im), beside(im, re)))
}

impl<T: Number> Tile<Complex<T>> {
    /// `re * re + im * im`.
    pub fn norm_sqr(self) -> Tile<T> {
        self.re * self.re + self.im * self.im
    }

    /// Converts both parts, as [`Tile::cast`] does: `z.cast::<Complex<f64>>()`.
    #[doc(alias("to", "astype"))]
    pub fn cast<Z: ComplexNumber>(self) -> Tile<Z> {
        Z::from_parts(self.re.cast(), self.im.cast())
    }

    /// The complex conjugate.
    pub fn conj(self) -> Self
    where
        T: Signed,
    {
        complex(self.re, -self.im)
    }

    pub(crate) fn each(self, function: impl Fn(Tile<T>) -> Tile<T>) -> Self {
        complex(function(self.re), function(self.im))
    }
}

impl<T: Float> Tile<Complex<T>> {
    /// The magnitude, with no overflow on the way.
    pub fn norm(self) -> Tile<T> {
        self.re.hypot(self.im)
    }

    /// The angle from the positive real axis, from -π to π.
    pub fn arg(self) -> Tile<T> {
        self.im.atan2(self.re)
    }

    /// `e` to the power of each lane.
    pub fn exp(self) -> Self {
        let (magnitude, (sin, cos)) = (self.re.exp(), self.im.sin_cos());
        // A real lane stays real even if it overflows.
        let im = select::<T>(self.im.compare(CompareOp::Eq, T::ZERO), self.im, magnitude * sin);
        complex(magnitude * cos, im)
    }

    /// The principal natural logarithm.
    pub fn ln(self) -> Self {
        complex(self.norm().ln(), self.arg())
    }

    /// `1 / self`.
    pub fn inv(self) -> Self {
        self.conj() / self.norm_sqr()
    }

    /// Which lanes have a part that is NaN.
    pub fn is_nan(self) -> Tile<bool> {
        self.re.is_nan() | self.im.is_nan()
    }
}

/// `Complex<T>` for some [`Number`] `T`.
#[diagnostic::on_unimplemented(
    message = "a complex tile cannot be cast to `{Self}`",
    note = "name a complex type, as in `.cast::<Complex<f64>>()`, or take `.re`, `.im` or `.norm()`"
)]
pub trait ComplexNumber: Lane {
    /// The type of each part.
    type Part: Number;

    #[doc(hidden)]
    fn from_parts(re: Tile<Self::Part>, im: Tile<Self::Part>) -> Tile<Self>;
}

impl<T: Number> ComplexNumber for Complex<T> {
    type Part = T;

    fn from_parts(re: Tile<T>, im: Tile<T>) -> Tile<Self> {
        complex(re, im)
    }
}

/// What can stand beside a tile of `Complex<T>` in arithmetic.
#[diagnostic::on_unimplemented(
    message = "expected `Complex<{T}>`, `{T}` or a tile of either, found `{Self}`",
    label = "the parts here must be `{T}`",
    note = "nothing converts implicitly: write `.cast::<T>()` after a tile, and a float literal with a point"
)]
pub trait ComplexOperand<T: Number> {
    /// The real part, and the imaginary part if there is one.
    #[doc(hidden)]
    fn split(self) -> (Tile<T>, Option<Tile<T>>);
}

macro_rules! operands {
    ($($ty:ty, |$value:ident| $parts:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Number> ComplexOperand<T> for $ty {
            fn split(self) -> (Tile<T>, Option<Tile<T>>) {
                let $value = self;
                $parts
            }
        }
    )*};
}

operands! {
    T, |x| (x.into_tile(), None);
    Tile<T>, |x| (x, None);
    Complex<T>, |z| (z.re.into_tile(), Some(z.im.into_tile()));
    Complex<Tile<T>>, |z| z.into_tile().split();
    Tile<Complex<T>>, |z| (z.re, Some(z.im));
}

/// A real operand has no imaginary part, since multiplying by a zero would turn infinities to NaN.
type Split<T> = (Tile<T>, Option<Tile<T>>);

/// `value` with the shape and the padding that `other` would give to a sum of the two.
fn beside<T: Number>(value: impl IntoTile<T>, other: Tile<T>) -> Tile<T> {
    select::<T>(true, value, other)
}

fn add<T: Number>((a, b): Split<T>, (c, d): Split<T>) -> [Tile<T>; 2] {
    let zero = |real| beside(T::from_scalar(Scalar::from_f64(T::DTYPE, -0.0)), real);
    [a + c, b.unwrap_or_else(|| zero(a)) + d.unwrap_or_else(|| zero(c))]
}

fn sub<T: Number>((a, b): Split<T>, (c, d): Split<T>) -> [Tile<T>; 2] {
    [a - c, b.unwrap_or_else(|| beside(T::ZERO, a)) - d.unwrap_or_else(|| beside(T::ZERO, c))]
}

fn mul<T: Number>((a, b): Split<T>, (c, d): Split<T>) -> [Tile<T>; 2] {
    match (b, d) {
        (Some(b), Some(d)) => [a * c - b * d, a * d + b * c],
        (Some(b), None) => [a * c, b * c],
        (None, d) => [a * c, a * d.expect("one operand is complex")],
    }
}

fn div<T: Number>((a, b): Split<T>, (c, d): Split<T>) -> [Tile<T>; 2] {
    let Some(d) = d else { return [a / c, b.expect("one operand is complex") / c] };
    let scale = c * c + d * d;
    mul((a, b), (c, Some(T::ZERO - d))).map(|part| part / scale)
}

fn operate<T: Number>(
    op: fn(Split<T>, Split<T>) -> [Tile<T>; 2],
    left: impl ComplexOperand<T>,
    right: impl ComplexOperand<T>,
) -> Tile<Complex<T>> {
    let [re, im] = op(left.split(), right.split());
    complex(re, im)
}

macro_rules! operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident,)*) => {$(
        impl<T: Number, R: ComplexOperand<T>> ops::$op<R> for Tile<Complex<T>> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                operate($method, self, other)
            }
        }

        impl<T: Number, R: ComplexOperand<T>> ops::$assign<R> for Tile<Complex<T>> {
            fn $assign_method(&mut self, other: R) {
                *self = operate($method, *self, other);
            }
        }

        operators!(left $op $method [T: Number] T: Complex<T>, Complex<Tile<T>>);
        operators!(left $op $method [] f16: f16, Tile<f16>);
        operators!(left $op $method [] bf16: bf16, Tile<bf16>);
        operators!(left $op $method [] f32: f32, Tile<f32>);
        operators!(left $op $method [] f64: f64, Tile<f64>);
    )*};
    (left $op:ident $method:ident $generics:tt $part:ty: $($left:ty),*) => {
        $(operators!(impl $op $method $generics $part, $left);)*
    };
    (impl $op:ident $method:ident [$($generics:tt)*] $part:ty, $left:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> ops::$op<Tile<Complex<$part>>> for $left {
            type Output = Tile<Complex<$part>>;

            fn $method(self, other: Tile<Complex<$part>>) -> Self::Output {
                operate($method, self, other)
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign,
    Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign,
}

impl<T: Signed> ops::Neg for Tile<Complex<T>> {
    type Output = Self;

    fn neg(self) -> Self {
        self.each(|part| -part)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Number, R: IntoTile<Complex<T>> + Copy> Equality<R> for Tile<Complex<T>> {
    type Output = Tile<bool>;

    fn apply(&self, op: CompareOp, other: &R) -> Tile<bool> {
        let other = other.into_tile();
        let (re, im) = (self.re.compare(op, other.re), self.im.compare(op, other.im));
        if op == CompareOp::Eq { re & im } else { re | im }
    }
}
