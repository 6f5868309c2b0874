//! The shapes, types and placements at which the ops along rows are tested.

use tile_kernel::{Device, Error, Float};

use crate::harness::{Array, Guarded, Placement, Value};
use crate::reference::{gradient, refusal, uniform};

/// Empty, narrow, of many tiles, of three quarters of a tile, and odd.
pub const SHAPES: [[usize; 2]; 7] = [[0, 5], [3, 0], [1, 1], [37, 7], [300, 9], [5, 96], [3, 777]];
/// Of `f32`, a row that Hopper spreads over a cluster, and that other GPUs take in strips.
pub const LONG: [usize; 2] = [2, 33_001];
/// Of `f64`, a row that every device takes in strips.
pub const LONGEST: [usize; 2] = [1, 131_075];

/// A float that both the language and the harness know.
pub trait Real: Float<FloatAcc: Value> + Value {}

impl<T: Float<FloatAcc: Value> + Value> Real for T {}

/// One shape, and how its tensors lie in memory.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub shape: [usize; 2],
    pub placement: Placement,
}

impl Case {
    /// Each of [`SHAPES`], in a placement of its own.
    pub fn small() -> impl Iterator<Item = Case> {
        use Placement::*;
        let placements = [Dense, Sliced, Offset, Transposed, Dense, Pitched, Reversed];
        SHAPES.into_iter().zip(placements).map(|(shape, placement)| Case { shape, placement })
    }

    pub fn dense(shape: [usize; 2]) -> Case {
        Case { shape, placement: Placement::Dense }
    }

    /// Values from `-limit` to `limit`, which is a power of two.
    pub fn values<T: Float>(self, limit: f64, seed: u64) -> Array<2> {
        uniform::<T, 2>(self.shape, seed).map(|value| limit * value)
    }

    pub fn input<T: Value, const N: usize>(self, on: &Device, values: &Array<N>) -> Guarded<T, N> {
        Guarded::input(on, values, self.placement)
    }

    pub fn output<T: Value, const N: usize>(self, on: &Device, shape: [usize; N]) -> Guarded<T, N> {
        Guarded::output(on, shape, self.placement)
    }

    /// Allows one rounding to `T`, and the errors of `T::Acc` in terms as large as `scale`.
    #[track_caller]
    pub fn check<T: Real, const N: usize>(
        self,
        found: &Guarded<T, N>,
        expected: &Array<N>,
        scale: f64,
    ) {
        // The reference sums a long row in order, so it has errors of its own.
        let error = 16.0 * <T::Acc as Float>::EPSILON.to_f64() + 1e-13;
        found.assert_close(expected, error * scale, error + T::EPSILON.to_f64() / 2.0, self);
    }
}

/// Runs the generic function `$check` on each case and device, with each type that the case is for.
macro_rules! for_every_case {
    ($check:ident) => {{
        use $crate::cases::{Case, LONG, LONGEST};
        $crate::harness::on_each_device(|device| {
            Case::small().try_for_each(|case| $check::<f32>(device, case))?;
            $check::<tile_kernel::bf16>(device, Case::dense([9, 200]))?;
            $check::<f32>(device, Case::dense(LONG))?;
            $check::<f64>(device, Case::dense(LONGEST))
        })
    }};
}
pub(crate) use for_every_case;

/// The gradient of `loss` at `x`: by finite differences, or by `formula` where they would take long.
pub fn slope<const N: usize>(
    case: Case,
    x: &Array<N>,
    loss: impl Fn(&Array<N>) -> f64,
    formula: impl FnMut([usize; N]) -> f64,
) -> Array<N> {
    let is_small = case.shape[0] * case.shape[1] <= 300;
    if is_small { gradient(x, loss) } else { Array::from_fn(x.shape, formula) }
}

/// The sum along each row of `term`.
pub fn row_sums([height, width]: [usize; 2], term: impl Fn([usize; 2]) -> f64) -> Array<1> {
    Array::from_fn([height], |[i]| (0..width).map(|j| term([i, j])).sum())
}

/// Asserts that the call was refused, with a message that has these words.
#[track_caller]
pub fn assert_refused(outcome: Result<(), Error>, words: &str) {
    let message = refusal(outcome);
    assert!(message.contains(words), "{message}");
}
