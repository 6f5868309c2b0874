//! Branches, barriers and fences.

use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::Type;
use crate::program::{BARRIERS, Barrier, BarrierVote, Op, Reg, Tally};
use crate::ptx::Operand;

impl Decoder<'_, '_> {
    pub(super) fn branch(&mut self) -> Decoded<Op> {
        let Operand::Name(label) = self.operand()? else {
            return Err("expected a label".into());
        };
        let mut scopes = self.entry.visible_from(self.scope);
        let target = scopes.find_map(|(_, scope)| scope.labels.get(label).copied());
        let target = target.ok_or_else(|| format!("no label `{label}` is in scope"))?;
        Ok(Op::Branch { target, uniform: self.flag("uni") })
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
        if self.name == "membar" {
            self.one_of(&["cta", "gl", "sys"])?;
        } else {
            self.any_of(&["sc", "acq_rel"]);
            self.one_of(&["cta", "gpu", "sys"])?;
        }
        Ok(Op::Nothing)
    }
}
