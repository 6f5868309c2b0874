//! Matrix products. One kernel serves the plain, batched, fused, split and 4-bit forms: `run`
//! checks a [`Product`], and launches it whole or as parts of `k` that a second kernel adds up.

mod gated;
mod grouped;
mod int4;
mod kernel;
mod steps;
mod tiling;

pub use gated::gated_matmul;
pub use grouped::grouped_matmul;
pub use int4::{Int4Weights, int4_matmul};
use tile_kernel::prelude::*;
use tile_kernel::{Error, View, ViewMut};

use self::tiling::{Problem, Tiling};
use crate::Activation;
use crate::check::Op;

/// An element of `b` that can multiply an `a` of `A`: `A` itself, or a type that it holds exactly.
#[diagnostic::on_unimplemented(
    message = "a matrix of `{A}` cannot be multiplied by one of `{Self}`",
    note = "`b` is converted to the type of `a`, which must hold each of its values exactly"
)]
pub trait WeightOf<A>: Number {}

impl<T: Number> WeightOf<T> for T {}

macro_rules! weights {
    ($($wide:ty: $($narrow:ty),*;)*) => {$($(impl WeightOf<$wide> for $narrow {})*)*};
}

weights! {
    f16: i8, e4m3, e5m2;
    bf16: i8, e4m3, e5m2;
    f32: i8, e4m3, e5m2, f16, bf16;
    f64: i8, e4m3, e5m2, f16, bf16, f32;
}

/// What a product does to its sums before it stores them, in the order of the fields.
#[derive(Clone, Copy)]
pub struct Fused<'a, C> {
    /// A factor for each row of the result, or one for all.
    pub row_scales: Option<&'a Tensor<f32, 1>>,
    /// A factor for each column of the result, or one for all.
    pub column_scales: Option<&'a Tensor<f32, 1>>,
    /// A term for each column.
    pub bias: Option<&'a Tensor<C, 1>>,
    /// Applied to each element.
    pub activation: Activation,
    /// A matrix to add.
    pub residual: Option<&'a Tensor<C, 2>>,
    /// Whether to add what the output held.
    pub accumulate: bool,
    /// The parts to split `k` into, if not as many as keep the device busy.
    pub splits: Option<usize>,
}

impl<C> Default for Fused<'_, C> {
    fn default() -> Self {
        Fused {
            row_scales: None,
            column_scales: None,
            bias: None,
            activation: Activation::Identity,
            residual: None,
            accumulate: false,
            splits: None,
        }
    }
}

impl<C> Fused<'_, C> {
    fn check(&self, op: Op, [m, n]: [usize; 2]) -> Result<(), Error> {
        for (name, scales, axis, extent) in
            [("row_scales", self.row_scales, "m", m), ("column_scales", self.column_scales, "n", n)]
        {
            let several = scales.filter(|scales| scales.len() != 1);
            several.map_or(Ok(()), |scales| op.shape(name, scales, axis, [extent]))?;
        }
        self.bias.map_or(Ok(()), |bias| op.shape("bias", bias, "n", [n]))?;
        self.residual.map_or(Ok(()), |residual| op.shape("residual", residual, "m, n", [m, n]))?;
        op.require(self.splits != Some(0), || "`splits` is 0, but must be at least 1".into())
    }
}

/// `c = a b` for shapes `[m, k]`, `[k, n]` and `[m, n]`, summed in `A::Acc`.
///
/// For weights stored as `[n, k]`, pass `&weights.t()`.
pub fn matmul<A: Number, B: WeightOf<A>, C: Number>(
    a: &Tensor<A, 2>,
    b: &Tensor<B, 2>,
    c: &mut impl TensorMut<C, 2>,
) -> Result<(), Error> {
    dense(Op("matmul"), a, b, c.view_mut(), Fused::default())
}

/// [`matmul`] with scales, a bias, an activation or a residual, at no further pass over `c`.
pub fn fused_matmul<A: Number, B: WeightOf<A>, C: Float>(
    a: &Tensor<A, 2>,
    b: &Tensor<B, 2>,
    c: &mut impl TensorMut<C, 2>,
    fused: Fused<'_, C>,
) -> Result<(), Error> {
    dense(Op("fused_matmul"), a, b, c.view_mut(), fused)
}

/// `y = weights x` for shapes `[n, k]`, `[k]` and `[n]`.
pub fn matvec<A: Number, B: WeightOf<A>, C: Number>(
    weights: &Tensor<B, 2>,
    x: &Tensor<A, 1>,
    y: &mut impl TensorMut<C, 1>,
) -> Result<(), Error> {
    let (op, [n, k]) = (Op("matvec"), weights.shape());
    op.shape("x", x, "k", [k])?;
    op.shape("y", y.as_tensor(), "n", [n])?;
    let x = x.reshape([1, k])?;
    dense(op, &x, &weights.t(), y.view_mut().reshape([1, n])?, Fused::default())
}

/// A [`matmul`] for each index of axis 0. An `a` or a `b` of one matrix serves them all.
pub fn batched_matmul<A: Number, B: WeightOf<A>, C: Number>(
    a: &Tensor<A, 3>,
    b: &Tensor<B, 3>,
    c: &mut impl TensorMut<C, 3>,
) -> Result<(), Error> {
    let (op, [of_a, m, k], [of_b, _, n]) = (Op("batched_matmul"), a.shape(), b.shape());
    let batch = if of_a == 1 { of_b } else { of_a };
    op.shape("b", b, "batch or 1, k, n", [if of_b == 1 { 1 } else { batch }, k, n])?;
    op.shape("c", c.as_tensor(), "batch, m, n", [batch, m, n])?;
    Product { a, b, groups: None }.run(c.view_mut(), Fused::default())
}

fn dense<A: Number, B: Number, C: Number>(
    op: Op,
    a: &Tensor<A, 2>,
    b: &Tensor<B, 2>,
    c: ViewMut<'_, C, 2>,
    fused: Fused<'_, C>,
) -> Result<(), Error> {
    let ([m, k], n) = (a.shape(), b.dim(1));
    op.shape("b", b, "k, n", [k, n])?;
    op.shape("c", &c, "m, n", [m, n])?;
    fused.check(op, [m, n])?;
    let (a, b) = (batch_of_one(a)?, batch_of_one(b)?);
    Product { a: &a, b: &b, groups: None }.run(c.reshape([1, m, n])?, fused)
}

fn batch_of_one<T: Element>(matrix: &Tensor<T, 2>) -> Result<View<'_, T, 3>, Error> {
    matrix.reshape([1, matrix.dim(0), matrix.dim(1)])
}

/// Operands whose shapes are known to agree.
struct Product<'a, A, B> {
    a: &'a Tensor<A, 3>,
    b: &'a Tensor<B, 3>,
    /// With these, `b` is bytes that each hold two weights along `k`.
    groups: Option<Int4Weights<'a, A>>,
}

impl<A: Number, B: Number> Product<'_, A, B> {
    fn run<C: Number>(&self, mut c: ViewMut<'_, C, 3>, fused: Fused<'_, C>) -> Result<(), Error> {
        let ([batch, m, n], device) = (c.shape(), self.a.device());
        let mut problem = Problem::of(self.a, self.b, [batch, m, n]);
        problem.is_packed = self.groups.is_some();
        let tiling = problem.tiling(fused.splits);
        if tiling.splits == 1 {
            return self.launch(&mut c, tiling, fused);
        }
        let mut parts = Tensor::<A::Acc, 3>::scratch(device, [batch * tiling.splits, m, n])?;
        self.launch(&mut parts.view_mut(), tiling, Fused::default())?;
        let Fused { row_scales, column_scales, bias, activation, residual, accumulate, .. } = fused;
        let (parts, tile) = (parts.reshape([batch, tiling.splits, m, n])?, problem.sum_tile());
        launch!(
            kernel::add_parts(
                &parts,
                &mut c,
                row_scales,
                column_scales,
                bias,
                residual,
                (activation, accumulate),
                tile
            ),
            grid = [m.div_ceil(tile[0]), n.div_ceil(tile[1]), batch]
        )
    }

    fn launch<C: Number>(
        &self,
        c: &mut ViewMut<'_, C, 3>,
        Tiling { steps, splits, span, schedule }: Tiling,
        fused: Fused<'_, C>,
    ) -> Result<(), Error> {
        let (&Product { a, b, groups }, [layers, m, n]) = (self, c.shape());
        let Fused { row_scales, column_scales, bias, activation, residual, accumulate, .. } = fused;
        let (scales, zeros) = (groups.map(|it| it.scales), groups.and_then(|it| it.zeros));
        let form = kernel::Form {
            steps,
            is_split: splits > 1,
            is_shared: [a.dim(0), b.dim(0)].map(|matrices| matrices == 1),
            group: groups.map_or(0, |it| it.group),
        };
        launch!(
            kernel::product(
                a,
                b,
                scales,
                zeros,
                c,
                row_scales,
                column_scales,
                bias,
                residual,
                (activation, accumulate),
                splits as u32,
                span as u32,
                form
            ),
            grid = [m.div_ceil(steps.rows), n.div_ceil(steps.columns), layers],
            schedule
        )
    }
}
