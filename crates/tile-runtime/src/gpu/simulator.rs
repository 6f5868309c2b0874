//! The [`Driver`] of a simulated GPU. Each call has finished when it returns, so a kernel's fault
//! is reported by its own launch, and the device stays usable.

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tile_sim::{Counters, Function, Module};

use super::Gpu;
use super::driver::{Driver, Failure, FailureKind, Geometry, Handle};
use crate::{Error, Target};

struct Simulator(Mutex<State>);

struct State {
    gpu: tile_sim::Gpu,
    counters: Option<Counters>,
    handles: Handle,
    modules: FxHashMap<Handle, Module>,
    /// Each with its module.
    functions: FxHashMap<Handle, (Handle, Function)>,
    events: FxHashMap<Handle, Instant>,
}

impl Gpu {
    pub fn simulated(name: String, target: Target, seed: u64) -> Result<Gpu, Error> {
        let arch = target.name().parse().map_err(|error: tile_sim::Error| {
            Error::DeviceUnavailable { device: name.clone(), reason: error.to_string() }
        })?;
        let state = State {
            gpu: tile_sim::Gpu::new(arch).with_seed(seed),
            counters: None,
            handles: 0,
            modules: FxHashMap::default(),
            functions: FxHashMap::default(),
            events: FxHashMap::default(),
        };
        Ok(Gpu::new(format!("{name} (simulated on the CPU)"), target, Simulator(Mutex::new(state))))
    }

    pub fn counters(&self) -> Option<Counters> {
        (&*self.driver as &dyn Any).downcast_ref::<Simulator>()?.state().counters.clone()
    }
}

impl Simulator {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        self.handles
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
    fn synchronize(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn allocate(&self, bytes: usize) -> Result<u64, Failure> {
        self.state().gpu.alloc(bytes).map_err(failure("allocation"))
    }

    unsafe fn free(&self, address: u64) -> Result<(), Failure> {
        self.state().gpu.free(address).map_err(failure("freeing"))
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<(), Failure> {
        self.state().gpu.memset(address, 0, bytes).map_err(failure("zeroing"))
    }

    unsafe fn upload(&self, to: u64, from: &[u8]) -> Result<(), Failure> {
        self.state().gpu.copy_in(to, from).map_err(failure("a copy from the host"))
    }

    unsafe fn download(&self, to: &mut [MaybeUninit<u8>], from: u64) -> Result<(), Failure> {
        to.fill(MaybeUninit::new(0));
        // SAFETY: it has just been filled.
        let to = unsafe { to.assume_init_mut() };
        self.state().gpu.copy_out(to, from).map_err(failure("a copy to the host"))
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<(), Failure> {
        let (gpu, mut staging) = (&mut self.state().gpu, vec![0; bytes]);
        let copied = gpu.copy_out(&mut staging, from).and_then(|()| gpu.copy_in(to, &staging));
        copied.map_err(failure("a copy"))
    }

    fn load_module(&self, ptx: &str) -> Result<Handle, Failure> {
        let mut state = self.state();
        let module = state.gpu.load_module(ptx).map_err(failure("loading a module"))?;
        let handle = state.new_handle();
        state.modules.insert(handle, module);
        Ok(handle)
    }

    unsafe fn unload_module(&self, module: Handle) -> Result<(), Failure> {
        let mut state = self.state();
        state.modules.remove(&module);
        state.functions.retain(|_, (owner, _)| *owner != module);
        Ok(())
    }

    unsafe fn function(&self, module: Handle, entry: &str) -> Result<Handle, Failure> {
        let mut state = self.state();
        let function =
            state.modules[&module].function(entry).map_err(failure("finding an entry"))?;
        let handle = state.new_handle();
        state.functions.insert(handle, (module, function));
        Ok(handle)
    }

    unsafe fn allow_shared(&self, function: Handle, bytes: u32) -> Result<(), Failure> {
        let allowed = self.state().functions[&function].1.set_max_dynamic_shared_bytes(bytes);
        allowed.map_err(failure("the shared-memory opt-in"))
    }

    unsafe fn launch(
        &self,
        function: Handle,
        Geometry { grid, block, shared_bytes }: Geometry,
        params: &[&[u8]],
    ) -> Result<(), Failure> {
        let State { gpu, functions, counters, .. } = &mut *self.state();
        let function = &functions[&function].1;
        *counters = None;
        let launched = pack(function, params)
            .and_then(|packed| gpu.launch(function, grid, block, shared_bytes, &packed));
        *counters = Some(launched.map_err(failure("a launch"))?);
        Ok(())
    }

    fn create_event(&self) -> Result<Handle, Failure> {
        Ok(self.state().new_handle())
    }

    unsafe fn destroy_event(&self, event: Handle) -> Result<(), Failure> {
        self.state().events.remove(&event);
        Ok(())
    }

    unsafe fn record(&self, event: Handle) -> Result<(), Failure> {
        self.state().events.insert(event, Instant::now());
        Ok(())
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, Failure> {
        let events = &self.state().events;
        Ok(events[&end] - events[&start])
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
