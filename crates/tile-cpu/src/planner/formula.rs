//! Scalar work, which is folded, shared, and moved to the prologue as it is asked for.

use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind};

use super::frame::{Frame, Lifetime};
use crate::kernels::{self, Kernel, Meaning};
use crate::plan::{Known, Reg, Scalar, Step};

type Formula = (Meaning, [Reg; 3]);

/// The registers that hold a function of others, which cannot have changed since.
#[derive(Default)]
pub struct Formulae {
    results: FxHashMap<Formula, Reg>,
    sources: FxHashMap<Reg, Formula>,
    /// Those of the body, each with its step's place there.
    in_body: Vec<(usize, Formula)>,
}

impl Formulae {
    /// Later steps may not have been run after those from `position` on.
    pub fn forget_since(&mut self, position: usize) {
        while let Some((_, formula)) = self.in_body.pop_if(|&mut (at, _)| at >= position) {
            self.results.remove(&formula);
        }
    }

    fn operands_of(&self, op: BinaryOp, register: Reg) -> Option<[Reg; 2]> {
        let &(meaning, [x, y, _]) = self.sources.get(&register)?;
        (meaning == Meaning::Op(OpKind::Binary(op), Dtype::U64)).then_some([x, y])
    }
}

impl Frame {
    /// Computes an elementwise op on scalars.
    pub fn compute(&mut self, kind: OpKind, dtype: Dtype, operands: &[Reg]) -> Reg {
        if let Some(operand) = self.shortcut(kind, dtype, operands) {
            return operand;
        }
        // Casts between these leave bits alone, so give each formula one spelling.
        let signless =
            matches!(kind, OpKind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul));
        let recipe =
            kernels::recipe(kind, if signless && dtype == Dtype::I64 { Dtype::U64 } else { dtype });
        let operands = recipe.arrange(operands);
        recipe.kernels.iter().fold(operands, |operands, &kernel| [self.call(kernel, operands); 3])
            [0]
    }

    /// The operand that is the result, if one plainly is.
    fn shortcut(&self, kind: OpKind, dtype: Dtype, operands: &[Reg]) -> Option<Reg> {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, SaturatingSub, Shl, Sub, Xor};
        let is = |register: Reg, bits: u64| self.known(register) == Known::Always(bits);
        Some(match (kind, operands) {
            (OpKind::Select, &[mask, x, y]) if x == y || is(mask, 1) => x,
            (OpKind::Select, &[mask, _, y]) if is(mask, 0) => y,
            (OpKind::Binary(op), &[x, y]) if !dtype.is_float() => match op {
                Add | Sub | SaturatingSub | Or | Xor if is(y, 0) => x,
                Add | Or | Xor if is(x, 0) => y,
                Mul | Shl | And if is(x, 0) => x,
                Mul | And if is(y, 0) => y,
                Mul if is(y, 1) => x,
                Mul if is(x, 1) => y,
                Min | Max | And | Or if x == y => x,
                And if dtype == Dtype::Bool && is(y, 1) => x,
                And if dtype == Dtype::Bool && is(x, 1) => y,
                Max if dtype == Dtype::U64 && is(x, 0) => y,
                _ => return None,
            },
            _ => return None,
        })
    }

    fn call(&mut self, kernel: Kernel, operands: [Reg; 3]) -> Reg {
        let Kernel { scalar: function, meaning, .. } = kernel;
        if let [Some(x), Some(y), Some(z)] = operands.map(|operand| self.known(operand).always()) {
            return self.constant(function(x, y, z));
        }
        let formula = (meaning, operands);
        if let Some(&result) = self.formulae.results.get(&formula) {
            return result;
        }
        let lifetimes = operands.map(|operand| self.lifetimes[operand.0 as usize]);
        let shortest = lifetimes.into_iter().fold(Lifetime::Launch, Lifetime::min);
        let to = self.register(0, shortest.max(Lifetime::Computed));
        if shortest != Lifetime::Variable && meaning != Meaning::Other {
            self.formulae.results.insert(formula, to);
            self.formulae.sources.insert(to, formula);
            if shortest == Lifetime::Computed {
                self.formulae.in_body.push((self.position(), formula));
            }
        }
        let step = Step::Scalar(Scalar { function, meaning, to, operands });
        self.emit_where(shortest == Lifetime::Launch, step);
        to
    }

    /// `x & y` for two `bool`s.
    pub fn both(&mut self, x: Reg, y: Reg) -> Reg {
        self.compute(OpKind::Binary(BinaryOp::And), Dtype::Bool, &[x, y])
    }

    /// `x op y` for two `u64`s.
    pub fn integer(&mut self, op: BinaryOp, x: Reg, y: Reg) -> Reg {
        self.compute(OpKind::Binary(op), Dtype::U64, &[x, y])
    }

    /// `x >= y` for two `u64`s.
    pub fn at_least(&mut self, x: Reg, y: Reg) -> Reg {
        if x == y || self.formulae.operands_of(BinaryOp::Min, y).is_some_and(|of| of.contains(&x)) {
            return self.constant(1);
        }
        self.compute(OpKind::Compare(CompareOp::Ge), Dtype::U64, &[x, y])
    }

    /// `usual` if `condition` holds, as it does but at the edges of tensors, and else `other`.
    pub fn usually(&mut self, condition: Reg, usual: Reg, other: Reg) -> Reg {
        let chosen = self.compute(OpKind::Select, Dtype::U64, &[condition, usual, other]);
        if let (false, Some(bits)) = ([usual, other].contains(&chosen), self.known(usual).usually())
        {
            self.plan.known[chosen.0 as usize] = Known::Usually(bits);
        }
        chosen
    }

    /// A step that does `step` if `condition` fails, unless it never does.
    pub fn unless(&self, condition: Reg, step: Step) -> Option<Step> {
        let can_fail = self.known(condition) != Known::Always(1);
        can_fail.then(|| Step::If { condition, then: Vec::new(), otherwise: vec![step] })
    }

    /// Emits that step, in the prologue if all that it reads is `uniform`.
    pub fn emit_unless(&mut self, condition: Reg, uniform: bool, step: Step) {
        self.unless(condition, step).into_iter().for_each(|step| self.emit_where(uniform, step));
    }
}
