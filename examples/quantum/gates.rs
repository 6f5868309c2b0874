//! Gates on pairs of qubits, each a contraction of a matrix with two axes of the state.

use tile_kernel::Error;
use tile_kernel::prelude::*;

pub type Amplitude = Complex<f32>;

/// The groups of four amplitudes that one block mixes.
const GROUPS: usize = 512;

/// Multiplies the first two axes of `state`, taken as one of extent 4, by `gate`.
#[tile_kernel]
fn contract(
    gate: &Tensor<Complex<f32>, 2>,
    state: &mut Tensor<Complex<f32>, 5>,
    #[constant] tile: [usize; 3],
) {
    let (index, [a, b, c]) = ([block_id(0), block_id(1), block_id(2)], tile);
    let before = state.load([0, 0, index[0], index[1], index[2]], [2, 2, a, b, c]);
    let zero = Complex::new(0.0, 0.0);
    let after = mma(gate.load([0, 0], [4, 4]), before.reshape([4, a * b * c]), zero);
    state.store([0, 0, index[0], index[1], index[2]], after.reshape([2, 2, a, b, c]));
}

/// Applies `gates[k]` to the qubits `pairs[k]`, for each `k` in turn. Qubit 0 is the highest bit of
/// an index, both of the state and of a gate.
pub fn run(
    gates: &Tensor<Amplitude, 3>,
    pairs: impl IntoIterator<Item = [usize; 2]>,
    state: &mut Tensor<Amplitude, 1>,
) -> Result<(), Error> {
    for (k, [first, second]) in pairs.into_iter().enumerate() {
        let (high, low) = (first.min(second), first.max(second));
        let others = [1 << high, 1 << (low - high - 1), state.len() >> (low + 1)];
        let axes = state.view_mut().reshape([others[0], 2, others[1], 2, others[2]])?;
        let mut axes =
            axes.permute(if first < second { [1, 3, 0, 2, 4] } else { [3, 1, 0, 2, 4] })?;

        let c = others[2].min(GROUPS);
        let b = others[1].min(GROUPS / c);
        let tile = [others[0].min(GROUPS / (b * c)), b, c];
        let grid = [0, 1, 2].map(|axis| others[axis] / tile[axis]);
        let gate = gates.slice([k..k + 1, 0..4, 0..4])?.reshape([4, 4])?;
        launch!(contract(&gate, &mut axes, tile), grid)?;
    }
    Ok(())
}
