//! Types and constants, each declared once, and the features and capabilities that they take.

use rspirv::spirv::{self, Capability, StorageClass, Word};
use tile_ir::{Dtype, Scalar};

use super::Writer;
use super::memory::Unit;
use crate::DeviceFeature;
use crate::thread::{MatrixType, Part};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Bool,
    /// An unsigned integer of this many bits.
    Int(u32),
    Float(u32),
    Vector(Word, u32),
    Pointer(StorageClass, Word),
    Matrix(MatrixType),
}

/// The capability that stands for a feature, and the extension that it comes from.
fn declaration(feature: DeviceFeature) -> (Capability, Option<&'static str>) {
    use DeviceFeature as F;
    let (atomics, layout) =
        (Some("SPV_EXT_shader_atomic_float_add"), Some("SPV_KHR_workgroup_memory_explicit_layout"));
    match feature {
        F::Float16 => (Capability::Float16, None),
        F::Float64 => (Capability::Float64, None),
        F::Int8 => (Capability::Int8, None),
        F::Int16 => (Capability::Int16, None),
        F::Storage8 => (Capability::StorageBuffer8BitAccess, None),
        F::Storage16 => (Capability::StorageBuffer16BitAccess, None),
        F::Int64Atomics => (Capability::Int64Atomics, None),
        F::Float32AtomicAdd => (Capability::AtomicFloat32AddEXT, atomics),
        F::Float64AtomicAdd => (Capability::AtomicFloat64AddEXT, atomics),
        F::SharedLayout => (Capability::WorkgroupMemoryExplicitLayoutKHR, layout),
        F::Shared8 => (Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR, layout),
        F::Shared16 => (Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR, layout),
        F::CooperativeMatrix => {
            (Capability::CooperativeMatrixKHR, Some("SPV_KHR_cooperative_matrix"))
        }
        F::Fma32 | F::Fma64 => (Capability::FMAKHR, Some("SPV_KHR_fma")),
        F::Specials16 | F::Specials32 | F::Specials64 => {
            (Capability::SignedZeroInfNanPreserve, None)
        }
        F::Even16 | F::Even32 | F::Even64 => (Capability::RoundingModeRTE, None),
        F::Subnormals16 | F::Subnormals32 | F::Subnormals64 => (Capability::DenormPreserve, None),
    }
}

impl Writer<'_> {
    /// Declares `feature`. If the device lacks it, the kernel is refused at the span at hand.
    pub(super) fn need(&mut self, feature: DeviceFeature) {
        if !self.machine.has(feature) {
            self.lacks.get_or_insert((feature, self.span));
        }
        self.needs = self.needs.with(feature);
        let (capability, extension) = declaration(feature);
        self.capability(capability);
        let declared = &self.out.module_ref().extensions;
        let is_new = |name: &&str| {
            declared.iter().all(|inst| inst.operands[0].unwrap_literal_string() != *name)
        };
        if let Some(name) = extension.filter(is_new) {
            self.out.extension(name);
        }
    }

    /// Declares `features` if the device has them all.
    pub(super) fn take(&mut self, features: &[DeviceFeature]) -> bool {
        let has_all = features.iter().all(|&feature| self.machine.has(feature));
        features.iter().filter(|_| has_all).for_each(|&feature| self.need(feature));
        has_all
    }

    pub(super) fn capability(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
            self.out.capability(capability);
        }
    }

    pub(super) fn ty(&mut self, ty: Type) -> Word {
        if let Some(&id) = self.types.get(&ty) {
            return id;
        }
        let id = match ty {
            Type::Bool => self.out.type_bool(),
            Type::Int(bits) => self.out.type_int(bits, 0),
            Type::Float(bits) => self.float_type(bits),
            Type::Vector(element, count) => self.out.type_vector(element, count),
            Type::Pointer(class, pointee) => self.out.type_pointer(None, class, pointee),
            Type::Matrix(matrix) => self.matrix_type(matrix),
        };
        self.types.insert(ty, id);
        id
    }

    fn float_type(&mut self, bits: u32) -> Word {
        use DeviceFeature::{Even32, Even64, Float16, Float64, Specials32, Specials64};
        let features: &[_] = match bits {
            16 => &[Float16],
            32 => &[Specials32, Even32],
            _ => &[Float64, Specials64, Even64],
        };
        features.iter().for_each(|&feature| self.need(feature));
        self.out.type_float(bits, None)
    }

    fn matrix_type(&mut self, MatrixType { dtype, extents, part }: MatrixType) -> Word {
        self.need(DeviceFeature::CooperativeMatrix);
        if dtype.size() == 1 {
            self.need(DeviceFeature::Int8);
        }
        let element = match dtype.is_float() {
            true => self.ty(Type::Float(dtype.bits())),
            false => self.ty(Type::Int(dtype.bits())),
        };
        let usage = match part {
            Part::Left => spirv::CooperativeMatrixUse::MatrixAKHR,
            Part::Right => spirv::CooperativeMatrixUse::MatrixBKHR,
            Part::Accumulator => spirv::CooperativeMatrixUse::MatrixAccumulatorKHR,
        };
        let [scope, rows, columns, usage] =
            [spirv::Scope::Subgroup as u32, extents[0].into(), extents[1].into(), usage as u32]
                .map(|value| self.word(value));
        self.out.type_cooperative_matrix_khr(element, scope, rows, columns, usage)
    }

    /// The type of a register.
    pub(super) fn type_of(&mut self, dtype: Dtype) -> Word {
        self.ty(match dtype {
            Dtype::Bool => Type::Bool,
            Dtype::F32 | Dtype::F64 => Type::Float(dtype.bits()),
            _ => Type::Int(dtype.bits().max(32)),
        })
    }

    pub(super) fn unit(&mut self, Unit { bytes, word }: Unit) -> Word {
        let element = self.ty(Type::Int(8 * bytes.min(word) as u32));
        if bytes > word { self.ty(Type::Vector(element, (bytes / word) as u32)) } else { element }
    }

    pub(super) fn constant(&mut self, scalar: Scalar) -> Word {
        if let Some(&id) = self.constants.get(&scalar) {
            return id;
        }
        let (ty, bits) = (self.type_of(scalar.dtype()), scalar.bits());
        let id = match scalar.dtype() {
            Dtype::Bool if bits != 0 => self.out.constant_true(ty),
            Dtype::Bool => self.out.constant_false(ty),
            dtype if dtype.size() == 8 => self.out.constant_bit64(ty, bits),
            _ => self.out.constant_bit32(ty, bits as u32),
        };
        self.constants.insert(scalar, id);
        id
    }

    pub(super) fn word(&mut self, value: u32) -> Word {
        self.constant(Scalar::from_bits(Dtype::U32, value.into()))
    }
}
