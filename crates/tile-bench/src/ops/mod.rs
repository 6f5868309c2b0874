//! The ops of `tile-ops` beside PyTorch in eager mode. Each is described once, for both the CPU's
//! race and the kit.
//!
//! To add one, list an [`Op`] in its family, and give `peers/torch_ops.py` or `torch_rows.py` a
//! function of its name.

mod applications;
mod attention;
pub mod kit;
mod operands;
mod products;
mod rows;

use anyhow::Result;
use tile_kernel::Device;

pub use self::operands::{Inputs, Prepared, prepared};
use crate::bench::{Scale, Work};

/// Each is a benchmark of the kit, whose ops share one run of Python.
pub const PRODUCTS: &[Op] = products::OPS;
pub const ATTENTION: &[Op] = attention::OPS;
pub const ROWS: &[Op] = rows::OPS;
pub const APPLICATIONS: &[Op] = applications::OPS;

pub type Dims = &'static [usize];

/// Makes an op's inputs, in the order of the Python function's parameters, and its outputs.
pub type Prepare = fn(&mut Inputs) -> Result<Prepared>;

pub struct Op {
    pub name: &'static str,
    /// For a GPU, and then for a rehearsal.
    pub gpu: (Prepare, [Dims; 2]),
    /// Sizes that fit the caches come first, and odd ones last.
    pub cpu: (Prepare, &'static [Dims]),
    /// On a GPU.
    pub work: fn(&[usize]) -> Work,
}

impl Op {
    /// The one size that a report has.
    pub fn at(&self, scale: Scale) -> (Prepare, Dims) {
        match scale {
            Scale::Gpu => (self.gpu.0, self.gpu.1[0]),
            Scale::Rehearsal => (self.gpu.0, self.gpu.1[1]),
            Scale::Cpu => (self.cpu.0, self.cpu.1[self.cpu.1.len() / 2]),
        }
    }
}

/// An op that has run once, and the inputs that it was given.
pub fn first_run(device: &Device, (prepare, dims): (Prepare, Dims)) -> Result<(Prepared, Inputs)> {
    let mut inputs = Inputs::new(device, dims);
    let mut op = prepare(&mut inputs)?;
    op.launch()?;
    Ok((op, inputs))
}
