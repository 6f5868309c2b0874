//! Struct literals and type annotations, which mean a struct's run-time form if it has one.
//!
//! `Name { x: a, y: b }` becomes a call of `construct` on a probe of `Name`, with the values
//! `(a, b)` and two closures. One is the literal, and the other assigns each field of a twin. The
//! probe runs the one that suits the type. Only the literal checks the fields' types, so that a wrong
//! one is reported once.

use super::probe::{Probe, probe_element};
use crate::parts::{assemble, parts};
use crate::trace::flatten::Flatten;
use crate::{Element, RunTime, Tiles};

/// A probe of the type that a closure, which is never called, gives.
pub fn probe_result<U>(_: impl FnOnce() -> U) -> Probe<U> {
    probe_element()
}

/// A field's value in that closure.
pub fn any<T>() -> T {
    unreachable!("the closure is never called")
}

/// Gives a value to a twin's field, if `IS_TWIN`. Otherwise its closure is never called.
#[derive(Clone, Copy)]
pub struct Fields<const IS_TWIN: bool>;

impl Fields<true> {
    /// `value`, whose type the literal has shown to be the field's.
    pub fn give<V: Flatten, F: Flatten>(self, value: V) -> F {
        assemble(parts(value))
    }
}

impl Fields<false> {
    /// Anything.
    pub fn give<V, F>(self, _: V) -> F {
        any()
    }
}

/// Nothing has this trait.
#[diagnostic::on_unimplemented(
    message = "a kernel never holds this type itself, so it could not call this method",
    label = "in a kernel this is made of tiles",
    note = "a struct `Name` that derives `Element` is a `NameTiles` in kernels, and a number `T` is a `Tile<T>`; put the method on that type"
)]
pub trait MethodOfTiles {}

impl<U: Element> Probe<U, 0> {
    /// Does not compile.
    pub fn refuse_element(&self, _: impl MethodOfTiles) {}

    /// The twin of an element.
    pub fn construct<V: RunTime<Traced: Tiles>>(
        &self,
        values: V,
        _: fn(<V::Traced as Tiles>::Element) -> U,
        assign: fn(&mut U::Tiles, Fields<true>, V::Traced),
    ) -> U::Tiles {
        let mut twin = Flatten::poisoned();
        assign(&mut twin, Fields, values.into_run_time());
        twin
    }
}

impl<U: RunTime> Probe<U, 1> {
    /// A struct of tiles, whose constants become tiles.
    pub fn construct<V: RunTime>(
        &self,
        values: V,
        make: fn(V::Traced) -> U,
        _: fn(&mut U, Fields<false>, V::Traced),
    ) -> U {
        make(values.into_run_time())
    }

    /// `value`, which is annotated as a `U`, and may be its run-time form.
    pub fn ascribe<V: RunTime<Traced = U::Traced>>(&self, value: V) -> V {
        value
    }
}

impl<U> Probe<U, 3> {
    /// Nothing, for a type whose methods kernels can call.
    pub fn refuse_element(&self, _: ()) {}

    /// A plain struct.
    pub fn construct<V>(&self, values: V, make: fn(V) -> U, _: fn(&mut U, Fields<false>, V)) -> U {
        make(values)
    }

    /// `value`, which is annotated as a `U`.
    pub fn ascribe(&self, value: U) -> U {
        value
    }
}
