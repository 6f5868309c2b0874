//! Integer arithmetic, logic, bit fields and comparisons.

use super::lanewise::lanes;
use super::{Decoded, Decoder};
use crate::number::{Class, Type};
use crate::program::{DefinedWhen, LaneFn, Op};
use crate::ptx::Operand;

const INTEGERS: &[&str] = &["u16", "u32", "u64", "s16", "s32", "s64"];
const INTEGERS_AND_BITS: &[&str] = &["u16", "u32", "u64", "s16", "s32", "s64", "b16", "b32", "b64"];

/// Evaluates `$body` with `$T` as the Rust type of `$ty`, and `$Wide` as one twice as wide.
macro_rules! with_integer {
    ($ty:expr, |$T:ident $(, $Wide:ident)?| $body:expr) => {
        match ($ty.class == Class::Signed, $ty.bits) {
            (false, 16) => { type $T = u16; $(type $Wide = u32;)? $body }
            (false, 32) => { type $T = u32; $(type $Wide = u64;)? $body }
            (false, _) => { type $T = u64; $(type $Wide = u128;)? $body }
            (true, 16) => { type $T = i16; $(type $Wide = i32;)? $body }
            (true, 32) => { type $T = i32; $(type $Wide = i64;)? $body }
            (true, _) => { type $T = i64; $(type $Wide = i128;)? $body }
        }
    };
}

impl Decoder<'_, '_> {
    pub(super) fn integer_arithmetic(&mut self) -> Decoded<Op> {
        let unary = matches!(self.name, "abs" | "neg");
        let ty = self.type_among(if unary { &INTEGERS[3..] } else { INTEGERS })?;
        let function = with_integer!(ty, |T| match self.name {
            "add" => lanes!(|a: T, b: T| a.wrapping_add(b)),
            "sub" => lanes!(|a: T, b: T| a.wrapping_sub(b)),
            "min" => lanes!(|a: T, b: T| a.min(b)),
            "max" => lanes!(|a: T, b: T| a.max(b)),
            "abs" => lanes!(|a: T| a.max(a.wrapping_neg())),
            _ => lanes!(|a: T| a.wrapping_neg()),
        });
        self.lanewise(ty, &[ty, ty][usize::from(unary)..], function)
    }

    pub(super) fn multiply(&mut self) -> Decoded<Op> {
        let part = self.one_of(&["lo", "hi", "wide"])?;
        let adds = self.name == "mad";
        if part == "wide" {
            let ty = self.type_among(&["u16", "u32", "s16", "s32"])?;
            let wide = Type { bits: 2 * ty.bits, ..ty };
            let operands = &[ty, ty, wide][..2 + usize::from(adds)];
            return self.lanewise(wide, operands, wide_product(ty, adds));
        }
        let ty = self.type_among(INTEGERS)?;
        let function = with_integer!(ty, |T, Wide| {
            fn high(a: T, b: T) -> T {
                ((Wide::from(a) * Wide::from(b)) >> T::BITS) as T
            }
            match (part, adds) {
                ("lo", false) => lanes!(|a: T, b: T| a.wrapping_mul(b)),
                ("lo", true) => lanes!(|a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
                (_, false) => lanes!(|a: T, b: T| high(a, b)),
                (_, true) => lanes!(|a: T, b: T, c: T| high(a, b).wrapping_add(c)),
            }
        });
        self.lanewise(ty, &[ty; 3][..2 + usize::from(adds)], function)
    }

    pub(super) fn divide(&mut self) -> Decoded<Op> {
        let ty = self.type_among(INTEGERS)?;
        let function = with_integer!(ty, |T| match self.name {
            "div" => lanes!(|a: T, b: T| a.checked_div(b).unwrap_or(!0)),
            _ => lanes!(|a: T, b: T| a.checked_rem(b).unwrap_or(!0)),
        });
        self.lanewise_defined(ty, &[ty, ty], function, DefinedWhen::QuotientFits(ty))
    }

    pub(super) fn logic(&mut self) -> Decoded<Op> {
        let ty = self.type_among(&["pred", "b16", "b32", "b64"])?;
        let (function, defined) = match self.name {
            "and" => (lanes!(|a: u64, b: u64| a & b), DefinedWhen::OrEitherIs(0)),
            "or" => (lanes!(|a: u64, b: u64| a | b), DefinedWhen::OrEitherIs(ty.mask())),
            "xor" => (lanes!(|a: u64, b: u64| a ^ b), DefinedWhen::OperandsAre),
            _ if ty == Type::PRED => return self.lanewise(ty, &[ty], lanes!(|a: bool| !a)),
            _ => return self.lanewise(ty, &[ty], with_integer!(ty, |T| lanes!(|a: T| !a))),
        };
        self.lanewise_defined(ty, &[ty, ty], function, defined)
    }

    /// Counts past the width are clamped to it, not wrapped.
    pub(super) fn shift(&mut self) -> Decoded<Op> {
        let left = self.name == "shl";
        let ty = self.type_among(&INTEGERS_AND_BITS[if left { 6 } else { 0 }..])?;
        let function = with_integer!(ty, |T| match left {
            true => lanes!(|a: T, count: u32| a.unbounded_shl(count)),
            false => lanes!(|a: T, count: u32| a.unbounded_shr(count)),
        });
        self.lanewise(ty, &[ty, Type::U32], function)
    }

    pub(super) fn funnel_shift(&mut self) -> Decoded<Op> {
        let ty = self.type_among(&["b32"])?;
        macro_rules! funnel {
            (|$count:ident| $right:expr) => {
                lanes!(|low: u64, high: u64, $count: u32| ((high << 32 | low) >> $right) as u32)
            };
        }
        let function = match (self.one_of(&["l", "r"])?, self.one_of(&["wrap", "clamp"])?) {
            ("l", "wrap") => funnel!(|count| 32 - count % 32),
            ("l", _) => funnel!(|count| 32 - count.min(32)),
            (_, "wrap") => funnel!(|count| count % 32),
            _ => funnel!(|count| count.min(32)),
        };
        self.lanewise(ty, &[ty, ty, Type::U32], function)
    }

    pub(super) fn bit_field(&mut self) -> Decoded<Op> {
        let ty = self.type_among(match self.name {
            "bfe" => &["u32", "u64", "s32", "s64"],
            "prmt" | "lop3" => &["b32"],
            _ => &["b32", "b64"],
        })?;
        let count = Type::U32;
        match self.name {
            "bfe" => (2..4).try_for_each(|index| self.limit_constant(index, 0xff))?,
            "bfi" => (3..5).try_for_each(|index| self.limit_constant(index, 0xff))?,
            "lop3" if !matches!(self.operands.as_slice(), [.., Operand::Integer(..=0xff)]) => {
                return Err("the truth table must be a constant byte".into());
            }
            _ => {}
        }
        let (result, operands, function): (_, &[Type], _) = match self.name {
            "bfe" => (ty, &[ty, count, count], extract_field(ty)),
            "bfi" => (ty, &[ty, ty, count, count], insert_field(ty)),
            "prmt" => (ty, &[ty; 3], lanes!(|a: u64, b: u64, c: u32| permute(b << 32 | a, c))),
            "lop3" => {
                (ty, &[ty; 4], lanes!(|a: u32, b: u32, c: u32, f: u32| look_up([a, b, c], f)))
            }
            "popc" => (count, &[ty], lanes!(|a: u64| a.count_ones())),
            "clz" => (count, &[ty], with_integer!(ty, |T| lanes!(|a: T| a.leading_zeros()))),
            _ => (ty, &[ty], with_integer!(ty, |T| lanes!(|a: T| a.reverse_bits()))),
        };
        self.lanewise(result, operands, function)
    }

    pub(super) fn compare_integers(&mut self) -> Decoded<Op> {
        let ty = self.type_among(INTEGERS_AND_BITS)?;
        let relations = ["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"];
        let relation = self.one_of(match ty.class {
            Class::Bits => &relations[..2],
            Class::Signed => &relations[..6],
            _ => &relations,
        })?;
        let function = with_integer!(ty, |T| match relation {
            "eq" => lanes!(|a: T, b: T| a == b),
            "ne" => lanes!(|a: T, b: T| a != b),
            "lt" | "lo" => lanes!(|a: T, b: T| a < b),
            "le" | "ls" => lanes!(|a: T, b: T| a <= b),
            "gt" | "hi" => lanes!(|a: T, b: T| a > b),
            _ => lanes!(|a: T, b: T| a >= b),
        });
        self.lanewise(Type::PRED, &[ty, ty], function)
    }

    pub(super) fn select(&mut self) -> Decoded<Op> {
        let ty = self.type_among(&[INTEGERS_AND_BITS, &["f32", "f64"]].concat())?;
        let function = lanes!(|a: u64, b: u64, first: bool| if first { a } else { b });
        self.lanewise_defined(ty, &[ty, ty, Type::PRED], function, DefinedWhen::SelectedIs)
    }
}

fn wide_product(ty: Type, adds: bool) -> LaneFn {
    macro_rules! product {
        ($T:ty, $Wide:ty) => {
            match adds {
                false => lanes!(|a: $T, b: $T| <$Wide>::from(a) * <$Wide>::from(b)),
                true => lanes!(|a: $T, b: $T, c: $Wide| {
                    c.wrapping_add(<$Wide>::from(a) * <$Wide>::from(b))
                }),
            }
        };
    }
    match (ty.class, ty.bits) {
        (Class::Signed, 16) => product!(i16, i32),
        (Class::Signed, _) => product!(i32, i64),
        (_, 16) => product!(u16, u32),
        _ => product!(u32, u64),
    }
}

fn extract_field(ty: Type) -> LaneFn {
    with_integer!(ty, |T| lanes!(|a: T, start: u32, length: u32| {
        // Both shifts right copy the sign if the type has one.
        let unused = T::BITS.saturating_sub(length & 0xff);
        a.unbounded_shr(start & 0xff).unbounded_shl(unused).unbounded_shr(unused)
    }))
}

fn insert_field(ty: Type) -> LaneFn {
    with_integer!(ty, |T| lanes!(|field: T, into: T, start: u32, length: u32| {
        let mask = (!T::unbounded_shl(!0, length & 0xff)).unbounded_shl(start & 0xff);
        into & !mask | field.unbounded_shl(start & 0xff) & mask
    }))
}

/// Each nibble of `selectors` picks a byte; its top bit asks for that byte's sign instead.
fn permute(bytes: u64, selectors: u32) -> u32 {
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let selector = selectors >> shift;
        let byte = bytes.to_le_bytes()[selector as usize & 7];
        if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    }))
}

/// Applies a truth table, whose index has `a` as its top bit, to every bit.
fn look_up([a, b, c]: [u32; 3], table: u32) -> u32 {
    let literal = |value: u32, wanted: u32| if wanted != 0 { value } else { !value };
    (0..8)
        .filter(|row| table >> row & 1 != 0)
        .fold(0, |sum, row| sum | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
}
