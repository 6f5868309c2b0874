//! Tuples, arrays, structs and complex numbers, in tensors and as arguments.

use std::fmt::Debug;

use tile_kernel::prelude::*;

use crate::harness::{Outcome, on_each_device};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Tagged<T>(u8, T);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle<T: Float> {
    alive: bool,
    position: [T; 3],
    charge: Tagged<Complex<T>>,
    id: (u16, i64),
}

fn particle(n: u8) -> Particle<f32> {
    let x = f32::from(n);
    Particle {
        alive: n.is_multiple_of(3),
        position: [x, -x, 0.5],
        charge: Tagged(n, Complex::new(x, 1.0)),
        id: (300 * u16::from(n), -i64::from(n) << 40),
    }
}

/// Row 0 of `y` is a copy, row 1 is gathered backwards, and row 2 is scattered backwards.
#[tile_kernel]
fn move_about<T: Element>(x: &Tensor<T, 1>, y: &mut Tensor<T, 2>, fill: T) {
    let i = block_id(0);
    let backwards = x.dim(0) - 1 - (i * 6 + arange(6));
    y.store([0, i], x.load_or([i], [6], fill).reshape([1, 6]));
    y.store([1, i], x.gather_or([backwards], fill).reshape([1, 6]));
    y.scatter([2, backwards], x.load([i], [6]));
}

fn check_moves<T: Element + Debug + PartialEq>(element: fn(u8) -> T) -> Outcome {
    let (values, fill, old): (Vec<_>, _, _) =
        ((0..15).map(element).collect(), element(50), element(60));
    let backwards: Vec<_> = values.iter().rev().copied().collect();
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &values, [15])?;
        let mut y = Tensor::from_slice(device, &[old; 48], [3, 16])?;
        launch!(move_about(&x, &mut y, fill), grid = [3])?;
        let expected = [&values[..], &[fill], &backwards, &[fill], &backwards, &[old]].concat();
        assert_eq!(y.to_vec()?, expected);
        Ok(())
    })
}

#[test]
fn every_kind_of_element_is_loaded_stored_gathered_and_scattered() -> Outcome {
    check_moves(|n| e4m3::from_bits(n + 1))?;
    check_moves(|n| (n,))?;
    check_moves(|n| (n, (f64::from(n), n > 4), [i16::from(n), -1]))?;
    check_moves(|n| (n, 1_u16, 2_u32, 3_u64, n, 5_i8, 6_i16, 7_i32, 8_i64, 9_f32, 10_f64, n > 9))?;
    check_moves(|n| Complex::new(f16::from(n), -f16::ONE))?;
    check_moves(particle)
}

#[tile_fn]
fn moved<T: Float>(mut particle: Particle<T>, by: [T; 3]) -> Particle<T> {
    #[unroll]
    for axis in 0..3 {
        particle.position[axis] += by[axis];
    }
    particle
}

#[tile_kernel]
fn advance<T: Float>(all: &mut Tensor<Particle<T>, 1>, by: [T; 3], dead: Particle<T>) {
    let old = all.load([block_id(0)], [8]);
    let mut new = moved::<T>(old, by);
    new.charge.1 = old.charge.1.conj();
    all.store([block_id(0)], select(old.alive, new, dead));
}

#[test]
fn a_struct_has_a_tile_in_each_field() -> Outcome {
    let expected = |old: Particle<f32>| {
        let ([x, y, z], Tagged(tag, charge)) = (old.position, old.charge);
        let new = Particle {
            position: [x + 1.0, y + 2.0, z + 3.0],
            charge: Tagged(tag, charge.conj()),
            ..old
        };
        if old.alive { new } else { particle(100) }
    };
    on_each_device(|device| {
        let before: Vec<_> = (0..21).map(particle).collect();
        let mut all = Tensor::from_slice(device, &before, [21])?;
        launch!(advance(&mut all, [1.0, 2.0, 3.0], particle(100)), grid = [3])?;
        assert_eq!(all.to_vec()?, before.into_iter().map(expected).collect::<Vec<_>>());
        Ok(())
    })
}

#[tile_kernel]
fn mark_wet(cells: &Tensor<(u8, u8), 1>, depth: &Tensor<f64, 2>, out: &mut Tensor<f64, 2>) {
    let (i, j) = cells.load([block_id(0)], [64]);
    let (i, j) = (i.cast::<usize>(), j.cast::<usize>());
    out.scatter([i, j], depth.gather([i, j]) + 1.0);
}

#[test]
fn the_ragged_tail_of_a_list_of_cells_touches_none() -> Outcome {
    on_each_device(|device| {
        let cells = Tensor::from_slice(device, &[(0, 2), (1, 1), (2, 0), (0, 3)], [4])?;
        let depth = Tensor::from_slice(device, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
        let mut out = Tensor::zeros(device, [2, 3])?;
        launch!(mark_wet(&cells, &depth, &mut out), grid = [1])?;
        assert_eq!(out.to_vec()?, [0.0, 0.0, 4.0, 0.0, 6.0, 0.0]);
        Ok(())
    })
}

/// Gaussian integers, none of them zero, whose sums and products are exact.
pub fn gaussian(len: usize, seed: u64) -> Vec<Complex<f32>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| Complex::new(rng.i8(1..5).into(), rng.i8(-4..5).into())).collect()
}

#[tile_kernel]
fn adjoint(x: &Tensor<Complex<f32>, 2>, y: &mut Tensor<Complex<f32>, 2>) {
    let (i, j) = (block_id(0), block_id(1));
    y.store([j, i], x.load([i, j], [32, 32]).transpose().conj());
}

#[test]
fn the_adjoint_of_a_reshaped_view() -> Outcome {
    on_each_device(|device| {
        let values = gaussian(24, 1);
        let (flat, mut out) =
            (Tensor::from_slice(device, &values, [24])?, Tensor::zeros(device, [4, 6])?);
        launch!(adjoint(&flat.reshape([6, 4])?, &mut out), grid = [1, 1])?;
        let expected: Vec<_> = (0..24).map(|at| values[at % 6 * 4 + at / 6].conj()).collect();
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    })
}

/// Declares a kernel and a plain function from the same formulas.
macro_rules! formulas {
    ($z:ident $w:ident $r:ident $($formula:expr,)*) => {
        const FORMULAS: &[&str] = &[$(stringify!($formula)),*];

        #[tile_kernel]
        fn evaluate(x: &Tensor<Complex<f32>, 2>, out: &mut Tensor<Complex<f32>, 2>) {
            let ($z, $w) = (x.load([0, 0], [1, 16]), x.load([1, 0], [1, 16]));
            let $r = $w.re;
            out.store([0, 0], concatenate(0, [$(full::<Complex<f32>>([1, 16], $formula)),*]));
        }

        fn expected($z: Complex<f32>, $w: Complex<f32>) -> Vec<Complex<f32>> {
            let $r = $w.re;
            vec![$($formula),*]
        }
    };
}

formulas! {
    z w r
    z + w, z - w, z * w, z / w, -z, z.conj(), z.inv(), z.exp(), z.ln(), Complex::new(z.norm(), z.arg()),
    z + r, z - r, z * r, z / r,
    r + z, r - z, r * z, r / z,
    z * 0.5, 2.0 - z, z * Complex::new(0.0, 1.0), Complex::new(3.0, 1.0) / z,
    Complex::new(z.norm_sqr(), w.im), Complex::new(z.im, z.re) * w,
}

#[test]
fn complex_arithmetic_is_that_of_num_complex() -> Outcome {
    on_each_device(|device| {
        let values = gaussian(26, 2);
        let x = Tensor::from_slice(device, &values, [2, 13])?;
        let mut out = Tensor::zeros(device, [FORMULAS.len(), 13])?;
        launch!(evaluate(&x, &mut out), grid = [1])?;
        for (at, found) in out.to_vec()?.into_iter().enumerate() {
            let (z, w) = (values[at % 13], values[13 + at % 13]);
            let wanted = expected(z, w)[at / 13];
            let close = (found - wanted).norm() <= 1e-6 * wanted.norm();
            assert!(close, "{} of {z} and {w} is {wanted}, not {found}", FORMULAS[at / 13]);
        }
        Ok(())
    })
}

#[tile_kernel]
fn complex_totals(
    x: &Tensor<Complex<f32>, 1>,
    out: &mut Tensor<Complex<f64>, 1>,
    needle: Complex<f32>,
) {
    let (mut sum, mut shifted) = (zeros::<Complex<f32>>([8]), zeros::<Complex<f32>>([8]));
    for i in 0..x.dim(0).div_ceil(8) {
        let z = x.load([i], [8]);
        sum += select(z == needle, Complex::new(100.0, 0.0), z);
        shifted += z.im + full([8], needle);
    }
    let head = x.load([0], [32]);
    let product = head.slice_axis(0, ..5).fold_axis(0, Complex::new(1.0, 0.0), |a, b| a * b);
    let results = [
        sum.sum(),
        shifted.sum_axis(0).reshape([]),
        product.reshape([]),
        head.cumsum_axis(0).take(9),
    ];
    out.store([0], stack(0, results).cast::<Complex<f64>>());
}

#[test]
fn complex_sums_skip_padding() -> Outcome {
    on_each_device(|device| {
        let values = gaussian(19, 3);
        let (x, needle) = (Tensor::from_slice(device, &values, [19])?, values[4]);
        let mut out = Tensor::zeros(device, [4])?;
        launch!(complex_totals(&x, &mut out, needle), grid = [1])?;
        let expected: [Complex<f32>; 4] = [
            values.iter().map(|&z| if z == needle { 100.0.into() } else { z }).sum(),
            values.iter().map(|z| z.im + needle).sum(),
            values[..5].iter().product(),
            values[..10].iter().sum(),
        ];
        assert_eq!(out.to_vec()?, expected.map(|z| Complex::new(z.re.into(), z.im.into())));
        Ok(())
    })
}
