//! The checks that an op makes before it launches anything, so that a refusal changes no tensor.

use tile_kernel::{Error, Tensor};

/// An op's name, for the errors about its operands.
#[derive(Clone, Copy)]
pub(crate) struct Op(pub &'static str);

impl Op {
    /// Refuses the call unless `holds`.
    pub fn require(self, holds: bool, reason: impl FnOnce() -> String) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(Error::Operands { op: self.0, reason: reason() }) }
    }

    /// Refuses the call unless the operand `name` has this shape. `axes` says what the extents
    /// stand for, as in `"rows, columns"`.
    pub fn shape<T, const N: usize>(
        self,
        name: &str,
        tensor: &Tensor<T, N>,
        axes: &str,
        expected: [usize; N],
    ) -> Result<(), Error> {
        let found = tensor.shape();
        self.require(found == expected, || {
            format!("`{name}` has shape {found:?}, but must be [{axes}], which is {expected:?}")
        })
    }

    /// Refuses the call unless the operand `name` has the shape of the operand `other`.
    pub fn like<T, U, const N: usize>(
        self,
        name: &str,
        tensor: &Tensor<T, N>,
        other: &str,
        model: &Tensor<U, N>,
    ) -> Result<(), Error> {
        let (found, expected) = (tensor.shape(), model.shape());
        self.require(found == expected, || {
            format!("`{name}` has shape {found:?}, but must have that of `{other}`, {expected:?}")
        })
    }
}
