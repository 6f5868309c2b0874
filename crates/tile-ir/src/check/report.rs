//! Turns what a checked block left in the ledger into a mistake, drawn over the source.

use super::shadow::Stamp;
use super::{Check, Checked, Site, Touch};
use crate::{Diagnostic, Mistake, ParamId, Span};

/// The first words of the ledger: a site's number, or 0 for none; then two details. For an index
/// they are it and its extent, for a reshape the two lengths, and for a race the element's offset
/// and the other block's stamp.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub(super) site: u64,
    pub(super) details: [u64; 2],
    /// Whether it is a race of a block that released with one that acquired something else.
    pub(super) was_excused: bool,
}

impl Finding {
    pub(super) const DETAILS: usize = 1;
    pub(super) const WORDS: usize = 3;

    /// The one in a ledger that starts with `header`, if there is one.
    pub(super) fn read(header: &[u64]) -> Option<Finding> {
        let &[site @ (1..), first, second, ..] = header else { return None };
        Some(Finding { site, details: [first, second], was_excused: false })
    }
}

impl Touch {
    fn verb(self) -> &'static str {
        match self {
            Touch::Load => "loads",
            Touch::Store => "stores",
            Touch::Atomic => "updates",
        }
    }
}

impl Checked {
    /// What the block with this `turn` has found. `block` gives the ids of the block with some turn,
    /// and `element` the indices of the element at some offset in a tensor.
    pub fn explain(
        &self,
        finding @ Finding { details, .. }: Finding,
        turn: u64,
        block: impl Fn(u64) -> [u64; 3],
        element: impl Fn(ParamId, i64) -> Vec<usize>,
    ) -> Diagnostic {
        let (Site { span, check }, own) = (self.site(finding), block(turn));
        match check {
            Check::Divisor => {
                let message = format!("block {own:?} divides by zero");
                Diagnostic::new(Mistake::DivisionByZero, span, message).help(
                    "if that is meant, write `wrapping_div` or `wrapping_rem`: `x / 0` is 0, and `x % 0` is `x`",
                )
            }
            Check::Reshape => super::reshapes::explain(span, own, details),
            Check::Index { tensor, touch, axis } => {
                let (name, verb) = (self.kernel[tensor].users_name(), touch.verb());
                let message = format!("block {own:?} {verb} an element outside `{name}`");
                // An index that has wrapped below zero is clearer with its sign.
                let (index, extent) = (details[0].cast_signed(), details[1]);
                Diagnostic::new(Mistake::OutOfBounds, span, message)
                    .label(format!(
                        "the index along axis {axis} is {index}, but the extent is {extent}"
                    ))
                    .help(excuse(touch))
            }
            Check::Race { tensor, touch } => {
                let stamp = Stamp(details[1]);
                let place = element(tensor, details[0].cast_signed());
                let element = format!("{}{place:?}", self.kernel[tensor].users_name());
                let other = (block(stamp.turn()), stamp.site());
                self.race(&element, (own, span, touch), other, finding.was_excused)
            }
            Check::Acquire { .. } | Check::Release { .. } => unreachable!("neither is a mistake"),
        }
    }

    fn race(
        &self,
        element: &str,
        (own, span, touch): ([u64; 3], Span, Touch),
        (other, site): ([u64; 3], u64),
        was_excused: bool,
    ) -> Diagnostic {
        let (their_span, their_touch) = match site.checked_sub(1).map(|it| self.sites[it as usize])
        {
            Some(Site { span, check: Check::Race { touch, .. } }) => (span, touch),
            _ => (Span::UNKNOWN, Touch::Store),
        };
        let help = match (their_touch, touch) {
            _ if was_excused => {
                "an acquire comes after a release only if both are on one element, or other blocks link them so"
            }
            (Touch::Store, Touch::Store) => {
                "give each block its own elements, or combine their values with an atomic such as `atomic_add`"
            }
            (Touch::Atomic, _) | (_, Touch::Atomic) => {
                "blocks run in any order: make both atomic, or do one in a launch of its own"
            }
            _ => "blocks run in any order: store to another tensor, or load in a launch of its own",
        };
        let theirs = format!("block {other:?} {} it here", their_touch.verb());
        let what = if their_touch == touch { "another value" } else { "it" };
        let ours = format!("block {own:?} {} {what} here", touch.verb());
        let label = if their_span == span { format!("{theirs}, and {ours}") } else { ours };
        let message = format!("blocks {other:?} and {own:?} race on `{element}`");
        Diagnostic::new(Mistake::Race, span, message)
            .label(label)
            .related(their_span, theirs)
            .help(help)
    }
}

/// How to say that an index may be outside.
fn excuse(touch: Touch) -> &'static str {
    match touch {
        Touch::Load => "if that is meant, write `gather_or`, which says what such lanes hold",
        Touch::Store => "if that is meant, leave such lanes out with `scatter_where`",
        Touch::Atomic => "if that is meant, leave such lanes out with `atomic(indices).mask(..)`",
    }
}
