//! Prints thread IR as PTX. It decides nothing.

mod hopper;
mod instruction;
mod module;
mod names;

use std::fmt::{self, Write};

use tile_ir::{Dtype, Kernel, Scalar, Span};

use crate::Slot;
use crate::thread::{Block, Inst, Kind, Program, Reg};
pub(crate) use module::print;
use names::{Name, Names};

/// The one array of dynamic shared memory, which every buffer is an offset into.
const SHARED: &str = "shared_memory";

struct Printer<'a> {
    kernel: &'a Kernel,
    program: &'a Program,
    slots: &'a [Slot],
    names: Names<'a>,
    text: String,
    labels: usize,
    /// The span of the last `.loc`.
    span: Span,
}

/// Adds one statement to a [`Printer`]'s text.
macro_rules! statement {
    ($printer:expr, $($format:tt)*) => {
        $printer.statement(format_args!($($format)*))
    };
}
use statement;

impl Printer<'_> {
    fn statement(&mut self, text: fmt::Arguments<'_>) {
        writeln!(self.text, "    {text};").expect("a string takes any text");
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            self.locate(inst.span);
            match (inst.kind, &inst.blocks[..]) {
                (Kind::If, [then, otherwise]) => self.branch(inst, then, otherwise),
                (Kind::Loop, [body]) => self.repeat(inst, body),
                _ => self.instruction(inst),
            }
        }
    }

    fn locate(&mut self, span: Span) {
        let Some(at) = self.kernel.sources().location(span).filter(|_| span != self.span) else {
            return;
        };
        self.text +=
            &format!("    .loc {} {} {}\n", at.source.index() + 1, at.start.line, at.start.column);
        self.span = span;
    }

    fn branch(&mut self, inst: &Inst, then: &Block, otherwise: &Block) {
        let (condition, skip, end) = (self.register(inst.operands[0]), self.label(), self.label());
        statement!(self, "@!{condition} bra {skip}");
        self.block(then);
        self.assign(&inst.results, &then.yields);
        statement!(self, "bra {end}");
        self.text += &format!("{skip}:\n");
        self.block(otherwise);
        self.assign(&inst.results, &otherwise.yields);
        self.text += &format!("{end}:\n");
    }

    fn repeat(&mut self, inst: &Inst, body: &Block) {
        let (head, end) = (self.label(), self.label());
        self.assign(&inst.results, &inst.operands[1..]);
        if self.names.of(inst.operands[0]) != Name::Constant(Scalar::from_bool(true)) {
            let enter = self.register(inst.operands[0]);
            statement!(self, "@!{enter} bra {end}");
        }
        self.text += &format!("{head}:\n");
        self.block(body);
        self.locate(inst.span);
        let again = self.copy(body.yields[0]);
        self.assign(&inst.results, &body.yields[1..]);
        statement!(self, "@{again} bra {head}");
        self.text += &format!("{end}:\n");
    }

    /// Sets `targets` to `sources` all at once, as a source may be another of the targets.
    fn assign(&mut self, targets: &[Reg], sources: &[Reg]) {
        let written: rustc_hash::FxHashSet<_> =
            targets.iter().map(|&target| self.names.of(target)).collect();
        let keep = |(&target, &source): (&Reg, &Reg)| match self.names.of(source) {
            name if written.contains(&name) && name != self.names.of(target) => self.copy(source),
            name => name,
        };
        let sources: Vec<_> = targets.iter().zip(sources).map(keep).collect();
        for (&target, source) in targets.iter().zip(sources) {
            let name = self.names.of(target);
            self.set(self.dtype(target), name, source);
        }
    }

    fn set(&mut self, dtype: Dtype, target: Name, source: Name) {
        match source {
            _ if source == target => {}
            Name::Constant(truth) if dtype == Dtype::Bool => {
                statement!(self, "setp.ne.u32 {target}, {}, 0", truth.bits())
            }
            _ => statement!(self, "mov.{} {target}, {source}", names::storage(dtype)),
        }
    }

    /// A new register with the value of `reg`.
    fn copy(&mut self, reg: Reg) -> Name {
        let (copy, source) = (self.names.temporary(self.dtype(reg)), self.names.of(reg));
        self.set(self.dtype(reg), copy, source);
        copy
    }

    /// `reg` for a place where PTX takes no immediate.
    fn register(&mut self, reg: Reg) -> Name {
        match self.names.of(reg) {
            Name::Constant(_) => self.copy(reg),
            name => name,
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    fn dtype(&self, reg: Reg) -> Dtype {
        self.program.regs[reg.index()].dtype
    }
}
