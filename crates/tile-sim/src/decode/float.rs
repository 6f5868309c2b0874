//! f32 and f64 arithmetic and comparisons.
//!
//! An approximate instruction is exact where its true result is a float, and otherwise rounds the
//! wrong way. That is within every documented bound, and shows up code that counts on more.

use std::cmp::Ordering;

use super::lanewise::{apply, lanes};
use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::directed;
use crate::number::{Rounding, Type, flush};
use crate::program::Op;

#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Single,
    /// f32 with `.ftz`.
    Flushed,
    Double,
}

impl Precision {
    /// In the order of their discriminants.
    const ALL: [Precision; 3] = [Self::Single, Self::Flushed, Self::Double];

    fn ty(self) -> Type {
        if self == Precision::Double { Type::F64 } else { Type::F32 }
    }

    fn flushed(self, bits: u64) -> u64 {
        match self {
            Precision::Flushed => flush(f32::from_bits(bits as u32)).to_bits().into(),
            _ => bits,
        }
    }
}

/// A lane function for any precision, from one expression.
macro_rules! floats {
    ($precision:expr, |$($operand:ident),*| $body:expr) => {
        match $precision {
            Precision::Double => lanes!(|$($operand: f64),*| $body),
            precision => singles!(precision, |$($operand),*| $body),
        }
    };
}

macro_rules! singles {
    ($precision:expr, |$($operand:ident),*| $body:expr) => {
        match $precision {
            Precision::Flushed => lanes!(|$($operand: f32),*| {
                $(let $operand = flush($operand);)*
                Flush::flushed($body)
            }),
            _ => lanes!(|$($operand: f32),*| $body),
        }
    };
}

/// What `.ftz` does to a result.
trait Flush {
    fn flushed(self) -> Self;
}

impl Flush for f32 {
    fn flushed(self) -> f32 {
        flush(self)
    }
}

impl Flush for bool {
    fn flushed(self) -> bool {
        self
    }
}

impl Decoder<'_, '_> {
    fn precision(&mut self) -> Decoded<(Type, Precision)> {
        Ok(match self.type_among(&["f32", "f64"])? {
            Type::F64 => (Type::F64, Precision::Double),
            ty if self.name != "copysign" && self.flag("ftz") => (ty, Precision::Flushed),
            ty => (ty, Precision::Single),
        })
    }

    pub(super) fn float_arithmetic(&mut self) -> Decoded<Op> {
        if self.modifiers.iter().any(|modifier| ["approx", "full"].contains(modifier)) {
            return self.approximation();
        }
        if self.name == "fma"
            && let Some(pair) = self.any_of(&["f16x2", "bf16x2"])
        {
            return self.multiply_add_pairs(pair == "f16x2");
        }
        let (ty, precision) = self.precision()?;
        let roundings = ["rn", "rz", "rm", "rp"];
        let rounding = match self.name {
            "add" | "sub" | "mul" => self.any_of(&roundings),
            "fma" | "mad" | "div" | "rcp" | "sqrt" => Some(self.one_of(&roundings)?),
            _ => None,
        };
        if let Some(rounding) = rounding.filter(|&rounding| rounding != "rn") {
            return self.directed(ty, precision, Rounding::parse(rounding));
        }
        let (arity, function) = match self.name {
            "add" => (2, floats!(precision, |a, b| a + b)),
            "sub" => (2, floats!(precision, |a, b| a - b)),
            "mul" => (2, floats!(precision, |a, b| a * b)),
            "div" => (2, floats!(precision, |a, b| a / b)),
            "fma" | "mad" => (3, floats!(precision, |a, b, c| a.mul_add(b, c))),
            "rcp" => (1, floats!(precision, |a| a.recip())),
            "sqrt" => (1, floats!(precision, |a| a.sqrt())),
            "abs" => (1, floats!(precision, |a| a.abs())),
            "neg" => (1, floats!(precision, |a| -a)),
            "copysign" if ty == Type::F32 => {
                (2, lanes!(|sign: f32, value: f32| value.copysign(sign).to_bits()))
            }
            "copysign" => (2, lanes!(|sign: f64, value: f64| value.copysign(sign))),
            _ => return self.extremum(ty, precision),
        };
        self.lanewise(ty, &[ty; 3][..arity], function)
    }

    fn multiply_add_pairs(&mut self, is_f16: bool) -> Decoded<Op> {
        fn both(ty: Type, words: [u64; 3]) -> u64 {
            let half = |shift: u32| {
                directed::multiply_add(
                    ty,
                    Rounding::Nearest,
                    words.map(|word| ty.float(word >> shift & 0xffff)),
                ) << shift
            };
            half(0) | half(16)
        }
        self.one_of(&["rn"])?;
        let function = if is_f16 {
            lanes!(|a: u64, b: u64, c: u64| both(Type::F16, [a, b, c]))
        } else {
            self.since(80, Version(7, 0))?;
            lanes!(|a: u64, b: u64, c: u64| both(Type::BF16, [a, b, c]))
        };
        self.lanewise(Type::B32, &[Type::B32; 3], function)
    }

    /// The precision and the rounding go to the lane function as its fourth operand.
    fn directed(&mut self, ty: Type, precision: Precision, rounding: Rounding) -> Decoded<Op> {
        macro_rules! exactly {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $function:path, $operands:expr) => {
                lanes!(|a: u64, b: u64, c: u64, mode: u64| {
                    let precision = Precision::ALL[mode as usize / 4];
                    let [$a, $b, $c] = [a, b, c]
                        .map(|bits| precision.flushed(bits))
                        .map(|bits| precision.ty().float(bits));
                    precision.flushed($function(
                        precision.ty(),
                        Rounding::ALL[mode as usize % 4],
                        $operands,
                    ))
                })
            };
        }
        let (arity, function) = match self.name {
            "add" => (2, exactly!(|a, b, _| directed::multiply_add, [a, 1.0, b])),
            "sub" => (2, exactly!(|a, b, _| directed::multiply_add, [a, 1.0, -b])),
            "mul" => (2, exactly!(|a, b, _| directed::multiply, [a, b])),
            "div" => (2, exactly!(|a, b, _| directed::divide, [a, b])),
            "rcp" => (1, exactly!(|a, _, _| directed::divide, [1.0, a])),
            "sqrt" => (1, exactly!(|a, _, _| directed::square_root, a)),
            _ => (3, exactly!(|a, b, c| directed::multiply_add, [a, b, c])),
        };
        let result = self.result(ty)?;
        let mut operands = [self.rows.constant(4 * precision as u64 + rounding as u64); 4];
        for operand in &mut operands[..arity] {
            *operand = self.value(ty)?;
        }
        Ok(apply(result, &operands, function))
    }

    /// `min` and `max` skip a NaN unless `.NaN` is given, and put -0 below +0.
    fn extremum(&mut self, ty: Type, precision: Precision) -> Decoded<Op> {
        let keeps_nan = ty == Type::F32 && self.flag("NaN");
        if keeps_nan {
            self.since(80, Version(7, 0))?;
        }
        macro_rules! pick {
            ($second_wins:expr) => {
                match keeps_nan {
                    false => floats!(precision, |a, b| {
                        let second = a.is_nan() || (!b.is_nan() && b.total_cmp(&a) == $second_wins);
                        if second { b } else { a }
                    }),
                    true => singles!(precision, |a, b| {
                        let second = b.is_nan() || (!a.is_nan() && b.total_cmp(&a) == $second_wins);
                        if second { b } else { a }
                    }),
                }
            };
        }
        let least = self.name == "min";
        let function = if least { pick!(Ordering::Less) } else { pick!(Ordering::Greater) };
        self.lanewise(ty, &[ty, ty], function)
    }

    pub(super) fn approximation(&mut self) -> Decoded<Op> {
        let form = self.one_of(&["approx", "full"][..if self.name == "div" { 2 } else { 1 }])?;
        let (ty, precision) = self.precision()?;
        macro_rules! near {
            ($exact:expr) => {
                singles!(precision, |a| misround($exact(f64::from(a))))
            };
        }
        let function = match (self.name, precision) {
            ("rsqrt", Precision::Double) if self.flag("ftz") => {
                lanes!(|a: f64| upper_word_only(a, |a| a.sqrt().recip()))
            }
            ("rcp", Precision::Double) if self.flag("ftz") => {
                lanes!(|a: f64| upper_word_only(a, f64::recip))
            }
            ("rsqrt", Precision::Double) => lanes!(|a: f64| a.sqrt().recip()),
            (_, Precision::Double) => return Err("has no such form for f64".into()),
            ("div", _) if form == "full" => {
                singles!(precision, |a, b| misround(f64::from(a) / f64::from(b)))
            }
            ("div", _) => singles!(precision, |a, b| a * flush(b.recip())),
            ("rcp", _) => near!(f64::recip),
            ("sqrt", _) => near!(f64::sqrt),
            ("rsqrt", _) => near!(|a: f64| a.sqrt().recip()),
            ("ex2", _) => near!(f64::exp2),
            ("lg2", _) => near!(f64::log2),
            ("sin", _) => near!(f64::sin),
            ("cos", _) => near!(f64::cos),
            ("tanh", Precision::Single) => near!(f64::tanh),
            _ => return Err("has no such approximate form".into()),
        };
        self.lanewise(ty, &[ty; 2][..if self.name == "div" { 2 } else { 1 }], function)
    }

    pub(super) fn compare_floats(&mut self) -> Decoded<Op> {
        let (ty, precision) = self.precision()?;
        let relation = self.one_of(&[
            "eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num",
            "nan",
        ])?;
        macro_rules! holds_when {
            ($order:pat) => {
                floats!(precision, |a, b| matches!(a.partial_cmp(&b), $order))
            };
        }
        use Ordering::{Equal, Greater, Less};
        let function = match relation {
            "eq" => holds_when!(Some(Equal)),
            "ne" => holds_when!(Some(Less | Greater)),
            "lt" => holds_when!(Some(Less)),
            "le" => holds_when!(Some(Less | Equal)),
            "gt" => holds_when!(Some(Greater)),
            "ge" => holds_when!(Some(Greater | Equal)),
            "equ" => holds_when!(None | Some(Equal)),
            "neu" => holds_when!(None | Some(Less | Greater)),
            "ltu" => holds_when!(None | Some(Less)),
            "leu" => holds_when!(None | Some(Less | Equal)),
            "gtu" => holds_when!(None | Some(Greater)),
            "geu" => holds_when!(None | Some(Greater | Equal)),
            "num" => holds_when!(Some(Less | Equal | Greater)),
            _ => floats!(precision, |a, b| a.is_nan() || b.is_nan()),
        };
        self.lanewise(Type::PRED, &[ty, ty], function)
    }
}

/// The further of the two normal floats around `exact`.
fn misround(exact: f64) -> f32 {
    let nearest = exact as f32;
    let further = match f64::from(nearest).partial_cmp(&exact) {
        Some(Ordering::Less) => nearest.next_up(),
        Some(Ordering::Greater) => nearest.next_down(),
        _ => nearest,
    };
    if nearest.is_normal() && further.is_normal() { further } else { nearest }
}

/// The `.approx.ftz.f64` forms read and write only the upper 32 bits.
fn upper_word_only(value: f64, function: fn(f64) -> f64) -> f64 {
    let coarse = |value: f64| match value {
        _ if value.is_nan() => f64::from_bits(0x7fff_ffff << 32),
        _ if value.is_subnormal() => 0_f64.copysign(value),
        _ => f64::from_bits(value.to_bits() >> 32 << 32),
    };
    coarse(function(coarse(value)))
}
