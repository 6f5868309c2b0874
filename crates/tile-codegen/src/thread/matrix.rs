//! Vulkan's cooperative matrices. A register holds one, spread over a subgroup in a way that only
//! the driver knows, so it can be carried by loops and used by these instructions, and nothing else.

use tile_ir::Dtype;

/// The place of a matrix in `accumulator + left right`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Left,
    Right,
    Accumulator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatrixType {
    pub dtype: Dtype,
    pub extents: [u8; 2],
    pub part: Part,
}

/// How a matrix lies in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lines {
    /// Whether its contiguous lines are columns, and not rows.
    pub are_columns: bool,
    /// The bytes from one to the next.
    pub stride: u32,
}

/// What a whole subgroup does together. Operands are listed in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Matrix {
    /// `[x]`: every element is `x`.
    Fill(MatrixType),
    /// `[address]`
    Load(MatrixType, Lines),
    /// `[address, matrix]`
    Store(Lines),
    /// `[left, right, accumulator]`
    MulAdd,
}
