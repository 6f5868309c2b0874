//! Moves tiles between registers and shared memory, and so from any layout to any other.

use std::rc::Rc;

use tile_ir::{BinaryOp, Dtype, MAX_RANK, Scalar};

use super::Lowering;
use super::tile::{Tile, is_first_copy, map_thread_id};
use super::window::Bounds;
use super::words::{self, Elements};
use crate::Target;
use crate::layout::{Coord, Layout, MatrixRows, SharedLayout, ThreadBits, spread};
use crate::thread::{BufferId, Builder, Hopper, Kind, Reg, Resource, Space, Use};

/// About the most shared memory that a change of layout takes. Larger tiles go in turns.
const CONVERSION_BYTES: usize = 32 * 1024;

/// A tile in shared memory.
#[derive(Clone)]
pub(super) struct SharedTile {
    pub buffer: BufferId,
    pub layout: Rc<SharedLayout>,
    pub dtype: Dtype,
    /// How many bytes into the buffer it starts.
    pub start: Reg,
}

/// Where a thread's elements are in a [`SharedTile`].
pub(super) struct SharedCursor<'a> {
    tile: &'a SharedTile,
    flip: Reg,
    /// The bits that `flip` can have.
    flip_bits: u32,
    base: Reg,
}

impl SharedCursor<'_> {
    /// The address of this thread's element at `offset`, as a register and an immediate.
    pub fn address(&self, b: &mut Builder, offset: &Coord) -> (Reg, i32) {
        // XOR is addition wherever the thread has no bit, so most offsets share a register.
        let image = self.tile.layout.of_coord(offset);
        let flipped = b.with(BinaryOp::Xor, self.flip, image.flip & self.flip_bits);
        let invariant = b.add(self.base, flipped);
        (b.add(invariant, self.tile.start), ((image.flip & !self.flip_bits) + image.step) as i32)
    }
}

impl SharedTile {
    /// A tile in a new buffer that has room for `copies` of it.
    pub fn new(b: &mut Builder, layout: SharedLayout, dtype: Dtype, copies: usize) -> SharedTile {
        SharedTile {
            buffer: b.buffer(layout.bytes * copies, layout.alignment),
            layout: Rc::new(layout),
            dtype,
            start: b.int(Dtype::U32, 0),
        }
    }

    /// The address of its buffer.
    pub fn address(&self, b: &mut Builder) -> Reg {
        b.shared_address(self.buffer)
    }

    pub fn touch(&self, b: &mut Builder, usage: Use) {
        b.act(Kind::Touch(Resource::Shared(self.buffer), usage), &[]);
    }

    /// Readies `tiles` for reads that come after this. A barrier for one of them would make the others'
    /// reads seem done, so each is noted again once none needs a barrier.
    pub fn touch_for_reading<'a>(
        b: &mut Builder,
        tiles: impl Iterator<Item = &'a SharedTile> + Clone,
    ) {
        tiles.clone().chain(tiles).for_each(|tile| tile.touch(b, Use::Read));
    }

    pub fn cursor(&self, b: &mut Builder, threads: &ThreadBits) -> SharedCursor<'_> {
        let images = threads.map(|bit| self.layout.of_bit(bit));
        let is_shift = |step: u32| step.is_power_of_two();
        let buffer = self.address(b);
        let shifted =
            map_thread_id(b, images.map(|image| if is_shift(image.step) { image.step } else { 0 }));
        let mut base = b.add(buffer, shifted);
        for (index, image) in
            images.iter().enumerate().filter(|(_, image)| image.step != 0 && !is_shift(image.step))
        {
            let bit = map_thread_id(b, (0..=index).map(|other| u32::from(other == index)));
            let step = b.with(BinaryOp::Mul, bit, image.step);
            base = b.add(base, step);
        }
        let flips = images.map(|image| image.flip);
        SharedCursor {
            tile: self,
            flip: map_thread_id(b, flips),
            flip_bits: flips.iter().fold(0, |all, flip| all | flip),
            base,
        }
    }

    /// Writes the registers of `tile` that belong to `turn`. The caller touches the buffer.
    pub fn write(&self, b: &mut Builder, tile: &Tile, turn: &Coord) {
        let matrix = MatrixRows::find(&self.layout.contiguous, self.dtype.size(), &tile.layout)
            .filter(|matrix| !matrix.transposed);
        let thread = b.thread_id();
        let is_plain = self.layout.turns.is_empty()
            && b.spread == 1
            && tile.layout.copies() & b.facts(thread).max() as u32 == 0;
        match matrix.filter(|_| is_plain && b.target.capability() >= (9, 0)) {
            Some(matrix) => self.write_matrices(b, tile, &matrix),
            None => self.write_vectors(b, tile, turn),
        }
    }

    fn write_matrices(&self, b: &mut Builder, tile: &Tile, matrix: &MatrixRows) {
        let (cursor, held) = (self.cursor(b, &matrix.addressing(&tile.layout)), matrix.held());
        for start in tile.map.groups(&held) {
            let elements: Elements = spread(start, &held).map(|offset| tile.at(&offset)).collect();
            let ((address, offset), packed) =
                (cursor.address(b, &start), words::pack(b, self.dtype, &elements));
            b.act(
                Kind::Hopper(Hopper::StoreMatrices { offset }),
                &[&[address], &packed[..]].concat(),
            );
        }
    }

    fn write_vectors(&self, b: &mut Builder, tile: &Tile, turn: &Coord) {
        let (cursor, bounds) =
            (self.cursor(b, &tile.layout.threads), Bounds::of_shape(b, &tile.layout));
        let (vector, writer) = (
            tile.layout.vector(self.layout.contiguous.iter().copied()),
            is_first_copy(b, &tile.layout),
        );
        for start in tile.map.groups(&vector).into_iter().filter(|start| self.has_turn(start, turn))
        {
            let elements: Elements =
                spread(start, &vector).map(|offset| tile.at(&offset)).collect();
            let exists = bounds.contain(b, &start);
            let (wanted, address) = (b.and(writer, exists), cursor.address(b, &start));
            if b.spread == 1 {
                words::store(b, Space::Shared, wanted, address, self.dtype, &elements);
                continue;
            }
            // Blocks that act as one each keep a copy, so that reading is local.
            for block in 0..b.spread {
                let block = b.int(Dtype::U32, block as u32);
                let there = b.pure(Kind::InBlock, &[address.0, block]);
                words::store(b, Space::Cluster, wanted, (there, address.1), self.dtype, &elements);
            }
        }
    }

    /// The whole tile, in `layout`.
    pub fn read(&self, b: &mut Builder, layout: Layout) -> Tile {
        let mut tile = Tile::filled(layout, b.constant(Scalar::from_bits(self.dtype, 0)));
        self.touch(b, Use::Read);
        let matrix = MatrixRows::find(&self.layout.contiguous, self.dtype.size(), &layout);
        match matrix.filter(|_| b.target != Target::SpirV) {
            Some(matrix) => self.read_matrices(b, &mut tile, &matrix),
            None => self.read_vectors(b, &mut tile, &[0; MAX_RANK]),
        }
        tile
    }

    pub fn read_vectors(&self, b: &mut Builder, tile: &mut Tile, turn: &Coord) {
        let (cursor, bounds) =
            (self.cursor(b, &tile.layout.threads), Bounds::of_shape(b, &tile.layout));
        let vector = tile.layout.vector(self.layout.contiguous.iter().copied());
        for start in tile.map.groups(&vector).into_iter().filter(|start| self.has_turn(start, turn))
        {
            let (exists, address) = (bounds.contain(b, &start), cursor.address(b, &start));
            let loaded =
                words::load(b, Space::Shared, exists, address, self.dtype, 1 << vector.len());
            let elements = words::unpack(b, self.dtype, &loaded, 1 << vector.len());
            spread(start, &vector).zip(elements).for_each(|(offset, reg)| tile.set(&offset, reg));
        }
    }

    fn read_matrices(&self, b: &mut Builder, tile: &mut Tile, matrix: &MatrixRows) {
        let (cursor, received) = (self.cursor(b, &matrix.addressing(&tile.layout)), matrix.held());
        for start in tile.map.groups(&received) {
            let (address, offset) = cursor.address(b, &start);
            let loaded = b.emit(
                Kind::LoadMatrices { transposed: matrix.transposed, offset },
                &[address],
                Dtype::U32,
                4,
            );
            let elements = words::unpack(b, self.dtype, &loaded, 1 << received.len());
            spread(start, &received).zip(elements).for_each(|(offset, reg)| tile.set(&offset, reg));
        }
    }

    pub fn has_turn(&self, offset: &Coord, turn: &Coord) -> bool {
        self.layout.turns.iter().all(|bit| bit.is_set(offset) == bit.is_set(turn))
    }
}

impl Lowering<'_> {
    /// About the most shared memory to take for a change of layout.
    pub(super) fn conversion_bytes(&self) -> usize {
        CONVERSION_BYTES.min(self.b.machine.shared_bytes / 2)
    }

    pub(super) fn convert_layout(&mut self, from: &Tile, dtype: Dtype, layout: Layout) -> Tile {
        let (budget, b) = (self.conversion_bytes(), &mut self.b);
        let scratch = SharedTile::new(
            b,
            SharedLayout::between(&from.layout, &layout, dtype.size(), budget),
            dtype,
            1,
        );
        let mut tile = Tile::filled(layout, from.regs[0]);
        for turn in spread([0; MAX_RANK], &scratch.layout.turns) {
            scratch.touch(b, Use::Write);
            scratch.write(b, from, &turn);
            scratch.touch(b, Use::Read);
            scratch.read_vectors(b, &mut tile, &turn);
        }
        tile
    }

    /// A reshape whose elements change threads in a way that no layout describes.
    pub(super) fn reshape_through_shared(
        &mut self,
        from: &Tile,
        dtype: Dtype,
        layout: Layout,
    ) -> Tile {
        let b = &mut self.b;
        let written =
            SharedTile::new(b, SharedLayout::row_major(from.layout.shape, dtype.size()), dtype, 1);
        written.touch(b, Use::Write);
        written.write(b, from, &[0; MAX_RANK]);
        SharedTile {
            layout: Rc::new(SharedLayout::row_major(layout.shape, dtype.size())),
            ..written
        }
        .read(b, layout)
    }
}
