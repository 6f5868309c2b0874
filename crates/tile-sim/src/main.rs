//! `tile-sim replay` runs witness cases on the simulator and checks their outputs.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use tile_sim::witness::{self, Argument, Case, LoadError};
use tile_sim::{Arch, Counts, Function, Gpu};

/// Executes PTX on the CPU, strictly.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs witness cases; fails on a wrong answer, a violation, an unreadable case or no case.
    Replay(Replay),
}

#[derive(Args)]
struct Replay {
    /// Case folders, or folders of cases.
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Runs only the cases for this architecture, such as sm_80.
    #[arg(long)]
    target: Option<Arch>,
    /// Runs each case under this many orders of blocks and warps.
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroU64,
    /// Refuses even what Triton is known to do against the PTX manual.
    #[arg(long)]
    strict: bool,
}

type Failure = Box<dyn Error>;

fn main() -> ExitCode {
    let Command::Replay(replay) = Command::parse();
    match replay.report(&mut io::stdout()) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

impl Replay {
    /// Whether every case passed.
    fn report(&self, out: &mut impl Write) -> Result<bool, Failure> {
        let (mut passed, mut failed) = (0, 0);
        for case in self.cases() {
            let outcome = case.map_err(|error| error.to_string()).and_then(|case| {
                let counts = self.run(&case).map_err(|error| format!("{}: {error}", case.name))?;
                Ok(format!("{}: {counts}", case.name))
            });
            let (verdict, tally, line) = match outcome {
                Ok(line) => ("ok  ", &mut passed, line),
                Err(line) => ("FAIL", &mut failed, line),
            };
            *tally += 1;
            writeln!(out, "{verdict} {line}")?;
        }
        writeln!(out, "{passed} passed, {failed} failed")?;
        if passed + failed == 0 {
            return Err("there is no case to replay".into());
        }
        Ok(failed == 0)
    }

    fn cases(&self) -> impl Iterator<Item = Result<Case, LoadError>> {
        let folders = self.folders.iter().flat_map(|folder| match witness::find_cases(folder) {
            Ok(cases) => cases.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let selected = |case: &Case| self.target.is_none_or(|target| target.name() == case.target);
        let cases = folders.map(|folder| Case::load(&folder?));
        cases.filter(move |case| case.as_ref().map_or(true, selected))
    }

    fn run(&self, case: &Case) -> Result<Counts, Failure> {
        let arch = case.target.parse()?;
        let function = Gpu::new(arch).load_module(&case.ptx)?.function(&case.entry)?;
        function.set_max_dynamic_shared_bytes(case.dynamic_shared_bytes)?;
        let mut counts = Counts::default();
        for seed in 0..self.seeds.get() {
            let mut gpu = Gpu::new(arch).with_seed(seed).with_leniency(!self.strict);
            let outcome = launch(&mut gpu, &function, case);
            counts = outcome.map_err(|error| format!("seed {seed}: {error}"))?;
        }
        Ok(counts)
    }
}

fn launch(gpu: &mut Gpu, function: &Function, case: &Case) -> Result<Counts, Failure> {
    let mut addresses = BTreeMap::new();
    for (name, buffer) in &case.buffers {
        let address = gpu.alloc(buffer.initial.len())?;
        gpu.copy_in(address, &buffer.initial)?;
        addresses.insert(name, address);
    }
    let params = pack(gpu, function, &case.params, &addresses)?;
    let counters =
        gpu.launch(function, case.grid, case.block, case.dynamic_shared_bytes, &params)?;
    for (name, buffer) in &case.buffers {
        let mut bytes = vec![0; buffer.initial.len()];
        gpu.copy_out(&mut bytes, addresses[name])?;
        buffer.check(&bytes).map_err(|mismatch| format!("buffer `{name}`: {mismatch}"))?;
    }
    Ok(counters.total())
}

fn pack(
    gpu: &Gpu,
    function: &Function,
    arguments: &[Argument],
    addresses: &BTreeMap<&String, u64>,
) -> Result<Vec<u8>, Failure> {
    let (given, expected) = (arguments.len(), function.params().len());
    if given != expected {
        return Err(format!("the entry takes {expected} parameters, not {given}").into());
    }
    let mut packed = vec![0; function.param_bytes()];
    for (param, argument) in function.params().iter().zip(arguments) {
        let bytes = match argument {
            Argument::Scalar(scalar) => scalar.to_le_bytes(),
            Argument::Buffer { buffer } => addresses[buffer].to_le_bytes().into(),
            Argument::Null => vec![0; 8],
            Argument::TensorMap(map) => {
                let arguments = map.arguments(addresses[&map.buffer]);
                gpu.encode_tiled(
                    &arguments.ok_or("a tensor map has a wrong rank or an unknown name")?,
                )?
                .into()
            }
        };
        if bytes.len() != param.size {
            let (name, size) = (&param.name, param.size);
            return Err(format!("`{name}` takes {size} bytes, not {}", bytes.len()).into());
        }
        packed[param.offset..][..param.size].copy_from_slice(&bytes);
    }
    Ok(packed)
}
