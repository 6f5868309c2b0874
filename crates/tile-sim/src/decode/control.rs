//! Branches and barriers.

use super::{Decoded, Decoder};
use crate::number::Type;
use crate::program::{BARRIERS, Barrier, Op};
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
        let waits = self.one_of(&["sync", "arrive"])? == "sync";
        let aligned = self.name == "bar" || self.flag("aligned");
        self.limit_constant(0, BARRIERS as u64 - 1)?;
        let id = self.value(Type::U32)?;
        let counted = !waits || self.operands.len() > 0;
        let threads = counted.then(|| self.value(Type::U32)).transpose()?;
        Ok(Op::Barrier(Barrier { id, threads, waits, aligned }))
    }
}
