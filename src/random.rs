//! Random tiles. Each lane is a pure function of a seed and its position, so the stream is the same
//! whatever the device, the grid or the tile size.

use crate::create::indices_along;
use crate::parts::or_poison;
use crate::{Float, IntoShape, IntoTile, Tile, Tiles};

/// Philox4x32-10 (Salmon and others, 2011): four random words for each counter and key.
pub fn philox(counter: impl IntoTile<[u32; 4]>, key: impl IntoTile<[u32; 2]>) -> [Tile<u32>; 4] {
    const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
    const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
    let key = key.into_tile();
    (0..10).fold(counter.into_tile(), |words, round| {
        let [first, second] =
            [0, 1].map(|at| halves(words[2 * at].cast::<u64>() * MULTIPLIERS[at]));
        let key = [0, 1].map(|at| key[at] + KEY_STEPS[at].wrapping_mul(round));
        [second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]]
    })
}

/// Four random words for each lane of `shape`.
///
/// A lane's position is `offset`, broadcast to the shape, plus its index along the last axis. The
/// words are [`philox`] of the counter `[low half of the position, high half, 0, 0]`, with the
/// halves of `seed` as the key.
pub fn rand_bits(
    seed: impl IntoTile<u64>,
    offset: impl IntoTile<usize>,
    shape: impl IntoShape,
) -> [Tile<u32>; 4] {
    let (seed, offset) = (seed.into_tile(), offset.into_tile());
    or_poison(|| {
        let shape = shape.into_shape()?;
        let mut position = offset.broadcast(shape);
        if let Some(last) = shape.rank().checked_sub(1) {
            position += indices_along(shape, last);
        }
        let ([low, high], zero) = (halves(position.cast()), 0_u32.into_tile());
        Some(philox([low, high, zero, zero], halves(seed)).broadcast(shape))
    })
}

/// Values spread evenly from 0 up to, and not including, 1. Positions are as in [`rand_bits`].
pub fn rand<T: Float>(
    seed: impl IntoTile<u64>,
    offset: impl IntoTile<usize>,
    shape: impl IntoShape,
) -> Tile<T> {
    let [high, low, ..] = rand_bits(seed, offset, shape);
    uniform(high, low)
}

/// Normal values with mean 0 and variance 1. Positions are as in [`rand_bits`].
pub fn randn<T: Float>(
    seed: impl IntoTile<u64>,
    offset: impl IntoTile<usize>,
    shape: impl IntoShape,
) -> Tile<T> {
    let [high, low, angle_high, angle_low] = rand_bits(seed, offset, shape);
    let constant = <T::Acc>::from_f64;
    // Box and Muller's method. Setting the last bit keeps the logarithm finite.
    let above_zero = if size_of::<T::Acc>() == size_of::<u32>() {
        (high | 1).cast::<T::Acc>() * constant(2_f64.powi(-32))
    } else {
        (whole(high, low) | 1).cast::<T::Acc>() * constant(2_f64.powi(-64))
    };
    let angle = uniform::<T::Acc>(angle_high, angle_low) * constant(std::f64::consts::TAU);
    ((above_zero.ln() * constant(-2.0)).sqrt() * angle.cos()).cast()
}

/// As many of the leading bits as `T` holds exactly, after the point.
fn uniform<T: Float>(high: Tile<u32>, low: Tile<u32>) -> Tile<T> {
    let step = T::EPSILON.to_f64() / 2.0;
    let digits = (step.recip() as u64).ilog2();
    let count: Tile<T::Acc> = if digits <= u32::BITS {
        (high >> (u32::BITS - digits)).cast()
    } else {
        (whole(high, low) >> (u64::BITS - digits)).cast()
    };
    (count * <T::Acc>::from_f64(step)).cast()
}

fn whole(high: Tile<u32>, low: Tile<u32>) -> Tile<u64> {
    (high.cast::<u64>() << 32) | low.cast::<u64>()
}

/// The low word, then the high one.
fn halves(wide: Tile<u64>) -> [Tile<u32>; 2] {
    [wide.cast(), (wide >> 32).cast()]
}
