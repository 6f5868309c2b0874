//! A wave that spreads round islands, by the shallow-water equations in `f64`.

mod basin;
mod kernel;
mod sea;

use std::f64::consts::TAU;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use basin::{Basin, DEEP};
use clap::Parser;
use sea::Sea;
use tile_kernel::prelude::*;

#[derive(Parser)]
struct Options {
    /// Cells from west to east [default: 512, or 48 on a simulated device]
    #[arg(value_parser = clap::value_parser!(u16).range(8..))]
    width: Option<u16>,
    /// Where to write the picture [default: ocean.png in the folder for temporary files]
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(), Device::best()?);
    let cols = options.width.map_or(if device.is_simulated() { 48 } else { 512 }, usize::from);
    let (basin, steps) = (Basin::with_islands([cols / 2, cols]), cols);
    let wet = basin.wet_columns().len();
    println!("{steps} steps of {wet} wet columns in {:?} cells on {device}", basin.shape);

    let mut sea = Sea::new(&device, &basin)?;
    sea.advance(1)?;
    let time = device.time(|| sea.advance(steps - 1))?;
    let water = sea.water.to_vec()?;
    check_volume(&basin.water, &water)?;
    check_wave_speed(&device)?;
    if !device.is_simulated() {
        let rate = (wet * (steps - 1)) as f64 / time.as_secs_f64() / 1e6;
        println!("rate:    {rate:.0} million columns a second, {time:.1?} in all");
    }

    let path = options.picture.unwrap_or_else(|| std::env::temp_dir().join("ocean.png"));
    draw(&basin, &water, &path).with_context(|| format!("cannot write {path:?}"))?;
    println!("picture: {}", path.display());
    Ok(())
}

fn check_volume(before: &[f64], after: &[f64]) -> Result<()> {
    let gained: f64 = after.iter().zip(before).map(|(after, before)| after - before).sum();
    let change = gained / before.iter().sum::<f64>();
    println!("volume:  changed by {change:.1e} of itself");
    ensure!(change.abs() <= 1e-12, "the volume is not conserved");
    Ok(())
}

/// A long wave runs at `sqrt(g H)`. How far it has gone is the phase of its Fourier coefficient.
fn check_wave_speed(device: &Device) -> Result<()> {
    let (cols, steps) = (128, 40);
    let basin = Basin::channel([3, cols]);
    let mut sea = Sea::new(device, &basin)?;
    sea.advance(steps)?;
    let term = |(at, h): (usize, f64)| Complex::from_polar(h - DEEP, TAU * at as f64 / cols as f64);
    let coefficient: Complex<f64> = sea.water.to_vec()?.into_iter().enumerate().map(term).sum();
    let distance = coefficient.arg() / TAU * cols as f64 * basin.grid.dx;
    let found = distance / (steps as f64 * basin.grid.dt);
    let expected = (basin.grid.gravity * DEEP).sqrt();
    println!("waves:   run at {found:.2} m/s, where theory gives {expected:.2}");
    // The grid itself slows a wave of 128 cells by less than `(2 pi / 128)^2 / 24`.
    ensure!((found / expected - 1.0).abs() <= 1e-4, "the waves run at the wrong speed");
    Ok(())
}

/// Crests are red, troughs blue and land green. North is up.
fn draw(basin: &Basin, water: &[f64], path: &Path) -> Result<()> {
    let [rows, cols] = basin.shape;
    let colour = |at: usize| {
        let height = (2.0 * (water[at] - basin.depth[at])).tanh();
        let full = if height > 0.0 { [178.0, 24.0, 43.0] } else { [33.0, 102.0, 172.0] };
        let sea = full.map(|full: f64| (247.0 + (full - 247.0) * height.abs()) as u8);
        if basin.depth[at] > 0.0 { sea } else { [96, 128, 72] }
    };
    let cells = (0..rows).rev().flat_map(|row| row * cols..(row + 1) * cols);
    let mut encoder = png::Encoder::new(File::create(path)?, cols as u32, rows as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&cells.flat_map(colour).collect::<Vec<_>>())?;
    Ok(writer.finish()?)
}
