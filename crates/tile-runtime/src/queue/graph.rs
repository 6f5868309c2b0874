//! Work that is recorded once and replayed.
//!
//! Recording runs the user's closure with nothing queued, and collects its steps. Only then are
//! they captured, on a stream of their own, so no code of the user's runs under the driver's rules
//! for capture. The CPU just runs the steps again. A checked launch needs the host between steps,
//! so it starts a new capture.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::submit::{Recording, recording_of};
use super::{Access, Buffers, Check, Destination, Loans, Step, refuse_in_recording};
use crate::device::Buffer;
use crate::gpu::Handle;
use crate::{Device, Error};

/// A sequence of launches that replays at the cost of about one, and the tensors that it uses.
///
/// Grids, scalars and views are fixed when it is recorded; the contents of tensors are not.
pub struct Graph<B> {
    buffers: B,
    plan: Plan,
}

struct Plan {
    device: Device,
    parts: Vec<Part>,
    used: Used,
    lent: Vec<Option<Access>>,
    /// Whether each buffer is the runtime's own, and has had no owner but the plan.
    temporaries: Vec<bool>,
}

enum Part {
    OnCpu(Step),
    Captured(Handle),
    Check(Check),
}

/// The buffers that a graph uses.
#[derive(Default)]
pub(crate) struct Used {
    /// Each once, with the most that any step does to it.
    touches: Vec<(Arc<Buffer>, Access)>,
    /// The place of each, by its key.
    places: FxHashMap<usize, usize>,
}

impl Used {
    pub fn key(buffer: &Arc<Buffer>) -> usize {
        Arc::as_ptr(buffer).addr()
    }

    pub fn get(&self, key: usize) -> &Arc<Buffer> {
        &self.touches[self.places[&key]].0
    }

    fn add(&mut self, buffer: Arc<Buffer>, access: Access) {
        let place = *self.places.entry(Used::key(&buffer)).or_insert_with(|| {
            self.touches.push((buffer, access));
            self.touches.len() - 1
        });
        if access == Access::Write {
            self.touches[place].1 = access;
        }
    }
}

impl<B: Buffers> Graph<B> {
    /// Records the launches, copies and new zero tensors that `work` asks for on this thread, and
    /// runs none of them. Every tensor that they use must be in `buffers`, or be made and dropped
    /// by `work`. To keep the tensors if this fails, pass references to them.
    pub fn record(
        device: &Device,
        mut buffers: B,
        work: impl FnOnce(&mut B) -> Result<(), Error>,
    ) -> Result<Graph<B>, Error> {
        let mut plan = Plan::new(device, recording_of(device, || work(&mut buffers))?)?;
        plan.with_loans(&mut buffers, |_, _, _| Ok(()))?;
        Ok(Graph { buffers, plan })
    }

    /// Queues the recorded work on this thread's queue. Each launch that was recorded as a checked
    /// one is checked first, and a mistake in it ends the replay there.
    pub fn replay(&mut self) -> Result<(), Error> {
        refuse_in_recording("replay a graph")?;
        self.plan.with_loans(&mut self.buffers, |device, parts, used| {
            parts.iter().try_for_each(|part| match part {
                &Part::Captured(graph) => {
                    let gpu = device.gpu().expect("only a GPU captures");
                    let touches = used.touches.iter().map(|(buffer, access)| (buffer, *access));
                    // SAFETY: the plan owns the graph, and has the use of all its buffers.
                    let launch = |stream| unsafe { gpu.launch_graph(stream, graph) };
                    Destination::current(gpu).submit(touches, launch)
                }
                Part::OnCpu(step) => step(0),
                Part::Check(check) => check(used),
            })
        })
    }
}

impl<B> Graph<B> {
    /// Its tensors, to read.
    pub fn buffers(&self) -> &B {
        &self.buffers
    }

    /// Its tensors, to write between replays. After one that it uses is replaced, it cannot replay.
    pub fn buffers_mut(&mut self) -> &mut B {
        &mut self.buffers
    }

    /// Ends the graph, and gives its tensors back. Replays that are queued still run.
    pub fn into_buffers(self) -> B {
        self.buffers
    }
}

impl Plan {
    fn new(device: &Device, recording: Recording) -> Result<Plan, Error> {
        let mut used = Used::default();
        recording.touches.into_iter().for_each(|(buffer, access)| used.add(buffer, access));
        let temporaries = used.touches.iter().map(|(buffer, _)| !buffer.is_foreign()).collect();
        let lent = vec![None; used.touches.len()];
        let mut plan = Plan { device: device.clone(), parts: Vec::new(), used, lent, temporaries };
        let (mut steps, mut taken) = (recording.steps.into_iter(), 0);
        for (place, check) in recording.checks {
            if place > taken {
                plan.add_steps(steps.by_ref().take(place - taken))?;
            }
            plan.parts.push(Part::Check(check));
            taken = place;
        }
        plan.add_steps(steps).map(|()| plan)
    }

    fn add_steps(&mut self, mut steps: impl Iterator<Item = Step>) -> Result<(), Error> {
        match self.device.gpu() {
            Some(gpu) => {
                let graph = gpu.capture(|stream| steps.try_for_each(|step| step(stream)))?;
                self.parts.push(Part::Captured(graph));
            }
            None => self.parts.extend(steps.map(Part::OnCpu)),
        }
        Ok(())
    }

    /// Calls `run` if the plan has the use of all its buffers: `buffers` lends each, or it is one
    /// of the `temporaries`, to which nothing else has a handle.
    fn with_loans(
        &mut self,
        buffers: &mut impl Buffers,
        run: impl FnOnce(&Device, &[Part], &Used) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.lent.fill(None);
        let mut loans =
            Loans { places: &self.used.places, lent: &mut self.lent, lifetime: PhantomData };
        buffers.lend(&mut loans);
        for (((buffer, access), &lent), temporary) in
            self.used.touches.iter_mut().zip(&*loans.lent).zip(&mut self.temporaries)
        {
            *temporary = *temporary && lent.is_none() && Arc::get_mut(buffer).is_some();
            if !(*temporary || lent == Some(Access::Write) || lent == Some(*access)) {
                return Err(Error::GraphBuffer {
                    bytes: buffer.bytes(),
                    verb: if *access == Access::Write { "writes" } else { "reads" },
                });
            }
        }
        run(&self.device, &self.parts, &self.used)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        for part in &self.parts {
            if let (&Part::Captured(graph), Some(gpu)) = (part, self.device.gpu()) {
                // SAFETY: this owns the handle.
                let _ = unsafe { gpu.destroy_graph(graph) };
            }
        }
    }
}

impl<B> fmt::Debug for Graph<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a graph over {} buffers on {}", self.plan.used.touches.len(), self.plan.device)
    }
}
