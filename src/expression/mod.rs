//! Arithmetic on whole tensors from host code, fused into one kernel. `docs/expressions.md` is the guide.
//!
//! ```
//! use tile_kernel::prelude::*;
//!
//! let device = Device::cpu();
//! let a = Tensor::from_slice(&device, &[1.0, 2.0, 3.0, 4.0], [2, 2])?;
//! let b = Tensor::from_slice(&device, &[10.0, 20.0], [2])?;
//! let mut out = Tensor::zeros(&device, [2])?;
//! out.assign((&a * 2.0 + &b).sum_axis(1))?;
//! assert_eq!(out.to_vec()?, [36.0, 44.0]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```

// An expression is a tree (`node`) of the language's functions (`methods`), perhaps under a
// `reduction`. To assign it, `launch` finds the fewest axes that its tensors can be walked along
// (`space`), and cuts those into tiles (`tiling`). The tree's type and that cut name a `kernel`.
mod kernel;
mod launch;
mod methods;
mod node;
mod reduction;
mod shapes;
mod space;
mod tiling;

pub use methods::Expression;
pub use node::{Current, Node};
pub use reduction::{Reduce, Reduction};
use tile_runtime::Argument;
pub use tile_runtime::expression::{Expr, Operand};

use self::node::Identity;
use crate::{Element, Error, TensorMut};

/// What a tensor of `T` can be given: an operand or a [`Reduction`].
#[diagnostic::on_unimplemented(
    message = "this cannot be assigned to a tensor of `{T}`",
    label = "not an expression of `{T}`",
    note = "nothing converts implicitly: write `.cast::<{T}>()` after an expression, and a float literal with a point",
    note = "a tensor or a view goes behind one `&`, and each operator must be one that a tile of its elements has"
)]
pub trait Assignable<T> {
    /// Writes it to `output`.
    #[doc(hidden)]
    fn write<const N: usize>(
        &self,
        output: &mut (impl TensorMut<T, N> + ?Sized),
    ) -> Result<(), Error>;
}

#[diagnostic::do_not_recommend]
impl<E: Node<Element = T>, T: Element> Assignable<T> for E {
    fn write<const N: usize>(
        &self,
        output: &mut (impl TensorMut<T, N> + ?Sized),
    ) -> Result<(), Error> {
        launch::elementwise(self, Argument::tensor_mut(output))
    }
}

/// Writes expressions to a tensor or a writable view, on this thread's queue.
pub trait Assign<T: Element, const N: usize>: TensorMut<T, N> {
    /// Overwrites it with `value`, which broadcasts to its shape.
    ///
    /// For a reduction, its shape is the operand's with extent 1 on the reduced axes, or without them.
    fn assign(&mut self, value: impl Assignable<T>) -> Result<(), Error> {
        value.write(self)
    }

    /// Overwrites it with an expression of its own elements: `x.update(|x| x * 2.0 + &y)`.
    ///
    /// Each element sees only itself, so none can read another that has already been written.
    fn update<'a, E: Node<Element = T>>(
        &'a mut self,
        value: impl FnOnce(Expr<Identity, Current<'a, T>, T>) -> E,
    ) -> Result<(), Error> {
        let output = Argument::tensor_mut(self);
        launch::elementwise(&value(Expr::new(Identity, Current::of(output))), output)
    }
}

impl<T: Element, const N: usize, O: TensorMut<T, N> + ?Sized> Assign<T, N> for O {}
