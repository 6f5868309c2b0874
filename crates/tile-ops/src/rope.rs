//! Rotary position embedding: each pair of a head's features is a complex number, which is
//! multiplied by the entry for its token's position in a table of turns.

use tile_kernel::prelude::*;
use tile_kernel::{Buffers, Error, Loans};

use crate::check::Op;
use crate::machine::Machine;
use crate::strips::block_elements;

/// Which of a head's `depth` features turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Constant)]
pub enum Pairing {
    /// Features `k` and `k + depth / 2`, as in GPT-NeoX and Hugging Face's Llama.
    Halves,
    /// Features `2 * k` and `2 * k + 1`, as in GPT-J.
    Neighbours,
}

/// A table of turns, which all of a model's layers share. A position past its end gives NaN.
#[derive(Debug)]
pub struct Rope {
    turns: Tensor<Complex<f32>, 2>,
    pairing: Pairing,
}

/// Where [`Rope::apply_and_cache`] writes. Both tensors are `[slots, key heads, depth]`.
#[derive(Debug)]
pub struct CacheSlots<'a, K, V> {
    /// Takes the turned keys.
    pub keys: &'a mut K,
    /// Takes the values as they are.
    pub values: &'a mut V,
    /// Each token's own slot. A token whose slot is past the end is not cached.
    pub slots: &'a Tensor<u32, 1>,
}

impl Rope {
    /// The usual frequencies for heads of `depth` features: pair `k` has `base^(-2k / depth)`.
    pub fn frequencies(base: f64, depth: usize) -> Vec<f64> {
        (0..depth / 2).map(|k| base.powf(-2.0 * k as f64 / depth as f64)).collect()
    }

    /// The table for positions `0..positions`, in which pair `k` turns by `frequencies[k]` radians
    /// from each to the next. It is worked out on the host, in `f64`.
    pub fn new(
        device: &Device,
        frequencies: &[f64],
        positions: usize,
        pairing: Pairing,
    ) -> Result<Rope, Error> {
        let mut turns = Tensor::scratch(device, [positions, frequencies.len()])?;
        let angles = (0..turns.len())
            .map(|at| (at / frequencies.len()) as f64 * frequencies[at % frequencies.len()]);
        let turn = |angle: f64| Complex::new(angle.cos() as f32, angle.sin() as f32);
        turns.copy_from_slice(&Vec::from_iter(angles.map(turn)))?;
        Ok(Rope { turns, pairing })
    }

    /// `y` is `x`, which is `[tokens, heads, depth]`, turned by each token's position.
    pub fn apply<T: Float>(
        &self,
        x: &Tensor<T, 3>,
        positions: &Tensor<u32, 1>,
        y: &mut impl TensorMut<T, 3>,
    ) -> Result<(), Error> {
        self.turn(Op("Rope::apply"), x, positions, y, false)
    }

    /// `y` is `x` turned back. Of the gradient of [`apply`](Self::apply)'s output, that is the
    /// gradient of its input.
    pub fn backward<T: Float>(
        &self,
        x: &Tensor<T, 3>,
        positions: &Tensor<u32, 1>,
        y: &mut impl TensorMut<T, 3>,
    ) -> Result<(), Error> {
        self.turn(Op("Rope::backward"), x, positions, y, true)
    }

    /// A decoder's step, in one kernel: turns the queries `q` into `y`, and puts the turned keys
    /// `k` and the values `v` in a cache.
    pub fn apply_and_cache<T: Float, C: Float>(
        &self,
        [q, k, v]: [&Tensor<T, 3>; 3],
        positions: &Tensor<u32, 1>,
        y: &mut impl TensorMut<T, 3>,
        cache: CacheSlots<'_, impl TensorMut<C, 3>, impl TensorMut<C, 3>>,
    ) -> Result<(), Error> {
        let (op, CacheSlots { keys, values, slots }) = (Op("Rope::apply_and_cache"), cache);
        let ([tokens, heads, depth], key_heads) = (q.shape(), k.dim(1));
        self.check(op, ("q", q), positions, y.as_tensor())?;
        op.shape("k", k, "tokens, key heads, depth", [tokens, key_heads, depth])?;
        op.like("v", v, "k", k)?;
        op.like("slots", slots, "positions", positions)?;
        let cached = [keys.as_tensor().dim(0), key_heads, depth];
        op.shape("keys", keys.as_tensor(), "slots, key heads, depth", cached)?;
        op.like("values", values.as_tensor(), "keys", keys.as_tensor())?;

        let (heads, Rope { turns, pairing }) = (heads.max(key_heads), self);
        let [_, tile_heads, _] = tile(q.device(), heads, depth);
        let (tile, grid) = ([1, tile_heads, depth], [tokens, heads.div_ceil(tile_heads)]);
        launch!(
            turn_and_cache::<T, C>(
                q, k, v, positions, slots, turns, y, keys, values, *pairing, tile
            ),
            grid,
        )
    }

    fn turn<T: Float>(
        &self,
        op: Op,
        x: &Tensor<T, 3>,
        positions: &Tensor<u32, 1>,
        y: &mut impl TensorMut<T, 3>,
        back: bool,
    ) -> Result<(), Error> {
        self.check(op, ("x", x), positions, y.as_tensor())?;
        let [tokens, heads, depth] = x.shape();
        let tile = tile(x.device(), heads, depth);
        let grid = [tokens.div_ceil(tile[0]), heads.div_ceil(tile[1])];
        launch!(turn_heads::<T>(x, positions, &self.turns, y, self.pairing, back, tile), grid)
    }

    fn check<T>(
        &self,
        op: Op,
        (name, x): (&str, &Tensor<T, 3>),
        positions: &Tensor<u32, 1>,
        y: &Tensor<T, 3>,
    ) -> Result<(), Error> {
        let depth = 2 * self.turns.dim(1);
        op.require(depth > 0, || "the table has no frequencies".into())?;
        op.shape(name, x, "tokens, heads, 2 * frequencies", [x.dim(0), x.dim(1), depth])?;
        op.shape("positions", positions, "tokens", [x.dim(0)])?;
        op.like("y", y, name, x)
    }
}

impl Buffers for Rope {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        loans.read(&self.turns);
    }
}

/// Whole heads, of one token if it has enough of them, since they share its turns.
fn tile(device: &Device, heads: usize, depth: usize) -> [usize; 3] {
    let room = (block_elements(Machine::of(device)) / depth.next_power_of_two()).max(1);
    let heads = heads.next_power_of_two().min(room);
    [room / heads, heads, depth]
}

#[tile_kernel]
fn turn_heads<T: Float>(
    x: &Tensor<T, 3>,
    positions: &Tensor<u32, 1>,
    turns: &Tensor<Complex<f32>, 2>,
    y: &mut Tensor<T, 3>,
    #[constant] pairing: Pairing,
    #[constant] back: bool,
    #[constant] tile: [usize; 3],
) {
    let (i, j, turn) = (block_id(0), block_id(1), look_up(turns, positions, tile));
    let turn = if back { turn.conj() } else { turn };
    y.store([i, j, 0], turned(x.load([i, j, 0], tile), turn, pairing).cast::<T>());
}

#[tile_kernel]
fn turn_and_cache<T: Float, C: Float>(
    q: &Tensor<T, 3>,
    k: &Tensor<T, 3>,
    v: &Tensor<T, 3>,
    positions: &Tensor<u32, 1>,
    slots: &Tensor<u32, 1>,
    turns: &Tensor<Complex<f32>, 2>,
    y: &mut Tensor<T, 3>,
    keys: &mut Tensor<C, 3>,
    values: &mut Tensor<C, 3>,
    #[constant] pairing: Pairing,
    #[constant] tile: [usize; 3],
) {
    let (i, j, turn) = (block_id(0), block_id(1), look_up(turns, positions, tile));
    y.store([i, j, 0], turned(q.load([i, j, 0], tile), turn, pairing).cast::<T>());
    let slot = slots.gather([i]) as usize;
    keys.store([slot, j, 0], turned(k.load([i, j, 0], tile), turn, pairing).cast::<C>());
    values.store([slot, j, 0], v.load([i, j, 0], tile).cast::<C>());
}

/// The turns of this block's tokens, as `[tokens, 1, depth / 2]`.
#[tile_fn]
fn look_up(
    turns: &Tensor<Complex<f32>, 2>,
    positions: &Tensor<u32, 1>,
    #[constant] tile: [usize; 3],
) -> Tile<Complex<f32>> {
    let [tokens, _, depth] = tile;
    let rows = positions.load([block_id(0)], [tokens]).cast::<usize>().insert_axis(1);
    turns.gather_or([rows, arange(depth / 2)], complex(f32::NAN, f32::NAN)).insert_axis(1)
}

#[tile_fn]
fn turned<T: Float>(
    x: Tile<T>,
    turn: Tile<Complex<f32>>,
    #[constant] pairing: Pairing,
) -> Tile<T::Acc> {
    let (x, turn, shape) = (x.cast::<T::Acc>(), turn.cast::<Complex<T::Acc>>(), x.shape());
    match pairing {
        Pairing::Halves => {
            let [re, im] = x.split(2);
            let product = complex(re, im) * turn;
            concatenate(2, [product.re, product.im])
        }
        Pairing::Neighbours => {
            let [re, im] = x.reshape([shape[0], shape[1], shape[2] / 2, 2]).split(3);
            let product = complex(re, im) * turn.insert_axis(3);
            concatenate(3, [product.re, product.im]).reshape(shape)
        }
    }
}
