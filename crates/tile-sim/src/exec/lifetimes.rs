//! Checks that a block outlasts every access to its shared memory.
//!
//! A peer must know that the block has started, which only a cluster barrier tells it. The block,
//! when its last thread exits, must know that its peers' accesses and all asynchronous ones are over.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::clock::{Knowledge, Stamp};
use super::history::Accessor;
use super::proxy::Operation;
use super::{Lanes, Outcome, Place, Team, first, owner};
use crate::ViolationKind::BlockLifetime;
use crate::program::Pc;

#[derive(Default)]
struct Lifetime {
    exited: Option<Place>,
    /// The time of the last access by each instruction of some lanes of a peer's warp.
    visits: FxHashMap<(usize, Lanes, Pc), u32>,
    operations: Vec<Rc<Operation>>,
}

pub(super) struct Lifetimes {
    team: Team,
    blocks: Vec<Lifetime>,
}

impl Lifetimes {
    pub fn new(team: Team) -> Self {
        Lifetimes { team, blocks: (0..team.blocks).map(|_| Lifetime::default()).collect() }
    }

    pub fn clear(&mut self) {
        self.blocks.fill_with(Lifetime::default);
    }

    /// The block that holds a shared address, if it is a peer's and surely running.
    fn peer(&mut self, by: Accessor, address: u64) -> Outcome<Option<&mut Lifetime>> {
        if self.team.blocks == 1 || owner(address) == self.team.rank(by.place.warp) {
            return Ok(None);
        }
        if by.clock.unordered(by.lanes, Stamp::whole(self.team.starter(), 0)).is_some() {
            let reason = "no cluster barrier shows that the peer has started";
            return Err(by.place.fault(BlockLifetime { reason }));
        }
        let block = &mut self.blocks[owner(address)];
        match block.exited {
            Some(exit) => {
                Err(by.place.fault_against(exit, BlockLifetime { reason: "the peer has exited" }))
            }
            None => Ok(Some(block)),
        }
    }

    pub fn visit(&mut self, by: Accessor, address: u64) -> Outcome {
        if let Some(block) = self.peer(by, address)? {
            block.visits.insert((by.place.warp, by.lanes, by.place.pc), by.clock.now);
        }
        Ok(())
    }

    pub fn involve(&mut self, by: Accessor, address: u64, operation: &Rc<Operation>) -> Outcome {
        let operations = &self.blocks[owner(address)].operations;
        if !operations.last().is_some_and(|last| Rc::ptr_eq(last, operation)) {
            self.peer(by, address)?;
            self.blocks[owner(address)].operations.push(operation.clone());
        }
        Ok(())
    }

    /// Whether anything but its own threads has touched the block's shared memory.
    pub fn has_guests(&self, rank: usize) -> bool {
        !(self.blocks[rank].visits.is_empty() && self.blocks[rank].operations.is_empty())
    }

    /// Ends a block, given all that its threads know.
    pub fn exit(&mut self, at: Place, knowledge: &Knowledge) -> Outcome {
        let block = &mut self.blocks[self.team.rank(at.warp)];
        block.exited = Some(at);
        let visitors = block.visits.iter().filter_map(|(&(warp, lanes, pc), &time)| {
            let over = knowledge.covers(Stamp { agent: warp, lanes, time });
            (!over).then(|| Place { warp, lane: first(lanes), pc })
        });
        let issuers = block.operations.iter().filter_map(|operation| {
            let over = operation.done.get().is_some_and(|done| knowledge.covers(done));
            (!over).then_some(operation.issuer)
        });
        let reason = "the block exits without waiting for one";
        visitors
            .chain(issuers)
            .next()
            .map_or(Ok(()), |other| Err(at.fault_against(other, BlockLifetime { reason })))
    }
}
