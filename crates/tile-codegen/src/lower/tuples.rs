//! Several tiles of one layout, handled lane by lane as tuples: what scans and sorts work on.

use std::rc::Rc;

use smallvec::smallvec;
use tile_ir::{BinaryOp, CompareOp, Dtype, Value};

use super::Lowering;
use super::tile::Tile;
use super::window::Bounds;
use crate::layout::{Bit, Coord, Layout, RegisterMap};
use crate::thread::{Builder, Reg, Regs};

/// A tile for each field. There is at least one.
pub(super) struct Tuples(pub Vec<(Dtype, Rc<Tile>)>);

impl Tuples {
    pub fn layout(&self) -> Layout {
        self.0[0].1.layout
    }

    pub fn dtypes(&self) -> impl Iterator<Item = Dtype> {
        self.0.iter().map(|(dtype, _)| *dtype)
    }

    /// The tuple at `offset`, unless that is outside the shape.
    pub fn get(&self, offset: &Coord) -> Option<Regs> {
        self.0.iter().map(|(_, tile)| tile.get(offset)).collect()
    }

    pub fn at(&self, offset: &Coord) -> Regs {
        self.get(offset).expect("the offset is inside the shape")
    }

    /// Tuples with these fields in `layout`, made in the order of its registers.
    pub fn remade(&self, layout: Layout, tuple: impl FnMut(&Coord) -> Regs) -> Tuples {
        let tuples: Vec<_> = RegisterMap::new(&layout).offsets().iter().map(tuple).collect();
        let field = |(index, dtype)| {
            (dtype, Rc::new(Tile::new(layout, tuples.iter().map(|tuple| tuple[index]).collect())))
        };
        Tuples(self.dtypes().enumerate().map(field).collect())
    }

    /// These tuples with `axis` filled out to a power of two by `filler`.
    pub fn padded(&self, b: &mut Builder, axis: usize, filler: &Regs) -> Tuples {
        let (layout, bounds) = (self.layout(), Bounds::of_shape(b, &self.layout()));
        let shape = layout.shape.with_extent(axis, layout.shape[axis].next_power_of_two());
        self.remade(Layout { shape, ..layout }, |offset| {
            let exists = bounds.contain_along(b, axis, offset[axis]);
            self.get(offset)
                .map_or_else(|| filler.clone(), |tuple| choose(b, exists, &tuple, filler))
        })
    }
}

/// `chosen` if `condition` holds, else `other`.
pub(super) fn choose(b: &mut Builder, condition: Reg, chosen: &[Reg], other: &[Reg]) -> Regs {
    chosen.iter().zip(other).map(|(&chosen, &other)| b.select(condition, chosen, other)).collect()
}

/// Whether this thread's element at `offset` has `bit` set in its coordinate.
pub(super) fn has_bit(b: &mut Builder, layout: &Layout, offset: &Coord, bit: Bit) -> Reg {
    let Some(index) = layout.thread_bit(bit) else { return b.truth(bit.is_set(offset)) };
    let thread = b.thread_id();
    let own = b.with(BinaryOp::And, thread, 1 << index);
    b.is(own, CompareOp::Ne, 0)
}

impl Lowering<'_> {
    pub(super) fn tuples(&self, values: &[Value], layout: &Layout) -> Tuples {
        Tuples(
            values
                .iter()
                .map(|&value| (self.kernel.dtype(value), self.tile(value, layout)))
                .collect(),
        )
    }

    pub(super) fn convert_tuples(&mut self, tuples: Tuples, layout: Layout) -> Tuples {
        if tuples.layout().threads == layout.threads {
            return tuples;
        }
        Tuples(
            tuples
                .0
                .into_iter()
                .map(|(dtype, tile)| (dtype, Rc::new(self.convert_layout(&tile, dtype, layout))))
                .collect(),
        )
    }

    /// Defines `values` as the fields of `tuples`, less what lies outside `home`'s shape.
    pub(super) fn define_tuples(&mut self, values: &[Value], tuples: &Tuples, home: Layout) {
        for (&value, (_, tile)) in
            values.iter().zip(tuples.remade(home, |offset| tuples.at(offset)).0)
        {
            self.define(value, smallvec![tile]);
        }
    }
}
