//! What NVIDIA's own tools make of PTX: `ptxas` assembles it, and `nvdisasm` lists the SASS.
//!
//! Both are found on `PATH`, and neither needs a GPU. A missing one is [`io::ErrorKind::NotFound`].

use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// Runs `test`, which may write the file that it is given and those beside it. Without the tools it
/// says that it was skipped, or fails if `TILE_REQUIRE_TOOLS` is 1.
pub fn with_tools(test: impl FnOnce(&Path) -> io::Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let required = std::env::var_os("TILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    match test(&folder.path().join("kernel.cubin")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !required => {
            let thread = std::thread::current();
            let notice = format!("SKIPPED {}: {error}\n", thread.name().unwrap_or("a test"));
            // The test harness would hide `eprintln!`.
            io::Write::write_all(&mut io::stderr(), notice.as_bytes()).unwrap();
        }
        outcome => outcome.unwrap_or_else(|error| panic!("{error}")),
    }
}

/// What `ptxas` said of a module that it accepted.
#[derive(Debug)]
pub struct Assembly {
    /// Registers of each thread.
    pub registers: usize,
    /// Bytes of spill stores and spill loads.
    pub spill_bytes: usize,
    /// Its warnings, and the `(C75` notes with which it reports a lost optimisation.
    pub warnings: Vec<String>,
}

/// Assembles `ptx`, which has one entry, for `arch` (as in `sm_80`) into the file `cubin`. The PTX
/// is written beside it.
pub fn assemble(ptx: &str, arch: &str, cubin: &Path) -> io::Result<Assembly> {
    let source = cubin.with_extension("ptx");
    fs::write(&source, ptx)?;
    let log =
        run(Command::new("ptxas").args(["-v", "--gpu-name", arch, "-o"]).args([cubin, &source]))?;
    let number_before = |words: &str| {
        let number = log.split_once(words).and_then(|(before, _)| before.rsplit(' ').next());
        (number.and_then(|number| number.parse::<usize>().ok()))
            .ok_or_else(|| io::Error::other(format!("ptxas did not report{words}:\n{log}")))
    };
    let is_warning = |line: &&str| line.contains("warning") || line.contains("(C75");
    Ok(Assembly {
        registers: number_before(" registers")?,
        spill_bytes: number_before(" bytes spill stores")? + number_before(" bytes spill loads")?,
        warnings: log.lines().filter(is_warning).map(String::from).collect(),
    })
}

/// The opcodes of the main loop in the file `cubin`: those under the first backward branch that
/// spans a tensor-core instruction. There are none if no loop has one.
pub fn main_loop(cubin: &Path) -> io::Result<Vec<String>> {
    let listing = run(Command::new("nvdisasm").arg("--print-code").arg(cubin))?;
    let (mut opcodes, mut labels) = (Vec::new(), Vec::new());
    for line in listing.lines().map(str::trim) {
        if let Some(label) = line.strip_suffix(':') {
            labels.push((format!("`({label})"), opcodes.len()));
        }
        let Some(opcode) = opcode(line) else { continue };
        opcodes.push(opcode.to_owned());
        let target = labels.iter().find(|(label, _)| line.contains(label));
        if let Some(&(_, start)) = target.filter(|_| opcode.starts_with("BRA"))
            && count_mma(&opcodes[start..]) > 0
        {
            return Ok(opcodes.split_off(start));
        }
    }
    Ok(Vec::new())
}

/// The opcodes of the file `cubin`, without the padding after its last.
pub fn opcodes(cubin: &Path) -> io::Result<Vec<String>> {
    let listing = run(Command::new("nvdisasm").arg("--print-code").arg(cubin))?;
    let mut opcodes: Vec<_> =
        listing.lines().filter_map(|line| opcode(line.trim())).map(String::from).collect();
    // The last that is no `NOP` is a branch to itself.
    opcodes.truncate(opcodes.iter().rposition(|opcode| opcode != "NOP").unwrap_or(0));
    Ok(opcodes)
}

/// How many of `opcodes` run on tensor cores.
pub fn count_mma(opcodes: &[String]) -> usize {
    let stems = opcodes.iter().filter_map(|opcode| opcode.split('.').next());
    stems.filter(|stem| stem.ends_with("MMA")).count()
}

/// The `LDS.128` of `/*0a40*/ @!P0 LDS.128 R4, [R2] ;`.
fn opcode(line: &str) -> Option<&str> {
    let (_address, instruction) = line.strip_prefix("/*")?.split_once("*/")?;
    instruction.split_once(';')?.0.split_whitespace().find(|word| !word.starts_with('@'))
}

/// All that a tool printed, which is an error if it failed.
fn run(command: &mut Command) -> io::Result<String> {
    let tool = command.get_program().display().to_string();
    let output = (command.output())
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run `{tool}`: {error}")))?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        return Ok(log);
    }
    Err(io::Error::other(format!("`{tool}` failed ({}):\n{log}", output.status)))
}
