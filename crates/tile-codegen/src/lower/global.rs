//! Loads and stores between tensors and registers.
//!
//! Each moves the widest vector that the layout and the alignment allow. Where a tensor's edge can
//! cut through a vector, that one goes element by element, in a branch that only edge tiles take.

use std::rc::Rc;

use tile_ir::{BinaryOp, Dtype, Effect, Op, ParamId, Scalar, UnaryOp, Window};

use super::Lowering;
use super::tile::{Tile, is_first_copy};
use super::window::GlobalCursor;
use super::words::{self, Elements};
use crate::layout::{Bit, Coord, Layout, RegisterMap, spread};
use crate::plan::Access;
use crate::thread::{Builder, Kind, Reg, Resource, Space, Use};

/// A thread's vectors in one access.
struct Vectors {
    cursor: GlobalCursor,
    bits: Vec<Bit>,
    starts: Vec<Coord>,
    /// Whether each is wholly in bounds.
    whole: Vec<Reg>,
    /// Whether some thread has one that is partly so, if that can happen.
    cut: Option<Reg>,
}

impl Vectors {
    fn lanes(&self) -> usize {
        1 << self.bits.len()
    }

    /// The elements that can be in bounds when vector `index` is cut, and whether each is.
    fn remnant(&self, b: &mut Builder, index: usize) -> Vec<(Coord, Reg)> {
        let is_cut = b.pure(Kind::Unary(UnaryOp::Not), &[self.whole[index]]);
        let test = |offset: Coord| {
            let inside = self.cursor.bounds.contain(b, &offset);
            (offset, b.and(is_cut, inside))
        };
        spread(self.starts[index], &self.bits).take(self.lanes() - 1).map(test).collect()
    }
}

impl Lowering<'_> {
    pub(super) fn load(&mut self, op: &Op) {
        let (access, value, demands) =
            (self.plan.access(op), op.result(), self.plan.demands(op.result()));
        if self.plan.channels.places.contains_key(&value) {
            return;
        }
        if let Some(staged) = self.in_shared.remove(&value).or_else(|| self.fetch_now(op)) {
            if self.plan.is_resident(op) {
                self.in_shared.insert(value, staged.clone());
            }
            let tiles =
                demands.iter().map(|&layout| Rc::new(staged.read(&mut self.b, layout))).collect();
            return self.define(value, tiles);
        }
        // The cache serves a sector's second half, so a load may take two passes over one.
        let mut layouts = demands.to_vec();
        if !demands.iter().all(|layout| access.suits(layout, self.plan.threads(), 2)) {
            layouts = vec![self.plan.coalesced(&access.order)];
        }
        if self.plan.contested.contains(&value) {
            layouts.truncate(1);
        }
        let tiles = layouts
            .into_iter()
            .map(|layout| {
                let takes_part = self.takes_part(op, &layout);
                let tile = self.read_global(op, layout, takes_part);
                Rc::new(self.hand_round(op, tile))
            })
            .collect();
        self.define(value, tiles);
    }

    /// Whether the access `op` is left to the first of the threads that hold an element in `layout`.
    fn is_by_first_copy(&self, op: &Op, layout: &Layout) -> bool {
        let is_read = matches!(op.kind.effect(), Effect::Reads(_));
        layout.has_copies(self.plan.thread_bits)
            && (!is_read || self.plan.contested.contains(&op.result()))
    }

    /// Whether this thread makes the access `op` to its elements in `layout`.
    pub(super) fn takes_part(&mut self, op: &Op, layout: &Layout) -> Reg {
        if self.is_by_first_copy(op, layout) {
            is_first_copy(&mut self.b, layout)
        } else {
            self.b.truth(true)
        }
    }

    /// The result of the access `op` in every thread, from those that [took part](Self::takes_part).
    pub(super) fn hand_round(&mut self, op: &Op, tile: Tile) -> Tile {
        if self.is_by_first_copy(op, &tile.layout) {
            self.convert_layout(&tile, self.kernel.dtype(op.result()), tile.layout)
        } else {
            tile
        }
    }

    /// The tile that the load `op` reads, in `layout`; zeros unless `wanted`.
    pub(super) fn read_global(&mut self, op: &Op, layout: Layout, wanted: Reg) -> Tile {
        let (access, dtype) = (self.plan.access(op), self.kernel.dtype(op.result()));
        let space = self.space_of(access.tensor);
        let vectors = self.vectors(op, &access, &layout, Use::Read);
        let (b, lanes) = (&mut self.b, vectors.lanes());
        let mut loaded = Vec::new();
        for (start, &whole) in vectors.starts.iter().zip(&vectors.whole) {
            let (wanted, address) = (b.and(wanted, whole), vectors.cursor.address(b, start));
            loaded.extend(words::load(b, space, wanted, address, dtype, lanes));
        }
        let (per_vector, zero) =
            (loaded.len() / vectors.starts.len(), b.constant(Scalar::from_bits(dtype, 0)));
        if let Some(cut) = vectors.cut {
            let cut = b.and(wanted, cut);
            b.open_arm();
            let mut completed = loaded.clone();
            for (index, vector) in completed.chunks_mut(per_vector).enumerate() {
                let mut elements = Elements::new();
                for (offset, inside) in vectors.remnant(b, index) {
                    let address = vectors.cursor.address(b, &offset);
                    let word = words::load(b, space, inside, address, dtype, 1);
                    elements.extend(words::unpack(b, dtype, &word, 1));
                }
                elements.push(zero);
                for (word, rest) in vector.iter_mut().zip(words::pack(b, dtype, &elements)) {
                    *word = b.binary(BinaryOp::Or, *word, rest);
                }
            }
            let then = b.close(&completed);
            b.open_arm();
            let otherwise = b.close(&loaded);
            loaded = b.branch(cut, then, otherwise);
        }
        let mut tile = Tile::filled(layout, zero);
        for (&start, vector) in vectors.starts.iter().zip(loaded.chunks(per_vector)) {
            spread(start, &vectors.bits)
                .zip(words::unpack(b, dtype, vector, lanes))
                .for_each(|(offset, reg)| tile.set(&offset, reg));
        }
        tile
    }

    pub(super) fn store(&mut self, op: &Op) {
        let (access, layout) = (self.plan.access(op), self.plan.stored_layout(op));
        if let Some(transfer) = self.plan.channels.stores.get(&access.tensor) {
            return self.bulk_store(op, transfer);
        }
        let dtype: Dtype = self.kernel[access.tensor].dtype;
        let tile = self.tile(*op.operands.last().expect("a store has a tile"), &layout);
        let vectors = self.vectors(op, &access, &layout, Use::Write);
        let b = &mut self.b;
        let writer = is_first_copy(b, &layout);
        for (start, &whole) in vectors.starts.iter().zip(&vectors.whole) {
            let elements: Elements =
                spread(*start, &vectors.bits).map(|offset| tile.at(&offset)).collect();
            let (wanted, address) = (b.and(writer, whole), vectors.cursor.address(b, start));
            words::store(b, Space::Global, wanted, address, dtype, &elements);
        }
        let Some(cut) = vectors.cut else { return };
        b.open_arm();
        for index in 0..vectors.starts.len() {
            for (offset, inside) in vectors.remnant(b, index) {
                let (wanted, address) = (b.and(writer, inside), vectors.cursor.address(b, &offset));
                words::store(b, Space::Global, wanted, address, dtype, &[tile.at(&offset)]);
            }
        }
        let then = b.close(&[]);
        b.branch(cut, then, Default::default());
    }

    pub(super) fn space_of(&self, tensor: ParamId) -> Space {
        if self.kernel[tensor].is_writable() { Space::Global } else { Space::ReadOnly }
    }

    fn vectors(&mut self, op: &Op, access: &Access, layout: &Layout, usage: Use) -> Vectors {
        self.touch_tensor(op, access, layout, usage);
        let cursor = self.global_cursor(op, access, layout);
        let mut bits = layout.vector(access.order.vector());
        // The cache serves pairs that many threads read, so they are not worth a branch.
        let is_reread = usage == Use::Read && bits.len() == 1 && layout.lanes().contains(&None);
        if is_reread && cursor.bounds.cut_vectors(&mut self.b, access.order.fastest, 2).is_some() {
            bits.clear();
        }
        let starts = RegisterMap::new(layout).groups(&bits);
        let last = |&start: &Coord| spread(start, &bits).last().expect("a vector has an element");
        let whole =
            starts.iter().map(|start| cursor.bounds.contain(&mut self.b, &last(start))).collect();
        let cut = cursor.bounds.cut_vectors(&mut self.b, access.order.fastest, 1 << bits.len());
        Vectors { cursor, bits, starts, whole, cut }
    }

    /// Notes an access to a tensor that the kernel can write, so that it keeps its order.
    pub(super) fn touch_tensor(&mut self, op: &Op, access: &Access, layout: &Layout, usage: Use) {
        if !self.kernel[access.tensor].is_writable() {
            return;
        }
        // Whole tiles of one view and one layout give each element to one thread, wherever they are.
        let window = Window::of(&op.operands);
        let view: Vec<_> =
            [window.offset].iter().chain(window.strides).map(|&value| self.scalar(value)).collect();
        let has_copies = layout.has_copies(self.plan.thread_bits);
        let owned =
            access.on_tile_grid && !has_copies && view.iter().all(|&reg| self.b.is_invariant(reg));
        let owner = owned.then(|| {
            let ownership = (*layout, view);
            self.ownerships.iter().position(|known| *known == ownership).unwrap_or_else(|| {
                self.ownerships.push(ownership);
                self.ownerships.len() - 1
            })
        });
        self.b.act(Kind::Touch(Resource::Tensor { tensor: access.tensor, owner }, usage), &[]);
    }
}
