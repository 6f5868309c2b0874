//! Compiles a plan to machine code.
//!
//! Scalar steps and control flow become instructions, and a sweep becomes a nest of loops whose values
//! stay in vector registers. Whatever has no instructions here, such as a product or a sweep that
//! transposes, is a call to the [`Machine`](crate::machine::Machine), which can do any step.

mod access;
mod allocate;
mod builder;
mod cast;
mod code;
mod elementwise;
mod expand;
mod isa;
mod loops;
mod maths;
#[cfg(target_arch = "aarch64")]
mod neon;
mod nest;
mod prefetch;
mod row;
mod runs;
mod scalars;
#[cfg(target_arch = "x86_64")]
mod x86;

use code::Spills;
pub use code::{Code, Part};
use isa::{Isa, Jump, Test, Word};
use pulp::Arch;

use crate::SimdLevel;
use crate::estimate::Estimate;
use crate::plan::{Expected, Known, Plan, Reg, Step};

const ZERO: Word = Word::Constant(0);

/// The code of `plan`, if this level has a back end and the system allows it. It has the addresses of the
/// steps, which must stay where they are.
pub fn compile(plan: &Plan, estimate: Estimate, level: SimdLevel) -> Option<Code> {
    let isa: Box<dyn Isa> = match level.0 {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => Box::new(x86::X86::new(true)),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => Box::new(x86::X86::new(false)),
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => Box::<neon::Neon>::default(),
        _ => None?,
    };
    let (spills, detours, ahead) = (Spills::new(), Vec::new(), Vec::new());
    let prefetches_runs = estimate.leaves_memory_idle();
    let mut compiler = Compiler { isa, plan, spills, detours, ahead, prefetches_runs };
    let entries = [&plan.prologue, &plan.body].map(|steps| compiler.function(steps));
    Code::new(compiler.isa.assembly(), entries, compiler.spills)
}

struct Compiler<'p> {
    isa: Box<dyn Isa>,
    plan: &'p Plan,
    spills: Spills,
    /// Seldom taken, so kept out of line: the jumps to a step, and where to go after it.
    detours: Vec<(Vec<Jump>, &'p Step, usize)>,
    /// The windows that the present sweep prefetches.
    ahead: Vec<&'p Expected>,
    /// Whether the machine prefetches even a window that the processor could follow.
    prefetches_runs: bool,
}

impl<'p> Compiler<'p> {
    fn function(&mut self, steps: &'p [Step]) -> usize {
        let entry = self.isa.here();
        self.isa.enter();
        self.steps(steps);
        self.isa.leave();
        for (jumps, step, resume) in std::mem::take(&mut self.detours) {
            jumps.into_iter().for_each(|jump| self.isa.land(jump));
            code::call_step(&mut *self.isa, step);
            let back = self.isa.jump();
            self.isa.aim(back, resume);
        }
        entry
    }

    fn steps(&mut self, steps: &'p [Step]) {
        let (mut guests, mut next) = (self.guests(steps), 0);
        while let Some(step) = steps.get(next) {
            let outer = self.ahead.len();
            self.ahead.extend(guests.of_sweep.remove(&next).unwrap_or_default());
            next += match step {
                Step::Scalar(_) => self.scalars(&steps[next..]),
                Step::Expect(window) if guests.windows.contains(&next) => {
                    self.guess_next(window);
                    1
                }
                _ => {
                    self.step(step);
                    1
                }
            };
            self.ahead.truncate(outer);
        }
    }

    fn step(&mut self, step: &'p Step) {
        match *step {
            Step::Read { to, address, size } => {
                self.isa.read(Word::Register(to), Word::Register(address), size);
            }
            Step::Fill { address, lines: lines @ ..=4, value, size } => {
                self.fill(address, lines, value, size)
            }
            Step::Expect(ref window) if !self.prefetches_runs && window.is_one_run() => {}
            Step::Expect(ref window) => {
                let jump = self.isa.jump_if(Test::Unequal, self.word(window.wanted), ZERO);
                self.detour(vec![jump], step);
            }
            Step::Sweep(ref sweep) => match self.sweep(sweep) {
                Some(failed_guards) => self.detour(failed_guards, step),
                None => code::call_step(&mut *self.isa, step),
            },
            Step::Exit => self.isa.leave(),
            Step::If { condition, ref then, ref otherwise } => {
                self.branch(condition, then, otherwise)
            }
            Step::While { condition, ref body } => {
                let (condition, outer) = (self.word(condition), std::mem::take(&mut self.ahead));
                let (skip, top) = (self.isa.jump_if(Test::Equal, condition, ZERO), self.isa.here());
                self.steps(body);
                self.isa.jump_back_if(Test::Unequal, condition, ZERO, top);
                self.isa.land(skip);
                self.ahead = outer;
            }
            _ => code::call_step(&mut *self.isa, step),
        }
    }

    fn branch(&mut self, condition: Reg, then: &'p [Step], otherwise: &'p [Step]) {
        if let Known::Always(bits) = self.known(condition) {
            return self.steps(if bits != 0 { then } else { otherwise });
        }
        let skip = self.isa.jump_if(Test::Equal, self.word(condition), ZERO);
        if let ([], [edge @ (Step::Pad(_) | Step::Clip(_))]) = (then, otherwise) {
            return self.detour(vec![skip], edge);
        }
        self.steps(then);
        let end = (!otherwise.is_empty()).then(|| self.isa.jump());
        self.isa.land(skip);
        self.steps(otherwise);
        end.into_iter().for_each(|end| self.isa.land(end));
    }

    /// Has `jumps` lead to the machine doing `step`, and then to the next instruction.
    fn detour(&mut self, jumps: Vec<Jump>, step: &'p Step) {
        if !jumps.is_empty() {
            self.detours.push((jumps, step, self.isa.here()));
        }
    }

    fn known(&self, register: Reg) -> Known {
        self.plan.known[register.0 as usize]
    }

    fn word(&self, register: Reg) -> Word {
        self.known(register).always().map_or(Word::Register(register), Word::Constant)
    }
}
