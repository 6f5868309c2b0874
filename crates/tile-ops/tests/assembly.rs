//! `ptxas` judges the kernels that each op launches on a GPU: none may spill, or lose an optimisation.
//!
//! The ops are recorded in a graph, so that they compile and do not run, and `TILE_DUMP` catches
//! their code. If that is already set, each case's folder stays in it.

#[allow(dead_code, reason = "the compiler's own suite uses the rest")]
#[path = "../../../tests/ptx/sass.rs"]
mod sass;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tile_kernel::prelude::*;
use tile_kernel::{Error, Graph};
use tile_ops::*;

type Outcome = Result<(), Error>;
type Case = (&'static str, fn(&Device) -> Outcome);

macro_rules! cases {
    ($($name:ident: $function:ident $(::<$($types:ty),*>)? ($($argument:expr),*);)*) => {
        &[$((stringify!($name), |on| $function $(::<$($types),*>)? (on, $($argument),*))),*]
    };
}

const CASES: &[Case] = cases! {
    matmul_bf16: product::<bf16, bf16, bf16>([512; 3], 1);
    matmul_ragged: product::<f16, f16, f16>([520; 3], 1);
    matmul_split: product::<bf16, bf16, bf16>([64, 2048, 64], 4);
    matmul_f32: product::<f32, f32, f32>([512; 3], 1);
    matmul_f64: product::<f64, f64, f64>([512; 3], 1);
    matmul_i8: product::<i8, i8, bf16>([512; 3], 1);
    matmul_fp8: product::<e4m3, e4m3, bf16>([512; 3], 1);
    matmul_to_fp8: product::<e4m3, e4m3, e4m3>([512; 3], 1);
    matmul_i8_weights: product::<bf16, i8, bf16>([512; 3], 1);
    matmul_fp8_weights: product::<bf16, e4m3, bf16>([512; 3], 1);
    skinny: product::<bf16, bf16, bf16>([16, 2048, 512], 4);
    skinny_i8_weights: product::<f16, i8, f16>([16, 2048, 512], 4);
    skinny_fp8_weights: product::<f16, e4m3, f16>([16, 2048, 512], 4);
    vector: product::<bf16, bf16, bf16>([1, 2048, 512], 1);
    vector_i8_weights: product::<bf16, i8, bf16>([1, 2048, 512], 1);
    vector_fp8_weights: product::<bf16, e4m3, bf16>([1, 2048, 512], 1);
    fused: fused();
    int4: int4(512);
    int4_skinny: int4(16);
    int4_vector: int4(1);
    gated: gated(512);
    gated_vector: gated(1);
    grouped: grouped();
    attention_64: attend(64, 1024, false, false);
    attention_128: attend(128, 1000, true, false);
    attention_256: attend(256, 1024, true, false);
    attention_sequences: attend(128, 1000, true, true);
    decode: decode(false);
    decode_paged: decode(true);
    rows: rows(4096);
    rows_odd: rows(16001);
    rows_long: rows(131_072);
    elements: elements();
    rope_halves: rope(Pairing::Halves);
    rope_neighbours: rope(Pairing::Neighbours);
};

fn zeros<T: Element, const N: usize>(on: &Device, shape: [usize; N]) -> Tensor<T, N> {
    Tensor::zeros(on, shape).unwrap()
}

fn product<A: Number, B: WeightOf<A>, C: Float>(
    on: &Device,
    [m, k, n]: [usize; 3],
    splits: usize,
) -> Outcome {
    let (a, b) = (zeros::<A, 2>(on, [m, k]), zeros::<B, 2>(on, [n, k]));
    let options = Fused { splits: Some(splits), ..Fused::default() };
    fused_matmul(&a, &b.t(), &mut zeros::<C, 2>(on, [m, n]), options)
}

fn fused(on: &Device) -> Outcome {
    let (x, bias) = (zeros::<bf16, 2>(on, [512; 2]), zeros(on, [512]));
    let options = Fused {
        bias: Some(&bias),
        activation: Activation::Gelu,
        residual: Some(&x),
        ..Fused::default()
    };
    fused_matmul(&x, &x, &mut zeros(on, [512; 2]), options)
}

fn int4(on: &Device, m: usize) -> Outcome {
    let (packed, scales) = (zeros(on, [512, 1024]), zeros::<f16, 2>(on, [512, 16]));
    let weights =
        Int4Weights { packed: &packed, scales: &scales, zeros: Some(&scales), group: 128 };
    int4_matmul(
        &zeros(on, [m, 2048]),
        weights,
        &mut zeros::<f16, 2>(on, [m, 512]),
        Fused::default(),
    )
}

fn gated(on: &Device, m: usize) -> Outcome {
    let (a, b) = (zeros::<bf16, 2>(on, [m, 1024]), zeros::<bf16, 2>(on, [512, 1024]));
    gated_matmul(&a, &b.t(), &b.t(), &mut zeros::<bf16, 2>(on, [m, 512]), Activation::Silu)
}

fn grouped(on: &Device) -> Outcome {
    let (a, b) = (zeros::<bf16, 2>(on, [512; 2]), zeros::<bf16, 3>(on, [4, 512, 512]));
    grouped_matmul(&a, &b, &zeros(on, [5]), &mut zeros::<bf16, 2>(on, [512; 2]))
}

/// Forward and backward.
fn attend(on: &Device, depth: usize, length: usize, causal: bool, has_sequences: bool) -> Outcome {
    let [x, mut out, mut d_q, mut d_k, mut d_v] =
        [(); 5].map(|()| zeros::<bf16, 4>(on, [1, 2, length, depth]));
    let (mut log_sums, starts) = (zeros(on, [1, 2, length]), zeros(on, [4]));
    let sequences =
        has_sequences.then_some(Sequences { query_starts: &starts, key_starts: &starts });
    let options = Attention { scale: None, causal, sequences };
    attention_with_log_sums(&x, &x, &x, &mut out, &mut log_sums, options)?;
    let attended = Attended { q: &x, k: &x, v: &x, out: &out, log_sums: &log_sums };
    attention_backward(attended, &x, &mut d_q, &mut d_k, &mut d_v, options)
}

fn decode(on: &Device, is_paged: bool) -> Outcome {
    let cache = zeros::<bf16, 4>(on, if is_paged { [8, 2, 64, 128] } else { [2, 2, 1024, 128] });
    let (q, pages) = (zeros(on, [2, 8, 128]), zeros(on, [2, 16]));
    let options = Decoding { scale: None, pages: is_paged.then_some(&pages), splits: Some(4) };
    decode_attention(&q, &cache, &cache, &zeros(on, [2]), &mut zeros(on, q.shape()), options)
}

/// The ops that pass over rows of this width.
fn rows(on: &Device, width: usize) -> Outcome {
    let [x, mut y, mut z] = [(); 3].map(|()| zeros::<bf16, 2>(on, [4, width]));
    let [weight, mut dweight, mut dbias] = [(); 3].map(|()| zeros::<bf16, 1>(on, [width]));
    let (mut tokens, mut loss) = (zeros(on, [4]), zeros(on, [4]));
    softmax(&x, &mut y)?;
    softmax_backward(&x, &x, &mut y)?;
    layer_norm(&x, &weight, &weight, &mut y, 1e-5)?;
    add_rms_norm(&x, &weight, &mut z, &mut y, 1e-5)?;
    layer_norm_backward(&x, &weight, &x, &mut y, &mut dweight, &mut dbias, 1e-5)?;
    add_rms_norm_backward(&x, &weight, &x, &mut y, &mut dweight, 1e-5)?;
    cross_entropy(&x, &tokens, &mut loss)?;
    cross_entropy_backward(&x, &tokens, &loss, &mut y)?;
    cumsum(&x, &mut zeros::<f32, 2>(on, x.shape()))?;
    argmax(&x, &mut tokens)?;
    sample(
        &x,
        &zeros(on, [4]),
        &mut tokens,
        Sampling { temperature: 0.7, top_k: Some(50), top_p: 0.9 },
    )
}

fn elements(on: &Device) -> Outcome {
    let [x, mut y, mut z] = [(); 3].map(|()| zeros::<bf16, 2>(on, [1024; 2]));
    activation(&x, &mut y, Activation::Gelu)?;
    activation_backward(&x, &x, &mut y, Activation::GeluTanh)?;
    glu(&x, &x, &mut y, Activation::Silu)?;
    glu_backward(&x, &x, &x, &mut y, &mut z, Activation::Silu)?;
    dropout(&x, &mut y, 0.1, 1)?;
    transpose(&x, &mut y)?;
    reduce(&x, &mut zeros::<f32, 0>(on, []), Reduction::Sum)?;
    embedding(&x, &zeros(on, [1024]), &mut y)?;
    embedding_backward(&zeros(on, [1024]), &x, &mut zeros(on, x.shape()))
}

fn rope(on: &Device, pairing: Pairing) -> Outcome {
    let [x, mut y, mut keys, mut values] = [(); 4].map(|()| zeros::<bf16, 3>(on, [16, 8, 128]));
    let (rope, places) =
        (Rope::new(on, &Rope::frequencies(1e4, 128), 16, pairing)?, zeros(on, [16]));
    rope.apply(&x, &places, &mut y)?;
    let cache = CacheSlots { keys: &mut keys, values: &mut values, slots: &places };
    rope.apply_and_cache([&x; 3], &places, &mut y, cache)
}

/// What is wrong with the PTX in `folder`.
fn faults(folder: &Path, target: Target) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).expect("each case compiles a kernel of its own") {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "ptx") {
            let cubin = path.with_extension("cubin");
            let built = sass::assemble(&fs::read_to_string(&path)?, target.name(), &cubin)?;
            if built.spill_bytes > 0 || !built.warnings.is_empty() {
                found.push(format!("{}: {built:?}", path.display()));
            }
        }
    }
    Ok(found)
}

#[test]
fn every_op_assembles_cleanly() {
    sass::with_tools(|cubin| {
        let root = env::var_os("TILE_DUMP").map_or_else(|| cubin.with_extension(""), PathBuf::from);
        let mut found = Vec::new();
        for target in [Target::Sm80, Target::Sm90a] {
            let device = Device::simulated(target, 0).unwrap();
            for (name, case) in CASES {
                let folder = root.join(format!("{name}.{target}"));
                // SAFETY: this is the only test of its binary, and its other threads are idle.
                unsafe { env::set_var("TILE_DUMP", &folder) };
                let outcome = match name.starts_with("rope") {
                    // Its table is written from the host, which no graph can do.
                    true => case(&device),
                    false => {
                        Graph::record(&device, None::<Tensor<u8, 1>>, |_| case(&device)).map(drop)
                    }
                };
                outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
                found.extend(faults(&folder, target)?);
            }
        }
        assert!(found.is_empty(), "{}", found.join("\n"));
        Ok(())
    });
}
