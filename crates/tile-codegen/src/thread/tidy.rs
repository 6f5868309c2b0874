//! The last changes to thread IR: unused instructions go, and reads of shared memory move down.

use rustc_hash::FxHashMap;

use super::{Block, Inst, Kind, Program, Reg, Space};

pub(super) fn remove_dead_code(program: &mut Program) {
    fn sweep(block: &mut Block, used: &mut [bool]) {
        block.yields.iter().for_each(|reg| used[reg.index()] = true);
        block.insts.reverse();
        block.insts.retain_mut(|inst| {
            let needed = inst.kind.has_effect() || inst.results.iter().any(|reg| used[reg.index()]);
            if needed {
                inst.operands.iter().for_each(|reg| used[reg.index()] = true);
                inst.blocks.iter_mut().for_each(|inner| sweep(inner, used));
            }
            needed
        });
        block.insts.reverse();
    }
    sweep(&mut program.body, &mut vec![false; program.regs.len()]);
}

/// Moves each read of shared memory, with the unpacking that follows it, down to its first use.
///
/// Lowering reads a whole operand before a product starts, which would hold more registers than
/// there are. This leaves one step of `k` in registers at a time.
pub(super) fn sink_shared_loads(program: &mut Program) {
    sink(&mut program.body);
}

#[derive(Default)]
struct Sinker {
    placed: Vec<Inst>,
    waiting: Vec<Option<Inst>>,
    /// For each result of a waiting instruction, its index in `waiting`.
    waits_in: FxHashMap<Reg, usize>,
}

fn sink(block: &mut Block) {
    let mut sinker = Sinker { placed: Vec::with_capacity(block.insts.len()), ..Sinker::default() };
    for mut inst in std::mem::take(&mut block.insts) {
        inst.blocks.iter_mut().for_each(sink);
        match inst.kind {
            Kind::Load { space: Space::Shared, .. } | Kind::LoadMatrices { .. } => {
                sinker.hold(inst)
            }
            Kind::Unpack(..) | Kind::Pack(_) | Kind::Bitcast(_) | Kind::Convert(_)
                if inst.operands.iter().any(|reg| sinker.waits_in.contains_key(reg)) =>
            {
                sinker.hold(inst)
            }
            // Whatever could overwrite what a read is waiting for comes after a barrier or an arrival.
            Kind::Barrier(_) | Kind::Hopper(_) | Kind::If | Kind::Loop => {
                sinker.release_all();
                sinker.placed.push(inst);
            }
            _ => sinker.place(inst),
        }
    }
    sinker.release_all();
    block.insts = sinker.placed;
}

impl Sinker {
    fn hold(&mut self, inst: Inst) {
        self.waits_in.extend(inst.results.iter().map(|&reg| (reg, self.waiting.len())));
        self.waiting.push(Some(inst));
    }

    fn place(&mut self, inst: Inst) {
        for operand in &inst.operands {
            if let Some(source) =
                self.waits_in.get(operand).and_then(|&index| self.waiting[index].take())
            {
                self.place(source);
            }
        }
        self.placed.push(inst);
    }

    fn release_all(&mut self) {
        self.placed.extend(self.waiting.drain(..).flatten());
        self.waits_in.clear();
    }
}
