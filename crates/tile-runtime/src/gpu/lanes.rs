//! A GPU's streams, numbered so that a buffer can say in one word which of them may use it.
//!
//! A lane outlives the queue that leases it, and the next queue continues it. So "after all that
//! lane 3 has been given" means something for as long as any buffer remembers lane 3.

use std::any::Any;
use std::sync::Arc;

use super::{Gpu, Handle};
use crate::{Error, lock};

/// The bits in a `u64`.
pub(crate) const MAX_LANES: usize = 64;

/// A lane's number and its stream, which is live while the lane is leased or looked at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lane {
    pub index: u8,
    pub stream: Handle,
}

impl Lane {
    #[inline]
    pub fn bit(self) -> u64 {
        1 << self.index
    }
}

/// Keeps another library's stream alive.
pub(crate) type StreamOwner = Arc<dyn Any + Send + Sync>;

pub(super) struct Slot {
    own: Handle,
    /// Another library's stream, which stands in for `own` during one lease.
    foreign: Option<(Handle, StreamOwner)>,
    leased: bool,
}

impl Slot {
    pub fn leased(own: Handle) -> Slot {
        Slot { own, foreign: None, leased: true }
    }
}

impl Gpu {
    /// A lane for one queue's use, on a `foreign` stream if one is given.
    pub fn lease(&self, foreign: Option<(Handle, StreamOwner)>) -> Result<Lane, Error> {
        let mut slots = lock(&self.lanes);
        let index = slots.iter().position(|slot| !slot.leased).unwrap_or(slots.len());
        if index == MAX_LANES {
            return Err(Error::TooManyQueues { device: self.name.clone(), limit: MAX_LANES });
        }
        if index == slots.len() {
            let own = self.check(self.driver.create_stream())?;
            slots.push(Slot { leased: false, ..Slot::leased(own) });
        }
        let own = Lane { index: index as u8, stream: slots[index].own };
        let lane = foreign.as_ref().map_or(own, |&(stream, _)| Lane { stream, ..own });
        if lane != own {
            self.join(lane, own)?;
        }
        slots[index] = Slot { foreign, ..Slot::leased(own.stream) };
        Ok(lane)
    }

    /// Ends a lease. If the lane's own stream cannot take over from a foreign one, it never ends.
    pub fn release(&self, lane: Lane) -> Result<(), Error> {
        let slot = &mut lock(&self.lanes)[usize::from(lane.index)];
        if slot.foreign.is_some() {
            self.join(Lane { stream: slot.own, ..lane }, lane)?;
        }
        (slot.foreign, slot.leased) = (None, false);
        Ok(())
    }

    /// Calls `look` with a lane that the caller has not leased.
    pub fn with_lane<T>(&self, index: u8, look: impl FnOnce(Lane) -> T) -> T {
        let (own, foreign) = {
            let slot = &lock(&self.lanes)[usize::from(index)];
            (slot.own, slot.foreign.clone())
        };
        look(Lane { index, stream: foreign.as_ref().map_or(own, |&(stream, _)| stream) })
    }

    pub fn synchronize_all(&self) -> Result<(), Error> {
        let lanes = lock(&self.lanes).len() as u8;
        (0..lanes).try_for_each(|index| self.with_lane(index, |lane| self.synchronize(lane)))
    }
}
