//! Flash attention with no mask: two products and an online softmax in one loop.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, on_each_device};

#[tile_kernel]
fn attention(
    q: &Tensor<f16, 2>,
    k: &Tensor<f16, 2>,
    v: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
    scale: f32,
    #[constant] tile: [usize; 3],
) {
    let (queries, keys, depth) = (tile[0], tile[1], tile[2]);
    let q = q.load([block_id(0), 0], [queries, depth]);
    let mut greatest = full([queries, 1], f32::NEG_INFINITY);
    let mut total = zeros::<f32>([queries, 1]);
    let mut acc = zeros::<f32>([queries, depth]);
    for j in 0..k.dim(0).div_ceil(keys) {
        let scores = mma(q, k.load([j, 0], [keys, depth]).transpose(), 0.0) * scale;
        let new_greatest = greatest.max(scores.max_axis(1));
        let weights = (scores - new_greatest).exp();
        let decay = (greatest - new_greatest).exp();
        total = total * decay + weights.sum_axis(1);
        acc = mma(weights.cast::<f16>(), v.load([j, 0], [keys, depth]), acc * decay);
        greatest = new_greatest;
    }
    out.store([block_id(0), 0], acc / total);
}

const SCALE: f64 = 1.0 / 16.0;

fn check(
    device: &Device,
    q: &Array<2>,
    k: &Array<2>,
    tile: [usize; 3],
    schedule: Schedule,
) -> Outcome {
    let v = Array::integers(k.shape, 4, 3);
    let expected = q.times(&k.transposed()).map(|score| score * SCALE).softmax().times(&v);
    let mut out = Guarded::output(device, q.shape, Dense);
    let case = (k.shape, tile, schedule);
    let [mut q, mut k, mut v] = [q, k, &v].map(|x| Guarded::input(device, x, Dense));
    launch!(
        attention(&q.view(), &k.view(), &v.view(), &mut out.view(), SCALE as f32, tile),
        grid = [expected.shape[0].div_ceil(tile[0])],
        schedule = schedule
    )?;
    // Each weight is rounded to f16, by at most 2^-11 of itself, and no value exceeds 4.
    out.assert_close(&expected, 4.0 / 2048.0, 0.0, case);
    Ok(())
}

fn check_random(
    device: &Device,
    [queries, keys, depth]: [usize; 3],
    tile: [usize; 3],
    schedule: Schedule,
) -> Outcome {
    let (q, k) = (Array::integers([queries, depth], 3, 1), Array::integers([keys, depth], 3, 2));
    check(device, &q, &k, tile, schedule)
}

#[test]
fn any_number_of_keys() -> Outcome {
    on_each_device(|device| {
        [1, 31, 32, 33, 150].into_iter().try_for_each(|keys| {
            check_random(device, [40, keys, 32], [32, 32, 32], Schedule::default())
        })
    })
}

#[test]
fn any_tile_and_schedule() -> Outcome {
    on_each_device(|device| {
        let default = Schedule::default();
        check_random(device, [70, 100, 64], [128, 64, 64], default)?;
        check_random(device, [25, 50, 21], [24, 20, 24], default)?;
        check_random(device, [1, 50, 32], [1, 32, 32], default)?;
        check_random(device, [2, 12, 64], [1, 8, 64], default)?;
        (1..=4).try_for_each(|stages| {
            let schedule = default.with_stages(stages).with_warps(1 << (stages - 1));
            check_random(device, [32, 170, 32], [32, 32, 32], schedule)
        })
    })
}

/// A padded key would score 0, take all the weight, and leave the true ones too small for f16.
#[test]
fn ragged_keys_whose_scores_are_all_near_minus_twenty() -> Outcome {
    on_each_device(|device| {
        let q = Array::from_fn([16, 32], |_| 2.0);
        let k = Array::integers([45, 32], 1, 1).map(|value| value - 5.0);
        check(device, &q, &k, [32, 32, 32], Schedule::default())
    })
}
