//! Branches, barriers and fences.

use super::{Decoded, Decoder};
use crate::Space;
use crate::arch::Version;
use crate::number::Type;
use crate::program::hopper::{Blocking, Scope};
use crate::program::{BARRIERS, Barrier, BarrierVote, Op, Pc, Reg, Tally};
use crate::ptx::Operand;

impl Decoder<'_, '_> {
    pub(super) fn branch(&mut self) -> Decoded<Op> {
        let Operand::Name(label) = self.operand()? else {
            return Err("expected a label".into());
        };
        Ok(Op::Branch { target: self.label(label)?, uniform: self.flag("uni") })
    }

    fn label(&self, label: &str) -> Decoded<Pc> {
        let mut scopes = self.entry.visible_from(self.scope);
        let target = scopes.find_map(|(_, scope)| scope.labels.get(label).copied());
        target.ok_or_else(|| format!("no label `{label}` is in scope"))
    }

    pub(super) fn switch(&mut self) -> Decoded<Op> {
        self.one_of(&["idx"])?;
        let (index, table) = (self.value(Type::U32)?, self.operand()?);
        let labels = self.entry.visible_from(self.scope).find_map(|(_, scope)| match table {
            Operand::Name(name) => scope.tables.get(name),
            _ => None,
        });
        let labels = labels.ok_or("expected the name of a `.branchtargets`")?;
        let targets = labels.iter().map(|label| self.label(label)).collect::<Decoded<_>>()?;
        Ok(Op::Switch { index, targets, uniform: self.flag("uni") })
    }

    pub(super) fn cluster_barrier(&mut self) -> Decoded<Op> {
        self.since(90, Version(7, 8))?;
        self.flag("aligned");
        if self.one_of(&["arrive", "wait"])? == "wait" {
            self.flag("acquire");
            return Ok(Op::Blocking(Blocking::Cluster));
        }
        Ok(Op::ClusterArrive { relaxed: self.any_of(&["release", "relaxed"]) == Some("relaxed") })
    }

    pub(super) fn barrier(&mut self) -> Decoded<Op> {
        if self.name == "bar" && self.flag("warp") {
            self.one_of(&["sync"])?;
            return Ok(Op::WarpBarrier { members: self.value(Type::B32)? });
        }
        if self.flag("cta") {
            self.since(0, Version(7, 8))?;
        }
        let action = self.one_of(&["sync", "arrive", "red"])?;
        let (waits, reduces) = (action != "arrive", action == "red");
        let aligned = self.name == "bar" || self.flag("aligned");
        let tally = reduces.then(|| self.tally()).transpose()?;
        self.limit_constant(0, BARRIERS as u64 - 1)?;
        let id = self.value(Type::U32)?;
        let counted = !waits || self.operands.len() > usize::from(reduces);
        let threads = counted.then(|| self.value(Type::U32)).transpose()?;
        let vote = tally.map(|(tally, result)| {
            self.condition().map(|condition| BarrierVote { result, tally, condition })
        });
        Ok(Op::Barrier(Barrier { id, threads, waits, aligned, vote: vote.transpose()? }))
    }

    fn tally(&mut self) -> Decoded<(Tally, Reg)> {
        let (tally, ty) = match self.one_of(&["popc", "and", "or"])? {
            "popc" => (Tally::Count, "u32"),
            "and" => (Tally::All, "pred"),
            _ => (Tally::Any, "pred"),
        };
        let ty = self.type_among(&[ty])?;
        Ok((tally, self.result(ty)?))
    }

    pub(super) fn fence(&mut self) -> Decoded<Op> {
        let scope = if self.name == "membar" {
            self.one_of(&["cta", "gl", "sys"])?
        } else if self.flag("proxy") {
            return self.proxy_fence();
        } else if self.flag("mbarrier_init") {
            self.since(90, Version(8, 0))?;
            self.one_of(&["release"])?;
            self.one_of(&["cluster"])?
        } else {
            self.any_of(&["sc", "acq_rel"]);
            self.one_of(self.scopes())?
        };
        Ok(Op::ReleaseFence(Scope::parse(scope)))
    }

    fn proxy_fence(&mut self) -> Decoded<Op> {
        self.since(90, Version(8, 0))?;
        self.one_of(&["async"])?;
        Ok(Op::ProxyFence(match self.any_of(&["global", "shared::cta", "shared::cluster"]) {
            Some("global") => &[Space::Global],
            Some(_) => &[Space::Shared],
            None => &[Space::Global, Space::Shared],
        }))
    }

    pub(super) fn await_grids(&mut self) -> Decoded<Op> {
        self.since(90, Version(7, 8))?;
        self.one_of(&["wait"]).map(|_| Op::AwaitGrids)
    }
}
