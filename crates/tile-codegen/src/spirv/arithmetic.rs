//! The SPIR-V of each instruction that gives one value and touches no memory.
//!
//! Every float operation is marked `NoContraction`, without which drivers also regroup sums.

use rspirv::dr::Operand;
use rspirv::spirv::{self, Capability, Decoration, GlslStd450Op as Glsl, Op, Word};
use smallvec::SmallVec;
use tile_ir::{BinaryOp, CompareOp, Dtype, Scalar, UnaryOp};

use super::Writer;
use super::types::Type;
use crate::DeviceFeature;
use crate::thread::{Inst, Kind, Rough};

impl Writer<'_> {
    pub(super) fn compute(&mut self, inst: &Inst) -> Word {
        let x: SmallVec<[Word; 4]> = inst.operands.iter().map(|&reg| self.id(reg)).collect();
        let to = self.dtype(inst.results[0]);
        let (ty, from) = (self.type_of(to), inst.operands.first().map_or(to, |&x| self.dtype(x)));
        match inst.kind {
            Kind::Parameter(source) => self.parameter(source, ty),
            Kind::ThreadId => self.thread_id(),
            Kind::BlockId => self.block_id(),
            Kind::SharedAddress(buffer) => self.word(self.program.buffer(buffer).offset as u32),
            Kind::Unary(op) => self.unary(op, from, ty, x[0]),
            Kind::Binary(op) => self.binary(op, from, ty, inst),
            Kind::Approximate(op) => self.roughly(op, from, ty, &x),
            Kind::MulWide => {
                let wide = [x[0], x[1]].map(|factor| self.op(Op::UConvert, ty, &[factor]));
                self.op(Op::IMul, ty, &wide)
            }
            Kind::MulAdd => {
                let feature =
                    if to == Dtype::F64 { DeviceFeature::Fma64 } else { DeviceFeature::Fma32 };
                let id = match self.take(&[feature]) {
                    true => self.op(Op::FmaKHR, ty, &x),
                    false => self.extended(Glsl::Fma, ty, &x),
                };
                self.exactly(id)
            }
            Kind::Compare(op) => self.op(comparison(op, from), ty, &x),
            Kind::Select => self.op(Op::Select, ty, &x),
            Kind::Convert(_) => self.convert(from, to, x[0]),
            Kind::Bitcast(_) if self.type_of(from) == ty => x[0],
            Kind::Bitcast(_) => self.op(Op::Bitcast, ty, &x),
            Kind::Join => self.join(&x),
            Kind::Pack(element) => self.pack(element, &x),
            Kind::Unpack(element, index) => {
                let [first, bits] =
                    [index as u32 * element.bits(), element.bits()].map(|bits| self.word(bits));
                let signed = element.is_signed_int();
                let op = if signed { Op::BitFieldSExtract } else { Op::BitFieldUExtract };
                self.op(op, ty, &[x[0], first, bits])
            }
            Kind::Shuffle(mask) => {
                self.capability(Capability::GroupNonUniformShuffle);
                let [scope, mask] = [spirv::Scope::Subgroup as u32, mask].map(|x| self.word(x));
                self.op(Op::GroupNonUniformShuffleXor, ty, &[scope, x[0], mask])
            }
            kind => unreachable!("SPIR-V has no {kind:?}"),
        }
    }

    fn exactly(&mut self, id: Word) -> Word {
        self.out.decorate(id, Decoration::NoContraction, []);
        id
    }

    fn unary(&mut self, op: UnaryOp, dtype: Dtype, ty: Word, x: Word) -> Word {
        let extended = match op {
            UnaryOp::Neg if dtype.is_float() => return self.op(Op::FNegate, ty, &[x]),
            UnaryOp::Neg => return self.op(Op::SNegate, ty, &[x]),
            UnaryOp::Not if dtype == Dtype::Bool => return self.op(Op::LogicalNot, ty, &[x]),
            UnaryOp::Not => return self.op(Op::Not, ty, &[x]),
            UnaryOp::CountOnes => return self.op(Op::BitCount, ty, &[x]),
            UnaryOp::ReverseBits => return self.op(Op::BitReverse, ty, &[x]),
            UnaryOp::LeadingZeros => {
                let (top, highest) = (self.word(31), self.extended(Glsl::FindUMsb, ty, &[x]));
                return self.op(Op::ISub, ty, &[top, highest]);
            }
            UnaryOp::Abs if dtype.is_float() => Glsl::FAbs,
            UnaryOp::Abs => Glsl::SAbs,
            UnaryOp::Floor => Glsl::Floor,
            UnaryOp::Ceil => Glsl::Ceil,
            UnaryOp::Trunc => Glsl::Trunc,
            UnaryOp::RoundTiesEven => Glsl::RoundEven,
            UnaryOp::Sqrt => unreachable!("a square root is built from an estimate"),
        };
        self.extended(extended, ty, &[x])
    }

    /// A divisor or a count that is not a safe constant is guarded here, whatever is known of it:
    /// the instruction may run where its result is not wanted, and those facts do not hold.
    fn binary(&mut self, op: BinaryOp, dtype: Dtype, ty: Word, inst: &Inst) -> Word {
        let [x, mut y] = [0, 1].map(|index| self.id(inst.operands[index]));
        let right = self.program.regs[inst.operands[1].index()];
        let (right_type, mut known) = (self.type_of(right.dtype), right.constant.map(Scalar::bits));
        let may_split = matches!(
            op,
            BinaryOp::And
                | BinaryOp::Or
                | BinaryOp::Xor
                | BinaryOp::Shl
                | BinaryOp::Shr
                | BinaryOp::Div
                | BinaryOp::Rem
        );
        if self.machine.mishandles_64_bits
            && may_split
            && dtype.size() == 8
            && known.take().is_some()
        {
            y = self.hidden(y, right.dtype);
        }
        let last = u64::from(dtype.bits() - 1);
        match op {
            BinaryOp::Div | BinaryOp::Rem if known.is_none_or(|divisor| divisor == 0) => {
                let one = self.constant(Scalar::from_int(dtype, 1));
                y = self.extended(Glsl::UMax, ty, &[y, one]);
            }
            BinaryOp::Shl | BinaryOp::Shr if known.is_none_or(|count| count > last) => {
                let mask = self.constant(Scalar::from_bits(right.dtype, last));
                y = self.op(Op::BitwiseAnd, right_type, &[y, mask]);
            }
            BinaryOp::Min | BinaryOp::Max => return self.extended(extreme(op, dtype), ty, &[x, y]),
            _ => {}
        }
        let id = self.op(opcode(op, dtype), ty, &[x, y]);
        if dtype.is_float() { self.exactly(id) } else { id }
    }

    fn roughly(&mut self, op: Rough, dtype: Dtype, ty: Word, x: &[Word]) -> Word {
        let extended = match op {
            Rough::Recip => {
                let one = self.constant(Scalar::from_f64(dtype, 1.0));
                return self.op(Op::FDiv, ty, &[one, x[0]]);
            }
            Rough::Div => return self.op(Op::FDiv, ty, x),
            Rough::MulAdd => Glsl::Fma,
            Rough::Exp2 => Glsl::Exp2,
            Rough::Log2 => Glsl::Log2,
            Rough::Rsqrt => Glsl::InverseSqrt,
            Rough::Sqrt => Glsl::Sqrt,
            Rough::Sin | Rough::Cos | Rough::Tanh => unreachable!("Vulkan's {op:?} is too rough"),
        };
        self.extended(extended, ty, x)
    }

    /// Those between floats are marked exact, or a driver may drop one that the next undoes.
    fn convert(&mut self, from: Dtype, to: Dtype, x: Word) -> Word {
        let ty = self.type_of(to);
        let op = match (from.is_float(), to.is_float()) {
            _ if from == Dtype::F16 => {
                let pair = self.ty(Type::Vector(ty, 2));
                let both = self.extended(Glsl::UnpackHalf2x16, pair, &[x]);
                let both = self.exactly(both);
                return self.part(both, ty, 0);
            }
            _ if to == Dtype::F16 => {
                let half = self.ty(Type::Float(16));
                let (pair, rounded) =
                    (self.ty(Type::Vector(half, 2)), self.op(Op::FConvert, half, &[x]));
                let both = [self.exactly(rounded); 2];
                let both = self.op(Op::CompositeConstruct, pair, &both);
                return self.op(Op::Bitcast, ty, &[both]);
            }
            (true, true) => Op::FConvert,
            (true, false) if to.is_signed_int() => Op::ConvertFToS,
            (true, false) => Op::ConvertFToU,
            (false, true) if from.is_signed_int() => Op::ConvertSToF,
            (false, true) => Op::ConvertUToF,
            (false, false) if from.size() == to.size() => return x,
            (false, false) if from.is_signed_int() => Op::SConvert,
            (false, false) => Op::UConvert,
        };
        let id = self.op(op, ty, &[x]);
        if op == Op::FConvert { self.exactly(id) } else { id }
    }

    fn pack(&mut self, element: Dtype, parts: &[Word]) -> Word {
        let (ty, bits) = (self.type_of(Dtype::U32), self.word(element.bits()));
        (1..parts.len()).fold(parts[0], |word, index| {
            let first = self.word(index as u32 * element.bits());
            self.op(Op::BitFieldInsert, ty, &[word, parts[index], first, bits])
        })
    }

    /// The `u64` of two `u32`.
    pub(super) fn join(&mut self, halves: &[Word]) -> Word {
        let (ty, bits) = (self.type_of(Dtype::U64), self.word(32));
        let [low, high] = [halves[0], halves[1]].map(|half| self.op(Op::UConvert, ty, &[half]));
        let raised = self.op(Op::ShiftLeftLogical, ty, &[high, bits]);
        self.op(Op::BitwiseOr, ty, &[low, raised])
    }

    pub(super) fn part(&mut self, vector: Word, ty: Word, index: u32) -> Word {
        let operands = vec![Operand::IdRef(vector), Operand::LiteralBit32(index)];
        self.append(Op::CompositeExtract, Some(ty), operands)
    }
}

fn opcode(op: BinaryOp, dtype: Dtype) -> Op {
    let (float, truth) = (dtype.is_float(), dtype == Dtype::Bool);
    match op {
        BinaryOp::Add if float => Op::FAdd,
        BinaryOp::Sub if float => Op::FSub,
        BinaryOp::Mul if float => Op::FMul,
        BinaryOp::And if truth => Op::LogicalAnd,
        BinaryOp::Or if truth => Op::LogicalOr,
        BinaryOp::Xor if truth => Op::LogicalNotEqual,
        BinaryOp::Add => Op::IAdd,
        BinaryOp::Sub => Op::ISub,
        BinaryOp::Mul => Op::IMul,
        BinaryOp::And => Op::BitwiseAnd,
        BinaryOp::Or => Op::BitwiseOr,
        BinaryOp::Xor => Op::BitwiseXor,
        BinaryOp::Shl => Op::ShiftLeftLogical,
        BinaryOp::Shr if dtype.is_signed_int() => Op::ShiftRightArithmetic,
        BinaryOp::Shr => Op::ShiftRightLogical,
        BinaryOp::Div if !float && !dtype.is_signed_int() => Op::UDiv,
        BinaryOp::Rem if !float && !dtype.is_signed_int() => Op::UMod,
        _ => unreachable!("`{}` of {dtype} is built from other instructions", op.name()),
    }
}

fn extreme(op: BinaryOp, dtype: Dtype) -> Glsl {
    let [min, max] = match dtype {
        _ if dtype.is_float() => [Glsl::NMin, Glsl::NMax],
        _ if dtype.is_signed_int() => [Glsl::SMin, Glsl::SMax],
        _ => [Glsl::UMin, Glsl::UMax],
    };
    if op == BinaryOp::Min { min } else { max }
}

fn comparison(op: CompareOp, dtype: Dtype) -> Op {
    let [float, signed, unsigned] = match op {
        CompareOp::Eq => [Op::FOrdEqual, Op::IEqual, Op::IEqual],
        CompareOp::Ne => [Op::FUnordNotEqual, Op::INotEqual, Op::INotEqual],
        CompareOp::Lt => [Op::FOrdLessThan, Op::SLessThan, Op::ULessThan],
        CompareOp::Le => [Op::FOrdLessThanEqual, Op::SLessThanEqual, Op::ULessThanEqual],
        CompareOp::Gt => [Op::FOrdGreaterThan, Op::SGreaterThan, Op::UGreaterThan],
        CompareOp::Ge => [Op::FOrdGreaterThanEqual, Op::SGreaterThanEqual, Op::UGreaterThanEqual],
    };
    match dtype {
        _ if dtype.is_float() => float,
        _ if dtype.is_signed_int() => signed,
        _ => unsigned,
    }
}
