//! Tells the tracer which of the user's expressions is being evaluated.
//!
//! The macros wrap each expression as `at(frame.site(..), expression)`. Sites nest as expressions
//! do, so when an op is added, its operands' sites have ended and its own is the current one.

use tile_ir::{Location, Position, Source, SourceId, Span};

use super::{TraceId, with};

/// The most helper calls that can be open at once.
const MAX_DEPTH: usize = 64;

/// One call of a kernel or a helper: its source, and the expression that called it.
#[derive(Clone, Copy)]
pub struct Frame(Option<(TraceId, SourceId, Span)>);

impl Frame {
    /// Starts a call of the function with this source.
    pub fn enter(file: &'static str, first_line: u32, text: &'static str) -> Frame {
        Frame(with(|tracer| {
            let caller = tracer.span();
            if tracer.builder.kernel().sources().call_chain(caller).count() > MAX_DEPTH {
                let message = format!("helper calls are nested more than {MAX_DEPTH} deep");
                let help = "both arms of a run-time `if` are compiled, so a recursion must end by a `#[constant]` parameter; or use a loop";
                tracer.pass_limit(message, help);
            }
            tracer.step()?;
            let source = Source { file: file.into(), first_line, text: text.into() };
            Some((tracer.id, tracer.builder.sources_mut().add_source(&source), caller))
        }))
    }

    /// Whether the body should be skipped: there is no kernel, or it is past a limit.
    pub fn is_halted(self) -> bool {
        self.0.is_none()
    }

    /// Makes this stretch of the source current, until the result is dropped.
    pub fn site(self, line: u32, column: u32, end_line: u32, end_column: u32) -> Site {
        Site(with(|tracer| {
            let (_, source, caller) = self.0.filter(|&(id, ..)| id == tracer.id)?;
            let start = Position { line, column };
            let end = Position { line: end_line, column: end_column };
            let span = tracer.builder.sources_mut().span(Location { source, start, end, caller });
            Some(std::mem::replace(&mut tracer.builder.span, span))
        }))
    }
}

/// `span`, with each call that led there kept once, so that a recursion is drawn briefly.
pub(super) fn without_repeats(sources: &mut tile_ir::SourceMap, span: Span) -> Span {
    let mut chain: Vec<Location> = Vec::new();
    for call in sources.call_chain(span) {
        let call = Location { caller: Span::UNKNOWN, ..*call };
        if !chain.contains(&call) {
            chain.push(call);
        }
    }
    chain.iter().rfold(Span::UNKNOWN, |caller, &call| sources.span(Location { caller, ..call }))
}

/// Holds the span to go back to.
pub struct Site(Option<Span>);

impl Drop for Site {
    fn drop(&mut self) {
        // A panic is reported at the innermost site.
        if !std::thread::panicking() {
            with(|tracer| self.0.map(|outer| tracer.builder.span = outer));
        }
    }
}

/// `value`, which was evaluated while `site` was current.
pub fn at<T>(_site: Site, value: T) -> T {
    value
}
