//! The operands of mbarriers, bulk copies and warpgroup instructions.

use super::{Address, MmaElement, Reg};

/// How far a fence, an arrival or a wait makes writes visible. Wider ones count as `Cluster`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Block,
    Cluster,
}

impl Scope {
    pub fn parse(modifier: &str) -> Scope {
        if modifier == "cta" { Scope::Block } else { Scope::Cluster }
    }
}

/// What is done to an mbarrier, other than waiting.
#[derive(Clone, Copy)]
pub(crate) enum MbarrierOp {
    Init {
        count: Reg,
    },
    Invalidate,
    Expect {
        bytes: Reg,
    },
    /// Expects `bytes` more, then arrives `count` times. `state` receives the phase.
    Arrive {
        state: Reg,
        count: Reg,
        bytes: Reg,
        relaxed: bool,
        scope: Scope,
    },
}

/// An instruction that may have to wait for other warps, or for asynchronous work.
#[derive(Clone, Copy)]
pub(crate) enum Blocking {
    /// Tests for the end of the phase with the parity of `phase`. Only a `patient` test waits.
    Phase {
        result: Reg,
        at: Address,
        phase: Reg,
        patient: bool,
        scope: Scope,
    },
    Cluster,
    Registers {
        count: u32,
        grows: bool,
    },
}

/// A `cp.async.bulk`. With an mbarrier it copies into `shared`, and without one out of it.
pub(crate) struct Bulk {
    pub shared: Address,
    pub far: FarSide,
    pub mbarrier: Option<Address>,
    /// A mask of the blocks that each receive the data.
    pub multicast: Option<Reg>,
}

pub(crate) enum FarSide {
    Tensor { map: Address, corner: Vec<Reg> },
    Linear { start: Address, bytes: Reg },
}

/// `d = a * b + d` for 64 rows, and twice as many columns as `d` has registers.
pub(crate) struct Wgmma {
    pub d: Vec<Reg>,
    pub a: LeftFactor,
    pub b: Matrix,
    pub elements: [MmaElement; 2],
    /// Whether `d` is added.
    pub accumulates: Reg,
    pub negated: bool,
    pub saturate: bool,
}

pub(crate) enum LeftFactor {
    Registers(Vec<Reg>),
    Shared(Matrix),
}

/// A factor in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    pub descriptor: Reg,
    /// Whether M or N is contiguous, in place of K.
    pub transposed: bool,
}
