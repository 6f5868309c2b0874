//! The [`Driver`] of a simulated GPU. Work runs only when something waits for it, on the thread
//! that waits. A fault is reported once, by the next wait, and the device stays usable.

use std::slice;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tile_sim::{Counters, Function};

use tile_codegen::MapArguments;

use super::driver::{Direction, Driver, Entry, Failure, FailureKind, Geometry, Handle};
use super::maps::enumerations;
use super::timeline::{Point, Timeline};
use super::{EncodedMap, Gpu};
use crate::{Error, Target, lock};

/// So few that a persistent block of a small test has several logical blocks to run.
const MULTIPROCESSORS: u32 = 2;

struct Simulator(Mutex<State>);

struct State {
    machine: Machine,
    timeline: Timeline<Work>,
    /// The first failure of queued work that no wait has reported.
    failure: Option<Failure>,
    handles: Handle,
    streams: Vec<Handle>,
    functions: FxHashMap<Handle, Function>,
    events: FxHashMap<Handle, (Point, Instant)>,
    /// A graph has the handle of the stream that noted it.
    graphs: FxHashMap<Handle, Vec<Work>>,
}

struct Machine {
    gpu: tile_sim::Gpu,
    counters: Option<Counters>,
}

type Work = Arc<dyn Fn(&mut Machine) -> Result<(), Failure> + Send + Sync>;

impl Gpu {
    pub fn simulated(name: String, target: Target, seed: u64, lenient: bool) -> Result<Gpu, Error> {
        let unavailable = |reason| Error::DeviceUnavailable { device: name.clone(), reason };
        let arch = target.name().parse();
        let arch = arch.map_err(|error: tile_sim::Error| unavailable(error.to_string()))?;
        let state = State {
            machine: Machine {
                gpu: tile_sim::Gpu::new(arch).with_seed(seed).with_leniency(lenient),
                counters: None,
            },
            timeline: Timeline::new(seed),
            failure: None,
            handles: 0,
            streams: Vec::new(),
            functions: FxHashMap::default(),
            events: FxHashMap::default(),
            graphs: FxHashMap::default(),
        };
        Gpu::new(
            format!("{name} (simulated on the CPU)"),
            target,
            MULTIPROCESSORS,
            Simulator(Mutex::new(state)),
        )
        .map_err(|failure| unavailable(failure.cause))
    }

    /// Runs all queued work. A fault in it is left for the next wait to report.
    pub fn counters(&self) -> Option<Counters> {
        let mut state = self.driver_as::<Simulator>()?.state();
        state.run_all();
        state.machine.counters.clone()
    }
}

impl Simulator {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    fn queue(
        &self,
        stream: Handle,
        call: &'static str,
        work: impl Fn(&mut Machine) -> Result<(), tile_sim::Error> + Send + Sync + 'static,
    ) -> Result<(), Failure> {
        self.state().push(stream, Arc::new(move |machine| work(machine).map_err(failure(call))));
        Ok(())
    }
}

impl State {
    fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
    }

    fn push(&mut self, stream: Handle, work: Work) {
        if let Some(graph) = self.graphs.get_mut(&stream) {
            return graph.push(work);
        }
        self.timeline.push(stream, work);
        self.run_to(self.timeline.overdue(stream));
    }

    fn run_to(&mut self, goal: Point) {
        while let Some(work) = self.timeline.next_before(goal) {
            let failed = work(&mut self.machine).err();
            self.failure = self.failure.take().or(failed);
        }
    }

    fn run_all(&mut self) {
        for stream in self.streams.clone() {
            self.run_to(self.timeline.end(stream));
        }
    }

    fn wait_for(&mut self, goal: Point) -> Result<(), Failure> {
        self.run_to(goal);
        self.failure.take().map_or(Ok(()), Err)
    }
}

fn failure(call: &'static str) -> impl Fn(tile_sim::Error) -> Failure {
    move |error| {
        let kind = match error {
            tile_sim::Error::OutOfMemory { .. } => FailureKind::OutOfMemory,
            tile_sim::Error::Violation(_) => FailureKind::Fault,
            _ => FailureKind::Other,
        };
        Failure { call, kind, cause: error.to_string() }
    }
}

impl Driver for Simulator {
    fn create_stream(&self) -> Result<Handle, Failure> {
        let mut state = self.state();
        let stream = state.new_handle();
        state.streams.push(stream);
        Ok(stream)
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<(), Failure> {
        let mut state = self.state();
        let end = state.timeline.end(stream);
        state.wait_for(end)
    }

    unsafe fn allocate(&self, _: Handle, bytes: usize) -> Result<u64, Failure> {
        self.state().machine.gpu.alloc(bytes).map_err(failure("allocation"))
    }

    unsafe fn free(&self, stream: Handle, address: u64) -> Result<(), Failure> {
        self.queue(stream, "freeing", move |machine| machine.gpu.free(address))
    }

    fn trim(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn allocate_pinned(&self, _: usize) -> Result<Option<u64>, Failure> {
        Ok(None)
    }

    unsafe fn free_pinned(&self, _: u64) -> Result<(), Failure> {
        Ok(())
    }

    unsafe fn zero(&self, stream: Handle, address: u64, bytes: usize) -> Result<(), Failure> {
        self.queue(stream, "zeroing", move |machine| machine.gpu.memset(address, 0, bytes))
    }

    unsafe fn copy(
        &self,
        stream: Handle,
        direction: Direction,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Failure> {
        self.queue(stream, "a copy", move |Machine { gpu, .. }| {
            if let Direction::FromHost = direction {
                // SAFETY: the caller keeps the source until it has waited for the copy.
                return gpu.copy_in(to, unsafe { slice::from_raw_parts(from as _, bytes) });
            }
            if let Direction::OnDevice = direction {
                let mut staging = vec![0; bytes];
                return gpu.copy_out(&mut staging, from).and_then(|()| gpu.copy_in(to, &staging));
            }
            // SAFETY: likewise the destination, which is initialised before it is borrowed.
            let to = unsafe {
                (to as *mut u8).write_bytes(0, bytes);
                slice::from_raw_parts_mut(to as *mut u8, bytes)
            };
            gpu.copy_out(to, from)
        })
    }

    fn encode_map(&self, arguments: &MapArguments) -> Result<EncodedMap, Failure> {
        let (rank, (data_type, swizzle, promotion)) = (arguments.rank, enumerations(arguments));
        let map = tile_sim::TiledMap {
            data_type: data_type as u32,
            global_address: arguments.address,
            global_dim: &arguments.extents[..rank],
            global_strides: &arguments.strides[1..rank],
            box_dim: &arguments.lanes[..rank],
            element_strides: &vec![1; rank],
            interleave: 0,
            swizzle: swizzle as u32,
            l2_promotion: promotion as u32,
            oob_fill: 0,
        };
        self.state()
            .machine
            .gpu
            .encode_tiled(&map)
            .map(EncodedMap)
            .map_err(failure("encoding a tensor map"))
    }

    fn load(&self, code: &str, entry: &str, shared_bytes: u32) -> Result<Entry, Failure> {
        let mut state = self.state();
        let refused = |error| Failure { kind: FailureKind::Refused, ..failure("loading")(error) };
        let module = state.machine.gpu.load_module(code).map_err(refused)?;
        let function = module.function(entry).map_err(refused)?;
        if shared_bytes > super::cuda::SHARED_WITHOUT_OPT_IN {
            let allowed = function.set_max_dynamic_shared_bytes(shared_bytes);
            allowed.map_err(failure("the shared-memory opt-in"))?;
        }
        let handle = state.new_handle();
        state.functions.insert(handle, function);
        Ok(Entry { module: handle, function: handle, registers: None })
    }

    unsafe fn unload(&self, module: Handle) -> Result<(), Failure> {
        self.state().functions.remove(&module);
        Ok(())
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        Geometry { grid, block, shared_bytes }: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        let function = self.state().functions[&function].clone();
        let packed = pack(&function, params).map_err(failure("a launch"))?;
        self.queue(stream, "a launch", move |Machine { gpu, counters }| {
            *counters = None;
            *counters = Some(gpu.launch(&function, grid, block, shared_bytes, &packed)?);
            Ok(())
        })
    }

    /// A timed event has the host's time, so it is reached at once.
    unsafe fn record(&self, stream: Handle, timed: bool) -> Result<Handle, Failure> {
        let mut state = self.state();
        let (event, point) = (state.new_handle(), state.timeline.end(stream));
        if timed {
            state.run_to(point);
        }
        state.events.insert(event, (point, Instant::now()));
        Ok(event)
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure> {
        self.state().events.remove(&event);
        Ok(())
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), Failure> {
        let State { timeline, events, .. } = &mut *self.state();
        timeline.wait(stream, events[&event].0);
        Ok(())
    }

    /// Each question runs one piece of work, so that a loop of them ends.
    unsafe fn is_reached(&self, event: Handle) -> Result<bool, Failure> {
        let mut state = self.state();
        let point = state.events[&event].0;
        match state.timeline.next_before(point) {
            Some(work) => work(&mut state.machine).map(|()| false),
            None => state.wait_for(point).map(|()| true),
        }
    }

    unsafe fn block_until(&self, event: Handle) -> Result<(), Failure> {
        let mut state = self.state();
        let point = state.events[&event].0;
        state.wait_for(point)
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure> {
        let events = &self.state().events;
        Ok(events[&end].1 - events[&start].1)
    }

    fn begin_graph(&self) -> Result<Handle, Failure> {
        let mut state = self.state();
        let graph = state.new_handle();
        state.graphs.insert(graph, Vec::new());
        Ok(graph)
    }

    unsafe fn end_graph(&self, stream: Handle) -> Result<Handle, Failure> {
        Ok(stream)
    }

    unsafe fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<(), Failure> {
        let mut state = self.state();
        for work in state.graphs[&graph].clone() {
            state.push(stream, work);
        }
        Ok(())
    }

    unsafe fn destroy_graph(&self, graph: Handle) -> Result<(), Failure> {
        self.state().graphs.remove(&graph);
        Ok(())
    }
}

/// Lays out parameters as the driver would, checking the sizes that it takes on trust.
fn pack(function: &Function, params: &[&[u8]]) -> Result<Vec<u8>, tile_sim::Error> {
    let expected: Vec<_> = function.params().iter().map(|param| param.size).collect();
    let given: Vec<_> = params.iter().map(|bytes| bytes.len()).collect();
    if given != expected {
        let name = function.name();
        let reason = format!("`{name}` takes parameters of {expected:?} bytes, not {given:?}");
        return Err(tile_sim::Error::InvalidLaunch { reason });
    }
    let mut packed = vec![0; function.param_bytes()];
    for (param, bytes) in function.params().iter().zip(params) {
        packed[param.offset..][..param.size].copy_from_slice(bytes);
    }
    Ok(packed)
}
