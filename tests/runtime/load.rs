//! Many threads, and many launches.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tile_kernel::prelude::*;

use crate::{Outcome, axpy, chosen_device, on_each_device, vector};

thread_local! {
    /// This thread's allocations, and the bytes that it has allocated and not freed.
    static HEAP: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.with(|heap| heap.update(|(count, live)| (count + 1, live + layout.size() as isize)));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.with(|heap| heap.update(|(count, live)| (count, live - layout.size() as isize)));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn sixteen_threads_launch_on_a_shared_input() -> Outcome {
    on_each_device(|device| {
        let (one, mut x) = (vector(device, &[1; 3])?, vector(device, &[1, 2, 3])?);
        axpy(1, &one, &mut x)?;
        let work = |thread: i32| {
            let queue =
                if thread % 2 == 0 { Queue::new(device)? } else { Queue::default_of(device) };
            let mut y = vector(device, &[thread; 3])?;
            queue.scope(|| (0..4).try_for_each(|_| axpy(1, &x, &mut y)))?;
            Ok(y)
        };
        let outputs: Vec<Result<_, tile_kernel::Error>> = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..16).map(|thread| scope.spawn(move || work(thread))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        axpy(0, &one, &mut x)?;
        for (thread, y) in (0..).zip(outputs) {
            assert_eq!(y?.to_vec()?, [thread + 8, thread + 12, thread + 16]);
        }
        Ok(())
    })
}

#[test]
fn warm_launches_allocate_nothing() -> Outcome {
    // The simulator allocates as it works, and the stand-in for the driver is as slow.
    let is_real = |device: &Device| !device.is_simulated() && !device.name().contains("Stand-in");
    let device = chosen_device().filter(is_real).unwrap_or(Device::cpu());
    let launches = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };
    let (x, mut y) = (vector(&device, &[1])?, vector(&device, &[-1])?);
    axpy(1, &x, &mut y)?;
    let before = HEAP.get();
    (0..launches).try_for_each(|_| axpy(1, &x, &mut y))?;
    assert_eq!(HEAP.get(), before);
    assert_eq!(y.to_vec()?, [launches]);
    Ok(())
}

#[test]
fn tensors_that_cross_queues_leave_memory_flat() -> Outcome {
    let device = Device::simulated(Target::Sm80, 0)?;
    let mut y = vector(&device, &[0])?;
    let mut live_after = |rounds| {
        for _ in 0..rounds {
            let (x, queue) = (Tensor::zeros(&device, [1])?, Queue::new(&device)?);
            queue.scope(|| axpy(1, &x, &mut y))?;
        }
        device.synchronize().map(|()| HEAP.get().1)
    };
    let (early, late) = (live_after(1000)?, live_after(3000)?);
    assert!(late - early < 3000 * 8, "{early} bytes grew to {late}");
    Ok(())
}
