//! What tensors hold, and what each thing loads as.
//!
//! A number or a `bool` loads as a [`Tile`]. A tuple, an array or a struct loads as the same
//! arrangement with a tile in each field: `(u8, f32)` as `(Tile<u8>, Tile<f32>)`.

pub mod primitive;

use std::fmt::Debug;

use crate::trace::Handle;
use crate::trace::flatten::Flatten;
use crate::{IntoTile, Primitive, RunTime, Tile, Tiles};

/// What a tensor can hold: a [`Primitive`], a [`Complex`](crate::Complex) number, a tuple or an
/// array of elements, or a struct with `#[derive(Element)]`.
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    label = "not an element type",
    note = "it holds `bool`, integers of up to 64 bits, floats, `Complex` numbers, tuples and arrays of elements, and structs with `#[derive(Element)]`",
    note = "a type parameter needs a bound such as `Element`, `Number` or `Float`"
)]
pub trait Element:
    tile_runtime::Element + IntoTile<Self> + RunTime<Traced = <Self as Element>::Tiles>
{
    /// What it loads as.
    type Tiles: Tiles<Element = Self> + IntoTile<Self>;
}

/// An [`Element`], as `#[derive(Element)]` asks of each field. It has no supertrait with a type of
/// its own, which a `where` clause would keep rustc from working out.
#[diagnostic::on_unimplemented(
    message = "a field of an element cannot be `{Self}`",
    label = "not an element type",
    note = "use `bool`, an integer of up to 64 bits, a float, a `Complex` number, a tuple or an array of elements, or a struct with `#[derive(Element)]`"
)]
pub trait Field: tile_runtime::Element {
    /// What it loads as.
    type Tiles: Flatten + Copy;

    /// It, as tiles.
    fn into_tiles(self) -> Self::Tiles;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Field for T {
    type Tiles = T::Tiles;

    fn into_tiles(self) -> T::Tiles {
        self.into_tile()
    }
}

/// Does not compile unless `T` is an element.
pub fn is_field<T: Field>() {}

/// What one [`Tile`] can hold: a [`Primitive`] or a [`Complex`](crate::Complex) number.
#[diagnostic::on_unimplemented(
    message = "a tile cannot hold `{Self}`",
    label = "not a number or a `bool`",
    note = "a tuple or a struct `T` has a tile for each field, and those are a `T::Tiles`; make them with `full`",
    note = "a type parameter needs a bound such as `Primitive`, `Number` or `Float`"
)]
pub trait Lane: Element<Tiles = Tile<Self>> {
    /// The IR values of a tile.
    #[doc(hidden)]
    type Parts: Flatten + Copy + Debug;
}

#[diagnostic::do_not_recommend]
impl<T: Primitive> Lane for T {
    type Parts = Handle;
}

#[diagnostic::do_not_recommend]
impl<T: Lane> Element for T {
    type Tiles = Tile<T>;
}

impl<T: Lane> Tiles for Tile<T> {
    type Element = T;
}

#[diagnostic::do_not_recommend]
impl<T: Element, const N: usize> Element for [T; N] {
    type Tiles = [T::Tiles; N];
}

impl<T: Tiles, const N: usize> Tiles for [T; N] {
    type Element = [T::Element; N];
}

#[diagnostic::do_not_recommend]
impl<T: Element, V: IntoTile<T>, const N: usize> IntoTile<[T; N]> for [V; N] {
    fn into_tile(self) -> [T::Tiles; N] {
        self.map(V::into_tile)
    }
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $ty:ident $value:ident $field:tt $($rest:tt)*) => {
        tuples!(impl $($done)* $ty $value $field);
        tuples!([$($done)* $ty $value $field] $($rest)*);
    };
    (impl $($ty:ident $value:ident $field:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($ty: Element),*> Element for ($($ty,)*) {
            type Tiles = ($($ty::Tiles,)*);
        }

        impl<$($ty: Tiles),*> Tiles for ($($ty,)*) {
            type Element = ($($ty::Element,)*);
        }

        #[diagnostic::do_not_recommend]
        impl<$($ty: Element, $value: IntoTile<$ty>),*> IntoTile<($($ty,)*)> for ($($value,)*) {
            fn into_tile(self) -> ($($ty::Tiles,)*) {
                ($(self.$field.into_tile(),)*)
            }
        }
    };
}

tuples!([] A VA 0 B VB 1 C VC 2 D VD 3 E VE 4 F VF 5 G VG 6 H VH 7 I VI 8 J VJ 9 K VK 10 L VL 11);
