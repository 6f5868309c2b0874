//! How the environment spells devices.

use crate::Target;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Name {
    Cpu,
    Cuda(usize),
    Vulkan(usize),
    Sim(Target),
}

impl Name {
    pub fn parse(text: &str) -> Option<Name> {
        let (kind, rest) = text.split_once(':').unzip();
        let ordinal = || rest.map_or(Some(0), |digits| digits.parse().ok());
        match kind.unwrap_or(text) {
            "cpu" if rest.is_none() => Some(Name::Cpu),
            "cuda" => ordinal().map(Name::Cuda),
            "vulkan" => ordinal().map(Name::Vulkan),
            "sim" => Target::from_name(rest?).filter(|&it| it != Target::SpirV).map(Name::Sim),
            _ => None,
        }
    }
}

#[cfg(feature = "sim")]
pub(super) fn simulator_seed() -> Result<u64, crate::Error> {
    let variable = "TILE_SIM_SEED";
    let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(0);
    };
    let value = value.to_string_lossy().into_owned();
    let expected = "a whole number from 0 to 2^64 - 1";
    value.parse().map_err(|_| crate::Error::Environment { variable, value, expected })
}
