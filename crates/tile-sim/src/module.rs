//! Loaded modules and their entries, as the host sees them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::program::Program;
use crate::{Arch, Error, decode, ptx};

/// Dynamic shared memory that a function may use without opting in.
const DEFAULT_SHARED_LIMIT: u32 = 48 * 1024;

/// Checked and decoded PTX. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Module {
    functions: Vec<Function>,
}

impl Module {
    pub(crate) fn load(text: &str, arch: Arch) -> Result<Self, Error> {
        let syntax = ptx::parse(text, arch)?;
        let functions = syntax.entries.iter().map(|entry| {
            let program = decode::entry(&syntax, entry)?;
            let shared_limit = AtomicU32::new(DEFAULT_SHARED_LIMIT);
            Ok(Function(Arc::new(Loaded {
                program,
                arch,
                shared_limit,
                large_clusters: false.into(),
            })))
        });
        Ok(Module { functions: functions.collect::<Result<_, Error>>()? })
    }

    /// Looks up an `.entry`.
    pub fn function(&self, name: &str) -> Result<Function, Error> {
        let found = self.functions.iter().find(|function| function.name() == name);
        found.cloned().ok_or_else(|| Error::FunctionNotFound { name: name.to_owned() })
    }
}

/// An entry of a module. It outlives the module, and its clones share its opt-ins.
#[derive(Clone)]
pub struct Function(Arc<Loaded>);

struct Loaded {
    program: Program,
    arch: Arch,
    shared_limit: AtomicU32,
    large_clusters: AtomicBool,
}

impl Function {
    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.program().name
    }

    /// Where each parameter lies in the buffer that a launch takes.
    pub fn params(&self) -> &[Param] {
        &self.program().params
    }

    /// The size of that buffer: the end of the last parameter.
    pub fn param_bytes(&self) -> usize {
        self.params().last().map_or(0, |param| param.offset + param.size)
    }

    /// Sets the most dynamic shared memory that a launch may ask for, which starts at 48 KiB.
    pub fn set_max_dynamic_shared_bytes(&self, bytes: u32) -> Result<(), Error> {
        self.check_shared_fits_arch(bytes)?;
        self.0.shared_limit.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Lets a cluster have up to 16 blocks on sm_90a and sm_100, in place of 8.
    pub fn allow_non_portable_cluster_size(&self) {
        self.0.large_clusters.store(true, Ordering::Relaxed);
    }

    pub(crate) fn max_cluster_blocks(&self) -> u64 {
        match self.arch() {
            Arch::Sm80 | Arch::Sm86 | Arch::Sm89 => 1,
            Arch::Sm90a | Arch::Sm100 if self.0.large_clusters.load(Ordering::Relaxed) => 16,
            _ => 8,
        }
    }

    pub(crate) fn check_shared(&self, requested: u32) -> Result<(), Error> {
        self.check_shared_fits_arch(requested)?;
        let limit = self.0.shared_limit.load(Ordering::Relaxed);
        if requested > limit {
            return Err(Error::TooMuchSharedMemory { requested, limit, needs_opt_in: true });
        }
        Ok(())
    }

    fn check_shared_fits_arch(&self, requested: u32) -> Result<(), Error> {
        let limit = self.arch().max_shared_bytes();
        if requested > limit {
            return Err(Error::TooMuchSharedMemory { requested, limit, needs_opt_in: false });
        }
        Ok(())
    }

    pub(crate) fn arch(&self) -> Arch {
        self.0.arch
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0.program
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.name()).finish()
    }
}

/// A parameter's place in the packed buffer: the next offset that suits its alignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in the PTX.
    pub name: String,
    /// Its first byte.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
}

/// An instruction's place in the PTX and in the source that the PTX came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The opcode with its modifiers, such as `ld.shared.v4.b32`.
    pub opcode: String,
    /// The line of the PTX, from 1.
    pub line: u32,
    /// What the nearest `.loc` above it says.
    pub source: Option<SourcePosition>,
    /// How many loops surround it. A loop runs from a label to the last branch back to it.
    pub loop_depth: u32,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at PTX line {}", self.opcode, self.line)?;
        self.source.iter().try_for_each(|source| write!(f, " ({source})"))
    }
}

/// The contents of a `.loc` directive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The name that `.file` gave.
    pub file: Arc<str>,
    /// The line in that file.
    pub line: u32,
    /// The column in that line.
    pub column: u32,
}

impl fmt::Display for SourcePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
