//! What the ops' tests add to the harness: random operands, and gradients by finite differences.

use std::f64::consts::PI;
use std::mem::replace;

use tile_kernel::{Error, Float};
use tile_ops::Activation;

use crate::harness::{Array, Outcome};

/// Values spread evenly over `-1.0..1.0`, each of which a `T` holds exactly.
pub fn uniform<T: Float, const N: usize>(shape: [usize; N], seed: u64) -> Array<N> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_fn(shape, |_| T::from_f64(2.0 * rng.f64() - 1.0).to_f64())
}

/// The sum of the products of like elements. With an output and its gradient, this is the loss.
pub fn dot<const N: usize>(a: &Array<N>, b: &Array<N>) -> f64 {
    assert_eq!(a.shape, b.shape);
    a.data.iter().zip(&b.data).map(|(a, b)| a * b).sum()
}

/// The gradient of `loss` at `x`, by central differences. It calls `loss` twice for each element.
pub fn gradient<const N: usize>(x: &Array<N>, loss: impl Fn(&Array<N>) -> f64) -> Array<N> {
    const STEP: f64 = 1e-5;
    let mut moved = x.clone();
    let slope = |at: usize| {
        let [above, below] = [STEP, -STEP].map(|step| {
            moved.data[at] = x.data[at] + step;
            loss(&moved)
        });
        moved.data[at] = x.data[at];
        (above - below) / (2.0 * STEP)
    };
    Array::new(x.shape, (0..x.data.len()).map(slope).collect::<Vec<_>>())
}

/// `activation` of `x`, from its definition.
pub fn activated(x: f64, activation: Activation) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.max(0.0),
        Activation::Gelu => x * normal_below(x),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
    }
}

/// The normal distribution's integral up to `x`, by a series whose terms have one sign.
fn normal_below(x: f64) -> f64 {
    let x = x.clamp(-9.0, 9.0);
    let terms =
        (1..200).scan(x, |term, n| Some(replace(term, *term * x * x / f64::from(2 * n + 1))));
    0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / (2.0 * PI).sqrt()
}

/// The message of an op that refused its operands.
#[track_caller]
pub fn refusal(outcome: Outcome) -> String {
    match outcome {
        Err(error @ Error::Operands { .. }) => error.to_string(),
        other => panic!("the operands were not refused: {other:?}"),
    }
}
