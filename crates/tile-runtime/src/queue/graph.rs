//! Work that is recorded once and replayed.
//!
//! Recording runs the user's closure with nothing queued, and collects its steps. Only then are
//! they captured, on a stream of their own, so no code of the user's runs under the driver's rules
//! for capture. The CPU just runs the steps again.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::submit::{Recording, recording_of};
use super::{Access, Buffers, Destination, Loans, Step, refuse_in_recording};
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
    program: Program,
    /// Each buffer once, with the most that any step does to it.
    touches: Vec<(Arc<Buffer>, Access)>,
    places: FxHashMap<usize, usize>,
    lent: Vec<Option<Access>>,
    /// Whether each buffer is the runtime's own, and has had no owner but the plan.
    temporaries: Vec<bool>,
}

enum Program {
    Steps(Vec<Step>),
    Captured(Handle),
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

    /// Queues the recorded work on this thread's queue.
    pub fn replay(&mut self) -> Result<(), Error> {
        refuse_in_recording("replay a graph")?;
        self.plan.with_loans(&mut self.buffers, |device, program, touches| {
            match (program, device.gpu()) {
                (&Program::Captured(graph), Some(gpu)) => {
                    let touches = touches.iter().map(|(buffer, access)| (buffer, *access));
                    // SAFETY: the plan owns the graph, and has the use of all its buffers.
                    let launch = |stream| unsafe { gpu.launch_graph(stream, graph) };
                    Destination::current(gpu).submit(touches, launch)
                }
                (Program::Steps(steps), _) => steps.iter().try_for_each(|step| step(0)),
                (Program::Captured(_), None) => unreachable!("only a GPU captures"),
            }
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
        let (mut touches, mut places) = (Vec::<(Arc<Buffer>, Access)>::new(), FxHashMap::default());
        for (buffer, access) in recording.touches {
            let place = *places.entry(Arc::as_ptr(&buffer).addr()).or_insert_with(|| {
                touches.push((buffer, access));
                touches.len() - 1
            });
            if access == Access::Write {
                touches[place].1 = access;
            }
        }
        let queue_all = |stream| recording.steps.iter().try_for_each(|step| step(stream));
        let program = match device.gpu() {
            Some(gpu) => Program::Captured(gpu.capture(queue_all)?),
            None => Program::Steps(recording.steps),
        };
        let temporaries = touches.iter().map(|(buffer, _)| !buffer.is_foreign()).collect();
        let lent = vec![None; touches.len()];
        Ok(Plan { device: device.clone(), program, touches, places, lent, temporaries })
    }

    /// Calls `run` if the plan has the use of all its buffers: `buffers` lends each, or it is one
    /// of the `temporaries`, to which nothing else has a handle.
    fn with_loans(
        &mut self,
        buffers: &mut impl Buffers,
        run: impl FnOnce(&Device, &Program, &[(Arc<Buffer>, Access)]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.lent.fill(None);
        let mut loans = Loans { places: &self.places, lent: &mut self.lent, lifetime: PhantomData };
        buffers.lend(&mut loans);
        for (((buffer, access), &lent), temporary) in
            self.touches.iter_mut().zip(&*loans.lent).zip(&mut self.temporaries)
        {
            *temporary = *temporary && lent.is_none() && Arc::get_mut(buffer).is_some();
            if !(*temporary || lent == Some(Access::Write) || lent == Some(*access)) {
                return Err(Error::GraphBuffer {
                    bytes: buffer.bytes(),
                    verb: if *access == Access::Write { "writes" } else { "reads" },
                });
            }
        }
        run(&self.device, &self.program, &self.touches)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        if let (&Program::Captured(graph), Some(gpu)) = (&self.program, self.device.gpu()) {
            // SAFETY: this owns the handle.
            let _ = unsafe { gpu.destroy_graph(graph) };
        }
    }
}

impl<B> fmt::Debug for Graph<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a graph over {} buffers on {}", self.plan.touches.len(), self.plan.device)
    }
}
