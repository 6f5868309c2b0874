//! PTX's scalar types, and conversion between them with exactly one rounding.
//!
//! Every value travels as the low bits of a `u64`, with zeros above.

/// How a type's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    BFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub class: Class,
    pub bits: u32,
}

impl Type {
    pub const PRED: Type = Type { class: Class::Predicate, bits: 1 };
    pub const B16: Type = Type { class: Class::Bits, bits: 16 };
    pub const B32: Type = Type { class: Class::Bits, bits: 32 };
    pub const U32: Type = Type { class: Class::Unsigned, bits: 32 };
    pub const U64: Type = Type { class: Class::Unsigned, bits: 64 };
    pub const S32: Type = Type { class: Class::Signed, bits: 32 };
    pub const F16: Type = Type { class: Class::Float, bits: 16 };
    pub const BF16: Type = Type { class: Class::BFloat, bits: 16 };
    pub const F32: Type = Type { class: Class::Float, bits: 32 };
    pub const F64: Type = Type { class: Class::Float, bits: 64 };

    /// Reads a name such as `u32`.
    pub fn parse(name: &str) -> Option<Type> {
        let (class, bits) = match name.split_at_checked(1)? {
            ("p", "red") => return Some(Type::PRED),
            ("b", "f16") => return Some(Type::BF16),
            ("b", bits) => (Class::Bits, bits),
            ("u", bits) => (Class::Unsigned, bits),
            ("s", bits) => (Class::Signed, bits),
            ("f", bits) if bits != "8" => (Class::Float, bits),
            _ => return None,
        };
        let bits = bits.parse().ok().filter(|_| ["8", "16", "32", "64"].contains(&bits))?;
        Some(Type { class, bits })
    }

    pub fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BFloat)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.class, Class::Signed | Class::Unsigned)
    }

    /// The low bits of `value`, extended to 64 by the sign if this type has one.
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits;
        match self.class {
            Class::Signed => ((value << unused) as i64 >> unused) as u64,
            _ => value & self.mask(),
        }
    }

    /// The number that the bits of this integer type stand for.
    pub fn integer(self, value: u64) -> i128 {
        match self.class {
            Class::Signed => (self.extend(value) as i64).into(),
            _ => self.extend(value).into(),
        }
    }

    /// The least and greatest values of this integer type.
    pub fn limits(self) -> (i128, i128) {
        match self.class {
            Class::Signed => (-(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1),
            _ => (0, self.mask().into()),
        }
    }

    /// The number that the bits of this float type stand for, exactly.
    pub fn float(self, value: u64) -> f64 {
        match self {
            Type::F16 => half::f16::from_bits(value as u16).to_f64_const(),
            Type::BF16 => f32::from_bits((value as u32) << 16).into(),
            Type::F32 => f32::from_bits(value as u32).into(),
            _ => f64::from_bits(value),
        }
    }

    /// The NaN that arithmetic gives: every bit but the sign.
    pub fn canonical_nan(self) -> u64 {
        self.mask() >> 1
    }

    fn fraction_bits(self) -> u32 {
        match self {
            Type::F16 => 10,
            Type::BF16 => 7,
            Type::F32 => 23,
            _ => 52,
        }
    }

    fn infinity(self) -> u64 {
        self.canonical_nan() >> self.fraction_bits() << self.fraction_bits()
    }

    /// The bits of this float type for `value`.
    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let (bits, negative) = (value.abs().to_bits(), value.is_sign_negative());
        let fraction = bits & ((1 << 52) - 1);
        match (bits >> 52) as i32 {
            0x7ff if fraction != 0 => self.canonical_nan(),
            0x7ff => u64::from(negative) << (self.bits - 1) | self.infinity(),
            0 => self.round(negative, fraction, -1074, rounding),
            exponent => self.round(negative, fraction | 1 << 52, exponent - 1075, rounding),
        }
    }

    /// The bits of this float type for `±magnitude * 2^scale`.
    pub fn round(self, negative: bool, magnitude: u64, scale: i32, rounding: Rounding) -> u64 {
        let sign = u64::from(negative) << (self.bits - 1);
        let Some(top) = magnitude.checked_ilog2() else { return sign };
        let fraction_bits = self.fraction_bits();
        let bias = (self.infinity() >> fraction_bits) as i32 / 2;
        let exponent = (top as i32 + scale).max(1 - bias);
        // A fixed-point count of units in the last place, with 64 bits after the point. Anything
        // too small for it is under half a unit, and rounds as its lowest bit would.
        let shift = scale + 64 - (exponent - fraction_bits as i32);
        let units = if shift >= 0 { u128::from(magnitude) << shift } else { 1 };
        let (kept, rest) = ((units >> 64) as u64, units as u64);
        let outwards = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let (carry, largest) = match rounding {
            Rounding::Nearest => (rest > (1 << 63) - (kept & 1), self.infinity()),
            _ if outwards => (rest != 0, self.infinity()),
            _ => (false, self.infinity() - 1),
        };
        // The leading bit of `kept` adds one to the exponent field, as does a carry out of it.
        let field = ((exponent + bias - 1) as u64) << fraction_bits;
        sign | (field + kept + u64::from(carry)).min(largest)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// In the order of their discriminants.
    pub const ALL: [Rounding; 4] = [Self::Nearest, Self::Zero, Self::Down, Self::Up];

    /// Reads a modifier such as `rz` or `rzi`.
    pub fn parse(modifier: &str) -> Rounding {
        match &modifier[..2] {
            "rn" => Rounding::Nearest,
            "rz" => Rounding::Zero,
            "rm" => Rounding::Down,
            _ => Rounding::Up,
        }
    }
}

/// The 8-bit floats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fp8 {
    E4m3,
    E5m2,
}

impl Fp8 {
    pub fn value(self, bits: u8) -> f32 {
        let half = |bits| half::f16::from_bits(bits).to_f32_const();
        let bits = u16::from(bits);
        match self {
            Fp8::E4m3 if bits & 0x7f == 0x7f => f32::NAN,
            // The same fields in an f16 have a bias that is larger by 8.
            Fp8::E4m3 => half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256.0,
            Fp8::E5m2 => half(bits << 8),
        }
    }

    /// Rounds to the nearest finite value.
    pub fn saturate(self, value: f32) -> u16 {
        let (fraction_bits, least_exponent, largest) =
            if self == Fp8::E4m3 { (3, -6, 448.0) } else { (2, -14, 57344.0) };
        if value.is_nan() {
            return 0x7f;
        }
        let magnitude = value.abs().min(largest);
        let exponent = ((magnitude.to_bits() >> 23) as i32 - 127).max(least_exponent);
        let units = (magnitude * 2_f32.powi(fraction_bits - exponent)).round_ties_even() as u16;
        let field = ((exponent - least_exponent) as u16) << fraction_bits;
        u16::from(value.is_sign_negative()) << 7 | (field + units)
    }
}

/// Replaces a subnormal by the zero of its sign, as `.ftz` does.
pub(crate) fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0_f32.copysign(value) } else { value }
}

/// The meaning of one `cvt`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conversion {
    pub from: Type,
    pub to: Type,
    pub rounding: Rounding,
    /// Whether a float is first rounded to a whole number.
    pub whole: bool,
    pub flush: bool,
    pub saturate: bool,
}

impl Conversion {
    /// A conversion with no modifier but its rounding.
    pub fn plain(from: Type, to: Type, rounding: Rounding) -> Self {
        Conversion { from, to, rounding, whole: false, flush: false, saturate: false }
    }

    /// The results, extended to 64 bits.
    pub fn apply<const N: usize>(&self, values: &[u64; N]) -> [u64; N] {
        let results = match (self.from.is_float(), self.to.is_float()) {
            (false, false) if self.saturate => values.map(|v| self.clamp(self.from.integer(v))),
            (false, false) => values.map(|v| self.from.extend(v)),
            (false, true) => values.map(|v| self.integer_to_float(self.from.integer(v))),
            (true, false) => values.map(|v| self.float_to_integer(self.source_float(v))),
            (true, true) => values.map(|v| self.float_to_float(self.source_float(v))),
        };
        results.map(|result| self.to.extend(result))
    }

    fn clamp(&self, value: i128) -> u64 {
        let (least, greatest) = self.to.limits();
        value.clamp(least, greatest) as u64
    }

    fn flushed(&self, ty: Type, value: u64) -> u64 {
        if self.flush && ty == Type::F32 {
            return flush(f32::from_bits(value as u32)).to_bits().into();
        }
        value
    }

    fn source_float(&self, value: u64) -> f64 {
        let value = self.from.float(self.flushed(self.from, value));
        match self.rounding {
            _ if !self.whole => value,
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }

    fn integer_to_float(&self, value: i128) -> u64 {
        let value = if self.saturate { value.clamp(0, 1) } else { value };
        self.to.round(value < 0, value.unsigned_abs() as u64, 0, self.rounding)
    }

    fn float_to_integer(&self, value: f64) -> u64 {
        match value.is_nan() {
            true if self.from.bits == 64 || self.to.bits == 64 => 1 << (self.to.bits - 1),
            true => 0,
            false => self.clamp(value as i128),
        }
    }

    fn float_to_float(&self, value: f64) -> u64 {
        let value = if self.saturate { unit_interval(value) } else { value };
        self.flushed(self.to, self.to.encode(value, self.rounding))
    }
}

/// Clamps to `[0, 1]`, taking NaN to zero.
fn unit_interval(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// The value of up to 8 bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |upper, &byte| upper << 8 | u64::from(byte))
}
