//! The forward pass, and greedy decoding.
//!
//! The prompt goes through in chunks, by plain launches. Each later token is one replay of a graph,
//! which finds its token and its position on the device, and leaves the next ones there.

use anyhow::{Result, ensure};
use tile_kernel::prelude::*;
use tile_kernel::{Buffers, Error, Loans, ViewMut};
use tile_ops::{
    Activation, Attention, CacheSlots, Decoding, Fused, Pairing, Rope, argmax, attention,
    decode_attention, embedding, fused_matmul, gated_matmul, matmul, rms_norm,
};

use crate::{Config, Model, Weight};

/// The tokens of a prompt that go through together, which bounds the activations' memory.
const CHUNK: usize = 256;

/// The likeliest continuation of a prompt, token by token, until its cache is full.
#[derive(Debug)]
pub struct Decoder<'a, W: Weight> {
    graph: Graph<(&'a Model<W>, Memory, Cursor)>,
    given: usize,
    most: usize,
}

/// What the layers keep of a sequence.
struct Memory {
    rope: Rope,
    caches: Vec<Cache>,
    /// Of the token that comes next.
    logits: Tensor<f32, 2>,
}

/// A layer's keys and values, as `[1, key heads, capacity, depth]`.
type Cache = [Tensor<f32, 4>; 2];

/// The newest token, its position, and the length of the sequence with it.
type Cursor = [Tensor<u32, 1>; 3];

/// How long the sequence is with the tokens that are going through.
#[derive(Clone, Copy)]
enum Length<'a> {
    Known(usize),
    OnDevice(&'a Tensor<u32, 1>),
}

impl<'a, W: Weight> Decoder<'a, W> {
    /// Reads `prompt`, and makes room for `most` more tokens, or as many as the model's context has.
    pub fn new(model: &'a Model<W>, prompt: &[u32], most: usize) -> Result<Self> {
        let (&Config { vocabulary, context, .. }, length) = (&model.config, prompt.len());
        ensure!(length > 0, "the prompt has no tokens");
        ensure!(
            length < context,
            "the prompt has {length} tokens, but the model's context is {context}"
        );
        let unknown = prompt.iter().find(|&&token| token as usize >= vocabulary);
        ensure!(unknown.is_none(), "the prompt has a token past the model's {vocabulary}");

        let (device, most) = (model.embedding.device(), most.min(context - length));
        let list = |values: &[u32]| Tensor::from_slice(device, values, [values.len()]);
        let mut memory = Memory::new(device, &model.config, length + most)?;
        let mut cursor = [list(&[0])?, list(&[length as u32])?, list(&[length as u32 + 1])?];
        for (chunk, start) in prompt.chunks(CHUNK).zip((0..).step_by(CHUNK)) {
            let end = start + chunk.len();
            let positions = list(&Vec::from_iter(start as u32..end as u32))?;
            let hidden =
                model.forward(&mut memory, &list(chunk)?, &positions, Length::Known(end))?;
            if end == length {
                model.choose(&hidden, &mut memory.logits, &mut cursor[0])?;
            }
        }
        let graph = Graph::record(device, (model, memory, cursor), |(model, memory, cursor)| {
            let [token, position, length] = cursor;
            let hidden = model.forward(memory, token, position, Length::OnDevice(length))?;
            model.choose(&hidden, &mut memory.logits, token)?;
            launch!(advance(position, length), grid = [1])
        })?;
        Ok(Decoder { graph, given: 0, most })
    }

    /// The logits from which the last token was chosen.
    pub fn logits(&self) -> Result<Vec<f32>, Error> {
        self.graph.buffers().1.logits.to_vec()
    }

    /// The size of the keys and values.
    pub fn cache_bytes(&self) -> usize {
        let caches = self.graph.buffers().1.caches.as_flattened();
        caches.iter().map(Tensor::len).sum::<usize>() * size_of::<f32>()
    }

    fn step(&mut self) -> Result<u32, Error> {
        if self.given > 0 {
            self.graph.replay()?;
        }
        self.given += 1;
        Ok(self.graph.buffers().2[0].to_vec()?[0])
    }
}

impl<W: Weight> Iterator for Decoder<'_, W> {
    type Item = Result<u32, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.given < self.most).then(|| self.step())
    }
}

#[tile_kernel]
fn advance(position: &mut Tensor<u32, 1>, length: &mut Tensor<u32, 1>) {
    let next = length.load([0], [1]);
    position.store([0], next);
    length.store([0], next + 1);
}

impl Memory {
    fn new(device: &Device, config: &Config, capacity: usize) -> Result<Memory, Error> {
        let cache = || Tensor::zeros(device, [1, config.key_heads, capacity, config.depth]);
        Ok(Memory {
            caches: (0..config.layers)
                .map(|_| Ok([cache()?, cache()?]))
                .collect::<Result<_, Error>>()?,
            rope: Rope::new(device, &config.frequencies, capacity, Pairing::Halves)?,
            logits: Tensor::zeros(device, [1, config.vocabulary])?,
        })
    }
}

impl Buffers for Memory {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        self.rope.lend(loans);
        self.caches.lend(loans);
        self.logits.lend(loans);
    }
}

impl<W: Weight> Model<W> {
    /// Adds `tokens` to the caches, and gives the residual stream after the last layer.
    fn forward(
        &self,
        memory: &mut Memory,
        tokens: &Tensor<u32, 1>,
        positions: &Tensor<u32, 1>,
        length: Length<'_>,
    ) -> Result<Tensor<f32, 2>, Error> {
        let (&Config { hidden, inner, heads, key_heads, depth, epsilon, .. }, n) =
            (&self.config, tokens.len());
        let rows = |width| Tensor::<f32, 2>::scratch(tokens.device(), [n, width]);
        let (mut stream, mut normal, mut gated) = (rows(hidden)?, rows(hidden)?, rows(inner)?);
        let (mut qkv, mut mixed) = (rows((heads + 2 * key_heads) * depth)?, rows(heads * depth)?);
        let mut queries = Tensor::scratch(tokens.device(), [n, heads, depth])?;
        let added = Fused { accumulate: true, ..Fused::default() };

        embedding(&self.embedding, tokens, &mut stream)?;
        for (layer, cache) in self.layers.iter().zip(&mut memory.caches) {
            rms_norm(&stream, &layer.attention_norm, &mut normal, epsilon)?;
            matmul(&normal, &layer.qkv.t(), &mut qkv)?;
            let each_head = qkv.reshape([n, heads + 2 * key_heads, depth])?;
            remember(&memory.rope, &each_head, positions, &mut queries, cache)?;
            attend(&queries, cache, length, mixed.view_mut().reshape([n, heads, depth])?)?;
            fused_matmul(&mixed, &layer.out.t(), &mut stream, added)?;
            rms_norm(&stream, &layer.mlp_norm, &mut normal, epsilon)?;
            gated_matmul(&normal, &layer.gate.t(), &layer.up.t(), &mut gated, Activation::Silu)?;
            fused_matmul(&gated, &layer.down.t(), &mut stream, added)?;
        }
        Ok(stream)
    }

    /// Finds the logits that follow the last row of `stream`, and the greatest of them.
    fn choose(
        &self,
        stream: &Tensor<f32, 2>,
        logits: &mut Tensor<f32, 2>,
        token: &mut Tensor<u32, 1>,
    ) -> Result<(), Error> {
        let [n, hidden] = stream.shape();
        let last = stream.slice([n - 1..n, 0..hidden])?;
        let mut normal = Tensor::scratch(stream.device(), [1, hidden])?;
        rms_norm(&last, &self.final_norm, &mut normal, self.config.epsilon)?;
        let head = self.head.as_ref().unwrap_or(&self.embedding);
        matmul(&normal, &head.t(), logits)?;
        argmax(logits, token)
    }
}

/// Turns `qkv`'s first heads into `queries`, and caches the others.
fn remember(
    rope: &Rope,
    qkv: &Tensor<f32, 3>,
    positions: &Tensor<u32, 1>,
    queries: &mut Tensor<f32, 3>,
    cache: &mut Cache,
) -> Result<(), Error> {
    let ([n, heads, depth], [_, key_heads, capacity, _]) = (queries.shape(), cache[0].shape());
    let [q, k, v] = [(0, heads), (heads, key_heads), (heads + key_heads, key_heads)]
        .map(|(first, count)| qkv.slice([0..n, first..first + count, 0..depth]));
    let [keys, values] = cache
        .each_mut()
        .map(|it| it.view_mut().reshape([key_heads, capacity, depth])?.permute([1, 0, 2]));
    let (q, k, v) = (q?, k?, v?);
    let cache = CacheSlots { keys: &mut keys?, values: &mut values?, slots: positions };
    rope.apply_and_cache([&q, &k, &v], positions, queries, cache)
}

/// `queries` and `mixed` are `[tokens, heads, depth]`.
fn attend(
    queries: &Tensor<f32, 3>,
    [keys, values]: &Cache,
    length: Length<'_>,
    mut mixed: ViewMut<'_, f32, 3>,
) -> Result<(), Error> {
    match length {
        Length::OnDevice(length) => {
            decode_attention(queries, keys, values, length, &mut mixed, Decoding::default())
        }
        Length::Known(length) => {
            let ([n, heads, depth], by_head) = (queries.shape(), [0, 2, 1, 3]);
            let queries = queries.reshape([1, n, heads, depth])?.permute(by_head)?;
            let mut mixed = mixed.reshape([1, n, heads, depth])?.permute(by_head)?;
            let filled = || [0..1, 0..keys.dim(1), 0..length, 0..depth];
            let (keys, values) = (keys.slice(filled())?, values.slice(filled())?);
            let causal = Attention { causal: true, ..Attention::default() };
            attention(&queries, &keys, &values, &mut mixed, causal)
        }
    }
}
