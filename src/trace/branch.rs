//! `if`. The condition's type decides: a `bool` runs one arm, and a tile traces both.
//!
//! The arms stay inline in the user's function, around calls of one [`Branch`]:
//!
//! ```text
//! let mut branch = Branch::new(condition, (&read_only,), &["x"]);
//! let then = if branch.then(&mut [&mut x]) { Some(..) } else { None };
//! let otherwise = if branch.otherwise(&mut [&mut x]) { Some(..) } else { None };
//! branch.finish(&mut [&mut x], then, otherwise)
//! ```
//!
//! Under a run-time condition the branch keeps every other outer value that the arms name
//! borrowed, so rustc refuses any way of changing one.

use tile_ir::{Diagnostic, Mistake, OpKind, RegionId, Span, Type, UnaryOp};

use super::flatten::{Flatten, Variables, handles, names, replace, unset};
use super::{Handle, Tracer, is_live, with};
use crate::{IntoTile, Primitive, RunTime, Tile};

/// What an `if` can test.
#[diagnostic::on_unimplemented(
    message = "a condition must be a `bool`, but this is `{Self}`",
    label = "not a `bool`",
    note = "compare it with something, as in `x != 0`"
)]
pub trait Condition: Copy {
    /// The type itself, which is not known for any other.
    type Checked: From<Self>;

    /// `Borrows` if the arms may not change compile-time values, else nothing.
    type Held<Borrows>;

    /// Keeps or drops the borrows.
    fn hold<Borrows>(borrows: Borrows) -> Self::Held<Borrows>;

    /// The value if it is known, else the tile.
    fn decide(self) -> Result<bool, Tile<bool>>;
}

#[diagnostic::do_not_recommend]
impl Condition for bool {
    type Checked = Self;
    type Held<Borrows> = ();

    fn hold<Borrows>(_: Borrows) {}

    fn decide(self) -> Result<bool, Tile<bool>> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl Condition for Tile<bool> {
    type Checked = Self;
    type Held<Borrows> = Borrows;

    fn hold<Borrows>(borrows: Borrows) -> Borrows {
        borrows
    }

    fn decide(self) -> Result<bool, Tile<bool>> {
        Err(self)
    }
}

/// `value`. If that is not a condition the result has no type, so rustc reports nothing further.
pub fn condition<C: Condition<Checked = O>, O: From<C>>(value: C) -> O {
    value.into()
}

/// One part of a chain of `&&`. Clears `possible` if it is a compile-time `false`.
pub fn conjunct<C: Condition>(part: C, possible: &mut bool) -> C {
    *possible &= part.decide().unwrap_or(true);
    part
}

/// How a condition of this type makes one value of the arms' two.
#[diagnostic::on_unimplemented(
    message = "these arms give `{A}` and `{B}`, which do not agree",
    label = "all arms need one type",
    note = "nothing converts implicitly: write `.cast::<T>()` after a tile, or `as T` after a scalar",
    note = "under a run-time condition they can give only numbers, `bool`s, tiles, and tuples, arrays and structs of those; in place of an `Option`, give a value and a `bool`"
)]
pub trait Choose<A, B> {
    /// The value of the `if`.
    type Output;

    /// Ends the branch.
    fn choose(
        fork: Fork,
        variables: Variables<'_, '_>,
        arms: (Option<A>, Option<B>),
    ) -> Self::Output;
}

macro_rules! choose_at_compile_time {
    ($([$($generics:tt)*] $a:ty, $b:ty => $output:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Choose<$a, $b> for bool {
            type Output = $output;

            fn choose(_: Fork, _: Variables<'_, '_>, arms: (Option<$a>, Option<$b>)) -> $output {
                arms.0.map($convert).or(arms.1.map($convert)).expect("one arm ran")
            }
        }
    )*};
}

choose_at_compile_time! {
    [T] T, T => T, std::convert::identity;
    [T: Primitive] Tile<T>, T => Tile<T>, IntoTile::into_tile;
    [T: Primitive] T, Tile<T> => Tile<T>, IntoTile::into_tile;
}

#[diagnostic::do_not_recommend]
impl<A: RunTime, B: RunTime<Traced = A::Traced>> Choose<A, B> for Tile<bool> {
    type Output = A::Traced;

    fn choose(fork: Fork, variables: Variables<'_, '_>, arms: (Option<A>, Option<B>)) -> A::Traced {
        // Compile-time results become constants outside the branch, where both arms see them.
        let region = with(|tracer| Some(tracer.builder.close_region(&[])));
        let mut a = arms.0.map_or_else(unset, A::into_run_time);
        let mut b = arms.1.map_or_else(unset, B::into_run_time);
        fork.join(region, variables, &mut a, handles(&mut [&mut b]));
        a
    }
}

/// An `if` being run.
pub struct Branch<C, Held> {
    condition: C,
    _held: Held,
    fork: Fork,
}

/// What a run-time branch remembers between its arms.
#[derive(Default)]
pub struct Fork {
    condition: Option<tile_ir::Value>,
    names: &'static [&'static str],
    before: Vec<Handle>,
    first_region: Option<RegionId>,
    /// For a guard, the branch or loop whose jumps it guards against.
    jump: Option<Span>,
    after_first: Vec<Handle>,
}

impl<C: Condition, Held> Branch<C, Held> {
    /// A branch whose arms read `borrows`, and may change the variables called `names`.
    pub fn new<Borrows>(condition: C, borrows: Borrows, names: &'static [&'static str]) -> Self
    where
        C: Condition<Held<Borrows> = Held>,
    {
        Branch { condition, _held: C::hold(borrows), fork: Fork::new(names) }
    }

    /// Whether to run the first arm.
    pub fn then(&mut self, variables: Variables<'_, '_>) -> bool {
        self.condition.decide().unwrap_or_else(|condition| {
            self.fork.open(condition, variables);
            is_live()
        })
    }

    /// Whether to run the second arm.
    pub fn otherwise(&mut self, variables: Variables<'_, '_>) -> bool {
        self.condition.decide().map(|known| !known).unwrap_or_else(|_| {
            self.fork.switch(variables);
            is_live()
        })
    }

    /// The value of the `if`, given those of the arms that ran.
    pub fn finish<A, B, O>(self, variables: Variables<'_, '_>, a: Option<A>, b: Option<B>) -> O
    where
        C: Choose<A, B, Output = O>,
    {
        C::choose(self.fork, variables, (a, b))
    }

    /// The same for arms that may jump away, and then have no value. Gives `None` if all did.
    pub fn finish_or_jump<A, B, O>(
        self,
        variables: Variables<'_, '_>,
        a: Option<A>,
        b: Option<B>,
    ) -> Option<O>
    where
        C: Choose<A, B, Output = O>,
    {
        let goes_on = a.is_some() || b.is_some();
        let is_traced = self.condition.decide().is_err();
        (goes_on || is_traced).then(|| self.finish(variables, a, b)).filter(|_| goes_on)
    }
}

/// What an arm that never ends gives, in the type of the `other`.
pub fn never<T>(_other: &Option<T>) -> Option<T> {
    None
}

impl Fork {
    /// Starts a branch that has only a first arm.
    pub(super) fn guard(
        names: &'static [&'static str],
        running: Tile<bool>,
        variables: Variables<'_, '_>,
    ) -> Fork {
        let mut fork = Fork { jump: with(|tracer| Some(tracer.span())), ..Fork::new(names) };
        fork.open(running, variables);
        fork
    }

    fn new(names: &'static [&'static str]) -> Fork {
        Fork { names, ..Fork::default() }
    }

    fn open(&mut self, condition: Tile<bool>, variables: Variables<'_, '_>) {
        self.before = handles(variables);
        self.condition = with(|tracer| {
            let help = "choose lane by lane with `select(mask, a, b)`, combine masks with `&` and `|`, or test `.any()` or `.all()`; scalar code, such as a helper that branches, runs on each lane with `x.map(..)`";
            let condition = tracer.one_element(condition.handle, "a condition", help);
            tracer.builder.open_region(&[]);
            condition
        });
    }

    fn switch(&mut self, variables: Variables<'_, '_>) {
        self.after_first = handles(variables);
        replace(variables, std::mem::take(&mut self.before));
        self.first_region = with(|tracer| {
            let first = tracer.builder.close_region(&[]);
            tracer.builder.open_region(&[]);
            Some(first)
        });
    }

    /// Ends a guard, whose arm gave `value`.
    pub(super) fn end_guard(mut self, variables: Variables<'_, '_>, value: &mut dyn Flatten) {
        self.switch(variables);
        let region = with(|tracer| Some(tracer.builder.close_region(&[])));
        let skipped = vec![Handle::UNSET; handles(&mut [value]).len()];
        self.join(region, variables, value, skipped);
    }

    /// Adds the op, and leaves its results in `variables` and `a`.
    fn join(
        self,
        second_region: Option<RegionId>,
        variables: Variables<'_, '_>,
        a: &mut dyn Flatten,
        b: Vec<Handle>,
    ) {
        let firsts = self.after_first.iter().copied().chain(handles(&mut [a]));
        let seconds = handles(variables).into_iter().chain(b);
        let pairs: Vec<_> = firsts.zip(seconds).map(<[Handle; 2]>::from).collect();
        let names = names(variables, self.names);
        let mut joined = with(|tracer| {
            let regions = [self.first_region?, second_region?];
            let span = self.jump.unwrap_or(tracer.span());
            let outer = std::mem::replace(&mut tracer.builder.span, span);
            let merged = self.merge(tracer, regions, &pairs, &names);
            tracer.builder.span = outer;
            Some(merged)
        })
        .unwrap_or_default();
        replace(&mut [a], joined.split_off(names.len().min(joined.len())));
        replace(variables, joined);
    }

    /// One value for each pair. Those that differ are yielded by the arms.
    fn merge(
        &self,
        tracer: &mut Tracer,
        regions: [RegionId; 2],
        pairs: &[[Handle; 2]],
        names: &[&str],
    ) -> Vec<Handle> {
        let mut merged: Vec<_> =
            pairs.iter().map(|&[a, b]| if a == b { a } else { Handle::POISON }).collect();
        let mut yielded = Vec::new();
        for (at, &pair) in pairs.iter().enumerate().filter(|(_, [a, b])| a != b) {
            match self.jump_flag(tracer, pair) {
                Some(flag) => merged[at] = flag,
                None => {
                    yielded.extend(self.common_type(tracer, pair, names.get(at)).map(|ty| (at, ty)))
                }
            }
        }
        let mut complete = true;
        for (arm, region) in regions.into_iter().enumerate() {
            tracer.builder.reopen_region(region);
            let widen = |&(at, ty): &(usize, Type)| tracer.widened(pairs[at][arm], ty);
            let yields: Option<Vec<_>> = yielded.iter().map(widen).collect();
            complete &= yields.is_some();
            tracer.builder.close_region(&yields.unwrap_or_default());
        }
        let condition = self.condition.filter(|_| complete);
        let results = condition.and_then(|test| tracer.add(OpKind::If, &[test], &regions));
        for (&(at, _), result) in yielded.iter().zip(results.unwrap_or_default()) {
            merged[at] = result;
        }
        merged
    }

    /// The condition or its opposite, for a flag that one arm sets and the other leaves unset.
    fn jump_flag(&self, tracer: &mut Tracer, pair: [Handle; 2]) -> Option<Handle> {
        let unset_in = pair.iter().position(|&handle| handle == Handle::UNSET)?;
        let (_, set) = tracer.own(pair[1 - unset_in])?;
        let kernel = tracer.builder.kernel();
        let is_flag = kernel.type_of(set) == Type::scalar(tile_ir::Dtype::Bool);
        kernel.constant(set).filter(|value| is_flag && value.bits() == 1)?;
        let flag = match unset_in {
            0 => tracer.op(OpKind::Unary(UnaryOp::Not), &[self.condition?])?,
            _ => self.condition?,
        };
        Some(tracer.handle(flag))
    }

    fn common_type(
        &self,
        tracer: &mut Tracer,
        [a, b]: [Handle; 2],
        name: Option<&&str>,
    ) -> Option<Type> {
        if let [Handle::UNSET, only] | [only, Handle::UNSET] = [a, b] {
            return tracer.type_of(only);
        }
        let (Type { dtype, shape: first }, second) = (tracer.type_of(a)?, tracer.shape(b)?);
        first.broadcast(second).map(|shape| Type { dtype, shape }).or_else(|| {
            // An exit has no name.
            let name = name.filter(|name| !name.is_empty());
            let what = name.map_or("the value".into(), |name| format!("`{name}`"));
            let message = match self.jump {
                Some(_) => {
                    format!("{what} has shape {second} if this jumps away, but {first} if not")
                }
                None => {
                    format!("{what} has shape {first} if this condition holds, but {second} if not")
                }
            };
            let mistake = Diagnostic::new(Mistake::Shape, tracer.span(), message).help(
                "a shape cannot depend on a run-time condition: give every path the same one",
            );
            tracer.report(tracer.showing_shape(tracer.showing_shape(mistake, a), b))
        })
    }
}
