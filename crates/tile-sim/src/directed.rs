//! Arithmetic that rounds towards zero or an infinity, which the host cannot do.
//!
//! Each result is worked out in integers to more bits than any float has. Its lowest bit is set if
//! anything was lost below that, so one rounding of it is the rounding of the true result.

use crate::number::{Rounding, Type};

/// `±magnitude * 2^scale`.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    magnitude: u128,
    scale: i32,
}

impl Exact {
    /// `value` is finite.
    fn new(value: f64) -> Self {
        let (field, fraction) = (value.abs().to_bits() >> 52, value.to_bits() & ((1 << 52) - 1));
        let magnitude = (fraction | u64::from(field != 0) << 52).into();
        Exact { negative: value.is_sign_negative(), magnitude, scale: field.max(1) as i32 - 1075 }
    }

    fn at_scale(self, scale: i32) -> Self {
        let shift = scale.abs_diff(self.scale);
        let kept = self.magnitude.unbounded_shr(shift);
        let magnitude = match scale < self.scale {
            true => self.magnitude.unbounded_shl(shift),
            false => kept | u128::from(kept.unbounded_shl(shift) != self.magnitude),
        };
        Exact { magnitude, scale, ..self }
    }

    /// The scale at which the leading one is bit `top`.
    fn scale_for(self, top: i32) -> Option<i32> {
        Some(self.scale + self.magnitude.checked_ilog2()? as i32 - top)
    }

    fn normalised(self, top: i32) -> Self {
        self.at_scale(self.scale_for(top).unwrap_or(0))
    }

    fn round(self, ty: Type, rounding: Rounding) -> u64 {
        let Exact { negative, magnitude, scale } = self.normalised(62);
        ty.round(negative, magnitude as u64, scale, rounding)
    }
}

pub(crate) fn multiply_add(ty: Type, rounding: Rounding, operands: [f64; 3]) -> u64 {
    if !operands.iter().all(|operand| operand.is_finite()) {
        return ty.encode(operands[0].mul_add(operands[1], operands[2]), rounding);
    }
    let [a, b, c] = operands.map(Exact::new);
    let (negative, magnitude) = (a.negative != b.negative, a.magnitude * b.magnitude);
    let product = Exact { negative, magnitude, scale: a.scale + b.scale };
    let scale = product.scale_for(125).max(c.scale_for(125)).unwrap_or(0);
    let signed = |term: Exact| {
        let magnitude = term.at_scale(scale).magnitude as i128;
        if term.negative { -magnitude } else { magnitude }
    };
    let sum = signed(product) + signed(c);
    let negative = match sum {
        0 if product.negative == c.negative => c.negative,
        0 => rounding == Rounding::Down,
        _ => sum < 0,
    };
    Exact { negative, magnitude: sum.unsigned_abs(), scale }.round(ty, rounding)
}

pub(crate) fn multiply(ty: Type, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    multiply_add(ty, rounding, [a, b, 0_f64.copysign(a * b)])
}

pub(crate) fn divide(ty: Type, rounding: Rounding, [a, b]: [f64; 2]) -> u64 {
    if !a.is_finite() || !b.is_finite() || b == 0.0 {
        return ty.encode(a / b, rounding);
    }
    let (a, b) = (Exact::new(a).normalised(126), Exact::new(b).normalised(52));
    let magnitude = (a.magnitude / b.magnitude) | u128::from(a.magnitude % b.magnitude != 0);
    let negative = a.negative != b.negative;
    Exact { negative, magnitude, scale: a.scale - b.scale }.round(ty, rounding)
}

pub(crate) fn square_root(ty: Type, rounding: Rounding, value: f64) -> u64 {
    if !value.is_finite() || value <= 0.0 {
        return ty.encode(value.sqrt(), rounding);
    }
    let value = Exact::new(value).normalised(124);
    let value = value.at_scale(value.scale & !1);
    let root = value.magnitude.isqrt();
    let magnitude = root | u128::from(root * root != value.magnitude);
    Exact { negative: false, magnitude, scale: value.scale / 2 }.round(ty, rounding)
}
