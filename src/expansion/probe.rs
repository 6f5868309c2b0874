//! Treats an expression by the type of its neighbour, leaving plain Rust's inference as it is.
//!
//! `x * 0.5` becomes `x * probe(&x).literal(0.5)`. A probe of level `n` dereferences to level
//! `n + 1`, so method lookup takes the first level whose bounds hold for the type of `x`. The last
//! level has no bounds, and changes nothing.

use std::marker::PhantomData;
use std::ops::Deref;

use tile_ir::{Diagnostic, Mistake, Scalar};

use crate::element::primitive::Native;
use crate::trace::flatten::Flatten;
use crate::{Float, IntoTile, KernelTensor, Number, Primitive, RunTime, Tile, Tiles, trace};

/// Stands for the type `U`.
pub struct Probe<U, const LEVEL: u8 = 0>(PhantomData<fn() -> U>);

/// A probe of the type of a value.
pub fn probe<U>(_: &U) -> Probe<U> {
    Probe(PhantomData)
}

/// A probe of the type that an arm of an `if` gives.
pub fn probe_arm<U>(_: &Option<U>) -> Probe<U> {
    Probe(PhantomData)
}

/// A probe of an element type that the user named.
pub fn probe_element<T>() -> Probe<T> {
    Probe(PhantomData)
}

macro_rules! levels {
    ($($level:literal => $next:literal,)*) => {$(
        impl<U> Deref for Probe<U, $level> {
            type Target = Probe<U, $next>;

            fn deref(&self) -> &Self::Target {
                &Probe(PhantomData)
            }
        }
    )*};
}

levels! {
    0 => 1,
    1 => 2,
    2 => 3,
}

/// What gives its element type to a literal beside it.
pub trait HasElement {
    /// That type.
    type Element: Primitive;
}

impl<T: Primitive> HasElement for T {
    type Element = T;
}

impl<T: Primitive> HasElement for Tile<T> {
    type Element = T;
}

impl<T: Primitive, const N: usize> HasElement for &KernelTensor<T, N> {
    type Element = T;
}

impl<T: Primitive, const N: usize> HasElement for &mut KernelTensor<T, N> {
    type Element = T;
}

impl<U: HasElement<Element: Native>> Probe<U, 0> {
    /// Rust infers the literal's type, and checks its range.
    pub fn literal<V>(&self, literal: V) -> V {
        literal
    }
}

impl<U: HasElement<Element: Float>> Probe<U, 1> {
    /// A literal of a narrow or generic float type.
    pub fn literal(&self, literal: f64) -> U::Element {
        Float::from_f64(literal)
    }
}

impl<U: HasElement<Element: Number>> Probe<U, 2> {
    /// A literal of a generic type that may be an integer.
    pub fn literal(&self, literal: i128) -> U::Element {
        let dtype = U::Element::DTYPE;
        let scalar = Scalar::from_int(dtype, literal);
        if dtype.is_int() && scalar.to_int() != literal {
            let message = format!("the literal {literal} does not fit in {dtype}");
            trace::refuse(|span| {
                Diagnostic::new(Mistake::ElementType, span, message)
                    .help("`.cast::<T>()` the tile to a wider type first")
            });
        }
        Primitive::from_scalar(scalar)
    }
}

impl<T: Primitive> Probe<Tile<T>, 0> {
    /// This probe, since it is of a tile.
    pub fn or<V>(&self, _: &V) -> Probe<Tile<T>> {
        Probe(PhantomData)
    }

    /// An operand beside a tile, as a tile.
    pub fn lift(&self, operand: impl IntoTile<T>) -> Tile<T> {
        operand.into_tile()
    }

    /// `value as To`.
    pub fn cast<To: Primitive>(&self, value: Tile<T>, _: fn(u8) -> To) -> Tile<To> {
        value.cast()
    }
}

impl<T: Native> Probe<T, 1> {
    /// Rust's own `as`.
    pub fn cast<To>(&self, value: T, cast: fn(T) -> To) -> To {
        cast(value)
    }
}

impl<T: Primitive> Probe<T, 2> {
    /// `value as To`, for a compile-time value that Rust has no `as` for.
    pub fn cast<To: Primitive>(&self, value: T, _: fn(u8) -> To) -> To {
        To::from_scalar(value.to_scalar().cast(To::DTYPE))
    }
}

impl<U: RunTime> Probe<U, 0> {
    /// The first value of a `let mut`.
    pub fn variable(&self, value: U) -> U::Traced {
        value.into_run_time()
    }
}

impl<U: RunTime<Traced: Tiles>> Probe<U, 0> {
    /// Stands for the value as a constant, in code that is checked but never run.
    pub fn plain(&self) -> <U::Traced as Tiles>::Element {
        unreachable!("it is under `if false`")
    }
}

impl<U: Flatten> Probe<U, 0> {
    /// `marker`, for a run-time value. The macros then ask of it a trait that it lacks.
    pub fn stage<M>(&self, marker: M) -> M {
        marker
    }

    /// The tiles of an arm's value.
    pub fn tiles<'a>(&self, value: &'a mut Option<U>) -> Option<&'a mut dyn Flatten> {
        value.as_mut().map(|value| value as &mut dyn Flatten)
    }

    /// Whatever type is wanted, so that no error follows that one.
    pub fn constant<Wanted>(&self, _: U) -> Wanted {
        unreachable!("the kernel has failed to compile")
    }
}

impl<U> Probe<U, 3> {
    /// An ordinary literal.
    pub fn literal<V>(&self, literal: V) -> V {
        literal
    }

    /// A probe of the next operand, which may be a tile.
    pub fn or<V>(&self, next: &V) -> Probe<V> {
        probe(next)
    }

    /// An operand with no tile beside it.
    pub fn lift<V>(&self, operand: V) -> V {
        operand
    }

    /// Rust's own `as`.
    pub fn cast<To>(&self, value: U, cast: fn(U) -> To) -> To {
        cast(value)
    }

    /// Does not compile, but leaves the type as it was so that no error follows.
    pub fn variable<V: RunTime>(&self, value: V) -> V {
        value
    }

    /// Rust's own test of a pattern that no run-time value matches.
    pub fn is_plain(&self, value: &U, matches: fn(&U) -> bool) -> bool {
        matches(value)
    }

    /// Stands for the value, in code that is checked but never run.
    pub fn plain(&self) -> U {
        unreachable!("it is under `if false`")
    }

    /// No tiles, for a compile-time value.
    pub fn tiles<'a>(&self, _: &'a mut Option<U>) -> Option<&'a mut dyn Flatten> {
        None
    }

    /// Nothing, for a compile-time value.
    pub fn stage<M>(&self, _: M) {}

    /// The compile-time value.
    pub fn constant(&self, value: U) -> U {
        value
    }
}
