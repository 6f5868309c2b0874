//! Instructions that the lanes of a warp run together: shuffles, votes and matrices.

use super::memory::OWN_SHARED;
use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::{Class, Fp8, Type};
use crate::program::MmaElement::{Bf16, F16, Float8, S8, Tf32, U8};
use crate::program::{Mma, MmaElement, Op, Poll, Shuffle, ShuffleMode};
use crate::ptx::Operand;

impl Decoder<'_, '_> {
    pub(super) fn shuffle(&mut self) -> Decoded<Op> {
        self.one_of(&["sync"])?;
        let mode = match self.one_of(&["up", "down", "bfly", "idx"])? {
            "up" => ShuffleMode::Up,
            "down" => ShuffleMode::Down,
            "bfly" => ShuffleMode::Butterfly,
            _ => ShuffleMode::Index,
        };
        let ty = self.type_among(&["b32"])?;
        let (result, in_range) = match self.operand()? {
            Operand::Pair(value, predicate) => {
                (self.register(value, ty)?, self.register(predicate, Type::PRED)?)
            }
            single => (self.writable(single, ty)?, self.rows.sink()),
        };
        let (value, lane) = (self.value(ty)?, self.value(ty)?);
        let (bounds, members) = (self.value(ty)?, self.value(ty)?);
        Ok(Op::Shuffle(Shuffle { mode, result, in_range, value, lane, bounds, members }))
    }

    pub(super) fn vote(&mut self) -> Decoded<Op> {
        self.one_of(&["sync"])?;
        let mode = self.one_of(&["all", "any", "uni", "ballot"])?;
        let ty = self.type_among(if mode == "ballot" { &["b32"] } else { &["pred"] })?;
        let combine: fn(&[(usize, u64)]) -> u64 = match mode {
            "all" => |votes| votes.iter().all(|&(_, vote)| vote != 0).into(),
            "any" => |votes| votes.iter().any(|&(_, vote)| vote != 0).into(),
            "uni" => |votes| votes.iter().all(|&(_, vote)| vote == votes[0].1).into(),
            _ => |votes| votes.iter().map(|&(lane, vote)| vote << lane).sum(),
        };
        let (result, vote) = (self.result(ty)?, self.condition()?);
        let (value, negated, members) = (vote.predicate, vote.negated, self.value(Type::B32)?);
        Ok(Op::Poll(Poll { result, value, negated, members, combine }))
    }

    pub(super) fn reduce_warp(&mut self) -> Decoded<Op> {
        self.since(80, Version(7, 0))?;
        self.one_of(&["sync"])?;
        let operation = self.one_of(&["add", "min", "max", "and", "or", "xor"])?;
        let arithmetic = matches!(operation, "add" | "min" | "max");
        let ty = self.type_among(if arithmetic { &["u32", "s32"] } else { &["b32"] })?;
        macro_rules! fold {
            ($ty:ty, $step:expr) => {
                |values| {
                    let values = values.iter().map(|&(_, value)| value as $ty);
                    u64::from(values.reduce($step).unwrap_or(0) as u32)
                }
            };
        }
        let combine: fn(&[(usize, u64)]) -> u64 = match (operation, ty.class) {
            ("add", _) => fold!(i32, i32::wrapping_add),
            ("min", Class::Signed) => fold!(i32, i32::min),
            ("max", Class::Signed) => fold!(i32, i32::max),
            ("min", _) => fold!(u64, u64::min),
            ("max", _) => fold!(u64, u64::max),
            ("and", _) => fold!(u64, |a, b| a & b),
            ("or", _) => fold!(u64, |a, b| a | b),
            _ => fold!(u64, |a, b| a ^ b),
        };
        let (result, value, members) = (self.result(ty)?, self.value(ty)?, self.value(Type::B32)?);
        Ok(Op::Poll(Poll { result, value, negated: false, members, combine }))
    }

    pub(super) fn elect(&mut self) -> Decoded<Op> {
        self.since(90, Version(8, 0))?;
        self.one_of(&["sync"])?;
        let &Operand::Pair(lane, chosen) = self.operand()? else {
            return Err("expected `lane|predicate`".into());
        };
        let lane = self.element_result(&Operand::Name(lane), Type::B32)?;
        let chosen = self.register(chosen, Type::PRED)?;
        Ok(Op::Elect { lane, chosen, members: self.value(Type::B32)? })
    }

    pub(super) fn move_matrix(&mut self) -> Decoded<Op> {
        self.since(75, Version(6, 5))?;
        self.all_of(&["sync", "aligned", "m8n8", "b16"])?;
        let count = match self.one_of(&["x1", "x2", "x4"])? {
            "x1" => 1,
            "x2" => 2,
            _ => 4,
        };
        let (transposed, space) = (self.flag("trans"), self.one_of(OWN_SHARED)?);
        if self.name == "stmatrix" {
            self.since(90, Version(7, 8))?;
            let rows = self.address_named(space)?;
            return Ok(Op::StoreMatrix {
                values: self.values(count, Type::B32)?,
                rows,
                transposed,
            });
        }
        let results = self.results(count, Type::B32)?;
        Ok(Op::LoadMatrix { results, rows: self.address_named(space)?, transposed })
    }

    pub(super) fn mma(&mut self) -> Decoded<Op> {
        self.all_of(&["sync", "aligned"])?;
        let shape = self.one_of(&["m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4"])?;
        if shape == "m8n8k4" {
            return self.mma_f64();
        }
        let saturate = self.modifiers.contains(&"s32") && self.flag("satfinite");
        let (accumulator, elements) = match std::mem::take(&mut self.modifiers)[..] {
            ["row", "col", d, a, b, c] if c == d => product_types([d, a, b])?,
            _ => return Err("unsupported layouts or types".into()),
        };
        let b_registers = match (shape, elements[0]) {
            ("m16n8k8", F16 | Bf16) | ("m16n8k16", S8 | U8) => 1,
            ("m16n8k8", Tf32) | ("m16n8k16", F16 | Bf16) | ("m16n8k32", S8 | U8 | Float8(_)) => 2,
            _ => return Err("the shape does not suit the types".into()),
        };
        match (shape, elements[0]) {
            ("m16n8k8", F16) => self.since(75, Version(6, 5))?,
            (_, Float8(_)) => self.since(89, Version(8, 4))?,
            _ => self.since(80, Version(7, 0))?,
        }
        let d = self.results(4, accumulator)?;
        let (a, b) =
            (self.values(2 * b_registers, Type::B32)?, self.values(b_registers, Type::B32)?);
        Ok(Op::Mma(Mma { d, a, b, c: self.values(4, accumulator)?, elements, saturate }))
    }

    fn mma_f64(&mut self) -> Decoded<Op> {
        self.since(80, Version(7, 0))?;
        self.flag("rn");
        if std::mem::take(&mut self.modifiers) != ["row", "col", "f64", "f64", "f64", "f64"] {
            return Err("unsupported layouts or types".into());
        }
        let ty = Type::F64;
        let (d, a, b) = (self.results(2, ty)?, self.values(1, ty)?[0], self.values(1, ty)?[0]);
        Ok(Op::MmaF64 { d, a, b, c: self.values(2, ty)? })
    }
}

/// Reads the types of a product's result and of its two factors.
pub(super) fn product_types(names: [&str; 3]) -> Decoded<(Type, [MmaElement; 2])> {
    let byte = |name| match name {
        "s8" => S8,
        "u8" => U8,
        "e4m3" => Float8(Fp8::E4m3),
        _ => Float8(Fp8::E5m2),
    };
    Ok(match names {
        ["f32", "f16", "f16"] => (Type::F32, [F16; 2]),
        ["f32", "bf16", "bf16"] => (Type::F32, [Bf16; 2]),
        ["f32", "tf32", "tf32"] => (Type::F32, [Tf32; 2]),
        ["f32", a @ ("e4m3" | "e5m2"), b @ ("e4m3" | "e5m2")] => (Type::F32, [a, b].map(byte)),
        ["s32", a @ ("s8" | "u8"), b @ ("s8" | "u8")] => (Type::S32, [a, b].map(byte)),
        _ => return Err("unsupported layouts or types".into()),
    })
}
