//! Gathers. Indices often come in runs, and the instruction that gathers is several times as slow as a
//! load, so it is kept for the vectors whose wanted offsets do not rise by one.

use super::X86;
use super::encode::{Fields, Length, Operand, RAX, RCX};
use super::vectors::{float, opcode};
use crate::jit::isa::{Isa, Jump, Test, Word};
use crate::jit::row::RUN_AHEAD;
use crate::plan::Reg;

const SPARE_MASK: u8 = 7;

pub struct Gather {
    jump: Jump,
    resume: usize,
    size: u8,
    to: u8,
    offsets: u8,
    mask: u8,
}

impl X86 {
    pub(super) fn gather(
        &mut self,
        tensor: Reg,
        size: u8,
        to: u8,
        [wanted, offsets, mask]: [u8; 3],
    ) {
        let (spare, w) = (self.spare(), self.avx512);
        let rising = self.constant(bytemuck::cast_slice(&[0_u64, 1, 2, 3, 4, 5, 6, 7]));
        self.fetch(true, RCX, Word::Register(tensor));
        self.unary(opcode(0x66_0F_38_59, w), spare, Operand::Register(offsets));
        self.encode(opcode(0x66_0F_00_D4, w), self.whole(), Fields::new(spare, spare, rising));
        let broken = if self.avx512 {
            let fields = Fields {
                mask: wanted + 1,
                ..Fields::new(SPARE_MASK, spare, Operand::Register(offsets))
            };
            self.encode(opcode(0x66_0F_3A_1F, true), Length::Zmm, fields);
            self.bytes(&[4]);
            self.test_mask(SPARE_MASK - 1);
            Test::Unequal
        } else {
            // The carry flag is set if every wanted lane is equal.
            self.binary(opcode(0x66_0F_38_29, false), spare, spare, offsets);
            self.unary(opcode(0x66_0F_38_0E, false), spare, Operand::Register(wanted));
            Test::NotBelow
        };
        let jump = self.jump_with(&[0x0F, 0x80 | super::condition(broken)]);
        self.encode(
            opcode(0x66_0F_00_7E, true),
            Length::Xmm,
            Fields::new(offsets, 0, Operand::Register(RAX)),
        );
        let [run, ahead] = [0, RUN_AHEAD as i32].map(|offset| Operand::Memory {
            base: RCX,
            index: Some((RAX, size.ilog2() as u8)),
            offset,
        });
        self.legacy(false, &[0x0F, 0x18], 1, ahead);
        let length = if size == 8 { self.whole() } else { self.half() };
        match self.avx512 {
            true => self.encode(
                float(0x10, size == 8),
                length,
                Fields { mask: mask + 1, zeroes: true, ..Fields::new(to, 0, run) },
            ),
            false => self.encode(opcode(0x66_0F_38_2C, false), length, Fields::new(to, mask, run)),
        }
        self.gathers.push(Gather {
            jump,
            resume: self.assembly.code.len(),
            size,
            to,
            offsets,
            mask,
        });
    }

    pub(super) fn slow_gathers(&mut self) {
        for Gather { jump, resume, size, to, offsets, mask } in std::mem::take(&mut self.gathers) {
            self.aim(jump, self.assembly.code.len());
            self.binary(opcode(0x66_0F_00_EF, false), to, to, to);
            let places = Operand::Memory {
                base: RCX,
                index: Some((offsets, size.ilog2() as u8)),
                offset: 0,
            };
            // The instruction clears its mask. The top bit of a vector index is where an operand's would be.
            let fields = if self.avx512 {
                self.on_masks(
                    opcode(0x00_0F_00_90, false),
                    SPARE_MASK,
                    None,
                    Operand::Register(mask + 1),
                );
                Fields { mask: SPARE_MASK, ..Fields::new(to, offsets & 16, places) }
            } else {
                self.unary(float(0x28, false), self.spare(), Operand::Register(mask));
                Fields::new(to, self.spare(), places)
            };
            self.encode(opcode(0x66_0F_38_93, size == 8), self.whole(), fields);
            let back = self.jump();
            self.aim(back, resume);
        }
    }
}
