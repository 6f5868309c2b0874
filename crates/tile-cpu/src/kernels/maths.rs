//! The kernels of the maths library.
//!
//! A chunk is computed with no branch. If a lane needed one, it comes out as NaN, and is computed
//! again by itself. Approximate forms share the kernels of the accurate ones.

use tile_ir::Dtype;
use tile_ir::math::MathFn;

use super::lanewise::Lanewise;
use super::{Action, Kernel, LANES};

/// The function numbered `INDEX` in [`MathFn::ALL`], on `T`.
struct Function<T, const INDEX: usize>(T);

macro_rules! lanewise {
    ($float:ident, $whole:ident, $hasty:ident) => {
        impl<const INDEX: usize> Lanewise for Function<$float, INDEX> {
            type X = $float;
            type Y = $float;
            type Z = ();
            type Out = $float;

            fn lane(x: $float, y: $float, (): ()) -> $float {
                MathFn::ALL[INDEX].$whole(x, y)
            }

            #[inline(always)]
            fn chunk(x: [$float; LANES], y: [$float; LANES], _: [(); LANES]) -> [$float; LANES] {
                let (mut results, mut missed, mut lane) = ([0.0; LANES], false, 0);
                while lane < LANES {
                    results[lane] = const { MathFn::ALL[INDEX] }.$hasty(x[lane], y[lane]);
                    missed |= results[lane].is_nan() & !x[lane].is_nan();
                    lane += 1;
                }
                if const { MathFn::ALL[INDEX].has_rare_branch() } && missed {
                    results = finish(results, x, y, Self::lane);
                }
                results
            }
        }
    };
}

lanewise!(f32, of_f32, hasty_f32);
lanewise!(f64, of_f64, hasty_f64);

/// `results`, with each NaN computed again.
#[cold]
#[inline(never)]
fn finish<T: Copy + Into<f64>>(
    results: [T; LANES],
    x: [T; LANES],
    y: [T; LANES],
    whole: fn(T, T, ()) -> T,
) -> [T; LANES] {
    std::array::from_fn(|at| {
        if results[at].into().is_nan() { whole(x[at], y[at], ()) } else { results[at] }
    })
}

/// The kernel of `function` on `dtype`.
pub(super) fn kernel(function: MathFn, dtype: Dtype) -> Kernel {
    macro_rules! each {
        ($($name:ident $(| $approximate:ident)?),*) => {
            match function {$(
                MathFn::$name $(| MathFn::$approximate)? => match dtype {
                    Dtype::F64 => Kernel::long::<Function<f64, { MathFn::$name as usize }>>(),
                    _ => Kernel::long::<Function<f32, { MathFn::$name as usize }>>(),
                },
            )*}
        };
    }
    each! {
        Exp | ExpApprox, Exp2 | Exp2Approx, ExpM1, Sigmoid | SigmoidApprox,
        Ln | LnApprox, Log2 | Log2Approx, Log10, Ln1p, Powf, Cbrt, Hypot,
        Sin | SinApprox, Cos | CosApprox, Tan, Asin, Acos, Atan, Atan2,
        Sinh, Cosh, Tanh | TanhApprox, Asinh, Acosh, Atanh,
        Erf, Rsqrt | RsqrtApprox, SqrtApprox, RecipApprox, DivApprox
    }
}

/// Its link in a chain. Each costs much code, so all but the commonest function are called.
pub(super) fn action(function: MathFn) -> Option<Action> {
    match function {
        MathFn::Exp | MathFn::ExpApprox => Some(Action::Exp),
        MathFn::DivApprox => Some(Action::Div),
        _ => (function.arity() == 1).then_some(Action::Call),
    }
}
