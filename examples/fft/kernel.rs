use tile_kernel::prelude::*;

/// Half a turn clockwise, in `len` steps. This is plain Rust, run when the kernel is compiled.
fn twiddles(len: usize) -> Vec<Complex<f32>> {
    let turn = |step: usize| Complex::cis(-std::f64::consts::PI * step as f64 / len as f64);
    (0..len).map(turn).map(|z| Complex::new(z.re as f32, z.im as f32)).collect()
}

/// The Fourier transform of each row, `ROWS` rows to a block. `N` is a power of two, and a shorter
/// row is extended with zeros.
#[tile_kernel]
pub fn fft<const ROWS: usize, const N: usize>(
    x: &Tensor<Complex<f32>, 2>,
    y: &mut Tensor<Complex<f32>, 2>,
) {
    let i = block_id(0);
    // Column `c` of `z[row]` is the transform of every `N / len`-th sample from the `c`-th.
    let mut z = x.load_or([i, 0], [ROWS, N], Complex::new(0.0, 0.0)).reshape([ROWS, 1, N]);
    #[unroll]
    for stage in 0..N.ilog2() {
        let len = 1_usize << stage;
        let [even, odd] = z.split(2);
        let odd = odd * table(twiddles(len)).reshape([len, 1]);
        z = concatenate(1, [even + odd, even - odd]);
    }
    y.store([i, 0], z.reshape([ROWS, N]));
}
