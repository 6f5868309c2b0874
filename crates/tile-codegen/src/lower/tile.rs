//! A tile in registers, and what a thread can work out about its own share of one.

use smallvec::SmallVec;
use tile_ir::{BinaryOp, CompareOp, Dtype, MAX_RANK};

use crate::layout::{Coord, Layout, RegisterMap};
use crate::thread::{Builder, Reg};

/// One thread's registers of a tile, in the order of [`RegisterMap`].
#[derive(Debug)]
pub(super) struct Tile {
    pub layout: Layout,
    pub map: RegisterMap,
    pub regs: Vec<Reg>,
}

impl Tile {
    pub fn new(layout: Layout, regs: Vec<Reg>) -> Tile {
        let map = RegisterMap::new(&layout);
        assert_eq!(map.len(), regs.len(), "there is a register for each offset");
        Tile { layout, map, regs }
    }

    pub fn from_fn(layout: Layout, element: impl FnMut(&Coord) -> Reg) -> Tile {
        let map = RegisterMap::new(&layout);
        Tile { layout, map, regs: map.offsets().iter().map(element).collect() }
    }

    /// A tile whose every register is `reg`, until it is [`Tile::set`].
    pub fn filled(layout: Layout, reg: Reg) -> Tile {
        let map = RegisterMap::new(&layout);
        Tile { layout, map, regs: vec![reg; map.len()] }
    }

    /// The register at `offset`, unless that is outside the shape.
    pub fn get(&self, offset: &Coord) -> Option<Reg> {
        self.map.index(offset).map(|index| self.regs[index])
    }

    pub fn at(&self, offset: &Coord) -> Reg {
        self.get(offset).expect("the offset is inside the shape")
    }

    /// Sets the register at `offset`, if that is inside the shape.
    pub fn set(&mut self, offset: &Coord, reg: Reg) {
        if let Some(index) = self.map.index(offset) {
            self.regs[index] = reg;
        }
    }
}

/// The XOR of `images[i]` over the bits `i` that are set in the thread id.
pub(super) fn map_thread_id(b: &mut Builder, images: impl IntoIterator<Item = u32>) -> Reg {
    // Bits that move the same distance share a mask and a shift.
    let mut diagonals: SmallVec<[(i32, u32); 4]> = SmallVec::new();
    for (from, mut image) in images.into_iter().enumerate() {
        while image != 0 {
            let distance = image.trailing_zeros() as i32 - from as i32;
            match diagonals.iter_mut().find(|(known, _)| *known == distance) {
                Some((_, mask)) => *mask |= 1 << from,
                None => diagonals.push((distance, 1 << from)),
            }
            image &= image - 1;
        }
    }
    diagonals.into_iter().fold(b.int(Dtype::U32, 0), |sum, (distance, mask)| {
        let thread = b.thread_id();
        let bits = b.with(BinaryOp::And, thread, mask);
        let moved =
            b.with(if distance < 0 { BinaryOp::Shr } else { BinaryOp::Shl }, bits, distance.abs());
        b.binary(BinaryOp::Xor, sum, moved)
    })
}

/// What this thread adds to each offset of `layout`, as a `u32` for each axis.
pub(super) fn thread_coords(b: &mut Builder, layout: &Layout) -> SmallVec<[Reg; MAX_RANK]> {
    let along = |axis| {
        layout.threads.map(|bit| bit.filter(|bit| bit.axis() == axis).map_or(0, |bit| bit.weight()))
    };
    (0..layout.shape.rank()).map(|axis| map_thread_id(b, along(axis))).collect()
}

/// Whether this thread is the first of those that hold the same elements, and so the one to write them.
pub(super) fn is_first_copy(b: &mut Builder, layout: &Layout) -> Reg {
    let thread = b.thread_id();
    let copies = layout.copies() & b.facts(thread).max() as u32;
    let copy = b.with(BinaryOp::And, thread, copies);
    b.is(copy, CompareOp::Eq, 0)
}
