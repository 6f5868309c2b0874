//! Llama-style language models, with every layer a kernel of `tile-ops`.
//!
//! A [`Config`] and a [`Source`] of weights make a [`Model`] on a device, and a [`Decoder`] continues
//! a prompt with it. Weights stay in the type that they were saved in; all else is `f32`.

mod checkpoint;
mod config;
mod decoder;
mod model;
mod reference;
mod source;

pub use checkpoint::Checkpoint;
pub use config::Config;
pub use decoder::Decoder;
pub use model::Model;
pub use reference::check;
pub use source::{Source, Weight};
