//! Matrix products.

use tile_ir::{OpKind, Precision, Shape};

use crate::parts::{known_shape, or_poison};
use crate::shape::resized;
use crate::{Complex, Float, IntoTile, Lane, Number, Tile, Tiles, complex};

/// What [`mma`] multiplies: a [`Number`], or a [`Complex`] of floats.
#[diagnostic::on_unimplemented(
    message = "`mma` multiplies numbers, but `{Self}` may not be one",
    note = "convert with `.cast::<T>()`, or give a type parameter the bound `Number` or `Float`"
)]
pub trait MatrixElement: Lane {
    /// The accumulator's type: [`Number::Acc`], or the `Complex` of that.
    type Sum: Lane;

    #[doc(hidden)]
    fn mma(a: Tile<Self>, b: Tile<Self>, acc: Tile<Self::Sum>) -> Tile<Self::Sum>;
}

#[diagnostic::do_not_recommend]
impl<T: Number> MatrixElement for T {
    type Sum = T::Acc;

    fn mma(a: Tile<T>, b: Tile<T>, acc: Tile<T::Acc>) -> Tile<T::Acc> {
        product(Precision::Full, a, b, acc)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Float> MatrixElement for Complex<T> {
    type Sum = Complex<T::Acc>;

    fn mma(a: Tile<Self>, b: Tile<Self>, acc: Tile<Self::Sum>) -> Tile<Self::Sum> {
        let re = T::mma(-a.im, b.im, T::mma(a.re, b.re, acc.re));
        complex(re, T::mma(a.im, b.re, T::mma(a.re, b.im, acc.im)))
    }
}

/// `acc + a b` for shapes `[M, K]`, `[K, N]` and `[M, N]`, worked in the accumulator's type.
///
/// Equal axes in front of those make a batch of products. A scalar accumulator stands for every lane.
#[doc(alias("dot", "matmul"))]
pub fn mma<T: MatrixElement>(a: Tile<T>, b: Tile<T>, acc: impl IntoTile<T::Sum>) -> Tile<T::Sum> {
    T::mma(a, b, acc.into_tile())
}

/// [`mma`] with `a` and `b` rounded to 10 bits of fraction, which lets a GPU use its tensor cores.
pub fn mma_tf32(a: Tile<f32>, b: Tile<f32>, acc: impl IntoTile<f32>) -> Tile<f32> {
    product(Precision::Tf32, a, b, acc.into_tile())
}

fn product<T: Number>(
    precision: Precision,
    a: Tile<T>,
    b: Tile<T>,
    mut acc: Tile<T::Acc>,
) -> Tile<T::Acc> {
    let is_matrix = |shape: &Shape| shape.rank() >= 2;
    if let [Some(left), Some(right)] = [a, b].map(|it| known_shape(it).filter(is_matrix))
        && known_shape(acc) == Some(Shape::SCALAR)
    {
        let shape = resized(left, left.rank() - 1, right[right.rank() - 1]);
        acc = or_poison(|| Some(acc.broadcast(shape?)));
    }
    Tile::emit(OpKind::Mma(precision), &[a.handle, b.handle, acc.handle])
}
