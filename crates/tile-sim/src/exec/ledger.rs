//! Enters each access in every record that the kernel needs, and so finds what it conflicts with.

use std::rc::Rc;

use super::access::Span;
use super::history::{Accessor, History, Kind};
use super::lifetimes::Lifetimes;
use super::proxy::{Operation, Proxy};
use super::{Fault, Outcome, Place, Team};
use crate::program::{Op, Program};
use crate::{Hazard, Space, ViolationKind};

pub(super) struct Ledger {
    pub history: History,
    pub proxy: Proxy,
    pub lifetimes: Lifetimes,
    /// Whether the history is all that is needed, as in a lone block with no asynchronous proxy.
    plain: bool,
}

impl Ledger {
    pub fn new(program: &Program, team: Team) -> Self {
        let asynchronous =
            program.has(|op| matches!(op, Op::Mbarrier { .. } | Op::Bulk(_) | Op::Wgmma(_)));
        let (history, proxy) = Default::default();
        Ledger {
            history,
            proxy,
            lifetimes: Lifetimes::new(team),
            plain: team.blocks == 1 && !asynchronous,
        }
    }

    pub fn clear(&mut self) {
        self.history.clear();
        self.proxy.clear();
        self.lifetimes.clear();
    }

    /// A thread's own access. Two writes race only over the bytes that the later one `changes`.
    #[inline(always)]
    pub fn generic(
        &mut self,
        by: Accessor,
        kind: Kind,
        span: Span,
        changes: impl Fn() -> u16,
    ) -> Outcome {
        if !self.plain {
            self.beyond_history(by, kind, span)?;
        }
        self.history.access(by, kind, span.address, span.mask(), changes).map_err(race(by, span))
    }

    #[inline(never)]
    fn beyond_history(&mut self, by: Accessor, kind: Kind, span: Span) -> Outcome {
        if span.space == Space::Shared {
            self.lifetimes.visit(by, span.address)?;
        }
        self.proxy.generic(by, kind, span)
    }

    /// An arrival or a wait, which must come after the mbarrier's start and before its end.
    pub fn signal(&mut self, by: Accessor, span: Span) -> Outcome {
        self.proxy.require_mbarrier(span, by.place)?;
        self.lifetimes.visit(by, span.address)?;
        self.history.access(by, Kind::Read, span.address, span.mask(), || 0).map_err(race(by, span))
    }

    pub fn asynchronous(
        &mut self,
        by: Accessor,
        operation: &Rc<Operation>,
        kind: Kind,
        span: Span,
        repeats: bool,
    ) -> Outcome {
        if span.space == Space::Shared {
            self.lifetimes.involve(by, span.address, operation)?;
        }
        self.check(by, kind, span)?;
        self.proxy.asynchronous(by, operation, kind, span, repeats)
    }

    /// Checks that threads' earlier accesses are ordered before this one, and records nothing.
    pub fn check(&self, by: Accessor, kind: Kind, span: Span) -> Outcome {
        self.history.check(by, kind, span.address, span.mask()).map_err(race(by, span))
    }
}

#[inline]
fn race(by: Accessor, Span { space, address, .. }: Span) -> impl Fn((Hazard, Place)) -> Box<Fault> {
    move |(hazard, other)| {
        by.place.fault_against(other, ViolationKind::Race { space, hazard, address })
    }
}
