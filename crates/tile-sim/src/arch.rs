//! The architectures that can be simulated, and which PTX each accepts.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A GPU architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// Turing.
    Sm75,
    /// A100.
    Sm80,
    /// Consumer Ampere.
    Sm86,
    /// Ada.
    Sm89,
    /// Hopper.
    Sm90a,
    /// Data-centre Blackwell.
    Sm100,
    /// Consumer Blackwell.
    Sm120,
}

impl Arch {
    /// Every architecture, oldest first.
    pub const ALL: [Arch; 7] =
        [Arch::Sm75, Arch::Sm80, Arch::Sm86, Arch::Sm89, Arch::Sm90a, Arch::Sm100, Arch::Sm120];

    /// The name that PTX uses, such as `sm_80`.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// The major and minor compute capability.
    pub fn compute_capability(self) -> (u32, u32) {
        (self.facts().1 / 10, self.facts().1 % 10)
    }

    /// The most shared memory that a block can have, after opting in.
    pub fn max_shared_bytes(self) -> u32 {
        self.facts().2 * 1024
    }

    fn facts(self) -> (&'static str, u32, u32) {
        match self {
            Arch::Sm75 => ("sm_75", 75, 64),
            Arch::Sm80 => ("sm_80", 80, 163),
            Arch::Sm86 => ("sm_86", 86, 99),
            Arch::Sm89 => ("sm_89", 89, 99),
            Arch::Sm90a => ("sm_90a", 90, 227),
            Arch::Sm100 => ("sm_100", 100, 227),
            Arch::Sm120 => ("sm_120", 120, 99),
        }
    }

    /// Checks that a module for `target`, written in PTX `version`, loads here.
    pub(crate) fn accept(self, target: &str, version: Version) -> Result<Dialect, String> {
        let (sm, first) = match target {
            "sm_75" => (75, Version(6, 3)),
            "sm_80" => (80, Version(7, 0)),
            "sm_86" => (86, Version(7, 1)),
            "sm_89" => (89, Version(7, 8)),
            "sm_90" => (90, Version(7, 8)),
            "sm_90a" => (90, Version(8, 0)),
            "sm_100" | "sm_100a" => (100, Version(8, 6)),
            "sm_120" | "sm_120a" => (120, Version(8, 7)),
            _ => return Err(format!("unknown target `{target}`")),
        };
        let own = self.facts().1;
        if version > NEWEST_VERSION {
            Err(format!("PTX {version} is newer than {NEWEST_VERSION}, the newest supported"))
        } else if version < first {
            Err(format!("target {target} needs PTX {first}, but the module is {version}"))
        } else if sm > own || (target.ends_with('a') && sm != own) {
            Err(format!("a module for {target} does not run on {self}"))
        } else {
            Ok(Dialect { sm, version, specific: target.ends_with('a') })
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Arch::ALL.into_iter().find(|arch| arch.name() == name);
        found.ok_or_else(|| Error::UnknownArch { name: name.to_owned() })
    }
}

/// A version of the PTX language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32);

/// What driver 580 accepts.
const NEWEST_VERSION: Version = Version(9, 0);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A module's `.target` and `.version`, which decide the instructions that it may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub sm: u32,
    pub version: Version,
    /// Whether the target ends in `a`, and so has the features of that architecture alone.
    pub specific: bool,
}
