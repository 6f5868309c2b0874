//! A quantum computer, simulated by its whole vector of complex amplitudes.

mod circuit;
mod gates;

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use circuit::Circuit;
use clap::Parser;
use gates::{Amplitude, run};
use tile_kernel::prelude::*;

/// The distance that rounding explains between two states, each of length 1.
const TOLERANCE: f64 = 1e-5;
const LAYERS: usize = 8;

#[derive(Parser)]
struct Options {
    /// How many qubits [default: 20, or 12 on a simulated device]
    #[arg(value_parser = clap::value_parser!(u8).range(2..=30))]
    qubits: Option<u8>,
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(), Device::best()?);
    let qubits = options.qubits.map_or(if device.is_simulated() { 12 } else { 20 }, usize::from);
    println!("{qubits} qubits, or {} amplitudes, on {device}", 1_usize << qubits);

    let mut start = Tensor::zeros(&device, [1 << qubits])?;
    start.slice_mut([..1])?.assign(Complex::ONE)?;
    let mut state = start.to_device(&device)?;
    let circuit = Circuit::random(qubits, LAYERS);
    let (gates, pairs) = (circuit.gates(&device)?, circuit.pairs.iter().copied());
    run(&gates, pairs.clone(), &mut state)?;
    let (scrambled, away) = (state.to_device(&device)?, distance(&state, &start)?);

    let mut adjoints = Tensor::zeros(&device, gates.shape())?;
    adjoints.assign(gates.flip(0)?.permute([0, 2, 1])?.conj())?;
    run(&adjoints, pairs.clone().rev(), &mut state)?;
    let back = distance(&state, &start)?;
    let count = gates.dim(0);
    println!(
        "adjoint: {count} gates go {away:.2} from the start, and their adjoints back to {back:.1e}"
    );
    ensure!(away > 0.1 && back <= TOLERANCE, "the adjoint does not undo the circuit");

    check_fourier(qubits, scrambled)?;
    if !device.is_simulated() {
        let time = device.time(|| run(&gates, pairs, &mut state))? / count as u32;
        let bytes = 2 * state.len() * size_of::<Amplitude>();
        println!("rate:    {:.1} GB/s, {time:.1?} a gate", bytes as f64 / time.as_secs_f64() / 1e9);
    }
    Ok(())
}

fn distance(a: &Tensor<Amplitude, 1>, b: &Tensor<Amplitude, 1>) -> Result<f64> {
    let mut square = Tensor::zeros(a.device(), [])?;
    square.assign((a - b).norm_sqr().sum())?;
    Ok(f64::from(square.to_vec()?[0]).sqrt())
}

/// A direct transform takes `n` steps for each amplitude, so only a sample of them is compared.
fn check_fourier(qubits: usize, mut state: Tensor<Amplitude, 1>) -> Result<()> {
    let wide = |z: &Amplitude| Complex::new(f64::from(z.re), f64::from(z.im));
    let (before, circuit, n) = (state.to_vec()?, Circuit::fourier(qubits), state.len());
    run(&circuit.gates(state.device())?, circuit.pairs.iter().copied(), &mut state)?;
    let after = state.to_vec()?;

    let direct = |k: usize| {
        let turn = Complex::cis(TAU * k as f64 / n as f64);
        before.iter().rfold(Complex::ZERO, |sum, z| sum * turn + wide(z)) / (n as f64).sqrt()
    };
    let sample = fastrand::Rng::with_seed(2).choose_multiple(0..n, 64);
    let square: f64 = sample.iter().map(|&k| (wide(&after[k]) - direct(k)).norm_sqr()).sum();
    let apart = (square * n as f64 / sample.len() as f64).sqrt();
    let (gates, sampled) = (circuit.pairs.len(), sample.len());
    println!(
        "Fourier: {gates} gates end {apart:.1e} from a direct transform, by {sampled} amplitudes"
    );
    ensure!(apart <= TOLERANCE, "the Fourier transform is wrong");
    Ok(())
}
