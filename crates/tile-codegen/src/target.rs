//! The machines that code is made for.

use std::fmt;

macro_rules! targets {
    ($($(#[$doc:meta])* $variant:ident $name:literal $capability:literal $ptx:literal $shared_kib:literal,)*) => {
        /// A GPU architecture.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Target {
            $($(#[$doc])* $variant,)*
            /// Vulkan. On its own it means the default [`VulkanProfile`](crate::VulkanProfile).
            SpirV,
        }

        impl Target {
            /// Every PTX target, oldest first.
            pub const ALL: &[Target] = &[$(Target::$variant),*];

            /// The name that PTX gives it, or `spirv`.
            pub fn name(self) -> &'static str {
                match self { $(Target::$variant => $name,)* Target::SpirV => "spirv" }
            }

            /// Its compute capability, as major and minor version. SPIR-V has zeros.
            pub fn capability(self) -> (u32, u32) {
                match self { $(Target::$variant => ($capability / 10, $capability % 10),)* Target::SpirV => (0, 0) }
            }

            /// The PTX version of its modules: 8.0, which the oldest supported driver reads, unless the target is newer.
            /// SPIR-V has zeros.
            pub fn ptx_version(self) -> (u32, u32) {
                match self { $(Target::$variant => ($ptx / 10, $ptx % 10),)* Target::SpirV => (0, 0) }
            }

            /// The most bytes of shared memory that one block can have.
            pub fn shared_memory(self) -> usize {
                match self { $(Target::$variant => $shared_kib * 1024,)* Target::SpirV => 32 * 1024 }
            }
        }
    };
}

targets! {
    /// Turing: T4, RTX 20.
    Sm75 "sm_75" 75 80 64,
    /// Ampere: A100, A30.
    Sm80 "sm_80" 80 80 163,
    /// Ampere: A10, A40, RTX 30.
    Sm86 "sm_86" 86 80 99,
    /// Ada: L4, L40, RTX 40.
    Sm89 "sm_89" 89 80 99,
    /// Hopper: H100, H200.
    Sm90a "sm_90a" 90 80 227,
    /// Blackwell: B200.
    Sm100 "sm_100" 100 86 227,
    /// Blackwell: RTX 50.
    Sm120 "sm_120" 120 87 99,
}

impl Target {
    /// Whether it has `cp.async`, `bf16` and TF32.
    pub(crate) fn is_since_ampere(self) -> bool {
        self.capability() >= (8, 0)
    }

    /// Whether it has instructions that convert 8-bit floats.
    pub(crate) fn converts_fp8(self) -> bool {
        self.capability() >= (8, 9)
    }

    /// The target with this name.
    pub fn from_name(name: &str) -> Option<Target> {
        Target::ALL.iter().copied().chain([Target::SpirV]).find(|target| target.name() == name)
    }

    /// The newest target whose code runs on a GPU with this compute capability and this many bytes
    /// of shared memory for a block.
    pub fn for_gpu(capability: (u32, u32), shared_memory: usize) -> Option<Target> {
        Target::ALL.iter().copied().rfind(|target| {
            // Code for a target that ends in `a` runs on that architecture alone.
            let runs = if target.name().ends_with('a') {
                target.capability() == capability
            } else {
                target.capability() <= capability
            };
            runs && target.shared_memory() <= shared_memory
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
