//! The workloads that multiply matrices.

use anyhow::Result;
use tile_kernel::{Float, f16, launch};

use super::kernels;
use super::race::{Race, Rival, Sample, elements};
use crate::bench::attention::kernel::attention as attend;
use crate::bench::matmul::kernel::matmul;

pub fn matmul_f32(race: &mut Race, transposed: bool) -> Result<()> {
    let [m, n, k] = race.dims();
    let (a, b) = (race.input([m, k])?, race.input(if transposed { [n, k] } else { [k, n] })?);
    let factors = [&a, &b].map(elements);
    let b = b.permute(if transposed { [1, 0] } else { [0, 1] })?;
    macro_rules! tiled {
        ($m:literal, $n:literal, $k:literal) => {
            &|c| {
                launch!(
                    matmul::<f32, $m, $n, $k>(&a, &b, c),
                    grid = [m.div_ceil($m), n.div_ceil($n)]
                )
            }
        };
    }
    let by_gemm = GEMM
        .map(|gemm| move |c: &mut [f32]| gemm(c, factors[0], factors[1], [m, n, k], transposed));
    let rivals = Vec::from_iter(by_gemm.iter().map(|work| -> Rival<f32> { ("gemm", work) }));
    race.run_all(
        [m, n],
        &[tiled!(256, 256, 512), tiled!(528, 64, 1024), tiled!(528, 128, 1024)],
        &rivals,
    )
}

type Gemm = fn(&mut [f32], &[f32], &[f32], [usize; 3], bool);

#[cfg(not(feature = "gemm"))]
const GEMM: Option<Gemm> = None;

#[cfg(feature = "gemm")]
const GEMM: Option<Gemm> = Some(|c, a, b, [m, n, k], transposed| {
    use gemm::Parallelism;
    assert_eq!([c.len(), a.len(), b.len()], [m * n, m * k, k * n]);
    let threads =
        if rayon::current_num_threads() == 1 { Parallelism::None } else { Parallelism::Rayon(0) };
    let (c, a, b, [wide, deep]) =
        (c.as_mut_ptr(), a.as_ptr(), b.as_ptr(), [n, k].map(|x| x as isize));
    let (col, row) = if transposed { (deep, 1) } else { (1, wide) };
    // SAFETY: the slices hold matrices of these extents and strides.
    unsafe {
        gemm::gemm(
            m, n, k, c, 1, wide, false, a, 1, deep, b, col, row, 0.0, 1.0, false, false, false,
            threads,
        )
    };
});

pub fn product<T: Float + Sample, const M: usize, const N: usize, const K: usize>(
    race: &mut Race,
) -> Result<()> {
    let [m, n, k] = race.dims();
    let (a, b) = (race.floats([m, k])?, race.floats([k, n])?);
    race.run([m, n], |c| {
        launch!(matmul::<T, M, N, K>(&a, &b, c), grid = [m.div_ceil(M), n.div_ceil(N)])
    })
}

/// A tile's extent, at `most` this, that gives each thread a part of `extent`.
pub fn share(extent: usize, most: usize) -> usize {
    extent.div_ceil(rayon::current_num_threads()).next_multiple_of(64).min(most)
}

pub fn matmul_i8(race: &mut Race) -> Result<()> {
    let [m, n, k] = race.dims();
    let (a, b) =
        (race.drawn([m, k], |random| random.i8(..))?, race.drawn([k, n], |random| random.i8(..))?);
    let rows = share(m, 256);
    race.run([m, n], |c| {
        launch!(kernels::matmul_i8(&a, &b, c, rows), grid = [m.div_ceil(rows), n.div_ceil(256)])
    })
}

pub fn attention(race: &mut Race) -> Result<()> {
    let [heads, length] = race.dims();
    let (shape, grid) = ([heads, length, 64], [length.div_ceil(128), heads]);
    let (q, k, v) = (race.floats::<f16, 3>(shape)?, race.floats(shape)?, race.floats(shape)?);
    race.run(shape, |y| launch!(attend::<128, 128, 64>(&q, &k, &v, y, 0.125, true), grid))
}
