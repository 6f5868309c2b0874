//! What stands round the instructions of a module: its entry, its modes and its inputs.

use rspirv::binary::{Assemble, Disassemble};
use rspirv::dr;
use rspirv::spirv::{self, BuiltIn, Capability, ExecutionMode, Op, StorageClass, Word};
use tile_ir::{Diagnostic, Dtype, Kernel, Mistake, Scalar, Span};

use super::Writer;
use super::memory::{Address, Unit};
use super::types::Type;
use super::variables::Variable;
use crate::machine::Machine;
use crate::thread::{Outline, Program, Space};
use crate::{DeviceFeature, GpuCode, Schedule, SlotSource, SpirVModule, Target};

const ENTRY: &str = "main";

/// The most bytes of a name that go into a module, as an instruction's length is limited.
const NAME_BYTES: usize = 1024;

pub(crate) fn write(
    kernel: &Kernel,
    program: Program,
    machine: Machine,
    schedule: Schedule,
) -> Result<GpuCode, Box<Diagnostic>> {
    let (slots, mut out) = (program.slots(), dr::Builder::new());
    let sources = kernel.sources().sources();
    let mut writer = Writer {
        kernel,
        program: &program,
        machine,
        slots: &slots,
        glsl: out.ext_inst_import("GLSL.std.450"),
        files: sources.iter().map(|source| out.string(literal(&source.file))).collect(),
        out,
        values: vec![None; program.regs.len()],
        types: Default::default(),
        constants: Default::default(),
        variables: Default::default(),
        capabilities: Vec::new(),
        needs: Default::default(),
        lacks: None,
        varied_zero: None,
        label: 0,
        span: Span::UNKNOWN,
    };
    writer.entry();
    if let Some((feature, span)) = writer.lacks {
        let (kernel, feature) = (&kernel.name, feature.name());
        let message =
            format!("`{kernel}` needs the Vulkan feature `{feature}`, which the device lacks");
        return Err(Diagnostic::new(Mistake::Limit, span, message).label("needed here").into());
    }
    let (needs, slots_in_buffer) = (writer.needs, writer.slots_in_buffer());
    let (module, Outline { threads, cluster, .. }) = (writer.out.module(), program.outline);
    let subgroup_size = 1 << machine.lane_bits;
    Ok(GpuCode {
        target: Target::SpirV,
        text: module.disassemble(),
        spirv: Some(SpirVModule {
            words: module.assemble(),
            subgroup_size,
            needs,
            slots_in_buffer,
        }),
        entry: ENTRY.into(),
        threads,
        shared_bytes: program.shared_bytes(),
        slots,
        schedule,
        features: program.features,
        maps: program.maps,
        cluster,
    })
}

/// A user's text as a string of the module, which a NUL would end.
fn literal(text: &str) -> String {
    text[..text.floor_char_boundary(NAME_BYTES)].replace('\0', "?")
}

impl Writer<'_> {
    fn entry(&mut self) {
        use Capability as C;
        self.out.set_version(1, 6);
        self.out.memory_model(
            spirv::AddressingModel::PhysicalStorageBuffer64,
            spirv::MemoryModel::Vulkan,
        );
        let memory = [
            C::PhysicalStorageBufferAddresses,
            C::VulkanMemoryModel,
            C::VulkanMemoryModelDeviceScope,
        ];
        for capability in [C::Shader, C::Int64, C::GroupNonUniform].into_iter().chain(memory) {
            self.capability(capability);
        }
        let void = self.out.type_void();
        let (signature, first) = (self.out.type_function(void, []), self.out.id());
        let function = self.out.begin_function(void, None, spirv::FunctionControl::NONE, signature);
        let function = function.expect("no function is open");
        self.begin(first);
        self.varied_zero = self.machine.ignores_guards.then(|| self.make_varied_zero());
        self.block(&self.program.body);
        self.out.ret().and_then(|()| self.out.end_function()).expect("a block is open");

        self.out.name(function, literal(&self.kernel.name));
        let mut interface: Vec<_> = self.variables.values().copied().collect();
        interface.sort_unstable();
        self.out.entry_point(spirv::ExecutionModel::GLCompute, function, ENTRY, interface);
        let size = [self.program.outline.threads as u32, 1, 1];
        self.out.execution_mode(function, ExecutionMode::LocalSize, size);
        self.float_controls(function);
    }

    /// Asks for all that the device offers, as some devices take a mode only for every width at once.
    fn float_controls(&mut self, function: Word) {
        use DeviceFeature as F;
        for (mode, features) in [
            (
                ExecutionMode::SignedZeroInfNanPreserve,
                [F::Specials16, F::Specials32, F::Specials64],
            ),
            (ExecutionMode::RoundingModeRTE, [F::Even16, F::Even32, F::Even64]),
            (ExecutionMode::DenormPreserve, [F::Subnormals16, F::Subnormals32, F::Subnormals64]),
        ] {
            for (feature, bits) in features.into_iter().zip([16, 32, 64]) {
                if self.take(&[feature]) {
                    self.out.execution_mode(function, mode, [bits]);
                }
            }
        }
    }

    /// Vulkan does not say which invocations form a subgroup, so threads are numbered by subgroup.
    pub(super) fn thread_id(&mut self) -> Word {
        let word = self.type_of(Dtype::U32);
        let [subgroup, lane] = [BuiltIn::SubgroupId, BuiltIn::SubgroupLocalInvocationId]
            .map(|input| self.built_in(input, word));
        let first = self.with(Op::ShiftLeftLogical, subgroup, self.machine.lane_bits as u32);
        self.op(Op::BitwiseOr, word, &[first, lane])
    }

    pub(super) fn block_id(&mut self) -> Word {
        let word = self.type_of(Dtype::U32);
        let triple = self.ty(Type::Vector(word, 3));
        let [id, count] = [BuiltIn::WorkgroupId, BuiltIn::NumWorkgroups]
            .map(|input| self.built_in(input, triple));
        let [column, row, width] =
            [(id, 0), (id, 1), (count, 0)].map(|(vector, axis)| self.part(vector, word, axis));
        let first = self.op(Op::IMul, word, &[row, width]);
        self.op(Op::IAdd, word, &[first, column])
    }

    /// The integer `x`, by way of a sum that the driver cannot work out: every grid has one layer.
    pub(super) fn hidden(&mut self, x: Word, dtype: Dtype) -> Word {
        let (word, ty) = (self.type_of(Dtype::U32), self.type_of(dtype));
        let triple = self.ty(Type::Vector(word, 3));
        let id = self.built_in(BuiltIn::WorkgroupId, triple);
        let mut zero = self.part(id, word, 2);
        if ty != word {
            zero = self.op(Op::UConvert, ty, &[zero]);
        }
        self.op(Op::IAdd, ty, &[x, zero])
    }

    fn built_in(&mut self, input: BuiltIn, ty: Word) -> Word {
        let variable = self.variable(Variable::Input(input, ty));
        self.op(Op::Load, ty, &[variable])
    }

    pub(super) fn slots_in_buffer(&self) -> bool {
        self.slots.iter().map(|slot| slot.bytes).sum::<usize>() > self.machine.push_constant_bytes
    }

    pub(super) fn parameter(&mut self, source: SlotSource, ty: Word) -> Word {
        let index = self.slots.iter().position(|slot| slot.source == source);
        let index = index.expect("every parameter has a slot");
        if !self.slots_in_buffer() {
            return self.push_constant(index, ty);
        }
        let wide = self.type_of(Dtype::U64);
        let offset: usize = self.slots[..index].iter().map(|slot| slot.bytes).sum();
        let (buffer, offset) = (
            self.push_constant(0, wide),
            self.constant(Scalar::from_bits(Dtype::U64, offset as u64)),
        );
        let address = Address { id: self.op(Op::IAdd, wide, &[buffer, offset]), dtype: Dtype::U64 };
        let bytes = self.slots[index].bytes;
        self.read(Space::ReadOnly, address, Unit { bytes, word: bytes })[0]
    }

    fn push_constant(&mut self, index: usize, ty: Word) -> Word {
        let variable = self.variable(Variable::PushConstants);
        let (pointer, index) =
            (self.ty(Type::Pointer(StorageClass::PushConstant, ty)), self.word(index as u32));
        let member = self.op(Op::AccessChain, pointer, &[variable, index]);
        self.op(Op::Load, ty, &[member])
    }
}
