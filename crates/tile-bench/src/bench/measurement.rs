//! One checked time. A benchmark's process prints each as a line of JSON as soon as it has it, so
//! that a later crash does not lose it.

#[path = "../../../../tests/ptx/sass.rs"]
mod sass;

use std::io;

use serde::{Deserialize, Serialize};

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
    /// What a compiler made for sm_80. It is replaced by `sass` on its way into the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptx: Option<String>,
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
        let describe = |ptx: String| statistics(&ptx).unwrap_or_else(|error| error.to_string());
        measurement.sass = measurement.ptx.take().map(describe);
        Some(measurement)
    }
}

fn statistics(ptx: &str) -> io::Result<String> {
    let folder = tempfile::tempdir()?;
    let cubin = folder.path().join("kernel.cubin");
    let sass::Assembly { registers, spill_bytes, warnings } = sass::assemble(ptx, "sm_80", &cubin)?;
    let main_loop = sass::main_loop(&cubin)?;
    Ok(format!(
        "main loop of {} instructions with {} MMA, {registers} registers, {spill_bytes} bytes \
         spilled, {} warnings",
        main_loop.len(),
        sass::count_mma(&main_loop),
        warnings.len(),
    ))
}
