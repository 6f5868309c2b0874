//! Assertions and panics. Those that constants decide are mistakes in the kernel, and the others
//! are [logged](super::log) when it runs.

use std::any::Any;
use std::fmt::Arguments;

use tile_ir::{Diagnostic, Mistake};

use super::message::{drafts, text};
use super::{Tracer, log, refuse, with};
use crate::Tile;

/// What `assert!` can test.
#[diagnostic::on_unimplemented(
    message = "`assert!` needs a `bool` or a tile of `bool`, but this is `{Self}`",
    label = "not a `bool`",
    note = "compare it with something, as in `x != 0`"
)]
pub trait Assertion {
    /// Fails the kernel with `message` unless this holds. A tile is tested only if `at_run_time`.
    fn check(self, at_run_time: bool, message: Arguments<'_>);
}

#[diagnostic::do_not_recommend]
impl Assertion for bool {
    fn check(self, _: bool, message: Arguments<'_>) {
        if !self {
            let help = "launch the kernel with constants and generics for which this holds";
            let message = format!("assertion failed: {}", text(&drafts(message)));
            refuse(|span| Diagnostic::new(Mistake::Failed, span, message).help(help));
        }
    }
}

#[diagnostic::do_not_recommend]
impl Assertion for Tile<bool> {
    fn check(self, at_run_time: bool, message: Arguments<'_>) {
        if at_run_time {
            log::fail_unless(self, drafts(format_args!("assertion failed: {message}")));
        }
    }
}

/// `panic!` in a kernel, which then skips the rest of its arm.
pub fn panic(message: Arguments<'_>) {
    let drafts = drafts(message);
    with(|tracer| tracer.last_panic.replace((tracer.span(), text(&drafts))));
    log::fail_here(drafts);
}

/// Ends a function in which every path has panicked, so that no launch could get past it.
pub fn panicked() -> ! {
    let words = with(|tracer| {
        let (span, words) = tracer.last_panic.take()?;
        tracer.builder.span = span;
        Some(words)
    });
    fail(format_args!("{}", words.unwrap_or_default()))
}

/// Unwinds to the start of the trace, and prints nothing.
pub fn fail(message: Arguments<'_>) -> ! {
    std::panic::resume_unwind(Box::new(message.to_string()))
}

impl Tracer {
    /// Records a panic at the expression that was being evaluated.
    pub(super) fn report_panic(&mut self, payload: &(dyn Any + Send)) {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it gave no message");
        let help = if self.builder.open_regions().len() > 1 {
            "constants are worked out when the kernel is compiled, in every arm of a run-time branch; put this under a condition that is a constant, or change the constants"
        } else {
            "constants are worked out when the kernel is compiled; change them so that this succeeds"
        };
        let message = format!("compile-time code panicked: {text}");
        self.report::<()>(Diagnostic::new(Mistake::Failed, self.span(), message).help(help));
    }
}
