//! A warp's rows, and which of their lanes hold a value that PTX defines.
//!
//! Computing with an undefined value is legal, and compilers do it in lanes that they later
//! discard. So undefinedness spreads silently, and is a violation only where it has an effect.

use super::{ALL_LANES, Lanes, each, lanes_where};
use crate::number::Class;
use crate::program::{DefinedWhen, LaneFn, Pc, Reg, Row};

/// Where an undefined value came from.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Unwritten(Reg),
    /// An instruction whose result is unspecified for the operands that it had.
    Unspecified(Pc),
}

pub(super) struct Registers {
    rows: Vec<Row>,
    defined: Vec<Lanes>,
    /// For each row, the origin of its most recent undefined lanes.
    origins: Vec<Origin>,
}

impl std::ops::Index<Reg> for Registers {
    type Output = Row;

    fn index(&self, reg: Reg) -> &Row {
        &self.rows[reg.0 as usize]
    }
}

impl Registers {
    pub fn new(count: usize) -> Self {
        Registers {
            rows: bytemuck::zeroed_vec(count),
            defined: vec![0; count],
            origins: Vec::new(),
        }
    }

    /// Makes every row undefined, but for the inputs.
    pub fn reset(&mut self, inputs: impl Iterator<Item = Reg>) {
        self.defined.fill(0);
        inputs.for_each(|reg| self.defined[reg.0 as usize] = ALL_LANES);
        self.origins.clear();
        self.origins.extend((0..self.rows.len() as u32).map(|row| Origin::Unwritten(Reg(row))));
    }

    pub fn defined(&self, reg: Reg) -> Lanes {
        self.defined[reg.0 as usize]
    }

    pub fn origin(&self, reg: Reg) -> Origin {
        self.origins[reg.0 as usize]
    }

    /// Writes defined values.
    pub fn write(&mut self, reg: Reg, lanes: Lanes, values: &Row) {
        let row = &mut self.rows[reg.0 as usize];
        if lanes == ALL_LANES {
            *row = *values;
        } else {
            each(lanes).for_each(|lane| row[lane] = values[lane]);
        }
        self.defined[reg.0 as usize] |= lanes;
    }

    pub fn undefine(&mut self, reg: Reg, lanes: Lanes, origin: Origin) {
        if lanes != 0 {
            self.defined[reg.0 as usize] &= !lanes;
            self.origins[reg.0 as usize] = origin;
        }
    }

    /// Writes values that are defined where all of `operands` are.
    pub fn derive(&mut self, result: Reg, lanes: Lanes, values: &Row, operands: &[Reg]) {
        let undefined = lanes & !self.all_defined(operands);
        let origin = self.blame(operands, undefined);
        self.write(result, lanes, values);
        origin.into_iter().for_each(|origin| self.undefine(result, undefined, origin));
    }

    pub fn lanewise(
        &mut self,
        (result, lanes): (Reg, Lanes),
        operands: [Reg; 4],
        function: LaneFn,
        rule: DefinedWhen,
        pc: Pc,
    ) {
        let [a, b, c, d] = operands;
        let values = function([&self[a], &self[b], &self[c], &self[d]]);
        let undefined = lanes & !self.result_defined(operands, lanes, rule);
        if undefined == 0 {
            return self.write(result, lanes, &values);
        }
        let origin = self.blame(&operands, undefined).unwrap_or(Origin::Unspecified(pc));
        self.write(result, lanes, &values);
        self.undefine(result, undefined, origin);
    }

    fn all_defined(&self, operands: &[Reg]) -> Lanes {
        operands.iter().fold(ALL_LANES, |lanes, &operand| lanes & self.defined(operand))
    }

    fn blame(&self, operands: &[Reg], undefined: Lanes) -> Option<Origin> {
        let culprit = operands.iter().find(|&&operand| undefined & !self.defined(operand) != 0);
        culprit.map(|&operand| self.origin(operand))
    }

    fn result_defined(&self, operands: [Reg; 4], lanes: Lanes, rule: DefinedWhen) -> Lanes {
        let all = self.all_defined(&operands);
        let [a, b, c, _] = operands;
        let holding = |reg, value| self.defined(reg) & lanes_where(&self[reg], |own| own == value);
        match rule {
            DefinedWhen::QuotientFits(ty) if ty.class == Class::Signed => {
                let overflows = holding(a, 1 << (ty.bits - 1)) & holding(b, ty.mask());
                all & !holding(b, 0) & !overflows
            }
            DefinedWhen::QuotientFits(_) => all & !holding(b, 0),
            _ if lanes & !all == 0 => all,
            DefinedWhen::OperandsAre => all,
            DefinedWhen::SelectedIs => {
                holding(c, 1) & self.defined(a) | holding(c, 0) & self.defined(b)
            }
            DefinedWhen::OrEitherIs(value) => all | holding(a, value) | holding(b, value),
        }
    }
}
