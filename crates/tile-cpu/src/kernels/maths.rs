//! The kernels of the maths library.
//!
//! A chunk is computed with no branch. If a lane needed one, it comes out as NaN, and is computed
//! again by itself. Approximate forms share the kernels of the accurate ones.

use pulp::{Arch, Simd, WithSimd};
use tile_ir::Dtype;
use tile_ir::math::MathFn;

use super::arithmetic::Registers;
use super::lanewise::{Lanewise, from_bits};
use super::{Action, Kernel, LANES, Operand, read, read_bits, runs_chains, write};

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
            (Kernel::long::<K>().strip)(Arch::new(), 1, 1, &[&x, &x, &y, &y]);
            read_bits(x.address, size_of::<K::Out>())
        }
    };
    if is_short(function) { Kernel::long::<K>() } else { Kernel { scalar, ..Kernel::long::<K>() } }
}

/// The kernel for `f32`. The functions that models spend their time in take four vectors in step.
fn in_step<const INDEX: usize>(function: MathFn) -> Kernel {
    use MathFn::{Erf, Exp2, Ln, Tanh};
    let kernel = with_scalar::<Function<f32, INDEX>>(function);
    if const { matches!(MathFn::ALL[INDEX], Erf | Exp2 | Ln | Tanh) } {
        return Kernel { strip: strip_in_step::<INDEX>, ..kernel };
    }
    kernel
}

unsafe fn strip_in_step<const INDEX: usize>(
    arch: Arch,
    rows: usize,
    chunks: usize,
    all: &[&Operand; 4],
) {
    struct Job<const INDEX: usize>(*mut u8, *const u8, usize);

    impl<const INDEX: usize> WithSimd for Job<INDEX> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            if const { 4 * S::F32_LANES >= LANES } {
                for at in (0..self.2 * 4 * LANES).step_by(size_of::<[S::f32s; 4]>()) {
                    // SAFETY: only `strip_in_step` makes a job, of rows that have these chunks.
                    unsafe {
                        let x = read(self.1.wrapping_add(at));
                        write(
                            self.0.wrapping_add(at),
                            const { MathFn::ALL[INDEX] }.apply(Registers(simd), x, x),
                        );
                    }
                }
            }
        }
    }
    if rows == 1 && chunks.is_multiple_of(4) && all[1].step != 0 && runs_chains(arch) {
        return arch.dispatch(Job::<INDEX>(all[0].address, all[1].address, chunks));
    }
    // SAFETY: the caller's operands cover the strip.
    unsafe { (Kernel::long::<Function<f32, INDEX>>().strip)(arch, rows, chunks, all) }
}

/// The kernel of `function` on `dtype`.
pub(super) fn kernel(function: MathFn, dtype: Dtype) -> Kernel {
    macro_rules! each {
        ($($name:ident $(| $approximate:ident)?),*) => {
            match function {$(
                MathFn::$name $(| MathFn::$approximate)? => match dtype {
                    Dtype::F64 => with_scalar::<Function<f64, { MathFn::$name as usize }>>(function),
                    _ => in_step::<{ MathFn::$name as usize }>(function),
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

/// Its link in a chain. Each costs much code, so all but the commonest two are called.
pub(super) fn action(function: MathFn) -> Option<Action> {
    match function {
        MathFn::Exp | MathFn::ExpApprox => Some(Action::Exp),
        MathFn::Sigmoid | MathFn::SigmoidApprox => Some(Action::Sigmoid),
        MathFn::DivApprox => Some(Action::Div),
        _ => (function.arity() == 1).then_some(Action::Call),
    }
}
