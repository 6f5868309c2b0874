//! Ops between vector registers and memory.

use super::vectors::{NARROW, NARROW_FLOAT, TO_WORD, WIDEN_FLOAT, WIDEN_UNSIGNED};
use super::words::{ADD, CSEL, LOAD, MADD, PREFETCH, STORE, SUBS, VECTOR, WIDE, home};
use super::{CONSTANTS, Neon, PLACE, SPARES, SPILLS, TEMPORARIES, ZERO, condition};
use crate::jit::isa::{COLUMN, Form, Format, Op, Place, Test, Word};
use crate::plan::Reg;

/// What a prefetch names in place of a register: the second-level cache, for reading.
const SECOND_LEVEL: u8 = 2;

impl Neon {
    pub(super) fn memory_op(&mut self, form: Form, to: u8, x: u8, y: u8) {
        let in_memory = |word| home(word).expect("the word is in memory");
        let register = |register| in_memory(Word::Register(register));
        match form.op {
            Op::Constant(0) => self.emit(0x6F00_E400, to, 0, 0),
            Op::Constant(bits) => {
                let word = if form.wide { bits } else { bits << 32 | bits };
                self.constant(to, bytemuck::cast([word; 2]));
            }
            Op::Lanes(bits) => {
                let lane = |at: usize| -i32::from(bits >> (at >> u8::from(form.wide)) & 1);
                self.constant(to, bytemuck::cast::<[i32; 4], _>(std::array::from_fn(lane)));
            }
            Op::Numbers(numbers) => self.constant(
                to,
                bytemuck::cast::<[u32; 4], _>(std::array::from_fn(|at| numbers[at].into())),
            ),
            Op::Splat(from) => self.repeat(if form.wide { 8 } else { 4 }, to, in_memory(from)),
            Op::Repeat(place, size) => {
                let address = self.address(place);
                self.repeat(size, to, address);
            }
            Op::Restore(offset) => self.access(VECTOR | LOAD, 16, to, SPILLS, offset as i32),
            Op::Save(offset) => self.access(VECTOR | STORE, 16, x, SPILLS, offset as i32),
            Op::Load(place, format, _) => self.load(place, format, to),
            Op::Store(place, format, _) => self.store(place, format, x),
            Op::LoadLane(place, size, lane) => {
                self.copy_vector(to, x);
                let address = self.whole_address(place);
                self.lane(LOAD, size, lane, to, address);
            }
            Op::StoreLane(place, size, lane) => {
                let address = self.whole_address(place);
                self.lane(STORE, size, lane, x, address);
            }
            Op::SetRegister(to) if form.wide => {
                let (base, offset) = register(to);
                self.access(VECTOR | STORE, 8, x, base, offset);
            }
            Op::SetRegister(to) => {
                self.emit(TO_WORD, TEMPORARIES[0], x, 0);
                self.put(Word::Register(to), TEMPORARIES[0]);
            }
            Op::Prefetch(place) => {
                let (base, offset) = self.address(place);
                self.access(PREFETCH, 8, SECOND_LEVEL, base, offset);
            }
            Op::Gather(tensor, size) => self.gather(tensor, size, to, x, y),
            op => unreachable!("{op:?} is no instruction"),
        }
    }

    fn constant(&mut self, to: u8, bytes: [u8; 16]) {
        let offset = self.assembly.constant(&bytes);
        self.access(VECTOR | LOAD, 16, to, CONSTANTS, offset);
    }

    /// A register and an offset.
    fn address(&mut self, Place { base, step, offset }: Place) -> (u8, i32) {
        if self.place.replace((base, step)) != Some((base, step)) {
            let [base, column] = [base, COLUMN].map(|word| self.in_register(word, TEMPORARIES[0]));
            if (step as u32).is_power_of_two() {
                self.emit(ADD | WIDE | step.ilog2() << 10, PLACE, base, column);
            } else {
                let step = self.in_register(Word::Constant(i64::from(step) as u64), TEMPORARIES[1]);
                self.emit(MADD | WIDE | u32::from(base) << 10, PLACE, column, step);
            }
        }
        (PLACE, offset)
    }

    fn whole_address(&mut self, place: Place) -> u8 {
        let (base, offset) = self.address(place);
        let offset = self.in_register(Word::Constant(i64::from(offset) as u64), TEMPORARIES[0]);
        self.emit(ADD | WIDE, TEMPORARIES[0], base, offset);
        TEMPORARIES[0]
    }

    fn repeat(&mut self, size: u8, to: u8, (base, offset): (u8, i32)) {
        self.access(VECTOR | LOAD, size.into(), to, base, offset);
        self.emit(0x4E00_0400, to, to, size.max(4));
    }

    /// Moves an element of `size` bytes to or from the start of a lane.
    fn lane(&mut self, kind: u32, size: u8, lane: u8, vector: u8, address: u8) {
        let (byte, width) =
            (u32::from(lane * size.max(4)), [0, 2 << 13, 4 << 13, 4 << 13 | 1 << 10]);
        self.emit(
            0x0D00_0000 | kind | width[size.ilog2() as usize] | byte >> 3 << 30 | (byte & 7) << 10,
            vector,
            address,
            0,
        );
    }

    fn load(&mut self, place: Place, format: Format, to: u8) {
        let (base, offset) = self.address(place);
        let (bytes, steps): (_, &[u32]) = match format {
            Format::Bytes(1) => (4, &[WIDEN_UNSIGNED | 8 << 16, WIDEN_UNSIGNED | 16 << 16]),
            Format::Bytes(2) => (8, &[WIDEN_UNSIGNED | 16 << 16]),
            Format::Bytes(_) => (16, &[]),
            Format::Half => (8, &[WIDEN_FLOAT]),
        };
        self.access(VECTOR | LOAD, bytes, to, base, offset);
        steps.iter().for_each(|&step| self.emit(step, to, to, 0));
    }

    fn store(&mut self, place: Place, format: Format, mut x: u8) {
        let (base, offset) = self.address(place);
        let (bytes, steps): (_, &[u32]) = match format {
            Format::Bytes(1) => (4, &[NARROW | 1 << 22, NARROW]),
            Format::Bytes(2) => (8, &[NARROW | 1 << 22]),
            Format::Bytes(_) => (16, &[]),
            Format::Half => (8, &[NARROW_FLOAT]),
        };
        steps
            .iter()
            .for_each(|&step| self.emit(step, SPARES[0], std::mem::replace(&mut x, SPARES[0]), 0));
        self.access(VECTOR | STORE, bytes, x, base, offset);
    }

    /// A lane that is masked out reads a constant zero, so that no lane needs a branch.
    fn gather(&mut self, tensor: Reg, size: u8, to: u8, mask: u8, offsets: u8) {
        const LANE_TO_WORD: u32 = 0x4E08_3C00;
        let ([address, wanted, _], zero) = (TEMPORARIES, self.assembly.constant(&[0; 8]));
        let tensor = self.in_register(Word::Register(tensor), PLACE);
        self.place = None;
        for lane in 0..2 {
            self.emit(LANE_TO_WORD, address, offsets, lane << 4);
            self.emit(ADD | WIDE | size.ilog2() << 10, address, tensor, address);
            self.emit(LANE_TO_WORD, wanted, mask, lane << 4);
            self.emit(SUBS | WIDE, ZERO, wanted, ZERO);
            let zero = self.in_register(Word::Constant(zero as u64), wanted);
            self.emit(ADD | WIDE, wanted, CONSTANTS, zero);
            self.emit(CSEL | WIDE | condition(Test::Unequal) << 12, address, address, wanted);
            self.lane(LOAD, size, lane, to, address);
        }
    }
}
