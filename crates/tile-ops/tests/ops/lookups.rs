//! The ops that look rows up in a table: embedding and RoPE.

use tile_kernel::{Device, Tensor, bf16, f16};
use tile_ops::{CacheSlots, Pairing, Rope, embedding, embedding_backward};

use crate::cases::{Case, Real, assert_refused, slope};
use crate::harness::{Array, Guarded, Outcome, Placement, on_each_device};
use crate::reference::{dot, gradient, uniform};

const ENTRIES: usize = 11;
const BASE: f64 = 10_000.0;
const POSITIONS: usize = 5000;

fn check_embedding<T: Real>(device: &Device, case: Case) -> Outcome {
    let [tokens, width] = case.shape;
    let (table, dy) = (uniform::<T, 2>([ENTRIES, width], 1), Array::integers(case.shape, 8, 2));
    let id = |i| (7 * i + 3) % ENTRIES;
    let look_up = |table: &Array<2>| Array::from_fn(case.shape, |[i, j]| table[[id(i), j]]);
    let mut ids = case.input(device, &Array::from_fn([tokens], |[i]| id(i) as f64));
    let mut y = case.output::<f32, 2>(device, case.shape);
    embedding(&case.input::<T, 2>(device, &table).view(), &ids.view(), &mut y.view())?;
    y.assert_equals(&look_up(&table), case);

    let before = Array::integers(table.shape, 8, 3);
    let mut dtable = Guarded::<T::Acc, 2>::in_place(device, &before, case.placement);
    embedding_backward(&ids.view(), &case.input::<T, 2>(device, &dy).view(), &mut dtable.view())?;
    let formula =
        |[k, j]: [usize; 2]| (0..tokens).filter(|&i| id(i) == k).map(|i| dy[[i, j]]).sum();
    let added = slope(case, &table, |table| dot(&look_up(table), &dy), formula);
    case.check(&dtable, &Array::from_fn(table.shape, |at| before[at] + added[at]), 1.0);
    Ok(())
}

#[test]
fn embedding_and_its_gradient() -> Outcome {
    on_each_device(|device| {
        Case::small().try_for_each(|case| check_embedding::<f32>(device, case))?;
        check_embedding::<bf16>(device, Case::dense([3, 8200]))
    })
}

#[test]
fn an_id_past_the_table_gives_nan_and_takes_no_gradient() -> Outcome {
    on_each_device(|device| {
        let mut table = Tensor::from_slice(device, &[1.0_f32, 2.0], [2, 1])?;
        let ids = Tensor::from_slice(device, &[2, 1, u32::MAX], [3])?;
        let mut y = Tensor::<f32, 2>::zeros(device, [3, 1])?;
        embedding(&table, &ids, &mut y)?;
        assert_eq!(format!("{:?}", y.to_vec()?), "[NaN, 2.0, NaN]");
        embedding_backward(&ids, &y, &mut table)?;
        assert_eq!(table.to_vec()?, [1.0, 4.0]);
        Ok(())
    })
}

fn positions(tokens: usize) -> Array<1> {
    Array::from_fn([tokens], |[token]| (POSITIONS - 1 - 1237 * token % POSITIONS) as f64)
}

fn turned(x: &Array<3>, pairing: Pairing) -> Array<3> {
    let (depth, positions) = (x.shape[2], positions(x.shape[0]));
    Array::from_fn(x.shape, |[token, head, at]| {
        let (pair, partner) = match pairing {
            Pairing::Halves => (at % (depth / 2), (at + depth / 2) % depth),
            Pairing::Neighbours => (at / 2, at ^ 1),
        };
        let angle = positions[[token]] / BASE.powf((2 * pair) as f64 / depth as f64);
        let sine = if at < partner { -angle.sin() } else { angle.sin() };
        x[[token, head, at]] * angle.cos() + x[[token, head, partner]] * sine
    })
}

fn check_rope<T: Real>(device: &Device, shape: [usize; 3], placement: Placement) -> Outcome {
    let case = Case { placement, ..Case::dense([shape[0], shape[1] * shape[2]]) };
    let x = uniform::<T, 3>(shape, 1);
    let (mut input, mut at) =
        (case.input::<T, 3>(device, &x), case.input(device, &positions(shape[0])));
    for pairing in [Pairing::Halves, Pairing::Neighbours] {
        let rope = Rope::new(device, &Rope::frequencies(BASE, shape[2]), POSITIONS, pairing)?;
        let mut y = case.output(device, shape);
        rope.apply(&input.view(), &at.view(), &mut y.view())?;
        case.check(&y, &turned(&x, pairing), 1.0);
        if x.data.len() <= 300 {
            rope.backward(&input.view(), &at.view(), &mut y.view())?;
            case.check(&y, &gradient(&x, |at| dot(&turned(at, pairing), &x)), 1.0);
        }
    }
    Ok(())
}

#[test]
fn rope_and_its_gradient() -> Outcome {
    on_each_device(|device| {
        check_rope::<f32>(device, [0, 3, 2], Placement::Dense)?;
        check_rope::<f32>(device, [7, 3, 10], Placement::Sliced)?;
        check_rope::<f32>(device, [300, 1, 6], Placement::Transposed)?;
        check_rope::<f16>(device, [3, 67, 80], Placement::Dense)
    })
}

#[test]
fn rope_fills_just_the_slots_that_it_is_given() -> Outcome {
    let (tokens, depth, slots) = (3, 12, [4, 9, 0]);
    let case = Case { placement: Placement::Pitched, ..Case::dense([tokens, depth]) };
    let [q, k, v] = [(5, 1), (2, 2), (2, 3)]
        .map(|(heads, seed)| uniform::<f32, 3>([tokens, heads, depth], seed));
    let before = Array::integers([6, 2, depth], 9, 4);
    let cached = |new: &Array<3>| {
        Array::from_fn(before.shape, |[slot, head, at]| {
            match slots.iter().position(|&it| it == slot) {
                Some(token) => new[[token, head, at]],
                None => before[[slot, head, at]],
            }
        })
    };
    on_each_device(|device| {
        let rope = Rope::new(device, &Rope::frequencies(BASE, depth), POSITIONS, Pairing::Halves)?;
        let mut inputs = [&q, &k, &v].map(|values| case.input::<f32, 3>(device, values));
        let mut y = case.output(device, q.shape);
        let [mut keys, mut values] =
            [(); 2].map(|()| Guarded::<f16, 3>::in_place(device, &before, Placement::Sliced));
        let slots = &Tensor::from_slice(device, &slots.map(|slot| slot as u32), [tokens])?;
        rope.apply_and_cache(
            inputs.each_mut().map(Guarded::view).each_ref().map(|view| &**view),
            &case.input(device, &positions(tokens)).view(),
            &mut y.view(),
            CacheSlots { keys: &mut keys.view(), values: &mut values.view(), slots },
        )?;
        case.check(&y, &turned(&q, Pairing::Halves), 1.0);
        case.check(&keys, &cached(&turned(&k, Pairing::Halves)), 1.0);
        values.assert_equals(&cached(&v), case);
        Ok(())
    })
}

#[test]
fn rope_gives_nan_past_its_table_and_refuses_another_depth() -> Outcome {
    on_each_device(|device| {
        let rope = Rope::new(device, &[1.0], 4, Pairing::Halves)?;
        let (x, mut y) =
            (Tensor::<f32, 3>::zeros(device, [2, 1, 2])?, Tensor::zeros(device, [2, 1, 2])?);
        let positions = Tensor::from_slice(device, &[0, 4], [2])?;
        rope.apply(&x, &positions, &mut y)?;
        assert_eq!(format!("{:?}", y.to_vec()?), "[0.0, 0.0, NaN, NaN]");
        let rope = Rope::new(device, &[1.0, 0.5], 4, Pairing::Halves)?;
        assert_refused(rope.apply(&x, &positions, &mut y), "which is [2, 1, 4]");
        Ok(())
    })
}
