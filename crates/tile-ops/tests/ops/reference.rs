//! What the ops' tests add to the harness: random operands, and gradients by finite differences.

use tile_kernel::Float;

use crate::harness::Array;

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
