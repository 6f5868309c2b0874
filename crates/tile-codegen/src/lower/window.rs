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

/// The leading lanes of one axis: those before `end`, when the first is at `origin`.
#[derive(Clone, Copy)]
struct Prefix {
    lanes: usize,
    origin: Reg,
    end: Reg,
    /// This thread's first lane, as `i32`.
    thread: Reg,
    /// Whether some thread holds junk past the last lane.
    has_junk: bool,
}

impl Prefix {
    /// How many lanes there are, as `i32`.
    fn count(&self, b: &mut Builder) -> Reg {
        let left = element::saturating_sub(b, self.end, self.origin);
        let count = b.with(BinaryOp::Min, left, self.lanes as u64);
        b.convert(count, Dtype::I32)
    }
}

/// A box in the corner of a tile.
pub(super) struct Bounds {
    axes: SmallVec<[Prefix; MAX_RANK]>,
    /// Whether it has any lanes at all, as far as the caller is concerned.
    wanted: Reg,
}

impl Bounds {
    /// On each axis, the lanes that are before `ends` if the tile starts at `origins`. All are `u64`.
    pub fn new(b: &mut Builder, layout: &Layout, origins: &[Reg], ends: &[Reg]) -> Bounds {
        let threads = thread_coords(b, layout);
        let prefix = |(axis, &lanes): (usize, &usize)| {
            let has_junk = layout
                .threads
                .iter()
                .flatten()
                .any(|bit| bit.axis() == axis && !bit.divides(layout.shape));
            Prefix {
                lanes,
                origin: origins[axis],
                end: ends[axis],
                thread: b.convert(threads[axis], Dtype::I32),
                has_junk,
            }
        };
        Bounds {
            axes: layout.shape.iter().enumerate().map(prefix).collect(),
            wanted: b.truth(true),
        }
    }

    /// The first `counts[axis]` lanes of each axis, or all where there are fewer.
    pub fn leading(b: &mut Builder, layout: &Layout, counts: &[Reg]) -> Bounds {
        let origins = [b.int(Dtype::U64, 0); MAX_RANK];
        Bounds::new(b, layout, &origins, counts)
    }

    /// The whole shape, which leaves out only the junk that some threads hold.
    pub fn of_shape(b: &mut Builder, layout: &Layout) -> Bounds {
        let counts: SmallVec<[Reg; MAX_RANK]> =
            layout.shape.iter().map(|&extent| b.int(Dtype::U64, extent as u64)).collect();
        Bounds::leading(b, layout, &counts)
    }

    /// Makes the box empty unless `wanted`.
    pub fn only_if(&mut self, wanted: Reg) {
        self.wanted = wanted;
    }

    /// Whether this thread's element at `offset` is in the box.
    pub fn contain(&self, b: &mut Builder, offset: &Coord) -> Reg {
        // Neighbouring registers mostly differ on one axis. What they share is worked out first.
        let mut tests: SmallVec<[_; MAX_RANK]> = (0..self.axes.len())
            .map(|axis| (offset[axis] != 0, self.contain_along(b, axis, offset[axis])))
            .collect();
        tests.sort_by_key(|&(is_own, _)| is_own);
        tests.into_iter().fold(self.wanted, |inside, (_, test)| b.and(inside, test))
    }

    pub fn contain_along(&self, b: &mut Builder, axis: usize, offset: u32) -> Reg {
        let Prefix { lanes, origin, end, thread, .. } = self.axes[axis];
        if [origin, end].iter().all(|&edge| b.facts(edge).is_multiple_of(lanes as u64)) {
            let (any, exists) = (
                b.compare(CompareOp::Lt, origin, end),
                b.is(thread, CompareOp::Lt, lanes as i64 - i64::from(offset)),
            );
            return b.and(any, exists);
        }
        // The edge falls only on multiples of this many lanes, so those between share one test.
        let room = self.room(b, axis);
        let coarse = b.facts(room).trailing_zeros().min(31);
        b.is(room, CompareOp::Gt, offset >> coarse << coarse)
    }

    /// How many lanes along `axis` lie between this thread's first and the edge, as `i32`. It may
    /// be negative, or reach past the tile.
    pub fn room(&self, b: &mut Builder, axis: usize) -> Reg {
        let prefix @ Prefix { origin, end, thread, .. } = self.axes[axis];
        let furthest = IntFacts::exactly(b.facts(origin).max() + prefix.lanes as i128 - 1);
        let edge = if !prefix.has_junk && furthest.fits(Dtype::I32) && b.facts(end).fits(Dtype::I32)
        {
            let [end, origin] = [end, origin].map(|edge| b.convert(edge, Dtype::I32));
            b.binary(BinaryOp::Sub, end, origin)
        } else {
            prefix.count(b)
        };
        b.binary(BinaryOp::Sub, edge, thread)
    }

    /// Whether the edge cuts through a vector of `lanes` along `axis`, if it ever can.
    pub fn cut_vectors(&self, b: &mut Builder, axis: usize, lanes: usize) -> Option<Reg> {
        let count = self.axes.get(axis)?.count(b);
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
        let bounds = Bounds::new(b, layout, &origins, &extents);

        // Terms are added in the order in which they become known, so that loops redo only their own.
        let (element_bytes, one) = (access.order.element_bytes as u64, b.int(Dtype::U64, 1));
        let indices = thread_coords(b, layout)
            .into_iter()
            .zip(&strides)
            .chain(origins.into_iter().zip(&strides))
            .chain([(offset[0], &one)]);
        let term = |(index, &stride)| {
            let (index, step) =
                (b.convert(index, Dtype::U64), b.with(BinaryOp::Mul, stride, element_bytes));
            b.binary(BinaryOp::Mul, index, step)
        };
        let mut terms: Vec<_> = indices.map(term).collect();
        terms.sort_by_key(|&term| b.depth(term));
        let first =
            terms.into_iter().fold(tensor_address(b, access.tensor), |sum, term| b.add(sum, term));
        let mut strides: SmallVec<[_; MAX_RANK]> = strides.into_iter().enumerate().collect();
        strides.sort_by_key(|&(_, stride)| b.constant_of(stride).is_some());
        GlobalCursor { bounds, first, strides, element_bytes }
    }
}
