//! What the warps of a cluster share besides memory, and how they wait on it.
//!
//! A path that cannot pass an instruction parks there. Whenever anything changes that a path could
//! be waiting for, every such path tries again.

use super::clock::{Knowledge, Stamp};
use super::mbarriers::{Landing, Mbarriers};
use super::step::{Step, Warp};
use super::wgmma::{Lockstep, WARPGROUP};
use super::{ALL_LANES, Launch, Outcome, Team, first};
use crate::program::hopper::{Blocking, Scope};

pub(super) struct Units<'a> {
    pub launch: &'a Launch<'a>,
    pub team: Team,
    pub rng: fastrand::Rng,
    /// Whether a blocked path might now pass.
    pub changed: bool,
    pub mbarriers: Mbarriers,
    pub landings: Vec<Landing>,
    /// For each warpgroup, at the index of its first warp.
    pub locksteps: Vec<Lockstep>,
    gate: Gate,
    /// For each block, the registers a thread that have been given up, by place in the warpgroup.
    spare_registers: Vec<[u32; WARPGROUP]>,
}

/// The cluster's barrier.
struct Gate {
    stages: Vec<Stage>,
    gathered: Knowledge,
    published: Knowledge,
}

/// How far a warp is through the cluster's barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Before,
    Arrived,
    /// Everyone has arrived, and this warp has yet to wait.
    Open,
    Exited,
}

#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// The current phase of the mbarrier at this address.
    Phase(u64),
    Cluster,
    /// This many more registers for each thread.
    Registers(u32),
}

impl<'a> Units<'a> {
    pub fn new(launch: &'a Launch<'a>, seed: u64) -> Self {
        let (team, (gathered, published)) = (launch.team(), Default::default());
        Units {
            launch,
            team,
            rng: fastrand::Rng::with_seed(seed),
            changed: false,
            mbarriers: Mbarriers::default(),
            landings: Vec::new(),
            locksteps: (0..team.warps()).map(|_| Lockstep::default()).collect(),
            gate: Gate { stages: vec![Stage::Before; team.warps()], gathered, published },
            spare_registers: vec![[0; WARPGROUP]; team.blocks],
        }
    }

    /// The cluster's barrier does not wait for a warp that has exited.
    pub fn retire(&mut self, warp: usize) {
        self.reach(warp, Stage::Exited);
    }

    fn reach(&mut self, warp: usize, stage: Stage) {
        let Gate { stages, gathered, published } = &mut self.gate;
        stages[warp] = stage;
        if stages.contains(&Stage::Arrived)
            && stages.iter().all(|stage| matches!(stage, Stage::Arrived | Stage::Exited))
        {
            stages
                .iter_mut()
                .filter(|stage| **stage == Stage::Arrived)
                .for_each(|stage| *stage = Stage::Open);
            gathered.learn(Stamp::whole(self.team.starter(), 0));
            published.join(gathered);
            self.changed = true;
        }
    }

    pub fn describe(&self, awaited: Awaited, warp: &Warp) -> String {
        match awaited {
            Awaited::Phase(address) => match self.mbarriers.live.get(&address) {
                Some(mbarrier) => mbarrier.describe(),
                None => format!("the mbarrier at {address:#x}, which has been invalidated"),
            },
            Awaited::Cluster => {
                let missing = self
                    .gate
                    .stages
                    .iter()
                    .filter(|stage| matches!(stage, Stage::Before | Stage::Open));
                format!("the cluster's barrier, which lacks {} warps", missing.count())
            }
            Awaited::Registers(more) => {
                let spare = self.spare_registers[warp.rank]
                    [warp.clock.warp % self.team.warps_per_block % WARPGROUP];
                format!("{more} more registers a thread, with {spare} spare")
            }
        }
    }
}

impl Step<'_, '_> {
    /// Runs the instruction, or gives what it waits for.
    #[inline(never)]
    pub fn try_to_pass(&mut self, blocking: Blocking) -> Outcome<Option<Awaited>> {
        match blocking {
            Blocking::Phase { result, at, phase, patient, scope } => {
                self.test_phase(result, at, phase, patient, scope)
            }
            Blocking::Cluster => self.wait_in_cluster(),
            Blocking::Registers { count, grows } => self.set_registers(count, grows),
        }
    }

    pub fn arrive_in_cluster(&mut self, relaxed: bool) -> Outcome {
        let (at, gate, clock) =
            (self.place(first(self.active)), &mut self.units.gate, &mut self.warp.clock);
        at.require(
            gate.stages[at.warp] == Stage::Before,
            "a warp arrives twice at the cluster's barrier",
        )?;
        gate.gathered.join(&if relaxed {
            clock.released.clone()
        } else {
            clock.release(ALL_LANES).at(Scope::Cluster)
        });
        self.units.reach(at.warp, Stage::Arrived);
        Ok(())
    }

    fn wait_in_cluster(&mut self) -> Outcome<Option<Awaited>> {
        let (gate, clock) = (&mut self.units.gate, &mut self.warp.clock);
        if gate.stages[clock.warp] != Stage::Open {
            return Ok(Some(Awaited::Cluster));
        }
        gate.stages[clock.warp] = Stage::Before;
        clock.knowledge.join(&gate.published);
        Ok(None)
    }

    /// Only what `setmaxnreg.dec` has given up is spare: a warp that exits keeps its registers.
    fn set_registers(&mut self, count: u32, grows: bool) -> Outcome<Option<Awaited>> {
        let (own, member) = (self.warp.register_limit, self.member());
        let reason = "`setmaxnreg` moves the count against its `.inc` or `.dec`";
        self.place(first(self.active)).require(count == own || grows == (count > own), reason)?;
        let spare = &mut self.units.spare_registers[self.warp.rank][member];
        let Some(left) = (*spare + own).checked_sub(count) else {
            return Ok(Some(Awaited::Registers(count - own)));
        };
        (*spare, self.warp.register_limit) = (left, count);
        self.units.changed = true;
        // Leniently, the warps need only agree on the count.
        let instruction = (!self.units.launch.lenient).then_some(self.pc);
        self.agree(instruction, [count.into(), 0, 0]).map(|()| None)
    }
}
