//! Machine code in memory, and the calls between it and Rust.

use memmap2::{Mmap, MmapMut};
use tile_ir::math::MathFn;

use super::isa::{Assembly, Isa};
use crate::kernels::LINE;
use crate::machine::Machine;
use crate::plan::Step;

/// Gives the items a calling convention that is the same on every system.
macro_rules! convention {
    ($abi:literal) => {
        /// Takes the plan's registers, the code's own memory and its constants.
        pub type Entry = unsafe extern $abi fn(*mut u64, *mut u8, *const u8);
        /// Takes the code's own memory, and two numbers.
        pub type Callback = unsafe extern $abi fn(*mut u8, u64, u64);

        unsafe extern $abi fn step_callback(spills: *mut u8, step: u64, _: u64) {
            // SAFETY: `Code::run` left the machine there, and the step is of its plan.
            _ = unsafe { spills.cast::<&Machine>().read().run(std::slice::from_ref(&*(step as *const Step))) };
        }

        unsafe extern $abi fn mend_callback(spills: *mut u8, what: u64, offset: u64) {
            // SAFETY: the caller has saved two vectors there, a line apart.
            mend(what, unsafe { &mut *spills.add(offset as usize).cast() });
        }
    };
}

#[cfg(target_arch = "x86_64")]
convention!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
convention!("C");

/// Has the machine do a step that neither ends the block nor moves while the code lives.
pub fn call_step(isa: &mut dyn Isa, step: &Step) {
    isa.call(step_callback as Callback as usize, [std::ptr::from_ref(step) as u64, 0]);
}

/// Has the NaNs of the vector at `offset` replaced by `function` of the one a line later.
pub fn call_mend(isa: &mut dyn Isa, function: MathFn, wide: bool, offset: u32) {
    let what = [function as u8, wide.into(), isa.sizes().lanes as u8, 0, 0, 0, 0, 0];
    isa.call(mend_callback as Callback as usize, [u64::from_le_bytes(what), offset.into()]);
}

fn mend(what: u64, [results, operands]: &mut [[u64; LINE / 8]; 2]) {
    fn each<T: bytemuck::Pod + Into<f64>>(
        results: &mut [u64],
        operands: &[u64],
        whole: impl Fn(T) -> T,
    ) {
        let lanes = bytemuck::cast_slice_mut::<_, T>(results)
            .iter_mut()
            .zip(bytemuck::cast_slice(operands));
        lanes
            .filter(|(result, _)| (**result).into().is_nan())
            .for_each(|(result, &x)| *result = whole(x));
    }
    let [function, wide, lanes, ..] = what.to_le_bytes().map(usize::from);
    let (function, results) = (MathFn::ALL[function], &mut results[..lanes / 2]);
    match wide {
        0 => each(results, operands, |x| function.of_f32(x, x)),
        _ => each(results, operands, |x| function.of_f64(x, x)),
    }
}

/// Hands out the code's own memory, as a stack. Its first word is the machine's address.
pub struct Spills {
    end: usize,
    most: usize,
}

impl Spills {
    pub fn new() -> Spills {
        Spills { end: 8, most: 8 }
    }

    /// The offset of room for a power of two of bytes.
    pub fn take(&mut self, bytes: usize) -> u32 {
        self.end = self.end.next_multiple_of(bytes) + bytes;
        self.most = self.most.max(self.end);
        (self.end - bytes) as u32
    }

    pub fn mark(&self) -> usize {
        self.end
    }

    /// Takes back all that was handed out since `mark`.
    pub fn release(&mut self, mark: usize) {
        self.end = mark;
    }
}

/// One of a plan's lists of steps.
#[derive(Clone, Copy)]
pub enum Part {
    Prologue,
    Body,
}

/// Constants, and then instructions. It is never writable once it can be run.
#[derive(Debug)]
pub struct Code {
    memory: Mmap,
    entries: [usize; 2],
    spill_bytes: usize,
}

impl Code {
    /// `None` if the system allows no new code.
    pub(super) fn new(assembly: &Assembly, entries: [usize; 2], spills: Spills) -> Option<Code> {
        // A page apart, so that no line of the constants is also taken for instructions.
        let start = assembly.constants.len().next_multiple_of(4096);
        let mut memory = MmapMut::map_anon(start + assembly.code.len()).ok()?;
        memory[..assembly.constants.len()].copy_from_slice(&assembly.constants);
        memory[start..].copy_from_slice(&assembly.code);
        let (entries, spill_bytes) =
            (entries.map(|entry| start + entry), spills.most.next_multiple_of(LINE));
        let memory = memory.make_exec().ok()?;
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the range is mapped.
        unsafe { clear_cache::clear_cache(memory.as_ptr_range().start, memory.as_ptr_range().end) }
            .then_some(())?;
        Some(Code { memory, entries, spill_bytes })
    }

    /// The memory that it needs on each thread.
    pub fn spill_bytes(&self) -> usize {
        self.spill_bytes
    }

    /// # Safety
    /// `machine` runs the plan that this was made from, and these are its registers. `spills` starts a
    /// cache line, and has [`Code::spill_bytes`].
    #[inline(always)]
    pub unsafe fn run(&self, part: Part, registers: *mut u64, spills: *mut u8, machine: &Machine) {
        // SAFETY: an entry was emitted there, and does what the machine would.
        unsafe {
            spills.cast::<&Machine>().write(machine);
            let entry = self.memory.as_ptr().add(self.entries[part as usize]);
            std::mem::transmute::<*const u8, Entry>(entry)(registers, spills, self.memory.as_ptr());
        }
    }
}
