//! Bulk copies, with or without a tensor map, and `st.async`.
//!
//! A copy into shared memory completes on an mbarrier. A copy out of it completes in its thread's
//! groups, where the reads can be waited for apart from the writes.

use std::rc::Rc;

use super::access::Span;
use super::proxy::Operation;
use super::step::Step;
use super::transfer::{Direction, thread};
use super::{Lanes, Outcome, Place, each, in_block, owner};
use crate::memory::GRANULE;
use crate::number::Type;
use crate::program::hopper::{Bulk, FarSide};
use crate::program::{Address, PARAM_WINDOW, Reg, WARP_SIZE};
use crate::tensor_map::{Map, swizzle};
use crate::{Space, ViolationKind};

const MAP_BYTES: usize = 128;

/// A warp's unfinished copies out of shared memory. Each thread has its own groups.
#[derive(Default)]
pub(super) struct BulkGroups {
    committed: [u32; WARP_SIZE],
    /// Each with its group, and whether it is the reads of a copy or its writes.
    pending: Vec<(u32, Direction, Rc<Operation>)>,
}

impl BulkGroups {
    pub fn commit(&mut self, lanes: Lanes) {
        each(lanes).for_each(|lane| self.committed[lane] += 1);
    }
}

/// What one copy moves.
struct Route {
    /// Each granule of shared memory, and the part of it that exists on the far side.
    granules: Vec<(u64, Span)>,
    /// What a load gives for the rest.
    fill: u128,
}

impl Route {
    fn far_spans(&self) -> impl Iterator<Item = Span> {
        self.granules.iter().map(|&(_, far)| far).filter(|far| far.bytes > 0)
    }

    fn sectors(&self) -> u64 {
        let global = self.far_spans().filter(|far| far.space == Space::Global);
        let mut sectors: Vec<u64> = global.map(|far| far.address / 32).collect();
        sectors.dedup();
        sectors.len() as u64
    }
}

impl Step<'_, '_> {
    fn address_of(&self, address: Address, lane: usize) -> Outcome<u64> {
        Ok(self.addresses(address, 1 << lane)?[lane])
    }

    pub fn tensor_map(&mut self, map: Address, lane: usize) -> Outcome<Map> {
        let (at, address) = (self.place(lane), self.address_of(map, lane)?);
        Span { space: Space::Global, address, bytes: 64 }.aligned(at)?;
        let map = match address.checked_sub(PARAM_WINDOW) {
            Some(offset) => {
                let rest = self.units.launch.params.get(offset as usize..);
                rest.and_then(|rest| Map::decode(rest.get(..MAP_BYTES)?))
            }
            None => {
                let mut granules = [0; MAP_BYTES / GRANULE];
                for (address, granule) in (address..).step_by(GRANULE).zip(&mut granules) {
                    let span = Span { space: Space::Global, address, bytes: GRANULE };
                    *granule =
                        self.memory.read(thread(&self.warp.clock, lane, self.pc), span, false)?;
                }
                Map::decode(bytemuck::cast_slice(&granules))
            }
        };
        let reason = "the address is not that of a tensor map";
        map.ok_or_else(|| at.fault(ViolationKind::InvalidOperand { reason }))
    }

    pub fn start_bulk(&mut self, bulk: &Bulk) -> Outcome {
        for lane in each(self.active) {
            let shared = self.address_of(bulk.shared, lane)?;
            let route = match bulk.far {
                FarSide::Tensor { map, ref corner } => {
                    self.box_route(lane, shared, map, corner, bulk.mbarrier.is_some())?
                }
                FarSide::Linear { start, bytes } => {
                    self.linear_route(lane, shared, start, bytes)?
                }
            };
            let Some(mbarrier) = bulk.mbarrier else {
                self.counts.sectors_stored += route.sectors();
                self.copy_out(lane, &route)?;
                continue;
            };
            self.counts.sectors_loaded += route.sectors();
            let mbarrier = self.address_of(mbarrier, lane)?;
            for rank in each(self.receivers(lane, bulk.multicast, [shared, mbarrier])?) {
                self.copy_in(lane, &route, in_block(mbarrier, rank))?;
            }
        }
        Ok(())
    }

    /// The mask of the blocks that a copy goes to.
    fn receivers(
        &self,
        lane: usize,
        multicast: Option<Reg>,
        [data, mbarrier]: [u64; 2],
    ) -> Outcome<u32> {
        let at = self.place(lane);
        at.require(
            owner(data) == owner(mbarrier),
            "the mbarrier is not in the block that receives the data",
        )?;
        let single = 1_u64.unbounded_shl(owner(data).min(64) as u32);
        let mask = multicast.map_or(Ok(single), |mask| self.scalar(mask, lane))?;
        at.require(
            mask != 0 && mask >> self.units.team.blocks == 0,
            "a copy goes to no block, or to one outside the cluster",
        )?;
        Ok(mask as u32)
    }

    /// Refuses a copy that is larger than shared memory, before it is listed.
    fn require_room(&self, at: Place, address: u64, bytes: u64) -> Outcome {
        if bytes <= self.units.launch.shared_bytes.into() {
            return Ok(());
        }
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        Err(at.fault(ViolationKind::StrayAddress { space: Space::Shared, address, bytes }))
    }

    fn box_route(
        &mut self,
        lane: usize,
        shared: u64,
        map: Address,
        corner: &[Reg],
        loads: bool,
    ) -> Outcome<Route> {
        let (at, map) = (self.place(lane), self.tensor_map(map, lane)?);
        let corner = corner.iter().map(|&index| Ok(self.scalar(index, lane)? as i32));
        let corner = corner.collect::<Outcome<Vec<_>>>()?;
        at.require(corner.len() == map.rank(), "the tensor map has another rank")?;
        let aligned = i64::from(corner[0]) * map.element_bytes() as i64 % 16 == 0;
        at.require(aligned, "the innermost coordinate is not a multiple of 16 bytes")?;
        at.require(
            loads || corner.iter().all(|&index| index >= 0),
            "a store starts at a negative coordinate",
        )?;
        Span::shared(shared, 128).aligned(at)?;
        self.require_room(at, shared, map.box_bytes())?;
        let granules = map.pieces(&corner).map(|piece| {
            let far = Span { space: Space::Global, address: piece.address, bytes: piece.bytes };
            (swizzle(shared.wrapping_add(piece.offset), map.swizzle_bytes()), far)
        });
        Ok(Route { granules: granules.collect(), fill: map.fill() })
    }

    fn linear_route(
        &mut self,
        lane: usize,
        shared: u64,
        start: Address,
        bytes: Reg,
    ) -> Outcome<Route> {
        let (at, bytes) = (self.place(lane), self.scalar(bytes, lane)?);
        at.require(bytes % 16 == 0, "the size is not a multiple of 16")?;
        Span::shared(shared, GRANULE).aligned(at)?;
        self.require_room(at, shared, bytes)?;
        let far =
            Span { space: start.space, address: self.address_of(start, lane)?, bytes: GRANULE }
                .aligned(at)?;
        let local = far.space == Space::Shared && owner(far.address) == owner(shared);
        at.require(!local, "a copy within shared memory must go to another block")?;
        let granule = |offset| {
            (shared.wrapping_add(offset), Span { address: far.address.wrapping_add(offset), ..far })
        };
        Ok(Route { granules: (0..bytes).step_by(GRANULE).map(granule).collect(), fill: 0 })
    }

    /// Copies into the block that holds `mbarrier`.
    fn copy_in(&mut self, lane: usize, route: &Route, mbarrier: u64) -> Outcome {
        let by = thread(&self.warp.clock, lane, self.pc);
        let operation = Operation::new(by.place);
        for &(shared, far) in &route.granules {
            let mut value = route.fill.unbounded_shl(8 * far.bytes as u32);
            if far.bytes > 0 {
                value |= self.memory.read_for(by, &operation, far)?;
            }
            let to = Span::shared(in_block(shared, owner(mbarrier)), GRANULE);
            self.memory.write_for(by, &operation, to, value)?;
        }
        self.complete_on(mbarrier, operation, (GRANULE * route.granules.len()) as u64)
    }

    fn copy_out(&mut self, lane: usize, route: &Route) -> Outcome {
        let by = thread(&self.warp.clock, lane, self.pc);
        let [reads, writes] = [by.place; 2].map(Operation::new);
        for &(shared, far) in route.granules.iter().filter(|(_, far)| far.bytes > 0) {
            let value = self.memory.read_for(by, &reads, Span::shared(shared, far.bytes))?;
            self.memory.write_for(by, &writes, far, value)?;
        }
        let BulkGroups { committed, pending } = &mut self.warp.bulk;
        pending.extend([
            (committed[lane], Direction::Load, reads),
            (committed[lane], Direction::Store, writes),
        ]);
        Ok(())
    }

    pub fn wait_for_bulk(&mut self, left: u32, reads_only: bool) {
        let BulkGroups { committed, pending } = &mut self.warp.bulk;
        pending.retain(|(group, direction, operation)| {
            let lane = operation.issuer.lane;
            let due = self.active >> lane & 1 != 0
                && committed[lane] - group > left
                && (*direction == Direction::Load || !reads_only);
            operation.done.set(due.then(|| self.warp.clock.stamp(1 << lane)));
            !due
        });
    }

    pub fn store_async(
        &mut self,
        values: &[Reg],
        to: Address,
        element: Type,
        mbarrier: Address,
    ) -> Outcome {
        let request =
            self.request(to, self.active, values.len() * element.bytes(), Direction::Store)?;
        self.require_defined(values, self.active)?;
        for lane in each(self.active) {
            let (by, mbarrier) =
                (thread(&self.warp.clock, lane, self.pc), self.address_of(mbarrier, lane)?);
            let (span, operation) = (request.span(by.place)?, Operation::new(by.place));
            by.place.require(
                self.units.team.blocks > 1,
                "`st.async` needs a cluster of several blocks",
            )?;
            self.receivers(lane, None, [span.address, mbarrier])?;
            self.memory.write_for(by, &operation, span, self.packed(values, element, lane))?;
            self.complete_on(mbarrier, operation, span.bytes as u64)?;
        }
        Ok(())
    }
}
