//! Streams a Llama-style model's greedy answer to a prompt. `docs/llm.md` is the manual.

mod files;
mod hub;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Error, Result, bail};
use clap::Parser;
use llama::{Checkpoint, Config, Decoder, Model, Source, Weight};
use safetensors::Dtype;
use serde_json::json;
use tile_kernel::{Device, bf16, f16};

use crate::files::{Files, read_json};
use crate::text::Conversation;

/// The tokens whose logits are compared with those in `f64`.
const CHECKED: usize = 8;

/// Streams a Llama-style model's greedy answer, on TILE_DEVICE or else on the best device.
#[derive(Parser)]
#[command(name = "llm")]
struct Options {
    /// What to ask.
    #[arg(required_unless_present = "random")]
    prompt: Option<String>,
    /// A folder, or a name on the Hugging Face Hub.
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The longest answer.
    #[arg(long, value_name = "N", default_value = "512")]
    tokens: NonZeroUsize,
    /// Continues the prompt as it is, with no chat template.
    #[arg(long)]
    raw: bool,
    /// First compares the logits of a few tokens with those of plain Rust in f64.
    #[arg(long)]
    check: bool,
    /// Checks a tiny model with random weights from this seed, and downloads nothing.
    #[arg(long, value_name = "SEED", num_args = 0..=1, default_missing_value = "0", exclusive = true)]
    random: Option<u64>,
    /// Prints the tokens, the text, the times and the sizes as JSON when the answer is whole.
    #[arg(long)]
    json: bool,
    /// Writes each token's logits to this file, as little-endian f32.
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

fn main() -> ExitCode {
    let outcome = run(Options::parse(), &mut stdout());
    let outcome = outcome.inspect_err(|error| eprintln!("error: {error:#}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: Options, out: &mut dyn Write) -> Result<()> {
    let device = Device::best()?;
    let Some(text) = &options.prompt else {
        let source = Source::Random(options.random.unwrap_or_default());
        let model = Model::<bf16>::load(&device, &Config::tiny(), &source)?;
        eprintln!("a tiny model with random weights on {device}");
        return check(&model, &source, &[5, 199, 23, 5, 61, 0, 140]);
    };
    let files = Files::of(&options.model)?;
    let path = files.needed("config.json")?;
    let json = read_json(&path)?;
    let config =
        Config::parse(&json).with_context(|| format!("cannot run the model of {path:?}"))?;
    let conversation = Conversation::open(&files, &json, text, options.raw)?;
    let source = Source::Saved(Checkpoint::open(&files.weights()?)?);
    let answer = match source.dtype()? {
        Dtype::F32 => answer::<f32>,
        Dtype::F16 => answer::<f16>,
        Dtype::BF16 => answer::<bf16>,
        other => bail!("the weights are of {other}, but only F32, F16 and BF16 are supported"),
    };
    answer(&device, &config, &source, conversation, &options, out)
}

fn check<W: Weight>(model: &Model<W>, source: &Source, prompt: &[u32]) -> Result<()> {
    let error = llama::check(model, source, prompt, CHECKED)?;
    eprintln!("result: the logits agree with plain Rust in f64, within {error:.1e} of the largest");
    Ok(())
}

fn answer<W: Weight>(
    device: &Device,
    config: &Config,
    source: &Source,
    Conversation { prompt, ends, mut answer }: Conversation,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let model = Model::<W>::load(device, config, source)?;
    if options.check {
        check(&model, source, &prompt)?;
    }
    let create = |path| File::create(path).with_context(|| format!("cannot write {path:?}"));
    let mut logits = options.logits.as_ref().map(create).transpose()?;

    let start = Instant::now();
    let mut decoder = Decoder::new(&model, &prompt, options.tokens.get())?;
    let (mut tokens, mut times, mut text) = (Vec::new(), Vec::new(), String::new());
    while !tokens.last().is_some_and(|last| ends.contains(last))
        && let Some(token) = decoder.next().transpose()?
    {
        tokens.push(token);
        times.push(start.elapsed().as_secs_f64());
        if let Some(file) = &mut logits {
            file.write_all(bytemuck::cast_slice(&decoder.logits()?))?;
        }
        let piece = answer.step(&[token]).map_err(Error::from_boxed)?.unwrap_or_default();
        text += &piece;
        if !options.json {
            write!(out, "{piece}").and_then(|()| out.flush())?;
        }
    }

    if options.json {
        let report = json!({
            "prompt": prompt, "tokens": tokens, "text": text, "seconds": times,
            "weight_bytes": model.bytes(), "cache_bytes": decoder.cache_bytes(),
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(out)?;
    if !tokens.last().is_some_and(|last| ends.contains(last)) {
        let limit =
            if tokens.len() == options.tokens.get() { "--tokens" } else { "the model's context" };
        eprintln!("The answer was cut short by {limit}.");
    }
    if let [first, .., last] = times[..]
        && !device.is_simulated()
    {
        let (read, rate) = (prompt.len(), (tokens.len() - 1) as f64 / (last - first));
        eprintln!("{device}: read {read} tokens in {first:.2} s, and wrote {rate:.0} a second");
    }
    Ok(())
}
