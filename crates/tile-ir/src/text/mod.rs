//! The text form: [`Kernel`]'s `Display` writes it and [`parse`] reads it.
//!
//! ```
//! let kernel = tile_ir::text::parse("
//!     kernel scale
//!     param x: tensor<f32, 1> strides [1]
//!     param y: mut tensor<f32, 1>
//!     {
//!       %block = block_id 0
//!       %at = mul %block, 64          // a literal becomes a constant
//!       %x: f32[64] = load x[%at]     // the window is the whole tensor unless it says more
//!       %y = mul %x, 0.5
//!       store y[%at], %y
//!     }
//! ")?;
//! let printed = kernel.to_string();
//! assert_eq!(tile_ir::text::parse(&printed)?.to_string(), printed);
//! # Ok::<(), tile_ir::text::ParseError>(())
//! ```
//!
//! `{:#}` prints sources and spans too. `docs/ir.md` has the whole grammar.

mod body;
mod header;
mod print;
mod tokens;

use crate::{Kernel, Position};

/// Why a text is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}: {message}", position.line, position.column)]
pub struct ParseError {
    /// Where in the text.
    pub position: Position,
    /// What is wrong there.
    pub message: String,
}

/// Reads a kernel, which is valid at [`Stage::Traced`](crate::Stage::Traced) at least.
pub fn parse(text: &str) -> Result<Kernel, ParseError> {
    let mut tokens = tokens::Tokens::new(text)?;
    let builder = header::parse(&mut tokens)?;
    body::parse(tokens, builder)
}
