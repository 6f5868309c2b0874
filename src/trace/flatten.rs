//! Values that cross a branch, a loop or a call, seen as flat lists of IR values.

use super::Handle;
use crate::{Lane, MapTiles, Tile};

/// A run-time value: some tiles, in an arrangement that its type fixes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot change at run time",
    note = "only tiles can, and tuples, arrays and structs of them: give a struct of tiles `#[derive(RunTime)]`, and a type parameter the bound `Traced`"
)]
pub trait Flatten {
    /// Calls `visit` on each tile, always in the same order.
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle));

    /// The same, without changing any.
    fn look(&self, look: &mut dyn FnMut(Handle));

    /// What stands for the value after a mistake.
    fn poisoned() -> Self
    where
        Self: Sized;
}

/// What can be a run-time value: a tile, an element, or a tuple, an array or a struct of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value",
    label = "this would be decided at run time",
    note = "run-time values are numbers, `bool`s, tiles, tuples and arrays of those, and structs that derive `Element` or `RunTime`",
    note = "to keep a `let mut`, a parameter or a helper's result at compile time, mark it `#[constant]`"
)]
pub trait RunTime {
    /// The same, with a tile in place of each compile-time element.
    type Traced: Flatten;

    /// It, as a run-time value.
    fn into_run_time(self) -> Self::Traced;
}

/// A run-time value as kernels hold it: a tile, or a tuple, an array or a struct of tiles.
///
/// This bound lets a generic helper keep a value of any such type in a variable, or return it.
pub trait Traced: RunTime<Traced = Self> + Flatten {}

impl<T: RunTime<Traced = T> + Flatten> Traced for T {}

/// The variables that a branch or a loop may change.
pub type Variables<'a, 'b> = &'a mut [&'b mut dyn Flatten];

/// The tiles of `variables`, in order.
pub(crate) fn handles(variables: Variables<'_, '_>) -> Vec<Handle> {
    let mut handles = Vec::new();
    variables.iter_mut().for_each(|variable| variable.visit(&mut |handle| handles.push(*handle)));
    handles
}

/// For each of those tiles, the name of its variable.
pub(super) fn names(variables: Variables<'_, '_>, names: &[&'static str]) -> Vec<&'static str> {
    let mut each = Vec::new();
    for (variable, &name) in variables.iter_mut().zip(names) {
        variable.visit(&mut |_| each.push(name));
    }
    each
}

/// A `T` for a path on which there is none.
pub(super) fn unset<T: Flatten>() -> T {
    let mut value = T::poisoned();
    value.visit(&mut |handle| *handle = Handle::UNSET);
    value
}

/// `value` with a scalar zero for each of its tiles.
pub(crate) fn zeroed<T: Flatten>(mut value: T) -> T {
    value.visit(&mut |handle| {
        *handle = super::build(|tracer| {
            let dtype = tracer.type_of(*handle)?.dtype;
            tracer.widened(Handle::UNSET, tile_ir::Type::scalar(dtype))
        });
    });
    value
}

/// Puts `handles` in place of those tiles, and poison where they run out.
pub(crate) fn replace(variables: Variables<'_, '_>, handles: Vec<Handle>) {
    let mut handles = handles.into_iter();
    for variable in variables {
        variable.visit(&mut |handle| *handle = handles.next().unwrap_or(Handle::POISON));
    }
}

impl Flatten for Handle {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
        visit(self);
    }

    fn look(&self, look: &mut dyn FnMut(Handle)) {
        look(*self);
    }

    fn poisoned() -> Self {
        Handle::POISON
    }
}

impl<T: Lane> Flatten for Tile<T> {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
        self.handle.visit(visit);
    }

    fn look(&self, look: &mut dyn FnMut(Handle)) {
        self.handle.look(look);
    }

    fn poisoned() -> Self {
        Tile::new(Flatten::poisoned())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Lane> RunTime for Tile<T> {
    type Traced = Self;

    fn into_run_time(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Lane> RunTime for T {
    type Traced = Tile<T>;

    fn into_run_time(self) -> Tile<T> {
        self.into_tile()
    }
}

impl<T: Flatten, const N: usize> Flatten for [T; N] {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
        self.iter_mut().for_each(|item| item.visit(visit));
    }

    fn look(&self, look: &mut dyn FnMut(Handle)) {
        self.iter().for_each(|item| item.look(look));
    }

    fn poisoned() -> Self {
        std::array::from_fn(|_| T::poisoned())
    }
}

#[diagnostic::do_not_recommend]
impl<T: RunTime, const N: usize> RunTime for [T; N] {
    type Traced = [T::Traced; N];

    fn into_run_time(self) -> Self::Traced {
        self.map(T::into_run_time)
    }
}

impl Flatten for () {
    fn visit(&mut self, _: &mut dyn FnMut(&mut Handle)) {}

    fn look(&self, _: &mut dyn FnMut(Handle)) {}

    fn poisoned() {}
}

#[diagnostic::do_not_recommend]
impl RunTime for () {
    type Traced = ();

    fn into_run_time(self) {}
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $ty:ident $field:tt $($rest:tt)*) => {
        tuples!(impl $($done)* $ty $field);
        tuples!([$($done)* $ty $field] $($rest)*);
    };
    (impl $($ty:ident $field:tt)*) => {
        impl<$($ty: Flatten),*> Flatten for ($($ty,)*) {
            fn visit(&mut self, visit: &mut dyn FnMut(&mut Handle)) {
                $(self.$field.visit(visit);)*
            }

            fn look(&self, look: &mut dyn FnMut(Handle)) {
                $(self.$field.look(look);)*
            }

            fn poisoned() -> Self {
                ($($ty::poisoned(),)*)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($ty: RunTime),*> RunTime for ($($ty,)*) {
            type Traced = ($($ty::Traced,)*);

            fn into_run_time(self) -> Self::Traced {
                ($(self.$field.into_run_time(),)*)
            }
        }

        impl<$($ty: Flatten),*> MapTiles for ($($ty,)*) {}
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
