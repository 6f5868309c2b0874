//! Between text and tokens: the model's chat template, its tokenizer, and the tokens that end an answer.

use anyhow::{Context, Error, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions};

use crate::files::{Files, read};

pub struct Conversation {
    pub prompt: Vec<u32>,
    /// The tokens that end an answer.
    pub ends: Vec<u32>,
    pub answer: DecodeStream,
}

impl Conversation {
    /// Makes `text` a user's turn, unless it is `raw` or the model is not one for chat.
    pub fn open(files: &Files, config: &Value, text: &str, raw: bool) -> Result<Conversation> {
        let path = files.needed("tokenizer.json")?;
        let tokenizer = tokenizers::from_str(&read(&path)?).map_err(Error::from_boxed);
        let tokenizer =
            tokenizer.with_context(|| format!("{path:?} is damaged or not supported"))?;
        let turn = if raw { None } else { as_turn(files, text)? };
        // A template writes its own special tokens.
        let options =
            if turn.is_some() { EncodeOptions::no_specials() } else { Default::default() };
        let encoded = tokenizer.encode(turn.as_deref().unwrap_or(text), &options).wait();
        let prompt = encoded.map_err(Error::from_boxed)?[0].ids().to_vec();

        let generation = files.json("generation_config.json")?;
        let ends = [&generation, config].into_iter().flat_map(|json| match &json["eos_token_id"] {
            Value::Array(several) => &several[..],
            one => std::slice::from_ref(one),
        });
        let ends = ends.filter_map(|token| token.as_u64()?.try_into().ok()).collect();
        let answer = DecodeStream::new(tokenizer, prompt.clone(), DecodeOptions::default());
        Ok(Conversation { prompt, ends, answer })
    }
}

/// `text` in the model's chat template, if it has one.
fn as_turn(files: &Files, text: &str) -> Result<Option<String>> {
    let settings = files.json("tokenizer_config.json")?;
    let template = match &settings["chat_template"] {
        Value::Array(named) => {
            named.iter().find(|it| it["name"] == "default").map(|it| &it["template"])
        }
        only => Some(only),
    };
    let template = match template.and_then(Value::as_str) {
        Some(template) => Some(template.into()),
        None => files.text("chat_template.jinja")?,
    };
    let rendered = template.map(|template| render(&template, &settings, text)).transpose();
    rendered.context("cannot apply the model's chat template; --raw does without it")
}

/// Templates are written for Python's Jinja, as `transformers` sets it up.
fn render(template: &str, settings: &Value, text: &str) -> Result<String, minijinja::Error> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| {
        Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    let token =
        |name: &str| settings[name].as_str().or(settings[name]["content"].as_str()).unwrap_or("");
    jinja.render_str(
        template,
        context! {
            messages => vec![context! { role => "user", content => text }],
            add_generation_prompt => true,
            bos_token => token("bos_token"),
            eos_token => token("eos_token"),
            tools => (),
            documents => (),
        },
    )
}
