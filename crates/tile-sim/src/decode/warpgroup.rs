//! Instructions that the four warps of a warpgroup run together: `wgmma` and `setmaxnreg`.

use super::warp::product_types;
use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::Type;
use crate::program::hopper::{Blocking, LeftFactor, Matrix, Wgmma};
use crate::program::{MmaElement, Op};
use crate::ptx::Operand;

impl Decoder<'_, '_> {
    pub(super) fn wgmma(&mut self) -> Decoded<Op> {
        if self.module.dialect.sm != 90 || !self.module.dialect.specific {
            return Err("needs `.target sm_90a`".into());
        }
        self.all_of(&["sync", "aligned"])?;
        Ok(match self.one_of(&["mma_async", "fence", "commit_group", "wait_group"])? {
            "fence" => Op::WgmmaFence,
            "commit_group" => Op::CommitWgmma,
            "wait_group" => Op::WaitWgmma { pending: self.pending_groups()? },
            _ => Op::Wgmma(Box::new(self.warpgroup_product()?)),
        })
    }

    fn warpgroup_product(&mut self) -> Decoded<Wgmma> {
        let saturate = self.modifiers.contains(&"s32") && self.flag("satfinite");
        let [shape, d, a, b] = std::mem::take(&mut self.modifiers)[..] else {
            return Err("needs a shape and three types".into());
        };
        let (accumulator, elements) = product_types([d, a, b])?;
        let integer = accumulator == Type::S32;
        if integer && a != b {
            self.since(90, Version(8, 4))?;
        }
        let columns =
            columns(shape, elements[0], integer).ok_or("the shape does not suit the types")?;
        let d = self.vector(columns / 2)?.iter().map(|d| self.writable(d, accumulator));
        let d = d.collect::<Decoded<_>>()?;
        let mut a = match self.operands.as_slice() {
            [Operand::Vector(_), ..] => LeftFactor::Registers(self.values(4, Type::B32)?),
            _ => LeftFactor::Shared(self.matrix()?),
        };
        let (mut b, accumulates) = (self.matrix()?, self.value(Type::PRED)?);
        let negated = !integer && self.choice([1, -1])? != self.choice([1, -1])?;
        if elements[0].bytes() == 2 {
            if let LeftFactor::Shared(a) = &mut a {
                a.transposed = self.choice([0, 1])?;
            }
            b.transposed = self.choice([0, 1])?;
        }
        Ok(Wgmma { d, a, b, elements, accumulates, negated, saturate })
    }

    fn matrix(&mut self) -> Decoded<Matrix> {
        Ok(Matrix { descriptor: self.value(Type::U64)?, transposed: false })
    }

    /// Whether the next operand is the second of two constants.
    fn choice(&mut self, [no, yes]: [i64; 2]) -> Decoded<bool> {
        match self.immediate()? as i64 {
            value if value == no || value == yes => Ok(value == yes),
            value => Err(format!("expected {no} or {yes}, found {value}")),
        }
    }

    pub(super) fn set_registers(&mut self) -> Decoded<Op> {
        if !self.module.dialect.specific {
            return Err("needs a target such as `sm_90a`".into());
        }
        if self.entry.bounds.registers_at_start().is_none() {
            return Err("is ignored without `.reqntid`, `.maxntid` or `.maxnreg`".into());
        }
        self.all_of(&["sync", "aligned", "u32"])?;
        let grows = self.one_of(&["inc", "dec"])? == "inc";
        match self.immediate()? {
            count @ 24..=256 if count % 8 == 0 => {
                Ok(Op::Blocking(Blocking::Registers { count: count as u32, grows }))
            }
            _ => Err("the count must be a multiple of 8 from 24 to 256".into()),
        }
    }
}

/// The N of a shape such as `m64n128k16`. K is always 32 bytes.
fn columns(shape: &str, element: MmaElement, integer: bool) -> Option<usize> {
    let (columns, depth) = shape.strip_prefix("m64n")?.split_once('k')?;
    let columns: usize = columns.parse().ok()?;
    let step = if integer && columns > 32 { 16 } else { 8 };
    let fits = (8..=256).contains(&columns) && columns.is_multiple_of(step);
    (fits && depth.parse() == Ok(32 / element.bytes())).then_some(columns)
}
