//! The PTX of each instruction that has no blocks.

use std::fmt;

use smallvec::SmallVec;
use tile_ir::{AtomicOp, BinaryOp, CompareOp, Dtype, UnaryOp};

use super::names::{self, Name, bits, storage, value};
use super::{Printer, SHARED, statement};
use crate::SlotSource;
use crate::thread::{Inst, Kind, Reg, Rough, Scope, Space, Update};

/// Operands with commas between them. `{:#}` puts braces round more than one.
pub(super) struct List(SmallVec<[Name; 4]>);

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if f.alternate() && self.0.len() > 1 { ("{", "}") } else { ("", "") };
        for (index, name) in self.0.iter().enumerate() {
            write!(f, "{}{name}", if index == 0 { open } else { ", " })?;
        }
        f.write_str(close)
    }
}

impl Printer<'_> {
    pub(super) fn instruction(&mut self, inst: &Inst) {
        let (x, dtype) =
            (&inst.operands, inst.operands.first().map_or(Dtype::U32, |&first| self.dtype(first)));
        match inst.kind {
            Kind::Parameter(source) => self.parameter(source, inst.results[0]),
            Kind::ThreadId => self.read_special(inst.results[0], "%tid.x"),
            Kind::BlockId => self.read_special(inst.results[0], "%ctaid.x"),
            Kind::BlockCount => self.read_special(inst.results[0], "%nctaid.x"),
            Kind::HiddenZero => self.read_special(inst.results[0], "%ctaid.z"),
            Kind::SpreadId => self.read_special(inst.results[0], "%ctaid.y"),
            Kind::SharedAddress(buffer) => {
                let address = self.names.of(inst.results[0]);
                statement!(self, "mov.u32 {address}, {SHARED}");
                statement!(
                    self,
                    "add.u32 {address}, {address}, {}",
                    self.program.buffer(buffer).offset
                );
            }
            Kind::TableAddress(table) => self.read_special(inst.results[0], &names::table(table)),
            Kind::Unary(op) => self.plain(format_args!("{}", unary(op, dtype)), inst),
            Kind::Binary(op) => {
                self.plain(format_args!("{}.{}", binary(op, dtype), binary_type(op, dtype)), inst)
            }
            Kind::KeepingNan(op) => self.plain(format_args!("{}.NaN.{dtype}", op.name()), inst),
            Kind::Approximate(op) => self.plain(format_args!("{}.f32", approximate(op)), inst),
            Kind::MulWide => self.plain(format_args!("mul.wide.u32"), inst),
            Kind::MulAdd => self.plain(format_args!("fma.rn.{dtype}"), inst),
            Kind::Compare(CompareOp::Ne) if dtype.is_float() => {
                self.plain(format_args!("setp.neu.{dtype}"), inst)
            }
            Kind::Compare(op) => {
                self.plain(format_args!("setp.{}.{}", op.name(), value(dtype)), inst)
            }
            Kind::Select => {
                let operands = self.list(&[inst.results[0], x[1], x[2], x[0]]);
                statement!(self, "selp.{} {operands}", storage(self.dtype(x[1])));
            }
            Kind::Convert(to) if !self.program.only_renames(inst) => {
                self.plain(
                    format_args!("cvt{}.{}.{}", rounding(dtype, to), value(to), value(dtype)),
                    inst,
                );
            }
            Kind::Convert(_) | Kind::Bitcast(_) | Kind::Unset => {}
            Kind::RoundToTf32 => self.plain(format_args!("cvt.rna.tf32.f32"), inst),
            Kind::Pack(element) => self.pack(element, inst),
            Kind::PackConverted(to) if to.size() == 1 => {
                let (bytes, singles) =
                    (self.names.temporary(Dtype::U16), self.registers(&[x[1], x[0]]));
                statement!(self, "cvt.rn.satfinite.{to}x2.f32 {bytes}, {singles}");
                let word = self.names.of(inst.results[0]);
                statement!(self, "cvt.u32.u16 {word}, {bytes}");
            }
            Kind::WidenPair(from) => {
                let (bytes, word) = (self.names.temporary(Dtype::U16), self.register(x[0]));
                statement!(self, "cvt.u16.u32 {bytes}, {word}");
                let halves = self.names.of(inst.results[0]);
                statement!(self, "cvt.rn.f16x2.{from}x2 {halves}, {bytes}");
            }
            Kind::PairMulAdd(element) => {
                let operands = self.registers(&[inst.results[0], x[0], x[1], x[2]]);
                statement!(self, "fma.rn.{element}x2 {operands}");
            }
            Kind::Bytes(picks) => {
                let selector = picks.iter().rfold(0, |upper, &pick| upper << 4 | u32::from(pick));
                let operands = self.list(&[inst.results[0], x[0], x[1]]);
                statement!(self, "prmt.b32 {operands}, {selector:#x}");
            }
            Kind::PackConverted(to) => {
                let operands = self.list(&[inst.results[0], x[1], x[0]]);
                statement!(self, "cvt.rn.{to}x2.f32 {operands}");
            }
            Kind::Unpack(element, index) => self.unpack(element, index, inst),
            Kind::Shuffle(mask) => {
                let operands = self.registers(&[inst.results[0], x[0]]);
                statement!(self, "shfl.sync.bfly.b32 {operands}, {mask}, 31, -1");
            }
            Kind::Mma(element) => self.product(element, inst),
            Kind::Join => {
                let (whole, halves) = (self.names.of(inst.results[0]), self.registers(x));
                statement!(self, "mov.b64 {whole}, {halves:#}");
            }
            Kind::InBlock => self.plain(format_args!("mapa.shared::cluster.u32"), inst),
            Kind::Copy => self.assign(&inst.results, x),
            Kind::Assign => self.assign(&x[..1], &x[1..]),
            Kind::Load { space, bytes, offset } => self.load(space, bytes, offset, inst),
            Kind::LoadMatrices { transposed, offset } => {
                let (words, address) = (self.list(&inst.results), self.register(x[0]));
                statement!(
                    self,
                    "ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {words:#}, [{address}+{offset}]",
                    if transposed { ".trans" } else { "" }
                );
            }
            Kind::Store { space, bytes, offset } => {
                let (guard, address, words) =
                    (self.guard(x[0]), self.register(x[1]), self.registers(&x[2..]));
                statement!(
                    self,
                    "{guard}st.{}{} [{address}+{offset}], {words:#}",
                    space_name(space),
                    access_type(bytes, x.len() - 2)
                );
            }
            Kind::CopyAsync { bytes, to_offset, from_offset } => {
                self.copy_async(bytes, to_offset, from_offset, inst)
            }
            Kind::Atomic(update) => self.atomic(update, inst),
            Kind::Exit => statement!(self, "ret"),
            Kind::Commit => statement!(self, "cp.async.commit_group"),
            Kind::Wait(unfinished) => statement!(self, "cp.async.wait_group {unfinished}"),
            Kind::Barrier(Scope::Block) => statement!(self, "bar.sync 0"),
            Kind::Barrier(Scope::First(threads)) => statement!(self, "bar.sync 1, {threads}"),
            Kind::Barrier(Scope::Cluster) => {
                statement!(self, "barrier.cluster.arrive.aligned");
                statement!(self, "barrier.cluster.wait.aligned");
            }
            Kind::Hopper(kind) => self.hopper(kind, inst),
            Kind::Matrix(_) => unreachable!("PTX has no cooperative matrices"),
            Kind::Touch(..) | Kind::If | Kind::Loop => {
                unreachable!("{:?} is not one instruction", inst.kind)
            }
        }
    }

    /// An instruction that lists its result, then its operands.
    fn plain(&mut self, opcode: fmt::Arguments<'_>, inst: &Inst) {
        let mut operands = self.list(&inst.results);
        for &operand in &inst.operands {
            operands.0.push(if self.dtype(operand) == Dtype::Bool {
                self.register(operand)
            } else {
                self.names.of(operand)
            });
        }
        statement!(self, "{opcode} {operands}");
    }

    fn read_special(&mut self, result: Reg, special: &str) {
        let (bits, result) = (self.dtype(result).bits(), self.names.of(result));
        statement!(self, "mov.u{bits} {result}, {special}");
    }

    fn parameter(&mut self, source: SlotSource, result: Reg) {
        let index = self
            .slots
            .iter()
            .position(|slot| slot.source == source)
            .expect("every parameter has a slot");
        let name = self.names.of(result);
        if matches!(source, SlotSource::TensorMap(_)) {
            statement!(self, "mov.b64 {name}, param_{index}");
            return statement!(self, "cvta.param.u64 {name}, {name}");
        }
        statement!(self, "ld.param.{} {name}, [param_{index}]", bits(self.dtype(result)));
        if matches!(source, SlotSource::Address(_)) {
            statement!(self, "cvta.to.global.u64 {name}, {name}");
        }
    }

    fn product(&mut self, element: Dtype, inst: &Inst) {
        let (operands, sums) = inst.operands.split_at(inst.operands.len() - inst.results.len());
        let (left, right) = operands.split_at(operands.len() * 2 / 3);
        let [d, a, b, c] = [&inst.results[..], left, right, sums].map(|regs| self.registers(regs));
        let (depth, sum, element) = (
            8 * left.len() / element.size(),
            value(self.dtype(sums[0])),
            names::multiplied(element),
        );
        statement!(
            self,
            "mma.sync.aligned.m16n8k{depth}.row.col.{sum}.{element}.{element}.{sum} {{{d}}}, {{{a}}}, {{{b}}}, {{{c}}}"
        );
    }

    fn pack(&mut self, element: Dtype, inst: &Inst) {
        let (word, parts) = (self.names.of(inst.results[0]), self.registers(&inst.operands));
        match (element.size(), &parts.0[..]) {
            (_, [only]) if element.is_float() => statement!(self, "cvt.u32.u16 {word}, {only}"),
            _ if element.is_float() => statement!(self, "mov.b32 {word}, {parts:#}"),
            (2, _) => statement!(self, "prmt.b32 {word}, {parts}, 0x5410"),
            (_, [first, second, third, fourth]) => {
                let upper = self.names.temporary(Dtype::U32);
                statement!(self, "prmt.b32 {word}, {first}, {second}, 0x40");
                statement!(self, "prmt.b32 {upper}, {third}, {fourth}, 0x40");
                statement!(self, "prmt.b32 {word}, {word}, {upper}, 0x5410");
            }
            _ => statement!(self, "prmt.b32 {word}, {parts}, 0x40"),
        }
    }

    fn unpack(&mut self, element: Dtype, index: usize, inst: &Inst) {
        let (result, word) = (self.names.of(inst.results[0]), self.names.of(inst.operands[0]));
        if element.is_float() {
            let halves = List(
                (0..2)
                    .map(|half| if half == index { result } else { self.names.temporary(element) })
                    .collect(),
            );
            statement!(self, "mov.b32 {halves:#}, {word}");
        } else {
            let ty = value(self.dtype(inst.results[0]));
            statement!(
                self,
                "bfe.{ty} {result}, {word}, {}, {}",
                index as u32 * element.bits(),
                element.bits()
            );
        }
    }

    /// The guard, address and results of a read that gives zeros where its predicate is false.
    fn guarded_read(&mut self, inst: &Inst) -> (String, Name, List) {
        let (guard, address, results) = (
            self.guard(inst.operands[0]),
            self.register(inst.operands[1]),
            self.list(&inst.results),
        );
        if !guard.is_empty() {
            let ty = bits(self.dtype(inst.results[0]));
            results.0.iter().for_each(|result| statement!(self, "mov.{ty} {result}, 0"));
        }
        (guard, address, results)
    }

    fn atomic(&mut self, Update { space, op, ordering }: Update, inst: &Inst) {
        let ((guard, address, old), operands) =
            (self.guarded_read(inst), self.registers(&inst.operands[2..]));
        let dtype = self.dtype(inst.results[0]);
        let (name, ty) = match op.combiner() {
            Some(BinaryOp::Add) if dtype == Dtype::F16 => ("add.noftz", value(dtype)),
            Some(op) => (op.name(), binary_type(op, dtype)),
            None => (if op == AtomicOp::Exchange { "exch" } else { "cas" }, bits(dtype)),
        };
        let scope = if space == Space::Shared { "cta" } else { "gpu" };
        statement!(
            self,
            "{guard}atom.{}.{scope}.{}.{name}.{ty} {old}, [{address}], {operands}",
            ordering.name(),
            space_name(space)
        );
    }

    fn load(&mut self, space: Space, bytes: usize, offset: i32, inst: &Inst) {
        let (guard, address, words) = self.guarded_read(inst);
        statement!(
            self,
            "{guard}ld.{}{} {words:#}, [{address}+{offset}]",
            space_name(space),
            access_type(bytes, inst.results.len())
        );
    }

    fn copy_async(&mut self, bytes: usize, to_offset: i32, from_offset: i32, inst: &Inst) {
        let [wanted, to, from, present] = inst.operands[..] else {
            unreachable!("a copy has four operands")
        };
        let (guard, to, from) = (self.guard(wanted), self.register(to), self.register(from));
        let mut extent = self.register(present);
        if self.dtype(present) == Dtype::Bool {
            let absent = self.names.temporary(Dtype::Bool);
            statement!(self, "not.pred {absent}, {extent}");
            extent = absent;
        }
        // Only whole 16-byte copies can bypass the L1 cache.
        let cache = if bytes == 16 { "cg" } else { "ca" };
        statement!(
            self,
            "{guard}cp.async.{cache}.shared.global [{to}+{to_offset}], [{from}+{from_offset}], {bytes}, {extent}"
        );
    }

    /// What goes before an instruction that runs only if `predicate` holds.
    pub(super) fn guard(&mut self, predicate: Reg) -> String {
        match self.names.of(predicate) {
            Name::Constant(truth) if truth.bits() != 0 => String::new(),
            _ => format!("@{} ", self.register(predicate)),
        }
    }

    pub(super) fn list(&mut self, regs: &[Reg]) -> List {
        List(regs.iter().map(|&reg| self.names.of(reg)).collect())
    }

    pub(super) fn registers(&mut self, regs: &[Reg]) -> List {
        List(regs.iter().map(|&reg| self.register(reg)).collect())
    }
}

fn unary(op: UnaryOp, dtype: Dtype) -> String {
    let round = |mode: &str| format!("cvt.{mode}.{dtype}.{dtype}");
    match op {
        UnaryOp::Neg | UnaryOp::Abs => format!("{}.{}", op.name(), value(dtype)),
        UnaryOp::Not => format!("not.{}", bits(dtype)),
        UnaryOp::CountOnes => format!("popc.{}", bits(dtype)),
        UnaryOp::LeadingZeros => format!("clz.{}", bits(dtype)),
        UnaryOp::ReverseBits => format!("brev.{}", bits(dtype)),
        UnaryOp::Sqrt => format!("sqrt.rn.{dtype}"),
        UnaryOp::Floor => round("rmi"),
        UnaryOp::Ceil => round("rpi"),
        UnaryOp::Trunc => round("rzi"),
        UnaryOp::RoundTiesEven => round("rni"),
    }
}

fn approximate(op: Rough) -> &'static str {
    match op {
        Rough::Exp2 => "ex2.approx.ftz",
        Rough::Log2 => "lg2.approx.ftz",
        Rough::Recip => "rcp.approx.ftz",
        Rough::Sin => "sin.approx.ftz",
        Rough::Cos => "cos.approx.ftz",
        Rough::Tanh => "tanh.approx",
        Rough::Rsqrt => "rsqrt.approx.ftz",
        Rough::Sqrt => "sqrt.approx.ftz",
        Rough::Div => "div.approx.ftz",
        Rough::MulAdd => "fma.rn",
    }
}

fn binary(op: BinaryOp, dtype: Dtype) -> &'static str {
    match op {
        BinaryOp::Mul if dtype.is_int() => "mul.lo",
        // Without a rounding mode the assembler may fuse as it likes.
        BinaryOp::Add if dtype.is_float() => "add.rn",
        BinaryOp::Sub if dtype.is_float() => "sub.rn",
        BinaryOp::Mul => "mul.rn",
        BinaryOp::Div if dtype.is_float() => "div.rn",
        _ => op.name(),
    }
}

fn binary_type(op: BinaryOp, dtype: Dtype) -> &'static str {
    if matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::Shl) {
        bits(dtype)
    } else {
        value(dtype)
    }
}

fn rounding(from: Dtype, to: Dtype) -> &'static str {
    match (from.is_float(), to.is_float()) {
        (true, false) => ".rzi",
        (false, true) => ".rn",
        (true, true) if to.size() < from.size() => ".rn",
        _ => "",
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Global => "global",
        Space::ReadOnly | Space::Table(_) => "global.nc",
        Space::Shared => "shared",
        Space::Cluster => "shared::cluster",
    }
}

/// The type of an access of `bytes` that has this many words.
fn access_type(bytes: usize, words: usize) -> String {
    match words {
        1 => format!(".u{}", 8 * bytes),
        _ => format!(".v{words}.u{}", 8 * bytes / words),
    }
}
