//! Runs a plan's steps on one thread.
//!
//! Everything here rests on one promise, which [`Machine::new`] takes from its caller: the plan came
//! from the planner, and the arguments fit it. Then every register that a step names exists, and
//! every address and stride in one stays inside a tensor or the scratch memory.

mod scratch;
mod sweep;
mod window;

use std::ops::ControlFlow;

use pulp::Arch;
use smallvec::SmallVec;

pub use scratch::Scratch;
pub use sweep::Cursor;

use crate::jit::{Code, Part};
use crate::kernels::{self, Context, Plane, Prefetcher, Product, Routine};
use crate::plan::{Input, Mma, Plan, Reg, Scalar, Step, View};
use crate::{Argument, Program};

/// One thread's registers, set up for a launch.
pub struct Machine<'a> {
    arch: Arch,
    /// Whether it runs every block of the launch.
    alone: bool,
    plan: &'a Plan,
    code: Option<&'a Code>,
    registers: *mut u64,
    /// Room for the code's own use.
    spills: *mut u8,
    prefetcher: Prefetcher,
    /// Whether to prefetch contiguous windows too. The processor follows a steady run better alone.
    prefetches_runs: bool,
}

impl<'a> Machine<'a> {
    /// Sets the registers from the launch, and runs the prologue.
    ///
    /// # Safety
    /// `scratch` was made for its plan, and the promises of `Program::run` hold while the machine lives.
    pub unsafe fn new(
        program: &'a Program,
        scratch: &'a mut Scratch,
        grid: [u64; 3],
        arguments: &[Argument],
        alone: bool,
    ) -> Machine<'a> {
        let (plan, arch) = (&program.plan, program.level.0);
        let (registers, memory) = scratch.parts(plan);
        registers.copy_from_slice(&plan.registers);
        for address in &plan.addresses {
            registers[address.0 as usize] += memory as u64;
        }
        for &(register, input) in &plan.inputs {
            registers[register.0 as usize] = value_of(input, grid, arguments, alone);
        }
        let pace = if arguments.iter().any(is_large) { program.estimate.pace() } else { 0 };
        let (registers, prefetcher) = (registers.as_mut_ptr(), Prefetcher::new(pace));
        let prefetches_runs = program.estimate.leaves_memory_idle();
        let (code, spills) = (program.code.as_ref(), (memory + plan.scratch_bytes) as *mut u8);
        let machine =
            Machine { arch, alone, plan, code, registers, spills, prefetcher, prefetches_runs };
        machine.run_part(Part::Prologue, &plan.prologue);
        machine
    }

    /// Runs the block at this place in the grid.
    #[inline(always)]
    pub fn run_block(&self, id: [u64; 3]) {
        for (register, index) in Plan::BLOCK_ID.into_iter().zip(id) {
            self.set(register, index);
        }
        self.run_part(Part::Body, &self.plan.body);
    }

    #[inline(always)]
    fn run_part(&self, part: Part, steps: &[Step]) {
        match self.code {
            // SAFETY: the code was made from this plan, and the scratch has room for its spills.
            Some(code) => unsafe { code.run(part, self.registers, self.spills, self) },
            None => _ = self.run(steps),
        }
    }

    /// Breaks if the block ends.
    pub fn run(&self, steps: &[Step]) -> ControlFlow<()> {
        for step in steps {
            match *step {
                Step::Scalar(Scalar { function, to, operands: [x, y, z], .. }) => {
                    self.set(to, function(self.get(x), self.get(y), self.get(z)));
                }
                Step::Read { to, address, size } => {
                    // SAFETY: the address is that of an element of this size.
                    self.set(to, unsafe { kernels::read_bits(self.address(address), size) });
                }
                // SAFETY: the planner made room for these lines.
                Step::Fill { address, lines, value, size } => unsafe {
                    kernels::fill(self.arch, self.address(address), lines, self.get(value), size);
                },
                // SAFETY: both buffers have this many bytes.
                Step::Copy { to, from, bytes } => unsafe {
                    self.address(to).copy_from(self.address(from), bytes);
                },
                Step::Count { address, count } => self.count(address, count),
                Step::Pad(ref access) => self.pad(access),
                Step::Clip(ref access) => self.clip(access),
                Step::Expect(ref window) => self.expect(window),
                Step::Sweep(ref sweep) => self.sweep(sweep),
                Step::Mma(ref mma) => self.mma(mma),
                Step::Routine(ref call) => self.routine(&call.0, &call.1),
                Step::Exit => return ControlFlow::Break(()),
                Step::If { condition, ref then, ref otherwise } => {
                    self.run(if self.get(condition) != 0 { then } else { otherwise })?;
                }
                Step::While { condition, ref body } => {
                    while self.get(condition) != 0 {
                        self.run(body)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    #[inline(never)]
    fn routine(&self, routine: &Routine, operands: &[Reg]) {
        let addresses: SmallVec<[_; 16]> = operands.iter().map(|&at| self.address(at)).collect();
        // SAFETY: the planner gave the routine what it asks for.
        unsafe { routine.run(Context { arch: self.arch, alone: self.alone }, &addresses) };
    }

    #[inline(never)]
    fn count(&self, address: Reg, count: usize) {
        // SAFETY: the planner made room for them in this thread's scratch memory.
        let lanes = unsafe { std::slice::from_raw_parts_mut(self.address(address).cast(), count) };
        lanes.iter_mut().zip(0_u64..).for_each(|(lane, index)| *lane = index);
    }

    #[inline(never)]
    fn mma(&self, mma: &Mma) {
        let ([m, n, k], batch) = (mma.reach.map(|count| self.get(count) as usize), &mma.batch);
        let [rows, cols, _] = mma.extents;
        if m == 0 || n == 0 {
            return;
        }
        for index in 0..batch.iter().product() {
            let matrix = |view: &View| {
                let stride = |axis: usize| self.stride(view.strides[axis]);
                let offset =
                    plane_offset(index, (0..batch.len()).map(|at| (batch[at], stride(at))));
                let address = self.address(view.address).wrapping_offset(offset);
                Plane { address, row: stride(batch.len()), col: stride(batch.len() + 1) }
            };
            let (a, b, scratch) = (matrix(&mma.a), matrix(&mma.b), self.address(mma.scratch));
            let c = Plane::dense(self.address(mma.c), cols, mma.size).from(index * rows, 0);
            let product = Product {
                arch: self.arch,
                a,
                b,
                c,
                start: if self.get(mma.is_first) != 0 { Product::ZEROS } else { c },
                m,
                n,
                k,
                scratch,
                prefetcher: &self.prefetcher,
            };
            // SAFETY: the views have these extents, and `c` and the scratch belong to this step alone.
            unsafe { if k == 0 { product.begin(mma.size) } else { (mma.routine)(&product) } };
        }
    }

    /// The structure that starts at `register`.
    #[inline(always)]
    fn place<T>(&self, register: Reg) -> *mut T {
        self.registers.wrapping_add(register.0 as usize).cast()
    }

    #[inline(always)]
    fn get(&self, register: Reg) -> u64 {
        // SAFETY: the plan names only registers that exist.
        unsafe { *self.place(register) }
    }

    #[inline(always)]
    fn set(&self, register: Reg, value: u64) {
        // SAFETY: the plan names only registers that exist, and no reference to one is held.
        unsafe { *self.place(register) = value }
    }

    #[inline(always)]
    fn address(&self, register: Reg) -> *mut u8 {
        self.get(register) as *mut u8
    }

    #[inline(always)]
    fn stride(&self, register: Reg) -> isize {
        self.get(register) as isize
    }
}

/// Whether it is unlikely to be in the second-level cache already.
fn is_large(argument: &Argument) -> bool {
    elements(argument) > 1 << 17
}

fn elements(argument: &Argument) -> u64 {
    let Argument::Tensor { extents, .. } = argument else { return 1 };
    extents.iter().copied().fold(1, u64::saturating_mul)
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        _ = self.run(&self.plan.epilogue);
        kernels::finish_streams();
    }
}

fn value_of(input: Input, grid: [u64; 3], arguments: &[Argument], alone: bool) -> u64 {
    let tensor = |param: tile_ir::ParamId| match arguments[param.index()] {
        Argument::Tensor { address, extents, strides } => (address, extents, strides),
        Argument::Scalar(_) => panic!("a tensor parameter was given a scalar"),
    };
    match input {
        Input::Scalar(param, mask) => match arguments[param.index()] {
            Argument::Scalar(bits) => bits & mask,
            Argument::Tensor { .. } => panic!("a scalar parameter was given a tensor"),
        },
        Input::Address(param) => tensor(param).0 as u64,
        Input::IsHuge(param, size) => {
            let bytes: u64 = if alone { 8 << 20 } else { 16 << 20 };
            (elements(&arguments[param.index()]) >= bytes / size as u64).into()
        }
        Input::AnyIsLarge => arguments.iter().any(is_large).into(),
        Input::Extent(param, axis) => tensor(param).1[axis],
        Input::Stride(param, axis) => tensor(param).2[axis] as u64,
        Input::NumBlocks(axis) => grid[axis],
    }
}

/// The offset in bytes of the `index`th plane, in row-major order over the axes that are given as
/// an extent and a stride.
#[inline(always)]
fn plane_offset(mut index: usize, axes: impl DoubleEndedIterator<Item = (usize, isize)>) -> isize {
    axes.rfold(0, |offset: isize, (extent, stride)| {
        let along = index % extent;
        index /= extent;
        offset.wrapping_add(stride.wrapping_mul(along as isize))
    })
}
