//! The ops in a report. The CPU device, which the tests compare with `f64`, gives the result that
//! both the GPU and PyTorch must agree with. So neither's job depends on the other's.

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use serde_json::json;
use tile_kernel::Device;

use super::{Op, first_run};
use crate::bench::{Measurement, Method, OURS, Scale};
use crate::job::CANNOT_RUN;
use crate::python::Python;

/// Checks and times `op` on `device`.
pub fn measure(op: &Op, device: &Device, scale: Scale) -> Result<()> {
    let (mut ours, _) = first_run(device, op.at(scale))?;
    let (reference, _) = first_run(&Device::cpu(), op.at(scale))?;
    for (found, expected) in ours.outputs()?.iter().zip(reference.outputs()?) {
        found.check(&expected)?;
    }
    let time = Method::at(scale).device_time(device, || ours.launch())?;
    let (seconds, spread) = (Some(time.seconds), Some(time.spread));
    Measurement { size: op.name.into(), by: OURS.into(), seconds, spread, ..Default::default() }
        .print();
    Ok(())
}

/// Has one run of `script` check and time each of `ops`. One that fails does not stop the others.
pub fn measure_peer(
    ops: &[Op],
    scale: Scale,
    device: &str,
    [program, script]: [&Path; 2],
) -> Result<ExitCode> {
    let mut python =
        match Python::spawn("PyTorch", Command::new(program).arg("-B").arg(script).arg(device)) {
            Ok(python) => python,
            Err(error) => {
                // A script that did start has said why it stopped.
                if error.is::<std::io::Error>() {
                    eprintln!("cannot start {program:?}: {error}");
                }
                return Ok(CANNOT_RUN.into());
            }
        };
    let (folder, mut failures) = (tempfile::tempdir()?, Vec::new());
    for op in ops {
        let (reference, inputs) = first_run(&Device::cpu(), op.at(scale))?;
        let files = inputs.share(&reference, folder.path())?;
        let request = json!({"function": op.name, "files": files, "method": Method::at(scale)});
        let answer = python.ask(&request)?;
        match answer.as_str() {
            Some(failure) => failures.push(format!("{}: {failure}", op.name)),
            None => println!("{answer}"),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(ExitCode::SUCCESS)
}
