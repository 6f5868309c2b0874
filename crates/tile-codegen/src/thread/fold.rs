//! The simplifications that each pure instruction goes through. All are exact.
//!
//! Besides constants and identities, they narrow: `usize` is 64 bits, which costs a GPU two or more
//! instructions for each op, so work whose bounds are known to fit is done in 32.

use smallvec::SmallVec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, Dtype, OpKind, Scalar, UnaryOp};

use super::{Builder, Kind, Reg, register_type};

/// The tile op with the same meaning, where there is one.
fn meaning(kind: Kind) -> Option<OpKind> {
    Some(match kind {
        Kind::Unary(op) => OpKind::Unary(op),
        Kind::Binary(op) => OpKind::Binary(op),
        Kind::MulWide => OpKind::Binary(BinaryOp::Mul),
        Kind::MulAdd => OpKind::MulAdd,
        Kind::Compare(op) => OpKind::Compare(op),
        Kind::Select => OpKind::Select,
        Kind::Convert(dtype) => OpKind::Cast(dtype),
        Kind::Bitcast(dtype) => OpKind::Bitcast(dtype),
        _ => return None,
    })
}

impl Builder {
    /// The result of a pure instruction.
    pub fn pure(&mut self, kind: Kind, operands: &[Reg]) -> Reg {
        let from = self.dtype(operands[0]);
        let dtype = match kind {
            Kind::Compare(_) => Dtype::Bool,
            Kind::Select => self.dtype(operands[1]),
            Kind::Convert(dtype) | Kind::Bitcast(dtype) => dtype,
            Kind::MulWide | Kind::Join => Dtype::U64,
            Kind::Pack(_)
            | Kind::PackConverted(_)
            | Kind::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros) => Dtype::U32,
            Kind::Unpack(element, _) => register_type(element),
            _ => from,
        };
        let facts = match (kind, meaning(kind)) {
            (Kind::Unpack(element, _), _) => IntFacts::of_type(element),
            (_, Some(op)) => {
                IntFacts::elementwise(op, from, dtype, |index| self.facts(operands[index]))
            }
            _ => IntFacts::of_type(dtype),
        };
        self.fold(kind, operands, dtype, facts)
    }

    /// `x op y`, where the caller knows more of the result than the operands' facts show.
    pub fn binary_within(&mut self, op: BinaryOp, x: Reg, y: Reg, facts: IntFacts) -> Reg {
        let result = self.fold(Kind::Binary(op), &[x, y], self.dtype(x), facts);
        // If it was done in 32 bits, the facts hold there too.
        let narrow = match self.definition(result) {
            Some((Kind::Convert(_), &[narrow])) if self.dtype(narrow) == Dtype::U32 => narrow,
            _ => result,
        };
        if self.constant_of(result).is_none() {
            [narrow, result].into_iter().for_each(|reg| self.assume(reg, facts));
        }
        result
    }

    fn fold(&mut self, kind: Kind, operands: &[Reg], dtype: Dtype, facts: IntFacts) -> Reg {
        let known = facts.value().map(|value| Scalar::from_int(dtype, value));
        if let Some(constant) = known.or_else(|| self.evaluate(kind, operands)) {
            return self.constant(constant.cast(dtype));
        }
        let simpler = self
            .simplify(kind, operands)
            .or_else(|| self.narrow(kind, operands, facts))
            .or_else(|| self.legalise(kind, operands));
        simpler.unwrap_or_else(|| self.share(kind, operands, dtype, facts))
    }

    fn evaluate(&self, kind: Kind, operands: &[Reg]) -> Option<Scalar> {
        let constants: SmallVec<[Scalar; 4]> =
            operands.iter().map(|&reg| self.constant_of(reg)).collect::<Option<_>>()?;
        match kind {
            Kind::Pack(element) => {
                let bits = |scalar: &Scalar| Scalar::from_bits(element, scalar.bits()).bits();
                Some(Scalar::from_bits(
                    Dtype::U32,
                    constants.iter().rfold(0, |word, next| word << element.bits() | bits(next)),
                ))
            }
            Kind::Unpack(element, index) => Some(Scalar::from_bits(
                element,
                constants[0].bits() >> (index as u32 * element.bits()),
            )),
            _ => Scalar::evaluate(meaning(kind)?, &constants),
        }
    }

    fn simplify(&mut self, kind: Kind, operands: &[Reg]) -> Option<Reg> {
        match (kind, operands) {
            (Kind::Binary(op), &[x, y]) if !self.dtype(x).is_float() => {
                self.simplify_integer(op, x, y)
            }
            (Kind::Select, &[condition, x, y]) => self.simplify_select(condition, x, y),
            (Kind::Convert(dtype) | Kind::Bitcast(dtype), &[x]) if self.dtype(x) == dtype => {
                Some(x)
            }
            (Kind::Bitcast(dtype), &[x]) => {
                let (Kind::Bitcast(_), &[inner]) = self.definition(x)? else { return None };
                Some(self.bitcast(inner, dtype))
            }
            (Kind::Convert(dtype), &[x]) if dtype.is_int() && self.dtype(x).is_int() => {
                let (Kind::Convert(middle), &[inner]) = self.definition(x)? else { return None };
                let loses_nothing = dtype.size() <= middle.size() || self.facts(inner).fits(middle);
                (self.dtype(inner).is_int() && loses_nothing).then(|| self.convert(inner, dtype))
            }
            (Kind::Convert(Dtype::F32), &[x]) => self.widen_in_word(x),
            (Kind::Bytes(picks), &[x, y]) => self.simplify_bytes(picks, [x, y]),
            (Kind::Pack(element), _) => self.simplify_pack(element, operands),
            _ => None,
        }
    }

    fn simplify_integer(&mut self, op: BinaryOp, x: Reg, y: Reg) -> Option<Reg> {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let (left, right) = (self.facts(x), self.facts(y));
        if op.is_commutative() && self.constant_of(x).is_some() {
            return Some(self.binary(op, y, x));
        }
        let power =
            right.value().filter(|&value| value > 0 && value.count_ones() == 1 && left.min() >= 0);
        let keeps_all =
            |mask: i128| left.min() >= 0 && left.max() < 1 << mask.trailing_ones().min(64);
        match (op, right.value()) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => Some(x),
            (And, Some(mask)) if keeps_all(mask) => Some(x),
            (Or, Some(1)) if self.dtype(x) == Dtype::Bool => Some(y),
            (And | Or | Min | Max, _) if x == y => Some(x),
            (Min | Max, _) if left.max() <= right.min() => Some(if op == Min { x } else { y }),
            (Min | Max, _) if right.max() <= left.min() => Some(if op == Min { y } else { x }),
            (Shr, Some(count))
                if left.max() < self.dtype(x).int_range().1 >> 1 && left.min() >= 0 =>
            {
                let (Kind::Binary(Mul), &[base, factor]) = self.definition(x)? else { return None };
                let factor = self
                    .facts(factor)
                    .value()
                    .filter(|factor| i128::from(factor.trailing_zeros()) >= count)?;
                Some(self.with(Mul, base, factor >> count))
            }
            (Div, _) => power.map(|power| self.with(Shr, x, power.ilog2())),
            (Rem, _) => power.map(|power| self.with(And, x, power - 1)),
            (Add, Some(_)) => {
                let (base, addend) = self.split_addend(x)?;
                let sum = self.add(addend, y);
                Some(self.add(base, sum))
            }
            _ => None,
        }
    }

    fn simplify_select(&mut self, condition: Reg, x: Reg, y: Reg) -> Option<Reg> {
        match self.facts(condition).value() {
            Some(holds) => Some(if holds != 0 { x } else { y }),
            None if x == y => Some(x),
            None if self.dtype(x) == Dtype::Bool => {
                let fails = self.pure(Kind::Unary(UnaryOp::Not), &[condition]);
                let (first, second) = (self.and(condition, x), self.and(fails, y));
                Some(self.binary(BinaryOp::Or, first, second))
            }
            None => self.select_before_narrowing(condition, x, y),
        }
    }

    /// Does a 64-bit op in 32 bits if its operands allow, given the facts of its `result`.
    fn narrow(&mut self, kind: Kind, operands: &[Reg], result: IntFacts) -> Option<Reg> {
        let (Kind::Binary(_) | Kind::Compare(_), &[x, y]) = (kind, operands) else { return None };
        let dtype = self.dtype(x);
        if !matches!(dtype, Dtype::U64 | Dtype::I64)
            || !self.facts(x).fits(Dtype::U32)
            || !self.facts(y).fits(Dtype::U32)
        {
            return None;
        }
        let narrow_kind = match kind {
            Kind::Binary(BinaryOp::Shl | BinaryOp::Shr) if self.facts(y).max() >= 32 => {
                return None;
            }
            _ if result.fits(Dtype::U32) => kind,
            Kind::Binary(BinaryOp::Mul) => Kind::MulWide,
            _ => return None,
        };
        let halves = [x, y].map(|operand| self.convert(operand, Dtype::U32));
        let narrow = self.pure(narrow_kind, &halves);
        Some(if matches!(kind, Kind::Compare(_)) { narrow } else { self.convert(narrow, dtype) })
    }

    /// `reg` as a sum whose second term is a constant.
    fn split_addend(&self, reg: Reg) -> Option<(Reg, Reg)> {
        let (Kind::Binary(BinaryOp::Add), &[base, addend]) = self.definition(reg)? else {
            return None;
        };
        self.constant_of(addend).map(|_| (base, addend))
    }

    /// `base + index * scale`, with any constant term of `index` left where an immediate can take it.
    pub fn scaled_address(&mut self, base: Reg, index: Reg, scale: u64) -> Reg {
        let terms = self
            .split_addend(index)
            .map_or(vec![index], |(varying, constant)| vec![varying, constant]);
        terms.into_iter().fold(base, |address, term| {
            let bytes = self.with(BinaryOp::Mul, term, scale);
            self.add(address, bytes)
        })
    }

    /// An address as a register and the immediate offset that a memory instruction can add to it.
    pub fn split_address(&self, address: Reg) -> (Reg, i32) {
        let split = self.split_addend(address).and_then(|(base, addend)| {
            Some((base, i32::try_from(self.facts(addend).value()?).ok()?))
        });
        split.unwrap_or((address, 0))
    }
}
