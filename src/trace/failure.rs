//! Assertions on constants, and panics in compile-time code. Both become mistakes in the kernel.

use std::any::Any;
use std::fmt::Arguments;

use tile_ir::{Diagnostic, Mistake};

use super::{Tracer, refuse};

/// What `assert!` can test.
#[diagnostic::on_unimplemented(
    message = "`assert!` in a kernel needs a `bool` that is known at compile time, but this is `{Self}`",
    label = "not a compile-time `bool`",
    note = "it can test const generics, `#[constant]` parameters and the shapes of tiles; check anything else before the launch"
)]
pub trait Assertion {
    /// Fails the kernel with `message` unless this holds.
    fn check(self, message: Arguments<'_>);
}

#[diagnostic::do_not_recommend]
impl Assertion for bool {
    fn check(self, message: Arguments<'_>) {
        if !self {
            let help = "launch the kernel with constants and generics for which this holds";
            let message = format!("assertion failed: {message}");
            refuse(|span| Diagnostic::new(Mistake::Failed, span, message).help(help));
        }
    }
}

/// `panic!` in a kernel. It unwinds to the start of the trace, and prints nothing.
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
