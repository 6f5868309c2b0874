//! A model's weights on a device.

use std::collections::HashSet;

use anyhow::{Result, bail};
use tile_kernel::{Buffers, Device, Loans, Tensor};

use crate::source::{EMBEDDING, FINAL_NORM, HEAD, in_layer};
use crate::{Config, Source, Weight};

/// A model whose matrices are of type `W`. Each is `[outputs, inputs]`, as it was saved.
#[derive(Debug)]
pub struct Model<W: Weight> {
    pub(crate) config: Config,
    pub(crate) embedding: Tensor<W, 2>,
    pub(crate) layers: Vec<Layer<W>>,
    pub(crate) final_norm: Tensor<f32, 1>,
    /// `None` if it is the embedding.
    pub(crate) head: Option<Tensor<W, 2>>,
}

#[derive(Debug)]
pub(crate) struct Layer<W: Weight> {
    pub attention_norm: Tensor<f32, 1>,
    /// The rows that make queries, then keys, then values: one product in place of three.
    pub qkv: Tensor<W, 2>,
    pub out: Tensor<W, 2>,
    pub mlp_norm: Tensor<f32, 1>,
    pub gate: Tensor<W, 2>,
    pub up: Tensor<W, 2>,
    pub down: Tensor<W, 2>,
}

impl<W: Weight> Model<W> {
    /// Puts the weights on `device`. They must be just those that `config` describes.
    pub fn load(device: &Device, config: &Config, source: &Source) -> Result<Model<W>> {
        let mut loader = Loader { device, config, source, used: HashSet::new() };
        let mut table =
            |name: &str| loader.matrix([(name.into(), config.vocabulary)], config.hidden);
        let model = Model {
            config: config.clone(),
            embedding: table(EMBEDDING)?,
            head: (source.head(config.tied) == HEAD).then(|| table(HEAD)).transpose()?,
            layers: (0..config.layers).map(|layer| loader.layer(layer)).collect::<Result<_>>()?,
            final_norm: loader.norm(FINAL_NORM.into())?,
        };
        loader.refuse_the_rest()?;
        Ok(model)
    }

    /// The size of the weights.
    pub fn bytes(&self) -> usize {
        let matrices: usize = self.matrices().map(Tensor::len).sum();
        matrices * size_of::<W>() + self.norms().map(Tensor::len).sum::<usize>() * size_of::<f32>()
    }

    fn matrices(&self) -> impl Iterator<Item = &Tensor<W, 2>> {
        let layers =
            self.layers.iter().flat_map(|it| [&it.qkv, &it.out, &it.gate, &it.up, &it.down]);
        layers.chain([&self.embedding]).chain(&self.head)
    }

    fn norms(&self) -> impl Iterator<Item = &Tensor<f32, 1>> {
        let layers = self.layers.iter().flat_map(|it| [&it.attention_norm, &it.mlp_norm]);
        layers.chain([&self.final_norm])
    }
}

impl<W: Weight> Buffers for &Model<W> {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.matrices().for_each(|matrix| loans.read(matrix));
        self.norms().for_each(|norm| loans.read(norm));
    }
}

struct Loader<'a> {
    device: &'a Device,
    config: &'a Config,
    source: &'a Source,
    used: HashSet<String>,
}

impl Loader<'_> {
    fn layer<W: Weight>(&mut self, layer: usize) -> Result<Layer<W>> {
        let &Config { hidden, inner, heads, key_heads, depth, .. } = self.config;
        let part = |name, rows| (in_layer(layer, name), rows);
        let qkv = [
            part("self_attn.q_proj", heads * depth),
            part("self_attn.k_proj", key_heads * depth),
            part("self_attn.v_proj", key_heads * depth),
        ];
        Ok(Layer {
            attention_norm: self.norm(in_layer(layer, "input_layernorm"))?,
            qkv: self.matrix(qkv, hidden)?,
            out: self.matrix([part("self_attn.o_proj", hidden)], heads * depth)?,
            mlp_norm: self.norm(in_layer(layer, "post_attention_layernorm"))?,
            gate: self.matrix([part("mlp.gate_proj", inner)], hidden)?,
            up: self.matrix([part("mlp.up_proj", inner)], hidden)?,
            down: self.matrix([part("mlp.down_proj", hidden)], inner)?,
        })
    }

    /// The named matrices, of so many rows each, one above another.
    fn matrix<W: Weight, const PARTS: usize>(
        &mut self,
        parts: [(String, usize); PARTS],
        cols: usize,
    ) -> Result<Tensor<W, 2>> {
        // A config that is wrong should be called that, before it asks for too much memory.
        parts.iter().try_for_each(|(name, rows)| self.source.require::<W>(name, &[*rows, cols]))?;
        let mut matrix = Tensor::scratch(self.device, [parts.iter().map(|it| it.1).sum(), cols])?;
        let mut above = 0;
        for (name, rows) in parts {
            self.source.read(&name, &[rows, cols], |first, piece| {
                let rows = above + first..above + first + piece.len() / cols;
                Ok(matrix.slice_mut([rows, 0..cols])?.copy_from_slice(piece)?)
            })?;
            above += rows;
            self.used.insert(name);
        }
        Ok(matrix)
    }

    fn norm(&mut self, name: String) -> Result<Tensor<f32, 1>> {
        let values = self.source.vector(&name, self.config.hidden)?;
        self.used.insert(name);
        Ok(Tensor::from_slice(self.device, &values, [values.len()])?)
    }

    /// A tensor that is left over, such as a bias, belongs to a model that this is not. Old files
    /// also hold RoPE's frequencies, which the config gives.
    fn refuse_the_rest(&self) -> Result<()> {
        let Source::Saved(checkpoint) = self.source else { return Ok(()) };
        let is_known =
            |name: &str| self.used.contains(name) || name.ends_with("rotary_emb.inv_freq");
        match checkpoint.names().find(|name| !is_known(name)) {
            Some(name) => bail!("the weights have {name:?}, which a Llama of this config does not"),
            None => Ok(()),
        }
    }
}
