//! Random inputs, and the comparison that a result must pass before it is timed.

use anyhow::{Result, bail};
use rayon::prelude::*;
use serde::Serialize;
use tile_kernel::Float;

/// Values spread evenly over -1 to 1. Zeros would hide wrong indices, and run faster on a GPU.
pub fn random<T: Float>(len: usize, seed: u64) -> Vec<T> {
    const CHUNK: usize = 1 << 16;
    let mut values = vec![T::ZERO; len];
    values.par_chunks_mut(CHUNK).enumerate().for_each(|(at, chunk)| {
        let mut rng = fastrand::Rng::with_seed(seed << 32 | at as u64);
        chunk.fill_with(|| T::from_f64(rng.f64() * 2.0 - 1.0));
    });
    values
}

/// A value is right within `absolute + relative * |expected|`.
#[derive(Clone, Copy, Serialize)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    pub const EXACT: Tolerance = Tolerance { absolute: 0.0, relative: 0.0 };
}

/// The right value of every `step`th element of an output.
pub struct Expected {
    step: usize,
    values: Vec<f64>,
}

impl Expected {
    pub fn all(len: usize, value: impl Fn(usize) -> f64 + Send + Sync) -> Expected {
        Expected::every(1, len, value)
    }

    pub fn every(step: usize, len: usize, value: impl Fn(usize) -> f64 + Send + Sync) -> Expected {
        Expected { step, values: (0..len).into_par_iter().step_by(step).map(value).collect() }
    }

    /// Outputs start as NaN, so an element that was not written fails even between the steps.
    pub fn check<T: Float>(&self, got: &[T], tolerance: Tolerance) -> Result<()> {
        if let Some(at) = got.par_iter().position_first(|value| value.to_f64().is_nan()) {
            bail!("element {at} is NaN, or was not written");
        }
        let is_wrong = |&(index, &expected): &(usize, &f64)| {
            let error = (got[index * self.step].to_f64() - expected).abs();
            error.is_nan() || error > tolerance.absolute + tolerance.relative * expected.abs()
        };
        if let Some((index, expected)) = self.values.par_iter().enumerate().find_first(is_wrong) {
            let at = index * self.step;
            bail!("element {at} is {:?}, but should be {expected}", got[at]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_and_unwritten_elements_are_found() {
        let expected = Expected::every(2, 3, |at| at as f64);
        let check = |got: [f32; 3]| {
            let tolerance = Tolerance { absolute: 0.01, relative: 0.1 };
            expected.check(&got, tolerance).map_err(|error| error.to_string())
        };
        assert_eq!(check([0.005, 7.0, 2.2]), Ok(()));
        assert_eq!(check([0.0, 1.0, 2.25]), Err("element 2 is 2.25, but should be 2".into()));
        assert_eq!(check([0.0, f32::NAN, 2.0]), Err("element 1 is NaN, or was not written".into()));
    }
}
