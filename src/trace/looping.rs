//! Run-time loops. The body stays inline in the user's function:
//!
//! ```text
//! let mut repeat = Loop::new(Counting::between(start, end), (&read_only,), &["acc"]);
//! while let Some(k) = repeat.next(&mut [&mut acc]) { .. }
//! ```
//!
//! The body is usually traced once. If it leaves a variable with a larger shape than it found, that
//! trace is thrown away with its mistakes, the first value is broadcast, and it is traced again.
//! The loop keeps every other outer value that the body names borrowed, so rustc refuses any way of
//! changing one.
//!
//! A counted loop becomes a `For`, unless its trace shows that it can end early.

use tile_ir::{
    BinaryOp, CompareOp, Diagnostic, Dtype, Mistake, OpKind, Scalar, Shape, Type, Value,
};

use super::counting::Counting;
use super::flatten::{Variables, handles, names, replace};
use super::jump::none_taken;
use super::{Handle, Tracer, with};
use crate::{Integer, Tile};

/// A run-time loop being traced, whose counter is a `T`.
pub struct Loop<T: Integer, Borrows> {
    range: Option<Counting<T>>,
    _held: Borrows,
    body: Body,
}

impl<Borrows> Loop<u64, Borrows> {
    /// A loop that only a jump ends, whose body reads `borrows` and may change the variables called
    /// `names`.
    pub fn endless(borrows: Borrows, names: &'static [&'static str]) -> Self {
        Loop { range: None, _held: borrows, body: Body { names, ..Body::default() } }
    }
}

impl<T: Integer, Borrows> Loop<T, Borrows> {
    /// The same, but over `range`.
    pub fn new(range: Counting<T>, borrows: Borrows, names: &'static [&'static str]) -> Self {
        let body = Body { bounds: Some(range.bounds()), names, ..Body::default() };
        Loop { range: Some(range), _held: borrows, body }
    }

    /// The counter, if the body must be traced now. Otherwise the loop is added to the kernel, and
    /// `variables` hold their values after it.
    pub fn next(&mut self, variables: Variables<'_, '_>) -> Option<Tile<T>> {
        let counter = self.body.advance(variables)?;
        Some(self.range.map_or(Tile::new(counter), |range| range.item(counter)))
    }

    /// Ends the loop after this iteration if any of `exits` has been taken.
    pub fn stop_at(&mut self, exits: &[Handle]) {
        self.body.again = none_taken(exits).map(|again| again.handle);
    }
}

#[derive(Default)]
struct Body {
    bounds: Option<[Handle; 2]>,
    names: &'static [&'static str],
    counter: Option<Value>,
    slots: Vec<Slot>,
    /// Whether to run again, if a jump may have said not to.
    again: Option<Handle>,
    /// Once the body has been entered: the number of mistakes then, and whether they were muted.
    mistakes_before: Option<(usize, bool)>,
}

/// One tile of a variable.
struct Slot {
    name: &'static str,
    first: Handle,
    /// Its type in the loop; not known if `first` is poison, or an exit that is not yet set.
    ty: Option<Type>,
    /// Its value at the top of the body.
    param: Handle,
}

impl Body {
    fn advance(&mut self, variables: Variables<'_, '_>) -> Option<Handle> {
        let (current, names) = (handles(variables), names(variables, self.names));
        let (counter, values) = with(|tracer| {
            let before = self.mistakes_before;
            match before {
                None if tracer.halted => return None,
                None => self.start(tracer, &current, &names),
                Some(before) if self.widen(tracer, &current) && tracer.step().is_some() => {
                    tracer.builder.close_region(&[]);
                    tracer.mistakes.truncate(before.0);
                    tracer.muted = before.1;
                }
                Some(_) => return Some((None, self.close(tracer, &current))),
            }
            let counter = self.open(tracer);
            Some((Some(counter), self.slots.iter().map(|slot| slot.param).collect()))
        })?;
        replace(variables, values);
        counter
    }

    fn start(&mut self, tracer: &mut Tracer, firsts: &[Handle], names: &[&'static str]) {
        let slot = |(&first, &name): (&Handle, &&'static str)| {
            let value = (first != Handle::UNSET).then(|| tracer.value(first)).flatten();
            let ty = value.map(|value| tracer.builder.kernel().type_of(value));
            let param = if first == Handle::UNSET { first } else { Handle::POISON };
            Slot { name, first, ty, param }
        };
        self.slots = firsts.iter().zip(names).map(slot).collect();
        self.mistakes_before = Some((tracer.mistakes.len(), tracer.muted));
    }

    /// Opens the region, and gives its counter.
    fn open(&mut self, tracer: &mut Tracer) -> Handle {
        let counter =
            self.bounds.and_then(|[start, end]| tracer.value(end).and(tracer.type_of(start)));
        tracer.builder.open_region(&[]);
        self.counter = counter.map(|ty| tracer.builder.add_region_param(ty));
        for slot in &mut self.slots {
            if let Some(ty) = slot.ty {
                let param = tracer.builder.add_region_param(ty);
                slot.param = tracer.handle(param);
            }
        }
        self.counter.map_or(Handle::POISON, |counter| tracer.handle(counter))
    }

    /// Takes on each larger shape that the body gave, and says whether there was one.
    fn widen(&mut self, tracer: &mut Tracer, nexts: &[Handle]) -> bool {
        let mut widened = false;
        for (slot, &next) in self.slots.iter_mut().zip(nexts) {
            if let Some(ty) = &mut slot.ty
                && let Some(shape) = tracer.shape(next)
                && ty.shape != shape
                && ty.shape.broadcast(shape) == Some(shape)
            {
                (ty.shape, widened) = (shape, true);
            }
        }
        widened
    }

    /// Closes the region, and gives each slot's value after the loop.
    fn close(&mut self, tracer: &mut Tracer, nexts: &[Handle]) -> Vec<Handle> {
        // An exit that the body sets is carried too, after the variables.
        let mut carried: Vec<_> =
            (0..nexts.len()).filter(|&at| nexts[at] != Handle::UNSET).collect();
        carried.sort_by_key(|&at| self.slots[at].first == Handle::UNSET);
        for &at in &carried {
            let slot = &mut self.slots[at];
            if slot.first == Handle::UNSET {
                slot.ty = tracer.type_of(nexts[at]);
                slot.ty.map(|ty| tracer.builder.add_region_param(ty));
            }
        }
        let yields: Vec<_> =
            carried.iter().map(|&at| self.slots[at].yielded(tracer, nexts[at])).collect();
        let results = self.add(tracer, &carried, yields.into_iter().collect());
        let mut results = results.into_iter().flatten();
        let mut after = vec![Handle::UNSET; nexts.len()];
        for at in carried {
            let (slot, result) = (&self.slots[at], results.next().unwrap_or(Handle::POISON));
            let unchanged = nexts[at] == slot.param && tracer.type_of(slot.first) == slot.ty;
            after[at] = if unchanged { slot.first } else { result };
        }
        after
    }

    /// Closes the region, adds the op, and gives the last values of the `carried` slots.
    fn add(
        &self,
        tracer: &mut Tracer,
        carried: &[usize],
        yields: Option<Vec<Value>>,
    ) -> Option<Vec<Handle>> {
        let is_counted = self.bounds.is_some() && self.again.is_none();
        let head = if is_counted { Some(Vec::new()) } else { self.continuation(tracer) };
        let yields = head.zip(yields).map(|(head, rest)| [head, rest].concat());
        let region = tracer.builder.close_region(yields.as_deref().unwrap_or_default());
        yields?;
        let first = |&at: &usize| tracer.widened(self.slots[at].first, self.slots[at].ty?);
        let firsts = carried.iter().map(first).collect::<Option<Vec<_>>>()?;
        let Some(bounds) = self.bounds else { return tracer.add(OpKind::Loop, &firsts, &[region]) };
        let bounds = tracer.values(&bounds)?;
        if is_counted {
            return tracer.add(OpKind::For, &[bounds, firsts].concat(), &[region]);
        }
        // A `Loop` runs at least once.
        let any = tracer.op(OpKind::Compare(CompareOp::Lt), &bounds)?;
        tracer.builder.open_region(&[]);
        let lasts = tracer.add(OpKind::Loop, &[&bounds[..1], &firsts].concat(), &[region]);
        let lasts = lasts.and_then(|lasts| tracer.values(&lasts[1..]));
        let some = tracer.builder.close_region(lasts.as_deref().unwrap_or_default());
        tracer.builder.open_region(&[]);
        let none = tracer.builder.close_region(&firsts);
        lasts.and_then(|_| tracer.add(OpKind::If, &[any], &[some, none]))
    }

    /// What a `Loop` yields ahead of the variables: whether to run again, and any next counter.
    fn continuation(&self, tracer: &mut Tracer) -> Option<Vec<Value>> {
        let again = match self.again {
            Some(again) => tracer.value(again)?,
            None => tracer.builder.constant(Scalar::from_bits(Dtype::Bool, 1)),
        };
        let Some([_, end]) = self.bounds else { return Some(vec![again]) };
        let (counter, end) = (self.counter?, tracer.value(end)?);
        let builder = &mut tracer.builder;
        let one = builder.constant(Scalar::from_int(builder.kernel().dtype(counter), 1));
        let next = builder.binary(BinaryOp::Add, counter, one);
        let more = builder.value(OpKind::Compare(CompareOp::Lt), &[next, end]);
        Some(vec![builder.binary(BinaryOp::And, again, more), next])
    }
}

impl Slot {
    /// The value for the next iteration. Only a constant is broadcast back to the slot's shape: the
    /// next iteration would take anything else, such as a sum, for several values.
    fn yielded(&self, tracer: &mut Tracer, next: Handle) -> Option<Value> {
        let (wanted, value): (Shape, _) = (self.ty?.shape, tracer.value(next)?);
        let kernel = tracer.builder.kernel();
        let shape = kernel.shape(value);
        if shape == wanted || shape.is_empty() && kernel.constant(value).is_some() {
            return Some(tracer.builder.broadcast(value, wanted));
        }
        let name = self.name;
        let message = format!("`{name}` changes shape in this loop, from {wanted} to {shape}");
        let mistake = Diagnostic::new(Mistake::Shape, tracer.span(), message).help(format!(
            "give `{name}` one shape, using `broadcast` or `reshape`; or mark the loop `#[unroll]`"
        ));
        tracer.report(tracer.showing_shape(tracer.showing_shape(mistake, self.first), next))
    }
}
