//! The `llm` example's greedy decoding, with random bf16 weights of its default model's sizes.

use std::time::Instant;

use anyhow::Result;
use llama::{Config, Decoder, Model, Source};
use tile_kernel::bf16;
use tile_ops::Rope;

use super::memory::EPSILON;
use super::timing::Time;
use super::trial::Trial;
use super::{Benchmark, COPY, Lineup, OURS, Work};
use crate::stage::Stage;

const LINEUP: Lineup = Lineup { tilings: &[], peers: &["transformers"] };
/// The vocabulary, the widths of the stream and of an MLP, the layers, the heads of queries and of
/// keys, the head size, and the lengths of the prompt and of the answer.
const SMOL_135M: &[usize] = &[49152, 576, 1536, 30, 9, 3, 64, 32, 64];

/// The time from one token's arrival on the host to the next's.
pub const DECODING: Benchmark = Benchmark {
    name: "llm",
    stage: Stage::Llm,
    python: ("llm", "bfloat16"),
    sizes: &[("token", [SMOL_135M, SMOL_135M, &[203, 96, 100, 2, 6, 2, 16, 7, 4]])],
    shapes: |dims| vec![dims.into()],
    work: |_| Work::Latency,
    gpu: LINEUP,
    cpu: LINEUP,
    run,
    ..COPY
};

fn run(trial: &Trial) -> Result<()> {
    let [vocabulary, hidden, inner, layers, heads, key_heads, depth, read, written] = trial.dims();
    let config = Config {
        vocabulary,
        hidden,
        inner,
        layers,
        heads,
        key_heads,
        depth,
        context: read + written,
        epsilon: EPSILON,
        frequencies: Rope::frequencies(1e5, depth),
        tied: true,
    };
    let (source, prompt) = (Source::Random(0), Vec::from_iter(0..read as u32));
    let model = Model::<bf16>::load(trial.device(), &config, &source)?;
    llama::check(&model, &source, &prompt, written.min(8))?;

    let mut samples = Vec::new();
    // The first answer warms the device.
    for _ in 0..2 {
        let arrivals =
            Decoder::new(&model, &prompt, written)?.map(|token| token.map(|_| Instant::now()));
        let arrivals: Vec<Instant> = arrivals.collect::<Result<_, _>>()?;
        samples = arrivals.windows(2).map(|pair| pair[1] - pair[0]).collect();
    }
    trial.measurement(OURS, String::new(), Time::of(samples)).print();
    Ok(())
}
