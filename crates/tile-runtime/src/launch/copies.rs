//! Arguments that borrow nothing, and copies of tensors for trials and rehearsals to use.
//!
//! A copy has its original's strides and alignment, so it runs the same variant.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use tile_ir::ParamKind;

use crate::device::Buffer;
use crate::gpu::Direction;
use crate::launch::Argument;
use crate::queue::{Access, Used, perform};
use crate::tensor::try_vec;
use crate::{Device, ElementType, Error};

/// Every allocation is aligned to this.
const ALIGNMENT: u64 = 64;

/// The description of an argument. Its memory may be used only while the argument is borrowed.
pub(super) struct Held {
    pub element: &'static ElementType,
    pub extents: Vec<usize>,
    kind: ParamKind,
    address: u64,
    buffer: Option<Arc<Buffer>>,
    strides: Vec<isize>,
}

impl Held {
    pub fn of(argument: &Argument<'_>) -> Held {
        let &Argument { element, kind, address, buffer, extents, strides } = argument;
        let (extents, strides) = (extents.to_vec(), strides.to_vec());
        Held { element, kind, address, buffer: buffer.cloned(), extents, strides }
    }

    pub fn argument(&self) -> Argument<'_> {
        let Held { element, kind, address, .. } = *self;
        let buffer = self.buffer.as_ref();
        Argument { element, kind, address, buffer, extents: &self.extents, strides: &self.strides }
    }

    /// Calls `visit` for each stretch of adjacent elements, in row-major order, with its address
    /// and its length in bytes.
    fn for_each_run(&self, mut visit: impl FnMut(u64, usize)) {
        let (size, mut outer, mut run) = (self.element.size(), self.extents.len(), 1);
        while outer > 0 && (self.extents[outer - 1] == 1 || self.strides[outer - 1] == run as isize)
        {
            outer -= 1;
            run *= self.extents[outer];
        }
        for number in 0..self.extents[..outer].iter().product() {
            let (mut rest, mut offset) = (number, 0);
            for axis in (0..outer).rev() {
                offset += (rest % self.extents[axis]) as isize * self.strides[axis];
                rest /= self.extents[axis];
            }
            visit(self.address.wrapping_add_signed((offset * size as isize) as i64), run * size);
        }
    }
}

/// An argument in a graph. It has no handle on its buffer, since a graph counts those.
pub(super) struct Recorded {
    held: Held,
    buffer: Option<usize>,
    /// A scalar's bytes, aligned for any field.
    scalar: Box<[MaybeUninit<u64>]>,
}

impl Recorded {
    pub fn of(argument: &Argument<'_>) -> Recorded {
        let buffer = argument.buffer.map(Used::key);
        let bytes = if buffer.is_none() { argument.element.size() } else { 0 };
        let mut scalar = Box::<[u64]>::new_uninit_slice(bytes.div_ceil(8));
        if buffer.is_none() {
            let from = argument.address as *const u8;
            // SAFETY: the scalar is borrowed and this long, and the box has room for it.
            unsafe { from.copy_to_nonoverlapping(scalar.as_mut_ptr().cast(), bytes) };
        }
        Recorded { held: Held { buffer: None, ..Held::of(argument) }, buffer, scalar }
    }

    pub fn argument<'a>(&'a self, buffers: &'a Used) -> Argument<'a> {
        match self.buffer {
            Some(key) => Argument { buffer: Some(buffers.get(key)), ..self.held.argument() },
            None => Argument { address: self.scalar.as_ptr() as u64, ..self.held.argument() },
        }
    }
}

/// A stand-in for a tensor that has elements.
pub(super) struct TensorCopy<'a> {
    /// Which argument it stands for.
    pub position: usize,
    pub held: Held,
    original: &'a Argument<'a>,
    buffer: Arc<Buffer>,
    span: Range<u64>,
}

impl<'a> TensorCopy<'a> {
    /// One on `device` for each tensor that is `wanted`, not yet filled.
    pub fn of_each(
        device: &Device,
        arguments: &'a [Argument<'a>],
        wanted: impl Fn(&Argument<'a>) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let chosen = arguments.iter().enumerate().filter(|(_, argument)| wanted(argument));
        let copy = |(position, original, span): (usize, &'a Argument<'a>, Range<u64>)| {
            let (lead, bytes) = (span.start % ALIGNMENT, span.end - span.start);
            let buffer = Arc::new(Buffer::allocate(device, (lead + bytes) as usize)?);
            let start = buffer.address() + lead;
            let address = start + (original.address - span.start);
            let held = Held { address, buffer: Some(buffer.clone()), ..Held::of(original) };
            Ok(TensorCopy { position, held, original, buffer, span: start..start + bytes })
        };
        chosen.filter_map(|(at, tensor)| Some((at, tensor, tensor.span()?))).map(copy).collect()
    }

    fn bytes(&self) -> usize {
        (self.span.end - self.span.start) as usize
    }

    /// Gives it the original's contents.
    pub fn fill(&self) -> Result<(), Error> {
        let (device, shift) =
            (self.buffer.device(), self.original.address.wrapping_sub(self.held.address));
        let source = self.original.buffer.expect("only tensors are copied");
        if source.device().gpu().is_none() {
            // SAFETY: these are the elements of both. What lies between them may be another's.
            self.held.for_each_run(|to, bytes| unsafe {
                (to as *mut u8).copy_from_nonoverlapping(to.wrapping_add(shift) as _, bytes);
            });
            return Ok(());
        }
        if device.gpu().is_none() {
            let first = self.span.start.wrapping_add(shift) - source.address();
            // SAFETY: the span is in this copy's own buffer, which is on the host and not in use.
            let to: &mut [MaybeUninit<u8>] =
                unsafe { std::slice::from_raw_parts_mut(self.span.start as _, self.bytes()) };
            return source.read(first as usize, to);
        }
        let touches = [(source, Access::Read), (&self.buffer, Access::Write)];
        let (owner, to, bytes) = (device.clone(), self.span.start, self.bytes());
        // SAFETY: each span is in its own buffer.
        perform(device, &touches, move |stream| unsafe {
            owner.copy(stream, Direction::OnDevice, to, to.wrapping_add(shift), bytes)
        })
    }

    /// Its elements in row-major order, with zeros for any padding.
    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let (element, mut span) = (self.held.element, try_vec::<u8>(self.bytes())?);
        let span = &mut span.spare_capacity_mut()[..self.bytes()];
        self.buffer.read((self.span.start - self.buffer.address()) as usize, span)?;
        let mut dense = try_vec(self.held.extents.iter().product::<usize>() * element.size())?;
        let (is_dense, fields) = (element.is_dense(), element.fields());
        // SAFETY: it is given only the bytes of fields, which were filled.
        let known = |bytes: &[MaybeUninit<u8>]| unsafe { &*(bytes as *const _ as *const [u8]) };
        self.held.for_each_run(|address, bytes| {
            let (run, end) = (&span[(address - self.span.start) as usize..][..bytes], dense.len());
            if is_dense {
                return dense.extend_from_slice(known(run));
            }
            dense.resize(end + bytes, 0);
            for field in &fields {
                for at in (field.offset..bytes).step_by(element.size()) {
                    let size = field.dtype.size();
                    dense[end + at..][..size].copy_from_slice(known(&run[at..][..size]));
                }
            }
        });
        Ok(dense)
    }
}
