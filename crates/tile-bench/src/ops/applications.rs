//! Tensor expressions, and the `ocean` and `quantum` examples. Their peers are in
//! `peers/applications.py`.

#[allow(dead_code, reason = "the example's checks use the rest")]
#[path = "../../../../examples/ocean/basin.rs"]
mod basin;
#[path = "../../../../examples/quantum/circuit.rs"]
#[allow(dead_code, reason = "the example's checks use the rest")]
mod circuit;
#[path = "../../../../examples/quantum/gates.rs"]
mod gates;
#[path = "../../../../examples/ocean/kernel.rs"]
mod kernel;
#[path = "../../../../examples/ocean/sea.rs"]
mod sea;

use anyhow::Result;
use bytemuck::cast_slice;
use tile_kernel::prelude::*;

use self::basin::Basin;
use self::circuit::Circuit;
use self::kernel::Grid;
use self::sea::Sea;
use super::{Dims, Inputs, Op, Prepare, Prepared, prepared};
use crate::bench::{Work, random};

const MATRIX: [Dims; 2] = [&[8192, 4096], &[35, 130]];
const MATRICES: &[Dims] = &[&[8, 128], &[64, 1024], &[2048, 4096], &[1031, 3001]];

/// An expression that must move `FLOATS` values for each element of its matrix.
const fn expression<const FLOATS: usize>(name: &'static str, prepare: Prepare) -> Op {
    let work = |dims: &[usize]| Work::Bytes(FLOATS * size_of::<f32>() * dims[0] * dims[1]);
    Op { name, gpu: (prepare, MATRIX), cpu: (prepare, MATRICES), work }
}

pub const OPS: &[Op] = &[
    expression::<4>("expression", five_ops),
    expression::<1>("expression_sum", sum_of_rows),
    Op {
        name: "ocean",
        gpu: (ocean, [&[2048, 4096], &[24, 48]]),
        cpu: (ocean, &[&[64, 128], &[256, 512], &[1024, 2048], &[389, 777]]),
        // Its two kernels read seven fields between them, and write three.
        work: |dims| Work::Bytes(10 * size_of::<f64>() * dims[0] * dims[1]),
    },
    Op {
        name: "quantum",
        gpu: (quantum, [&[24], &[10]]),
        cpu: (quantum, &[&[14], &[20], &[22]]),
        work: |dims| Work::Bytes((dims[0] / 2 * 2 * size_of::<Complex<f32>>()) << dims[0]),
    },
];

fn five_ops(inputs: &mut Inputs) -> Result<Prepared> {
    let shape = inputs.dims::<2>();
    let mut next = || inputs.floats::<f32, 2>(shape);
    let (a, b, c) = (next()?, next()?, next()?);
    prepared(inputs.zeros(shape)?, move |out| out.assign((&a * 2.0 + &b).exp() * &c - &a))
}

fn sum_of_rows(inputs: &mut Inputs) -> Result<Prepared> {
    let [rows, cols] = inputs.dims();
    let (a, b) = (inputs.floats::<f32, 2>([rows, cols])?, inputs.floats::<f32, 1>([cols])?);
    prepared(inputs.zeros([rows])?, move |out| out.assign((&a * 2.0 + &b).exp().sum_axis(1)))
}

/// One step of a sea that is rough everywhere, so that every term counts.
fn ocean(inputs: &mut Inputs) -> Result<Prepared> {
    let shape @ [rows, cols] = inputs.dims();
    let mut basin = Basin::with_islands(shape);
    for (water, swell) in basin.water.iter_mut().zip(random::<f64>(rows * cols, 0)) {
        *water += if *water > 0.0 { swell } else { 0.0 };
    }
    let mut sea = Sea::new(&Device::cpu(), &basin)?;
    sea.advance(1)?;
    (basin.water, basin.flow) = (sea.water.to_vec()?, sea.flow.to_vec()?);

    let Grid { dx, dy, dt, gravity, coriolis, viscosity, bottom_drag } = basin.grid;
    inputs.given([7], &[dx, dy, dt, gravity, coriolis, viscosity, bottom_drag])?;
    inputs.given(shape, &basin.depth)?;
    inputs.given(shape, &basin.water)?;
    let sea = Sea::new(inputs.given([2, rows, cols], &basin.flow)?.device(), &basin)?;
    let outputs = (inputs.zeros(shape)?, inputs.zeros([2, rows, cols])?);
    prepared(outputs, move |(water, flow)| sea.step_into(water, flow))
}

/// One layer of gates, in place.
fn quantum(inputs: &mut Inputs) -> Result<Prepared> {
    let [qubits] = inputs.dims();
    let (circuit, start) = (Circuit::random(qubits, 1), random::<f32>(2 << qubits, 0));
    let pairs = Vec::from_iter(circuit.pairs.as_flattened().iter().map(|&qubit| qubit as i32));
    let device = inputs.given([circuit.pairs.len(), 2], &pairs)?.device().clone();
    let matrices = circuit.gates(&device)?;
    inputs.given::<f32, 1>([2 * matrices.len()], cast_slice(&matrices.to_vec()?))?;
    inputs.given([start.len()], &start)?;
    let state = Tensor::from_slice(&device, cast_slice(&start), [1 << qubits])?;
    prepared(state, move |state| gates::run(&matrices, circuit.pairs.iter().copied(), state))
}
