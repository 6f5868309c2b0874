//! The places where no choice of lanes to skip is sure to be the one that was meant.

use super::Padding;
use super::analysis::{MAX_TESTS, clash};
use super::test::Test;
use crate::{Diagnostic, Mistake, Op};

const SAY_WHAT_PADDING_HOLDS: &str =
    "say what the padding holds with `.fill(value)`, or load the tile with `load_or`";

impl Padding<'_> {
    /// Refuses `op` if there are more `tests` than were followed.
    pub(super) fn check_count(&mut self, op: &Op, tests: &[Test]) -> bool {
        let followed = self.analysis.follows(tests);
        if !followed {
            let message =
                format!("this tile has padding from over {MAX_TESTS} different edges or moves");
            let mistake = Diagnostic::new(Mistake::Limit, op.span, message);
            self.refuse(mistake.help(SAY_WHAT_PADDING_HOLDS));
        }
        followed
    }

    /// Refuses `op` if those of `tests` that it skips by are about tiles at different positions.
    pub(super) fn check_unmixed(
        &mut self,
        op: &Op,
        tests: &[Test],
        skipped: impl Fn(&Test) -> bool,
    ) {
        if self.check_count(op, tests)
            && let Some((first, second)) = clash(tests, skipped)
        {
            let axis = first.spans.trailing_zeros();
            let message = format!(
                "cannot skip the padding of tiles at different positions along axis {axis}"
            );
            let mistake = Diagnostic::new(Mistake::Padding, op.span, message)
                .label("a lane here can be data in one tile and padding in the other")
                .related(self.analysis.terms[first.term].load, "one tile is loaded here")
                .related(self.analysis.terms[second.term].load, "the other is loaded here");
            self.refuse(mistake.help(SAY_WHAT_PADDING_HOLDS));
        }
    }

    /// Refuses each variable of the loop `op` that is given a test which it cannot inherit.
    pub(super) fn check_variables(&mut self, op: &Op) {
        let (old, depth) = (self.rewriter.old, self.rewriter.depth() + 1);
        let carried = old.carried(op);
        for (&variable, &next) in carried.variables.iter().zip(carried.next) {
            if !self.check_count(op, &self.analysis.all(&[next])) {
                continue;
            }
            let [own, given] = [variable, next].map(|value| self.analysis.tests[value].clone());
            let has = |test: Test| own.binary_search(&test).is_ok();
            let is_new = |&test: &Test| !has(test) && !has(self.analysis.inherited(test, depth));
            if let Some(test) = given.iter().copied().find(is_new) {
                self.refuse_varying(old.producer(next).unwrap_or(op), test);
            }
        }
    }

    pub(super) fn refuse_varying(&mut self, assignment: &Op, test: Test) {
        let message = "padding that changes with the iteration reaches a loop variable";
        let mistake = Diagnostic::new(Mistake::Padding, assignment.span, message)
            .label("only `acc = acc + x` can skip it, or the same with `-`, `*`, `&`, `|`, `^`, `min` or `max`")
            .related(self.analysis.terms[test.term].load, "the padding comes from this load");
        let help = "say what such lanes become, as in `acc = (..).fill(acc)` to leave them as they are; or load the tile with `load_or`";
        self.refuse(mistake.help(help));
    }

    /// One mistake is reported for each load, since one `fill` there would mend them all.
    fn refuse(&mut self, mistake: Diagnostic) {
        let repeats = |known: &Diagnostic| {
            known.message == mistake.message && known.related == mistake.related
        };
        if !self.mistakes.iter().any(repeats) {
            self.mistakes.push(mistake);
        }
    }
}
