//! Reads modules back, and finds instructions whose operands could make them undefined.

use std::collections::{BTreeSet, HashMap, HashSet};

use rspirv::dr::{self, Instruction, Module, Operand};
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op, Word};

use crate::corpus::{MODULES, compile_hazards, recompile};
use crate::profiles::poor;

/// Defined for every operand.
const TOTAL: [Glsl; 16] = [
    Glsl::FAbs,
    Glsl::SAbs,
    Glsl::Floor,
    Glsl::Ceil,
    Glsl::Trunc,
    Glsl::RoundEven,
    Glsl::Fma,
    Glsl::Exp2,
    Glsl::NMin,
    Glsl::NMax,
    Glsl::SMin,
    Glsl::SMax,
    Glsl::UMin,
    Glsl::UMax,
    Glsl::FindUMsb,
    Glsl::UnpackHalf2x16,
];

struct Scanner<'a> {
    definitions: HashMap<Word, &'a Instruction>,
    uncontracted: HashSet<Word>,
    subgroup_size: u64,
}

/// Its operands that are ids, less an extended instruction's set.
fn ids(inst: &Instruction) -> Vec<Word> {
    let skipped = usize::from(inst.class.opcode == Op::ExtInst);
    inst.operands.iter().skip(skipped).filter_map(Operand::id_ref_any).collect()
}

fn extended(inst: &Instruction) -> Option<Glsl> {
    let is_extended = inst.class.opcode == Op::ExtInst;
    is_extended.then(|| Glsl::from_u32(inst.operands[1].unwrap_literal_ext_inst_integer()))?
}

fn name(inst: &Instruction) -> String {
    extended(inst).map_or(inst.class.opname.into(), |op| format!("{op:?}"))
}

impl<'a> Scanner<'a> {
    fn new(module: &'a Module, subgroup_size: usize) -> Scanner<'a> {
        let exact = |inst: &&Instruction| inst.operands[1] == Decoration::NoContraction.into();
        Scanner {
            definitions: module
                .all_inst_iter()
                .filter_map(|it| Some((it.result_id?, it)))
                .collect(),
            uncontracted: module.annotations.iter().filter(exact).map(|it| ids(it)[0]).collect(),
            subgroup_size: subgroup_size as u64,
        }
    }

    fn width(&self, id: Word) -> u64 {
        let ty = self.definitions[&self.definitions[&id].result_type.unwrap()];
        ty.operands[0].unwrap_literal_bit32().into()
    }

    fn constant(&self, id: Word) -> Option<u64> {
        match (self.definitions[&id].class.opcode, &self.definitions[&id].operands[..]) {
            (Op::Constant, &[Operand::LiteralBit32(bits)]) => Some(bits.into()),
            (Op::Constant, &[Operand::LiteralBit64(bits)]) => Some(bits),
            _ => None,
        }
    }

    /// The value of a float constant; NaN, which passes no test, for anything else.
    fn float(&self, id: Word) -> f64 {
        self.constant(id).map_or(f64::NAN, |bits| match self.width(id) {
            32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        })
    }

    /// The operands of `id`'s instruction, if that has this name.
    fn made_by(&self, id: Word, wanted: &str) -> Option<Vec<Word>> {
        (name(self.definitions[&id]) == wanted).then(|| ids(self.definitions[&id]))
    }

    fn greatest(&self, id: Word) -> u64 {
        let masked = || self.constant(self.made_by(id, "BitwiseAnd")?[1]);
        let shifted = || {
            let x = self.made_by(id, "ShiftLeftLogical")?;
            self.greatest(x[0]).checked_mul(1 << self.constant(x[1])?)
        };
        self.constant(id).or_else(masked).or_else(shifted).unwrap_or(u64::MAX)
    }

    fn is_nonzero(&self, id: Word) -> bool {
        let least = self.made_by(id, "UMax").map_or(id, |x| x[1]);
        self.constant(least).is_some_and(|value| value != 0)
    }

    fn is_positive(&self, id: Word) -> bool {
        let chosen = |x: Vec<Word>| self.shows_positive(x[0], x[1]) && self.is_positive(x[2]);
        self.float(id) > 0.0 || self.made_by(id, "Select").is_some_and(chosen)
    }

    fn shows_positive(&self, condition: Word, id: Word) -> bool {
        let compares = |x: Vec<Word>| x[0] == id && self.float(x[1]) >= 0.0;
        let either = |x: Vec<Word>| x.iter().any(|&part| self.shows_positive(part, id));
        self.made_by(condition, "FOrdGreaterThan").is_some_and(compares)
            || self.made_by(condition, "LogicalAnd").is_some_and(either)
    }

    fn is_within(&self, id: Word, least: f64, past: f64) -> bool {
        self.made_by(id, "NMin").is_some_and(|x| {
            let is_raised = self.made_by(x[0], "NMax").is_some_and(|x| self.float(x[1]) >= least);
            is_raised && (least..past).contains(&self.float(x[1]))
        })
    }

    /// If `inst` is defined for only some operands: the one that matters, and whether it is safe.
    fn hazard(&self, inst: &Instruction) -> Option<(Word, bool)> {
        let (x, result) = (ids(inst), inst.result_id?);
        let range = || (self.width(result) as f64).exp2();
        let fits = |first, count| self.greatest(first).saturating_add(self.greatest(count)) <= 32;
        Some(match inst.class.opcode {
            Op::SDiv | Op::SRem | Op::SMod | Op::FRem | Op::FMod | Op::Undef => (result, false),
            Op::UDiv | Op::UMod => (x[1], self.is_nonzero(x[1])),
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                (x[1], self.greatest(x[1]) < self.width(result))
            }
            Op::BitFieldInsert => (x[2], fits(x[2], x[3])),
            Op::BitFieldUExtract | Op::BitFieldSExtract => (x[1], fits(x[1], x[2])),
            Op::ConvertFToU => (x[0], self.is_within(x[0], 0.0, range())),
            Op::ConvertFToS => (x[0], self.is_within(x[0], -range() / 2.0, range() / 2.0)),
            Op::GroupNonUniformShuffleXor => (x[2], self.greatest(x[2]) < self.subgroup_size),
            Op::FAdd | Op::FSub | Op::FMul => (result, self.uncontracted.contains(&result)),
            _ => match extended(inst).filter(|op| !TOTAL.contains(op))? {
                Glsl::Log2 | Glsl::Sqrt | Glsl::InverseSqrt => (x[0], self.is_positive(x[0])),
                _ => (result, false),
            },
        })
    }

    /// The names of the instructions that are not guarded.
    fn unguarded(&self) -> BTreeSet<String> {
        let is_unsafe = |inst: &&&Instruction| self.hazard(inst).is_some_and(|(_, safe)| !safe);
        self.definitions.values().filter(is_unsafe).map(|inst| name(inst)).collect()
    }
}

#[test]
fn no_instruction_can_be_undefined() {
    for (name, code) in &*MODULES {
        let spirv = code.spirv.as_ref().unwrap();
        let module = dr::load_words(&spirv.words).unwrap();
        let unguarded = Scanner::new(&module, spirv.subgroup_size).unguarded();
        assert!(unguarded.is_empty(), "{name} has {unguarded:?}");
    }
}

#[test]
fn the_scan_finds_each_guard_that_is_taken_away() {
    let spirv = recompile(&compile_hazards(), &poor(32)).unwrap().spirv.unwrap();
    let mut module = dr::load_words(&spirv.words).unwrap();
    let scanner = Scanner::new(&module, 32);
    let hazards = scanner.definitions.values().filter_map(|inst| scanner.hazard(inst));
    let guards: HashSet<_> = hazards.map(|(guard, _)| guard).collect();
    // Each guard becomes an instruction that nothing is known of.
    for inst in module.functions[0].all_inst_iter_mut() {
        if inst.result_id.is_some_and(|id| guards.contains(&id)) {
            *inst = Instruction::new(Op::CopyObject, inst.result_type, inst.result_id, Vec::new());
        }
    }
    let found = Vec::from_iter(Scanner::new(&module, 32).unguarded()).join(" ");
    let expected = "BitFieldInsert ConvertFToS ConvertFToU InverseSqrt Log2 ShiftLeftLogical \
                    ShiftRightArithmetic ShiftRightLogical Sqrt UDiv UMod";
    assert_eq!(found, expected);
}
