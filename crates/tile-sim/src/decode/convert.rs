//! `mov`, `cvt`, `cvta` and `mapa`.

use super::lanewise::{apply, lanes};
use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::{Class, Conversion, Fp8, Rounding, Type};
use crate::program::{Input, Op, PARAM_WINDOW, in_block};
use crate::ptx::Operand;

const NUMBERS: &[&str] =
    &["u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f16", "bf16", "f32", "f64"];

const FP8_PAIRS: &[&str] = &["e4m3x2", "e5m2x2"];

/// Where shared memory appears among generic addresses. No allocation lies there.
const SHARED_WINDOW: u64 = 1 << 63 | 1 << 24;

impl Decoder<'_, '_> {
    pub(super) fn mov(&mut self) -> Decoded<Op> {
        let ty = self.type_among(&[
            "pred", "b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64",
        ])?;
        match self.operands.as_slice() {
            [Operand::Vector(parts), _] => {
                let part = part_of(ty, parts.len())?;
                let results = self.results(parts.len(), part)?;
                Ok(Op::Unpack { results, packed: self.value(ty)?, part })
            }
            [_, Operand::Vector(parts)] => self.pack(ty, parts.len()),
            _ => {
                let (result, source) = (self.result(ty)?, self.operand()?);
                let input = self.special(source, ty).or_else(|| self.symbol(source, ty));
                let source = input.map_or_else(|| self.readable(source, ty), Ok)?;
                Ok(apply(result, &[source], lanes!(|a: u64| a)))
            }
        }
    }

    fn pack(&mut self, ty: Type, count: usize) -> Decoded<Op> {
        let part = part_of(ty, count)?;
        let function = match (count, part.bits) {
            (2, 8) => lanes!(|a: u64, b: u64| a | b << 8),
            (2, 16) => lanes!(|a: u64, b: u64| a | b << 16),
            (2, _) => lanes!(|a: u64, b: u64| a | b << 32),
            (_, 8) => lanes!(|a: u64, b: u64, c: u64, d: u64| a | b << 8 | c << 16 | d << 24),
            _ => lanes!(|a: u64, b: u64, c: u64, d: u64| a | b << 16 | c << 32 | d << 48),
        };
        Ok(apply(self.result(ty)?, &self.values(count, part)?, function))
    }

    pub(super) fn convert(&mut self) -> Decoded<Op> {
        if self.flag("tf32") {
            return self.round_to_tf32();
        }
        if self.modifiers.iter().any(|modifier| FP8_PAIRS.contains(modifier)) {
            return self.convert_fp8();
        }
        if let Some(pair) = self.any_of(&["f16x2", "bf16x2"]) {
            return self.convert_pair(if pair == "f16x2" { Type::F16 } else { Type::BF16 });
        }
        let conversion = self.conversion()?;
        let (result, source) = (self.operand()?, self.operand()?);
        let register = self.widened(result, conversion.to);
        let result = self.writable(result, register)?;
        let ty = self.widened(source, conversion.from);
        let special = self.special(source, ty).filter(|_| conversion.to.is_integer());
        let lower = special.map_or_else(|| self.readable(source, ty), Ok)?;
        Ok(Op::Convert { result, lower, upper: None, conversion, keep: register.mask() })
    }

    fn conversion(&mut self) -> Decoded<Conversion> {
        let (to, from) = (self.type_among(NUMBERS)?, self.type_among(NUMBERS)?);
        let has = |ty| from == ty || to == ty;
        match (to, from) {
            (Type::BF16, Type::F32) => self.since(80, Version(7, 0))?,
            (Type::F32, Type::BF16) => self.since(80, Version(7, 1))?,
            _ if has(Type::BF16) => self.since(90, Version(7, 8))?,
            _ => {}
        }
        let (to_whole, to_float) = (["rni", "rzi", "rmi", "rpi"], ["rn", "rz", "rm", "rp"]);
        let rounding = match (to.is_float(), from.is_float()) {
            (false, false) => None,
            (false, true) => Some(self.one_of(&to_whole)?),
            (true, true) if to == from => self.any_of(&to_whole),
            (true, true) if to.bits > from.bits => None,
            (true, true) if to.bits == from.bits => self.any_of(&to_float),
            (true, _) => Some(self.one_of(&to_float)?),
        };
        let can_saturate = match to.is_integer() && from.is_integer() {
            true => to.limits().0 > from.limits().0 || to.limits().1 < from.limits().1,
            false => !has(Type::BF16),
        };
        Ok(Conversion {
            from,
            to,
            rounding: rounding.map_or(Rounding::Nearest, Rounding::parse),
            whole: rounding.is_some_and(|name| name.ends_with('i')),
            flush: has(Type::F32) && !has(Type::BF16) && self.flag("ftz"),
            saturate: can_saturate && self.flag("sat"),
        })
    }

    fn convert_pair(&mut self, to: Type) -> Decoded<Op> {
        self.since(80, Version(7, 0))?;
        let rounding = Rounding::parse(self.one_of(&["rn", "rz"])?);
        let from = self.type_among(&["f32"])?;
        let conversion = Conversion::plain(from, to, rounding);
        let (result, upper, lower) =
            (self.result(Type::B32)?, self.value(from)?, self.value(from)?);
        Ok(Op::Convert { result, lower, upper: Some(upper), conversion, keep: Type::B32.mask() })
    }

    fn convert_fp8(&mut self) -> Decoded<Op> {
        self.since(89, if self.module.dialect.sm == 89 { Version(8, 1) } else { Version(7, 8) })?;
        self.one_of(&["rn"])?;
        let widens = self.modifiers.last().is_some_and(|from| FP8_PAIRS.contains(from));
        let e4m3 = self.one_of(FP8_PAIRS)? == "e4m3x2";
        macro_rules! either {
            (|$format:ident| $function:expr) => {
                match e4m3 {
                    true => {
                        const $format: Fp8 = Fp8::E4m3;
                        $function
                    }
                    false => {
                        const $format: Fp8 = Fp8::E5m2;
                        $function
                    }
                }
            };
        }
        if widens {
            self.one_of(&["f16x2"])?;
            let function = either!(|FORMAT| lanes!(|a: u16| {
                let half = |bits| Type::F16.encode(FORMAT.value(bits).into(), Rounding::Nearest);
                half((a >> 8) as u8) << 16 | half(a as u8)
            }));
            return self.lanewise(Type::B32, &[Type::B16], function);
        }
        self.one_of(&["satfinite"])?;
        if self.one_of(&["f32", "f16x2"])? == "f32" {
            let function = either!(|FORMAT| lanes!(|a: f32, b: f32| {
                FORMAT.saturate(a) << 8 | FORMAT.saturate(b)
            }));
            return self.lanewise(Type::B16, &[Type::F32; 2], function);
        }
        let function = either!(|FORMAT| lanes!(|a: u64| {
            let byte = |bits| FORMAT.saturate(Type::F16.float(bits) as f32);
            byte(a >> 16) << 8 | byte(a)
        }));
        self.lanewise(Type::B16, &[Type::B32], function)
    }

    fn round_to_tf32(&mut self) -> Decoded<Op> {
        self.since(80, Version(7, 0))?;
        self.one_of(&["rna"])?;
        let from = self.type_among(&["f32"])?;
        let function = lanes!(|a: f32| {
            let ties_away = if a.is_nan() { 0x7fff_ffff } else { a.to_bits() + 0x1000 };
            ties_away & !0x1fff
        });
        self.lanewise(Type::B32, &[from], function)
    }

    pub(super) fn map_address(&mut self) -> Decoded<Op> {
        self.since(90, Version(7, 8))?;
        let generic = !self.flag("shared::cluster");
        let ty = self.type_among(&["u32", "u64"][usize::from(generic)..])?;
        let window = self.rows.constant(if generic { SHARED_WINDOW } else { 0 });
        let (result, source) = (self.result(ty)?, self.operand()?);
        let source = self.symbol(source, ty).map_or_else(|| self.readable(source, ty), Ok)?;
        // A rank outside the cluster gives a stray address, and never wraps to a good one.
        let function = lanes!(|address: u64, rank: u64, ranks: u64, window: u64| {
            window + in_block(address, rank.min(ranks) as usize)
        });
        let (rank, ranks) = (self.value(Type::U32)?, self.rows.input(Input::Ranks));
        Ok(apply(result, &[source, rank, ranks, window], function))
    }

    pub(super) fn convert_address(&mut self) -> Decoded<Op> {
        let from_generic = self.flag("to");
        let spaces = ["param", "global", "shared", "shared::cta", "shared::cluster"];
        let function = match self.one_of(&spaces[usize::from(from_generic)..])? {
            "param" => {
                self.since(70, Version(7, 7))?;
                lanes!(|a: u64| a.wrapping_add(PARAM_WINDOW))
            }
            "global" => lanes!(|a: u64| a),
            _ if from_generic => lanes!(|a: u64| a.wrapping_sub(SHARED_WINDOW)),
            _ => lanes!(|a: u64| a.wrapping_add(SHARED_WINDOW)),
        };
        let ty = self.type_among(&["u64"])?;
        let (result, source) = (self.result(ty)?, self.operand()?);
        let symbol = self.symbol(source, ty).filter(|_| !from_generic);
        Ok(apply(result, &[symbol.map_or_else(|| self.readable(source, ty), Ok)?], function))
    }
}

/// The type of each of `count` parts that pack into `ty`.
fn part_of(ty: Type, count: usize) -> Decoded<Type> {
    match (ty.class, count) {
        (Class::Bits, 2 | 4) if ty.bytes() >= count => {
            Ok(Type { bits: ty.bits / count as u32, ..ty })
        }
        _ => Err(format!("cannot be split into {count} parts")),
    }
}
