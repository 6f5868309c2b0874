//! Finds races by stamping each element with the block that loaded it, stored it or updated it.
//!
//! Blocks run in turn, so a stamp that is not this block's is an earlier one's. The two race unless
//! both load, or both are atomic, or both store the same bits, or a release and an acquire
//! [order](super::ordering) them.

use super::instrument::Instrument;
use super::{Check, Touch};
use crate::BinaryOp::{Add, And, Mul, Or, SaturatingSub, Shl, Shr};
use crate::passes::rewrite::Pass;
use crate::{CompareOp, Dtype, Op, OpKind, Ordering, ParamId, Scalar, Shape, Value, Window};

/// From the top bit down: one more than a block's turn, its releases so far, and a site.
pub(super) struct Stamp(pub u64);

impl Stamp {
    pub const SITE_BITS: u64 = 20;
    const TURN_SHIFT: u64 = 32;
    pub const MAX_RELEASES: u64 = (1 << (Stamp::TURN_SHIFT - Stamp::SITE_BITS)) - 1;
    pub const MAX_TURNS: u64 = u64::MAX >> Stamp::TURN_SHIFT;

    pub fn turn(&self) -> u64 {
        (self.0 >> Stamp::TURN_SHIFT) - 1
    }

    pub fn releases(&self) -> u64 {
        self.0 >> Stamp::SITE_BITS & Stamp::MAX_RELEASES
    }

    /// It is 0 for a site whose number did not fit.
    pub fn site(&self) -> u64 {
        self.0 & ((1 << Stamp::SITE_BITS) - 1)
    }
}

/// The elements that an access touches, with no padding.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub mask: Value,
    pub offsets: Value,
}

impl<'k> Instrument<'k> {
    /// An update is ordered after what it acquires, and before what it releases.
    pub(super) fn access(&mut self, op: &'k Op) {
        let (tensor, ordering) = match op.kind {
            OpKind::Atomic(tensor, _, ordering) if self.counts_releases => (tensor, ordering),
            _ => return self.stamp(op),
        };
        if matches!(ordering, Ordering::Acquire | Ordering::AcqRel) {
            self.acquire(op, tensor);
        }
        self.stamp(op);
        if matches!(ordering, Ordering::Release | Ordering::AcqRel) {
            self.release(op, tensor);
        }
    }

    /// Keeps `op`, and follows it in its tensor's shadow if there is one.
    fn stamp(&mut self, op: &'k Op) {
        let (tensor, touch) = Touch::of(op.kind).expect("it is an access");
        let Some(&(shadow, base)) = self.shadows.iter().find(|it| it.0.tensor == tensor) else {
            return self.keep(op);
        };
        let footprint = self.footprint(op);
        let before = (touch == Touch::Store).then(|| self.bits(tensor, footprint));
        self.keep(op);
        let site = self.site(op, Check::Race { tensor, touch });
        let offsets = self.cast(footprint.offsets, Dtype::U64);
        let scaled = self.with(Mul, offsets, shadow.words() as u64);
        let first_word = self.binary(Add, base, scaled);
        for (word, &earlier) in (0..).zip(&shadow.touches) {
            let places = self.with(Add, first_word, word);
            let stamps = self.read(places, footprint.mask);
            let turns = self.turns_of(stamps);
            let others = self.compare(CompareOp::Lt, turns, self.turn);
            let excused = self.counts_releases.then(|| self.excused(stamps, others));
            let rivals = excused.map_or(others, |excused| self.unless(others, excused));
            let conflicts = match before {
                _ if earlier != touch => Some(others),
                Some(before) => {
                    let after = self.bits(tensor, footprint);
                    Some(self.compare(CompareOp::Ne, before, after))
                }
                None => None,
            };
            if let Some(conflicts) = conflicts {
                let wrong = self.binary(And, rivals, conflicts);
                self.record(site, wrong, &[offsets, stamps]);
                if let Some(excused) = excused {
                    let doubtful = self.binary(And, excused, conflicts);
                    self.note_excused(site, doubtful, [offsets, stamps]);
                }
            }
            if earlier == touch {
                // A rival's stamp stays, since this block's next access may race with it.
                let (mask, own) = (self.unless(footprint.mask, rivals), self.own_stamp(site));
                self.write(places, mask, own);
            }
        }
    }

    fn own_stamp(&mut self, site: u64) -> Value {
        let own = self.stamped_turn();
        let own = self.with(Or, own, if site < 1 << Stamp::SITE_BITS { site } else { 0 });
        if !self.counts_releases {
            return own;
        }
        let releases = self.stamped_releases();
        self.binary(Or, own, releases)
    }

    /// This block's turn, in its place in a stamp.
    pub(super) fn stamped_turn(&mut self) -> Value {
        let own = self.with(Add, self.turn, 1);
        self.with(Shl, own, Stamp::TURN_SHIFT)
    }

    /// An element with no stamp wraps to the greatest turn.
    pub(super) fn turns_of(&mut self, stamps: Value) -> Value {
        let turns = self.with(Shr, stamps, Stamp::TURN_SHIFT);
        self.with(Add, turns, u64::MAX)
    }

    /// What the elements hold now, in a type whose `==` compares bits.
    fn bits(&mut self, tensor: ParamId, Footprint { mask, offsets }: Footprint) -> Value {
        let dtype = self.rewriter.old[tensor].dtype;
        let elements = self.rewriter.new.value(OpKind::Gather(tensor), &[mask, offsets]);
        if !dtype.is_float() {
            return elements;
        }
        self.rewriter.new.value(OpKind::Bitcast(dtype.unsigned()), &[elements])
    }

    pub(super) fn footprint(&mut self, op: &Op) -> Footprint {
        let operands = self.rewriter.images(&op.operands);
        let (mask, offsets) = match op.kind {
            OpKind::Load(_, shape) => self.lanes(Window::of(&operands), shape),
            OpKind::Store(_) => {
                self.lanes(Window::of(&operands), self.rewriter.shape(operands[operands.len() - 1]))
            }
            _ => (self.where_data(operands[0], op), operands[1]),
        };
        let valid = self.rewriter.new.value(OpKind::Valid, &[offsets]);
        let mask = self.filled(mask);
        Footprint { mask: self.binary(And, mask, valid), offsets: self.filled(offsets) }
    }

    /// Whether each lane of a window is in bounds, and its offset.
    fn lanes(&mut self, window: Window<'_>, shape: Shape) -> (Value, Value) {
        let mut mask = self.rewriter.new.constant(Scalar::from_bool(true));
        let mut offsets = window.offset;
        for (axis, &origin) in window.origins.iter().enumerate() {
            let lanes = self.rewriter.new.value(OpKind::Iota(shape[axis]), &[]);
            let lanes = self.rewriter.reshape(lanes, shape.keeping(|kept| kept == axis));
            let room = self.binary(SaturatingSub, window.extents[axis], origin);
            let inside = self.compare(CompareOp::Lt, lanes, room);
            mask = self.binary(And, mask, inside);
            let index = self.binary(Add, origin, lanes);
            let index = self.cast(index, Dtype::I64);
            let step = self.binary(Mul, index, window.strides[axis]);
            offsets = self.binary(Add, offsets, step);
        }
        (mask, offsets)
    }
}
