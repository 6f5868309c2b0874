//! Bounds and a divisor of an integer, and how each op changes them.

use crate::{BinaryOp, CompareOp, Dtype, OpKind, UnaryOp};

/// The claim that an integer lies in `min..=max` and is a multiple of `divisor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntFacts {
    min: i128,
    max: i128,
    /// Zero if the integer is zero, as `gcd` would have it.
    divisor: u64,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl IntFacts {
    /// An integer that is `value`.
    pub fn exactly(value: i128) -> IntFacts {
        IntFacts {
            min: value,
            max: value,
            divisor: u64::try_from(value.unsigned_abs()).unwrap_or(1),
        }
    }

    /// An integer in `min..=max`.
    pub fn between(min: i128, max: i128) -> IntFacts {
        if min >= max { IntFacts::exactly(min) } else { IntFacts { min, max, divisor: 1 } }
    }

    /// Any value of `dtype`.
    pub fn of_type(dtype: Dtype) -> IntFacts {
        let (min, max) = dtype.int_range();
        IntFacts::between(min, max)
    }

    /// The counter of a loop from `start` up to, and not including, `end`.
    pub fn counter(start: IntFacts, end: IntFacts) -> IntFacts {
        IntFacts::between(start.min, end.max - 1)
    }

    /// These bounds, for an integer that is a multiple of `divisor`.
    pub fn multiple_of(self, divisor: u64) -> IntFacts {
        match divisor {
            _ if self.min == self.max => self,
            0 => IntFacts::exactly(0),
            _ => IntFacts { divisor, ..self },
        }
    }

    /// The least it can be.
    pub fn min(self) -> i128 {
        self.min
    }

    /// The greatest it can be.
    pub fn max(self) -> i128 {
        self.max
    }

    /// The greatest number known to divide it; 0 if it is zero.
    pub fn divisor(self) -> u64 {
        self.divisor
    }

    /// Its value, if only one is possible.
    pub fn value(self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    /// Whether `divisor` is known to divide it.
    pub fn is_multiple_of(self, divisor: u64) -> bool {
        self.divisor.is_multiple_of(divisor)
    }

    /// How many of its low bits are known to be zero.
    pub fn trailing_zeros(self) -> u32 {
        self.divisor.trailing_zeros()
    }

    /// Whether `dtype` holds every value that it can have.
    pub fn fits(self, dtype: Dtype) -> bool {
        let (min, max) = dtype.int_range();
        min <= self.min && self.max <= max
    }

    /// What holds for an integer that is this one or `other`.
    pub fn union(self, other: IntFacts) -> IntFacts {
        self.joined(other, self.min.min(other.min), self.max.max(other.max))
    }

    /// What holds for the `result` of an elementwise op whose first operand is of type `from`.
    pub fn elementwise(
        kind: OpKind,
        from: Dtype,
        result: Dtype,
        operand: impl Fn(usize) -> IntFacts,
    ) -> IntFacts {
        let unwrapped = match kind {
            _ if from.is_float() || result.is_float() => None,
            OpKind::Binary(op) => operand(0).unwrapped(op, from, operand(1)),
            OpKind::Compare(op) => {
                operand(0).compare(op, operand(1)).map(|holds| IntFacts::exactly(holds.into()))
            }
            OpKind::Unary(UnaryOp::Neg) => {
                IntFacts::exactly(0).unwrapped(BinaryOp::Sub, from, operand(0))
            }
            OpKind::Select => Some(operand(1).union(operand(2))),
            OpKind::Cast(_) | OpKind::Bitcast(_) if result != Dtype::Bool => Some(operand(0)),
            _ => None,
        };
        match unwrapped {
            Some(facts) if facts.fits(result) => facts,
            // Wrapping keeps the low bits, and so the powers of two that divide.
            Some(facts) => IntFacts::of_type(result)
                .multiple_of(1 << facts.trailing_zeros().min(result.bits() - 1)),
            None => IntFacts::of_type(result),
        }
    }

    /// What holds for `self op other` on `dtype`, before it wraps to that type.
    pub fn unwrapped(self, op: BinaryOp, dtype: Dtype, other: IntFacts) -> Option<IntFacts> {
        let (x, y) = (self, other);
        let natural = x.min >= 0 && y.min >= 0;
        let power =
            || y.value().map(|count| IntFacts::exactly(1 << count.rem_euclid(dtype.bits().into())));
        Some(match op {
            BinaryOp::Add => x.joined(y, x.min + y.min, x.max + y.max),
            BinaryOp::Sub => x.joined(y, x.min - y.max, x.max - y.min),
            BinaryOp::SaturatingSub => x.joined(y, (x.min - y.max).max(0), (x.max - y.min).max(0)),
            BinaryOp::Min => x.joined(y, x.min.min(y.min), x.max.min(y.max)),
            BinaryOp::Max => x.joined(y, x.min.max(y.min), x.max.max(y.max)),
            BinaryOp::Mul => x.times(y),
            BinaryOp::Shl => x.times(power()?),
            BinaryOp::Shr if natural => x.unwrapped(BinaryOp::Div, dtype, power()?)?,
            BinaryOp::Div if natural => {
                let least = if y.min > 0 { x.min / y.max } else { 0 };
                let exact = y.value().is_some() && y.min > 0 && x.is_multiple_of(y.divisor);
                IntFacts::between(least, x.max / y.min.max(1)).multiple_of(if exact {
                    x.divisor / y.divisor
                } else {
                    1
                })
            }
            BinaryOp::Rem if y.value().is_some() && x.is_multiple_of(y.divisor) => {
                IntFacts::exactly(0)
            }
            BinaryOp::Rem if natural => {
                x.joined(y, 0, if y.min > 0 { x.max.min(y.max - 1) } else { x.max })
            }
            BinaryOp::And if x.min >= 0 || y.min >= 0 => {
                let max = [x, y].iter().filter(|side| side.min >= 0).map(|side| side.max).min()?;
                let zeros = x.trailing_zeros().max(y.trailing_zeros()).min(63);
                IntFacts::between(0, max >> zeros << zeros).multiple_of(1 << zeros)
            }
            BinaryOp::Or | BinaryOp::Xor if natural => {
                let all_ones = (x.max.max(y.max) as u128 + 1).next_power_of_two() as i128 - 1;
                let zeros = x.trailing_zeros().min(y.trailing_zeros()).min(63);
                IntFacts::between(0, all_ones.min(x.max + y.max)).multiple_of(1 << zeros)
            }
            _ => return None,
        })
    }

    /// Whether `self op other` holds, if that is known.
    pub fn compare(self, op: CompareOp, other: IntFacts) -> Option<bool> {
        let decided = |always: bool, never: bool| (always || never).then_some(always);
        match op {
            CompareOp::Lt => decided(self.max < other.min, self.min >= other.max),
            CompareOp::Gt => other.compare(CompareOp::Lt, self),
            CompareOp::Le => other.compare(CompareOp::Lt, self).map(|holds| !holds),
            CompareOp::Ge => self.compare(CompareOp::Lt, other).map(|holds| !holds),
            CompareOp::Eq => decided(
                self.value().is_some() && self.value() == other.value(),
                self.max < other.min || other.max < self.min,
            ),
            CompareOp::Ne => self.compare(CompareOp::Eq, other).map(|holds| !holds),
        }
    }

    /// An integer in `min..=max` that every common divisor of the two divides.
    fn joined(self, other: IntFacts, min: i128, max: i128) -> IntFacts {
        IntFacts::between(min, max).multiple_of(gcd(self.divisor, other.divisor))
    }

    fn times(self, other: IntFacts) -> IntFacts {
        let products =
            [self.min, self.max].map(|x| [other.min, other.max].map(|y| x.saturating_mul(y)));
        let (min, max) = products
            .as_flattened()
            .iter()
            .fold((i128::MAX, i128::MIN), |(min, max), &x| (min.min(x), max.max(x)));
        let power_of_two = || 1 << (self.trailing_zeros() + other.trailing_zeros()).min(63);
        // Not `between`: bounds that saturate may be equal without being the value.
        IntFacts {
            min,
            max,
            divisor: self.divisor.checked_mul(other.divisor).unwrap_or_else(power_of_two),
        }
    }
}
