//! Tiles large enough for each of Hopper's features, with each switched off in turn.

use tile_kernel::Feature;
use tile_kernel::prelude::*;

use crate::examples::attention;
use crate::harness::Placement::{Dense, Offset, Pitched, Transposed};
use crate::harness::{Array, Guarded, Outcome, Value, covering, in_several_orders, on_each_device};
use crate::t10_streaming::check_softmax;
use crate::t12_matmul::Case;

/// The default schedule, then that without each of `features` that the device has.
fn without_each(device: &Device, features: &[Feature]) -> Vec<Schedule> {
    let present = features
        .iter()
        .filter(|feature| device.target().is_some_and(|target| feature.is_on(target)));
    [Schedule::default()]
        .into_iter()
        .chain(present.map(|&feature| Schedule::default().without(feature)))
        .collect()
}

/// These tiles are too large for the shared memory of older or smaller GPUs.
fn has_room(device: &Device) -> bool {
    device.target().is_none_or(|target| target.shared_memory() >= 160 * 1024)
}

#[test]
fn matmul_without_each_feature() -> Outcome {
    use Feature::{Multicast, Overlap, Persistent, Tma, TmaStore, Wgmma};
    on_each_device(|device| {
        for schedule in
            without_each(device, &[Wgmma, Tma, TmaStore, Persistent, Multicast, Overlap])
        {
            Case { schedule, ..Case::of([250, 104, 168]) }.check::<bf16, 128, 64, 32>(device)?;
        }
        Ok(())
    })
}

/// Four logical blocks, so each persistent block of the simulator runs two, and rings lap between them.
#[test]
fn matmul_with_trips_either_side_of_the_stages() -> Outcome {
    in_several_orders(|device| {
        for (stages, trips) in [(1, 2), (2, 0), (2, 1), (3, 2), (3, 3), (3, 4)] {
            let schedule = Schedule::default().with_stages(stages);
            Case { schedule, ..Case::of([136, 16 * trips, 24]) }
                .check::<f16, 128, 16, 16>(device)?;
        }
        Ok(())
    })
}

#[test]
fn matmul_of_each_operand_order_and_swizzle() -> Outcome {
    on_each_device(|device| {
        for placements in [
            [Dense, Transposed, Dense],
            [Transposed, Dense, Transposed],
            [Pitched, Offset, Pitched],
        ] {
            let case = Case { placements, ..Case::of([72, 80, 88]) };
            case.check::<f16, 64, 64, 64>(device)?;
            case.check::<f16, 64, 48, 32>(device)?;
            case.check::<f16, 128, 96, 16>(device)?;
        }
        Ok(())
    })
}

#[test]
fn matmul_with_the_widest_tiles() -> Outcome {
    on_each_device(|device| {
        let case = Case::of([136, 72, 264]);
        if has_room(device) {
            case.check::<bf16, 128, 256, 64>(device)?;
            Case { schedule: Schedule::default().with_warps(8), ..case }
                .check::<f16, 64, 256, 32>(device)?;
        }
        Ok(())
    })
}

#[tile_kernel]
fn product_with_epilogue<T: Number>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    bias: &Tensor<T::Acc, 1>,
    c: &mut Tensor<T::Acc, 2>,
) {
    let (i, j) = (block_id(0), block_id(1));
    let mut acc = zeros::<T::Acc>([128, 32]);
    for k in 0..a.dim(1).div_ceil(64) {
        acc = mma(a.load([i, k], [128, 64]), b.load([k, j], [64, 32]), acc);
    }
    c.store([i, j], (acc + bias.load([j], [32])).max(<T::Acc>::ZERO));
}

fn check_epilogue<T: Value + Number<Acc: Value>>(device: &Device) -> Outcome {
    let ([m, k, n], orders) = ([144, 144, 48], [[Dense, Transposed], [Transposed, Dense]]);
    let (left, right, shift) =
        (Array::integers([m, k], 3, 1), Array::integers([k, n], 3, 2), Array::integers([n], 9, 3));
    let product = left.times(&right);
    let expected = Array::from_fn([m, n], |[i, j]| (product[[i, j]] + shift[[j]]).max(0.0));
    for order in orders {
        let (mut a, mut b) = (
            Guarded::<T, 2>::input(device, &left, order[0]),
            Guarded::input(device, &right, order[1]),
        );
        let (mut bias, mut c) =
            (Guarded::input(device, &shift, Dense), Guarded::output(device, [m, n], Dense));
        launch!(
            product_with_epilogue(&a.view(), &b.view(), &bias.view(), &mut c.view()),
            grid = covering([m, n], [128, 32])
        )?;
        c.assert_equals(&expected, (std::any::type_name::<T>(), order));
    }
    Ok(())
}

#[test]
fn bytes_are_multiplied_with_a_fused_epilogue() -> Outcome {
    on_each_device(|device| {
        [check_epilogue::<i8>, check_epilogue::<e4m3>, check_epilogue::<e5m2>]
            .iter()
            .try_for_each(|check| check(device))
    })
}

fn check_attention(
    device: &Device,
    [queries, keys]: [usize; 2],
    causal: bool,
    schedule: Schedule,
) -> Outcome {
    const HEADS: usize = 2;
    const DEPTH: usize = 32;
    const SCALE: f64 = 1.0 / 16.0;
    let [q, k, v] = [(queries, 1), (keys, 2), (keys, 3)]
        .map(|(rows, seed)| Array::integers([HEADS, rows, DEPTH], 3, seed));
    let of_head = |head: usize| {
        let [q, k, v] = [&q, &k, &v]
            .map(|x| Array::from_fn([x.shape[1], DEPTH], |[row, at]| x[[head, row, at]]));
        let scores = q.times(&k.transposed());
        let seen = Array::from_fn(scores.shape, |[i, j]| {
            if causal && j > i { f64::NEG_INFINITY } else { scores[[i, j]] * SCALE }
        });
        seen.softmax().times(&v)
    };
    let heads = [0, 1].map(of_head);
    let mut out = Guarded::output(device, q.shape, Dense);
    let [mut q, mut k, mut v] = [&q, &k, &v].map(|x| Guarded::input(device, x, Dense));
    launch!(
        attention::<128, 32, DEPTH>(
            &q.view(),
            &k.view(),
            &v.view(),
            &mut out.view(),
            SCALE as f32,
            causal
        ),
        grid = [queries.div_ceil(128), HEADS],
        schedule = schedule
    )?;
    // Weights and results are each rounded to f16, by at most 2^-11 of themselves, and no value exceeds 3.
    let expected =
        Array::from_fn([HEADS, queries, DEPTH], |[head, row, at]| heads[head][[row, at]]);
    out.assert_close(&expected, 2.0 * 3.0 / 2048.0, 0.0, (keys, causal, schedule));
    Ok(())
}

#[test]
fn attention_without_each_feature() -> Outcome {
    use Feature::{Alternate, Edges, Overlap, Tma, Wgmma};
    on_each_device(|device| {
        let mut schedules =
            without_each(device, &[Edges, Wgmma, Tma, Overlap, Alternate]).into_iter();
        schedules.try_for_each(|schedule| check_attention(device, [256, 200], true, schedule))
    })
}

#[test]
fn attention_with_trips_either_side_of_the_stages() -> Outcome {
    in_several_orders(|device| {
        let schedule = Schedule::default().with_stages(2);
        [7, 32, 64, 100]
            .into_iter()
            .try_for_each(|keys| check_attention(device, [130, keys], false, schedule))
    })
}

#[test]
fn a_long_row_spread_or_looped_over() -> Outcome {
    on_each_device(|device| {
        let values = Array::integers([2, 40_004], 40, 1).map(|value| value / 8.0);
        without_each(device, &[Feature::Spread])
            .into_iter()
            .try_for_each(|schedule| check_softmax(device, &values, 65_536, Dense, schedule))
    })
}
