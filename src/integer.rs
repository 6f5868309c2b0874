//! The integer methods of `std`, lane by lane. Where `std` would panic, these wrap.

use tile_ir::CompareOp::{Eq, Gt, Lt, Ne};
use tile_ir::{BinaryOp, OpKind, UnaryOp};

use crate::create::indices_along;
use crate::parts::{known_shape, or_poison};
use crate::shape::{extent_of, resized};
use crate::{CompileTime, Integer, IntoTile, Tile, Tiles, Unsigned, scalar, select};

macro_rules! wrapping {
    ($($name:ident $op:ident $symbol:literal,)*) => {$(
        #[doc = concat!("`self ", $symbol, " other`, which always wraps.")]
        pub fn $name(self, other: impl IntoTile<T>) -> Self {
            self.binary(BinaryOp::$op, other)
        }
    )*};
}

impl<T: Integer> Tile<T> {
    const BITS: u32 = T::DTYPE.bits();
    const IS_SIGNED: bool = T::DTYPE.is_signed_int();

    wrapping! {
        wrapping_add Add "+",
        wrapping_sub Sub "-",
        wrapping_mul Mul "*",
        wrapping_div Div "/",
        wrapping_rem Rem "%",
    }

    /// `0 - self`.
    pub fn wrapping_neg(self) -> Self {
        T::ZERO - self
    }

    /// `self << count`, whose count always wraps.
    pub fn wrapping_shl(self, count: impl IntoTile<u32>) -> Self {
        self << count.into_tile()
    }

    /// `self >> count`, whose count always wraps.
    pub fn wrapping_shr(self, count: impl IntoTile<u32>) -> Self {
        self >> count.into_tile()
    }

    /// The sum, and whether it wrapped.
    pub fn overflowing_add(self, other: impl IntoTile<T>) -> (Self, Tile<bool>) {
        let other = other.into_tile();
        let sum = self + other;
        (sum, sum.compare(Lt, self) ^ other.below_zero())
    }

    /// The difference, and whether it wrapped.
    pub fn overflowing_sub(self, other: impl IntoTile<T>) -> (Self, Tile<bool>) {
        let other = other.into_tile();
        let difference = self - other;
        (difference, difference.compare(Gt, self) ^ other.below_zero())
    }

    /// The product, and whether it wrapped.
    pub fn overflowing_mul(self, other: impl IntoTile<T>) -> (Self, Tile<bool>) {
        let other = other.into_tile();
        let product = self * other;
        (product, self.mul_hi(other).compare(Ne, product.sign_bits()))
    }

    /// The sum, or the nearest value that the type has.
    pub fn saturating_add(self, other: impl IntoTile<T>) -> Self {
        let other = other.into_tile();
        let (sum, wrapped) = self.overflowing_add(other);
        select(wrapped, other.sign_bits() ^ T::MAX, sum)
    }

    /// The difference, or the nearest value that the type has.
    pub fn saturating_sub(self, other: impl IntoTile<T>) -> Self {
        if !Self::IS_SIGNED {
            return self.binary(BinaryOp::SaturatingSub, other);
        }
        let other = other.into_tile();
        let (difference, wrapped) = self.overflowing_sub(other);
        select(wrapped, other.sign_bits() ^ T::MIN, difference)
    }

    /// The product, or the nearest value that the type has.
    pub fn saturating_mul(self, other: impl IntoTile<T>) -> Self {
        let other = other.into_tile();
        let (product, wrapped) = self.overflowing_mul(other);
        select(wrapped, (self ^ other).sign_bits() ^ T::MAX, product)
    }

    /// The upper half of the product that has twice as many bits.
    pub fn mul_hi(self, other: impl IntoTile<T>) -> Self {
        let other = other.into_tile();
        match (Self::BITS, Self::IS_SIGNED) {
            (..32, _) => ((self.cast::<i32>() * other.cast()) >> Self::BITS).cast(),
            (32, true) => ((self.cast::<i64>() * other.cast()) >> 32).cast(),
            (32, false) => ((self.cast::<u64>() * other.cast()) >> 32).cast(),
            _ => {
                let unsigned = mul_hi_u64(self.cast(), other.cast()).cast::<T>();
                unsigned - (self.sign_bits() & other) - (other.sign_bits() & self)
            }
        }
    }

    /// `self` to the power of `exponent`.
    pub fn pow(self, exponent: impl IntoTile<u32>) -> Self {
        let exponent = exponent.into_tile();
        let step = |(power, square): (Self, Self), bit: u32| {
            let is_set = (exponent & (1_u32 << bit)).compare(Ne, 0);
            (select::<T>(is_set, power * square, power), square * square)
        };
        (0..u32::BITS).fold((scalar(T::ONE), self), step).0
    }

    /// The distance between the two.
    pub fn abs_diff(self, other: impl IntoTile<T>) -> Tile<T::Bits> {
        let other = other.into_tile();
        (self.max(other) - self.min(other)).cast()
    }

    /// The magnitude, in a type that always holds it.
    pub fn unsigned_abs(self) -> Tile<T::Bits> {
        self.abs_diff(T::ZERO)
    }

    /// The number of set bits.
    pub fn count_ones(self) -> Tile<u32> {
        self.unary(UnaryOp::CountOnes).cast()
    }

    /// The number of clear bits.
    pub fn count_zeros(self) -> Tile<u32> {
        (!self).count_ones()
    }

    /// The number of clear bits above the highest set one.
    pub fn leading_zeros(self) -> Tile<u32> {
        self.unary(UnaryOp::LeadingZeros).cast()
    }

    /// The number of set bits above the highest clear one.
    pub fn leading_ones(self) -> Tile<u32> {
        (!self).leading_zeros()
    }

    /// The number of clear bits below the lowest set one.
    pub fn trailing_zeros(self) -> Tile<u32> {
        self.reverse_bits().leading_zeros()
    }

    /// The number of set bits below the lowest clear one.
    pub fn trailing_ones(self) -> Tile<u32> {
        (!self).trailing_zeros()
    }

    /// The place of the highest set bit. For 0 it is `u32::MAX`.
    pub fn ilog2(self) -> Tile<u32> {
        (Self::BITS - 1) - self.leading_zeros()
    }

    /// The bits in the opposite order.
    pub fn reverse_bits(self) -> Self {
        self.unary(UnaryOp::ReverseBits)
    }

    /// The bytes in the opposite order.
    pub fn swap_bytes(self) -> Self {
        let append =
            |swapped: Self, byte: u32| (swapped << 8) | (self >> (8 * byte)).cast::<u8>().cast();
        (1..Self::BITS / 8).fold(self, append)
    }

    /// Shifts left, and the bits that leave enter on the right.
    pub fn rotate_left(self, count: impl IntoTile<u32>) -> Self {
        let (bits, count) = (self.to_bits(), count.into_tile());
        ((bits << count) | (bits >> count.wrapping_neg())).cast()
    }

    /// Shifts right, and the bits that leave enter on the left.
    pub fn rotate_right(self, count: impl IntoTile<u32>) -> Self {
        self.rotate_left(count.into_tile().wrapping_neg())
    }

    /// The 4-bit fields of each lane, lowest first, from 0 to 15. `axis` grows to hold them.
    pub fn unpack_u4(self, axis: impl CompileTime<usize>) -> Tile<u8> {
        or_poison(|| Some(self.nibbles(axis.into_constant())? & 15))
    }

    /// The same fields as two's complement, from -8 to 7.
    pub fn unpack_i4(self, axis: impl CompileTime<usize>) -> Tile<i8> {
        or_poison(|| Some((self.nibbles(axis.into_constant())?.cast::<i8>() << 4) >> 4))
    }

    /// Each 4-bit field in the low half of a byte.
    fn nibbles(self, axis: usize) -> Option<Tile<u8>> {
        let (shape, count) = (known_shape(self)?, Self::BITS as usize / 4);
        let unpacked = resized(shape, axis, extent_of(shape, axis)? * count)?;
        let words = self.insert_axis(axis + 1);
        let fields = indices_along(resized(known_shape(words)?, axis + 1, count)?, axis + 1);
        Some((words >> (fields * 4)).cast::<u8>().reshape(unpacked))
    }

    /// All ones in a negative lane, and zero in the others.
    fn sign_bits(self) -> Self {
        if Self::IS_SIGNED { self >> (Self::BITS - 1) } else { scalar(T::ZERO) }
    }

    fn unary(self, op: UnaryOp) -> Self {
        Tile::emit(OpKind::Unary(op), &[self.handle])
    }
}

impl<T: Unsigned> Tile<T> {
    /// `self / divisor`, plus one where `self % divisor` is not zero.
    pub fn div_ceil(self, divisor: impl IntoTile<T>) -> Self {
        let divisor = divisor.into_tile();
        self / divisor + (self % divisor).min(T::ONE)
    }

    /// The least multiple of `factor` that is not below `self`.
    pub fn next_multiple_of(self, factor: impl IntoTile<T>) -> Self {
        let factor = factor.into_tile();
        self.div_ceil(factor) * factor
    }

    /// Whether `self` is some whole number times `factor`.
    pub fn is_multiple_of(self, factor: impl IntoTile<T>) -> Tile<bool> {
        self.wrapping_rem(factor).compare(Eq, T::ZERO)
    }

    /// Whether exactly one bit is set.
    pub fn is_power_of_two(self) -> Tile<bool> {
        self.count_ones().compare(Eq, 1)
    }

    /// The least power of two that is not below `self`, or 0 if the type has none.
    pub fn next_power_of_two(self) -> Self {
        let below = scalar(T::MAX) >> (self - T::ONE).leading_zeros();
        select(self.compare(Gt, T::ONE), below + T::ONE, T::ONE)
    }
}

macro_rules! with_signed {
    ($($unsigned:ident $signed:ident,)*) => {$(
        impl Tile<$unsigned> {
            /// `self + offset`, which wraps.
            pub fn wrapping_add_signed(self, offset: impl IntoTile<$signed>) -> Self {
                self + offset.into_tile().cast::<$unsigned>()
            }

            /// `self + offset`, or the nearest value that the type has.
            pub fn saturating_add_signed(self, offset: impl IntoTile<$signed>) -> Self {
                let offset = offset.into_tile();
                let by = offset.unsigned_abs().cast::<$unsigned>();
                select(offset.below_zero(), self.saturating_sub(by), self.saturating_add(by))
            }
        }
    )*};
}

with_signed!(u8 i8, u16 i16, u32 i32, u64 i64, usize isize,);

/// Long multiplication with 32-bit digits.
fn mul_hi_u64(a: Tile<u64>, b: Tile<u64>) -> Tile<u64> {
    let digits = |x: Tile<u64>| (x >> 32, x & u64::from(u32::MAX));
    let ((a_high, a_low), (b_high, b_low)) = (digits(a), digits(b));
    let (carry, middle) = digits(a_high * b_low + ((a_low * b_low) >> 32));
    a_high * b_high + carry + ((a_low * b_high + middle) >> 32)
}
