//! How a graph borrows, for each replay, the tensors that it was recorded with.

use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Access, Used};
use crate::device::Buffer;
use crate::{Tensor, TensorMut, View, ViewMut};

/// What a [`Graph`](crate::Graph) can own: tensors, views, references to them, and tuples, arrays
/// and vectors of those. For a type of your own, lend each tensor that it holds:
///
/// ```
/// # use std::sync::Arc;
/// # use tile_runtime::{Buffers, Loans, Tensor};
/// struct Layer {
///     weights: Arc<Tensor<f32, 2>>,
///     output: Tensor<f32, 1>,
/// }
///
/// impl Buffers for Layer {
///     fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
///         loans.read(&self.weights);
///         loans.write(&mut self.output);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a graph cannot own `{Self}`",
    note = "give it tensors, or tuples, arrays or vectors of them, or implement `Buffers`"
)]
pub trait Buffers {
    /// Lends every tensor that a graph may use.
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>);
}

/// The tensors that have been lent to one replay.
pub struct Loans<'a> {
    /// The place in `lent` of each buffer that the graph uses, by its key.
    pub(super) places: &'a FxHashMap<usize, usize>,
    pub(super) lent: &'a mut [Option<Access>],
    /// Invariant, so that no loan can be shorter than the replay.
    pub(super) lifetime: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Loans<'a> {
    /// Lends a tensor to be read.
    pub fn read<T, const N: usize>(&mut self, tensor: &'a Tensor<T, N>) {
        self.note(tensor.buffer(), Access::Read);
    }

    /// Lends a tensor to be read and written.
    pub fn write<T, const N: usize>(&mut self, tensor: &'a mut impl TensorMut<T, N>) {
        self.note(tensor.as_tensor().buffer(), Access::Write);
    }

    fn note(&mut self, buffer: &Arc<Buffer>, access: Access) {
        if let Some(&place) = self.places.get(&Used::key(buffer)) {
            self.lent[place] = Some(access);
        }
    }
}

macro_rules! tensors {
    ($($ty:ty => $lend:ident,)*) => {$(
        impl<T, const N: usize> Buffers for $ty {
            fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
                loans.$lend(self);
            }
        }
    )*};
}

tensors! {
    Tensor<T, N> => write,
    ViewMut<'_, T, N> => write,
    View<'_, T, N> => read,
    &Tensor<T, N> => read,
    Arc<Tensor<T, N>> => read,
}

impl<B: Buffers + ?Sized> Buffers for &mut B {
    fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
        (**self).lend(loans);
    }
}

macro_rules! collections {
    ($($ty:ty $(where $length:ident)?,)*) => {$(
        impl<B: Buffers $(, const $length: usize)?> Buffers for $ty {
            fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
                self.iter_mut().for_each(|item| item.lend(loans));
            }
        }
    )*};
}

collections!([B], [B; N] where N, Vec<B>, Option<B>,);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Buffers, $($rest: Buffers),*> Buffers for ($first, $($rest),*) {
            #[allow(non_snake_case, reason = "each field is named after its type")]
            fn lend<'a>(&'a mut self, loans: &mut Loans<'a>) {
                let ($first, $($rest),*) = self;
                $first.lend(loans);
                $($rest.lend(loans);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
