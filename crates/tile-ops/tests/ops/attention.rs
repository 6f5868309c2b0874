//! Attention against its definition, and its gradients against finite differences of that.

use std::ops::Range;

use tile_kernel::prelude::*;
use tile_ops::{
    Attended, Attention, Decoding, Sequences, attention, attention_backward,
    attention_with_log_sums, decode_attention,
};

use crate::harness::Placement::{self, Dense, Pitched, Sliced, Transposed};
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device};
use crate::reference::{dot, gradient, refusal, uniform};

/// Larger than a model's, so that a wrong weight shows in the result.
const SCALE: f64 = 0.75;

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    /// Of queries, and of keys.
    heads: [usize; 2],
    /// The starts of the sequences' queries and keys. One sequence is passed as a plain batch.
    starts: [&'static [u32]; 2],
    depths: [usize; 2],
    causal: bool,
    placement: Placement,
}

const PLAIN: Case = Case {
    batch: 1,
    heads: [2, 1],
    starts: [&[0, 70], &[0, 70]],
    depths: [32, 32],
    causal: true,
    placement: Dense,
};
/// Among them a sequence with no queries, one with no keys, and one with more queries than keys.
const PACKED: Case = Case { starts: [&[0, 5, 5, 75, 78, 87], &[0, 5, 9, 150, 150, 153]], ..PLAIN };

/// A query's weight for each of the keys whose dot products with it these are, and the log of
/// their sum.
fn softmax(products: Vec<f64>) -> (Vec<f64>, f64) {
    let total: f64 = products.iter().map(|product| (product * SCALE).exp()).sum();
    (products.iter().map(|product| (product * SCALE).exp() / total).collect(), total.ln())
}

impl Case {
    fn inputs<T: Float>(&self) -> [Array<4>; 3] {
        let &Case { batch, heads, starts, depths, .. } = self;
        let rows = starts.map(|starts| starts[starts.len() - 1] as usize);
        let shapes =
            [(0, 0), (1, 0), (1, 1)].map(|(it, at)| [batch, heads[it], rows[it], depths[at]]);
        [0, 1, 2].map(|at| uniform::<T, 4>(shapes[at], at as u64))
    }

    fn keys_of(&self, query: usize) -> Range<usize> {
        let sequence = self.starts[0].iter().rposition(|&start| start as usize <= query).unwrap();
        let [own, seen] = self.starts.map(|it| it[sequence] as usize..it[sequence + 1] as usize);
        let hidden = if self.causal { own.end - 1 - query } else { 0 };
        seen.start..seen.end.saturating_sub(hidden)
    }

    /// The output and the log sums.
    fn expected(&self, [q, k, v]: [&Array<4>; 3]) -> (Array<4>, Array<3>) {
        let ([batch, heads, rows, depth], mut out) = (q.shape, Vec::new());
        let log_sums = Array::from_fn([batch, heads, rows], |[b, head, i]| {
            let (head_of_k, keys) = (head / (heads / self.heads[1]), self.keys_of(i));
            let product =
                |j| (0..depth).map(|l| q[[b, head, i, l]] * k[[b, head_of_k, j, l]]).sum();
            let (weights, log_sum) = softmax(keys.clone().map(product).collect());
            out.extend((0..v.shape[3]).map(|l| {
                keys.clone().zip(&weights).map(|(j, w)| w * v[[b, head_of_k, j, l]]).sum::<f64>()
            }));
            log_sum
        });
        (Array::new([batch, heads, rows, v.shape[3]], out), log_sums)
    }

    /// Calls `run` with this case's options.
    fn with_options(&self, device: &Device, run: impl FnOnce(Attention) -> Outcome) -> Outcome {
        let [queries, keys] = self.starts.map(|it| Tensor::from_slice(device, it, [it.len()]));
        let sequences = Sequences { query_starts: &queries?, key_starts: &keys? };
        let sequences = (self.starts[0].len() != 2).then_some(sequences);
        run(Attention { scale: Some(SCALE), causal: self.causal, sequences })
    }

    fn check_forward<T: Value + Float>(&self, device: &Device, tolerance: f64) -> Outcome {
        let inputs = self.inputs::<T>();
        let (expected, _) = self.expected(inputs.each_ref());
        let [mut q, mut k, mut v] =
            inputs.map(|it| Guarded::<T, 4>::input(device, &it, self.placement));
        let mut out = Guarded::<T, 4>::output(device, expected.shape, self.placement);
        self.with_options(device, |options| {
            attention(&q.view(), &k.view(), &v.view(), &mut out.view(), options)
        })?;
        out.assert_close(&expected, tolerance, tolerance, self);
        Ok(())
    }

    /// Runs both passes, and checks the first. Gives the gradients for `d_out`.
    fn gradients<T: Value + Float<FloatAcc: Value>>(
        &self,
        device: &Device,
        inputs: &[Array<4>; 3],
        d_out: &Array<4>,
        tolerance: f64,
    ) -> Result<[Guarded<T, 4>; 3], tile_kernel::Error> {
        let (expected, expected_sums) = self.expected(inputs.each_ref());
        let input = |it| Guarded::<T, 4>::input(device, it, self.placement);
        let output = |it: &Array<4>| Guarded::<T, 4>::output(device, it.shape, self.placement);
        let ([mut q, mut k, mut v], mut d_out) = (inputs.each_ref().map(input), input(d_out));
        let ([mut d_q, mut d_k, mut d_v], mut out) =
            (inputs.each_ref().map(output), output(&expected));
        let mut log_sums = Guarded::<T::Acc, 3>::output(device, expected_sums.shape, Dense);
        self.with_options(device, |options| {
            let (q, k, v) = (&q.view(), &k.view(), &v.view());
            let (out, log_sums) = (&mut out.view(), &mut log_sums.view());
            attention_with_log_sums(q, k, v, out, log_sums, options)?;
            let (d_q, d_k, d_v) = (&mut d_q.view(), &mut d_k.view(), &mut d_v.view());
            let attended = Attended { q, k, v, out, log_sums };
            attention_backward(attended, &d_out.view(), d_q, d_k, d_v, options)
        })?;
        out.assert_close(&expected, tolerance, tolerance, self);
        log_sums.assert_close(&expected_sums, 1e-5, 0.0, self);
        Ok([d_q, d_k, d_v])
    }
}

#[test]
fn forward_at_any_size() -> Outcome {
    let cases = [
        Case { batch: 2, heads: [6, 2], starts: [&[0, 19], &[0, 19]], depths: [5, 11], ..PLAIN },
        Case { heads: [1, 1], starts: [&[0, 200], &[0, 330]], depths: [64, 64], ..PLAIN },
        Case { starts: [&[0, 130], &[0, 129]], depths: [128, 128], causal: false, ..PLAIN },
        Case { starts: [&[0, 150], &[0, 20]], depths: [80, 80], placement: Pitched, ..PLAIN },
        Case { starts: [&[0, 1], &[0, 70]], depths: [256, 256], placement: Sliced, ..PLAIN },
        Case { causal: false, placement: Transposed, ..PLAIN },
        Case { starts: [&[0, 3], &[0, 0]], ..PLAIN },
        Case { starts: [&[0, 0], &[0, 3]], ..PLAIN },
        Case { batch: 0, ..PLAIN },
        Case { starts: [&[0], &[0]], ..PLAIN },
        Case { causal: false, ..PACKED },
    ];
    on_each_device(|device| cases.iter().try_for_each(|it| it.check_forward::<f16>(device, 1e-3)))
}

#[test]
fn forward_in_each_type() -> Outcome {
    on_each_device(|device| {
        PLAIN.check_forward::<bf16>(device, 8e-3)?;
        PLAIN.check_forward::<f32>(device, 2e-6)
    })
}

#[test]
fn gradients_are_the_finite_differences() -> Outcome {
    let small = Case { heads: [4, 2], starts: [&[0, 5], &[0, 7]], depths: [3, 2], ..PLAIN };
    let packed = Case { starts: [&[0, 3, 3, 8], &[0, 4, 6, 8]], heads: [2, 1], ..small };
    for case in [small, Case { batch: 2, causal: false, heads: [1, 1], ..small }, packed] {
        let inputs = case.inputs::<f64>();
        let d_out = uniform::<f64, 4>(case.expected(inputs.each_ref()).0.shape, 9);
        let expected = [0, 1, 2].map(|at| {
            gradient(&inputs[at], |moved| {
                let mut inputs = inputs.each_ref();
                inputs[at] = moved;
                dot(&case.expected(inputs).0, &d_out)
            })
        });
        on_each_device(|device| {
            let found = case.gradients::<f64>(device, &inputs, &d_out, 1e-14)?;
            found.iter().zip(&expected).for_each(|(it, to)| it.assert_close(to, 1e-9, 0.0, case));
            Ok(())
        })?;
    }
    Ok(())
}

/// Over several tiles there are too many elements to move one by one. The `f64` gradients are
/// checked along random directions, and those of `f16` against them.
#[test]
fn gradients_over_several_tiles() -> Outcome {
    let cases = [
        Case { starts: [&[0, 140], &[0, 200]], depths: [64, 64], ..PLAIN },
        Case { heads: [1, 1], starts: [&[0, 135], &[0, 70]], depths: [128, 128], ..PLAIN },
        Case { depths: [24, 40], causal: false, placement: Sliced, ..PLAIN },
        Case { starts: [&[0, 0], &[0, 3]], ..PLAIN },
        PACKED,
    ];
    for case in cases {
        let inputs = case.inputs::<f16>();
        let d_out = uniform::<f16, 4>(case.expected(inputs.each_ref()).0.shape, 9);
        let exact = case.gradients::<f64>(&Device::cpu(), &inputs, &d_out, 1e-14)?;
        let exact = [0, 1, 2].map(|at| Array::new(inputs[at].shape, exact[at].read(case)));
        let directions = [0, 1, 2].map(|at| uniform::<f64, 4>(inputs[at].shape, 20 + at as u64));
        let slopes = gradient(&Array::new([3], [0.0; 3]), |by| {
            let moved = [0, 1, 2].map(|at| {
                Array::from_fn(inputs[at].shape, |it| {
                    inputs[at][it] + by[[at]] * directions[at][it]
                })
            });
            dot(&case.expected(moved.each_ref()).0, &d_out)
        });
        for at in 0..3 {
            let (found, slope) = (dot(&exact[at], &directions[at]), slopes[[at]]);
            assert!((found - slope).abs() < 1e-6, "{found} is not {slope}, in {case:?}");
        }
        on_each_device(|device| {
            let found = case.gradients::<f16>(device, &inputs, &d_out, 1e-3)?;
            found.iter().zip(&exact).for_each(|(it, to)| it.assert_close(to, 4e-3, 2e-3, case));
            Ok(())
        })?;
    }
    Ok(())
}

/// Decodes from a cache whose every unused element is NaN. With a `page` size, the sequences' pages
/// are interleaved and run backwards.
fn check_decoding<T: Value + Float>(
    device: &Device,
    [heads, key_heads, depth]: [usize; 3],
    page: Option<usize>,
    splits: Option<usize>,
    tolerance: f64,
) -> Outcome {
    let (lengths, capacity) = ([300, 0, 1, 1000, 48], 336);
    let (batch, size) = (lengths.len(), page.unwrap_or(capacity));
    let (most, length) = (capacity / size, |b: usize| capacity.min(lengths[b] as usize));
    let q = uniform::<T, 3>([batch, heads, depth], 1);
    let [k, v] = [2, 3].map(|seed| uniform::<T, 4>([batch, key_heads, capacity, depth], seed));
    let mut expected = Vec::new();
    for (b, head) in (0..batch * heads).map(|at| (at / heads, at % heads)) {
        let of_k = head / (heads / key_heads);
        let product = |j| (0..depth).map(|l| q[[b, head, l]] * k[[b, of_k, j, l]]).sum();
        let (weights, _) = softmax((0..length(b)).map(product).collect());
        let mean = |l| weights.iter().enumerate().map(|(j, w)| w * v[[b, of_k, j, l]]).sum::<f64>();
        expected.extend((0..depth).map(mean));
    }
    let [mut k, mut v] = [k, v].map(|all| {
        let paged = Array::from_fn([most * batch, key_heads, size, depth], |[at, head, j, l]| {
            let (b, j) = (at % batch, (most - 1 - at / batch) * size + j);
            if j < length(b) { all[[b, head, j, l]] } else { f64::NAN }
        });
        Guarded::<T, 4>::input(device, &paged, Dense)
    });
    let table = Array::from_fn([batch, most], |[b, at]| ((most - 1 - at) * batch + b) as f64);
    let mut table = Guarded::<u32, 2>::input(device, &table, Dense);
    let (table, lengths) = (table.view(), Tensor::from_slice(device, &lengths, [batch])?);
    let options = Decoding { scale: Some(SCALE), pages: page.map(|_| &*table), splits };
    let mut out = Guarded::<T, 3>::output(device, q.shape, Dense);
    let expected = Array::new(q.shape, expected);
    let mut q = Guarded::<T, 3>::input(device, &q, Dense);
    decode_attention(&q.view(), &k.view(), &v.view(), &lengths, &mut out.view(), options)?;
    out.assert_close(&expected, tolerance, tolerance, (key_heads, page, splits));
    Ok(())
}

#[test]
fn decoding_whole_split_and_paged() -> Outcome {
    on_each_device(|device| {
        check_decoding::<f16>(device, [6, 2, 64], None, None, 1e-3)?;
        check_decoding::<f16>(device, [4, 1, 128], Some(16), Some(3), 1e-3)?;
        check_decoding::<f16>(device, [1, 1, 20], Some(84), Some(100), 1e-3)?;
        check_decoding::<f16>(device, [18, 1, 16], Some(7), Some(1), 1e-3)?;
        check_decoding::<f32>(device, [3, 1, 64], None, Some(2), 2e-6)
    })
}

#[test]
fn one_graph_decodes_every_length() -> Outcome {
    on_each_device(|device| {
        // All scores are equal, so the result is the mean of 0, 1, 2 and so on.
        let values: Vec<_> = (0..600 * 8).map(|at| (at / 8) as f32).collect();
        let cache = Tensor::from_slice(device, &values, [1, 1, 600, 8])?;
        let [q, out] = [(); 2].map(|()| Tensor::<f32, 3>::zeros(device, [1, 2, 8]));
        let buffers = (q?, cache, Tensor::zeros(device, [1])?, out?);
        let options = Decoding { splits: Some(3), ..Decoding::default() };
        let mut graph = Graph::record(device, buffers, |(q, cache, length, out)| {
            decode_attention(q, cache, cache, length, out, options)
        })?;
        for length in [600, 1, 301] {
            graph.buffers_mut().2.copy_from_slice(&[length])?;
            graph.replay()?;
            let (found, mean) = (graph.buffers().3.to_vec()?, (length - 1) as f32 / 2.0);
            assert!(found.iter().all(|it| (it - mean).abs() <= 2e-6 * mean), "{found:?}");
        }
        Ok(())
    })
}

#[test]
fn bad_operands_are_named() -> Outcome {
    let run = |heads, depth, options: Attention| {
        let tensor = |heads| Tensor::<f32, 4>::zeros(&Device::cpu(), [2, heads, 4, depth]);
        let (q, k) = (tensor(6)?, tensor(heads)?);
        attention(&q, &k, &k, &mut tensor(6)?, options)
    };
    let (plain, starts) = (Attention::default(), &Tensor::zeros(&Device::cpu(), [2])?);
    let sequences = Some(Sequences { query_starts: starts, key_starts: starts });
    for (outcome, reason) in [
        (run(4, 8, plain), "the 6 heads of `q` are not a multiple of the 4 heads of `k`"),
        (run(0, 8, plain), "the 0 heads of `k`"),
        (run(3, 257, plain), "at most 256"),
        (run(3, 8, Attention { scale: Some(f64::NAN), ..plain }), "`scale` is NaN"),
        (run(3, 8, Attention { sequences, ..plain }), "the batch must be 1, not 2"),
    ] {
        assert!(refusal(outcome).contains(reason), "{reason}");
    }
    Ok(())
}
