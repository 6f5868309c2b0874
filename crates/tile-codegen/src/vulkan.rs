//! What code generation must know of a Vulkan device, and what a module then asks of it.
//!
//! Every module is SPIR-V 1.6 for Vulkan 1.3, and takes for granted `bufferDeviceAddress`,
//! `vulkanMemoryModel`, `vulkanMemoryModelDeviceScope`, `shaderInt64`, and basic and shuffle
//! subgroup operations in compute shaders. Everything else is a [`DeviceFeature`].

use std::fmt;

use tile_ir::Dtype;

macro_rules! device_features {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// A feature or property that a Vulkan device may lack.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DeviceFeature {
            $($(#[$doc])* $variant,)*
        }

        impl DeviceFeature {
            /// Every feature.
            pub const ALL: &[DeviceFeature] = &[$(DeviceFeature::$variant),*];

            /// The name of its field in Vulkan's structures.
            pub fn name(self) -> &'static str {
                match self { $(DeviceFeature::$variant => $name),* }
            }
        }
    };
}

device_features! {
    /// `f16` values. Without it they are held as bits.
    Float16 "shaderFloat16",
    /// `f64` values. Without it a kernel that computes with them is refused.
    Float64 "shaderFloat64",
    /// 8-bit integers, for cooperative matrices and shared memory.
    Int8 "shaderInt8",
    /// 16-bit integers, for shared memory.
    Int16 "shaderInt16",
    /// Loads and stores of single bytes. Without it a store is two atomic updates of a word.
    Storage8 "storageBuffer8BitAccess",
    /// Likewise, of two bytes.
    Storage16 "storageBuffer16BitAccess",
    /// Without it a kernel that updates a 64-bit element atomically is refused.
    Int64Atomics "shaderBufferInt64Atomics",
    /// From `VK_EXT_shader_atomic_float`. Without it a sum is a loop of compare-and-swap.
    Float32AtomicAdd "shaderBufferFloat32AtomicAdd",
    /// Likewise, for `f64`.
    Float64AtomicAdd "shaderBufferFloat64AtomicAdd",
    /// From `VK_KHR_workgroup_memory_explicit_layout`: shared memory moves in vectors.
    SharedLayout "workgroupMemoryExplicitLayout",
    /// From the same extension: it moves in single bytes.
    Shared8 "workgroupMemoryExplicitLayout8BitAccess",
    /// From the same extension: it moves in pairs of bytes.
    Shared16 "workgroupMemoryExplicitLayout16BitAccess",
    /// From `VK_KHR_cooperative_matrix`: products in the shapes of [`VulkanProfile::matrices`].
    CooperativeMatrix "cooperativeMatrix",
    /// From `VK_KHR_shader_fma`: a multiply-add of `f32` that is sure to round once.
    Fma32 "shaderFmaFloat32",
    /// Likewise, of `f64`.
    Fma64 "shaderFmaFloat64",
    /// A float control: the driver keeps the signed zeros, infinities and NaN of `f16`.
    Specials16 "shaderSignedZeroInfNanPreserveFloat16",
    /// Likewise, of `f32`.
    Specials32 "shaderSignedZeroInfNanPreserveFloat32",
    /// Likewise, of `f64`.
    Specials64 "shaderSignedZeroInfNanPreserveFloat64",
    /// A float control: results in `f16` round to even.
    Even16 "shaderRoundingModeRTEFloat16",
    /// Likewise, in `f32`.
    Even32 "shaderRoundingModeRTEFloat32",
    /// Likewise, in `f64`.
    Even64 "shaderRoundingModeRTEFloat64",
    /// A float control: subnormals of `f16` are kept. Give these three only if the device's
    /// `denormBehaviorIndependence` is `ALL`, or if it has all three.
    Subnormals16 "shaderDenormPreserveFloat16",
    /// Likewise, of `f32`.
    Subnormals32 "shaderDenormPreserveFloat32",
    /// Likewise, of `f64`.
    Subnormals64 "shaderDenormPreserveFloat64",
}

/// A set of [`DeviceFeature`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct DeviceFeatures(u32);

impl DeviceFeatures {
    /// Whether `feature` is in the set.
    pub const fn contains(self, feature: DeviceFeature) -> bool {
        self.0 & 1 << feature as u32 != 0
    }

    /// The set with `feature` added.
    pub const fn with(self, feature: DeviceFeature) -> DeviceFeatures {
        DeviceFeatures(self.0 | 1 << feature as u32)
    }

    /// Its members, in the order of [`DeviceFeature::ALL`].
    pub fn iter(self) -> impl Iterator<Item = DeviceFeature> {
        DeviceFeature::ALL.iter().copied().filter(move |&feature| self.contains(feature))
    }
}

impl FromIterator<DeviceFeature> for DeviceFeatures {
    fn from_iter<I: IntoIterator<Item = DeviceFeature>>(features: I) -> DeviceFeatures {
        features.into_iter().fold(DeviceFeatures::default(), DeviceFeatures::with)
    }
}

impl fmt::Debug for DeviceFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// A cooperative-matrix product of subgroup scope that does not saturate, whose two operands have
/// one type, and whose result has its accumulator's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape {
    /// `MSize`.
    pub rows: usize,
    /// `NSize`.
    pub columns: usize,
    /// `KSize`.
    pub depth: usize,
    /// `AType` and `BType`.
    pub operand: Dtype,
    /// `CType` and `ResultType`.
    pub sum: Dtype,
}

/// A Vulkan device, as plain data. Equal profiles get equal code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VulkanProfile {
    /// The subgroup size that pipelines will have: a power of two from 4 to 128.
    pub subgroup_size: usize,
    /// The most threads in a block: the least of `maxComputeWorkGroupInvocations`,
    /// `maxComputeWorkGroupSize[0]`, and `maxComputeWorkgroupSubgroups` subgroups.
    pub max_threads: usize,
    /// `maxComputeSharedMemorySize`.
    pub shared_bytes: usize,
    /// `maxPushConstantsSize`.
    pub push_constant_bytes: usize,
    /// The features that it has, and has enabled.
    pub features: DeviceFeatures,
    /// Whether its driver is known to round `GLSL.std.450`'s `Fma` once, as Vulkan allows twice.
    /// With neither this nor [`DeviceFeature::Fma32`], a multiply-add is built from `f64` sums.
    pub fuses_multiply_add: bool,
    /// Whether to work round two faults that lavapipe has with subgroups of 16: it crashes on a 64-bit
    /// mask, shift or division by a constant, and leaves the fraction on a large `f64` that it rounds.
    pub mishandles_64_bits: bool,
    /// Whether to work round another of lavapipe's: it does a load whose address is the same in every
    /// thread even in a branch that none takes, and so crashes if the address is outside a tensor.
    pub ignores_guards: bool,
    /// Its cooperative-matrix products at this subgroup size.
    pub matrices: Vec<MatrixShape>,
}

/// What [`Target::SpirV`](crate::Target::SpirV) alone means: any desktop GPU with `f64`.
impl Default for VulkanProfile {
    fn default() -> VulkanProfile {
        use DeviceFeature::{
            Even32, Even64, Float64, Int64Atomics, Specials32, Specials64, Storage8, Storage16,
        };
        VulkanProfile {
            subgroup_size: 32,
            max_threads: 1024,
            shared_bytes: crate::Target::SpirV.shared_memory(),
            push_constant_bytes: 128,
            features: [
                Float64,
                Int64Atomics,
                Storage8,
                Storage16,
                Specials32,
                Specials64,
                Even32,
                Even64,
            ]
            .into_iter()
            .collect(),
            fuses_multiply_add: false,
            mishandles_64_bits: false,
            ignores_guards: false,
            matrices: Vec::new(),
        }
    }
}

/// A SPIR-V module with one compute entry.
///
/// It has no descriptors, and holds its own tables and shared memory. A tensor is passed as its
/// buffer device address. [`GpuCode::slots`](crate::GpuCode::slots) lie end to end in their order,
/// which aligns each. A tensor's allocation must start and end on a multiple of 4 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpirVModule {
    /// The module.
    pub words: Vec<u32>,
    /// The subgroup size that its pipeline must have, with full subgroups.
    pub subgroup_size: usize,
    /// The features that it uses.
    pub needs: DeviceFeatures,
    /// Whether the slots are too many to be the push constants. They then lie in a buffer, aligned
    /// to 8 bytes, and the push constants are its 8-byte device address.
    pub slots_in_buffer: bool,
}

impl SpirVModule {
    /// The module as text.
    pub fn disassemble(&self) -> String {
        let module = rspirv::dr::load_words(&self.words).expect("the compiler wrote it");
        rspirv::binary::Disassemble::disassemble(&module)
    }
}
