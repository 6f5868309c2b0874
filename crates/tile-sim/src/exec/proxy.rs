//! What the async proxy has done to each granule, and which generic writes it may not yet read.
//!
//! A barrier neither completes asynchronous work nor fences a proxy, so unlike the `history` this
//! is never forgotten. Instead a write replaces what was ordered before it.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::Span;
use super::clock::Stamp;
use super::history::{Accessor, Kind};
use super::{Outcome, Place};
use crate::memory::GRANULE;
use crate::{Hazard, ViolationKind};

/// Asynchronous accesses that complete together.
pub(super) struct Operation {
    pub issuer: Place,
    /// What a thread must know of to count on its completion. `None` while it is in flight.
    pub done: Cell<Option<Stamp>>,
}

impl Operation {
    pub fn new(issuer: Place) -> Rc<Self> {
        Rc::new(Operation { issuer, done: Cell::new(None) })
    }
}

enum Use {
    Async(Rc<Operation>, Kind),
    /// A generic write, by the lanes of the stamp.
    Written(Stamp, Place),
    /// A live mbarrier, which only its own instructions may touch if it is `guarded`.
    Mbarrier {
        at: Place,
        guarded: bool,
    },
}

/// Each use of a granule, with its bytes.
type Uses = SmallVec<[(u16, Use); 1]>;

#[derive(Default)]
pub(super) struct Proxy {
    granules: FxHashMap<u64, Uses>,
}

impl Proxy {
    pub fn clear(&mut self) {
        self.granules.clear();
    }

    fn uses(&mut self, span: Span) -> &mut Uses {
        self.granules.entry(span.address / GRANULE as u64).or_default()
    }

    pub fn generic(&mut self, by: Accessor, kind: Kind, span: Span) -> Outcome {
        if kind.reads() {
            let uses = self.granules.get(&(span.address / GRANULE as u64));
            return uses.map_or(Ok(()), |uses| check(uses, by, kind, span, false));
        }
        let uses = self.uses(span);
        check(uses, by, kind, span, false)?;
        replace(uses, span, Some(Use::Written(by.clock.stamp(by.lanes), by.place)));
        Ok(())
    }

    /// A write that `repeats` what is there does not race with another asynchronous write.
    pub fn asynchronous(
        &mut self,
        by: Accessor,
        operation: &Rc<Operation>,
        kind: Kind,
        span: Span,
        repeats: bool,
    ) -> Outcome {
        let (uses, new) = (self.uses(span), Use::Async(operation.clone(), kind));
        check(uses, by, kind, span, repeats)?;
        if !kind.reads() {
            replace(uses, span, Some(new));
            return Ok(());
        }
        check_fenced(uses, by, span)?;
        // A read replaces its thread's earlier one by the same instruction, so loops add no uses.
        let earlier = uses.iter_mut().find(|(bytes, old)| {
            matches!(old, Use::Async(old, Kind::Read) if old.issuer == by.place)
                && *bytes == span.mask()
        });
        match earlier {
            Some((_, old)) => *old = new,
            None => uses.push((span.mask(), new)),
        }
        Ok(())
    }

    pub fn occupy(&mut self, span: Span, at: Place, guarded: bool) {
        replace(self.uses(span), span, Some(Use::Mbarrier { at, guarded }));
    }

    /// Checks that nothing has overwritten a live mbarrier.
    pub fn require_mbarrier(&mut self, span: Span, at: Place) -> Outcome {
        let whole = |(bytes, own): &(u16, Use)| {
            *bytes == span.mask() && matches!(own, Use::Mbarrier { .. })
        };
        let (address, reason) = (span.address, "it has been overwritten");
        match self.uses(span).iter().any(whole) {
            true => Ok(()),
            false => Err(at.fault(ViolationKind::Mbarrier { address, reason })),
        }
    }

    pub fn forget(&mut self, span: Span) {
        replace(self.uses(span), span, None);
    }
}

fn overlapping(uses: &Uses, span: Span) -> impl Iterator<Item = &Use> {
    uses.iter().filter(move |(bytes, _)| bytes & span.mask() != 0).map(|(_, old)| old)
}

fn replace(uses: &mut Uses, span: Span, new: Option<Use>) {
    uses.retain(|(bytes, _)| {
        *bytes &= !span.mask();
        *bytes != 0
    });
    uses.extend(new.map(|new| (span.mask(), new)));
}

fn check(uses: &Uses, by: Accessor, kind: Kind, span: Span, repeats: bool) -> Outcome {
    let Span { space, address, .. } = span;
    for old in overlapping(uses, span) {
        let (operation, hazard) = match old {
            Use::Async(operation, Kind::Read) if !kind.reads() => {
                (operation, Hazard::WriteAfterRead)
            }
            Use::Async(operation, Kind::Write) if !repeats => (operation, kind.after_write()),
            Use::Async(..) | Use::Written(..) | Use::Mbarrier { guarded: false, .. } => continue,
            &Use::Mbarrier { at: other, guarded: true } => {
                let reason = "its memory is used again before `mbarrier.inval`";
                return Err(by
                    .place
                    .fault_against(other, ViolationKind::Mbarrier { address, reason }));
            }
        };
        let kind = match operation.done.get() {
            None => ViolationKind::CopyInFlight { space, address },
            Some(done) if by.clock.unordered(by.lanes, done).is_none() => continue,
            Some(_) => ViolationKind::Race { space, hazard, address },
        };
        return Err(by.place.fault_against(operation.issuer, kind));
    }
    Ok(())
}

fn check_fenced(uses: &Uses, by: Accessor, span: Span) -> Outcome {
    let Span { space, address, .. } = span;
    overlapping(uses, span).try_for_each(|old| match *old {
        Use::Written(stamp, other) if by.clock.unfenced(by.lanes, stamp, space).is_some() => {
            Err(by.place.fault_against(other, ViolationKind::MissingProxyFence { space, address }))
        }
        _ => Ok(()),
    })
}
