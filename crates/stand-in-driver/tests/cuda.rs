//! The runtime's raw CUDA calls and its environment variables. A process loads one driver once, so
//! each test runs itself again as a child.

#![cfg(target_os = "linux")]

#[path = "../../../tests/runtime/events.rs"]
mod events;

use std::alloc::{GlobalAlloc, Layout, System};
use std::any::TypeId;
use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use cudarc::driver::CudaContext;
use tile_runtime::raw::{self, Function, Geometry};
use tile_runtime::{
    Argument, Call, Device, Error, Graph, KernelCache, LaunchOptions, Pinned, Queue, Target,
    Tensor, View, ViewMut,
};

use crate::events::events_of;

/// Runs `body` in a child with these variables, and with what `driver` makes of the stand-in's
/// bytes as `libcuda.so`. The child starts in an empty folder.
fn in_child(
    test: &str,
    variables: &[(&str, &str)],
    driver: fn(Vec<u8>) -> Option<Vec<u8>>,
    body: fn() -> Result<(), Error>,
) {
    if env::var_os("STAND_IN_CHILD").is_some() {
        return body().unwrap();
    }
    let (program, folder) = (env::current_exe().unwrap(), tempfile::tempdir().unwrap());
    let library = fs::read(program.with_file_name("libstand_in_driver.so")).unwrap();
    if let Some(library) = driver(library) {
        fs::write(folder.path().join("libcuda.so"), library).unwrap();
    }
    let output = (Command::new(program).args(["--exact", test]).current_dir(&folder).env_clear())
        .envs([("STAND_IN_CHILD", Path::new("1")), ("LD_LIBRARY_PATH", folder.path())])
        // Without CUDA, the best device would otherwise be any Vulkan GPU that the machine has.
        .env("VK_ICD_FILENAMES", folder.path().join("none.json"))
        .env("XDG_CACHE_HOME", folder.path().join("cache"))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && out.contains("1 passed"), "{out}{err}");
}

macro_rules! child_tests {
    ($(fn $test:ident($driver:expr $(, $name:ident = $value:literal)*) $body:block)*) => {$(
        #[test]
        fn $test() {
            in_child(stringify!($test), &[$((stringify!($name), $value)),*], $driver, || {
                $body;
                Ok(())
            });
        }
    )*};
}

macro_rules! assert_error {
    ($result:expr, $pattern:pat, $words:expr) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, $pattern) && error.to_string().contains($words), "{error}");
    }};
}

fn without_events(mut library: Vec<u8>) -> Option<Vec<u8>> {
    let name = b"\0cuEventRecord\0";
    let at = library.windows(name.len()).position(|window| window == name)?;
    library[at + 1] = b'x';
    Some(library)
}

/// One of the stand-in's own counters.
fn counter(name: &str) -> u64 {
    // SAFETY: the stand-in is loaded, and its counters have this type.
    unsafe {
        cudarc::driver::sys::culib().get::<extern "C" fn() -> u64>(name.as_bytes()).unwrap()()
    }
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// `y = x + 1` on one element, through dynamic shared memory.
const INCREMENT: &str = ".version 7.0 .target sm_80 .address_size 64
    .extern .shared .align 4 .b8 scratch[];
    .entry increment(.param .u64 x, .param .u64 y) {
        .reg .b64 %at; .reg .b32 %value;
        ld.param.u64 %at, [x]; ld.global.u32 %value, [%at];
        st.shared.u32 [scratch + 65532], %value; ld.shared.u32 %value, [scratch + 65532];
        add.u32 %value, %value, 1;
        ld.param.u64 %at, [y]; st.global.u32 [%at], %value;
    }";

const GEOMETRY: Geometry = Geometry { grid: [1; 3], block: [1; 3], shared_bytes: 1 << 16 };

fn load(device: &Device) -> Result<Function, Error> {
    Function::load(device, INCREMENT, "increment", GEOMETRY.shared_bytes)
}

fn increment(function: &Function, x: &Tensor<u32, 0>, y: &mut Tensor<u32, 0>) -> Result<(), Error> {
    let [x, y] = [x, y].map(|tensor| raw::address(tensor).to_le_bytes());
    // SAFETY: it reads the one element of `x`, and writes that of `y`.
    unsafe { function.launch(GEOMETRY, &[&x, &y]) }
}

fn number(device: &Device, value: u32) -> Result<Tensor<u32, 0>, Error> {
    Tensor::from_slice(device, &[value], [])
}

/// `z = x + y`, by a compiled kernel with a name that is no file's.
fn add(
    x: &Tensor<f32, 1>,
    y: &Tensor<f32, 1>,
    z: &mut Tensor<f32, 1>,
    blocks: usize,
) -> Result<(), Error> {
    const TEXT: &str = r#"kernel "../add"
        param x: tensor<f32, 1>
        param y: tensor<f32, 1>
        param z: mut tensor<f32, 1>
        {
          %block = block_id 0
          %at = mul %block, 4
          %x: f32[4] = load x[%at]
          %y: f32[4] = load y[%at]
          %z = add %x, %y
          store z[%at], %z
        }"#;
    static CACHE: KernelCache = KernelCache::new();
    let arguments = &[Argument::tensor(x), Argument::tensor(y), Argument::tensor_mut(z)];
    let trace = || Ok(tile_ir::text::parse(TEXT).unwrap());
    let call =
        Call { cache: &CACHE, instance: TypeId::of::<()>(), constants: (), arguments, trace };
    // SAFETY: each window is a whole tensor, and the types are fixed.
    unsafe { call.launch(&LaunchOptions::new([blocks])) }
}

fn ones(device: &Device, length: usize) -> Result<Tensor<f32, 1>, Error> {
    Tensor::from_slice(device, &vec![1.0; length], [length])
}

child_tests! {
    fn devices_are_found_and_described(Some, STAND_IN_ARCH = "sm_90a,sm_86") {
        let best = Device::best()?;
        assert_eq!((best.name(), best.target()), ("cuda:0 (Stand-in sm_90a)", Some(Target::Sm90a)));
        assert_eq!(best, Device::from_name("cuda")?);
        assert_eq!(Device::from_name("cuda:1")?.target(), Some(Target::Sm86));
        assert_error!(Device::cuda(2), Error::DeviceUnavailable { .. }, "devices is 2");
    }

    fn memory_is_filled_copied_and_freed(Some) {
        let device = Device::cuda(0)?;
        let before = counter("stand_in_resources");
        {
            let x = Tensor::from_slice(&device, &[1_u8, 2, 3, 4], [2, 2])?;
            let mut y = Tensor::<u8, 2>::zeros(&device, [3, 2])?;
            device.time(|| raw::copy(&x, &mut y.slice_mut([1..3, 0..2])?))?;
            assert_eq!(y.permute([1, 0])?.to_vec()?, [0, 1, 3, 0, 2, 4]);
            assert!(Tensor::<u8, 1>::zeros(&device, [0])?.to_vec()?.is_empty());
            assert!(Tensor::<u8, 1>::from_slice(&device, &[], [0])?.is_empty());
            load(&device)?;
            assert!(Function::load(&device, INCREMENT, "other", 0).is_err());
        }
        assert_eq!(counter("stand_in_resources"), before);
    }

    fn queued_work_outlives_what_is_dropped_or_forgotten(Some) {
        let device = Device::cuda(0)?;
        let mut y = number(&device, 0)?;
        let ends: [fn(Function, Tensor<u32, 0>); 3] = [
            |function, x| drop((x, function)),
            |function, x| drop((function, x)),
            |function, x| std::mem::forget((function, x)),
        ];
        for (value, end) in (1..).zip(ends) {
            let (function, x) = (load(&device)?, number(&device, value)?);
            increment(&function, &x, &mut y)?;
            end(function, x);
            number(&device, 9)?;
            assert_eq!(y.to_vec()?, [value + 1]);
        }
    }

    fn contexts_are_right_on_any_thread_and_with_two_gpus(Some) {
        let mut work = Vec::new();
        for device in [Device::cuda(0)?, Device::cuda(1)?] {
            work.push((load(&device)?, number(&device, 1)?, number(&device, 0)?));
        }
        let elsewhere = thread::spawn(move || {
            for (function, x, y) in &mut work {
                increment(function, x, y)?;
            }
            work.iter().map(|(_, _, y)| y.to_vec()).collect::<Result<Vec<_>, _>>()
        });
        assert_eq!(elsewhere.join().unwrap()?, [[2], [2]]);
    }

    fn a_warm_launch_is_one_call_and_no_allocation(Some) {
        let device = Device::cuda(0)?;
        let (x, mut z) = (ones(&device, 7)?, ones(&device, 7)?);
        add(&x, &x, &mut z, 2)?;
        let (calls, allocations) = (counter("stand_in_calls"), ALLOCATIONS.get());
        add(&x, &x.view(), &mut z, 2)?;
        assert_eq!(ALLOCATIONS.get(), allocations);
        assert_eq!(counter("stand_in_calls"), calls + 1);
        assert_eq!(z.to_vec()?, [2.0; 7]);
    }

    fn many_launches_allocate_nothing(Some, STAND_IN_FAILURE = "lost-launches") {
        let device = Device::cuda(0)?;
        let (x, mut z) = (ones(&device, 4)?, ones(&device, 4)?);
        add(&x, &x, &mut z, 1)?;
        let before = ALLOCATIONS.get();
        (0..if cfg!(debug_assertions) { 50_000 } else { 1_000_000 }).try_for_each(|_| add(&x, &x, &mut z, 1))?;
        assert_eq!(ALLOCATIONS.get(), before);
    }

    fn an_input_that_queues_share_costs_no_call_once_warm(Some) {
        let device = Device::cuda(0)?;
        let (x, queues) = (ones(&device, 4)?, [Queue::new(&device)?, Queue::new(&device)?]);
        let mut outputs = [ones(&device, 4)?, ones(&device, 4)?];
        let mut round = || {
            let calls = counter("stand_in_calls");
            for (queue, z) in queues.iter().zip(&mut outputs) {
                queue.scope(|| add(&x, &x, z, 1)).unwrap();
            }
            counter("stand_in_calls") - calls
        };
        let [first, _, third] = [round(), round(), round()];
        assert!(first > 2 && third == 2, "{first} and {third} calls");
    }

    fn queues_graphs_and_pinned_memory_give_back_what_they_take(Some) {
        let device = Device::cuda(0)?;
        let round = || {
            let (queue, mut host) = (Queue::new(&device)?, Pinned::<f32>::zeros(&device, 4)?);
            let buffers = (ones(&device, 4)?, ones(&device, 4)?);
            let mut graph = Graph::record(&device, buffers, |(x, z)| add(x, x, z, 1))?;
            queue.scope(|| graph.replay())?;
            host.download(&graph.buffers().1)?;
            pollster::block_on(Queue::default_of(&device).event()?.into_future())?;
            assert_eq!(host.as_slice()?, [2.0; 4]);
            Ok::<_, Error>(())
        };
        round()?;
        let before = counter("stand_in_resources");
        (0..200).try_for_each(|_| round())?;
        // The thread that watches events may still hold the last one.
        assert!(counter("stand_in_resources") <= before + 1);
    }

    fn a_replay_costs_the_same_calls_at_any_length(Some) {
        let device = Device::cuda(0)?;
        let mut graph = Graph::record(&device, (ones(&device, 4)?, ones(&device, 4)?), |(x, y)| {
            (0..5).try_for_each(|_| add(x, x, y, 1).and_then(|()| add(y, y, x, 1)))
        })?;
        let (calls, allocations) = (counter("stand_in_calls"), ALLOCATIONS.get());
        graph.replay()?;
        assert_eq!((ALLOCATIONS.get(), counter("stand_in_calls")), (allocations, calls + 2));
        assert_eq!(graph.buffers().0.to_vec()?, [1024.0; 4]);
    }

    fn only_a_graph_on_hopper_launches_dependents(Some, STAND_IN_ARCH = "sm_80,sm_90a") {
        for (ordinal, dependents) in [(0, 0), (1, 2)] {
            let device = Device::cuda(ordinal)?;
            let (x, mut y) = (ones(&device, 4)?, ones(&device, 4)?);
            add(&x, &x, &mut y, 1)?;
            let twice = |(x, y): &mut (_, _)| add(x, x, y, 1).and_then(|()| add(y, y, x, 1));
            let mut graph = Graph::record(&device, (x, y), twice)?;
            graph.replay()?;
            assert_eq!(graph.buffers().0.to_vec()?, [4.0; 4]);
            assert_eq!(counter("stand_in_dependent_launches"), dependents);
        }
    }

    fn a_copy_between_gpus_waits_for_both(Some) {
        let (near, far) = (Device::cuda(0)?, Device::cuda(1)?);
        let (x, mut y) = (ones(&near, 4)?, ones(&near, 4)?);
        for _ in 0..20 {
            add(&x, &x, &mut y, 1)?;
            let moved = y.to_device(&far)?;
            y.copy_from(&x)?;
            near.synchronize()?;
            assert_eq!(moved.to_vec()?, [2.0; 4]);
        }
    }

    fn dropped_memory_is_found_again_when_there_is_no_other(Some, STAND_IN_FAILURE = "out-of-memory") {
        let device = Device::cuda(0)?;
        for queue in [Queue::new(&device)?, Queue::new(&device)?, Queue::default_of(&device)] {
            queue.scope(|| Tensor::<u8, 1>::zeros(&device, [900_000]))?;
        }
    }

    fn a_gpu_with_no_pool_frees_after_its_work(Some, STAND_IN_FAILURE = "no-pools") {
        let device = Device::cuda(0)?;
        let (x, mut z) = (ones(&device, 4)?, ones(&device, 4)?);
        Queue::new(&device)?.scope(|| add(&x, &x, &mut z, 1))?;
        drop(x);
        device.trim()?;
        assert_eq!(z.to_vec()?, [2.0; 4]);
    }

    fn a_fault_reaches_tasks_and_no_drop_panics(Some, STAND_IN_FAILURE = "launch-fault") {
        let device = Device::cuda(0)?;
        let (queue, mut host) = (Queue::new(&device)?, Pinned::<f32>::zeros(&device, 4)?);
        let buffers = (ones(&device, 4)?, ones(&device, 4)?);
        let mut graph = Graph::record(&device, buffers, |(x, z)| add(x, x, z, 1))?;
        queue.scope(|| graph.replay().and_then(|()| host.download(&graph.buffers().1)))?;
        assert_error!(pollster::block_on(queue.event()?.into_future()), Error::Fault { .. }, "cuda:0");
        assert_error!(host.as_slice(), Error::Fault { .. }, "cuda:0");
        assert!(graph.buffers().1.to_string().starts_with("<a kernel faulted"));
    }

    fn cudarc_and_kernels_take_turns_on_the_same_memory(Some) {
        let (device, context) = (Device::cuda(0)?, CudaContext::new(0).unwrap());
        let (input, mut output) = ([1.0_f32, 2.0, 3.0, 4.0], [0.0_f32; 4]);
        let streams = [context.new_stream().unwrap(), context.default_stream()];
        for (stream, shared) in streams.iter().flat_map(|stream| [true, false].map(|it| (stream, it))) {
            let queue = if shared { Queue::from_cudarc(stream)? } else { Queue::new(&device)? };
            queue.scope(|| {
                let (x, mut y) = (stream.clone_htod(&input).unwrap(), stream.alloc_zeros(4).unwrap());
                View::with_cuda_slice(&x, [4], |x| {
                    ViewMut::with_cuda_slice(&mut y, [4], |mut y| {
                        let mut sum = Tensor::zeros(&device, [4])?;
                        add(&x, &x, &mut sum, 1).and_then(|()| y.copy_from(&sum))
                    })
                })?;
                drop(x);
                let (y, mut z) = (Tensor::from_cuda_slice(y, [4])?, Tensor::zeros(&device, [4])?);
                add(&y, &y, &mut z, 1)?;
                z.with_cuda_view_mut(stream, |mut z| stream.memset_zeros(&mut z.slice_mut(..1)))?.unwrap();
                z.with_cuda_view(stream, |z| stream.memcpy_dtoh(&z, &mut output))?.unwrap();
                Ok::<_, Error>(())
            })?;
            stream.synchronize().unwrap();
            assert_eq!(std::mem::take(&mut output), [0.0, 8.0, 12.0, 16.0]);
        }
        assert_error!(Queue::from_cudarc(&context.per_thread_stream()), Error::Convert { .. }, "per-thread");
        let short = Tensor::from_cuda_slice(streams[0].alloc_zeros::<u8>(3).unwrap(), [4]);
        assert_error!(short, Error::DataLength { .. }, "has 3");
        let elsewhere = ones(&Device::cuda(1)?, 1)?.with_cuda_view(&streams[0], |_| ());
        assert_error!(elsewhere, Error::Convert { .. }, "the tensor is on cuda:1");
    }

    fn a_launch_on_a_gpu_fills_the_users_cache(Some) {
        let x = ones(&Device::cuda(0)?, 4)?;
        add(&x, &x, &mut ones(x.device(), 4)?, 1)?;
        assert_eq!(fs::read_dir("cache/tile-kernel-1").unwrap().count(), 1);
        assert_eq!(x.device().driver_version(), Some((13, 0)));
    }

    fn a_grid_past_the_hardware_limit_goes_in_turns(Some) {
        let device = Device::cuda(0)?;
        let (x, mut z) = (ones(&device, 4)?, ones(&device, 4)?);
        add(&x, &x, &mut z, 1 << 31)?;
        let calls = counter("stand_in_calls");
        add(&x, &x, &mut z, 1 << 32)?;
        assert_eq!(counter("stand_in_calls"), calls + 3);
    }

    fn no_driver_means_the_cpu(|_| None, CUDA_VISIBLE_DEVICES = "") {
        assert_error!(Device::cuda(0), Error::DeviceUnavailable { .. }, "`cuda:0`");
        assert!(events_of(|| Device::best().map(|best| assert_eq!(best, Device::cpu()))).is_empty());
    }

    fn a_device_that_was_asked_for_has_no_fallback(Some, STAND_IN_FAILURE = "no-device", TILE_DEVICE = "cuda") {
        assert_error!(Device::best(), Error::DeviceUnavailable { .. }, "CUDA_ERROR_NO_DEVICE");
    }

    fn an_old_driver_is_named(Some, STAND_IN_FAILURE = "old-version") {
        assert_error!(Device::cuda(0), Error::DriverTooOld { .. }, "CUDA 11.8, but 12.0");
        let events = events_of(|| Device::best().map(|best| assert_eq!(best, Device::cpu())));
        assert!(events[0]["error"].contains("CUDA 11.8"));
    }

    fn an_old_gpu_is_named(Some, STAND_IN_FAILURE = "old-gpu") {
        assert_error!(Device::cuda(0), Error::DeviceUnavailable { .. }, "is sm_70");
    }

    fn a_missing_function_is_named(without_events) {
        assert_error!(Device::cuda(0), Error::DeviceUnavailable { .. }, "lacks `cuEventRecord`");
    }

    fn a_refused_module_comes_with_its_log(Some, STAND_IN_FAILURE = "refused-module") {
        let device = Device::cuda(0)?;
        let (x, mut z) = (ones(&device, 4)?, ones(&device, 4)?);
        assert_error!(add(&x, &x, &mut z, 1), Error::ModuleRefused { .. }, "refused as asked");
        assert_error!(Function::load(&device, "\0", "k", 0), Error::ModuleRefused { .. }, "nul");
        assert_eq!(z.to_vec()?, [1.0; 4]);
    }

    fn a_failed_allocation_loses_nothing(Some, STAND_IN_FAILURE = "out-of-memory") {
        let device = Device::cuda(0)?;
        let x = ones(&device, 3)?;
        assert_error!(ones(&device, 1 << 18), Error::OutOfMemory { bytes: 0x10_0000, .. }, "cuda:0");
        assert_eq!(x.to_vec()?, [1.0; 3]);
    }

    fn a_refused_launch_is_not_a_fault(Some) {
        let device = Device::cuda(0)?;
        let function = Function::load(&device, INCREMENT, "increment", 0)?;
        let (x, mut y) = (number(&device, 1)?, number(&device, 7)?);
        assert_error!(increment(&function, &x, &mut y), Error::Driver { .. }, "cuLaunchKernel");
        assert_eq!(y.to_vec()?, [7]);
    }

    fn a_fault_is_reported_by_every_later_call(Some, STAND_IN_FAILURE = "launch-fault") {
        let device = Device::cuda(0)?;
        let (function, x, mut y) = (load(&device)?, number(&device, 1)?, number(&device, 0)?);
        increment(&function, &x, &mut y)?;
        drop(x);
        assert_error!(y.to_vec(), Error::Fault { .. }, "CUDA_ERROR_ILLEGAL_ADDRESS");
        assert_error!(device.synchronize(), Error::Fault { .. }, "cuda:0");
        assert_error!(load(&device), Error::Fault { .. }, "cuda:0");
    }

    fn an_unknown_error_code_is_passed_on(Some, STAND_IN_FAILURE = "new-error") {
        assert_error!(ones(&Device::cuda(0)?, 1), Error::Driver { .. }, "CUDA error 4242");
    }

    fn the_environment_chooses_the_simulator(Some, TILE_DEVICE = "sim:sm_80", TILE_SIM_SEED = "5") {
        assert_eq!(Device::best()?.name(), "sim:sm_80 (simulated on the CPU)");
    }

    fn a_bad_seed_is_an_error(Some, TILE_DEVICE = "sim:sm_80", TILE_SIM_SEED = "five") {
        assert_error!(Device::best(), Error::Environment { .. }, "TILE_SIM_SEED is \"five\"");
    }

    fn each_variant_is_dumped_under_its_own_name(Some, TILE_DUMP = "new/dumps") {
        for (device, length) in [("cuda", 4), ("cuda", 8), ("cuda", 3), ("cpu", 4)] {
            let x = ones(&device.parse()?, length)?;
            add(&x, &x, &mut ones(x.device(), length)?, 2)?;
        }
        let mut kinds = Vec::new();
        for file in fs::read_dir("new/dumps").unwrap().map(|file| file.unwrap().path()) {
            let parts: Vec<_> = file.file_name().unwrap().to_str().unwrap().split('.').collect();
            kinds.push(format!("{} {} {}", parts[0], parts[1], parts[3]));
            let text = fs::read_to_string(&file).unwrap();
            assert!(text.contains(".entry") || tile_ir::text::parse(&text).is_ok(), "{text}");
        }
        kinds.sort();
        let expected = ["cpu tir", "sm_80 ptx", "sm_80 ptx", "sm_80 tir", "sm_80 tir"];
        assert_eq!(kinds, expected.map(|kind| format!("___add {kind}")));
    }

    fn a_dump_that_cannot_be_written_is_an_error(Some, TILE_DUMP = "libcuda.so/dumps") {
        let (x, mut z) = (ones(&Device::cpu(), 4)?, ones(&Device::cpu(), 4)?);
        assert_error!(add(&x, &x, &mut z, 1), Error::Dump { .. }, "libcuda.so/dumps");
        assert_eq!(z.to_vec()?, [1.0; 4]);
    }
}
