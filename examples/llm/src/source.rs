//! Where weights come from, by the names that `transformers` gives them. They are handed over a few
//! rows at a time, so that the host never holds a matrix.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use safetensors::Dtype;
use tile_kernel::{Float, bf16, f16};
use tile_ops::WeightOf;

use crate::Checkpoint;

pub(crate) const EMBEDDING: &str = "model.embed_tokens.weight";
pub(crate) const FINAL_NORM: &str = "model.norm.weight";
pub(crate) const HEAD: &str = "lm_head.weight";

const PIECE_BYTES: usize = 1 << 18;

/// The name of a layer's weight, such as `mlp.up_proj`.
pub(crate) fn in_layer(layer: usize, part: &str) -> String {
    format!("model.layers.{layer}.{part}.weight")
}

/// A type that weights are saved in.
pub trait Weight: Float + WeightOf<f32> + Pod + Into<f64> {
    /// Its name in a file.
    const STORED: Dtype;

    /// Whether it is neither infinite nor NaN.
    fn is_finite(self) -> bool;
}

macro_rules! weights {
    ($($ty:ident $stored:ident)*) => {$(
        impl Weight for $ty {
            const STORED: Dtype = Dtype::$stored;

            fn is_finite(self) -> bool {
                $ty::is_finite(self)
            }
        }
    )*};
}

weights!(f32 F32 f16 F16 bf16 BF16);

/// A model's weights.
#[derive(Debug)]
pub enum Source {
    /// Those that were saved.
    Saved(Checkpoint),
    /// Random ones from a seed, of sizes that keep every layer's output near 1.
    Random(u64),
}

impl Source {
    /// The type of the matrices. Random ones can be of any, and this says `bf16`.
    pub fn dtype(&self) -> Result<Dtype> {
        match self {
            Source::Saved(checkpoint) => Ok(checkpoint.entry(EMBEDDING)?.dtype),
            Source::Random(_) => Ok(Dtype::BF16),
        }
    }

    /// The matrix that makes the logits. One that was saved is used even if the config ties it.
    pub(crate) fn head(&self, tied: bool) -> &'static str {
        let is_saved = matches!(self, Source::Saved(checkpoint) if checkpoint.entry(HEAD).is_ok());
        if tied && !is_saved { EMBEDDING } else { HEAD }
    }

    /// Fails unless `name` has this shape and type.
    pub(crate) fn require<W: Weight>(&self, name: &str, shape: &[usize]) -> Result<()> {
        let Source::Saved(checkpoint) = self else { return Ok(()) };
        let entry = checkpoint.entry(name)?;
        let (found, dtype) = (&entry.shape, entry.dtype);
        ensure!(found == shape, "{name:?} has shape {found:?}, but the config gives {shape:?}");
        ensure!(dtype == W::STORED, "{name:?} is of {dtype}, but must be of {}", W::STORED);
        Ok(())
    }

    /// Gives `take` the whole of `name`, in runs of rows, each with the number of its first.
    pub(crate) fn read<W: Weight>(
        &self,
        name: &str,
        shape: &[usize],
        mut take: impl FnMut(usize, &[W]) -> Result<()>,
    ) -> Result<()> {
        self.require::<W>(name, shape)?;
        let (rows, cols) = (shape[0], shape[1..].iter().product::<usize>());
        let step = PIECE_BYTES.div_ceil(cols * size_of::<W>());
        let (mut fill, mut piece) = (self.filler::<W>(name, shape)?, Vec::new());
        for first in (0..rows).step_by(step) {
            piece.resize(step.min(rows - first) * cols, W::ZERO);
            fill(&mut piece)?;
            take(first, &piece)?;
        }
        Ok(())
    }

    /// A norm's weights, which may be saved in another type than the matrices.
    pub(crate) fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        let dtype = match self {
            Source::Saved(checkpoint) => checkpoint.entry(name)?.dtype,
            Source::Random(_) => Dtype::F32,
        };
        let values = match dtype {
            Dtype::F16 => self.whole::<f16>(name, &[len]),
            Dtype::BF16 => self.whole::<bf16>(name, &[len]),
            _ => self.whole::<f32>(name, &[len]),
        };
        Ok(values?.into_iter().map(|value| value as f32).collect())
    }

    pub(crate) fn whole<W: Weight>(&self, name: &str, shape: &[usize]) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.read::<W>(name, shape, |_, piece| {
            values.extend(piece.iter().map(|&value| value.into()));
            Ok(())
        })?;
        Ok(values)
    }

    /// What writes the next elements of `name` into a slice.
    fn filler<'a, W: Weight>(&'a self, name: &'a str, shape: &[usize]) -> Result<Filler<'a, W>> {
        match self {
            Source::Saved(checkpoint) => {
                let entry = checkpoint.entry(name)?;
                let failure = move || format!("cannot read {name:?} from {:?}", entry.file);
                let mut file = entry.open().with_context(failure)?;
                Ok(Box::new(move |piece| {
                    file.read_exact(bytemuck::cast_slice_mut(piece)).with_context(failure)?;
                    // Unlike `all`, this is vectorised.
                    let finite = piece.iter().fold(true, |all, value| all & value.is_finite());
                    ensure!(finite, "{:?} is damaged: {name:?} has NaN or infinity", entry.file);
                    Ok(())
                }))
            }
            &Source::Random(seed) => {
                let seed = name.bytes().fold(seed, |seed, byte| {
                    fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..)
                });
                let mut rng = fastrand::Rng::with_seed(seed);
                let (mean, reach) =
                    shape.get(1).map_or((1.0, 0.5), |&cols| (0.0, (3.0 / cols as f64).sqrt()));
                Ok(Box::new(move |piece| {
                    piece.fill_with(|| W::from_f64(mean + reach * (2.0 * rng.f64() - 1.0)));
                    Ok(())
                }))
            }
        }
    }
}

type Filler<'a, W> = Box<dyn FnMut(&mut [W]) -> Result<()> + 'a>;
