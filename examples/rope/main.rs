//! Rotary position embedding, with complex numbers.

mod kernel;
#[path = "../report/mod.rs"]
mod report;

use kernel::rope;
use report::Work;
use tile_kernel::prelude::*;

const HEADS: usize = 16;
const DEPTH: usize = 128;
const HALF: usize = DEPTH / 2;
const POSITIONS: usize = 500;

fn turn(position: usize, feature: usize) -> Complex<f64> {
    Complex::cis(position as f64 * 10_000_f64.powf(-(feature as f64) / HALF as f64))
}

fn main() -> Result<(), tile_kernel::Error> {
    let device = Device::best()?;
    let (tokens, heads): (usize, usize) = if device.is_simulated() { (5, 20) } else { (4096, 28) };
    println!("RoPE of {tokens} tokens with {heads} heads of {DEPTH} f16 values on {device}");

    let x_host = report::random::<f16>(tokens * heads * DEPTH, 1);
    let positions_host: Vec<_> = (0..tokens).map(|token| (token * 91 % POSITIONS) as u32).collect();
    let exact: Vec<_> = (0..POSITIONS * HALF).map(|at| turn(at / HALF, at % HALF)).collect();
    let turns_host: Vec<_> = exact.iter().map(|z| Complex::new(z.re as f32, z.im as f32)).collect();
    let x = Tensor::from_slice(&device, &x_host, [tokens, heads, DEPTH])?;
    let positions = Tensor::from_slice(&device, &positions_host, [tokens])?;
    let turns = Tensor::from_slice(&device, &turns_host, [POSITIONS, HALF])?;
    let mut y = Tensor::zeros(&device, [tokens, heads, DEPTH])?;
    let grid = [tokens, heads.div_ceil(HEADS)];
    launch!(rope::<HEADS, DEPTH>(&x, &positions, &turns, &mut y), grid)?;

    let expected = x_host.chunks(DEPTH).enumerate().flat_map(|(at, head)| {
        let turns = &exact[positions_host[at / heads] as usize * HALF..];
        let turned =
            move |d: usize| Complex::new(head[d].to_f64(), head[d + HALF].to_f64()) * turns[d];
        (0..HALF).map(move |d| turned(d).re).chain((0..HALF).map(move |d| turned(d).im))
    });
    report::check(y.to_vec()?.into_iter().map(f16::to_f64).zip(expected), 1e-6, 5e-4);

    report::rate(&device, Work::Bytes(2 * x_host.len() * size_of::<f16>()), || {
        launch!(rope::<HEADS, DEPTH>(&x, &positions, &turns, &mut y), grid)
    })
}
