//! Which launches are alike enough to share a choice.

use smallvec::SmallVec;

use crate::launch::{Argument, Launch};

/// The widest access, which TMA and `cp.async` need rows to be aligned to.
const VECTOR_BYTES: u64 = 16;

/// The size class of each axis of the grid. Then for each tensor those of its extents, its axis of
/// stride 1 (or its rank), and 1 if its rows are aligned. Stored choices are found by these bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Bucket(pub SmallVec<[u8; 64]>);

impl Bucket {
    pub fn of(launch: &Launch<'_>) -> Bucket {
        let mut bytes: SmallVec<_> = launch.options.grid.into_iter().map(size_class).collect();
        for tensor in launch.arguments.iter().filter(|argument| argument.buffer.is_some()) {
            bytes.extend(tensor.extents.iter().map(|&extent| size_class(extent as u64)));
            bytes.push(tensor.unit_axis().unwrap_or(tensor.extents.len()) as u8);
            bytes.push((launch.device.gpu().is_some() && has_aligned_rows(tensor)).into());
        }
        Bucket(bytes)
    }
}

/// 0, 1, 2, then one class for 3 and 4, one for 5 to 8, and so on.
fn size_class(size: u64) -> u8 {
    size.checked_sub(1).map_or(0, |below| (u64::BITS + 1 - below.leading_zeros()) as u8)
}

fn has_aligned_rows(tensor: &Argument<'_>) -> bool {
    let others = (0..tensor.extents.len()).filter(|&axis| Some(axis) != tensor.unit_axis());
    let steps = others.map(|at| tensor.stride(at).unsigned_abs() * tensor.element.size() as u64);
    steps.chain([tensor.address]).all(|bytes| bytes.is_multiple_of(VECTOR_BYTES))
}
