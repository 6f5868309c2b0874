//! Gathers, scatters and atomic updates: accesses with an offset and a mask for each lane.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::{AtomicOp, BinaryOp, CompareOp, Dtype, Op, OpKind, Ordering, UnaryOp};

use super::cast::cast;
use super::tile::Tile;
use super::window::{Bounds, tensor_address};
use super::words::{self, Elements};
use super::{Lowering, element};
use crate::layout::spread;
use crate::thread::{Builder, Kind, Reg, Regs, Resource, Space, Update, Use};
use crate::{DeviceFeature, Target};

impl Lowering<'_> {
    pub(super) fn indexed_access(&mut self, op: &Op) {
        let (access, layout) = (self.plan.access(op), self.plan.indexed_layout(op));
        let (dtype, space) = (self.kernel[access.tensor].dtype, self.space_of(access.tensor));
        let tiles: Vec<_> =
            op.operands.iter().map(|&operand| self.tile(operand, &layout)).collect();
        let [mask, offsets, values @ ..] = &tiles[..] else {
            unreachable!("an access has a mask and offsets")
        };
        let (vector, b) = (layout.vector(access.order.vector()), &mut self.b);

        let usage = if values.is_empty() { Use::Read } else { Use::Write };
        match op.kind {
            OpKind::Atomic(.., ordering) if ordering != Ordering::Relaxed => {
                b.act(Kind::Touch(Resource::AllTensors, usage), &[])
            }
            _ if space == Space::Global => b.act(
                Kind::Touch(Resource::Tensor { tensor: access.tensor, owner: None }, usage),
                &[],
            ),
            _ => {}
        }
        let (bounds, base) = (Bounds::of_shape(b, &layout), tensor_address(b, access.tensor));
        let takes_part = self.takes_part(op, &layout);
        let b = &mut self.b;
        let mut result = Tile::filled(layout, base);
        for start in mask.map.groups(&vector) {
            let (exists, chosen) = (bounds.contain(b, &start), b.and(takes_part, mask.at(&start)));
            let (wanted, elements) =
                (b.and(exists, chosen), b.convert(offsets.at(&start), Dtype::U64));
            let address = b.scaled_address(base, elements, dtype.size() as u64);
            let (split, count) = (b.split_address(address), 1 << vector.len());
            let written: Elements = values
                .iter()
                .flat_map(|tile| spread(start, &vector).map(|offset| tile.at(&offset)))
                .collect();
            match op.kind {
                OpKind::Scatter(_) => words::store(b, space, wanted, split, dtype, &written),
                OpKind::Atomic(_, op, ordering) => result.set(
                    &start,
                    atomic(b, Update { space, op, ordering }, dtype, wanted, address, &written),
                ),
                _ => {
                    let loaded = words::load(b, space, wanted, split, dtype, count);
                    spread(start, &vector)
                        .zip(words::unpack(b, dtype, &loaded, count))
                        .for_each(|(offset, reg)| result.set(&offset, reg));
                }
            }
        }

        let Some(&value) =
            op.results.first().filter(|&&value| !self.plan.demands(value).is_empty())
        else {
            return;
        };
        let result = self.hand_round(op, result);
        self.define(value, smallvec![Rc::new(result)]);
    }
}

/// Updates the element at `address` if `wanted`, and gives its old value.
fn atomic(
    b: &mut Builder,
    update: Update,
    dtype: Dtype,
    wanted: Reg,
    address: Reg,
    operands: &[Reg],
) -> Reg {
    let on_bits =
        dtype.size() >= 4 && !matches!(update.op, AtomicOp::Add | AtomicOp::Min | AtomicOp::Max);
    let on_value = match update.op {
        AtomicOp::Add if b.target == Target::SpirV && dtype.is_float() => match dtype {
            Dtype::F32 => b.machine.has(DeviceFeature::Float32AtomicAdd),
            _ => dtype == Dtype::F64 && b.machine.has(DeviceFeature::Float64AtomicAdd),
        },
        AtomicOp::Add => dtype.size() >= 4 || dtype == Dtype::F16,
        _ => dtype.size() >= 4 && dtype.is_int(),
    };
    if !on_bits && !on_value {
        return by_compare_exchange(b, update, dtype, wanted, address, operands);
    }
    // A signed sum has the bits of an unsigned one.
    let machine = if on_bits || update.op == AtomicOp::Add && dtype.is_int() {
        words::word_type(dtype)
    } else {
        dtype
    };
    let operands: Regs = [wanted, address]
        .into_iter()
        .chain(operands.iter().map(|&operand| b.bitcast(operand, machine)))
        .collect();
    let old = b.emit(Kind::Atomic(update), &operands, machine, 1)[0];
    b.bitcast(old, dtype)
}

/// An update that the hardware lacks, as tries at replacing the whole word that holds the element.
fn by_compare_exchange(
    b: &mut Builder,
    update: Update,
    dtype: Dtype,
    wanted: Reg,
    address: Reg,
    operands: &[Reg],
) -> Reg {
    let word = words::word_type(dtype);
    let spare_bytes = (word.size() - dtype.size()) as u64;
    let (aligned, within) =
        (b.with(BinaryOp::And, address, !spare_bytes), b.with(BinaryOp::And, address, spare_bytes));
    let within = b.convert(within, Dtype::U32);
    let (shift, ones) =
        (b.with(BinaryOp::Shl, within, 3), b.int(word, u64::MAX >> (64 - dtype.bits())));
    let own = b.binary(BinaryOp::Shl, ones, shift);
    let others = b.pure(Kind::Unary(UnaryOp::Not), &[own]);
    let extract = |b: &mut Builder, whole| {
        let lowered = b.binary(BinaryOp::Shr, whole, shift);
        words::unpack(b, dtype, &[lowered], 1)[0]
    };
    let place = |b: &mut Builder, element| {
        let packed = words::pack(b, dtype, &[element])[0];
        let raised = b.binary(BinaryOp::Shl, packed, shift);
        b.and(raised, own)
    };

    // The first guess is wrong unless the word is zero, and then serves as a load.
    let (guess, always) = ([b.int(word, 0)], b.truth(true));
    let seen = b.open_loop(&guess)[0];
    let new = match (update.op.combiner(), operands) {
        (Some(op), &[x]) => {
            let (old, wide) =
                (extract(b, seen), if dtype.is_narrow_float() { Dtype::F32 } else { dtype });
            let sides = [old, x].map(|side| cast(b, side, dtype, wide));
            let combined = element::apply(b, OpKind::Binary(op), wide, &sides);
            let combined = cast(b, combined, wide, dtype);
            place(b, combined)
        }
        (None, &[expected, new]) => {
            let (old, expected, new) = (b.and(seen, own), place(b, expected), place(b, new));
            let matches = b.compare(CompareOp::Eq, old, expected);
            b.select(matches, new, old)
        }
        _ => place(b, operands[0]),
    };
    let kept = b.and(seen, others);
    let replacement = b.binary(BinaryOp::Or, kept, new);
    let swap = Kind::Atomic(Update { op: AtomicOp::CompareExchange, ..update });
    let found = b.emit(swap, &[always, aligned, seen, replacement], word, 1)[0];
    let failed = b.compare(CompareOp::Ne, found, seen);
    let last = b.close_loop(wanted, &guess, failed, &[found])[0];
    extract(b, last)
}
