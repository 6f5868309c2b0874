//! Gives one name to registers that are moved into each other and are never needed at once.
//!
//! A loop's variable is then updated in place. PTX's assembler does little of this itself round
//! `wgmma`, where it would move a whole accumulator in and out on each iteration.
//!
//! Each instruction has two *moments*, at which it reads and then writes. A register *lives* from
//! where it is written to where it is last read, or to the end of a loop that reads it from outside.

use std::collections::VecDeque;

use smallvec::{SmallVec, smallvec};

use super::{Block, Hopper, Inst, Kind, Program, Reg};

/// The first and last moment of a life.
type Life = [usize; 2];

/// For each register, the one whose name it goes by.
pub(crate) fn coalesce(program: &Program) -> Vec<Reg> {
    let count = program.regs.len();
    let mut survey = Survey {
        program,
        now: 0,
        lives: vec![None; count],
        changes: vec![SmallVec::new(); count],
        loops: Vec::new(),
        products: VecDeque::from([Vec::new()]),
        aliases: Vec::new(),
        moves: Vec::new(),
        snapshots: Vec::new(),
    };
    survey.block(&program.body);
    survey.into_names()
}

struct Survey<'a> {
    program: &'a Program,
    now: usize,
    lives: Vec<Option<Life>>,
    /// The moments at which each register is written, besides the start of its life.
    changes: Vec<SmallVec<[usize; 1]>>,
    /// For each open loop, its start and the earlier registers that it reads.
    loops: Vec<(usize, Vec<Reg>)>,
    /// The operands of each unfinished group of products. The last group is not yet committed.
    products: VecDeque<Vec<Reg>>,
    /// Pairs that no instruction moves, and so must have one name.
    aliases: Vec<[Reg; 2]>,
    /// Pairs that had better, each with its depth in loops.
    moves: Vec<(usize, [Reg; 2])>,
    /// Each [`Kind::Copy`]'s result and operand.
    snapshots: Vec<[Reg; 2]>,
}

impl Survey<'_> {
    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match (inst.kind, &inst.blocks[..]) {
                (Kind::If, arms) => self.branch(inst, arms),
                (Kind::Loop, [body]) => self.repeat(inst, body),
                _ => self.instruction(inst),
            }
        }
    }

    fn branch(&mut self, inst: &Inst, arms: &[Block]) {
        self.read(&inst.operands);
        for (index, arm) in arms.iter().enumerate() {
            self.block(arm);
            let known = self.moves.len();
            self.assign(&inst.results, &arm.yields);
            // The assembler sets a register worse if it is given a constant on more than one path.
            let varies = |slot: usize| {
                arms.iter()
                    .all(|arm| self.program.regs[arm.yields[slot].index()].constant.is_none())
            };
            let moves = self.moves.split_off(known).into_iter().enumerate();
            self.moves.extend(moves.filter_map(|(slot, pair)| varies(slot).then_some(pair)));
            if index == 0 {
                self.change(&inst.results);
            }
        }
    }

    fn repeat(&mut self, inst: &Inst, body: &Block) {
        self.assign(&body.params, &inst.operands[1..]);
        let start = self.now;
        self.read(&inst.operands[..1]);
        self.loops.push((start, Vec::new()));
        self.block(body);
        self.read(&body.yields[..1]);
        self.assign(&inst.results, &body.yields[1..]);
        self.aliases.extend(inst.results.iter().zip(&body.params).map(|(&x, &y)| [x, y]));
        let (_, from_outside) = self.loops.pop().expect("the loop is open");
        self.read(&from_outside);
    }

    fn instruction(&mut self, inst: &Inst) {
        let pairs = inst.results.iter().zip(&inst.operands).map(|(&x, &y)| [x, y]);
        match inst.kind {
            _ if self.program.only_renames(inst) => self.aliases.extend(pairs),
            Kind::Copy => {
                self.snapshots.extend(pairs);
                return self.assign(&inst.results, &inst.operands);
            }
            _ => {}
        }
        self.read(&inst.operands);
        self.write(&inst.results);
        match inst.kind {
            Kind::Assign => self.change(&inst.operands[..1]),
            Kind::Hopper(Hopper::Product(product)) => {
                self.change(&inst.operands[inst.operands.len() - product.columns / 2..]);
                let group = self.products.back_mut().expect("a group is open");
                group.extend(
                    inst.operands
                        .iter()
                        .filter(|reg| self.program.regs[reg.index()].dtype.size() == 4),
                );
            }
            Kind::Hopper(Hopper::CommitProducts) => self.products.push_back(Vec::new()),
            Kind::Hopper(Hopper::AwaitProducts(unfinished)) => {
                let finished = (self.products.len() - 1).saturating_sub(unfinished);
                let operands: Vec<_> = self.products.drain(..finished).flatten().collect();
                self.read(&operands);
            }
            // These are several statements, which start on their results before they are done reading.
            Kind::Load { .. } | Kind::Atomic(_) | Kind::Pack(_) => self.read(&inst.operands),
            _ => {}
        }
    }

    fn assign(&mut self, targets: &[Reg], sources: &[Reg]) {
        self.read(sources);
        self.write(targets);
        let depth = self.loops.len();
        self.moves.extend(targets.iter().zip(sources).map(|(&x, &y)| (depth, [x, y])));
    }

    fn read(&mut self, regs: &[Reg]) {
        self.now += 1;
        for &reg in regs {
            let Some([start, end]) = &mut self.lives[reg.index()] else { continue };
            if let Some((_, from_outside)) =
                self.loops.iter_mut().find(|(opened, _)| opened > start)
            {
                from_outside.push(reg);
            }
            *end = self.now;
        }
    }

    fn write(&mut self, regs: &[Reg]) {
        self.now += 1;
        regs.iter().for_each(|reg| self.lives[reg.index()] = Some([self.now; 2]));
    }

    fn change(&mut self, regs: &[Reg]) {
        regs.iter().for_each(|reg| self.changes[reg.index()].push(self.now));
    }

    fn into_names(mut self) -> Vec<Reg> {
        let lives = self.lives.iter().zip(&self.changes).map(|(life, changes)| {
            let outside = changes
                .iter()
                .filter(|&&at| life.is_some_and(|[start, end]| at < start || end < at));
            life.iter().copied().chain(outside.map(|&at| [at; 2])).collect()
        });
        let mut classes = Classes {
            parents: (0..self.lives.len() as u32).map(Reg).collect(),
            lives: lives.collect(),
        };
        // A copy of a variable is the variable itself, if neither changes while the copy lives.
        for &[copy, variable] in &self.snapshots {
            let changes = &self.changes[variable.index()];
            let [start, end] = self.lives[copy.index()].expect("a copy is written");
            if !changes.is_empty()
                && self.changes[copy.index()].is_empty()
                && !changes.iter().any(|at| (start..=end).contains(at))
            {
                classes.join([copy, variable]);
            }
        }
        self.aliases.iter().for_each(|&pair| classes.join(pair));
        self.moves.sort_by_key(|&(depth, _)| std::cmp::Reverse(depth));
        for &(_, pair) in &self.moves {
            if classes.are_apart(pair) {
                classes.join(pair);
            }
        }
        (0..self.lives.len() as u32).map(|reg| classes.root(Reg(reg))).collect()
    }
}

/// Sets of registers with one name. Each is a tree, whose root has the lives of all.
struct Classes {
    parents: Vec<Reg>,
    lives: Vec<SmallVec<[Life; 1]>>,
}

impl Classes {
    fn root(&mut self, mut reg: Reg) -> Reg {
        while self.parents[reg.index()] != reg {
            self.parents[reg.index()] = self.parents[self.parents[reg.index()].index()];
            reg = self.parents[reg.index()];
        }
        reg
    }

    /// Whether both are registers, and never needed at once. A constant has no life.
    fn are_apart(&mut self, pair: [Reg; 2]) -> bool {
        let [one, other] = pair.map(|reg| self.root(reg).index());
        let (one, other) = (&self.lives[one], &self.lives[other]);
        !one.is_empty()
            && !other.is_empty()
            && one.iter().all(|x| other.iter().all(|y| x[1] < y[0] || y[1] < x[0]))
    }

    fn join(&mut self, pair: [Reg; 2]) {
        let [child, root] = pair.map(|reg| self.root(reg));
        let lives = std::mem::replace(&mut self.lives[child.index()], smallvec![]);
        self.lives[root.index()].extend(lives);
        self.parents[child.index()] = root;
    }
}
