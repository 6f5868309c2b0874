//! One checked time. A benchmark's process prints each as a line of JSON as soon as it has it, so
//! that a later crash does not lose it.

#[allow(dead_code, reason = "the PTX tests use the rest")]
#[path = "../../../../tests/ptx/sass.rs"]
pub(super) mod sass;

use std::io;

use serde::{Deserialize, Serialize};

use crate::margin::outcome;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub size: String,
    /// Us, or a peer.
    pub by: String,
    /// The peer's library and its version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tiling: String,
    /// The median, except in a rehearsal.
    pub seconds: Option<f64>,
    /// The distance between the quartiles, as a share of the median.
    pub spread: Option<f64>,
    /// What a compiler made. It is replaced by `sass` on its way into the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptx: Option<String>,
    /// The most instructions that its main loop should have, for so many on tensor cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loop_limit: Option<[usize; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sass: Option<String>,
}

impl Measurement {
    pub fn print(&self) {
        println!("{}", serde_json::to_string(self).expect("it is plain data"));
    }

    /// Reads a line that [`Measurement::print`] or a peer wrote. The same tools then judge every
    /// compiler's PTX.
    pub fn parse(line: &str) -> Option<Measurement> {
        let mut measurement: Measurement = serde_json::from_str(line).ok()?;
        let limit = measurement.loop_limit;
        let describe =
            |ptx: String| statistics(&ptx, limit).unwrap_or_else(|error| error.to_string());
        measurement.sass = measurement.ptx.take().map(describe);
        Some(measurement)
    }
}

fn statistics(ptx: &str, limit: Option<[usize; 2]>) -> io::Result<String> {
    let folder = tempfile::tempdir()?;
    let cubin = folder.path().join("kernel.cubin");
    let arch = ptx.lines().find_map(|line| line.strip_prefix(".target ")?.split(',').next());
    let arch = arch.ok_or_else(|| io::Error::other("the PTX names no target"))?;
    let sass::Assembly { registers, spill_bytes, warnings } = sass::assemble(ptx, arch, &cubin)?;
    let main_loop = sass::main_loop(&cubin)?;
    let (length, products) = (main_loop.len(), sass::count_mma(&main_loop));
    let target = limit.map(|[most, per]| {
        let met = products > 0 && length * per <= most * products;
        format!("; at most {most} per {per} MMA: {}", outcome(Some(met)))
    });
    Ok(format!(
        "{arch}, main loop of {length} instructions with {products} MMA, {registers} registers, \
         {spill_bytes} bytes spilled, {} warnings{}",
        warnings.len(),
        target.unwrap_or_default(),
    ))
}
