//! Cross-entropy from logits. The probabilities are never stored: the backward kernel works them
//! out again.

use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::check::Op;
use crate::machine::Machine;
use crate::softmax::{exponential, normaliser};
use crate::strips::{Strips, count};

/// The label of a row that does not count, such as padding: its loss and its gradient are zero.
pub const IGNORED: u32 = u32::MAX;

/// `loss[i]` is `-ln(softmax(logits[i])[labels[i]])`. It is NaN if the label names no class and is
/// not [`IGNORED`].
pub fn cross_entropy<T: Float>(
    logits: &Tensor<T, 2>,
    labels: &Tensor<u32, 1>,
    loss: &mut impl TensorMut<T::Acc, 1>,
) -> Result<(), Error> {
    let (op, [height, width]) = (Op("cross_entropy"), logits.shape());
    op.shape("labels", labels, "rows", [height])?;
    op.shape("loss", loss.as_tensor(), "rows", [height])?;
    let strips = Strips::streaming(Machine::of(logits.device()), width);
    launch!(losses::<T>(logits, labels, loss, strips), grid = strips.row_grid(height))
}

/// `dlogits` is the gradient of [`cross_entropy`]'s logits, from that of each row's loss.
pub fn cross_entropy_backward<T: Float>(
    logits: &Tensor<T, 2>,
    labels: &Tensor<u32, 1>,
    dloss: &Tensor<T::Acc, 1>,
    dlogits: &mut impl TensorMut<T, 2>,
) -> Result<(), Error> {
    let (op, [height, width]) = (Op("cross_entropy_backward"), logits.shape());
    op.shape("labels", labels, "rows", [height])?;
    op.shape("dloss", dloss, "rows", [height])?;
    op.like("dlogits", dlogits.as_tensor(), "logits", logits)?;
    let strips = Strips::holding::<T::Acc>(Machine::of(logits.device()), width, 1);
    let grid = strips.row_grid(height);
    launch!(loss_gradient::<T>(logits, labels, dloss, dlogits, strips), grid)
}

#[tile_kernel]
fn losses<T: Float>(
    logits: &Tensor<T, 2>,
    labels: &Tensor<u32, 1>,
    loss: &mut Tensor<T::Acc, 1>,
    #[constant] strips: Strips,
) {
    let i = block_id(0);
    let (greatest, total) = normaliser(logits, strips).reshape([strips.rows]);
    let label = labels.load([i], [strips.rows]);
    let place = [i * strips.rows + arange(strips.rows), label.cast::<usize>()];
    let chosen = logits.gather_or(place, T::NAN).cast::<T::Acc>();
    loss.store([i], select(label == IGNORED, 0.0, greatest - chosen + total.ln()));
}

#[tile_kernel]
fn loss_gradient<T: Float>(
    logits: &Tensor<T, 2>,
    labels: &Tensor<u32, 1>,
    dloss: &Tensor<T::Acc, 1>,
    dlogits: &mut Tensor<T, 2>,
    #[constant] strips: Strips,
) {
    let i = block_id(0);
    let (greatest, total) = normaliser(logits, strips);
    let label = labels.load([i], [strips.rows]).insert_axis(1);
    let slope = dloss.load([i], [strips.rows]).insert_axis(1);
    let slope = select(label.cast::<usize>() < logits.dim(1), slope, <T::Acc>::NAN);
    for j in 0..count(strips, logits.dim(1)) {
        let strip = logits.load([i, j], strips.shape()).cast::<T::Acc>();
        let gradient = exponential::<T>(strip - greatest) * (slope / total);
        let classes = (j * strips.cols).cast::<u32>() + arange(strips.cols).cast::<u32>();
        let gradient = select(classes == label, gradient - slope, gradient);
        dlogits.store([i, j], select(label == IGNORED, 0.0, gradient).cast::<T>());
    }
}
