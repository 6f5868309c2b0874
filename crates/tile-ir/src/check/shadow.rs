//! Finds races by stamping each element with the block that loaded it, stored it or updated it.
//!
//! Blocks run in turn, so a stamp that is not this block's is an earlier one's. The two race unless
//! both load, or both are atomic, or both store the same bits, or they are *ordered*: the earlier
//! block has released since its stamp, and this one has acquired. Which atomics did so is not
//! followed, so a race can be missed, but none is made up.

use super::instrument::Instrument;
use super::report::Finding;
use super::{Check, Checked, Touch};
use crate::BinaryOp::{Add, And, Min, Mul, Or, SaturatingSub, Shl, Shr};
use crate::passes::rewrite::Pass;
use crate::{CompareOp, Dtype, Op, OpKind, Ordering, ParamId, Scalar, Shape, Value, Window};

/// The word with one more than the turn of the last block to acquire.
const ACQUIRER: u64 = Finding::WORDS as u64;

/// From the top bit down: one more than a block's turn, its releases so far, and a site.
pub(super) struct Stamp(pub u64);

impl Stamp {
    const SITE_BITS: u64 = 20;
    const TURN_SHIFT: u64 = 32;
    const MAX_RELEASES: u64 = (1 << (Stamp::TURN_SHIFT - Stamp::SITE_BITS)) - 1;
    pub const MAX_TURNS: u64 = u64::MAX >> Stamp::TURN_SHIFT;

    pub fn turn(&self) -> u64 {
        (self.0 >> Stamp::TURN_SHIFT) - 1
    }

    /// It is 0 for a site whose number did not fit.
    pub fn site(&self) -> u64 {
        self.0 & ((1 << Stamp::SITE_BITS) - 1)
    }
}

/// The elements that an access touches, with no padding.
#[derive(Clone, Copy)]
struct Footprint {
    mask: Value,
    offsets: Value,
}

impl<'k> Instrument<'k> {
    /// An update is ordered after what it acquires, and before what it releases.
    pub(super) fn access(&mut self, op: &'k Op) {
        let ordering = match op.kind {
            OpKind::Atomic(.., ordering) if self.counts_releases => ordering,
            _ => Ordering::Relaxed,
        };
        if matches!(ordering, Ordering::Acquire | Ordering::AcqRel) {
            let (mask, place) = (self.footprint(op).mask, self.rewriter.new.index(ACQUIRER));
            let own = self.with(Add, self.turn, 1);
            self.write(place, mask, own);
        }
        self.stamp(op);
        if matches!(ordering, Ordering::Release | Ordering::AcqRel) {
            let (mask, (place, releases)) = (self.footprint(op).mask, self.own_releases());
            let releases = self.with(Add, releases, 1);
            self.write(place, mask, releases);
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
        let offsets = self.rewriter.new.value(OpKind::Cast(Dtype::U64), &[footprint.offsets]);
        let scaled = self.with(Mul, offsets, shadow.words() as u64);
        let first_word = self.binary(Add, base, scaled);
        for (word, &earlier) in (0..).zip(&shadow.touches) {
            let places = self.with(Add, first_word, word);
            let stamps = self.read(places, footprint.mask);
            let rivals = self.rivals(stamps);
            if earlier != touch {
                self.record(site, rivals, &[offsets, stamps]);
                continue;
            }
            if let Some(before) = before {
                let after = self.bits(tensor, footprint);
                let changed = self.compare(CompareOp::Ne, before, after);
                let wrong = self.binary(And, rivals, changed);
                self.record(site, wrong, &[offsets, stamps]);
            }
            // A rival's stamp stays, since this block's next access may race with it.
            let (mask, own) = (self.unless(footprint.mask, rivals), self.own_stamp(site));
            self.write(places, mask, own);
        }
    }

    fn own_stamp(&mut self, site: u64) -> Value {
        let own = self.with(Add, self.turn, 1);
        let own = self.with(Shl, own, Stamp::TURN_SHIFT);
        let own = self.with(Or, own, if site < 1 << Stamp::SITE_BITS { site } else { 0 });
        if !self.counts_releases {
            return own;
        }
        let (_, releases) = self.own_releases();
        let releases = self.with(Min, releases, Stamp::MAX_RELEASES);
        let releases = self.with(Shl, releases, Stamp::SITE_BITS);
        self.binary(Or, own, releases)
    }

    /// Where this block's count is, and what it is.
    fn own_releases(&mut self) -> (Value, Value) {
        let place = self.with(Add, self.turn, Checked::HEADER as u64);
        (place, self.word(place))
    }

    fn word(&mut self, place: Value) -> Value {
        let always = self.rewriter.new.constant(Scalar::from_bool(true));
        self.read(place, always)
    }

    /// Which of `stamps` are another block's, and not ordered before this point.
    fn rivals(&mut self, stamps: Value) -> Value {
        let turns = self.with(Shr, stamps, Stamp::TURN_SHIFT);
        // An element with no stamp wraps to the greatest turn.
        let turns = self.with(Add, turns, u64::MAX);
        let earlier = self.compare(CompareOp::Lt, turns, self.turn);
        if !self.counts_releases {
            return earlier;
        }
        let then = self.with(Shr, stamps, Stamp::SITE_BITS);
        let then = self.with(And, then, Stamp::MAX_RELEASES);
        let places = self.with(Add, turns, Checked::HEADER as u64);
        let in_all = self.read(places, earlier);
        let released = self.compare(CompareOp::Lt, then, in_all);
        let place = self.rewriter.new.index(ACQUIRER);
        let acquirer = self.word(place);
        let acquired = self.compare(CompareOp::Gt, acquirer, self.turn);
        let ordered = self.binary(And, released, acquired);
        self.unless(earlier, ordered)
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

    fn footprint(&mut self, op: &Op) -> Footprint {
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
            let index = self.rewriter.new.value(OpKind::Cast(Dtype::I64), &[index]);
            let step = self.binary(Mul, index, window.strides[axis]);
            offsets = self.binary(Add, offsets, step);
        }
        (mask, offsets)
    }
}
