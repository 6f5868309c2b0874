//! The reduction that may end an expression.
//!
//! Each element becomes a *state*. States are combined in any order, across tiles and then blocks,
//! and the last one is finished into the result.

use tile_ir::{BinaryOp, CompareOp, OpKind, ReduceOp};
use tile_runtime::expression::Operand;
use tile_runtime::{Argument, Field};

use super::node::{Node, TilesOf};
use super::{Assignable, Expression, launch};
use crate::parts::{apply, assemble, zip_parts};
use crate::tile::constant;
use crate::{
    Complex, Element, Error, Float, IntoTile, Number, Primitive, TensorMut, Tile, select, trace,
};

/// An expression reduced along one axis or all of them. It can only be [assigned](super::Assign).
#[derive(Clone, Copy)]
#[must_use = "a reduction does nothing until it is assigned: write `out.assign(..)?`"]
pub struct Reduction<R, E> {
    _reducer: R,
    operand: E,
    axis: Option<usize>,
}

/// Nothing has this trait.
pub trait Unreduced {}

/// Never holds. It keeps rustc from taking a reduction for a scalar, and giving a second error.
#[diagnostic::do_not_recommend]
impl<R: Unreduced, E: Operand> Operand for Reduction<R, E> {
    type Element = E::Element;
}

#[diagnostic::do_not_recommend]
impl<R: Reducer<E::Element, Output = T>, E: Node, T: Element> Assignable<T> for Reduction<R, E> {
    fn write<const N: usize>(
        &self,
        output: &mut (impl TensorMut<T, N> + ?Sized),
    ) -> Result<(), Error> {
        launch::reduce::<R, E>(&self.operand, self.axis, Argument::tensor_mut(output))
    }
}

macro_rules! reductions {
    ($($reducer:ident $along:ident $($whole:ident)?,)*) => {
        /// The reductions of a tensor or an expression, which mean what those of a [`Tile`] do.
        pub trait Reduce: Expression {$(
            #[doc = concat!("[`Tile::", stringify!($along), "`] of the whole of `axis`.")]
            fn $along(self, axis: usize) -> Reduction<$reducer, Self>
            where
                $reducer: Reducer<Self::Element>,
            {
                Reduction { _reducer: $reducer, operand: self, axis: Some(axis) }
            }

            $(
                #[doc = concat!("[`Tile::", stringify!($whole), "`] of all elements.")]
                fn $whole(self) -> Reduction<$reducer, Self>
                where
                    $reducer: Reducer<Self::Element>,
                {
                    Reduction { _reducer: $reducer, operand: self, axis: None }
                }
            )?
        )*}

        $(#[derive(Clone, Copy)] pub struct $reducer;)*
    };
}

reductions! {
    Sum sum_axis sum,
    Mean mean_axis mean,
    Product product_axis product,
    Min min_axis reduce_min,
    Max max_axis reduce_max,
    Any any_axis any,
    All all_axis all,
    ArgMin argmin_axis,
    ArgMax argmax_axis,
}

impl<E: Expression> Reduce for E {}

/// A way to reduce elements of `T`. Unless it says otherwise, each field of a state is reduced by `OP`.
#[diagnostic::on_unimplemented(
    message = "the reduction `{Self}` does not apply to elements of `{T}`",
    note = "an expression has the reductions that a tile of its elements has; convert with `.cast::<T>()`"
)]
pub trait Reducer<T: Element>: 'static {
    type State: Element;
    type Output: Element;
    const OP: ReduceOp;

    /// The state of the one element `value`, which is at `position` along the axis.
    fn start(value: T::Tiles, position: Tile<usize>) -> TilesOf<Self::State>;

    /// The result, from the state of all `count` elements.
    fn finish(state: TilesOf<Self::State>, count: Tile<usize>) -> TilesOf<Self::Output>;

    /// The state of no elements.
    fn identity() -> TilesOf<Self::State> {
        identity::<Self::State>(Self::OP)
    }

    fn combine(a: TilesOf<Self::State>, b: TilesOf<Self::State>) -> TilesOf<Self::State> {
        zip_parts(a, b, |a, b| trace::emit(OpKind::Binary(Self::OP.combiner()), &[a, b]))
    }

    /// Combines the lanes along `axis`, but for padding.
    fn along(state: TilesOf<Self::State>, axis: usize) -> TilesOf<Self::State> {
        apply(state, Some(OpKind::Reduce(Self::OP, axis)))
    }
}

fn identity<T: Element>(op: ReduceOp) -> T::Tiles {
    assemble(T::TYPE.fields().into_iter().map(|Field { dtype, .. }| constant(op.identity(dtype))))
}

macro_rules! folds {
    ($($reducer:ident $op:ident [$($generics:tt)*] $element:ty => $state:ty, |$total:ident, $count:pat_param| $result:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Reducer<$element> for $reducer {
            type State = $state;
            type Output = $element;
            const OP: ReduceOp = ReduceOp::$op;

            fn start(value: Tile<$element>, _: Tile<usize>) -> Tile<$state> {
                value.cast()
            }

            fn finish($total: Tile<$state>, $count: Tile<usize>) -> Tile<$element> {
                $result.cast()
            }
        }
    )*};
}

folds! {
    Sum Sum [T: Number] T => T::Acc, |sum, _| sum;
    Sum Sum [T: Number] Complex<T> => Complex<T::Acc>, |sum, _| sum;
    Mean Sum [T: Float] T => T::Acc, |sum, count| (sum / count.cast::<T::Acc>());
    Mean Sum [T: Float] Complex<T> => Complex<T::Acc>, |sum, count| (sum / count.cast::<T::Acc>());
    Product Product [T: Number] T => T::Acc, |product, _| product;
    Min Min [T: Primitive] T => T, |least, _| least;
    Max Max [T: Primitive] T => T, |greatest, _| greatest;
    Any Max [] bool => bool, |any, _| any;
    All Min [] bool => bool, |all, _| all;
}

/// The position of a state in which nothing has counted.
const NOWHERE: usize = usize::MAX;

/// `positions` in the lanes where `values` is `best`.
fn where_equal<T: Primitive>(
    (values, positions): (Tile<T>, Tile<usize>),
    best: Tile<T>,
) -> Tile<usize> {
    select::<usize>(values.compare(CompareOp::Eq, best), positions, NOWHERE)
}

macro_rules! searches {
    ($($reducer:ident $op:ident,)*) => {$(
        /// A state is the best value, and the first position that has it. NaN equals no best.
        #[diagnostic::do_not_recommend]
        impl<T: Primitive> Reducer<T> for $reducer {
            type State = (T, usize);
            type Output = usize;
            const OP: ReduceOp = ReduceOp::$op;

            fn start(value: Tile<T>, position: Tile<usize>) -> TilesOf<Self::State> {
                (value, where_equal((value, position), value))
            }

            fn finish((_, position): TilesOf<Self::State>, _: Tile<usize>) -> Tile<usize> {
                select::<usize>(position.compare(CompareOp::Eq, NOWHERE), 0, position)
            }

            fn identity() -> TilesOf<Self::State> {
                (identity::<T>(ReduceOp::$op), NOWHERE.into_tile())
            }

            fn combine(a: TilesOf<Self::State>, b: TilesOf<Self::State>) -> TilesOf<Self::State> {
                let best = a.0.binary(BinaryOp::$op, b.0);
                (best, where_equal(a, best).min(where_equal(b, best)))
            }

            fn along(state: TilesOf<Self::State>, axis: usize) -> TilesOf<Self::State> {
                let best = apply(state.0, Some(OpKind::Reduce(ReduceOp::$op, axis)));
                (best, where_equal(state, best).min_axis(axis))
            }
        }
    )*};
}

searches!(ArgMin Min, ArgMax Max,);
