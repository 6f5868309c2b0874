//! `#[constant]` arguments, as keys of a kernel's cache.

use std::hash::Hash;

use half::{bf16, f16};
use num_complex::Complex;

use crate::{e4m3, e5m2};

/// A type that a `#[constant]` parameter can have. Values with equal keys share compiled code.
///
/// ```
/// #[derive(Clone, Copy, PartialEq, Eq, Hash)]
/// enum Activation { Relu, Gelu }
///
/// impl tile_runtime::Constant for Activation {
///     type Key = Self;
///
///     fn key(&self) -> Self {
///         *self
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[constant]` argument",
    note = "derive or implement `Constant` for it, so that launches can tell its values apart"
)]
pub trait Constant {
    /// Everything about a value that a kernel could see.
    type Key: Clone + Eq + Hash + Send + Sync + 'static;

    /// The key of this value.
    fn key(&self) -> Self::Key;
}

macro_rules! constants {
    ($($($ty:ty),* => $key:ty, |$value:ident| $make:expr;)*) => {$($(
        impl Constant for $ty {
            type Key = $key;

            #[inline]
            fn key(&self) -> $key {
                let $value = *self;
                $make
            }
        }
    )*)*};
}

constants! {
    (), bool, char, &'static str => Self, |value| value;
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize => Self, |value| value;
    e4m3, e5m2 => u8, |value| value.to_bits();
    f16, bf16 => u16, |value| value.to_bits();
    f32 => u32, |value| value.to_bits();
    f64 => u64, |value| value.to_bits();
}

impl<T: Constant, const N: usize> Constant for [T; N] {
    type Key = [T::Key; N];

    fn key(&self) -> Self::Key {
        self.each_ref().map(T::key)
    }
}

impl<T: Constant> Constant for Complex<T> {
    type Key = [T::Key; 2];

    fn key(&self) -> Self::Key {
        [self.re.key(), self.im.key()]
    }
}

impl<T: Constant> Constant for Option<T> {
    type Key = Option<T::Key>;

    fn key(&self) -> Self::Key {
        self.as_ref().map(T::key)
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Constant, $($rest: Constant),*> Constant for ($first, $($rest),*) {
            type Key = ($first::Key, $($rest::Key),*);

            #[allow(non_snake_case, reason = "each field is named after its type")]
            fn key(&self) -> Self::Key {
                let ($first, $($rest),*) = self;
                ($first.key(), $($rest.key()),*)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
