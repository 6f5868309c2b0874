//! Work on whole row-major tiles, for the ops in which a lane's result needs other lanes.

use std::fmt;

use pulp::Arch;

/// What a routine knows of the launch.
#[derive(Clone, Copy)]
pub struct Context {
    pub arch: Arch,
    /// Whether no other thread has a share in it.
    pub alone: bool,
}

type Body = dyn Fn(Context, &[*mut u8]) + Send + Sync;

/// A function of some addresses. Whatever makes one says what they are.
pub struct Routine {
    body: Box<Body>,
    /// Roughly.
    pub cycles: usize,
}

impl Routine {
    pub(super) fn new<const N: usize>(
        cycles: usize,
        body: impl Fn(Context, [*mut u8; N]) + Send + Sync + 'static,
    ) -> Routine {
        Routine::variadic(cycles, move |context, addresses| {
            body(context, addresses.try_into().expect("a routine is given its operands"));
        })
    }

    pub(super) fn variadic(
        cycles: usize,
        body: impl Fn(Context, &[*mut u8]) + Send + Sync + 'static,
    ) -> Routine {
        Routine { body: Box::new(body), cycles }
    }

    /// # Safety
    /// The addresses are those that its maker asks for.
    pub unsafe fn run(&self, context: Context, addresses: &[*mut u8]) {
        (self.body)(context, addresses);
    }
}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Routine")
    }
}
