//! The model on each device, and the command on folders that are whole, damaged or not supported.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use clap::Parser;
use llama::{Config, Decoder, Model, Source, Weight};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;
use tile_kernel::{Device, Target, bf16, f16};

use crate::{Options, run};

const LETTERS: &str = "abcdefgh<>";
const WEIGHTS: &str = "model.safetensors";

#[test]
fn the_logits_are_those_of_plain_rust_on_each_device() -> Result<()> {
    let devices = match std::env::var_os("TILE_DEVICE").filter(|name| !name.is_empty()) {
        Some(_) => vec![Device::best()?],
        None => vec![
            Device::cpu(),
            Device::simulated(Target::Sm80, 0)?,
            Device::simulated(Target::Sm90a, 0)?,
        ],
    };
    for device in devices {
        let (config, source) = (Config { tied: false, ..Config::tiny() }, Source::Random(1));
        let model = Model::<f16>::load(&device, &config, &source)?;
        llama::check(&model, &source, &[7, 202, 0], 4)?;
    }
    Ok(())
}

#[test]
fn a_prompt_may_be_one_token_or_several_chunks_but_must_fit_the_context() -> Result<()> {
    let (config, source) =
        (Config { context: 260, layers: 1, ..Config::tiny() }, Source::Random(2));
    let model = Model::<f32>::load(&Device::cpu(), &config, &source)?;
    let prompt = Vec::from_iter((0..260).map(|at| at * 7 % 203));
    llama::check(&model, &source, &prompt[..1], 3)?;
    llama::check(&model, &source, &prompt[..257], 3)?;
    assert_eq!(Decoder::new(&model, &prompt[..258], usize::MAX)?.count(), 2);
    for (prompt, words) in [(&prompt[..], "context is 260"), (&[], "no tokens"), (&[203], "past")] {
        assert_fails(Decoder::new(&model, prompt, 1).map(drop), words);
    }
    Ok(())
}

#[test]
fn the_check_notices_other_weights() -> Result<()> {
    let model = Model::<bf16>::load(&Device::cpu(), &Config::tiny(), &Source::Random(1))?;
    assert_fails(llama::check(&model, &Source::Random(2), &[1, 2], 1), "at step 0, logit");
    Ok(())
}

/// A saved model of one layer, whose tokens are letters.
struct Saved {
    folder: TempDir,
    tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl Saved {
    fn new<W: Weight>() -> Result<Saved> {
        let mut saved = Saved { folder: tempfile::tempdir()?, tensors: BTreeMap::new() };
        saved.add::<W>("model.embed_tokens", &[10, 8]);
        saved.add::<W>("lm_head", &[10, 8]);
        saved.add::<f32>("model.norm", &[8]);
        for (name, shape) in [
            ("input_layernorm", &[8][..]),
            ("post_attention_layernorm", &[8]),
            ("self_attn.q_proj", &[8, 8]),
            ("self_attn.k_proj", &[4, 8]),
            ("self_attn.v_proj", &[4, 8]),
            ("self_attn.o_proj", &[8, 8]),
            ("mlp.gate_proj", &[12, 8]),
            ("mlp.up_proj", &[12, 8]),
            ("mlp.down_proj", &[8, 12]),
        ] {
            saved.add::<W>(&format!("model.layers.0.{name}"), shape);
        }
        saved.save(WEIGHTS, |_| true)?;
        saved.configure(json!({}))?;
        let vocab = BTreeMap::from_iter(LETTERS.chars().zip(0..));
        let model = json!({"type": "BPE", "vocab": vocab, "merges": []});
        let tokenizer = json!({"version": "1.0", "added_tokens": [], "decoder": {"type": "Fuse"}, "model": model});
        saved.write("tokenizer.json", tokenizer.to_string())?;
        Ok(saved)
    }

    /// Eighths, which every type holds, so that models of two types are the same.
    fn add<W: Weight>(&mut self, name: &str, shape: &[usize]) {
        let mut rng = fastrand::Rng::with_seed(self.tensors.len() as u64);
        let values = (0..shape.iter().product())
            .map(|_: usize| W::from_f64(f64::from(rng.i8(-8..=8)) / 8.0));
        let bytes = bytemuck::cast_slice(&Vec::from_iter(values)).to_vec();
        self.tensors.insert(format!("{name}.weight"), (W::STORED, shape.into(), bytes));
    }

    fn save(&self, file: &str, is_in: impl Fn(&str) -> bool) -> Result<()> {
        let chosen = self.tensors.iter().filter(|(name, _)| is_in(name));
        let views = chosen.map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        self.write(file, safetensors::serialize(views, None)?)
    }

    fn configure(&self, changes: Value) -> Result<()> {
        let mut config = json!({
            "model_type": "llama", "vocab_size": 10, "hidden_size": 8, "intermediate_size": 12,
            "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
            "max_position_embeddings": 64,
        });
        changes
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| config[key] = value.clone());
        // As Notepad saves it.
        self.write("config.json", format!("\u{feff}{config}\r\n"))
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.folder.path().join(file), contents)?)
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let fixed =
            ["llm", "--tokens", "6", "--model", self.folder.path().to_str().unwrap(), "bad"];
        let mut out = Vec::new();
        run(Options::try_parse_from(fixed.iter().chain(arguments))?, &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    fn report(&self, arguments: &[&str]) -> Result<Value> {
        Ok(self.ask(&[&["--json"], arguments].concat())?.parse()?)
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let message = format!("{:#}", outcome.unwrap_err());
    assert!(message.contains(words), "{message}");
}

#[test]
fn every_type_and_shards_give_one_answer() -> Result<()> {
    let saved = Saved::new::<bf16>()?;
    let answer = saved.ask(&["--check"])?;
    assert_eq!(answer.trim_end().len(), 6);
    assert_eq!(Saved::new::<f16>()?.ask(&[])?, answer);
    assert_eq!(Saved::new::<f32>()?.ask(&[])?, answer);

    let shard = |name: &str| if name.contains("mlp") { "1.safetensors" } else { "2.safetensors" };
    let map = BTreeMap::from_iter(saved.tensors.keys().map(|name| (name, shard(name))));
    map.values().try_for_each(|&file| saved.save(file, |name| shard(name) == file))?;
    let index =
        |map| saved.write("model.safetensors.index.json", json!({"weight_map": map}).to_string());
    index(json!(map))?;
    fs::remove_file(saved.folder.path().join(WEIGHTS))?;
    assert_eq!(saved.ask(&[])?, answer);

    index(json!({"x": "3.safetensors"}))?;
    assert_fails(saved.ask(&[]), "there is no 3.safetensors");
    index(json!({"x": "../1.safetensors"}))?;
    assert_fails(saved.ask(&[]), "outside the model");
    Ok(())
}

#[test]
fn the_template_frames_the_prompt_and_an_end_token_stops_the_answer() -> Result<()> {
    let saved = Saved::new::<f32>()?;
    let template = "{% for message in messages %}\n  {% if message.role == 'user' %}\n\
        {{ bos_token + message['content'].strip('d') }}{% endif %}\n{% endfor %}{{ '>' }}";
    let settings = json!({"chat_template": template, "bos_token": {"content": "<"}});
    saved.write("tokenizer_config.json", settings.to_string())?;
    let report = saved.report(&[])?;
    assert_eq!(report["prompt"], json!([8, 1, 0, 9]));
    assert_eq!(saved.report(&["--raw"])?["prompt"], json!([1, 0, 3]));

    let first = &report["tokens"][0];
    saved.write("generation_config.json", json!({"eos_token_id": [99, first]}).to_string())?;
    assert_eq!(saved.report(&[])?["tokens"], json!([first]));

    saved.write("tokenizer_config.json", "{}")?;
    saved.write("chat_template.jinja", "{{ raise_exception('no users') }}")?;
    assert_fails(saved.ask(&[]), "no users");
    Ok(())
}

#[test]
fn a_config_that_is_not_supported_is_refused_by_name() -> Result<()> {
    let saved = Saved::new::<f32>()?;
    for (changes, words) in [
        (json!({"model_type": "gemma"}), "`model_type` is \"gemma\""),
        (json!({"hidden_act": "gelu"}), "`hidden_act`"),
        (json!({"attention_bias": true}), "`attention_bias`"),
        (json!({"quantization_config": {}}), "`quantization_config`"),
        (json!({"rope_scaling": {"type": "yarn"}}), "\"yarn\""),
        (json!({"rope_parameters": {"rope_type": "llama3"}}), "no `factor`"),
        (json!({"partial_rotary_factor": 0.5}), "`partial_rotary_factor`"),
        (json!({"num_attention_heads": 0}), "`num_attention_heads` is wrong"),
        (json!({"num_key_value_heads": 3}), "does not divide"),
        (json!({"model_type": "mistral", "sliding_window": 3}), "context is 3"),
        (json!({"vocab_size": 4_000_000_000_u32}), "has shape [10, 8]"),
        (json!({"num_hidden_layers": 2}), "no tensor \"model.layers.1."),
    ] {
        saved.configure(changes)?;
        assert_fails(saved.ask(&[]), words);
    }
    Ok(())
}

#[test]
fn a_missing_or_damaged_model_says_what_is_wrong() -> Result<()> {
    let mut saved = Saved::new::<f32>()?;
    let whole = fs::read(saved.folder.path().join(WEIGHTS))?;
    for (contents, words) in [
        (&whole[..0], "too short"),
        (&whole[..40], "header is damaged"),
        (&whole[..whole.len() - 1], "but its header says"),
        (&[&whole[..whole.len() - 4], &[0xff; 4]].concat(), "NaN or infinity"),
        (b"<!DOCTYPE html>", "not a safetensors file"),
        (b"version 1", "Git LFS"),
    ] {
        saved.write(WEIGHTS, contents)?;
        assert_fails(saved.ask(&[]), words);
    }
    saved.add::<f32>("model.layers.0.self_attn.q_norm", &[4]);
    saved.save(WEIGHTS, |_| true)?;
    assert_fails(saved.ask(&[]), "q_norm");

    for file in [WEIGHTS, "tokenizer.json", "config.json"] {
        saved.write(file, "{")?;
        assert_fails(saved.ask(&[]), file);
        fs::remove_file(saved.folder.path().join(file))?;
        assert_fails(saved.ask(&[]), &format!("no {file}"));
    }
    let options = Options::try_parse_from(["llm", "--model", "./no/such/folder", "hello"])?;
    assert_fails(run(options, &mut Vec::new()), "is not a folder");
    Ok(())
}
