//! Scans, in any layout.
//!
//! The low bits of the axis lie together in registers, in lanes or in warps, and cut it into groups.
//! Each group is totalled, the totals are scanned in the same way with the bits that remain, and
//! what comes before a group is then carried through it.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tile_ir::{Op, OpKind, ReduceOp, Region, Value};

use super::reduce::shuffle;
use super::tile::Tile;
use super::tuples::{Tuples, choose, has_bit};
use super::{Lowering, element};
use crate::layout::{Bit, Coord, Holder, bits_for, spread};
use crate::thread::{Reg, Regs};

struct Scan<'a> {
    axis: usize,
    reverse: bool,
    combiner: &'a Region,
    identity: Regs,
    /// Whether the combiner is one commutative op.
    commutes: bool,
    /// The combination of the whole axis, which a scan comes by on its way.
    total: OnceCell<Rc<Tile>>,
}

impl Lowering<'_> {
    pub(super) fn scan(&mut self, op: &Op, axis: usize, reverse: bool) {
        let (combiner, home) = (&self.kernel[op.regions[0]], self.home(op.results[0]));
        let (tiles, identities) = op.operands.split_at(op.results.len());
        let commutative = match (&combiner.yields[..], &combiner.params[..]) {
            (&[result], params @ [_, _]) => {
                self.kernel.producer(result).and_then(|op| match op.kind {
                    OpKind::Binary(binary)
                        if binary.is_commutative()
                            && params.iter().all(|param| op.operands.contains(param)) =>
                    {
                        Some(binary)
                    }
                    _ => None,
                })
            }
            _ => None,
        };
        let scan = Scan {
            axis,
            reverse,
            combiner,
            identity: identities.iter().map(|&identity| self.scalar(identity)).collect(),
            commutes: commutative.is_some(),
            total: OnceCell::new(),
        };
        let items = self.tuples(tiles, &home).padded(&mut self.b, axis, &scan.identity);
        let before = self.prefixes(&scan, &items);
        let scanned = items.remade(items.layout(), |offset| {
            self.combine(&scan, &before.at(offset), &items.at(offset))
        });
        self.define_tuples(&op.results, &scanned, home);

        let dtype = self.kernel.dtype(tiles[0]);
        let is_same = |how: &&ReduceOp| {
            Some(how.combiner()) == commutative
                && self.kernel.constant(identities[0]) == Some(how.identity(dtype))
        };
        // A reduction to a minimum or a maximum must still put its identity in place of NaN.
        if let Some(&how) = [ReduceOp::Sum, ReduceOp::Product].iter().find(is_same) {
            self.totals.extend(
                scan.total.into_inner().map(|total| ((OpKind::Reduce(how, axis), tiles[0]), total)),
            );
        }
    }

    /// For each item, the combination of all that the scan meets before it.
    fn prefixes(&mut self, scan: &Scan<'_>, items: &Tuples) -> Tuples {
        let layout = items.layout();
        let mut bits = Bit::lowest(scan.axis, bits_for(layout.shape[scan.axis])).peekable();
        let Some(holder) = bits.peek().map(|&bit| layout.holder(bit, self.b.machine.lane_bits))
        else {
            scan.total.get_or_init(|| items.0[0].1.clone());
            return items.remade(layout, |_| scan.identity.clone());
        };
        let group: Vec<_> = bits
            .take_while(|&bit| layout.holder(bit, self.b.machine.lane_bits) == holder)
            .collect();
        match holder {
            Holder::Register => self.across_registers(scan, items, &group),
            Holder::Lane => self.across_lanes(scan, items, &group),
            Holder::Warp => self.across_warps(scan, items, &group),
        }
    }

    fn across_registers(&mut self, scan: &Scan<'_>, items: &Tuples, group: &[Bit]) -> Tuples {
        let in_order = |coarse: &Coord| {
            let mut members: Vec<_> =
                spread(scaled(scan, coarse, |step| step << group.len()), group).collect();
            if scan.reverse {
                members.reverse();
            }
            members
        };
        let totals = items.remade(items.layout().grouped(scan.axis, group.len()), |coarse| {
            in_order(coarse).iter().fold(scan.identity.clone(), |total, member| {
                self.combine(scan, &total, &items.at(member))
            })
        });
        let (carries, mut before) = (self.prefixes(scan, &totals), FxHashMap::default());
        for coarse in carries.0[0].1.map.offsets() {
            let mut running = carries.at(&coarse);
            for member in in_order(&coarse) {
                let next = self.combine(scan, &running, &items.at(&member));
                before.insert(member, std::mem::replace(&mut running, next));
            }
        }
        items.remade(items.layout(), |offset| before[offset].clone())
    }

    /// Lanes swap totals across one bit at a time, and those on its later side keep what they get.
    fn across_lanes(&mut self, scan: &Scan<'_>, items: &Tuples, group: &[Bit]) -> Tuples {
        let (layout, mut within) = (items.layout(), Vec::new());
        let totals = items.remade(layout.grouped(scan.axis, group.len()), |coarse| {
            let offset = scaled(scan, coarse, |step| step << group.len());
            let (mut before, mut total) = (scan.identity.clone(), items.at(&offset));
            for &bit in group {
                let (b, mask) =
                    (&mut self.b, 1 << layout.thread_bit(bit).expect("a lane holds the bit"));
                let other: Regs = items
                    .dtypes()
                    .zip(&total)
                    .map(|(dtype, &field)| shuffle(b, dtype, field, mask))
                    .collect();
                let is_upper = has_bit(b, &layout, &offset, bit);
                let if_later = |this: &mut Self, later: &[Reg], earlier: &[Reg]| match scan.reverse
                {
                    false => choose(&mut this.b, is_upper, later, earlier),
                    true => choose(&mut this.b, is_upper, earlier, later),
                };
                let extended = self.combine(scan, &other, &before);
                before = if_later(self, &extended, &before);
                let (first, second) = if scan.commutes {
                    (total, other)
                } else {
                    (if_later(self, &other, &total), if_later(self, &total, &other))
                };
                total = self.combine(scan, &first, &second);
            }
            within.push(before);
            total
        });
        let (carries, mut within) = (self.prefixes(scan, &totals), within.into_iter());
        items.remade(layout, |offset| {
            let carry = carries.at(&scaled(scan, offset, |step| step >> group.len()));
            self.combine(
                scan,
                &carry,
                &within.next().expect("both layouts have the same registers"),
            )
        })
    }

    /// Every warp reads the items of all, scans them in registers, and keeps its own.
    fn across_warps(&mut self, scan: &Scan<'_>, items: &Tuples, group: &[Bit]) -> Tuples {
        let layout = items.layout();
        let everyone = group.iter().fold(layout, |layout, &bit| layout.exchanged(bit, None));
        let gathered = self.convert_tuples(Tuples(items.0.clone()), everyone);
        let before = self.prefixes(scan, &gathered);
        items.remade(layout, |&offset| {
            let mut candidates: Vec<_> =
                spread(offset, group).map(|member| before.at(&member)).collect();
            for &bit in group {
                let is_upper = has_bit(&mut self.b, &layout, &offset, bit);
                candidates = candidates
                    .chunks(2)
                    .map(|pair| choose(&mut self.b, is_upper, &pair[1], &pair[0]))
                    .collect();
            }
            candidates.swap_remove(0)
        })
    }

    fn combine(&mut self, scan: &Scan<'_>, first: &Regs, second: &Regs) -> Regs {
        if *first == scan.identity || *second == scan.identity {
            return if *first == scan.identity { second } else { first }.clone();
        }
        let mut known: FxHashMap<Value, Reg> =
            scan.combiner.params.iter().copied().zip(first.iter().chain(second).copied()).collect();
        let find = |this: &Self, known: &FxHashMap<Value, Reg>, values: &[Value]| -> Regs {
            values
                .iter()
                .map(|value| known.get(value).copied().unwrap_or_else(|| this.scalar(*value)))
                .collect()
        };
        for op in scan.combiner.ops.iter().map(|&op| &self.kernel[op]) {
            let operands = find(self, &known, &op.operands);
            let result = match op.kind {
                OpKind::Constant(scalar) => self.b.constant(scalar),
                kind => {
                    element::apply(&mut self.b, kind, self.kernel.dtype(op.operands[0]), &operands)
                }
            };
            known.insert(op.result(), result);
        }
        find(self, &known, &scan.combiner.yields)
    }
}

/// `offset` with its step along the scan's axis changed.
fn scaled(scan: &Scan<'_>, offset: &Coord, change: impl Fn(u32) -> u32) -> Coord {
    let mut offset = *offset;
    offset[scan.axis] = change(offset[scan.axis]);
    offset
}
