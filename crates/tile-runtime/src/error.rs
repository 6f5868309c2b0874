//! Everything that can go wrong on the host, in one type.

use std::fmt;
use std::path::PathBuf;

use tile_ir::Diagnostics;

/// Why a device, a tensor, a view or a launch failed.
///
/// `Debug` prints what `Display` does, so that `main` can return it. Except after a
/// [`Fault`](Error::Fault) or a [`Failed`](Error::Failed), every tensor is as it was.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what the fields hold")]
pub enum Error {
    /// The kernel has mistakes, or is past a limit of the target.
    #[error("kernel does not compile\n{0}")]
    Compile(Diagnostics),
    /// With this grid, blocks are sure to store different values to one element. None has run.
    #[error("the launch would race\n{0}")]
    Race(Diagnostics),
    /// The kernel reshapes a tensor in a way that these arguments do not allow. No block has run.
    #[error("the launch would make an impossible view\n{0}")]
    View(Diagnostics),
    /// A checked launch found a mistake in its rehearsal, and did not go on.
    #[error("the launch failed its check\n{0}")]
    Check(Diagnostics),
    /// A block failed an assertion or panicked, and stopped there. The others ran to their ends, and
    /// the device is still usable.
    #[error("{0}")]
    Failed(Box<Failure>),
    /// The kernel needs the host to read its logs.
    #[error(
        "cannot export `{kernel}`, which prints, asserts or panics at run time: put those under a `#[constant]` condition"
    )]
    ExportLogs { kernel: String },

    /// The name is not that of a device.
    #[error(
        "{name:?} is not a device: write `cpu`, `cuda[:N]`, `vulkan[:N]` or `sim:TARGET`, as in `sim:sm_80`"
    )]
    UnknownDevice { name: String },
    /// The device is not on this machine, or not in this build.
    #[error("device `{device}` is not available: {reason}")]
    DeviceUnavailable { device: String, reason: String },
    /// The CUDA driver is older than the oldest supported. Versions are major and minor.
    #[error("the NVIDIA driver supports CUDA {}.{}, but {}.{} or later is needed: update the driver", found.0, found.1, needed.0, needed.1)]
    DriverTooOld { found: (u32, u32), needed: (u32, u32) },
    /// An environment variable holds something that it cannot.
    #[error("{variable} is {value:?}, but must be {expected}")]
    Environment { variable: &'static str, value: String, expected: &'static str },

    /// The data has more or fewer elements than the shape.
    #[error("shape {shape:?} has {expected} elements, but the data has {found}")]
    DataLength { shape: Vec<usize>, expected: usize, found: usize },
    /// The tensor's size in bytes would not fit an `isize`.
    #[error("shape {shape:?} of {element_size}-byte elements is too large to address")]
    TooLarge { shape: Vec<usize>, element_size: usize },
    /// An allocation failed.
    #[error("out of memory on {device}: cannot allocate {bytes} bytes")]
    OutOfMemory { device: String, bytes: usize },
    /// A range runs backwards, or past the end of its axis.
    #[error("cannot slice {start}..{end} from axis {axis}, whose extent is {extent}")]
    Slice { axis: usize, start: u128, end: u128, extent: usize },
    /// The tensor has no such axis.
    #[error("there is no axis {axis} in a tensor of rank {rank}")]
    Axis { axis: usize, rank: usize },
    /// The order does not name each axis once.
    #[error("cannot permute by {order:?}: name each of the axes 0..{} once", order.len())]
    Permutation { order: Vec<usize> },
    /// The two shapes have different numbers of elements.
    #[error("cannot reshape {from:?} to {to:?}: the numbers of elements differ")]
    ReshapeLength { from: Vec<usize>, to: Vec<usize> },
    /// No strides give the view's elements the new shape.
    #[error("cannot reshape {from:?} with strides {strides:?} to {to:?} without a copy")]
    ReshapeStrides { from: Vec<usize>, strides: Vec<isize>, to: Vec<usize> },
    /// Two tensors of an expression have different extents along an axis, and neither is 1.
    #[error(
        "shapes {left:?} and {right:?} do not broadcast: counting from the last axis, extents must be equal or 1"
    )]
    Broadcast { left: Vec<usize>, right: Vec<usize> },
    /// The value of an expression does not fit the tensor that it is assigned to.
    #[error("cannot assign a value of shape {value:?} to a tensor of shape {output:?}")]
    Assign { value: Vec<usize>, output: Vec<usize> },
    /// A copy was given tensors that it does not take.
    #[error("a copy needs {needs}")]
    Copy { needs: &'static str },
    /// Another library's data cannot be a tensor, or a tensor cannot be given to that library.
    #[error("cannot convert {what}: {reason}")]
    Convert { what: &'static str, reason: String },
    /// A raw operation was given something that it does not take.
    #[error("`{operation}` needs {needs}")]
    Raw { operation: &'static str, needs: &'static str },

    /// A ready-made op was given shapes or options that do not go together.
    #[error("`{op}` cannot run: {reason}")]
    Operands { op: &'static str, reason: String },

    /// A tensor is not on the device of the launch.
    #[error("argument `{argument}` of `{kernel}` is on {found}, but the launch is on {expected}")]
    WrongDevice { kernel: String, argument: String, found: String, expected: String },
    /// An output shares imported memory with another argument.
    #[error("output `{output}` of `{kernel}` overlaps argument `{other}` in memory")]
    Overlap { kernel: String, output: String, other: String },
    /// No argument says where to run.
    #[error("`{kernel}` takes no tensor, so its launch needs `device = ...`")]
    NoDevice { kernel: String },
    /// The number of blocks would not fit a `u64`.
    #[error("grid {grid:?} has more than 2^64 - 1 blocks")]
    GridTooLarge { grid: [u64; 3] },
    /// A file could not be written under `TILE_DUMP`.
    #[error("cannot write {path:?} for TILE_DUMP: {cause}")]
    Dump { path: PathBuf, cause: std::io::Error },

    /// A list of values or of schedules is empty.
    #[error("`tune!` has nothing to try: one of its lists is empty")]
    NoCandidates,
    /// Two trials of the tuner gave results that rounding does not explain.
    #[error(
        "the candidates of `{kernel}` disagree: `{element}` is {} with {}, but {} with {}\n\
         help: check the grid; if the kernel's results may differ so, set `tolerance` or `compare = false`",
        values[0], trials[0], values[1], trials[1]
    )]
    Disagreement {
        kernel: String,
        element: String,
        trials: Box<[String; 2]>,
        values: Box<[String; 2]>,
    },

    /// A GPU has all the queues that it can.
    #[error("{device} already has {limit} queues: drop one, or share them")]
    TooManyQueues { device: String, limit: usize },
    /// The closure of a graph asked for something that cannot be replayed.
    #[error("cannot {action} while recording a graph")]
    Recording { action: &'static str },
    /// A graph uses a tensor that it does not own, or that has since been replaced.
    #[error("the graph {verb} a tensor of {bytes} bytes that its buffers do not lend it for that")]
    GraphBuffer { verb: &'static str, bytes: usize },
    /// A file could not be read or written.
    #[error("cannot {verb} {path:?}: {cause}")]
    File { verb: &'static str, path: PathBuf, cause: std::io::Error },

    /// The driver or the simulator refused a module.
    #[error("{device} refused the code of `{entry}`: {log}")]
    ModuleRefused { device: String, entry: String, log: String },
    /// A kernel faulted. What it was writing is unspecified, and a GPU stays unusable until the
    /// process ends.
    #[error("a kernel faulted on {device}: {cause}")]
    Fault { device: String, cause: String },
    /// Any other failure of the driver or the simulator.
    #[error("{call} failed on {device}: {cause}")]
    Driver { device: String, call: &'static str, cause: String },
}

/// Where and why a kernel stopped: in the first block of the grid that did, with axis 0 fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The kernel's name.
    pub kernel: String,
    /// What the assertion or the panic said.
    pub message: String,
    /// The file that holds it.
    pub file: String,
    /// Its line, from 1.
    pub line: u32,
    /// The file and line of each helper call that led there, innermost first.
    pub callers: Vec<(String, u32)>,
    /// The block's place in the grid.
    pub block: [u64; 3],
    /// The first lane of the condition that was false. It is empty for a scalar.
    pub lane: Vec<usize>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { kernel, message, file, line, callers, block, lane } = self;
        write!(f, "`{kernel}` failed at {file}:{line}, in block {block:?}")?;
        if !lane.is_empty() {
            write!(f, ", lane {lane:?}")?;
        }
        write!(f, ": {message}")?;
        callers.iter().try_for_each(|(file, line)| write!(f, "\n  called from {file}:{line}"))
    }
}

impl From<Diagnostics> for Error {
    fn from(mistakes: Diagnostics) -> Error {
        Error::Compile(mistakes)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
