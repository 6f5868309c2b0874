//! Which lanes have used a buffer, so that the next use waits for just those that it must.
//!
//! A read waits for the last write, and a write for that and every read since. Two masks say which
//! lanes have nothing to wait for, so a buffer that stays on one queue, or is only read, costs one
//! load for each launch.
//!
//! To wait for a use is to wait for all that its lane has been given so far, which is more than is
//! needed. So a buffer that has just crossed lanes, and will likely cross again, keeps a marker
//! from right after its use. That is what lets a copy overlap the kernel on the buffer beside it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use crate::gpu::{Gpu, Lane, Marker};
use crate::{Error, lock};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct History {
    /// For each access, the lanes whose use of that kind needs no wait and no note.
    ready: [AtomicU64; 2],
    /// The last write, and each lane's last read since.
    uses: Mutex<Vec<Use>>,
}

#[derive(Clone)]
struct Use {
    lane: u8,
    access: Access,
    /// `None` stands for the end of the lane.
    marker: Option<Arc<Marker>>,
}

impl Use {
    fn conflicts_with(&self, access: Access) -> bool {
        self.access == Access::Write || access == Access::Write
    }

    fn hold_back(&self, gpu: &Gpu, lane: Lane) -> Result<(), Error> {
        match &self.marker {
            _ if self.lane == lane.index => Ok(()),
            Some(marker) => gpu.wait(lane, marker),
            None => gpu.with_lane(self.lane, |used| gpu.join(lane, used)),
        }
    }
}

impl History {
    #[inline]
    pub fn is_ready(&self, lane: Lane, access: Access) -> bool {
        self.ready[access as usize].load(Acquire) & lane.bit() != 0
    }

    /// Puts `lane` behind the uses that conflict with this one, and notes it. If the answer is
    /// `true`, as `wants_marker` may ask, the note is better for a call of [`History::finish`].
    ///
    /// The caller of a write has the buffer to itself.
    pub fn begin(
        &self,
        gpu: &Gpu,
        lane: Lane,
        access: Access,
        wants_marker: bool,
    ) -> Result<bool, Error> {
        let [readable, writable] = &self.ready;
        let mut uses = lock(&self.uses);
        let is_own_read = |past: &&mut Use| past.lane == lane.index && past.access == Access::Read;
        if let (Access::Read, Some(own)) = (access, uses.iter_mut().find(is_own_read)) {
            own.marker = None;
            readable.fetch_or(lane.bit(), Release);
            return Ok(false);
        }
        let mut marked = wants_marker;
        for past in uses.iter().filter(|past| past.conflicts_with(access)) {
            past.hold_back(gpu, lane)?;
            marked |= past.lane != lane.index;
        }
        let ready = if marked { 0 } else { lane.bit() };
        if access == Access::Write {
            uses.clear();
            readable.store(ready, Release);
            writable.store(ready, Release);
        } else {
            readable.fetch_or(ready, Release);
            writable.store(0, Release);
        }
        uses.push(Use { lane: lane.index, access, marker: None });
        Ok(marked)
    }

    /// Notes that a use ends at `marker`, unless others on its lane may go unnoted.
    pub fn finish(&self, lane: Lane, access: Access, marker: &Arc<Marker>) {
        let mut uses = lock(&self.uses);
        let own = uses.iter_mut().find(|own| own.lane == lane.index && own.access == access);
        if let Some(own) = own.filter(|_| !self.is_ready(lane, Access::Read)) {
            own.marker = Some(marker.clone());
        }
    }

    /// Blocks until the host may use the buffer in this way.
    pub fn block(&self, gpu: &Gpu, access: Access) -> Result<(), Error> {
        let uses = lock(&self.uses).clone();
        for past in uses.iter().filter(|past| past.conflicts_with(access)) {
            match &past.marker {
                Some(marker) => gpu.block_until(marker)?,
                None => gpu.with_lane(past.lane, |lane| gpu.synchronize(lane))?,
            }
        }
        if access == Access::Write {
            self.clear();
        }
        Ok(())
    }

    /// Forgets every use. The caller has the buffer to itself, and has waited for them.
    pub fn clear(&self) {
        lock(&self.uses).clear();
        self.ready.iter().for_each(|lanes| lanes.store(0, Release));
    }

    /// Calls `free` with the lane of the latest use, which it puts behind all the others.
    pub fn end(
        &mut self,
        gpu: &Gpu,
        free: impl FnOnce(Lane) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let uses = lock(&self.uses);
        gpu.with_lane(uses.last().map_or(0, |last| last.lane), |lane| {
            uses.iter().try_for_each(|past| past.hold_back(gpu, lane))?;
            free(lane)
        })
    }
}
