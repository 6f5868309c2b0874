//! The rules for the registers of a `wgmma`: a fence comes between any other use of one and the
//! `wgmma`, and nothing else uses it until the wait. Like uses by several `wgmma` need neither.

use super::step::Step;
use super::{Outcome, Place, first};
use crate::ViolationKind::{MissingWgmmaFence, RegisterInFlight};
use crate::program::{Op, Pc, Reg};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// Used by any other instruction.
    #[default]
    Plain,
    Factor,
    /// An accumulator, of a shape that has this many registers.
    Accumulator(usize),
}

/// The last use of a register.
#[derive(Clone, Copy, Default)]
struct Claim {
    role: Role,
    pc: Option<Pc>,
    /// How many fences came before it.
    fences: u32,
    /// The group of its `wgmma`.
    group: u32,
}

/// One for each row of a warp.
pub(super) struct Claims(Vec<Claim>);

impl Claims {
    pub fn new(rows: usize) -> Self {
        Claims(vec![Claim::default(); rows])
    }
}

impl Step<'_, '_> {
    #[inline(never)]
    pub fn touch_registers(&mut self, op: &Op) -> Outcome {
        match op {
            Op::Wgmma(_) => Ok(()),
            _ => self.claim(&self.program.named[self.pc as usize], Role::Plain),
        }
    }

    pub fn claim(&mut self, regs: &[Reg], role: Role) -> Outcome {
        let (at, groups) = (self.place(first(self.active)), &self.warp.wgmma);
        let Some(Claims(claims)) = &mut self.warp.claims else { return Ok(()) };
        let new = Claim { role, pc: Some(self.pc), fences: groups.fences, group: groups.committed };
        for reg in regs {
            let old = std::mem::replace(&mut claims[reg.0 as usize], new);
            let register = || self.program.row_names[reg.0 as usize].clone();
            let kind = if old.role == role {
                continue;
            } else if old.role != Role::Plain && old.group >= groups.completed {
                RegisterInFlight { register: register() }
            } else if role != Role::Plain && old.fences == groups.fences {
                MissingWgmmaFence { register: register() }
            } else {
                continue;
            };
            return Err(match old.pc {
                Some(pc) => at.fault_against(Place { pc, ..at }, kind),
                None => at.fault(kind),
            });
        }
        Ok(())
    }
}
