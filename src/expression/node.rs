//! An expression's tree, read twice: for the arguments of each launch, and once to be traced.

use std::marker::PhantomData;

use smallvec::SmallVec;
use tile_runtime::Argument;
use tile_runtime::expression::{Expr, Operand, Zip};

use crate::parts::assemble;
use crate::trace::Handle;
use crate::{Element, Tensor, View, ViewMut};

/// As many as most expressions have, without an allocation.
pub(super) type Few<T> = SmallVec<[T; 8]>;

/// The fields of each leaf's tile, from left to right.
type Loaded<'a> = &'a mut dyn Iterator<Item = Vec<Handle>>;

pub(super) type TilesOf<T> = <T as Element>::Tiles;

/// Kernels are shared by [`Node::Key`], so no other crate may choose one.
pub trait Sealed {}

/// An [`Operand`] whose every function is one that the kernel language has for its elements.
#[diagnostic::on_unimplemented(
    message = "this is not a valid tensor expression",
    note = "a tensor or a view goes behind one `&`, and each operator must be one that a tile of its elements has"
)]
pub trait Node: Operand<Element: Element> + Sealed {
    /// Differs between trees that trace differently. Unlike `Self`, it borrows nothing.
    #[doc(hidden)]
    type Key: 'static;

    /// Adds its tensors and scalars, from left to right.
    #[doc(hidden)]
    fn leaves<'a>(&'a self, found: &mut Few<Argument<'a>>);

    /// One tile of its value.
    #[doc(hidden)]
    fn trace(&self, leaves: Loaded<'_>) -> TilesOf<Self::Element>;
}

/// What is done to each element of an expression, by way of tiles.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not apply to elements of `{T}`",
    note = "an expression has the functions that a tile of its elements has; convert with `.cast::<T>()`"
)]
pub trait Function<T: Element>: 'static {
    /// What it gives.
    type Output: Element;

    /// Applies it.
    fn apply(&self, tiles: T::Tiles) -> TilesOf<Self::Output>;
}

/// The function that changes nothing.
#[derive(Clone, Copy)]
pub struct Identity;

#[diagnostic::do_not_recommend]
impl<T: Element> Function<T> for Identity {
    type Output = T;

    fn apply(&self, tiles: T::Tiles) -> T::Tiles {
        tiles
    }
}

/// The tensor that is being [updated](super::Assign::update). It cannot be viewed in another order,
/// nor read from another thread.
#[derive(Clone, Copy)]
pub struct Current<'a, T>(Argument<'a>, PhantomData<*const T>);

impl<'a, T> Current<'a, T> {
    pub(super) fn of(output: Argument<'a>) -> Self {
        Current(output.read_only(), PhantomData)
    }
}

impl<T: Element> Operand for Current<'_, T> {
    type Element = T;
}

macro_rules! leaves {
    ($([$($generics:tt)*] $leaf:ty: $key:ty, |$value:ident| $argument:expr;)*) => {$(
        impl<T: Element, $($generics)*> Sealed for $leaf {}

        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> Node for $leaf {
            type Key = $key;

            #[inline]
            fn leaves<'a>(&'a self, found: &mut Few<Argument<'a>>) {
                let $value = self;
                found.push($argument);
            }

            fn trace(&self, leaves: Loaded<'_>) -> T::Tiles {
                assemble(leaves.next().expect("each leaf has been loaded"))
            }
        }
    )*};
}

/// The key of a tensor of any rank.
pub struct Array<T>(PhantomData<T>);

leaves! {
    [] T: T, |scalar| Argument::scalar(scalar);
    [const N: usize] &Tensor<T, N>: Array<T>, |tensor| Argument::tensor(tensor);
    [const N: usize] &View<'_, T, N>: Array<T>, |view| Argument::tensor(view);
    [const N: usize] &ViewMut<'_, T, N>: Array<T>, |view| Argument::tensor(view);
    [] Current<'_, T>: Array<T>, |current| current.0;
}

impl<A, B> Sealed for Zip<A, B> {}

impl<A: Node, B: Node> Node for Zip<A, B> {
    type Key = Zip<A::Key, B::Key>;

    #[inline]
    fn leaves<'a>(&'a self, found: &mut Few<Argument<'a>>) {
        self.0.leaves(found);
        self.1.leaves(found);
    }

    fn trace(&self, leaves: Loaded<'_>) -> TilesOf<Self::Element> {
        (self.0.trace(leaves), self.1.trace(leaves))
    }
}

impl<F, A, T> Sealed for Expr<F, A, T> {}

impl<F: Function<A::Element, Output = T>, A: Node, T: Element> Node for Expr<F, A, T> {
    type Key = Expr<F, A::Key, T>;

    #[inline]
    fn leaves<'a>(&'a self, found: &mut Few<Argument<'a>>) {
        self.operand.leaves(found);
    }

    fn trace(&self, leaves: Loaded<'_>) -> T::Tiles {
        self.function.apply(self.operand.trace(leaves))
    }
}
