//! Unrolled loops, which stay plain Rust loops in the user's function.
//!
//! Their variables are noted between iterations, so that `acc += x` can skip padding as it does in
//! a loop that runs on the device.

use super::flatten::Flatten;
use super::{Handle, State, with};
use crate::expansion::probe::Probe;

/// The items of an unrolled loop, which end early if the kernel grows past its limit. They are
/// boxed so that their type is known, and no error follows, if `items` cannot be gone through.
pub fn unroll<'a, T: 'a>(
    items: impl IntoIterator<Item = T> + 'a,
) -> Box<dyn Iterator<Item = T> + 'a> {
    let goes_on = |_: &T| with(|tracer| Some(tracer.step().is_some())).unwrap_or(true);
    Box::new(items.into_iter().take_while(goes_on))
}

/// For each tile of a loop's variables, what it has held between iterations.
#[derive(Default)]
pub struct History(Vec<Vec<Handle>>);

impl History {
    /// Notes the variables before an iteration.
    pub fn note(&mut self, variables: &[Option<&dyn Flatten>]) {
        let mut tiles = Vec::new();
        variables.iter().flatten().for_each(|it| it.look(&mut |handle| tiles.push(handle)));
        self.0.resize(tiles.len(), Vec::new());
        self.0.iter_mut().zip(tiles).for_each(|(held, tile)| held.push(tile));
    }

    /// Notes them after the last.
    pub fn end(mut self, variables: &[Option<&dyn Flatten>]) {
        self.note(variables);
        with(|tracer| {
            let value = |handle: Handle| match handle.0 {
                State::Made(id, _, value) if id == tracer.id => Some(value),
                _ => None,
            };
            let histories = self.0.into_iter().map(|held| held.into_iter().filter_map(value));
            tracer.histories.extend(histories.map(Vec::from_iter));
            Some(())
        });
    }
}

impl<U: Flatten> Probe<U, 0> {
    /// The tiles of a variable.
    pub fn watched<'a>(&self, variable: &'a U) -> Option<&'a dyn Flatten> {
        Some(variable)
    }
}

impl<U: Flatten> Probe<&mut U, 1> {
    /// The tiles that a reference points to.
    pub fn watched<'a>(&self, variable: &'a &mut U) -> Option<&'a dyn Flatten> {
        Some(&**variable)
    }
}

impl<U> Probe<U, 3> {
    /// None, for a compile-time value.
    pub fn watched<'a>(&self, _: &'a U) -> Option<&'a dyn Flatten> {
        None
    }
}
