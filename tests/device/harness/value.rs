//! Plain Rust's conversions between the element types, through a form that holds any of them.

use std::sync::LazyLock;

use tile_kernel::{Primitive, bf16, e4m3, e5m2, f16};

/// The value of an element, with nothing lost.
#[derive(Clone, Copy, Debug)]
pub enum Exact {
    Int(i128),
    Float(f64),
}

/// Equal numbers, with one sign if they are zeros, or both NaN.
impl PartialEq for Exact {
    fn eq(&self, other: &Exact) -> bool {
        match (*self, *other) {
            (Exact::Int(a), Exact::Int(b)) => a == b,
            (Exact::Float(a), Exact::Float(b)) => {
                a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
            }
            _ => false,
        }
    }
}

/// An element type, as the host knows it without the compiler's help.
pub trait Value: Primitive {
    fn exact(self) -> Exact;

    /// Converts as `as` does, rounding once.
    fn nearest(value: Exact) -> Self;

    fn of(value: f64) -> Self {
        Self::nearest(Exact::Float(value))
    }

    fn as_f64(self) -> f64 {
        f64::nearest(self.exact())
    }

    fn is_float() -> bool {
        matches!(Self::default().exact(), Exact::Float(_))
    }
}

macro_rules! native {
    ($kind:ident $($ty:ident)*) => {$(
        impl Value for $ty {
            fn exact(self) -> Exact {
                Exact::$kind(self as _)
            }

            fn nearest(value: Exact) -> $ty {
                match value {
                    Exact::Int(int) => int as $ty,
                    Exact::Float(float) => float as $ty,
                }
            }
        }
    )*};
}

native!(Int i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
native!(Float f32 f64);

macro_rules! narrow {
    ($($ty:ident)*) => {$(
        impl Value for $ty {
            fn exact(self) -> Exact {
                Exact::Float(self.to_f64())
            }

            fn nearest(value: Exact) -> $ty {
                $ty::from_f32(rounded_to_odd(value))
            }
        }
    )*};
}

narrow!(f16 bf16);

impl Value for bool {
    fn exact(self) -> Exact {
        Exact::Int(self.into())
    }

    fn nearest(value: Exact) -> bool {
        f64::nearest(value) != 0.0
    }
}

/// `value` itself, or else its odd neighbour in `f32`. Rounding that again is rounding once.
fn rounded_to_odd(value: Exact) -> f32 {
    let near = f32::nearest(value);
    let side = match value {
        Exact::Int(int) => int.partial_cmp(&(near as i128)),
        Exact::Float(float) => float.partial_cmp(&near.into()),
    };
    match side.filter(|_| near.to_bits().is_multiple_of(2)) {
        Some(std::cmp::Ordering::Less) => near.next_down(),
        Some(std::cmp::Ordering::Greater) => near.next_up(),
        _ => near,
    }
}

/// The 8-bit floats, from their formats' definitions and by a search of all their values.
macro_rules! fp8 {
    ($($ty:ident: $fraction_bits:literal, bias $bias:literal, greatest $greatest:literal;)*) => {$(
        impl Value for $ty {
            fn exact(self) -> Exact {
                let bits = i32::from(self.to_bits() & 0x7f);
                let (exponent, fraction) = (bits >> $fraction_bits, bits % (1 << $fraction_bits));
                let fraction = f64::from(fraction) / f64::from(1 << $fraction_bits);
                let magnitude = match exponent {
                    _ if bits > $greatest && fraction == 0.0 => f64::INFINITY,
                    _ if bits > $greatest => f64::NAN,
                    0 => fraction * 2_f64.powi(1 - $bias),
                    _ => (1.0 + fraction) * 2_f64.powi(exponent - $bias),
                };
                Exact::Float(if self.to_bits() < 0x80 { magnitude } else { -magnitude })
            }

            fn nearest(value: Exact) -> $ty {
                static STEPS: LazyLock<Vec<f64>> =
                    LazyLock::new(|| (0..=$greatest).map(|bits| $ty::from_bits(bits).as_f64()).collect());
                $ty::from_bits(nearest_step(&STEPS, f64::nearest(value)))
            }
        }
    )*};
}

fp8! {
    e4m3: 3, bias 7, greatest 0x7e;
    e5m2: 2, bias 15, greatest 0x7b;
}

/// The place among the rising `steps` that is nearest to `value`, with its sign above; or NaN's bits.
fn nearest_step(steps: &[f64], value: f64) -> u8 {
    let above = steps.partition_point(|&step| step < value.abs()).clamp(1, steps.len() - 1);
    let place = match (2.0 * value.abs()).partial_cmp(&(steps[above - 1] + steps[above])) {
        Some(std::cmp::Ordering::Less) => above - 1,
        Some(std::cmp::Ordering::Equal) => above & !1,
        Some(std::cmp::Ordering::Greater) => above,
        None => 0x7f,
    };
    place as u8 | u8::from(value.is_sign_negative()) << 7
}
