//! Reduces each row of a strip to one element.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};
use tile_ir::{Dtype, ReduceOp};

use super::lanewise::{Lanewise, from_bits};
use super::{Kernel, LANES, Operand, Plane, read, vectorised, write};

/// Rows to be combined, each into its element of `totals`.
#[derive(Clone, Copy)]
pub struct Folding<'a> {
    pub source: &'a Operand,
    pub rows: usize,
    /// A multiple of [`LANES`], or less than that.
    pub lanes: usize,
    pub totals: Plane,
    /// The bits of the op's identity.
    pub identity: u64,
    /// The op's [`Kernel::fold`], which the routines for floats fall back on.
    pub general: FoldFn,
}

pub type FoldFn = unsafe fn(Arch, &Folding);

/// The best routine for a reduction whose combiner folds with `general`.
pub fn fold(op: ReduceOp, dtype: Dtype, general: FoldFn) -> FoldFn {
    match (op, dtype) {
        (ReduceOp::Sum, Dtype::F32) => fold_floats::<SumF32>,
        (ReduceOp::Sum, Dtype::F64) => fold_floats::<SumF64>,
        (ReduceOp::Min, Dtype::F32) => fold_floats::<MinF32>,
        (ReduceOp::Min, Dtype::F64) => fold_floats::<MinF64>,
        (ReduceOp::Max, Dtype::F32) => fold_floats::<MaxF32>,
        (ReduceOp::Max, Dtype::F64) => fold_floats::<MaxF64>,
        _ => general,
    }
}

/// A function of two lanes of one type, giving that type.
pub(super) trait Combiner: Lanewise {
    type Element: Pod;

    fn combine(x: Self::Element, y: Self::Element) -> Self::Element;
}

impl<T: Pod, K: Lanewise<X = T, Y = T, Z = (), Out = T>> Combiner for K {
    type Element = T;

    #[inline(always)]
    fn combine(x: T, y: T) -> T {
        K::lane(x, y, ())
    }
}

impl Kernel {
    /// For the ops that reductions combine with.
    pub(super) fn folding<K: Combiner>() -> Kernel {
        Kernel { fold: Some(fold_any::<K>), ..Kernel::simd::<K>() }
    }
}

unsafe fn fold_any<K: Combiner>(arch: Arch, job: &Folding) {
    let mut source = *job.source;
    for row in 0..job.rows {
        let mut partial = [from_bits::<K::Element>(job.identity); LANES];
        vectorised(
            arch,
            #[inline(always)]
            || {
                let (mut source_row, mut sums) = (source, partial);
                for _ in 0..job.lanes.div_ceil(LANES) {
                    // SAFETY: the caller's operand covers the strip.
                    let chunk: [K::Element; LANES] = unsafe { read(source_row.next_chunk()) };
                    for lane in 0..LANES {
                        sums[lane] = K::combine(sums[lane], chunk[lane]);
                    }
                }
                (source, partial) = (source_row, sums);
            },
        );
        source.end_row();
        let (total, lanes) = (job.totals.at(row, 0), partial.iter().take(job.lanes));
        // SAFETY: `totals` has this row.
        unsafe { write(total, lanes.fold(read(total), |total, &x| K::combine(total, x))) };
    }
}

/// A reduction of floats that has vector instructions of its own.
trait FloatFold {
    type Float: Pod + PartialEq;
    type Vector<S: Simd>: Pod;
    /// Whether a total of zero might have the wrong sign.
    const IGNORES_SIGN_OF_ZERO: bool;

    fn splat<S: Simd>(simd: S, x: Self::Float) -> Self::Vector<S>;
    fn combine<S: Simd>(simd: S, total: Self::Vector<S>, x: Self::Vector<S>) -> Self::Vector<S>;
    fn finish<S: Simd>(simd: S, total: Self::Float, lanes: Self::Vector<S>) -> Self::Float;
}

macro_rules! float_folds {
    ($($name:ident: $T:ty, $Vector:ident, $splat:ident, $across:ident, $ignores:literal,
        |$simd:ident, $total:ident, $x:ident| $vectors:expr, $scalars:expr;)*) => {$(
        struct $name;

        impl FloatFold for $name {
            type Float = $T;
            type Vector<S: Simd> = S::$Vector;
            const IGNORES_SIGN_OF_ZERO: bool = $ignores;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, x: $T) -> S::$Vector {
                simd.$splat(x)
            }

            #[inline(always)]
            fn combine<S: Simd>($simd: S, $total: S::$Vector, $x: S::$Vector) -> S::$Vector {
                $vectors
            }

            #[inline(always)]
            fn finish<S: Simd>(simd: S, $total: $T, lanes: S::$Vector) -> $T {
                let $x = simd.$across(lanes);
                $scalars
            }
        }
    )*};
}

// A least or greatest total is never NaN, so one comparison also skips the NaNs.
float_folds! {
    SumF32: f32, f32s, splat_f32s, reduce_sum_f32s, false, |s, t, x| s.add_f32s(t, x), t + x;
    SumF64: f64, f64s, splat_f64s, reduce_sum_f64s, false, |s, t, x| s.add_f64s(t, x), t + x;
    MinF32: f32, f32s, splat_f32s, reduce_min_f32s, true,
        |s, t, x| s.select_f32s(s.less_than_f32s(x, t), x, t), if x < t { x } else { t };
    MinF64: f64, f64s, splat_f64s, reduce_min_f64s, true,
        |s, t, x| s.select_f64s(s.less_than_f64s(x, t), x, t), if x < t { x } else { t };
    MaxF32: f32, f32s, splat_f32s, reduce_max_f32s, true,
        |s, t, x| s.select_f32s(s.less_than_f32s(t, x), x, t), if t < x { x } else { t };
    MaxF64: f64, f64s, splat_f64s, reduce_max_f64s, true,
        |s, t, x| s.select_f64s(s.less_than_f64s(t, x), x, t), if t < x { x } else { t };
}

unsafe fn fold_floats<F: FloatFold>(arch: Arch, job: &Folding) {
    struct Job<'a, F>(Arch, &'a Folding<'a>, std::marker::PhantomData<F>);

    impl<F: FloatFold> WithSimd for Job<'_, F> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            // SAFETY: only `fold_floats` makes a job, from its caller's valid one.
            unsafe { float_rows::<F, S>(simd, self.0, self.1) }
        }
    }
    if job.lanes < LANES || job.source.step == 0 {
        // SAFETY: the caller's promise.
        return unsafe { (job.general)(arch, job) };
    }
    arch.dispatch(Job::<F>(arch, job, std::marker::PhantomData));
}

#[inline(always)]
unsafe fn float_rows<F: FloatFold, S: Simd>(simd: S, arch: Arch, job: &Folding) {
    let (mut address, bytes) = (job.source.address, job.lanes * size_of::<F::Float>());
    let identity = F::splat(simd, from_bits(job.identity));
    for row in 0..job.rows {
        let totals = job.totals.from(row, 0);
        // SAFETY: the row's lanes are adjacent and fill whole vectors, and `totals` has this row.
        unsafe {
            let lanes = float_row::<F, S>(simd, address, bytes, identity);
            let total = F::finish(simd, read(totals.address), lanes);
            if F::IGNORES_SIGN_OF_ZERO && total == bytemuck::Zeroable::zeroed() {
                let source = &Operand { address, ..*job.source };
                (job.general)(arch, &Folding { source, rows: 1, totals, ..*job });
            } else {
                write(totals.address, total);
            }
        }
        address = address.wrapping_add(bytes).wrapping_offset(job.source.skip);
    }
}

/// Four totals run side by side, to hide the latency of each.
#[inline(always)]
unsafe fn float_row<F: FloatFold, S: Simd>(
    simd: S,
    mut address: *const u8,
    bytes: usize,
    identity: F::Vector<S>,
) -> F::Vector<S> {
    let (mut totals, vectors) = ([identity; 4], bytes / size_of::<F::Vector<S>>());
    let mut next = || {
        // SAFETY: the row has `vectors` vectors, and no more are taken.
        let vector = unsafe { read::<F::Vector<S>>(address) };
        address = address.wrapping_add(size_of::<F::Vector<S>>());
        vector
    };
    for _ in 0..vectors / 4 {
        for total in &mut totals {
            *total = F::combine(simd, *total, next());
        }
    }
    for _ in 0..vectors % 4 {
        totals[0] = F::combine(simd, totals[0], next());
    }
    let [a, b, c, d] = totals;
    F::combine(simd, F::combine(simd, a, b), F::combine(simd, c, d))
}
