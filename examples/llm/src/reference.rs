//! The same model in plain Rust and `f64`: the whole sequence at once, with no cache and no kernel.

use anyhow::{Result, ensure};

use crate::source::{EMBEDDING, FINAL_NORM, in_layer};
use crate::{Config, Decoder, Model, Source, Weight};

/// Of the largest logit. Rounding to `f32` explains a tenth of it, and to 16 bits far more.
const TOLERANCE: f64 = 1e-4;

/// A row for each token.
type Rows = Vec<Vec<f64>>;

/// Decodes `count` tokens, and fails unless each is the greatest of logits that agree with those of
/// plain Rust in `f64`. Gives the greatest error, as a share of the largest logit.
pub fn check<W: Weight>(
    model: &Model<W>,
    source: &Source,
    prompt: &[u32],
    count: usize,
) -> Result<f64> {
    let mut decoder = Decoder::new(model, prompt, count)?;
    let (mut tokens, mut found) = (prompt.to_vec(), Vec::new());
    while let Some(token) = decoder.next() {
        tokens.push(token?);
        found.push(decoder.logits()?);
    }
    let reference = Reference { config: &model.config, source, read: Source::whole::<W> };
    let expected = reference.logits(&tokens[..tokens.len() - 1], prompt.len() - 1)?;
    let mut worst = 0.0_f64;
    for (step, (found, expected)) in found.iter().zip(expected).enumerate() {
        let largest = expected.iter().fold(0.0, |most: f64, logit| most.max(logit.abs()));
        let chosen = found[tokens[prompt.len() + step] as usize];
        for (token, (&found, expected)) in found.iter().zip(expected).enumerate() {
            let error = (f64::from(found) - expected).abs() / largest;
            ensure!(error <= TOLERANCE, "at step {step}, logit {token} is {found}, not {expected}");
            ensure!(
                found <= chosen,
                "at step {step}, token {token} is likelier than the one chosen"
            );
            worst = worst.max(error);
        }
    }
    Ok(worst)
}

struct Reference<'a> {
    config: &'a Config,
    source: &'a Source,
    read: fn(&Source, &str, &[usize]) -> Result<Vec<f64>>,
}

impl Reference<'_> {
    /// Those that follow each of `tokens[first..]`.
    fn logits(&self, tokens: &[u32], first: usize) -> Result<Rows> {
        let &Config { vocabulary, hidden, layers, tied, .. } = self.config;
        let table = (self.read)(self.source, EMBEDDING, &[vocabulary, hidden])?;
        let row = |&token: &u32| table[token as usize * hidden..][..hidden].to_vec();
        let mut stream = Vec::from_iter(tokens.iter().map(row));
        drop(table);
        for layer in 0..layers {
            stream = combine(&stream, &self.attention(layer, &stream)?, |x, y| x + y);
            stream = combine(&stream, &self.mlp(layer, &stream)?, |x, y| x + y);
        }
        self.project(self.source.head(tied), vocabulary, &self.norm(FINAL_NORM, &stream[first..])?)
    }

    fn attention(&self, layer: usize, stream: &Rows) -> Result<Rows> {
        let &Config { hidden, heads, key_heads, depth, .. } = self.config;
        let x = self.norm(&in_layer(layer, "input_layernorm"), stream)?;
        let project = |name, heads| self.project(&in_layer(layer, name), heads * depth, &x);
        let queries = self.turn(project("self_attn.q_proj", heads)?);
        let keys = self.turn(project("self_attn.k_proj", key_heads)?);
        let values = project("self_attn.v_proj", key_heads)?;
        let mut mixed = vec![vec![0.0; heads * depth]; x.len()];
        for (position, (query, mixed)) in queries.iter().zip(&mut mixed).enumerate() {
            for (head, (query, mixed)) in
                query.chunks(depth).zip(mixed.chunks_mut(depth)).enumerate()
            {
                let start = head / (heads / key_heads) * depth;
                let score = |key: &Vec<f64>| dot(query, &key[start..]) / (depth as f64).sqrt();
                let scores = Vec::from_iter(keys[..=position].iter().map(score));
                let greatest = scores.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = scores.iter().map(|score| (score - greatest).exp()).sum();
                for (score, value) in scores.iter().zip(&values) {
                    let weight = (score - greatest).exp() / total;
                    mixed.iter_mut().zip(&value[start..]).for_each(|(sum, x)| *sum += weight * x);
                }
            }
        }
        self.project(&in_layer(layer, "self_attn.o_proj"), hidden, &mixed)
    }

    fn mlp(&self, layer: usize, stream: &Rows) -> Result<Rows> {
        let &Config { hidden, inner, .. } = self.config;
        let x = self.norm(&in_layer(layer, "post_attention_layernorm"), stream)?;
        let gate = self.project(&in_layer(layer, "mlp.gate_proj"), inner, &x)?;
        let up = self.project(&in_layer(layer, "mlp.up_proj"), inner, &x)?;
        let gated = combine(&gate, &up, |gate, up| gate / (1.0 + (-gate).exp()) * up);
        self.project(&in_layer(layer, "mlp.down_proj"), hidden, &gated)
    }

    fn turn(&self, mut rows: Rows) -> Rows {
        let Config { depth, frequencies, .. } = self.config;
        for (position, row) in rows.iter_mut().enumerate() {
            for head in row.chunks_mut(*depth) {
                for (k, frequency) in frequencies.iter().enumerate() {
                    let (sin, cos) = (position as f64 * frequency).sin_cos();
                    let (re, im) = (head[k], head[k + depth / 2]);
                    (head[k], head[k + depth / 2]) = (re * cos - im * sin, re * sin + im * cos);
                }
            }
        }
        rows
    }

    fn norm(&self, name: &str, rows: &[Vec<f64>]) -> Result<Rows> {
        let weights = self.source.vector(name, self.config.hidden)?;
        let normal = |row: &Vec<f64>| {
            let rms = (dot(row, row) / row.len() as f64 + f64::from(self.config.epsilon)).sqrt();
            row.iter().zip(&weights).map(|(x, &weight)| x / rms * f64::from(weight)).collect()
        };
        Ok(rows.iter().map(normal).collect())
    }

    fn project(&self, name: &str, outputs: usize, rows: &Rows) -> Result<Rows> {
        let inputs = rows.first().map_or(self.config.hidden, Vec::len);
        let matrix = (self.read)(self.source, name, &[outputs, inputs])?;
        let product = |row: &Vec<f64>| matrix.chunks(inputs).map(|line| dot(line, row)).collect();
        Ok(rows.iter().map(product).collect())
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn combine(a: &Rows, b: &Rows, each: impl Fn(f64, f64) -> f64) -> Rows {
    let row = |(a, b): (&Vec<f64>, &Vec<f64>)| a.iter().zip(b).map(|(&a, &b)| each(a, b)).collect();
    a.iter().zip(b).map(row).collect()
}
