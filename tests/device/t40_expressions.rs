//! Host expressions of each element.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::harness::{Array, Guarded, Outcome, Placement, on_each_device};

/// The element of `array` that broadcasts to `index`.
pub fn spread<const M: usize, const N: usize>(array: &Array<M>, index: [usize; N]) -> f64 {
    array[std::array::from_fn(|axis| index[axis + N - M].min(array.shape[axis] - 1))]
}

#[test]
fn views_of_any_placement_mix() -> Outcome {
    let shape = [3, 37, 70];
    let (left, right) = (Array::counting(shape), Array::integers(shape, 9, 1));
    let expected = Array::from_fn(shape, |index| 2.0 * left[index] - right[index]);
    on_each_device(|device| {
        for (at, &placement) in Placement::ALL.iter().enumerate() {
            let next = |by: usize| Placement::ALL[(at + by) % Placement::ALL.len()];
            for case @ [first, second, third] in [[placement; 3], [placement, next(2), next(5)]] {
                let mut a = Guarded::<f32, 3>::input(device, &left, first);
                let mut b = Guarded::<f32, 3>::input(device, &right, second);
                let mut out = Guarded::output(device, shape, third);
                out.view().assign(2.0 * &a.view() - &b.view())?;
                out.assert_equals(&expected, case);
            }
        }
        Ok(())
    })
}

#[test]
fn random_shapes_broadcast_as_in_numpy() -> Outcome {
    on_each_device(|device| {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..40 {
            let mut shape: [usize; 4] = std::array::from_fn(|_| {
                [0, 1, 2, 3, 3, 5, 5, 8][rng.usize(usize::from(case > 4)..8)]
            });
            shape[rng.usize(..4)] = [1, 4, 33, 130][rng.usize(..4)];
            let mut some = |axis: usize| if rng.bool() { shape[axis] } else { 1 };
            let left = Array::counting([some(0), some(1), some(2), some(3)]);
            let right = Array::integers([some(2), some(3)], 9, case);
            let mut placement = || Placement::ALL[rng.usize(..7)];
            let mut a = Guarded::<i32, 4>::input(device, &left, placement());
            let mut b = Guarded::<i32, 2>::input(device, &right, placement());
            let mut out = Guarded::output(device, shape, placement());
            out.view().assign(&a.view() * 20 + &b.view())?;
            let expected =
                Array::from_fn(shape, |at| spread(&left, at) * 20.0 + spread(&right, at));
            out.assert_equals(&expected, (left.shape, right.shape));
        }
        Ok(())
    })
}

#[test]
fn every_rank_from_none_to_eight_works() -> Outcome {
    on_each_device(|device| {
        let one = Tensor::from_slice(device, &[3_u16], [])?;
        let mut none = Tensor::zeros(device, [])?;
        none.assign(&one + 1)?;
        assert_eq!(none.to_vec()?, [4]);

        let x = Tensor::from_slice(device, &Vec::from_iter(0..256_u16), [2; 8])?;
        let mut y = Tensor::zeros(device, [2; 8])?;
        y.assign(&x.permute([7, 6, 5, 4, 3, 2, 1, 0])? + &one)?;
        assert_eq!(
            y.to_vec()?,
            Vec::from_iter((0..=255_u8).map(|x| u16::from(x.reverse_bits()) + 3))
        );
        y.assign(7)?;
        assert_eq!(y.to_vec()?, [7; 256]);
        Ok(())
    })
}

#[test]
fn long_rows_and_many_rows_are_covered() -> Outcome {
    on_each_device(|device| {
        for shape in [[3, 17_001], [9001, 3], [130, 131]] {
            let (matrix, row) = (Array::integers(shape, 99, 1), Array::counting([shape[1]]));
            let mut a = Guarded::<f32, 2>::input(device, &matrix, Placement::Dense);
            let mut b = Guarded::<f32, 1>::input(device, &row, Placement::Dense);
            let mut out = Guarded::output(device, shape, Placement::Dense);
            out.view().assign(&a.view() + &b.view())?;
            out.assert_equals(&Array::from_fn(shape, |[i, j]| matrix[[i, j]] + row[[j]]), ());
        }
        Ok(())
    })
}

#[test]
fn comparisons_select_and_casts_mean_what_they_do_on_tiles() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[-2.5, 0.0, 1.5, 300.0, f32::NAN], [5])?;
        let (mut bytes, mut flags) = (Tensor::zeros(device, [5])?, Tensor::zeros(device, [5])?);
        bytes.assign((x.gt(0.0) | x.is_nan()).select(x.cast::<u8>(), 9) ^ 1)?;
        assert_eq!(bytes.to_vec()?, [8, 8, 0, 254, 1]);
        flags.assign(!(x.eq(&x) & (-&x).le(0.0) & bytes.ne(254)))?;
        assert_eq!(flags.to_vec()?, [true, false, false, true, true]);

        let mut halves = Tensor::zeros(device, [5])?;
        halves.assign(x.abs().clamp(1.0, 4.0).max(2.0).powi(2).mul_add(2.0, 1.0).cast::<f16>())?;
        assert_eq!(halves.to_vec()?, [13.5, 9.0, 9.0, 33.0, 9.0].map(f16::from_f32));
        Ok(())
    })
}

#[test]
fn complex_and_real_operands_mix() -> Outcome {
    let (values, reals) = ([Complex::new(1.0, 2.0), Complex::new(-3.0, 0.5)], [2.0, -4.0]);
    let turn = Complex::new(0.0, 1.0);
    on_each_device(|device| {
        let z = Tensor::<Complex<f64>, 2>::from_slice(device, &values, [2, 1])?;
        let x = Tensor::from_slice(device, &reals, [2])?;
        let mut out = Tensor::zeros(device, [2, 2])?;
        out.assign((&x * z.conj() + turn * &x) / 2.0 - 3.0 * z.exp() * z.im())?;
        let wanted =
            |z: Complex<f64>| reals.map(|x| (x * z.conj() + turn * x) / 2.0 - 3.0 * z.exp() * z.im);
        for (found, wanted) in out.to_vec()?.iter().zip(values.map(wanted).concat()) {
            assert!((found - wanted).norm() < 1e-13, "{found} is not {wanted}");
        }
        Ok(())
    })
}

/// How many steps of Collatz's rule bring `n` to `goal`.
#[tile_fn]
fn steps_to((mut n, goal): (u32, u32)) -> (u32, bool) {
    let mut steps = 0;
    while n != goal && n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    (steps, n == goal)
}

#[test]
fn a_helper_branches_and_loops_on_each_element() -> Outcome {
    on_each_device(|device| {
        // A lane of padding holds 0, from which the loop would never end.
        let x = Tensor::from_slice(device, &[1, 6, 27], [3])?;
        let mut out = Tensor::zeros(device, [3])?;
        out.assign(x.zip(5).map(steps_to))?;
        assert_eq!(out.to_vec()?, [(0, false), (3, true), (106, true)]);
        Ok(())
    })
}

#[test]
fn closures_of_one_type_of_element_are_told_apart() -> Outcome {
    on_each_device(|device| {
        let mut x = Tensor::from_slice(device, &[3, 4], [2])?;
        x.update(|x| x.map(|x| x * x))?;
        x.update(|x| x.map(|x| x + x))?;
        assert_eq!(x.to_vec()?, [18, 32]);
        Ok(())
    })
}

#[test]
fn one_expression_serves_operands_that_are_the_same_or_not() -> Outcome {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, &[1, 2, 3, 4], [2, 2])?;
        let mut out = Tensor::zeros(device, [2, 2])?;
        let others = [x.view(), x.permute([1, 0])?, x.slice([0..1, 0..2])?, x.view()];
        for (other, wanted) in
            others.iter().zip([[1, 4, 9, 16], [1, 6, 6, 16], [1, 4, 3, 8], [1, 4, 9, 16]])
        {
            out.assign(&x * other)?;
            assert_eq!(out.to_vec()?, wanted);
        }
        Ok(())
    })
}

#[test]
fn an_update_reads_each_element_before_it_writes_it() -> Outcome {
    let (before, row) = (Array::counting([67, 130]), Array::integers([130], 9, 1));
    let expected = Array::from_fn(before.shape, |[i, j]| before[[i, j]] * 3.0 + row[[j]]);
    on_each_device(|device| {
        for placement in Placement::ALL {
            let mut x = Guarded::<f32, 2>::in_place(device, &before, placement);
            let mut y = Guarded::<f32, 1>::input(device, &row, Placement::Dense);
            let y = y.view();
            x.view().update(|x| x * 2.0 + &y + x)?;
            x.assert_equals(&expected, ());
        }
        Ok(())
    })
}

#[test]
fn an_updated_tensor_is_itself_in_another_update() -> Outcome {
    on_each_device(|device| {
        let mut x = Tensor::from_slice(device, &[1, 2], [2])?;
        let mut y = Tensor::from_slice(device, &[10, 20], [2])?;
        x.update(|x| {
            y.update(|y| y - x).unwrap();
            -x
        })?;
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![-1, -2], vec![9, 18]));
        Ok(())
    })
}

#[test]
fn shapes_that_do_not_agree_are_both_named() -> Outcome {
    on_each_device(|device| {
        let a = Tensor::<f32, 2>::zeros(device, [2, 1])?;
        let b = Tensor::<f32, 1>::zeros(device, [3])?;
        let c = Tensor::<f32, 2>::zeros(device, [2, 4])?;
        let mut out = Tensor::from_slice(device, &[1.0; 3], [3])?;
        let words = |outcome: Result<(), Error>| outcome.unwrap_err().to_string();
        assert!(
            words(out.assign(&a + &b + &c)).starts_with("shapes [3] and [2, 4] do not broadcast")
        );
        let misfit =
            |value| format!("cannot assign a value of shape {value} to a tensor of shape [3]");
        assert_eq!(words(out.assign(&a + &b)), misfit("[2, 3]"));
        assert_eq!(words(out.update(|out| out * &a)), misfit("[2, 3]"));
        assert_eq!(words(out.assign((&a + &b).sum_axis(1))), misfit("[2, 1]"));
        assert_eq!(words(out.assign(b.sum())), misfit("[1]"));
        assert_eq!(words(out.assign(b.sum_axis(1))), "there is no axis 1 in a tensor of rank 1");
        assert_eq!(out.to_vec()?, [1.0; 3]);
        Ok(())
    })
}

#[test]
fn an_operand_on_another_device_is_refused() -> Outcome {
    let there = Tensor::<f32, 1>::zeros(&Device::simulated(Target::Sm80, 0)?, [3])?;
    on_each_device(|device| {
        let outcome = Tensor::zeros(device, [3])?.assign(&there + 1.0);
        assert!(matches!(outcome, Err(Error::WrongDevice { .. })), "{outcome:?}");
        Ok(())
    })
}

#[test]
fn a_gpu_moves_each_sector_once_whatever_the_order_of_the_axes() -> Outcome {
    let device = &Device::simulated(Target::Sm80, 0)?;
    let (a, b) =
        (Tensor::<f32, 3>::zeros(device, [64; 3])?, Tensor::<f32, 3>::zeros(device, [64; 3])?);
    let (mut out, sectors) = (Tensor::zeros(device, [64; 3])?, (a.len() * 4 / 32) as u64);
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        out.view_mut().permute([2, 0, 1])?.assign(&a.permute(order)? * &b + &b)?;
        let counts = device.counters().expect("it has run").total();
        assert_eq!(
            [counts.sectors_loaded, counts.sectors_stored],
            [2 * sectors, sectors],
            "{order:?}"
        );
    }
    Ok(())
}
