//! The masks and global addresses of a thread's elements.

use smallvec::SmallVec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, MAX_RANK, Op, ParamId, Window};

use super::tile::thread_coords;
use super::{Lowering, element};
use crate::SlotSource;
use crate::layout::{Coord, Layout};
use crate::plan::Access;
use crate::thread::{Builder, Kind, Reg};

/// The leading lanes of one axis, as `i32`.
struct Prefix {
    extent: usize,
    /// How many lanes there are, at most `extent`.
    count: Reg,
    thread: Reg,
}

/// A box in the corner of a tile.
pub(super) struct Bounds(SmallVec<[Prefix; MAX_RANK]>);

impl Bounds {
    /// The first `counts[axis]` lanes of each axis, or all where there are fewer.
    pub fn new(b: &mut Builder, layout: &Layout, counts: &[Reg]) -> Bounds {
        let threads = thread_coords(b, layout);
        let prefix = |(axis, &extent): (usize, &usize)| {
            let count = b.with(BinaryOp::Min, counts[axis], extent as u64);
            Prefix {
                extent,
                count: b.convert(count, Dtype::I32),
                thread: b.convert(threads[axis], Dtype::I32),
            }
        };
        Bounds(layout.shape.iter().enumerate().map(prefix).collect())
    }

    /// The whole shape, which leaves out only the junk that some threads hold.
    pub fn of_shape(b: &mut Builder, layout: &Layout) -> Bounds {
        let counts: SmallVec<[Reg; MAX_RANK]> =
            layout.shape.iter().map(|&extent| b.int(Dtype::U32, extent as u64)).collect();
        Bounds::new(b, layout, &counts)
    }

    /// Whether this thread's element at `offset` is in the box.
    pub fn contain(&self, b: &mut Builder, offset: &Coord) -> Reg {
        (0..self.0.len()).fold(b.truth(true), |inside, axis| {
            let here = self.contain_along(b, axis, offset[axis]);
            b.and(inside, here)
        })
    }

    pub fn contain_along(&self, b: &mut Builder, axis: usize, offset: u32) -> Reg {
        let Prefix { extent, count, thread } = self.0[axis];
        if b.facts(count).is_multiple_of(extent as u64) {
            let (any, exists) = (
                b.is(count, CompareOp::Gt, 0),
                b.is(thread, CompareOp::Lt, extent as i64 - i64::from(offset)),
            );
            return b.and(any, exists);
        }
        // The edge falls only on multiples of this many lanes, so those between share one test.
        let room = self.room(b, axis);
        let coarse = b.facts(room).trailing_zeros().min(31);
        b.is(room, CompareOp::Gt, offset >> coarse << coarse)
    }

    /// How many lanes along `axis` lie between this thread's first and the edge.
    pub fn room(&self, b: &mut Builder, axis: usize) -> Reg {
        b.binary(BinaryOp::Sub, self.0[axis].count, self.0[axis].thread)
    }

    /// Whether the edge cuts through a vector of `lanes` along `axis`, if it ever can.
    pub fn cut_vectors(&self, b: &mut Builder, axis: usize, lanes: usize) -> Option<Reg> {
        let count = self.0.get(axis)?.count;
        (!b.facts(count).is_multiple_of(lanes as u64)).then(|| {
            let rest = b.with(BinaryOp::And, count, lanes as u64 - 1);
            b.is(rest, CompareOp::Ne, 0)
        })
    }
}

pub(super) fn tensor_address(b: &mut Builder, tensor: ParamId) -> Reg {
    b.input(Kind::Parameter(SlotSource::Address(tensor)), Dtype::U64, IntFacts::of_type(Dtype::U64))
}

/// Where a thread's elements are in a tensor.
pub(super) struct GlobalCursor {
    pub bounds: Bounds,
    /// The address of the element at offset zero.
    first: Reg,
    /// Each axis with its stride, the constant ones last so that they end up as immediates.
    strides: SmallVec<[(usize, Reg); MAX_RANK]>,
    element_bytes: u64,
}

impl GlobalCursor {
    /// The address of this thread's element at `offset`, as a register and an immediate.
    pub fn address(&self, b: &mut Builder, offset: &Coord) -> (Reg, i32) {
        let address = self.strides.iter().fold(self.first, |address, &(axis, stride)| {
            let bytes = b.with(BinaryOp::Mul, stride, u64::from(offset[axis]) * self.element_bytes);
            b.add(address, bytes)
        });
        b.split_address(address)
    }
}

impl Lowering<'_> {
    /// The cursor of the load or store `op`, for a tile in `layout`.
    pub(super) fn global_cursor(
        &mut self,
        op: &Op,
        access: &Access,
        layout: &Layout,
    ) -> GlobalCursor {
        let Window { offset, origins, extents, strides } = Window::of(&op.operands);
        let [offset, origins, extents, strides] =
            [&[offset], origins, extents, strides].map(|values| {
                let regs: SmallVec<[Reg; MAX_RANK]> =
                    values.iter().map(|&value| self.scalar(value)).collect();
                regs.into_iter()
                    .map(|reg| self.b.convert(reg, Dtype::U64))
                    .collect::<SmallVec<[Reg; MAX_RANK]>>()
            });
        let b = &mut self.b;
        let counts: Vec<_> = extents
            .iter()
            .zip(&origins)
            .map(|(&extent, &origin)| element::saturating_sub(b, extent, origin))
            .collect();
        let bounds = Bounds::new(b, layout, &counts);

        // The thread's part is added first, as it is the same in every iteration of a loop.
        let element_bytes = access.order.element_bytes as u64;
        let mut first = tensor_address(b, access.tensor);
        for (start, coords) in
            [(b.int(Dtype::U64, 0), thread_coords(b, layout)), (offset[0], origins)]
        {
            let elements = coords.iter().zip(&strides).fold(start, |sum, (&coord, &stride)| {
                let coord = b.convert(coord, Dtype::U64);
                let along = b.binary(BinaryOp::Mul, coord, stride);
                b.add(sum, along)
            });
            let bytes = b.with(BinaryOp::Mul, elements, element_bytes);
            first = b.add(first, bytes);
        }
        let mut strides: SmallVec<[_; MAX_RANK]> = strides.into_iter().enumerate().collect();
        strides.sort_by_key(|&(_, stride)| b.constant_of(stride).is_some());
        GlobalCursor { bounds, first, strides, element_bytes }
    }
}
