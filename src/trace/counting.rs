//! The ranges that a run-time `for` goes through.
//!
//! The IR counts upwards by one. A plain `start..end` is that count itself. Any other range is
//! `first + k * step` for `k` in `0..count`, worked in `u64`, where no bound can wrap.

use tile_ir::{CompareOp, Diagnostic, Mistake};

use super::{Handle, Tracer, build, with};
use crate::{Integer, IntoTile, Tile, scalar, select};

/// Integers at equal steps.
#[derive(Clone, Copy)]
pub struct Counting<T: Integer>(Form<T>);

#[derive(Clone, Copy)]
enum Form<T: Integer> {
    Between(Tile<T>, Tile<T>),
    Stepped(Steps),
}

#[derive(Clone, Copy)]
struct Steps {
    first: Tile<u64>,
    step: Tile<u64>,
    count: Tile<u64>,
}

fn bound<T: Integer>(value: impl IntoTile<T>) -> Tile<T> {
    let help = "reduce it first, as with `max_axis`, or loop lane by lane inside `map`";
    let handle = value.into_tile().handle;
    Tile::new(build(|tracer: &mut Tracer| tracer.one_element(handle, "a loop bound", help)))
}

impl<T: Integer> Counting<T> {
    /// `start..end`.
    pub fn between(start: impl IntoTile<T>, end: impl IntoTile<T>) -> Self {
        Counting(Form::Between(bound(start), bound(end)))
    }

    /// `start..=end`.
    pub fn through(start: impl IntoTile<T>, end: impl IntoTile<T>) -> Self {
        let (start, end): (Tile<T>, Tile<T>) = (bound(start), bound(end));
        let (first, step) = (start.cast::<u64>(), scalar(1));
        let last = (end.cast::<u64>() - first).min(u64::MAX - 1);
        let count = select::<u64>(start.compare(CompareOp::Le, end), last + 1, 0);
        Counting(Form::Stepped(Steps { first, step, count }))
    }

    /// `start..`, which ends at the greatest `T`.
    pub fn onwards(start: impl IntoTile<T>) -> Self {
        Self::between(start, <T as crate::Number>::MAX)
    }

    /// The same integers, last first.
    pub fn rev(self) -> Self {
        let Steps { first, step, count } = self.steps();
        let first = first + (count - 1) * step;
        Counting(Form::Stepped(Steps { first, step: scalar(0) - step, count }))
    }

    /// The first integer, and each that is `stride` places after another.
    pub fn step_by(self, stride: impl IntoTile<usize>) -> Self {
        let stride = bound::<usize>(stride).cast::<u64>();
        with(|tracer| {
            let value = tracer.value(stride.handle)?;
            tracer.builder.kernel().constant(value).filter(|it| it.bits() == 0)?;
            let mistake = Diagnostic::new(Mistake::Limit, tracer.span(), "a loop cannot step by 0");
            tracer.report::<()>(mistake.help("give `step_by` a step of at least 1"))
        });
        let Steps { first, step, count } = self.steps();
        Counting(Form::Stepped(Steps { first, step: step * stride, count: count.div_ceil(stride) }))
    }

    fn steps(self) -> Steps {
        match self.0 {
            Form::Stepped(steps) => steps,
            Form::Between(start, end) => {
                let first = start.cast::<u64>();
                Steps { first, step: scalar(1), count: end.max(start).cast::<u64>() - first }
            }
        }
    }

    /// The bounds of the IR's counter.
    pub(super) fn bounds(self) -> [Handle; 2] {
        match self.0 {
            Form::Between(start, end) => [start.handle, end.handle],
            Form::Stepped(steps) => [scalar(0_u64).handle, steps.count.handle],
        }
    }

    /// The integer for which the IR's counter stands.
    pub(super) fn item(self, counter: Handle) -> Tile<T> {
        match self.0 {
            Form::Between(..) => Tile::new(counter),
            Form::Stepped(Steps { first, step, .. }) => {
                (first + Tile::<u64>::new(counter) * step).cast()
            }
        }
    }
}
