//! Instructions that the lanes of a warp run together: `shfl`, `ldmatrix` and `mma`.

use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::Type;
use crate::program::{Mma, MmaElement, Op, Shuffle, ShuffleMode};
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

    pub(super) fn load_matrix(&mut self) -> Decoded<Op> {
        self.since(75, Version(6, 5))?;
        self.all_of(&["sync", "aligned", "m8n8", "b16"])?;
        let count = match self.one_of(&["x1", "x2", "x4"])? {
            "x1" => 1,
            "x2" => 2,
            _ => 4,
        };
        let (transposed, space) = (self.flag("trans"), self.shared()?);
        let results = self.results(count, Type::B32)?;
        Ok(Op::LoadMatrix { results, rows: self.address(space)?, transposed })
    }

    pub(super) fn mma(&mut self) -> Decoded<Op> {
        use MmaElement::{Bf16, F16, S8, Tf32, U8};
        self.all_of(&["sync", "aligned"])?;
        let shape = self.one_of(&["m16n8k8", "m16n8k16", "m16n8k32"])?;
        let saturate = self.modifiers.contains(&"s32") && self.flag("satfinite");
        let byte = |name| if name == "s8" { S8 } else { U8 };
        let (accumulator, elements) = match std::mem::take(&mut self.modifiers)[..] {
            ["row", "col", "f32", "f16", "f16", "f32"] => (Type::F32, [F16; 2]),
            ["row", "col", "f32", "bf16", "bf16", "f32"] => (Type::F32, [Bf16; 2]),
            ["row", "col", "f32", "tf32", "tf32", "f32"] => (Type::F32, [Tf32; 2]),
            ["row", "col", "s32", a @ ("s8" | "u8"), b @ ("s8" | "u8"), "s32"] => {
                (Type::S32, [byte(a), byte(b)])
            }
            _ => return Err("unsupported layouts or types".into()),
        };
        let b_registers = match (shape, elements[0]) {
            ("m16n8k8", F16 | Bf16) | ("m16n8k16", S8 | U8) => 1,
            ("m16n8k8", Tf32) | ("m16n8k16", F16 | Bf16) | ("m16n8k32", S8 | U8) => 2,
            _ => return Err("the shape does not suit the types".into()),
        };
        match (shape, elements[0]) {
            ("m16n8k8", F16) => self.since(75, Version(6, 5))?,
            _ => self.since(80, Version(7, 0))?,
        }
        let d = self.results(4, accumulator)?;
        let (a, b) =
            (self.values(2 * b_registers, Type::B32)?, self.values(b_registers, Type::B32)?);
        Ok(Op::Mma(Mma { d, a, b, c: self.values(4, accumulator)?, elements, saturate }))
    }

    fn all_of(&mut self, names: &[&str]) -> Decoded<()> {
        names.iter().try_for_each(|name| self.one_of(&[name]).map(drop))
    }
}
