//! The instruction sets that kernels are compiled for.

use pulp::Arch;

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(pub(crate) Arch);

impl SimdLevel {
    /// The widest.
    pub fn best() -> SimdLevel {
        SimdLevel(Arch::new())
    }

    /// Every one, the widest first.
    pub fn available() -> Vec<SimdLevel> {
        let mut levels = vec![SimdLevel::best()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(pulp::x86::V3::try_new().map(|simd| SimdLevel(Arch::V3(simd))));
        levels.push(SimdLevel(Arch::Scalar));
        levels.dedup_by_key(|level| level.name());
        levels
    }

    /// `AVX-512`, `AVX2`, `NEON`, or `baseline` for what every processor of the target has.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "NEON",
            _ => "baseline",
        }
    }
}
