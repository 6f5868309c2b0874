//! Atomic updates of every type, from many lanes and blocks at once.

use tile_kernel::Ordering;
use tile_kernel::prelude::*;

use crate::harness::Placement::{Dense, Offset};
use crate::harness::{Array, Guarded, Outcome, Value, in_several_orders, on_each_device};

/// Element `i` of `x` goes to column `i % 6` of `out`, which has no column 5.
#[tile_kernel]
fn combine_numbers<T: Number>(x: &Tensor<T, 1>, out: &mut Tensor<T, 2>) {
    let (x, j) = (x.load([block_id(0)], [12]), arange(12) % 6);
    out.atomic_add([0, j], x);
    out.atomic_min([1, j], x);
    out.atomic_max([2, j], x);
}

#[tile_kernel]
fn combine_bits<T: Bitwise>(x: &Tensor<T, 1>, out: &mut Tensor<T, 2>) {
    let (x, j) = (x.load([block_id(0)], [12]), arange(12) % 6);
    out.atomic_and([0, j], x);
    out.atomic_or([1, j], x);
    out.atomic_xor([2, j], x);
}

fn check_updates<T: Value>(
    launch: impl Fn(&Tensor<T, 1>, &mut tile_kernel::ViewMut<'_, T, 2>) -> Outcome,
    values: &Array<1>,
    first: f64,
    updates: [fn(f64, f64) -> f64; 3],
) -> Outcome {
    let values = values.map(|value| T::of(value).as_f64());
    let expected = Array::from_fn([3, 5], |[i, j]| {
        values.data.iter().copied().skip(j).step_by(6).fold(first, updates[i])
    });
    on_each_device(|device| {
        let mut x = Guarded::input(device, &values, Dense);
        let mut out = Guarded::in_place(device, &expected.map(|_| first), Offset);
        launch(&x.view(), &mut out.view())?;
        out.assert_equals(&expected, ());
        Ok(())
    })
}

fn check_numbers<T: Value + Number>(limit: i32) -> Outcome {
    let updates = [|a, b| a + b, f64::min, f64::max];
    let values = Array::integers([29], limit, 1);
    check_updates::<T>(|x, out| launch!(combine_numbers(x, out), grid = [3]), &values, 1.0, updates)
}

fn check_bits<T: Value + Bitwise>(first: f64) -> Outcome {
    let updates: [fn(f64, f64) -> f64; 3] = [
        |a, b| (a as u8 & b as u8).into(),
        |a, b| (a as u8 | b as u8).into(),
        |a, b| (a as u8 ^ b as u8).into(),
    ];
    let values = Array::integers([29], 60, 2).map(|value| value + 61.0);
    check_updates::<T>(|x, out| launch!(combine_bits(x, out), grid = [3]), &values, first, updates)
}

#[test]
fn sums_and_extremes_of_every_number_type() -> Outcome {
    macro_rules! of {
        ($($ty:ident)*) => { [$(check_numbers::<$ty>),*] };
    }
    of!(i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64).iter().try_for_each(|check| check(20))
}

#[test]
fn sums_and_extremes_of_fp8() -> Outcome {
    check_numbers::<e4m3>(3)?;
    check_numbers::<e5m2>(1)
}

#[test]
fn bitwise_updates() -> Outcome {
    [check_bits::<u8>, check_bits::<i16>, check_bits::<u32>, check_bits::<i64>]
        .iter()
        .try_for_each(|check| check(85.0))?;
    check_bits::<bool>(1.0)
}

#[tile_kernel]
fn exchange<T: Number>(x: &mut Tensor<T, 1>, old: &mut Tensor<T, 1>) {
    let at = arange(5);
    old.store([0], x.atomic([at]).mask(at != 1).swap((at + 2).cast::<T>()));
    old.store([1], x.atomic_compare_exchange([at], 2, 7));
}

fn check_exchanges<T: Value + Number>() -> Outcome {
    on_each_device(|device| {
        let mut x = Guarded::<T, 1>::in_place(device, &Array::counting([4]), Offset);
        let mut old = Guarded::output(device, [10], Dense);
        launch!(exchange(&mut x.view(), &mut old.view()), grid = [1])?;
        old.assert_equals(&Array::new([10], [1, 0, 3, 4, 0, 2, 2, 4, 5, 0].map(f64::from)), ());
        x.assert_equals(&Array::new([4], [7.0, 7.0, 4.0, 5.0]), ());
        Ok(())
    })
}

#[test]
fn exchanges_give_the_old_values() -> Outcome {
    let checks = [
        check_exchanges::<u8>,
        check_exchanges::<bf16>,
        check_exchanges::<f32>,
        check_exchanges::<i64>,
    ];
    checks.iter().try_for_each(|check| check())
}

#[tile_kernel]
fn claim_row(counter: &mut Tensor<u32, 1>, rows: &mut Tensor<i32, 2>) {
    let row = counter.atomic_add([0], 1);
    rows.store([row as usize, 0], full([1, 64], 5));
}

#[test]
fn a_whole_block_sees_one_old_value() -> Outcome {
    in_several_orders(|device| {
        let (mut counter, mut rows) =
            (Tensor::from_slice(device, &[3], [1])?, Tensor::zeros(device, [4, 64])?);
        launch!(claim_row(&mut counter, &mut rows), grid = [1])?;
        assert_eq!(counter.to_vec()?, [4]);
        assert_eq!(rows.to_vec()?, [&[0; 192][..], &[5; 64]].concat());
        Ok(())
    })
}

#[tile_kernel]
fn take_tickets(counter: &mut Tensor<u64, 1>, tickets: &mut Tensor<u64, 1>) {
    tickets.store([block_id(0)], counter.atomic_add([0], full([37], 1)));
}

#[test]
fn lanes_take_turns() -> Outcome {
    in_several_orders(|device| {
        let (mut counter, mut tickets) =
            (Tensor::zeros(device, [1])?, Tensor::zeros(device, [370])?);
        launch!(take_tickets(&mut counter, &mut tickets), grid = [10])?;
        let mut tickets = tickets.to_vec()?;
        tickets.sort();
        assert_eq!(tickets, (0..370).collect::<Vec<_>>());
        Ok(())
    })
}

#[tile_kernel]
fn masked_and_signed(halves: &mut Tensor<f16, 1>, cell: &mut Tensor<f32, 1>) {
    halves.atomic([arange(4)]).mask(arange(4) % 2 == 0).fetch_add(1.0);
    cell.atomic_max([0], -0.0);
}

#[test]
fn a_mask_parts_the_halves_of_a_word_and_zero_keeps_its_sign() -> Outcome {
    on_each_device(|device| {
        let (mut halves, mut cell) =
            (Tensor::zeros(device, [4])?, Tensor::from_slice(device, &[-5.0], [1])?);
        launch!(masked_and_signed(&mut halves, &mut cell), grid = [1])?;
        assert_eq!(halves.to_vec()?, [f16::ONE, f16::ZERO, f16::ONE, f16::ZERO]);
        assert_eq!(cell.to_vec()?[0].to_bits(), (-0.0_f32).to_bits());
        Ok(())
    })
}

/// Each block publishes a row, and whichever finishes last adds them all up.
#[tile_kernel]
fn last_block_sums(
    rows: &mut Tensor<usize, 2>,
    finished: &mut Tensor<usize, 1>,
    total: &mut Tensor<usize, 1>,
) {
    rows.store([block_id(0), 0], (block_id(0) * 200 + arange(200)).reshape([1, 200]));
    if finished.atomic([0]).ordering(Ordering::AcqRel).fetch_add(1) + 1 == num_blocks(0) {
        total.store([0], rows.load([0, 0], [8, 200]).sum());
    }
}

#[test]
fn an_ordering_publishes_the_whole_blocks_stores() -> Outcome {
    in_several_orders(|device| {
        let mut rows = Tensor::zeros(device, [7, 200])?;
        let (mut finished, mut total) = (Tensor::zeros(device, [1])?, Tensor::zeros(device, [1])?);
        launch!(last_block_sums(&mut rows, &mut finished, &mut total), grid = [7])?;
        assert_eq!(total.to_vec()?, [(0..1400).sum::<usize>()]);
        Ok(())
    })
}
