//! `mma` of batches, of fp8 and complex numbers, and in TF32.

use tile_kernel::prelude::*;

use crate::harness::Placement::Dense;
use crate::harness::{Array, Guarded, Outcome, Value, on_each_device};
use crate::t20_compounds::gaussian;

#[tile_kernel]
fn multiply_batch<T: Number>(
    a: &Tensor<T, 3>,
    b: &Tensor<T, 3>,
    c: &mut Tensor<T::Acc, 3>,
    #[constant] tile: [usize; 4],
) {
    let [batch, m, n, k] = tile;
    c.store(
        [0, 0, 0],
        mma(a.load([0, 0, 0], [batch, m, k]), b.load([0, 0, 0], [batch, k, n]), <T::Acc>::ONE),
    );
}

fn check_batches<T: Value + Number<Acc: Value>>(device: &Device) -> Outcome {
    for ([batch, m, n, k], tile) in
        [([1, 1, 1, 1], [1; 4]), ([3, 5, 2, 7], [3, 5, 3, 9]), ([2, 15, 16, 30], [2, 16, 16, 32])]
    {
        let operand =
            |shape, seed| Array::integers(shape, 4, seed).map(|value| T::of(value).as_f64());
        let (a, b) = (operand([batch, m, k], 1), operand([batch, k, n], 2));
        let expected = Array::from_fn([batch, m, n], |[h, i, j]| {
            1.0 + (0..k).map(|at| a[[h, i, at]] * b[[h, at, j]]).sum::<f64>()
        });
        let [mut a, mut b] = [&a, &b].map(|it| Guarded::<T, 3>::input(device, it, Dense));
        let mut c = Guarded::output(device, expected.shape, Dense);
        launch!(multiply_batch(&a.view(), &b.view(), &mut c.view(), tile), grid = [1])?;
        c.assert_equals(&expected, (std::any::type_name::<T>(), tile));
    }
    Ok(())
}

#[test]
fn batches_of_every_type() -> Outcome {
    macro_rules! of {
        ($($ty:ident)*) => { [$(check_batches::<$ty>),*] };
    }
    let checks = of!(i8 u8 i16 i32 u64 f16 bf16 f32 f64 e4m3 e5m2);
    on_each_device(|device| checks.iter().try_for_each(|check| check(device)))
}

#[tile_kernel]
fn complex_matmul(
    a: &Tensor<Complex<f32>, 2>,
    b: &Tensor<Complex<f32>, 2>,
    c: &mut Tensor<Complex<f32>, 2>,
) {
    let mut acc = zeros::<Complex<f32>>([16, 8]);
    for k in 0..a.dim(1).div_ceil(16) {
        let (a, b) = (a.load([0, k], [16, 16]) + 1.0, b.load([k, 0], [16, 8]) + 1.0);
        acc = mma(a.cast::<Complex<f16>>(), b.cast::<Complex<f16>>(), acc);
    }
    c.store([0, 0], acc);
}

#[test]
fn complex_products_skip_padding() -> Outcome {
    on_each_device(|device| {
        let (a, b) = (gaussian(5 * 21, 1), gaussian(21 * 3, 2));
        let product = |at: usize| {
            (0..21).map(|k| (a[at / 3 * 21 + k] + 1.0) * (b[k * 3 + at % 3] + 1.0)).sum()
        };
        let expected: Vec<Complex<f32>> = (0..15).map(product).collect();
        let (a, b) =
            (Tensor::from_slice(device, &a, [5, 21])?, Tensor::from_slice(device, &b, [21, 3])?);
        let mut c = Tensor::zeros(device, [5, 3])?;
        launch!(complex_matmul(&a, &b, &mut c), grid = [1])?;
        assert_eq!(c.to_vec()?, expected);
        Ok(())
    })
}

#[tile_kernel]
fn times_identity(x: &mut Tensor<f32, 2>, #[constant] n: usize) {
    let identity = (arange(n).reshape([n, 1]) == arange(n)).cast::<f32>();
    x.store([0, 0], mma_tf32(x.load([0, 0], [n, n]), identity, 0.0));
}

#[test]
fn tf32_keeps_ten_bits_of_fraction() -> Outcome {
    on_each_device(|device| {
        for n in [3, 32] {
            let values = Array::counting([n, n]).map(|count| 1.0 + count / 4096.0);
            let mut x = Guarded::in_place(device, &values, Dense);
            launch!(times_identity(&mut x.view(), n), grid = [1])?;
            x.assert_equals(&values.map(|value| (value * 1024.0).round() / 1024.0), n);
        }
        Ok(())
    })
}

#[test]
fn tiny_bf16_products_are_not_flushed_on_the_cpu() -> Outcome {
    let device = Device::cpu();
    let filled =
        |power| Tensor::from_slice(&device, &[bf16::from_f64(2_f64.powi(power)); 256], [1, 16, 16]);
    let mut c = Tensor::zeros(&device, [1, 16, 16])?;
    for (left, right) in [(-130, 100), (100, -130), (-70, -70), (-56, -56)] {
        launch!(multiply_from_zero(&filled(left)?, &filled(right)?, &mut c), grid = [1])?;
        assert_eq!(c.to_vec()?, [2_f64.powi(left + right + 4) as f32; 256]);
    }
    Ok(())
}

#[tile_kernel]
fn multiply_from_zero(a: &Tensor<bf16, 3>, b: &Tensor<bf16, 3>, c: &mut Tensor<f32, 3>) {
    c.store([0, 0, 0], mma(a.load([0, 0, 0], [1, 16, 16]), b.load([0, 0, 0], [1, 16, 16]), 0.0));
}
