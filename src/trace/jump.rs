//! `break`, `continue` and `return`, for an IR in which only a whole block can end early.
//!
//! Each place that can be jumped to has an [`Exit`]: a hidden variable that says whether the jump
//! was taken, and with what value. A jump sets it, and skips to the end of the arm or body that it
//! is in. After a branch or a loop that may have jumped, the rest of the enclosing arm or body is
//! traced under a guard, so `if c { break }; rest` becomes `if !c { rest }`.
//!
//! In code that is still running every exit is unset. So a jump that is decided at compile time
//! leaves nothing in the IR, and one that is never reached costs nothing.

use tile_ir::{Diagnostic, Mistake, OpKind};

use super::branch::Fork;
use super::flatten::{Flatten, Variables, unset};
use super::{Handle, refuse, with};
use crate::{Tile, scalar};

/// A place to jump to, with a `T`.
pub struct Exit<T> {
    taken: Handle,
    value: T,
}

impl<T: Flatten> Exit<T> {
    /// One that has not been taken.
    pub fn untaken() -> Self {
        unset()
    }

    /// Jumps to it.
    pub fn leave(&mut self, value: T) {
        *self = Exit { taken: scalar(true).handle, value };
    }

    /// Whether it has been taken.
    pub fn taken(&self) -> Handle {
        self.taken
    }

    /// Forgets the jumps so far, for code that runs only if there was none.
    pub fn clear(&mut self) {
        *self = unset();
    }

    /// The value, if anything arrives here. `changed` describes something that the code before may
    /// have changed and no guard carries, which is wrong if a run-time jump could have skipped that.
    pub fn arrive(self, changed: Option<&str>) -> Option<T> {
        if self.taken == Handle::UNSET {
            return None;
        }
        if let Some(what) = changed
            && is_run_time(self.taken)
        {
            let message = format!(
                "{what}, so it cannot change where a run-time `break`, `continue` or `return` may skip the change"
            );
            let help = "change a run-time `let mut` by its own name, as in `items[k]`; or jump only on a condition that is a constant";
            refuse(|span| Diagnostic::new(Mistake::Misplaced, span, message).help(help));
        }
        Some(self.value)
    }

    /// The result of a function.
    pub fn result(self, changed: Option<&str>) -> T {
        self.arrive(changed).unwrap_or_else(|| {
            if with(|tracer| tracer.last_panic.as_ref().map(drop)).is_some() {
                super::failure::panicked();
            }
            let help = "give its `loop` a `break` or a `return` that can be reached";
            let message = "this function never returns";
            refuse(|span| Diagnostic::new(Mistake::Misplaced, span, message).help(help));
            T::poisoned()
        })
    }
}

impl<T: Flatten> Flatten for Exit<T> {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
        visit(&mut self.taken);
        self.value.visit(visit);
    }

    fn look(&self, look: &mut dyn FnMut(Handle)) {
        look(self.taken);
        self.value.look(look);
    }

    fn poisoned() -> Self {
        Exit { taken: Handle::POISON, value: T::poisoned() }
    }
}

fn is_run_time(flag: Handle) -> bool {
    with(|tracer| tracer.value(flag).map(|it| tracer.builder.kernel().constant(it).is_none()))
        .unwrap_or(false)
}

/// Whether none of these exits has been taken, unless that is certain.
pub(super) fn none_taken(exits: &[Handle]) -> Option<Tile<bool>> {
    let taken = exits.iter().filter(|&&exit| exit != Handle::UNSET);
    taken.map(|&exit| Tile::<bool>::new(exit)).reduce(|a, b| a | b).map(|any| !any)
}

/// The guards over the rest of one arm or body, outermost first.
pub struct Guards {
    names: &'static [&'static str],
    open: Vec<Fork>,
}

impl Guards {
    /// No guards yet, over code that may change the variables called `names`.
    pub fn new(names: &'static [&'static str]) -> Guards {
        Guards { names, open: Vec::new() }
    }

    /// Makes what follows run only if none of `exits` has been taken.
    pub fn open(&mut self, exits: &[Handle], variables: Variables<'_, '_>) {
        if let Some(running) = none_taken(exits) {
            self.open.push(Fork::guard(self.names, running, variables));
        }
    }

    /// Ends them all, and brings out the tiles of the arm's `value`.
    pub fn close(&mut self, variables: Variables<'_, '_>, value: Option<&mut dyn Flatten>) {
        let mut nothing = ();
        let value = value.unwrap_or(&mut nothing);
        while let Some(fork) = self.open.pop() {
            fork.end_guard(variables, value);
        }
    }
}

/// `return` in a kernel.
pub fn end_block() {
    with(|tracer| tracer.add(OpKind::Exit, &[], &[]));
}

/// Where a function with a compile-time result starts.
#[derive(Clone, Copy)]
pub struct Entry(Option<usize>);

impl Entry {
    /// This place.
    pub fn here() -> Entry {
        Entry(with(|tracer| Some(tracer.builder.open_regions().len())))
    }

    /// The value of a `return`, which must not depend on a run-time condition.
    pub fn certain<T>(self, value: T) -> T {
        if Entry::here().0 != self.0 {
            let message = "a run-time condition cannot choose a compile-time result";
            let help = "return a scalar or a tile from a function that is not marked `#[constant]`, or test only constants";
            with(|tracer| {
                let span = tracer.span();
                tracer.halt(Diagnostic::new(Mistake::Misplaced, span, message).help(help));
                Some(())
            });
        }
        value
    }
}
