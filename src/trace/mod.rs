//! Runs a kernel's rewritten body, which builds its IR through a builder local to the thread.
//!
//! A mistake never stops the trace. It is recorded, and the op gives a *poisoned* value, on which
//! every later op gives poison in silence. So all mistakes are found at once, and none twice.

pub mod branch;
pub mod counting;
pub mod failure;
pub mod flatten;
pub mod jump;
pub mod log;
pub mod looping;
mod message;
pub mod site;
pub mod unrolling;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use tile_ir::{
    Builder, Diagnostic, Diagnostics, Effect, Kernel, Mistake, OpKind, RegionId, Scalar, Shape,
    Span, Type, Value,
};

/// The most unrolled iterations and helper calls in one kernel.
const MAX_STEPS: usize = 1 << 16;

/// The most ops in one kernel, which bounds the compiler's time and memory.
const MAX_OPS: usize = 1 << 18;

/// The most run-time branches, loops and closures around an op, which bounds the compiler's stack.
const MAX_NESTING: usize = 256;

const USE_A_RUN_TIME_LOOP: &str =
    "use a run-time loop: a loop over a range, or a `while`, without `#[unroll]`";

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

/// An IR value with where it may be used, or what stands for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(State);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Made(TraceId, RegionId, Value),
    Poison,
    Unset,
}

impl Handle {
    pub(crate) const POISON: Handle = Handle(State::Poison);
    /// What a path that has not jumped has for the jump's flag and value, and what one that has
    /// jumped has for an arm's value. It merges with any value as zeros of that value's type.
    const UNSET: Handle = Handle(State::Unset);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct TraceId(u64);

/// The kernel being traced. A method that returns `None` has seen to it that there is a mistake.
pub(crate) struct Tracer {
    pub builder: Builder,
    /// What each running closure of scalars was given to, such as "a scan", innermost last.
    pub scalar_closures: Vec<&'static str>,
    id: TraceId,
    mistakes: Vec<Diagnostic>,
    /// Whether new mistakes are dropped, because they could follow from an earlier one.
    muted: bool,
    steps: usize,
    /// Whether a limit was passed, after which branches, loops and helpers are skipped.
    halted: bool,
    /// What each tile of a variable held between the iterations of an unrolled loop.
    histories: Vec<Vec<Value>>,
    /// The message being formatted, if there is one.
    drafts: Option<Vec<message::Draft>>,
    /// The place and the words of the latest `panic!`.
    last_panic: Option<(Span, String)>,
}

/// Traces the kernel whose parameters and ops `body` adds.
pub fn trace(name: &str, body: impl FnOnce()) -> Result<Kernel, Diagnostics> {
    let interrupted = TRACER.replace(Some(Tracer::new(name)));
    // All that a panic can leave half done is this trace, which then gives no kernel.
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let mut tracer = TRACER.replace(interrupted).expect("the trace is still open");
    if let Err(payload) = outcome {
        tracer.report_panic(&*payload);
    }
    let Tracer { builder, mistakes, histories, .. } = tracer;
    if !mistakes.is_empty() {
        return Err(builder.kernel().report(mistakes));
    }
    let mut kernel = builder.finish();
    tile_ir::passes::mark_unrolled_steps(&mut kernel, &histories);
    Ok(kernel)
}

/// Calls `work` on the kernel being traced, if there is one.
pub(crate) fn with<R>(work: impl FnOnce(&mut Tracer) -> Option<R>) -> Option<R> {
    TRACER.with_borrow_mut(|tracer| work(tracer.as_mut()?))
}

/// The value that `work` makes, or poison.
pub(crate) fn build(work: impl FnOnce(&mut Tracer) -> Option<Value>) -> Handle {
    with(|tracer| work(tracer).map(|value| tracer.handle(value))).unwrap_or(Handle::POISON)
}

/// The result of an op, or poison.
pub(crate) fn emit(kind: OpKind, operands: &[Handle]) -> Handle {
    build(|tracer| {
        let operands = tracer.values(operands)?;
        tracer.op(kind, &operands)
    })
}

/// Reports a mistake in the current expression, and gives poison for its value.
pub(crate) fn refuse(mistake: impl FnOnce(Span) -> Diagnostic) -> Handle {
    build(|tracer| tracer.report(mistake(tracer.span())))
}

/// Whether a kernel is being traced, and is within its limits.
fn is_live() -> bool {
    with(|tracer| Some(!tracer.halted)).unwrap_or(false)
}

/// Drops every later mistake, if there has been one.
pub(crate) fn mute() {
    with(|tracer| {
        tracer.muted = !tracer.mistakes.is_empty();
        Some(())
    });
}

impl Tracer {
    fn new(name: &str) -> Tracer {
        static TRACES: AtomicU64 = AtomicU64::new(0);
        Tracer {
            builder: Builder::new(name),
            scalar_closures: Vec::new(),
            id: TraceId(TRACES.fetch_add(1, Ordering::Relaxed)),
            mistakes: Vec::new(),
            muted: false,
            steps: 0,
            halted: false,
            histories: Vec::new(),
            drafts: None,
            last_panic: None,
        }
    }

    /// The expression being evaluated.
    pub fn span(&self) -> Span {
        self.builder.span
    }

    /// Records `mistake`, once for all the iterations of an unrolled loop.
    pub fn report<T>(&mut self, mistake: Diagnostic) -> Option<T> {
        let repeats = |known: &Diagnostic| {
            (known.span, known.kind, &known.help) == (mistake.span, mistake.kind, &mistake.help)
        };
        if !self.muted && !self.halted && !self.mistakes.iter().any(repeats) {
            self.mistakes.push(mistake);
        }
        None
    }

    /// A handle to a value of the innermost open region.
    pub fn handle(&self, value: Value) -> Handle {
        let region = *self.builder.open_regions().last().expect("the kernel's body is open");
        Handle(State::Made(self.id, region, value))
    }

    /// The value of `handle`, if it can be used here.
    pub fn value(&mut self, handle: Handle) -> Option<Value> {
        let (region, value) = self.own(handle)?;
        if self.builder.open_regions().contains(&region) {
            return Some(value);
        }
        let message = "this uses a tile from a loop, a branch or a `map` that has ended";
        let mistake = Diagnostic::new(Mistake::Misplaced, self.span(), message)
            .help("to bring a value out, assign it to a `let mut` that is declared before");
        self.report(self.pointing_at(mistake, value, "the tile was made here"))
    }

    /// The values of `handles`, if all can be used here.
    pub fn values(&mut self, handles: &[Handle]) -> Option<Vec<Value>> {
        handles.iter().map(|&handle| self.value(handle)).collect()
    }

    /// The shape of `handle`, in whichever region it is.
    pub fn shape(&mut self, handle: Handle) -> Option<Shape> {
        self.type_of(handle).map(|ty| ty.shape)
    }

    fn type_of(&mut self, handle: Handle) -> Option<Type> {
        self.own(handle).map(|(_, value)| self.builder.kernel().type_of(value))
    }

    /// The value of `handle`, broadcast to the type that it merges into.
    fn widened(&mut self, handle: Handle, ty: Type) -> Option<Value> {
        let value = match handle {
            Handle::UNSET => self.builder.constant(Scalar::from_bits(ty.dtype, 0)),
            _ => self.value(handle)?,
        };
        Some(self.builder.broadcast(value, ty.shape))
    }

    /// The scalar in a tile of one element. The words say what needs it, and what to do otherwise.
    pub fn one_element(&mut self, handle: Handle, what: &str, help: &str) -> Option<Value> {
        let value = self.value(handle)?;
        let shape = self.builder.kernel().shape(value);
        if shape.is_empty() {
            return Some(value);
        }
        if shape.elements() == 1 {
            return self.op(OpKind::Reshape(Shape::SCALAR), &[value]);
        }
        let message = format!("{what} must be one value, but this is a tile of shape {shape}");
        let mistake = Diagnostic::new(Mistake::Shape, self.span(), message).help(help);
        self.report(self.showing_shape(mistake, handle))
    }

    /// Adds an op that has one result and no regions.
    pub fn op(&mut self, kind: OpKind, operands: &[Value]) -> Option<Value> {
        self.add_op(kind, operands, &[]).map(|op| self.builder.kernel()[op].result())
    }

    /// Adds an op, and gives its results.
    pub fn add(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Option<Vec<Handle>> {
        let op = self.add_op(kind, operands, regions)?;
        Some(self.builder.kernel()[op].results.iter().map(|&result| self.handle(result)).collect())
    }

    fn add_op(
        &mut self,
        kind: OpKind,
        operands: &[Value],
        regions: &[RegionId],
    ) -> Option<tile_ir::OpId> {
        (!self.halted).then_some(())?;
        if let Err(mistake) = self.builder.try_op(kind, operands, regions) {
            return self.report(*mistake);
        }
        let op = *self.builder.kernel()[*self.builder.open_regions().last()?].ops.last()?;
        self.limit_size(op)?;
        let kernel = self.builder.kernel();
        let Some(owner) = self.scalar_closures.last() else { return Some(op) };
        let is_scalar = |&value: &Value| kernel.shape(value).is_empty();
        let is_table = |op: &tile_ir::Op| matches!(op.kind, OpKind::Table(_));
        let fits = match kind {
            OpKind::Table(_) => true,
            OpKind::Take if kernel.producer(operands[0]).is_some_and(is_table) => {
                is_scalar(&operands[1])
            }
            _ => operands.iter().chain(&kernel[op].results).all(is_scalar),
        };
        if fits && !matches!(kind.effect(), Effect::Writes(_) | Effect::Synchronises(_)) {
            return Some(op);
        }
        let message =
            format!("the closure of {owner} works on scalars, but this works on a whole tile");
        let help = "do this before or after it; a tuple takes several tiles, as in `(x, y).map(|(x, y)| ..)`";
        self.report(Diagnostic::new(Mistake::Misplaced, self.span(), message).help(help))
    }

    /// Halts if `op`, which is the latest, is one too many or too deep.
    fn limit_size(&mut self, op: tile_ir::OpId) -> Option<()> {
        let (message, help) = if op.index() >= MAX_OPS {
            (format!("the kernel has more than {MAX_OPS} operations"), USE_A_RUN_TIME_LOOP)
        } else if self.builder.open_regions().len() > MAX_NESTING + 1 {
            let message = format!("branches and loops are nested more than {MAX_NESTING} deep");
            (
                message,
                "each arm of a `match` is one level; look values up in a `table`, or use a loop",
            )
        } else {
            return Some(());
        };
        self.pass_limit(message, help);
        None
    }

    /// Counts an unrolled iteration or a helper call. Gives `None` if tracing should not go on.
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            let message =
                format!("the kernel unrolls to more than {MAX_STEPS} iterations and helper calls");
            self.pass_limit(message, USE_A_RUN_TIME_LOOP);
        }
        (!self.halted).then_some(())
    }

    /// Halts at a limit that the current expression has passed.
    fn pass_limit(&mut self, message: String, help: &str) {
        let span = self.span();
        let span = site::without_repeats(self.builder.sources_mut(), span);
        self.halt(Diagnostic::new(Mistake::Limit, span, message).help(help));
    }

    fn halt(&mut self, mistake: Diagnostic) {
        self.report::<()>(mistake);
        self.halted = true;
    }

    /// The place and value of `handle`, if this trace made it.
    fn own(&mut self, handle: Handle) -> Option<(RegionId, Value)> {
        match handle.0 {
            State::Made(id, region, value) if id == self.id => Some((region, value)),
            State::Poison | State::Unset if !self.mistakes.is_empty() => None,
            _ => {
                let message = "this uses a tile that was made outside this kernel";
                let mistake = Diagnostic::new(Mistake::Misplaced, self.span(), message);
                self.report(mistake.help("pass data between kernels in a tensor"))
            }
        }
    }

    /// Points out where `handle` got its shape.
    fn showing_shape(&self, mistake: Diagnostic, handle: Handle) -> Diagnostic {
        let State::Made(_, _, value) = handle.0 else { return mistake };
        let shape = self.builder.kernel().shape(value);
        self.pointing_at(mistake, value, &format!("this has shape {shape}"))
    }

    fn pointing_at(&self, mistake: Diagnostic, value: Value, label: &str) -> Diagnostic {
        match self.builder.kernel().producer(value) {
            Some(op) => mistake.related(op.span, label),
            None => mistake,
        }
    }
}
