//! A bitonic sort. Each step compares lanes whose coordinates differ in one bit: within a thread, by
//! a shuffle, or after trading that bit of the warp's number for one in registers.

use tile_ir::{BinaryOp, CompareOp, Dtype, Op, OpKind, ReduceOp, UnaryOp};

use super::reduce::shuffle;
use super::tuples::{Tuples, choose, has_bit};
use super::{Lowering, element};
use crate::layout::{Bit, Holder, Layout, bits_for};
use crate::thread::{Builder, Kind, Reg, Regs};

impl Lowering<'_> {
    pub(super) fn sort(&mut self, op: &Op, axis: usize) {
        let home = self.home(op.results[0]);
        let keys = self.tuples(&op.operands, &home);
        let greatest =
            keys.dtypes().map(|dtype| self.b.constant(ReduceOp::Min.identity(dtype))).collect();
        let mut keys = keys.padded(&mut self.b, axis, &greatest);
        let (padded, bits) = (keys.layout(), bits_for(home.shape[axis]));
        for run_bits in 1..=bits {
            // Runs rise and fall in turn, so that each pair of them can be merged next.
            let falling = (run_bits < bits).then(|| Bit::new(axis, run_bits));
            for bit in (0..run_bits).rev().map(|power| Bit::new(axis, power)) {
                let layout = keys.layout();
                if layout.holder(bit, self.b.machine.lane_bits) == Holder::Warp {
                    let is_spare =
                        |&other: &Bit| layout.in_registers(other) && other.divides(layout.shape);
                    keys = self.convert_tuples(
                        keys,
                        layout.exchanged(bit, Bit::all(layout.shape).filter(is_spare).last()),
                    );
                }
                keys = order_pairs(&mut self.b, &keys, bit, falling);
            }
        }
        let sorted = self.convert_tuples(keys, padded);
        self.define_tuples(&op.results, &sorted, home);
    }
}

/// Puts the lesser of each pair across `bit` first, or last where the `falling` bit is set.
fn order_pairs(b: &mut Builder, keys: &Tuples, bit: Bit, falling: Option<Bit>) -> Tuples {
    let (layout, dtypes): (Layout, Vec<_>) = (keys.layout(), keys.dtypes().collect());
    keys.remade(layout, |offset| {
        let own = keys.at(offset);
        let other: Regs = match layout.thread_bit(bit) {
            Some(lane) => dtypes
                .iter()
                .zip(&own)
                .map(|(&dtype, &key)| shuffle(b, dtype, key, 1 << lane))
                .collect(),
            None => keys.at(&bit.flipped(offset)),
        };
        let falls = falling
            .map(|falling| has_bit(b, &layout, offset, falling))
            .unwrap_or_else(|| b.truth(false));
        let is_upper = has_bit(b, &layout, offset, bit);
        let wants_greater = b.binary(BinaryOp::Xor, is_upper, falls);
        // In one order for both of a thread's own, so that they share the comparison.
        let (first, second) = if bit.is_set(offset) { (other, own) } else { (own, other) };
        if let [dtype] = dtypes[..] {
            let [greater, lesser] = [BinaryOp::Max, BinaryOp::Min]
                .map(|op| element::apply(b, OpKind::Binary(op), dtype, &[first[0], second[0]]));
            return choose(b, wants_greater, &[greater], &[lesser]);
        }
        let rises = precedes(b, &dtypes, &first, &second);
        let takes_first = b.binary(BinaryOp::Xor, rises, wants_greater);
        choose(b, takes_first, &first, &second)
    })
}

/// Whether `x` is lexicographically less than `y`.
fn precedes(b: &mut Builder, dtypes: &[Dtype], x: &[Reg], y: &[Reg]) -> Reg {
    dtypes.iter().zip(x.iter().zip(y)).rfold(b.truth(false), |by_later_keys, (&dtype, (&x, &y))| {
        let [less, greater] = [CompareOp::Lt, CompareOp::Gt]
            .map(|op| element::apply(b, OpKind::Compare(op), dtype, &[x, y]));
        let not_greater = b.pure(Kind::Unary(UnaryOp::Not), &[greater]);
        let by_later_keys = b.and(not_greater, by_later_keys);
        b.binary(BinaryOp::Or, less, by_later_keys)
    })
}
