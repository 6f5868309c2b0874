//! The last changes to thread IR: unused instructions go, and others move down to free registers.

use rustc_hash::FxHashMap;

use super::{Block, Hopper, Inst, Kind, Program, Reg, Regs, Space};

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

/// Moves the arithmetic and the read-only loads that follow a block's last product down to their
/// first use.
///
/// Lowering does each op for a whole tile, and an accumulator leaves no room for a second one. This
/// finishes and stores a few elements at a time. It returns whether there is a product.
pub(super) fn sink_epilogues(block: &mut Block) -> bool {
    let mut start = None;
    for (index, inst) in block.insts.iter_mut().enumerate() {
        let holds_product =
            inst.blocks.iter_mut().fold(false, |any, inner| any | sink_epilogues(inner));
        if holds_product
            || matches!(
                inst.kind,
                Kind::Mma(_) | Kind::Hopper(Hopper::Product(_) | Hopper::AwaitProducts(_))
            )
        {
            start = Some(index + 1);
        }
    }
    let Some(start) = start else { return false };
    let mut sinker = Sinker::default();
    for inst in block.insts.split_off(start) {
        let stays = match inst.kind {
            Kind::Load { space, .. } => space != Space::ReadOnly,
            kind => kind.has_effect() || matches!(kind, Kind::Copy | Kind::LoadMatrices { .. }),
        };
        if stays { sinker.place(inst) } else { sinker.hold(inst) }
    }
    sinker.release_all();
    block.insts.append(&mut sinker.placed);
    true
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
            _ if synchronises(&inst) => {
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

    /// Places `inst`, after all that it needs. A chain can be too long for recursion.
    fn place(&mut self, inst: Inst) {
        let mut pending = vec![(needs(&inst).into_iter(), inst)];
        while let Some((needed, _)) = pending.last_mut() {
            match needed.find_map(|reg| self.waiting[*self.waits_in.get(&reg)?].take()) {
                Some(source) => pending.push((needs(&source).into_iter(), source)),
                None => self.placed.extend(pending.pop().map(|(_, inst)| inst)),
            }
        }
    }

    fn release_all(&mut self) {
        self.placed.extend(self.waiting.drain(..).flatten());
        self.waits_in.clear();
    }
}

/// The registers that `inst` and its blocks read.
fn needs(inst: &Inst) -> Regs {
    let mut regs = inst.operands.clone();
    for block in &inst.blocks {
        regs.extend(block.insts.iter().flat_map(needs).chain(block.yields.iter().copied()));
    }
    regs
}

/// Whatever could overwrite what a read is waiting for comes after a barrier or an arrival.
fn synchronises(inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Barrier(_) | Kind::Hopper(_))
        || inst.blocks.iter().any(|block| block.insts.iter().any(synchronises))
}
