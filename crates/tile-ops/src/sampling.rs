//! Choosing a token from each row of logits, with no sort.
//!
//! Top-k and top-p each keep the logits from some cut up. A cut is found by bisection, in which
//! each pass over the row moves a bound to a logit that is really there, so 10 to 20 passes do.
//!
//! A long row is first thinned to its *leaders*, the two greatest logits in each lane of its strips.
//! A cut that leaves only leaders, as that of a small top-k nearly always does, is found among them.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::{Family, Machine};
use crate::strips::{Strips, count};

/// Counts of tokens are summed as `f32`.
const MOST_TOKENS: usize = 1 << f32::MANTISSA_DIGITS;

/// A shorter row is no quicker by way of its leaders.
const LONG_STRIPS: usize = 4;

/// The distribution that [`sample`] draws from. The fields apply in their order, and a token that
/// ties with one that is kept is kept too. The default is the plain softmax.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// What the logits are divided by. With 0, the first greatest is chosen.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Keeps the fewest of the likeliest tokens that have this share of what probability is left.
    pub top_p: f32,
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling { temperature: 1.0, top_k: None, top_p: 1.0 }
    }
}

/// `tokens[i]` is the index of the first greatest of `logits[i]`. NaN is skipped.
pub fn argmax<T: Float>(
    logits: &Tensor<T, 2>,
    tokens: &mut impl TensorMut<u32, 1>,
) -> Result<(), Error> {
    let (op, [height, width]) = (Op("argmax"), logits.shape());
    check(op, logits, tokens.as_tensor(), u32::MAX as usize)?;
    let machine = Machine::of(logits.device());
    let strips = Strips::of(machine, width, strip(machine, width));
    launch!(first_greatest::<T>(logits, tokens, strips), grid = strips.row_grid(height))
}

/// Draws `tokens[i]` from `logits[i]`, by `seeds[i]` alone: give each draw a seed of its own. A
/// logit that is NaN or negative infinity is never drawn, and a row with no other gives 0.
pub fn sample<T: Float>(
    logits: &Tensor<T, 2>,
    seeds: &Tensor<u64, 1>,
    tokens: &mut impl TensorMut<u32, 1>,
    sampling: Sampling,
) -> Result<(), Error> {
    let (op, [height, width]) = (Op("sample"), logits.shape());
    let Sampling { temperature, top_k, top_p } = sampling;
    check(op, logits, tokens.as_tensor(), MOST_TOKENS)?;
    op.shape("seeds", seeds, "rows", [height])?;
    op.require((0.0..f32::INFINITY).contains(&temperature), || {
        format!("`temperature` is {temperature}, but must be finite and at least 0")
    })?;
    op.require(top_k != Some(0), || "`top_k` is 0, but must be at least 1".into())?;
    op.require(top_p > 0.0 && top_p <= 1.0, || {
        format!("`top_p` is {top_p}, but must be above 0 and at most 1")
    })?;
    if temperature == 0.0 {
        return argmax(logits, tokens);
    }
    let (top_k, tile) = (top_k.unwrap_or(width), strip(Machine::of(logits.device()), width));
    let thins = (top_k < width || top_p < 1.0) && width > LONG_STRIPS * tile;
    launch!(
        draw::<T>(logits, seeds, tokens, temperature, top_k, top_p, tile, thins),
        grid = [height]
    )
}

fn check<T>(
    op: Op,
    logits: &Tensor<T, 2>,
    tokens: &Tensor<u32, 1>,
    most: usize,
) -> Result<(), Error> {
    let [height, width] = logits.shape();
    op.require((1..=most).contains(&width), || {
        format!("`logits` has {width} columns, but must have from 1 to {most}")
    })?;
    op.shape("tokens", tokens, "rows", [height])
}

/// There are seldom enough rows to fill a GPU, so each block is as large as its registers allow.
fn strip(machine: Machine, width: usize) -> usize {
    let longest = if machine.family == Family::Hopper { 8192 } else { 4096 };
    width.next_power_of_two().min(longest)
}

#[tile_kernel]
fn first_greatest<T: Float>(
    logits: &Tensor<T, 2>,
    tokens: &mut Tensor<u32, 1>,
    #[constant] strips: Strips,
) {
    let i = block_id(0);
    let mut greatest = full::<T::Acc>([strips.rows, 1], <T::Acc>::NEG_INFINITY);
    let mut place = zeros::<usize>([strips.rows, 1]);
    for j in 0..count(strips, logits.dim(1)) {
        let strip = logits.load([i, j], strips.shape()).cast::<T::Acc>();
        let rises = strip.max_axis(1) > greatest;
        // Most strips of a long row hold nothing new, and the place costs more than the value.
        if strips.whole || rises.any() {
            place = select(rises, j * strips.cols + strip.argmax_axis(1), place);
        }
        greatest = greatest.max(strip.max_axis(1));
    }
    tokens.store([i], place.reshape([strips.rows]).cast::<u32>());
}

#[tile_kernel]
fn draw<T: Float>(
    logits: &Tensor<T, 2>,
    seeds: &Tensor<u64, 1>,
    tokens: &mut Tensor<u32, 1>,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    #[constant] tile: usize,
    #[constant] thins: bool,
) {
    let (i, strips) = (block_id(0), logits.dim(1).div_ceil(tile));
    let strip =
        |j: Tile<usize>| logits.index_axis(0, i).load_or([j], [tile], T::NAN).cast::<T::Acc>();
    let (firsts, seconds, best_of_rest) = leaders(strips, strip, tile, thins);
    let leading = |j: Tile<usize>| select(j == 0, firsts, seconds);
    let (mut cut, greatest) = (scalar(<T::Acc>::MIN), firsts.reduce_max());
    let coldness = temperature.cast::<T::Acc>().recip();
    // The greatest is apart so that it may be infinite.
    let weight = |x: Tile<T::Acc>| select(x == greatest, 1.0, ((x - greatest) * coldness).exp());
    let mass = |cut: Tile<T::Acc>| {
        if thins && cut > best_of_rest {
            total(2, |j| from(cut, leading(j), weight))
        } else {
            total(strips, |j| from(cut, strip(j), weight))
        }
    };
    // The leaders' cut is never above the row's.
    let raised = |mut cut, measure: &dyn Fn(Tile<T::Acc>) -> Tile<T::Acc>, needed| {
        if thins {
            cut = highest_cut(2, leading, measure, needed, (cut, greatest));
        }
        let highest = if thins { greatest.min(best_of_rest.max(cut)) } else { greatest };
        highest_cut(strips, strip, measure, needed, (cut, highest))
    };

    if top_k < logits.dim(1) {
        cut = raised(cut, &|_| scalar(<T::Acc>::ONE), top_k.cast::<T::Acc>());
    }
    if top_p < 1.0 {
        cut = raised(cut, &weight, top_p.cast::<T::Acc>() * mass(cut));
    }
    let uniform = rand::<T::Acc>(seeds.gather([i]), 0_usize, [1]).reshape([]);
    let token = choose(strips, |j| from(cut, strip(j), weight), uniform * mass(cut), tile);
    tokens.store([i], token as u32);
}

/// The greatest logit in each lane of the strips. If it `thins`, also the next greatest, and the
/// greatest of all the rest.
#[tile_fn]
fn leaders<A: Float>(
    strips: usize,
    strip: impl Fn(Tile<usize>) -> Tile<A>,
    #[constant] tile: usize,
    #[constant] thins: bool,
) -> (Tile<A>, Tile<A>, A) {
    let none = full::<A>([if thins { tile } else { 1 }], A::NEG_INFINITY);
    let (mut firsts, mut seconds, mut best_of_rest) = (none, none, scalar(A::NEG_INFINITY));
    for j in 0..strips {
        if thins {
            let x = strip(j).max(A::NEG_INFINITY);
            let beaten = firsts.min(x);
            best_of_rest = best_of_rest.max(seconds.min(beaten).reduce_max());
            (firsts, seconds) = (firsts.max(x), seconds.max(beaten));
        } else {
            firsts = firsts.max(strip(j).reduce_max());
        }
    }
    (firsts, seconds, best_of_rest)
}

/// The `measure` of the logits from `cut` up, and zero for the others.
#[tile_fn]
fn from<A: Float>(cut: A, x: Tile<A>, measure: impl Fn(Tile<A>) -> Tile<A>) -> Tile<A> {
    select(x >= cut, measure(x), 0.0)
}

#[tile_fn]
fn total<A: Float>(strips: usize, terms: impl Fn(Tile<usize>) -> Tile<A>) -> A {
    let mut sum = scalar(A::ZERO);
    for j in 0..strips {
        sum += terms(j).sum();
    }
    sum
}

/// The greatest logit within `bounds` from which up the `measure` of all logits is `needed`.
#[tile_fn]
fn highest_cut<A: Float>(
    strips: usize,
    strip: impl Fn(Tile<usize>) -> Tile<A>,
    measure: impl Fn(Tile<A>) -> Tile<A>,
    needed: A,
    bounds: (A, A),
) -> A {
    let (mut low, mut high) = bounds;
    while low < high {
        let middle = low.midpoint(high);
        let pivot = select(middle > low, middle, high);
        let (mut amount, mut above, mut below) = (scalar(A::ZERO), high, low);
        for j in 0..strips {
            let x = strip(j);
            amount += from(pivot, x, &measure).sum();
            above = above.min(select(x >= pivot, x, high).reduce_min());
            below = below.max(select(x < pivot, x, low).reduce_max());
        }
        (low, high) = if amount >= needed { (above, high) } else { (low, below) };
    }
    low
}

/// The place at which the running sum of `weights` passes `target`. It is the last with a weight
/// that starts by then, so rounding cannot lead to one with none.
#[tile_fn]
fn choose<A: Float>(
    strips: usize,
    weights: impl Fn(Tile<usize>) -> Tile<A>,
    target: A,
    #[constant] tile: usize,
) -> usize {
    let (mut chosen, mut within, mut left) = (0_usize, target, target);
    let mut j = 0_usize;
    while j < strips && left >= 0.0 {
        let sum = weights(j).sum();
        (chosen, within) = if sum > 0.0 { (j, left) } else { (chosen, within) };
        (j, left) = (j + 1, left - sum);
    }
    let weight = weights(chosen);
    let reached = (weight > 0.0) & (weight.cumsum_axis(0) - weight <= within);
    chosen * tile + select(reached, arange(tile).cast::<u32>(), 0).reduce_max() as usize
}
