//! The kernels of the maths library.
//!
//! A chunk is computed with no branch. If a lane needed one, it comes out as NaN, and is computed
//! again by itself. Approximate forms share the kernels of the accurate ones.

use pulp::Arch;
use tile_ir::Dtype;
use tile_ir::math::MathFn;

use super::lanewise::{Lanewise, from_bits};
use super::{Kernel, LANES, Operand, read_bits};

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
                if const { is_short(MathFn::ALL[INDEX]) } {
                    const { MathFn::ALL[INDEX] }.$hasty(x, y)
                } else {
                    MathFn::ALL[INDEX].$whole(x, y)
                }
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

/// Whether it is an instruction or two, and needs no fused multiply-add.
const fn is_short(function: MathFn) -> bool {
    matches!(
        function,
        MathFn::Rsqrt
            | MathFn::RsqrtApprox
            | MathFn::SqrtApprox
            | MathFn::RecipApprox
            | MathFn::DivApprox
    )
}

/// Any longer function of a scalar is quickest as a chunk, which has the processor's own instructions.
fn with_scalar<K: Lanewise>(function: MathFn) -> Kernel {
    let scalar = |x: u64, y: u64, _| {
        let (mut x, mut y) = ([from_bits::<K::X>(x); LANES], [from_bits::<K::Y>(y); LANES]);
        let [x, y] = [x.as_mut_ptr().cast(), y.as_mut_ptr().cast()].map(|address| Operand {
            address,
            step: 0,
            skip: 0,
        });
        // SAFETY: each operand is a chunk, and the result has the type of the first.
        unsafe {
            (Kernel::long::<K>().strip)(Arch::new(), 1, LANES, &[&x, &x, &y, &y]);
            read_bits(x.address, size_of::<K::Out>())
        }
    };
    if is_short(function) { Kernel::long::<K>() } else { Kernel { scalar, ..Kernel::long::<K>() } }
}

/// The kernel of `function` on `dtype`.
pub(super) fn kernel(function: MathFn, dtype: Dtype) -> Kernel {
    macro_rules! each {
        ($($name:ident $(| $approximate:ident)?),*) => {
            match function {$(
                MathFn::$name $(| MathFn::$approximate)? => match dtype {
                    Dtype::F64 => with_scalar::<Function<f64, { MathFn::$name as usize }>>(function),
                    _ => with_scalar::<Function<f32, { MathFn::$name as usize }>>(function),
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
