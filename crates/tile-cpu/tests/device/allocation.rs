//! What a launch allocates, seen through an allocator that counts and can refuse.

use std::alloc::{GlobalAlloc, Layout as Request, System};
use std::cell::Cell;

use tile_cpu::Program;
use tile_ir::{BinaryOp, Dtype};

use crate::harness::{Case, Layout, Tensor};

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
    static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Watcher;

// SAFETY: it either fails, as an allocator may, or leaves the work to the system's.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, request: Request) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        if request.size() > LIMIT.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(request) }
    }

    unsafe fn dealloc(&self, address: *mut u8, request: Request) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, request) }
    }
}

#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

fn squaring(tile: usize) -> (Program, Tensor) {
    let mut case = Case::new();
    let tensor = case.tensor(Dtype::F32, &[1000], Layout::Dense);
    let origins = case.block_origins(&[tile]);
    let old = case.load(tensor, &origins, &[tile]);
    let new = case.builder.binary(BinaryOp::Mul, old, old);
    case.store(tensor, &origins, new);
    let (kernel, mut tensors) = case.finish();
    (Program::new(&kernel).unwrap(), tensors.remove(0))
}

#[test]
fn a_small_warm_launch_allocates_nothing() {
    let (program, mut tensor) = squaring(64);
    let [_, warm] = [(); 2].map(|()| {
        let before = COUNT.get();
        // SAFETY: the tensor was made for the parameter.
        unsafe { program.run([16, 1, 1], &[tensor.argument()]) }.unwrap();
        COUNT.get() - before
    });
    assert_eq!(warm, 0);
}

#[test]
fn a_launch_without_memory_fails_and_changes_nothing() {
    let (program, mut tensor) = squaring(1 << 23);
    let before = tensor.elements();
    LIMIT.set(1 << 20);
    // SAFETY: the tensor was made for the parameter.
    let outcome = unsafe { program.run([4, 1, 1], &[tensor.argument()]) };
    LIMIT.set(usize::MAX);
    assert!(outcome.unwrap_err().bytes >= program.scratch_bytes());
    assert_eq!(tensor.elements(), before);
}
