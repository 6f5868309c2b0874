//! Each float method, against the same text run by rustc.

use tile_kernel::prelude::*;

use crate::harness::{Outcome, Value, may_flush, on_each_device};

const TILE: usize = 128;

/// The methods that `std` lacks, for the host.
trait Extras: Sized {
    fn sigmoid(self) -> Self;
    fn rsqrt(self) -> Self;
}

impl Extras for f64 {
    fn sigmoid(self) -> f64 {
        1.0 / (1.0 + (-self).exp())
    }

    fn rsqrt(self) -> f64 {
        self.sqrt().recip()
    }
}

fn awkward<T: Float>() -> Vec<T> {
    let (epsilon, max) = (T::EPSILON.to_f64(), T::MAX.to_f64());
    let ties = [0.5 - epsilon / 4.0, 0.5, 2.5, 0.5 / epsilon + 0.5, 1.0 / epsilon + 1.0];
    let ends = [0.0, 4.0 * epsilon / max, 2.0 / max, 4.0 / max, max, f64::INFINITY, f64::NAN];
    let sizes = [0.1, 1.0, 3.0, 7.7, 3e7].into_iter().chain(ties).chain(ends);
    sizes.flat_map(|x| [T::from_f64(x), -T::from_f64(x)]).collect()
}

/// Runs `launch` on every pair of `values`. Each result must be `expected`, or within a relative
/// `tolerance` of it.
fn check<T: Value, R: Value>(
    (text, values, tolerance): (&str, &[T], f64),
    launch: impl Fn(&Tensor<T, 1>, &Tensor<T, 1>, &mut Tensor<R, 1>, [usize; 1]) -> Outcome,
    expected: impl Fn(T, T) -> R,
) -> Outcome {
    let a: Vec<T> = values.iter().flat_map(|&value| vec![value; values.len()]).collect();
    let (b, n) = (values.repeat(values.len()), a.len());
    on_each_device(|device| {
        let (x, y) = (Tensor::from_slice(device, &a, [n])?, Tensor::from_slice(device, &b, [n])?);
        let mut results = Tensor::zeros(device, [n])?;
        launch(&x, &y, &mut results, [n.div_ceil(TILE)])?;
        for ((found, &a), &b) in results.to_vec()?.into_iter().zip(&a).zip(&b) {
            let wanted = expected(a, b);
            let near = (found.as_f64() / wanted.as_f64() - 1.0).abs() < tolerance;
            let may_differ =
                may_flush(device, a) || may_flush(device, b) || may_flush(device, wanted);
            assert!(
                found.exact() == wanted.exact() || near || may_differ,
                "{text} of {a:?}, {b:?}: {found:?}"
            );
        }
        Ok(())
    })
}

/// Checks a kernel's `$body`, which gives `$R`, against the host's.
macro_rules! agree {
    ($T:ty => $R:ty, $values:expr, $tolerance:expr, |$a:ident, $b:ident| $body:expr, $host:expr) => {{
        #[tile_kernel]
        fn apply(x: &Tensor<$T, 1>, y: &Tensor<$T, 1>, out: &mut Tensor<$R, 1>) {
            #[allow(unused_variables)]
            let ($a, $b) = (x.load([block_id(0)], [TILE]), y.load([block_id(0)], [TILE]));
            out.store([block_id(0)], $body);
        }
        #[allow(unused_variables)]
        let host = |$a: $T, $b: $T| $host;
        let case = (stringify!($body), &$values[..], $tolerance);
        check(case, |x, y, out, grid| launch!(apply(x, y, out), grid = grid), host)?;
    }};
}

macro_rules! exactly {
    ($T:ty => $R:ty, |$a:ident, $b:ident| $($body:expr),*) => {
        $(agree!($T => $R, awkward::<$T>(), 0.0, |$a, $b| $body, $body);)*
    };
}

macro_rules! exact_methods {
    ($($name:ident $T:ident,)*) => {$(
        #[test]
        fn $name() -> Outcome {
            exactly!($T => $T, |a, b| a.round(), a.fract(), a.recip(), a.midpoint(b), a.copysign(b));
            exactly!($T => $T, |a, b| a.next_up(), a.next_down(), a.to_degrees(), a.to_radians());
            exactly!($T => bool, |a, b| a.is_infinite(), a.is_finite(), a.is_normal());
            exactly!($T => bool, |a, b| a.is_subnormal(), a.is_sign_negative(), a.is_sign_positive());
            agree!($T => i32, awkward::<$T>(), 0.0, |a, b| a.total_cmp(b), a.total_cmp(&b) as i32);
            Ok(())
        }
    )*};
}

exact_methods! {
    exact_methods_of_f32 f32,
    exact_methods_of_f64 f64,
}

#[test]
fn narrow_floats_are_classified_in_their_own_format() -> Outcome {
    exactly!(f16 => bool, |a, b| a.is_normal(), a.is_infinite(), a.is_sign_negative());
    exactly!(bf16 => bool, |a, b| a.is_normal(), a.is_finite());
    agree!(f16 => f16, awkward::<f16>(), 0.0, |a, b| a.round(), f16::of(a.as_f64().round()));
    Ok(())
}

#[test]
fn each_method_is_the_function_of_its_name() -> Outcome {
    let values = [0.0, -0.0, 0.3, -0.7, 1.0, 1.6, -2.0, 9.5, 3e10, f64::INFINITY, f64::NAN];
    macro_rules! nearly {
        (|$a:ident, $b:ident| $($body:expr),*) => {
            $(agree!(f64 => f64, values, 1e-15, |$a, $b| $body, $body);)*
        };
    }
    nearly!(|a, b| a.exp(), a.exp2(), a.exp_m1(), a.sigmoid(), a.powf(b), a.rsqrt(), a.cbrt());
    nearly!(|a, b| a.ln(), a.log2(), a.log10(), a.ln_1p(), a.log(b), a.hypot(b), a.atan2(b));
    nearly!(|a, b| a.sin_cos().0, a.sin_cos().1, a.tan(), a.asin(), a.acos(), a.atan());
    nearly!(|a, b| a.sinh(), a.cosh(), a.tanh(), a.asinh(), a.acosh(), a.atanh());
    nearly!(|a, b| a.powi(0), a.powi(5), a.powi(-2), a.powi(i32::MIN));
    agree!(f64 => f64, values, 1e-15, |a, b| a.powi(b.cast::<i32>()), a.powi(b as i32));
    agree!(f64 => f64, [1.0], 1e-15, |a, b| a.erf(), 0.8427007929497149);
    Ok(())
}

#[test]
fn each_approximate_form_is_near_the_function_of_its_name() -> Outcome {
    macro_rules! roughly {
        (|$a:ident, $b:ident| $($body:expr => $host:expr),*) => {
            $(agree!(f32 => f32, [0.3, 0.8, 2.5], 5e-4, |$a, $b| $body, $host);)*
        };
    }
    roughly!(|a, b| a.exp_approx() => a.exp(), a.exp2_approx() => a.exp2());
    roughly!(|a, b| a.ln_approx() => a.ln(), a.log2_approx() => a.log2());
    roughly!(|a, b| a.sin_approx() => a.sin(), a.cos_approx() => a.cos());
    roughly!(|a, b| a.tanh_approx() => a.tanh(), a.sigmoid_approx() => 1.0 / (1.0 + (-a).exp()));
    roughly!(|a, b| a.sqrt_approx() => a.sqrt(), a.rsqrt_approx() => a.sqrt().recip());
    roughly!(|a, b| a.recip_approx() => a.recip(), a.div_approx(b) => a / b);
    Ok(())
}
