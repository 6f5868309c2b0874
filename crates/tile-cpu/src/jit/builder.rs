//! Builds straight-line vector code, for several vectors in step.
//!
//! A long dependence such as `exp` leaves most of a processor idle, and it does not look far enough
//! ahead to overlap four of them for itself. So a value is a *bundle* of vectors, and each op is done
//! to all of them before the next. Equal ops are made once, which is how a constant serves them all.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::isa::{Form, Isa, Kind, Op, Sizes};

/// The most vectors of 32-bit lanes that go in step.
pub const MOST_COPIES: usize = 4;
const MOST_PARTS: usize = 2 * MOST_COPIES;

/// An instruction's place in its block, which also names its result.
pub type Id = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub form: Form,
    pub operands: SmallVec<[Id; 3]>,
}

/// The lanes of one value. Wide ones take twice as many vectors.
#[derive(Clone, Copy, PartialEq)]
pub struct Bundle {
    /// The vectors, over and over.
    pub parts: [Id; MOST_PARTS],
    pub wide: bool,
    pub mask: bool,
}

impl Bundle {
    /// The same bits, as lanes of another width.
    pub fn viewed(self, wide: bool) -> Bundle {
        Bundle { wide, ..self }
    }

    /// One of its vectors, standing for them all.
    pub fn part(self, index: usize) -> Bundle {
        Bundle { parts: [self.parts[index]; MOST_PARTS], ..self }
    }
}

pub struct Builder<'a> {
    isa: &'a dyn Isa,
    /// How many vectors of 32-bit lanes go in step: 1, 2 or 4.
    pub copies: usize,
    block: RefCell<Vec<Instruction>>,
    known: RefCell<FxHashMap<Instruction, Id>>,
    refused: Cell<bool>,
}

impl<'a> Builder<'a> {
    pub fn new(isa: &'a dyn Isa, copies: usize) -> Builder<'a> {
        let (block, known, refused) = Default::default();
        Builder { isa, copies, block, known, refused }
    }

    /// The instructions, unless something could not be done.
    pub fn finish(self) -> Option<Vec<Instruction>> {
        (!self.refused.get()).then(|| self.block.into_inner())
    }

    /// Gives up on the block. The result only lets the caller carry on.
    pub fn refuse(&self, wide: bool) -> Bundle {
        self.refused.set(true);
        self.constant(0, wide)
    }

    pub fn sizes(&self) -> Sizes {
        self.isa.sizes()
    }

    pub fn has(&self, op: Op, wide: bool) -> bool {
        self.isa.has(Form { op, wide, mask: false })
    }

    /// How many vectors a bundle has.
    pub fn parts(&self, wide: bool) -> usize {
        self.copies << usize::from(wide)
    }

    /// The bundle of what `part` makes for each of its vectors.
    pub fn bundle(&self, wide: bool, mut part: impl FnMut(usize) -> Bundle) -> Bundle {
        let parts = SmallVec::<[_; MOST_PARTS]>::from_iter((0..self.parts(wide)).map(&mut part));
        Bundle { parts: std::array::from_fn(|at| parts[at % parts.len()].parts[0]), ..parts[0] }
    }

    /// Does an op to each vector of its operands.
    pub fn make(&self, form: Form, operands: &[Bundle]) -> Bundle {
        if !self.isa.has(form) {
            return self.expand(form, operands).unwrap_or_else(|| self.refuse(form.wide));
        }
        let mut parts = [0; MOST_PARTS];
        for at in 0..MOST_PARTS {
            let same = (0..at).find(|&x| operands.iter().all(|it| it.parts[x] == it.parts[at]));
            let operands = operands.iter().map(|operand| operand.parts[at]).collect();
            parts[at] = same.map_or_else(|| self.add(Instruction { form, operands }), |x| parts[x]);
        }
        Bundle { parts, wide: form.wide, mask: form.mask }
    }

    fn add(&self, instruction: Instruction) -> Id {
        let mut block = self.block.borrow_mut();
        let next = block.len() as Id;
        let id = match instruction.form.op.is_effect() {
            true => next,
            false => *self.known.borrow_mut().entry(instruction.clone()).or_insert(next),
        };
        if id == next {
            block.push(instruction);
        }
        id
    }

    /// An op with no operands, and a result that is no mask.
    pub fn leaf(&self, op: Op, wide: bool) -> Bundle {
        self.make(Form { op, wide, mask: false }, &[])
    }

    /// An op whose result has the type of its last operand.
    pub fn op(&self, op: Op, operands: &[Bundle]) -> Bundle {
        let Bundle { wide, mask, .. } = operands[operands.len() - 1];
        self.make(Form { op, wide, mask }, operands)
    }

    /// `x op bits`.
    pub fn with(&self, op: Op, x: Bundle, bits: u64) -> Bundle {
        self.op(op, &[x, self.constant(bits, x.wide)])
    }

    pub fn test(&self, op: Op, x: Bundle, y: Bundle) -> Bundle {
        self.make(Form { op, wide: x.wide, mask: true }, &[x, y])
    }

    pub fn constant(&self, bits: u64, wide: bool) -> Bundle {
        self.leaf(Op::Constant(if wide { bits } else { bits & u64::from(u32::MAX) }), wide)
    }

    pub fn float(&self, value: f64, wide: bool) -> Bundle {
        self.constant(if wide { value.to_bits() } else { (value as f32).to_bits().into() }, wide)
    }

    /// The mask that has, in each vector, a lane for each set bit.
    pub fn lanes(&self, bits: u16, wide: bool) -> Bundle {
        self.make(Form { op: Op::Lanes(bits), wide, mask: true }, &[])
    }

    pub fn constant_in(&self, x: Bundle) -> Option<u64> {
        let Op::Constant(bits) = self.block.borrow()[x.parts[0] as usize].form.op else {
            return None;
        };
        (x == x.part(0)).then_some(bits)
    }

    pub fn not(&self, mask: Bundle) -> Bundle {
        self.op(Op::Xor, &[mask, self.lanes(u16::MAX, mask.wide)])
    }

    pub fn select(&self, mask: Bundle, x: Bundle, y: Bundle) -> Bundle {
        self.op(Op::Select, &[self.mask_for(mask, x.wide), x, y])
    }

    /// The same mask for lanes of this width.
    pub fn mask_for(&self, mask: Bundle, wide: bool) -> Bundle {
        match (mask.wide, wide) {
            (false, true) => self.widen(Kind::Signed, mask),
            (true, false) => self.join(Op::Join { floats: false }, mask),
            _ => mask,
        }
    }

    pub fn widen(&self, kind: Kind, x: Bundle) -> Bundle {
        self.bundle(true, |at| {
            let op = Op::Widen { kind, upper: at % 2 == 1 };
            self.make(Form { op, wide: true, mask: x.mask }, &[x.part(at / 2)])
        })
    }

    /// Does an op that makes one vector of two wide ones.
    pub fn join(&self, op: Op, x: Bundle) -> Bundle {
        let form = Form { op, wide: false, mask: x.mask };
        self.bundle(false, |at| self.make(form, &[x.part(2 * at), x.part(2 * at + 1)]))
    }
}
