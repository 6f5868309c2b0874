//! The `mbarrier` instructions.

use super::memory::OWN_SHARED;
use super::{Decoded, Decoder};
use crate::arch::Version;
use crate::number::Type;
use crate::program::Op;
use crate::program::hopper::{Blocking, MbarrierOp, Scope};

const ANY_SHARED: &[&str] = &["shared", "shared::cta", "shared::cluster"];

impl Decoder<'_, '_> {
    pub(super) fn mbarrier(&mut self) -> Decoded<Op> {
        self.since(80, Version(7, 0))?;
        self.one_of(&["b64"])?;
        let action =
            self.one_of(&["init", "inval", "arrive", "expect_tx", "try_wait", "test_wait"])?;
        let space = self.one_of(if matches!(action, "arrive" | "expect_tx") {
            ANY_SHARED
        } else {
            OWN_SHARED
        })?;
        match action {
            "arrive" => return self.arrive(space),
            "try_wait" | "test_wait" => return self.wait(space, action == "try_wait"),
            _ => {}
        }
        let at = self.address_named(space)?;
        let op = match action {
            "init" => MbarrierOp::Init { count: self.value(Type::U32)? },
            "inval" => MbarrierOp::Invalidate,
            _ => {
                self.since(90, Version(8, 0))?;
                self.ordering(&["relaxed"])?;
                MbarrierOp::Expect { bytes: self.value(Type::U32)? }
            }
        };
        Ok(Op::Mbarrier { at, op })
    }

    /// Takes an ordering and its scope, which come together. Gives whether it is relaxed.
    fn ordering(&mut self, names: &[&str]) -> Decoded<(bool, Scope)> {
        let Some(ordering) = self.any_of(names) else { return Ok((false, Scope::Block)) };
        let scope = Scope::parse(self.one_of(&["cta", "cluster"])?);
        self.since(if scope == Scope::Block { 80 } else { 90 }, Version(8, 0))?;
        Ok((ordering == "relaxed", scope))
    }

    fn arrive(&mut self, space: &str) -> Decoded<Op> {
        let (relaxed, scope) = self.ordering(&["release", "relaxed"])?;
        if relaxed {
            self.since(90, Version(8, 6))?;
        }
        let state = self.operand()?;
        let (state, at) = (self.element_result(state, Type::U64)?, self.address_named(space)?);
        if at.cluster && state != self.rows.sink() {
            return Err("an arrival in the cluster has no result, so write `_`".into());
        }
        let (mut count, mut bytes) = (self.rows.constant(1), self.rows.constant(0));
        if self.flag("expect_tx") {
            self.since(90, Version(8, 0))?;
            bytes = self.value(Type::U32)?;
        } else if self.operands.len() > 0 {
            self.since(90, Version(7, 8))?;
            count = self.value(Type::U32)?;
        }
        Ok(Op::Mbarrier { at, op: MbarrierOp::Arrive { state, count, bytes, relaxed, scope } })
    }

    fn wait(&mut self, space: &str, patient: bool) -> Decoded<Op> {
        let (_, scope) = self.ordering(&["acquire"])?;
        let ty = if self.flag("parity") { Type::U32 } else { Type::U64 };
        let (result, at) = (self.result(Type::PRED)?, self.address_named(space)?);
        let phase = self.value(ty)?;
        if patient {
            self.since(90, Version(7, 8))?;
            let _time_limit =
                (self.operands.len() > 0).then(|| self.value(Type::U32)).transpose()?;
        }
        Ok(Op::Blocking(Blocking::Phase { result, at, phase, patient, scope }))
    }
}
