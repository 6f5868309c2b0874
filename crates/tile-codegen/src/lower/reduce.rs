//! Reductions. The bits of the reduced axis are folded where the layout has them: in registers by a
//! tree, in lanes by shuffles, and in warps by first moving those bits to lanes or registers.

use tile_ir::{BinaryOp, Dtype, OpKind, ReduceOp};

use super::tile::Tile;
use super::window::Bounds;
use super::{Lowering, element, words};
use crate::layout::{Bit, Layout};
use crate::thread::{Builder, Kind, Reg};

/// Up to this many bits' worth of warps' results, a thread reads them all, in one vector.
const BITS_READ_WHOLE: usize = 2;

impl Lowering<'_> {
    /// `tile` reduced along `axis`, in `layout`: its own with that axis collapsed.
    pub(super) fn reduce(
        &mut self,
        op: ReduceOp,
        axis: usize,
        dtype: Dtype,
        tile: &Tile,
        layout: Layout,
    ) -> Tile {
        let on_axis =
            |index: &usize| tile.layout.threads[*index].is_some_and(|bit| bit.axis() == axis);
        let lanes: Vec<_> = (0..self.b.machine.lane_bits).filter(on_axis).collect();
        let warps: Vec<_> =
            (self.b.machine.lane_bits..self.plan.thread_bits).filter(on_axis).collect();

        let b = &mut self.b;
        let combine = |b: &mut Builder, x, y| {
            element::apply(b, OpKind::Binary(op.combiner()), dtype, &[x, y])
        };
        let (bounds, identity) =
            (Bounds::of_shape(b, &tile.layout), b.constant(op.identity(dtype)));
        let in_warp = Tile::from_fn(layout, |&result| {
            let term = |step| {
                let (mut offset, exists) = (result, bounds.contain_along(b, axis, step));
                offset[axis] = step;
                b.select(exists, tile.at(&offset), identity)
            };
            let terms: Vec<_> = tile.map.along(axis).map(term).collect();
            let mut terms = fold_runs(b, op, dtype, identity, &terms);
            // With nothing but NaN to choose from, a minimum or maximum is its identity.
            if warps.is_empty() && dtype.is_float() && matches!(op, ReduceOp::Min | ReduceOp::Max) {
                terms.push(identity);
            }
            while terms.len() > 1 {
                terms = terms
                    .chunks(2)
                    .map(|pair| pair.get(1).map_or(pair[0], |&second| combine(b, pair[0], second)))
                    .collect();
            }
            lanes.iter().fold(terms[0], |own, lane| {
                let other = shuffle(b, dtype, own, 1 << lane);
                combine(b, own, other)
            })
        });
        if warps.is_empty() {
            return in_warp;
        }

        // Each warp's result is one element of a shorter axis, which is then reduced within warps.
        let with_axis_on = |thread_bits: &[usize]| {
            let mut threads = layout.threads;
            thread_bits
                .iter()
                .zip(Bit::lowest(axis, warps.len()))
                .for_each(|(&index, bit)| threads[index] = Some(bit));
            Layout::new(layout.shape.with_extent(axis, 1 << warps.len()), threads)
        };
        let by_warp = Tile::new(with_axis_on(&warps), in_warp.regs);
        let gathered = self.convert_layout(
            &by_warp,
            dtype,
            with_axis_on(if warps.len() > BITS_READ_WHOLE { &lanes } else { &[] }),
        );
        self.reduce(op, axis, dtype, &gathered, layout)
    }
}

/// Combines each short run of `terms` that one mask, or none, turns into `identity`. A run is then
/// masked once, and products are fused into its sum.
fn fold_runs(
    b: &mut Builder,
    op: ReduceOp,
    dtype: Dtype,
    identity: Reg,
    terms: &[Reg],
) -> Vec<Reg> {
    /// Runs are chains, so this bounds their latency.
    const RUN: usize = 8;
    let unmask = |&term: &Reg| match b.definition(term) {
        Some((Kind::Select, &[mask, value, other])) if other == identity => (Some(mask), value),
        _ => (None, term),
    };
    let terms: Vec<_> = terms.iter().map(unmask).collect();
    let fold = |run: &[(Option<Reg>, Reg)]| {
        let total = run[1..].iter().fold(run[0].1, |total, &(_, term)| match b.definition(term) {
            Some((Kind::Binary(BinaryOp::Mul), &[x, y]))
                if op == ReduceOp::Sum && dtype.is_float() =>
            {
                b.multiply_add(x, y, total)
            }
            _ => element::apply(b, OpKind::Binary(op.combiner()), dtype, &[total, term]),
        });
        run[0].0.map_or(total, |mask| b.select(mask, total, identity))
    };
    terms
        .chunk_by(|one, next| one.0 == next.0)
        .flat_map(|same| same.chunks(RUN))
        .map(fold)
        .collect()
}

/// The element of the lane whose number differs from this one's in the bits of `mask`.
pub(super) fn shuffle(b: &mut Builder, dtype: Dtype, element: Reg, mask: u32) -> Reg {
    let exchange = |b: &mut Builder, word| {
        let half = b.convert(word, Dtype::U32);
        b.emit(Kind::Shuffle(mask), &[half], Dtype::U32, 1)[0]
    };
    let own = words::pack(b, dtype, &[element])[0];
    let mut other = exchange(b, own);
    if dtype.size() == 8 {
        let own_high = b.with(BinaryOp::Shr, own, 32);
        let [low, high] = [other, exchange(b, own_high)].map(|half| b.convert(half, Dtype::U64));
        let high = b.with(BinaryOp::Shl, high, 32);
        other = b.binary(BinaryOp::Or, low, high);
    }
    words::unpack(b, dtype, &[other], 1)[0]
}
