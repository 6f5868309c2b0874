//! Elements on their way between a tensor and the host.
//!
//! A strided view on a GPU is read in pieces that each span little memory: it is halved until a piece fits
//! the staging buffer. So reading a few columns of a huge tensor moves little and allocates little.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use smallvec::SmallVec;
use tile_ir::MAX_RANK;

use super::layout::row_major_strides;
use crate::device::Buffer;
use crate::queue::refuse_in_recording;
use crate::{Device, Element, Error, Tensor};

const STAGING_BYTES: usize = 1 << 20;

pub(crate) fn try_vec<T>(capacity: usize) -> Result<Vec<T>, Error> {
    let mut vec = Vec::new();
    (vec.try_reserve_exact(capacity))
        .map_err(|_| Device::cpu().out_of_memory(capacity * size_of::<T>()))?;
    Ok(vec)
}

/// The bytes of `data`, with zeros for any padding.
pub(crate) fn bytes_of<T: Element>(data: &[T]) -> Result<Cow<'_, [u8]>, Error> {
    let (start, size) = (data.as_ptr().cast::<u8>(), size_of_val(data));
    if T::TYPE.is_dense() {
        // SAFETY: every byte belongs to a field, so is initialised.
        return Ok(Cow::Borrowed(unsafe { std::slice::from_raw_parts(start, size) }));
    }
    let mut bytes = try_vec(size)?;
    bytes.resize(size, 0);
    for field in T::TYPE.fields() {
        for at in (field.offset..size).step_by(size_of::<T>()) {
            // SAFETY: these are the bytes of a field of an element of `data`.
            let value = unsafe { std::slice::from_raw_parts(start.add(at), field.dtype.size()) };
            bytes[at..][..value.len()].copy_from_slice(value);
        }
    }
    Ok(Cow::Owned(bytes))
}

pub(super) fn to_vec<T: Element, const N: usize>(tensor: &Tensor<T, N>) -> Result<Vec<T>, Error> {
    let layout = tensor.layout;
    let mut elements = try_vec::<T>(layout.len())?;
    let output = &mut elements.spare_capacity_mut()[..layout.len()];
    if layout.is_contiguous() {
        tensor.buffer.read(layout.offset, output)?;
    } else {
        let dense = row_major_strides(layout.shape);
        let axis = |at| Axis { extent: layout.shape[at], from: layout.strides[at], to: dense[at] };
        let axes: SmallVec<_> = layout.moving_axes().map(axis).collect();
        if tensor.device().gpu().is_some() {
            read_in_pieces(&tensor.buffer, layout.offset, axes, &mut Vec::new(), output)?;
        } else {
            refuse_in_recording("copy to or from the host")?;
            // SAFETY: these are the tensor's elements. What lies between may be another's.
            unsafe { gather(tensor.address() as _, &axes, output) };
        }
    }
    // SAFETY: each element was read, and tensors hold valid values.
    unsafe { elements.set_len(layout.len()) };
    Ok(elements)
}

/// An axis of a copy, with its stride on each side.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    from: isize,
    to: isize,
}

impl Axis {
    /// Where its last element is in the source, from its first.
    fn reach(&self) -> isize {
        (self.extent as isize - 1) * self.from
    }
}

fn read_in_pieces<T: Element>(
    buffer: &Buffer,
    first: usize,
    mut axes: SmallVec<[Axis; MAX_RANK]>,
    staging: &mut Vec<T>,
    output: &mut [MaybeUninit<T>],
) -> Result<(), Error> {
    let span = 1 + axes.iter().map(|axis| axis.reach().unsigned_abs()).sum::<usize>();
    if span == 1 || span * size_of::<T>() <= STAGING_BYTES {
        let below: usize = axes.iter().map(|axis| axis.reach().min(0).unsigned_abs()).sum();
        if staging.capacity() < span {
            *staging = try_vec(span)?;
        }
        let piece = &mut staging.spare_capacity_mut()[..span];
        buffer.read(first - below, piece)?;
        // SAFETY: the piece spans all that the axes reach from there.
        unsafe { gather(piece.as_ptr().add(below), &axes, output) };
        return Ok(());
    }
    let widest = (0..axes.len()).max_by_key(|&at| axes[at].reach().abs()).expect("it has a span");
    let Axis { extent, from, to } = axes[widest];
    let half = extent / 2;
    axes[widest].extent = half;
    read_in_pieces(buffer, first, axes.clone(), staging, output)?;
    axes[widest].extent = extent - half;
    let first = first.strict_add_signed(half as isize * from);
    read_in_pieces(buffer, first, axes, staging, &mut output[half * to as usize..])
}

/// # Safety
/// Every element that the axes reach from `first` may be read.
unsafe fn gather<T: Copy>(first: *const T, axes: &[Axis], output: &mut [T]) {
    let at = |step: usize, axis: &Axis| first.wrapping_offset(step as isize * axis.from);
    // SAFETY: the caller's promise.
    unsafe {
        match axes {
            [] => output[0] = *first,
            &[Axis { extent, from: 1, .. }] => {
                output[..extent].copy_from_slice(std::slice::from_raw_parts(first, extent));
            }
            [row] => {
                for (step, element) in output[..row.extent].iter_mut().enumerate() {
                    *element = *at(step, row);
                }
            }
            [outer, inner @ ..] => {
                for step in 0..outer.extent {
                    gather(at(step, outer), inner, &mut output[step * outer.to as usize..]);
                }
            }
        }
    }
}
