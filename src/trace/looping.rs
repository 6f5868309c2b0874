//! `for`. The body stays inline in the user's function:
//!
//! ```text
//! let mut repeat = Loop::new(start, end, false, (&read_only,), &["acc"]);
//! while let Some(k) = repeat.next(&mut [&mut acc]) { .. }
//! ```
//!
//! The body is usually traced once. If it leaves a variable with a larger shape than it found, that
//! trace is thrown away with its mistakes, the first value is broadcast, and it is traced again.
//! The loop keeps every other outer value that the body names borrowed, so rustc refuses any way of
//! changing one.

use tile_ir::{CompareOp, Diagnostic, Dtype, Mistake, OpKind, Shape, Type, Value};

use super::flatten::{Variables, handles, names, replace};
use super::{Handle, Tracer, with};
use crate::{Integer, IntoTile, Tile, select};

/// A run-time loop being traced, whose counter is a `T`.
pub struct Loop<T: Integer, Borrows> {
    /// What to add to the IR's counter, where that starts from 0.
    offset: Option<Tile<T>>,
    _held: Borrows,
    body: Body,
}

impl<T: Integer, Borrows> Loop<T, Borrows> {
    /// A loop over `start..end`, or `start..=end`, whose body reads `borrows` and may change the
    /// variables called `names`.
    pub fn new(
        start: impl IntoTile<T>,
        end: impl IntoTile<T>,
        inclusive: bool,
        borrows: Borrows,
        names: &'static [&'static str],
    ) -> Self {
        let [start, end] = [start.into_tile(), end.into_tile()].map(|bound| {
            let help = "reduce it first, as with `max_axis`, or loop lane by lane inside `map`";
            let bound =
                |tracer: &mut Tracer| tracer.one_element(bound.handle, "a loop bound", help);
            Tile::<T>::new(super::build(bound))
        });
        let (bounds, counter) = if inclusive {
            // `end + 1` could wrap, so the IR counts the iterations instead.
            let last = (end.cast::<u64>() - start.cast::<u64>()).min(u64::MAX - 1);
            let count = select::<u64>(start.compare(CompareOp::Le, end), last + 1, 0);
            ([crate::scalar(0_u64).handle, count.handle], Dtype::U64)
        } else {
            ([start.handle, end.handle], T::DTYPE)
        };
        let body = Body { bounds, counter, names, slots: Vec::new(), mistakes_before: None };
        Loop { offset: inclusive.then_some(start), _held: borrows, body }
    }

    /// The counter, if the body must be traced now. Otherwise the loop is added to the kernel, and
    /// `variables` hold their values after it.
    pub fn next(&mut self, variables: Variables<'_, '_>) -> Option<Tile<T>> {
        let counter = self.body.advance(variables)?;
        Some(match self.offset {
            Some(start) => start + Tile::<u64>::new(counter).cast::<T>(),
            None => Tile::new(counter),
        })
    }
}

/// The items of an unrolled loop, which end early if the kernel grows past its limit.
pub fn unroll<I: IntoIterator>(items: I) -> impl Iterator<Item = I::Item> {
    items.into_iter().take_while(|_| with(|tracer| Some(tracer.step().is_some())).unwrap_or(true))
}

struct Body {
    bounds: [Handle; 2],
    counter: Dtype,
    names: &'static [&'static str],
    slots: Vec<Slot>,
    /// Once the body has been entered: the number of mistakes then, and whether they were muted.
    mistakes_before: Option<(usize, bool)>,
}

/// One tile of a variable.
struct Slot {
    name: &'static str,
    first: Handle,
    /// Its type in the loop; not known if `first` is poison.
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
            let ty = tracer.value(first).map(|value| tracer.builder.kernel().type_of(value));
            Slot { name, first, ty, param: Handle::POISON }
        };
        self.slots = firsts.iter().zip(names).map(slot).collect();
        self.mistakes_before = Some((tracer.mistakes.len(), tracer.muted));
    }

    /// Opens the region, and gives its counter.
    fn open(&mut self, tracer: &mut Tracer) -> Handle {
        let mut types = vec![Type::scalar(self.counter)];
        types.extend(self.slots.iter().filter_map(|slot| slot.ty));
        let params = tracer.builder.open_region(&types);
        for (slot, &param) in
            self.slots.iter_mut().filter(|slot| slot.ty.is_some()).zip(&params[1..])
        {
            slot.param = tracer.handle(param);
        }
        tracer.handle(params[0])
    }

    /// Takes on each larger shape that the body gave, and says whether there was one.
    fn widen(&mut self, tracer: &mut Tracer, nexts: &[Handle]) -> bool {
        let mut widened = false;
        for (slot, &next) in self.slots.iter_mut().zip(nexts) {
            if let (Some(ty), Some(shape)) = (&mut slot.ty, tracer.shape(next))
                && ty.shape != shape
                && ty.shape.broadcast(shape) == Some(shape)
            {
                (ty.shape, widened) = (shape, true);
            }
        }
        widened
    }

    /// Closes the region, and gives each slot's value after the loop.
    fn close(&self, tracer: &mut Tracer, nexts: &[Handle]) -> Vec<Handle> {
        let slots = || self.slots.iter().zip(nexts);
        let yields: Vec<_> = slots().map(|(slot, &next)| slot.yielded(tracer, next)).collect();
        let yields: Option<Vec<_>> = yields.into_iter().collect();
        let region = tracer.builder.close_region(yields.as_deref().unwrap_or_default());
        let results = yields.and_then(|_| {
            let mut operands = tracer.values(&self.bounds)?;
            for slot in &self.slots {
                let first = tracer.value(slot.first)?;
                operands.push(tracer.builder.broadcast(first, slot.ty?.shape));
            }
            tracer.add(OpKind::For, &operands, &[region])
        });
        let results = results.into_iter().flatten().chain(std::iter::repeat(Handle::POISON));
        let after = |((slot, &next), result): ((&Slot, &Handle), Handle)| {
            let unchanged = next == slot.param && slot.ty.is_some();
            let same_shape = tracer.shape(slot.first) == slot.ty.map(|ty| ty.shape);
            if unchanged && same_shape { slot.first } else { result }
        };
        slots().zip(results).map(after).collect()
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
