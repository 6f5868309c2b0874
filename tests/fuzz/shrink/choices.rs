//! Shrinks a case by dropping and lowering the choices that generated it.

use std::ops::Range;

use tile_ir::Kernel;

use crate::case::Case;
use crate::generate::{self, Tape};

/// The work that shrinking may take, in cases generated. Judging one is worth many.
const BUDGET: usize = 30_000;
const JUDGING: usize = 60;

struct Shrinker<F> {
    tape: Tape,
    case: Case,
    /// Less code is simpler, and then smaller choices.
    weight: (usize, Vec<usize>),
    fails: F,
    spent: usize,
}

pub fn shrink(seed: u64, fails: impl Fn(&Case) -> bool) -> Case {
    let mut tape = Tape::random(seed);
    let case = generate::case(&mut tape);
    let mut shrinker = Shrinker { weight: weight(&tape, &case), tape, case, fails, spent: 0 };
    while shrinker.drop_statements() || shrinker.lower_choices() {}
    shrinker.case
}

fn weight(tape: &Tape, case: &Case) -> (usize, Vec<usize>) {
    let mut ops = 0;
    case.kernel.walk(Kernel::BODY, &mut |_| ops += 1);
    (ops + tape.position / 4, tape.choices.clone())
}

impl<F: Fn(&Case) -> bool> Shrinker<F> {
    /// Puts `with` in place of some choices, if that makes a simpler case that still fails.
    fn replace(&mut self, range: Range<usize>, with: &[usize]) -> bool {
        if self.spent > BUDGET {
            return false;
        }
        let mut choices = self.tape.choices.clone();
        choices.splice(range, with.iter().copied());
        let mut tape = Tape::playing(choices);
        let case = generate::case(&mut tape);
        tape.choices.truncate(tape.position);
        let weight = weight(&tape, &case);
        self.spent += if weight < self.weight { JUDGING } else { 1 };
        let fails = weight < self.weight && (self.fails)(&case);
        if fails {
            (self.tape, self.case, self.weight) = (tape, case, weight);
        }
        fails
    }

    /// Drops a statement, or puts one from its regions in its place.
    fn drop_statements(&mut self) -> bool {
        let (statements, choices) = (self.tape.statements.clone(), self.tape.choices.clone());
        let edits = statements.iter().rev().flat_map(|outer| {
            let is_inner =
                |inner: &&Range<usize>| outer.start < inner.start && inner.end <= outer.end;
            std::iter::once(0..0)
                .chain(statements.iter().filter(is_inner).cloned())
                .map(move |with| (outer, with))
        });
        Vec::from_iter(edits)
            .into_iter()
            .any(|(outer, with)| self.replace(outer.clone(), &choices[with]))
    }

    fn lower_choices(&mut self) -> bool {
        let (mut at, mut changed) = (0, false);
        while let Some(&choice) = self.tape.choices.get(at) {
            let mut lower = vec![0, choice / 2, choice.saturating_sub(1)];
            lower.retain(|&other| other < choice && (other == 0 || choice < 64));
            lower.dedup();
            // A simpler choice often needs fewer of those that follow it.
            let edits = lower.into_iter().flat_map(|other| (1..4).map(move |len| (other, len)));
            let end = self.tape.choices.len();
            let lowered =
                { edits }.any(|(other, len)| self.replace(at..end.min(at + len), &[other]));
            changed |= lowered;
            at += usize::from(!lowered);
        }
        changed
    }
}
