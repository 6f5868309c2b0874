//! Whether two trials computed the same, but for rounding.
//!
//! Integers must be equal. Floats must share half the digits of the narrowest type that the kernel
//! rounds to. A small value is judged against a typical one, since it may be what is left of a
//! sum that cancelled.

use tile_ir::{Dtype, Kernel, OpKind, ParamKind, Precision, Scalar};

use crate::{ElementType, Field};

/// About how many elements the typical value is taken from.
const SAMPLE: usize = 4096;

/// What a trial left in one output.
pub(super) struct Contents {
    /// Which argument it is.
    pub position: usize,
    pub element: &'static ElementType,
    pub extents: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The first element that differs.
pub(super) struct Difference {
    pub field: Field,
    pub index: Vec<usize>,
    pub values: [Scalar; 2],
}

/// The relative difference that rounding explains in this kernel's results.
pub(super) fn tolerance_of(kernel: &Kernel) -> f64 {
    let is_output = |kind| matches!(kind, ParamKind::Tensor { writable: true, .. });
    let outputs = kernel.params().filter(|(_, param)| is_output(param.kind));
    let stored = outputs.map(|(_, param)| fraction_bits(param.dtype));
    let mut fewest = stored.fold(fraction_bits(Dtype::F64), u32::min);
    kernel.walk(Kernel::BODY, &mut |op| {
        let rounded_to = match op.kind {
            OpKind::Mma(Precision::Tf32) => Dtype::F16,
            OpKind::Mma(_) | OpKind::Cast(_) => kernel.dtype(op.result()),
            kind if kind.is_arithmetic() => kernel.dtype(op.results[0]),
            _ => return,
        };
        fewest = fewest.min(fraction_bits(rounded_to));
    });
    (-f64::from(fewest) / 2.0).exp2()
}

fn fraction_bits(dtype: Dtype) -> u32 {
    match dtype {
        Dtype::E5M2 => 2,
        Dtype::E4M3 => 3,
        Dtype::BF16 => 7,
        Dtype::F16 => 10,
        Dtype::F32 => 23,
        _ => 52,
    }
}

impl Contents {
    /// Outputs of different shapes, such as workspaces sized by a constant, are not compared.
    pub fn difference(&self, other: &Contents, tolerance: f64) -> Option<Difference> {
        if self.extents != other.extents
            || self.element != other.element
            || self.bytes == other.bytes
        {
            return None;
        }
        self.element.fields().into_iter().find_map(|field| {
            let typical = self.typical(field);
            let pairs = (0..self.len()).map(|at| (at, [self.get(at, field), other.get(at, field)]));
            let mut differing = pairs.filter(|&(_, [a, b])| !agree(a, b, typical, tolerance));
            differing.next().map(|(at, values)| Difference {
                field,
                index: self.index_of(at),
                values,
            })
        })
    }

    fn len(&self) -> usize {
        self.bytes.len() / self.element.size()
    }

    fn get(&self, at: usize, Field { dtype, offset }: Field) -> Scalar {
        let (mut bits, size) = ([0; 8], dtype.size());
        bits[..size].copy_from_slice(&self.bytes[at * self.element.size() + offset..][..size]);
        Scalar::from_bits(dtype, u64::from_le_bytes(bits))
    }

    /// The median magnitude, which a few huge values cannot raise. Zeros and infinities do not count.
    fn typical(&self, field: Field) -> f64 {
        // An odd step does not keep to a few columns.
        let sample = (0..self.len()).step_by((self.len() / SAMPLE) | 1);
        let magnitudes = sample.map(|at| self.get(at, field).to_f64().abs());
        let mut magnitudes: Vec<f64> = magnitudes.filter(|value| value.is_normal()).collect();
        magnitudes.sort_by(f64::total_cmp);
        magnitudes.get(magnitudes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
    }

    fn index_of(&self, mut at: usize) -> Vec<usize> {
        let mut index = self.extents.clone();
        for place in index.iter_mut().rev() {
            (*place, at) = (at % *place, at / *place);
        }
        index
    }
}

fn agree(a: Scalar, b: Scalar, typical: f64, tolerance: f64) -> bool {
    if a == b || !a.dtype().is_float() {
        return a == b;
    }
    let (a, b) = (a.to_f64(), b.to_f64());
    let allowed = tolerance * a.abs().max(b.abs()).max(typical);
    a.is_nan() && b.is_nan() || a.is_finite() && b.is_finite() && (a - b).abs() <= allowed
}
