//! Starts products by `wgmma`, which reads B, and perhaps A, from shared memory through descriptors.

use tile_ir::{BinaryOp, Dtype, MAX_RANK, Op};

use super::flights::Flight;
use super::shared::SharedTile;
use super::tile::Tile;
use super::{Lowering, words};
use crate::Feature;
use crate::layout::{Bit, Coord, LANE_BITS, Layout, Panels, TensorCore, WARPGROUP_BITS, spread};
use crate::thread::{Builder, Hopper, Kind, Reg, Regs, Use, WarpgroupProduct};

/// An operand that `wgmma` reads from shared memory.
struct Described {
    tile: SharedTile,
    panels: Panels,
    /// Whether its lines run across `k`.
    transposed: bool,
}

impl Described {
    /// The descriptor of the part at `offset`, for a warpgroup whose own part starts `own` bytes in.
    fn at(&self, b: &mut Builder, own: Reg, offset: &Coord) -> Reg {
        let (field, image) =
            (|bytes: usize| (bytes >> 4) as u32 & 0x3fff, self.tile.layout.of_coord(offset));
        let (buffer, leading) = (
            self.tile.address(b),
            if self.transposed { field(self.panels.panel_bytes()) } else { 1 },
        );
        let (buffer, (slot, in_slot)) =
            (b.with(BinaryOp::And, buffer, 0x3ffff), b.split_address(self.tile.start));
        let fixed = b.add(buffer, own);
        let [fixed, slot] = [fixed, slot].map(|bytes| b.with(BinaryOp::Shr, bytes, 4));
        let fixed = b.with(BinaryOp::Add, fixed, (in_slot as u32 >> 4) + (leading << 16));
        let (low, swizzle) = (b.add(fixed, slot), 1 + (128 / self.panels.width).ilog2());
        // The assembler would set a constant half again for each product.
        let zero = b.hidden_zero();
        let high = b.with(BinaryOp::Add, zero, field(self.panels.pattern_bytes()) | swizzle << 30);
        // One 64-bit addition sets both halves, where joining them again would take two instructions.
        let first = b.pure(Kind::Join, &[low, high]);
        b.with(BinaryOp::Add, first, (image.flip + image.step) >> 4)
    }
}

impl Lowering<'_> {
    /// Starts the product `op`. With `in_place` it changes the registers of its accumulator.
    pub(super) fn start_product(&mut self, op: &Op, in_place: bool) {
        self.used = self.used.with(Feature::Wgmma);
        let (layouts, dtype) = (self.plan.product(op), self.kernel.dtype(op.operands[0]));
        let (core, layout) =
            (layouts.core.expect("warpgroups use tensor cores"), layouts.accumulator);
        // B comes first, so that A is still in use when B is given a buffer.
        let right = self.described(op, 1).unwrap_or_else(|| self.write_right_operand(op));
        let left = self.described(op, 0);
        let left_tile = left.is_none().then(|| self.operand(op, 0, &layouts.left));
        let [left_own, right_own] = [(left.as_ref(), 0), (Some(&right), 1)]
            .map(|(side, axis)| self.own_part(side, &layout, axis));

        let (before, b) = (self.tile(op.operands[2], &layout), &mut self.b);
        SharedTile::touch_for_reading(b, left.iter().chain([&right]).map(|side| &side.tile));
        let accumulates = in_place
            || before
                .regs
                .iter()
                .any(|&reg| b.constant_of(reg).is_none_or(|value| value.bits() != 0));
        let sums = Tile::new(
            layout,
            match (in_place, accumulates) {
                (true, _) => before.regs.clone(),
                (_, true) => before.regs.iter().map(|&reg| b.copy(reg)).collect(),
                _ => b.emit(Kind::Unset, &[], b.dtype(before.regs[0]), before.regs.len()).to_vec(),
            },
        );

        let columns = 4 * sums.map.along(1).count();
        let at =
            |row, column| std::array::from_fn(|axis| [row, column].get(axis).copied().unwrap_or(0));
        let mut steps = Vec::new();
        for depth in (0..layouts.left.shape[1] as u32).step_by(core.depth()) {
            for row in sums.map.along(0).filter(|row| row % TensorCore::ROWS as u32 == 0) {
                let mut operands: Vec<Reg> = match (&left, &left_tile) {
                    (Some(left), _) => vec![left.at(b, left_own, &at(row, depth))],
                    (_, tile) => left_words(
                        b,
                        tile.as_ref().expect("A is somewhere"),
                        dtype,
                        core,
                        at(row, depth),
                    )
                    .to_vec(),
                };
                operands.push(right.at(b, right_own, &at(depth, 0)));
                let fragments =
                    sums.map.along(1).filter(|column| column % TensorCore::COLUMNS as u32 == 0);
                let accumulators = core.accumulators();
                operands.extend(
                    fragments
                        .flat_map(|column| spread(at(row, column), &accumulators))
                        .map(|offset| sums.at(&offset)),
                );
                let (left_transposed, right_transposed) =
                    (left.as_ref().map(|left| left.transposed), right.transposed);
                steps.push((
                    WarpgroupProduct {
                        dtype,
                        columns,
                        left_transposed,
                        right_transposed,
                        accumulates: accumulates || depth > 0,
                    },
                    operands,
                ));
            }
        }
        if self.turns.is_some_and(|[first, _]| first == op.result()) {
            self.take_turn();
        }
        self.b.act(Kind::Hopper(Hopper::ProductFence), &[]);
        steps.into_iter().for_each(|(product, operands)| {
            self.b.act(Kind::Hopper(Hopper::Product(product)), &operands)
        });
        self.b.act(Kind::Hopper(Hopper::CommitProducts), &[]);
        if self.turns.is_some_and(|[_, last]| last == op.result()) {
            self.pass_turn();
        }
        self.flights.push(Flight {
            result: op.result(),
            sums,
            releases: Vec::new(),
            received: self.received,
            is_overlapped: false,
        });
        if !self.plan.may_fly(op) {
            self.await_products(|_| true);
        }
    }

    fn described(&mut self, op: &Op, index: usize) -> Option<Described> {
        let feed = self.plan.feed(op, index).filter(|feed| feed.suits_warpgroups(index))?;
        let tile = self.resident_tile(op, index)?;
        tile.touch(&mut self.b, Use::Read);
        Some(Described { tile, panels: feed.matrix.panels, transposed: feed.along == index })
    }

    /// Puts a B that is computed, or lies the wrong way round, where `wgmma` can read it.
    fn write_right_operand(&mut self, op: &Op) -> Described {
        let layout = self.plan.operand_layout(op, 1, &self.plan.product(op).accumulator);
        let (source, dtype) = (self.operand(op, 1, &layout), self.kernel.dtype(op.operands[1]));
        let (b, shape) = (&mut self.b, layout.shape);
        let along = usize::from(dtype.size() == 2 && layout.in_registers(Bit::new(1, 0)));
        let panels = Panels::new(shape[1 - along], shape[along], dtype.size())
            .expect("the shape suits `wgmma`");
        let tile = SharedTile::new(b, panels.layout(shape, along), dtype, 1);
        tile.touch(b, Use::Write);
        tile.write(b, &source, &[0; MAX_RANK]);
        b.act(Kind::Hopper(Hopper::ProxyFence), &[]);
        tile.touch(b, Use::Read);
        Described { tile, panels, transposed: along == 1 }
    }

    /// How many bytes into `operand` this warpgroup's part starts, along the accumulator's `axis`.
    fn own_part(&mut self, operand: Option<&Described>, accumulator: &Layout, axis: usize) -> Reg {
        let (warp, b) = (self.warp(), &mut self.b);
        let bits = accumulator
            .threads
            .iter()
            .enumerate()
            .skip(WARPGROUP_BITS)
            .filter(|(_, bit)| bit.is_some_and(|bit| bit.axis() == axis));
        bits.fold(b.int(Dtype::U32, 0), |bytes, (index, &bit)| {
            let image = operand.map(|operand| operand.tile.layout.of_bit(bit)).unwrap_or_default();
            let shifted = b.with(BinaryOp::Shr, warp, (index - LANE_BITS) as u32);
            let is_set = b.with(BinaryOp::And, shifted, 1);
            let step = b.with(BinaryOp::Mul, is_set, image.flip + image.step);
            b.add(bytes, step)
        })
    }
}

/// The four words of A for the instruction at `start`, each in a register.
fn left_words(b: &mut Builder, tile: &Tile, dtype: Dtype, core: TensorCore, start: Coord) -> Regs {
    let bits: Vec<_> = Bit::lowest(1, core.word_bits).chain(core.left_words()).collect();
    let elements: words::Elements = spread(start, &bits).map(|offset| tile.at(&offset)).collect();
    words::pack(b, dtype, &elements)
        .into_iter()
        .map(|word| if b.constant_of(word).is_some() { b.copy(word) } else { word })
        .collect()
}
