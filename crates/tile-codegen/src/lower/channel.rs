//! Deliveries through [rings](super::ring) that TMA fills, and stores by TMA.

use std::rc::Rc;

use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, MAX_RANK, Op, OpId, Window};

use super::Lowering;
use super::ring::{Held, Place};
use super::shared::SharedTile;
use crate::plan::Transfer;
use crate::thread::{Hopper, Kind, Reg, Use};
use crate::{Feature, SlotSource};

impl Lowering<'_> {
    /// The producer's part of the load `op`.
    pub(super) fn produce(&mut self, op: &Op) {
        let (index, place) = self.plan.channels.places[&op.result()];
        let delivery = &self.plan.channels.deliveries[index];
        let (end, transfer) = (self.rings[delivery.ring], &delivery.loads[place].1);
        if place == 0 {
            let Place { slot, .. } = self.take_slot(delivery.ring);
            let (full, bytes) = (
                end.barrier(&mut self.b, slot, false),
                delivery.loads.iter().map(|(_, transfer)| transfer.matrix.panels.bytes()).sum(),
            );
            self.b.act(Kind::Hopper(Hopper::ExpectBytes(bytes)), &[full]);
            self.held.insert(index, Held { ring: delivery.ring, slot });
        }
        let (tile, full) = (
            self.delivered_tile(index, place),
            end.barrier(&mut self.b, self.held[&index].slot, false),
        );
        let (present, mut corner) = self.box_corner(op, transfer);
        // Lines before the first read as zeros, and count as bytes all the same.
        let outside = self.b.int(Dtype::I32, -(transfer.matrix.panels.lines as i64));
        corner[1] = self.b.select(present, corner[1], outside);
        self.copy_boxes(
            Hopper::LoadBox { blocks: transfer.parts },
            transfer,
            &tile,
            &[full],
            &corner,
        );
    }

    /// Waits for the deliveries that `op` is the first to use.
    pub(super) fn receive_for(&mut self, op: OpId) {
        self.received = None;
        for (index, delivery) in self
            .plan
            .channels
            .deliveries
            .iter()
            .enumerate()
            .filter(|(_, delivery)| delivery.first_use == op)
        {
            self.await_products(|flight| {
                flight.releases.iter().any(|held| held.ring == delivery.ring)
            });
            let Place { slot, parity } = self.take_slot(delivery.ring);
            self.received =
                Some([self.rings[delivery.ring].barrier(&mut self.b, slot, false), parity]);
            self.held.insert(index, Held { ring: delivery.ring, slot });
            for (place, (load, _)) in delivery.loads.iter().enumerate() {
                let tile = self.delivered_tile(index, place);
                self.in_shared.insert(load.result(), tile);
            }
        }
    }

    /// Gives back the slots that `op` is the last to use, as soon as products are done with them.
    pub(super) fn release_after(&mut self, op: OpId) {
        for (index, _) in self
            .plan
            .channels
            .deliveries
            .iter()
            .enumerate()
            .filter(|(_, delivery)| delivery.last_use == op)
        {
            let held = self.held[&index];
            // The producer may need a ring's only slot before it can fetch what is awaited next.
            if self.rings[held.ring].depth == 1 {
                self.await_products(|_| true);
            }
            match self.flights.last_mut() {
                Some(flight) => flight.releases.push(held),
                None => {
                    let always = self.b.truth(true);
                    self.release(held, always);
                }
            }
        }
    }

    fn delivered_tile(&mut self, delivery: usize, place: usize) -> SharedTile {
        let (Held { ring, slot }, (load, transfer)) =
            (self.held[&delivery], &self.plan.channels.deliveries[delivery].loads[place]);
        let (planned, ty) = (&self.plan.channels.rings[ring], self.kernel.type_of(load.result()));
        let start = self.b.with(BinaryOp::Mul, slot, planned.slot_bytes() as u64);
        let start = self.b.with(
            BinaryOp::Add,
            start,
            planned.offsets().nth(place).expect("each load has an offset") as u64,
        );
        let layout = Rc::new(transfer.matrix.panels.layout(ty.shape, transfer.matrix.along));
        SharedTile { buffer: self.rings[ring].slots, layout, dtype: ty.dtype, start }
    }

    pub(super) fn bulk_store(&mut self, op: &Op, transfer: &Transfer) {
        self.used = self.used.with(Feature::TmaStore);
        let value = *op.operands.last().expect("a store has a tile");
        let (tile, matrix) = (self.tile(value, &self.plan.stored_layout(op)), transfer.matrix);
        let layout = Rc::new(matrix.panels.layout(tile.layout.shape, matrix.along));
        let buffer = self.b.lasting_buffer(layout.bytes, layout.alignment);
        let staged = SharedTile {
            buffer,
            layout,
            dtype: self.kernel.dtype(value),
            start: self.b.int(Dtype::U32, 0),
        };
        if self.plan.channels.persistent {
            self.await_bulk_stores();
            // Only one thread knows that the last block's store has done its reading.
            staged.touch(&mut self.b, Use::Read);
        }
        staged.touch(&mut self.b, Use::Write);
        staged.write(&mut self.b, &tile, &[0; MAX_RANK]);
        self.b.act(Kind::Hopper(Hopper::ProxyFence), &[]);
        staged.touch(&mut self.b, Use::Read);
        self.in_one_thread(0, |this| {
            let (present, corner) = this.box_corner(op, transfer);
            this.only_if(present, |this| {
                this.copy_boxes(Hopper::StoreBox, transfer, &staged, &[], &corner)
            });
            this.b.act(Kind::Hopper(Hopper::CommitStores), &[]);
        });
    }

    /// Waits, in the thread that starts them, until stores no longer need their buffers.
    pub(super) fn await_bulk_stores(&mut self) {
        self.in_one_thread(0, |this| this.b.act(Kind::Hopper(Hopper::AwaitStoreReads), &[]));
    }

    /// Whether any of the tile is in bounds and, if so, its first element's coordinates in the map.
    fn box_corner(&mut self, op: &Op, transfer: &Transfer) -> (Reg, Vec<Reg>) {
        let Window { origins, extents, .. } = Window::of(&op.operands);
        let present =
            origins.iter().zip(extents).fold(self.b.truth(true), |present, (&origin, &extent)| {
                let starts_inside =
                    self.b.compare(CompareOp::Lt, self.scalar(origin), self.scalar(extent));
                self.b.and(present, starts_inside)
            });
        let indices = [origins[transfer.matrix.along], origins[transfer.matrix.across]]
            .into_iter()
            .chain(transfer.indices.iter().copied());
        (present, indices.map(|index| self.b.convert(self.scalar(index), Dtype::I32)).collect())
    }

    /// Moves this block's share of the tile, a box at a time.
    fn copy_boxes(
        &mut self,
        kind: Hopper,
        transfer: &Transfer,
        tile: &SharedTile,
        barrier: &[Reg],
        corner: &[Reg],
    ) {
        let (map, panels, b) = (self.map_address(transfer), transfer.matrix.panels, &mut self.b);
        let (share, block) = (
            panels.lines / transfer.parts,
            b.input(Kind::BlockId, Dtype::U32, super::grid::hardware_blocks()),
        );
        let part = b.with(BinaryOp::And, block, transfer.parts as u32 - 1);
        let (buffer, own_line) = (tile.address(b), b.with(BinaryOp::Mul, part, share as u32));
        let (start, own_bytes) =
            (b.add(buffer, tile.start), b.with(BinaryOp::Mul, own_line, panels.width as u32));
        let (start, own_line) = (b.add(start, own_bytes), b.convert(own_line, Dtype::I32));
        let first_line = b.add(corner[1], own_line);
        for (panel, element) in (0..panels.length).step_by(panels.panel_length()).enumerate() {
            for line in (0..share).step_by(transfer.map.axes[1].lanes) {
                let address = b.with(
                    BinaryOp::Add,
                    start,
                    (panel * panels.panel_bytes() + line * panels.width) as u32,
                );
                let at = [
                    b.with(BinaryOp::Add, corner[0], element as u32),
                    b.with(BinaryOp::Add, first_line, line as u32),
                ];
                b.act(Kind::Hopper(kind), &[&[map, address], barrier, &at, &corner[2..]].concat());
            }
        }
    }

    pub(super) fn map_address(&mut self, transfer: &Transfer) -> Reg {
        let index = self.maps.iter().position(|map| *map == transfer.map).unwrap_or_else(|| {
            self.maps.push(transfer.map.clone());
            self.maps.len() - 1
        });
        self.b.input(
            Kind::Parameter(SlotSource::TensorMap(index)),
            Dtype::U64,
            IntFacts::of_type(Dtype::U64),
        )
    }
}
