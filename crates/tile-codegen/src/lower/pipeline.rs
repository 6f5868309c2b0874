//! Brings the operands of `mma` into shared memory, ahead of time where a loop allows.
//!
//! A loop with `S` stages keeps a ring of `S` copies of each such tile. Iteration `i` waits for its
//! own, starts fetching those of iteration `i + S - 1` into the place that iteration `i - 1` has
//! just finished reading, and multiplies. One barrier serves both the wait and the reuse.

use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, MAX_RANK, Op};

use super::Lowering;
use super::control::Counter;
use super::shared::SharedTile;
use super::tile::is_first_copy;
use super::window::Bounds;
use crate::Feature;
use crate::layout::{Panels, RegisterMap, SMALLEST_COPY};
use crate::plan::Prefetch;
use crate::thread::{Hopper, Kind, Reg, Use};

/// The rings of one loop.
pub(super) struct Pipeline<'a> {
    prefetch: Prefetch<'a>,
    rings: Vec<SharedTile>,
}

impl Pipeline<'_> {
    /// What a place in the rings is counted in: the bytes of the smallest tile, if they divide every other's.
    fn unit(&self) -> u32 {
        let sizes = self.rings.iter().map(|ring| ring.layout.bytes as u32);
        sizes
            .clone()
            .min()
            .filter(|&least| sizes.clone().all(|bytes| bytes % least == 0))
            .unwrap_or(1)
    }
}

impl<'a> Lowering<'a> {
    /// Fetches the load `op` into shared memory and waits for it, if it is meant to go there.
    pub(super) fn fetch_now(&mut self, op: &Op) -> Option<SharedTile> {
        let tile =
            SharedTile::new(&mut self.b, self.plan.staging(op)?, self.kernel.dtype(op.result()), 1);
        let always = self.b.truth(true);
        self.start_fetch(op, &tile, always);
        self.for_copies(Kind::Commit);
        self.wait_for(std::slice::from_ref(&tile), 0);
        Some(tile)
    }

    /// Starts the fetches of the first iterations of the loop `op`. Also returns what the loop must
    /// carry: the place to read, and the place to fill.
    pub(super) fn start_pipeline(
        &mut self,
        op: &Op,
        counter: &Counter,
    ) -> Option<(Pipeline<'a>, [Reg; 2])> {
        let prefetch =
            Some(self.plan.prefetch(op)).filter(|prefetch| !prefetch.loads.is_empty())?;
        let ring = |load: &&Op| {
            self.b.span = load.span;
            Some(SharedTile::new(
                &mut self.b,
                self.plan.staging(load)?,
                self.kernel.dtype(load.result()),
                self.stages,
            ))
        };
        let pipeline =
            Pipeline { rings: prefetch.loads.iter().map(ring).collect::<Option<_>>()?, prefetch };
        let (ahead, unit) = (self.stages as u32 - 1, pipeline.unit());
        for stage in 0..ahead {
            let (iteration, place) = (
                self.b.int(self.b.dtype(counter.trips), stage),
                self.b.int(Dtype::U32, stage * unit),
            );
            self.fetch_iteration(&pipeline, counter, iteration, place);
        }
        Some((pipeline, [0, ahead * unit].map(|place| self.b.int(Dtype::U32, place))))
    }

    /// The start of an iteration. Returns the places for the next.
    pub(super) fn advance_pipeline(
        &mut self,
        pipeline: &Pipeline<'_>,
        counter: &Counter,
        iteration: Reg,
        [read, fill]: [Reg; 2],
    ) -> [Reg; 2] {
        let (ahead, unit) = (self.stages - 1, pipeline.unit());
        let last = ahead as u32 * unit;
        [read, fill]
            .iter()
            .for_each(|&place| self.b.assume(place, IntFacts::between(0, last.into())));
        if ahead > 0 {
            self.wait_for(&pipeline.rings, ahead - 1);
        }
        let later = self.b.with(BinaryOp::Add, iteration, ahead as u64);
        self.fetch_iteration(pipeline, counter, later, fill);
        if ahead == 0 {
            self.wait_for(&pipeline.rings, 0);
        }
        for (load, ring) in pipeline.prefetch.loads.iter().zip(&pipeline.rings) {
            let tile = self.place_in(ring, read, unit);
            self.in_shared.insert(load.result(), tile);
        }
        let b = &mut self.b;
        let (wraps, zero, following) = (
            b.is(read, CompareOp::Eq, last),
            b.int(Dtype::U32, 0),
            b.with(BinaryOp::Add, read, unit),
        );
        [b.select(wraps, zero, following), read]
    }

    /// After the loop, the copies for iterations past its last must land before their memory is reused.
    pub(super) fn finish_pipeline(&mut self, pipeline: &Pipeline<'_>) {
        if self.stages > 1 {
            self.wait_for(&pipeline.rings, 0);
        }
    }

    /// Adds an instruction about groups of copies, unless the target copies through registers.
    pub(super) fn for_copies(&mut self, kind: Kind) {
        if self.b.target.is_since_ampere() {
            self.b.act(kind, &[]);
        }
    }

    fn wait_for(&mut self, tiles: &[SharedTile], unfinished: usize) {
        self.for_copies(Kind::Wait(unfinished));
        let in_panels = tiles.iter().any(|tile| tile.layout.alignment == Panels::ALIGNMENT);
        if in_panels && self.plan.settings.allows(Feature::Wgmma) {
            self.b.act(Kind::Hopper(Hopper::ProxyFence), &[]);
        }
        tiles.iter().for_each(|tile| tile.touch(&mut self.b, Use::Landed));
    }

    fn place_in(&mut self, ring: &SharedTile, place: Reg, unit: u32) -> SharedTile {
        SharedTile {
            start: self.b.with(BinaryOp::Mul, place, ring.layout.bytes as u32 / unit),
            ..ring.clone()
        }
    }

    /// Starts, as one group, the fetches of `iteration`, if the loop gets that far.
    fn fetch_iteration(
        &mut self,
        pipeline: &Pipeline<'_>,
        counter: &Counter,
        iteration: Reg,
        place: Reg,
    ) {
        let wanted = self.b.compare(CompareOp::Lt, iteration, counter.trips);
        self.set_counter(counter, iteration);
        for op in &pipeline.prefetch.windows {
            self.b.span = op.span;
            if op.kind.is_indexed_access() { self.indexed_access(op) } else { self.pure_op(op) }
        }
        for (load, ring) in pipeline.prefetch.loads.iter().zip(&pipeline.rings) {
            self.b.span = load.span;
            let tile = self.place_in(ring, place, pipeline.unit());
            self.start_fetch(load, &tile, wanted);
        }
        self.for_copies(Kind::Commit);
    }

    /// Starts to bring what the load `op` reads into `tile`, if `wanted`.
    fn start_fetch(&mut self, op: &Op, tile: &SharedTile, wanted: Reg) {
        let access = self.plan.access(op);
        let layout = access.order.blocked(self.plan.thread_bits, self.b.machine.lane_bits, &[]);
        let vector = layout.vector(access.order.vector());
        let (axis, lanes, element_bytes) =
            (access.order.fastest, 1 << vector.len(), access.order.element_bytes);
        tile.touch(&mut self.b, Use::Fill);
        if lanes * element_bytes < SMALLEST_COPY || !self.b.target.is_since_ampere() {
            let loaded = self.read_global(op, layout, wanted);
            return tile.write(&mut self.b, &loaded, &[0; MAX_RANK]);
        }
        self.touch_tensor(op, &access, &layout, Use::Read);
        // A copy that is not wanted writes zeros, which saves each a predicate of its own.
        let mut source = self.global_cursor(op, &access, &layout);
        source.bounds.only_if(wanted);
        let b = &mut self.b;
        let (target, shape) = (tile.cursor(b, &layout.threads), Bounds::of_shape(b, &layout));
        let writer = is_first_copy(b, &layout);
        let cut = source.bounds.cut_vectors(b, axis, lanes).is_some();
        for start in RegisterMap::new(&layout).groups(&vector) {
            let mut present = source.bounds.contain(b, &start);
            if cut {
                let room = source.bounds.room(b, axis);
                let left = b.with(BinaryOp::Sub, room, start[axis]);
                let count = b.with(BinaryOp::Min, left, lanes as u64);
                let (bytes, none) =
                    (b.with(BinaryOp::Mul, count, element_bytes as u64), b.int(Dtype::I32, 0));
                present = b.select(present, bytes, none);
            }
            let exists = shape.contain(b, &start);
            let (wanted, (to, to_offset), (from, from_offset)) =
                (b.and(writer, exists), target.address(b, &start), source.address(b, &start));
            b.act(
                Kind::CopyAsync { bytes: lanes * element_bytes, to_offset, from_offset },
                &[wanted, to, from, present],
            );
        }
    }
}
