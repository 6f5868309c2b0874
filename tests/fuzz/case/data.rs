//! The numbers that tensors start with.

use fastrand::Rng;
use tile_ir::{Dtype, Scalar};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Data {
    /// Whole numbers from -3 to 3, or from 0 if the type has no sign.
    #[default]
    Small,
    /// Up to 100 from zero, with fractions.
    Ordinary,
    /// Any bits, and often the ends of the type's range, zeros, infinities and NaN.
    Wild,
}

impl Data {
    pub const ALL: [Data; 3] = [Data::Small, Data::Ordinary, Data::Wild];

    pub fn element(self, dtype: Dtype, rng: &mut Rng) -> Scalar {
        let (least, greatest) = dtype.int_range();
        match self {
            _ if dtype == Dtype::Bool => Scalar::from_bool(rng.bool()),
            Data::Small => {
                let least = if dtype.is_float() || least < 0 { -3 } else { 0 };
                Scalar::from_f64(dtype, rng.i8(least..=3).into())
            }
            Data::Ordinary if dtype.is_float() => {
                Scalar::from_f64(dtype, 200.0 * rng.f64() - 100.0)
            }
            Data::Ordinary => Scalar::from_int(dtype, rng.i8(least.max(-100) as i8..=100).into()),
            Data::Wild => match rng.u8(..4) {
                0 => Data::Small.element(dtype, rng),
                1 if dtype.is_float() => {
                    let edges = [-0.0, 0.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
                    Scalar::from_f64(dtype, edges[rng.usize(..edges.len())])
                }
                1 => {
                    let edges = [least, greatest, -1, greatest / 2 + 1, 1 << 31, (1 << 32) - 1];
                    Scalar::from_int(dtype, edges[rng.usize(..edges.len())])
                }
                _ => Scalar::from_bits(dtype, rng.u64(..)),
            },
        }
    }
}
