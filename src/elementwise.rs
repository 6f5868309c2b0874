//! Functions of each lane, under the names that `std` gives them.

use tile_ir::{BinaryOp, CompareOp, Diagnostic, Dtype, Mistake, OpKind, UnaryOp};

use crate::parts::zip_parts;
use crate::trace;
use crate::{Element, IntoTile, Number, Primitive, Signed, Tile};

/// `a` in the lanes where `mask` is true, and `b` in the others. Both are computed.
pub fn select<T: Element>(
    mask: impl IntoTile<bool>,
    a: impl IntoTile<T>,
    b: impl IntoTile<T>,
) -> T::Tiles {
    let mask = mask.into_tile().handle;
    zip_parts(a.into_tile(), b.into_tile(), |a, b| trace::emit(OpKind::Select, &[mask, a, b]))
}

impl<T: Primitive> Tile<T> {
    /// Converts each lane as `as` does, rounding once. To `bool` it is `x != 0`.
    #[doc(alias("to", "astype"))]
    pub fn cast<U: Primitive>(self) -> Tile<U> {
        if T::DTYPE == U::DTYPE {
            return Tile::new(self.handle);
        }
        Tile::emit(OpKind::Cast(U::DTYPE), &[self.handle])
    }

    /// The same bits as another type of the same size. Neither can be `bool`.
    pub fn bitcast<U: Primitive>(self) -> Tile<U> {
        let (from, to) = (T::DTYPE, U::DTYPE);
        if from.size() == to.size() && ![from, to].contains(&Dtype::Bool) {
            return Tile::emit(OpKind::Bitcast(to), &[self.handle]);
        }
        Tile::new(trace::refuse(|span| {
            Diagnostic::new(Mistake::ElementType, span, format!("cannot `bitcast` {from} to {to}"))
                .help("choose two number types of one size, or convert the value with `cast`")
        }))
    }

    /// The lesser in each lane. NaN is skipped.
    pub fn min(self, other: impl IntoTile<T>) -> Tile<T> {
        self.binary(BinaryOp::Min, other)
    }

    /// The greater in each lane. NaN is skipped.
    pub fn max(self, other: impl IntoTile<T>) -> Tile<T> {
        self.binary(BinaryOp::Max, other)
    }

    /// Each lane brought into `min..=max`. NaN stays NaN, and `max` wins if it is the lesser.
    pub fn clamp(self, min: impl IntoTile<T>, max: impl IntoTile<T>) -> Tile<T> {
        let (min, max) = (min.into_tile(), max.into_tile());
        if !T::DTYPE.is_float() {
            return self.max(min).min(max);
        }
        let raised: Tile<T> = select(self.compare(CompareOp::Lt, min), min, self);
        select(raised.compare(CompareOp::Gt, max), max, raised)
    }

    pub(crate) fn binary(self, op: BinaryOp, other: impl IntoTile<T>) -> Tile<T> {
        Tile::emit(OpKind::Binary(op), &[self.handle, other.into_tile().handle])
    }

    pub(crate) fn compare(self, op: CompareOp, other: impl IntoTile<T>) -> Tile<bool> {
        Tile::emit(OpKind::Compare(op), &[self.handle, other.into_tile().handle])
    }
}

impl<T: Signed> Tile<T> {
    /// The magnitude. The least integer stays as it is.
    pub fn abs(self) -> Tile<T> {
        Tile::emit(OpKind::Unary(UnaryOp::Abs), &[self.handle])
    }

    /// 1 or -1, by the sign. The integer 0 gives 0, and NaN gives NaN.
    pub fn signum(self) -> Tile<T> {
        if !T::DTYPE.is_float() {
            return self.clamp(-T::ONE, T::ONE);
        }
        let is_negative = self
            .to_bits()
            .compare(CompareOp::Gt, <T::Bits>::MAX / (<T::Bits>::ONE + <T::Bits>::ONE));
        select(self.compare(CompareOp::Ne, self), self, select::<T>(is_negative, -T::ONE, T::ONE))
    }
}

impl<T: Number> Tile<T> {
    /// Its bits.
    pub fn to_bits(self) -> Tile<T::Bits> {
        self.bitcast()
    }

    /// The remainder that is not negative.
    pub fn rem_euclid(self, divisor: impl IntoTile<T>) -> Tile<T> {
        let divisor = divisor.into_tile();
        let rest = self % divisor;
        let raised: Tile<T> = select(divisor.below_zero(), rest - divisor, rest + divisor);
        select(rest.below_zero(), raised, rest)
    }

    /// The whole quotient that goes with [`rem_euclid`](Self::rem_euclid).
    pub fn div_euclid(self, divisor: impl IntoTile<T>) -> Tile<T> {
        let divisor = divisor.into_tile();
        let mut whole = self / divisor;
        if T::DTYPE.is_float() {
            whole = Tile::emit(OpKind::Unary(UnaryOp::Trunc), &[whole.handle]);
        }
        let step =
            divisor.compare(CompareOp::Gt, T::ZERO).cast::<T>() - divisor.below_zero().cast();
        select((self % divisor).below_zero(), whole - step, whole)
    }

    pub(crate) fn below_zero(self) -> Tile<bool> {
        self.compare(CompareOp::Lt, T::ZERO)
    }
}
