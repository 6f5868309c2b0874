//! Circuits, as the host writes them down.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use tile_kernel::Error;
use tile_kernel::prelude::*;

use super::gates::Amplitude;

type Matrix = [[Complex<f64>; 4]; 4];

/// Gates, and the qubits that each acts on.
#[derive(Default)]
pub struct Circuit {
    pub pairs: Vec<[usize; 2]>,
    matrices: Vec<Matrix>,
}

impl Circuit {
    /// In each layer the qubits pair up anew, and each pair gets a gate of its own.
    pub fn random(qubits: usize, layers: usize) -> Circuit {
        let (mut circuit, mut rng) = (Circuit::default(), fastrand::Rng::with_seed(1));
        let mut order: Vec<usize> = (0..qubits).collect();
        for _ in 0..layers {
            rng.shuffle(&mut order);
            for &pair in order.as_chunks().0 {
                circuit.push(pair, random_unitary(&mut rng));
            }
        }
        circuit
    }

    /// The quantum Fourier transform, which sums `x[j] exp(2 pi i j k / n) / sqrt(n)` for each `k`.
    pub fn fourier(qubits: usize) -> Circuit {
        let mut circuit = Circuit::default();
        for target in 0..qubits {
            circuit.push([target, (target + 1) % qubits], matrix(hadamard_on_first));
            for control in target + 1..qubits {
                let turn = Complex::cis(PI / f64::from(1 << (control - target)));
                let phase = |i| if i == 3 { turn } else { Complex::ONE };
                circuit.push([control, target], matrix(|i, j| phase(i) * f64::from(i == j)));
            }
        }
        for qubit in 0..qubits / 2 {
            let swap = |i: usize, j| f64::from([0, 2, 1, 3][i] == j).into();
            circuit.push([qubit, qubits - 1 - qubit], matrix(swap));
        }
        circuit
    }

    fn push(&mut self, pair: [usize; 2], matrix: Matrix) {
        self.pairs.push(pair);
        self.matrices.push(matrix);
    }

    pub fn gates(&self, device: &Device) -> Result<Tensor<Amplitude, 3>, Error> {
        let entries = self.matrices.as_flattened().as_flattened().iter();
        let entries: Vec<_> = entries.map(|z| Complex::new(z.re as f32, z.im as f32)).collect();
        Tensor::from_slice(device, &entries, [self.matrices.len(), 4, 4])
    }
}

fn matrix(entry: impl Fn(usize, usize) -> Complex<f64>) -> Matrix {
    [0, 1, 2, 3].map(|i| [0, 1, 2, 3].map(|j| entry(i, j)))
}

fn hadamard_on_first(i: usize, j: usize) -> Complex<f64> {
    let sign = if i & j & 2 == 0 { 1.0 } else { -1.0 };
    Complex::from(sign * FRAC_1_SQRT_2 * f64::from(i % 2 == j % 2))
}

/// Random rows, each made orthogonal to those before it, and of length 1.
fn random_unitary(rng: &mut fastrand::Rng) -> Matrix {
    let mut rows = [[Complex::ZERO; 4]; 4];
    for next in 0..4 {
        let mut row = [(); 4].map(|()| Complex::new(rng.f64() - 0.5, rng.f64() - 0.5));
        for known in &rows[..next] {
            let shared: Complex<f64> = known.iter().zip(row).map(|(a, b)| a.conj() * b).sum();
            row = std::array::from_fn(|j| row[j] - shared * known[j]);
        }
        let length = row.iter().map(Complex::norm_sqr).sum::<f64>().sqrt();
        rows[next] = row.map(|z| z / length);
    }
    rows
}
