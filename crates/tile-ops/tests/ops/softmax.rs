//! Softmax and cross-entropy.

use tile_kernel::{Device, Tensor};
use tile_ops::{IGNORED, cross_entropy, cross_entropy_backward, softmax, softmax_backward};

use crate::cases::{Case, LONGEST, Real, assert_refused, for_every_case, row_sums, slope};
use crate::harness::{Array, Outcome, on_each_device};
use crate::reference::{dot, uniform};

fn check_softmax<T: Real>(device: &Device, case: Case) -> Outcome {
    let (x, dy) = (case.values::<T>(4.0, 1), case.values::<T>(1.0, 2));
    let (mut y, mut dx) = (case.output::<T, 2>(device, x.shape), case.output(device, x.shape));
    softmax(&case.input(device, &x).view(), &mut y.view())?;
    case.check(&y, &x.softmax(), 0.0);

    let p = x.softmax().map(|p| T::of(p).as_f64());
    softmax_backward(
        &case.input(device, &p).view(),
        &case.input(device, &dy).view(),
        &mut dx.view(),
    )?;
    let mean = row_sums(x.shape, |at| p[at] * dy[at]);
    let formula = |[i, j]: [usize; 2]| p[[i, j]] * (dy[[i, j]] - mean[[i]]);
    let expected = slope(case, &x, |x| dot(&x.softmax(), &dy), formula);
    case.check::<T, 2>(&dx, &expected, p.data.iter().copied().fold(0.0, f64::max));
    Ok(())
}

#[test]
fn softmax_and_its_gradient() -> Outcome {
    for_every_case!(check_softmax)
}

#[test]
fn softmax_takes_huge_values_and_masked_strips() -> Outcome {
    let case = Case::dense(LONGEST);
    let x = Array::from_fn(LONGEST, |[_, j]| match j {
        ..20_000 | 50_000..70_000 => f64::NEG_INFINITY,
        _ => 1e6 + (j / 30_000) as f64,
    });
    on_each_device(|device| {
        let mut y = case.output::<f64, 2>(device, LONGEST);
        softmax(&case.input(device, &x).view(), &mut y.view())?;
        // The reference's own sum, of many equal terms, is no closer than this.
        y.assert_close(&x.softmax(), 0.0, 1e-11, case);
        Ok(())
    })
}

#[test]
fn softmax_is_along_the_last_axis_at_any_rank() -> Outcome {
    let (case, x) = (Case::dense([6, 5]), uniform::<f32, 3>([2, 3, 5], 1));
    let expected = Array::new(x.shape, Array::new(case.shape, &x.data[..]).softmax().data);
    on_each_device(|device| {
        let mut y = case.output::<f32, 3>(device, x.shape);
        softmax(&case.input(device, &x).view(), &mut y.view())?;
        case.check(&y, &expected, 0.0);
        Ok(())
    })
}

fn losses(x: &Array<2>, labels: &Array<1>) -> Array<1> {
    let totals = row_sums(x.shape, |at| x[at].exp());
    Array::from_fn(labels.shape, |[i]| match labels[[i]] as u32 {
        IGNORED => 0.0,
        label => totals[[i]].ln() - x[[i, label as usize]],
    })
}

fn check_cross_entropy<T: Real>(device: &Device, case: Case) -> Outcome {
    let (x, [height, width]) = (case.values::<T>(4.0, 1), case.shape);
    let is_ignored = |i| i % 4 == 2 || width == 0;
    let label = |i| if is_ignored(i) { IGNORED as usize } else { width - 1 - 5 * i % width };
    let (labels, dloss) =
        (Array::from_fn([height], |[i]| label(i) as f64), uniform::<T, 1>([height], 2));
    let (mut logits, mut classes) = (case.input::<T, 2>(device, &x), case.input(device, &labels));
    let (mut loss, mut dx) = (case.output(device, [height]), case.output(device, x.shape));

    cross_entropy(&logits.view(), &classes.view(), &mut loss.view())?;
    case.check::<T::Acc, 1>(&loss, &losses(&x, &labels), 1.0);

    let mut slopes = case.input(device, &dloss);
    cross_entropy_backward(&logits.view(), &classes.view(), &slopes.view(), &mut dx.view())?;
    let p = x.softmax();
    let formula = |[i, j]: [usize; 2]| match is_ignored(i) {
        true => 0.0,
        false => dloss[[i]] * (p[[i, j]] - f64::from(j == label(i))),
    };
    let expected = slope(case, &x, |x| dot(&losses(x, &labels), &dloss), formula);
    case.check::<T, 2>(&dx, &expected, 1.0 / width as f64);
    Ok(())
}

#[test]
fn cross_entropy_and_its_gradient() -> Outcome {
    for_every_case!(check_cross_entropy)
}

#[test]
fn a_label_that_names_no_class_gives_nan() -> Outcome {
    on_each_device(|device| {
        let logits = Tensor::<f32, 2>::zeros(device, [2, 3])?;
        let labels = Tensor::from_slice(device, &[3, 2], [2])?;
        let (mut loss, mut dx) = (Tensor::zeros(device, [2])?, Tensor::zeros(device, [2, 3])?);
        cross_entropy(&logits, &labels, &mut loss)?;
        let dloss = Tensor::from_slice(device, &[1.0; 2], [2])?;
        cross_entropy_backward(&logits, &labels, &dloss, &mut dx)?;
        let nans = [loss.to_vec()?, dx.to_vec()?].concat().into_iter().map(f32::is_nan);
        assert_eq!(Vec::from_iter(nans), [true, false, true, true, true, false, false, false]);
        Ok(())
    })
}

#[test]
fn shapes_that_differ_are_refused() -> Outcome {
    let device = Device::cpu();
    let (x, mut y) = (Tensor::<f32, 2>::zeros(&device, [2, 3])?, Tensor::zeros(&device, [3, 2])?);
    assert_refused(softmax(&x, &mut y), "`y` has shape [3, 2], but must have that of `x`");
    let (labels, mut loss) = (Tensor::zeros(&device, [3])?, Tensor::zeros(&device, [2])?);
    assert_refused(cross_entropy(&x, &labels, &mut loss), "`labels`");
    Ok(())
}
