//! Accesses with an index for each lane.
//!
//! Offsets are plain sums of index times stride, and masks are `index < extent`, because a back end
//! can see in that form which lanes are neighbours, and move them together.

use tile_ir::check::Expectation;
use tile_ir::{CompareOp, Mistake, OpKind, ParamId, Shape};

use super::KernelTensor;
use super::layout::{Layout, Placement, one_element};
use crate::create::indices_along;
use crate::parts::{assemble, common_shape, known_shape, or_poison, parts};
use crate::shape::mistake;
use crate::trace::{self, Handle, Tracer};
use crate::{Element, IntoShape, IntoTile, Tile, select};

/// One element of a tensor for each lane, unless the lane is masked out.
pub(super) struct Chosen<'a> {
    layout: &'a Layout,
    indices: Vec<Tile<usize>>,
    /// False wherever an index is out of bounds.
    mask: Tile<bool>,
    /// The user's part of the mask.
    only: Option<Tile<bool>>,
    /// Whether the user has said that indices may be out of bounds, so that no check reports one.
    may_stray: bool,
}

impl<'a> Chosen<'a> {
    pub fn new(layout: &'a Layout, indices: &[Tile<usize>]) -> Chosen<'a> {
        let tests = indices.iter().zip(&layout.extents);
        let mask = or_poison(|| {
            common_shape(&indices.iter().map(|index| index.handle).collect::<Vec<_>>())?;
            let inside = tests.map(|(index, &extent)| index.compare(CompareOp::Lt, extent));
            Some(inside.reduce(|a, b| a & b).unwrap_or_else(|| true.into_tile()))
        });
        Chosen { layout, indices: indices.to_vec(), mask, only: None, may_stray: false }
    }

    pub fn only(self, mask: impl IntoTile<bool>) -> Chosen<'a> {
        let mask = mask.into_tile();
        let only = Some(self.only.map_or(mask, |earlier| earlier & mask));
        Chosen { mask: self.mask & mask, only, ..self }
    }

    fn straying(self) -> Chosen<'a> {
        Chosen { may_stray: true, ..self }
    }

    fn expectation(&self, tracer: &mut Tracer) -> Option<Expectation> {
        let pair = |(index, extent): (&Tile<usize>, &Tile<usize>)| {
            Some([tracer.value(index.handle)?, tracer.value(extent.handle)?])
        };
        let axes =
            self.indices.iter().zip(&self.layout.extents).map(pair).collect::<Option<_>>()?;
        let chosen = self.only.and_then(|only| tracer.value(only.handle));
        Some(Expectation::Inside { axes, chosen })
    }

    /// Adds the op `kind` for each field, with that field of each of `values`. Gives the results.
    pub fn access(&self, kind: impl Fn(ParamId) -> OpKind, values: &[Vec<Handle>]) -> Vec<Handle> {
        let access = |(at, field): (usize, &Placement)| {
            known_shape(self.mask)?;
            let steps = self.indices.iter().zip(&field.strides);
            let offsets = steps
                .fold(field.offset, |sum, (index, &stride)| sum + index.cast::<i64>() * stride);
            let mut operands = vec![self.mask.handle, offsets.handle];
            operands.extend(values.iter().map(|value| value[at]));
            trace::with(|tracer| {
                let operands = tracer.values(&operands)?;
                let results = tracer.add(kind(field.param?), &operands, &[])?;
                if at == 0 && !self.may_stray {
                    let expectation = self.expectation(tracer)?;
                    tracer.builder.expect(expectation);
                }
                Some(results)
            })
        };
        let results: Option<Vec<_>> = self.layout.fields.iter().enumerate().map(access).collect();
        results.unwrap_or_default().concat()
    }

    fn read_or<T: Element>(self, fill: impl IntoTile<T>) -> T::Tiles {
        select(self.mask, assemble::<T::Tiles>(self.straying().access(OpKind::Gather, &[])), fill)
    }

    fn write<T: Element>(&self, values: impl IntoTile<T>) {
        self.access(OpKind::Scatter, &[parts(values.into_tile())]);
    }
}

/// These take an *element index* for each axis. The indices, a mask and the values are tiles or
/// scalars, and broadcast together.
impl<T: Element, const N: usize> KernelTensor<T, N> {
    /// The element at each index, or zero where that is outside the tensor, which a checked launch
    /// reports. [`gather_or`](Self::gather_or) says that it is meant.
    pub fn gather(&self, indices: [impl IntoTile<usize>; N]) -> T::Tiles {
        assemble(self.choose(indices).access(OpKind::Gather, &[]))
    }

    /// The element at each index, or `fill` where that is outside the tensor.
    pub fn gather_or(
        &self,
        indices: [impl IntoTile<usize>; N],
        fill: impl IntoTile<T>,
    ) -> T::Tiles {
        self.choose(indices).read_or(fill)
    }

    /// Like [`gather_or`](Self::gather_or), but lanes where `mask` is false read nothing, and hold `fill`.
    pub fn gather_where(
        &self,
        mask: impl IntoTile<bool>,
        indices: [impl IntoTile<usize>; N],
        fill: impl IntoTile<T>,
    ) -> T::Tiles {
        self.choose(indices).only(mask).read_or(fill)
    }

    /// Writes each value at its index, but for padding and indices outside the tensor. A checked
    /// launch reports those indices.
    ///
    /// Of lanes with one index any may win, and for a compound element, field by field.
    pub fn scatter(&mut self, indices: [impl IntoTile<usize>; N], values: impl IntoTile<T>) {
        self.choose(indices).write(values);
    }

    /// Like [`scatter`](Self::scatter), but lanes where `mask` is false write nothing.
    pub fn scatter_where(
        &mut self,
        mask: impl IntoTile<bool>,
        indices: [impl IntoTile<usize>; N],
        values: impl IntoTile<T>,
    ) {
        self.choose(indices).only(mask).write(values);
    }

    /// The tile of `shape` that starts at the element `offset`, with `fill` outside the tensor.
    ///
    /// An offset may have wrapped below zero: from `i - 1` with `i` zero, only the first lane is outside.
    pub fn load_at(
        &self,
        offset: [impl IntoTile<usize>; N],
        shape: impl IntoShape,
        fill: impl IntoTile<T>,
    ) -> T::Tiles {
        or_poison(|| Some(self.block_at(offset, shape.into_shape()?)?.read_or(fill)))
    }

    /// Writes `value` where [`load_at`](Self::load_at) would read it, but for its padding.
    pub fn store_at(&mut self, offset: [impl IntoTile<usize>; N], value: impl IntoTile<T>) {
        let value = Self::with_axes(value);
        if let Some(block) = known_shape(value).and_then(|shape| self.block_at(offset, shape)) {
            block.straying().write::<T>(value);
        }
    }

    pub(super) fn choose(&self, indices: [impl IntoTile<usize>; N]) -> Chosen<'_> {
        Chosen::new(&self.layout, &indices.map(IntoTile::into_tile))
    }

    fn block_at(&self, offset: [impl IntoTile<usize>; N], shape: Shape) -> Option<Chosen<'_>> {
        if shape.rank() != N {
            let message = format!("this tensor has rank {N}, but the tile has shape {shape}");
            let fix = "a tile needs one extent for each axis of the tensor; `reshape` adds or drops axes of extent 1";
            return mistake(Mistake::Rank, message, fix);
        }
        let help =
            "an offset places the whole tile; `gather` and `scatter` take an index for each lane";
        let offset = offset.map(|at| one_element(at.into_tile(), "an offset", help));
        Some(self.choose(std::array::from_fn(|axis| offset[axis] + indices_along(shape, axis))))
    }
}
