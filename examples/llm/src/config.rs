//! A model's sizes, from its `config.json`. Whatever would make `transformers` compute something
//! that we do not is refused by name.

use std::f64::consts::TAU;
use std::num::NonZeroU32;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tile_ops::Rope;

/// The sizes of a Llama-style model.
#[derive(Clone, Debug)]
pub struct Config {
    /// How many tokens there are.
    pub vocabulary: usize,
    /// The width of the residual stream.
    pub hidden: usize,
    /// The width inside each MLP.
    pub inner: usize,
    /// How many times attention and an MLP come in turn.
    pub layers: usize,
    /// Heads of queries.
    pub heads: usize,
    /// Heads of keys and values, which divides `heads`.
    pub key_heads: usize,
    /// The width of a head.
    pub depth: usize,
    /// The most tokens in a sequence.
    pub context: usize,
    /// Of the RMS norms.
    pub epsilon: f32,
    /// RoPE's, in radians for each position.
    pub frequencies: Vec<f64>,
    /// Whether the embedding also makes the logits.
    pub tied: bool,
}

impl Config {
    /// Reads a `config.json`.
    pub fn parse(json: &Value) -> Result<Config> {
        refuse_other_models(json)?;
        let size =
            |key| anyhow::Ok(optional::<NonZeroU32>(json, key)?.map(|size| size.get() as usize));
        let needed = |key| size(key)?.with_context(|| format!("it has no `{key}`"));
        let (hidden, heads) = (needed("hidden_size")?, needed("num_attention_heads")?);
        let key_heads = size("num_key_value_heads")?.unwrap_or(heads);
        let depth = size("head_dim")?.unwrap_or(hidden / heads);
        ensure!(
            heads % key_heads == 0,
            "`num_key_value_heads` does not divide `num_attention_heads`"
        );
        ensure!(
            depth % 2 == 0 && (2..=256).contains(&depth),
            "`head_dim` is {depth}, but must be even and from 2 to 256"
        );
        // Within its window, Mistral is Llama. One that does not name its window has the default.
        let window = match json.get("sliding_window") {
            _ if json["model_type"] != "mistral" => None,
            Some(_) => size("sliding_window")?,
            None => Some(4096),
        };
        Ok(Config {
            vocabulary: needed("vocab_size")?,
            hidden,
            inner: needed("intermediate_size")?,
            layers: needed("num_hidden_layers")?,
            heads,
            key_heads,
            depth,
            context: needed("max_position_embeddings")?.min(window.unwrap_or(usize::MAX)),
            epsilon: positive(json, "rms_norm_eps")?.unwrap_or(1e-6) as f32,
            frequencies: frequencies(json, depth)?,
            tied: optional(json, "tie_word_embeddings")?.unwrap_or(false),
        })
    }

    /// A model of odd sizes that is small enough for the simulator.
    pub fn tiny() -> Config {
        Config {
            vocabulary: 203,
            hidden: 72,
            inner: 100,
            layers: 2,
            heads: 6,
            key_heads: 2,
            depth: 16,
            context: 512,
            epsilon: 1e-5,
            frequencies: Rope::frequencies(1e4, 16),
            tied: true,
        }
    }
}

fn refuse_other_models(json: &Value) -> Result<()> {
    ensure!(!json["model_type"].is_null(), "it has no `model_type`");
    let supported = [
        ("model_type", vec![json!("llama"), json!("mistral")]),
        ("architectures", vec![json!(["LlamaForCausalLM"]), json!(["MistralForCausalLM"])]),
        ("hidden_act", vec![json!("silu"), json!("swish")]),
        ("attention_bias", vec![json!(false)]),
        ("mlp_bias", vec![json!(false)]),
        ("rope_interleaved", vec![json!(false)]),
        ("quantization_config", vec![]),
        ("auto_map", vec![]),
        ("layer_types", vec![]),
    ];
    for (key, values) in supported {
        let found = &json[key];
        if !found.is_null() && !values.contains(found) {
            ensure!(!values.is_empty(), "a model with `{key}` is not supported");
            let values = Vec::from_iter(values.iter().map(Value::to_string)).join(" or ");
            bail!("`{key}` is {found}, but only {values} is supported");
        }
    }
    Ok(())
}

/// Before version 5, `transformers` saved `rope_theta` and `rope_scaling`; now it saves both as
/// `rope_parameters`.
fn frequencies(json: &Value, depth: usize) -> Result<Vec<f64>> {
    let old = &json["rope_scaling"];
    let rope = if old.is_null() { &json["rope_parameters"] } else { old };
    ensure!(rope.is_null() || rope.is_object(), "RoPE's parameters are {rope}, not an object");
    let in_either = |key| anyhow::Ok(positive(rope, key)?.or(positive(json, key)?));
    let needed = |key| in_either(key)?.with_context(|| format!("RoPE's scaling has no `{key}`"));
    ensure!(
        in_either("partial_rotary_factor")?.is_none_or(|share| share == 1.0),
        "a model with `partial_rotary_factor` is not supported"
    );
    let plain = Rope::frequencies(in_either("rope_theta")?.unwrap_or(1e4), depth).into_iter();
    let kind: Option<String> = optional(rope, "rope_type")?.or(optional(rope, "type")?);
    match kind.as_deref().unwrap_or("default") {
        "default" => Ok(plain.collect()),
        "linear" => needed("factor").map(|factor| plain.map(|it| it / factor).collect()),
        // Pairs that turn few times in the original context are slowed, and the quick ones are not.
        "llama3" => {
            let (factor, context) =
                (needed("factor")?, needed("original_max_position_embeddings")?);
            let (few, many) = (needed("low_freq_factor")?, needed("high_freq_factor")?);
            ensure!(few < many, "`low_freq_factor` is not below `high_freq_factor`");
            let slowed = |frequency: f64| {
                let kept = ((context * frequency / TAU - few) / (many - few)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / factor)
            };
            Ok(plain.map(slowed).collect())
        }
        kind => bail!("`rope_type` is {kind:?}, but only default, linear or llama3 is supported"),
    }
}

fn optional<T: DeserializeOwned>(json: &Value, key: &str) -> Result<Option<T>> {
    serde::Deserialize::deserialize(&json[key]).with_context(|| format!("`{key}` is wrong"))
}

fn positive(json: &Value, key: &str) -> Result<Option<f64>> {
    let value = optional(json, key)?;
    ensure!(value.is_none_or(|value| value > 0.0), "`{key}` is not above 0");
    Ok(value)
}
