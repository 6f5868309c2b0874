//! A kernel with its arguments, on the way to the runtime.
//!
//! `#[tile_kernel]` makes a function with the kernel's name and generics, so rustc checks a launch
//! as it does any call. That function packs its arguments for `launch!` or `compile!`.

use std::any::TypeId;

use tile_ir::{Diagnostics, Kernel};
use tile_runtime::{Argument, Call, CompileOptions, KernelCache, LaunchOptions, Visit};

use crate::{Compiled, Constant, Error};

/// What calling a kernel gives. It does nothing outside `launch!` or `compile!`.
#[must_use = "a kernel runs only when launched: write `launch!(kernel(..), grid = [..])?`"]
pub struct KernelCall<Arguments> {
    arguments: Arguments,
    serve: fn(Arguments, Request<'_>) -> Outcome,
}

impl<Arguments> KernelCall<Arguments> {
    #[doc(hidden)]
    pub fn new(arguments: Arguments, serve: fn(Arguments, Request<'_>) -> Outcome) -> Self {
        KernelCall { arguments, serve }
    }
}

/// What to do with a call.
pub enum Request<'a> {
    /// Run it.
    Launch(&'a LaunchOptions),
    /// Make it ready to run.
    WarmUp(&'a LaunchOptions),
    /// Compile it.
    Compile(&'a CompileOptions),
    /// Lend it to the tuner.
    Tune(Visit<'a>),
}

/// The answer to a [`Request`], which holds code if that was asked for.
pub type Outcome = Result<Option<Compiled>, Error>;

impl Request<'_> {
    /// Hands a call to the runtime.
    ///
    /// # Safety
    /// `trace` returns what [`trace`](crate::trace::trace) does, and all calls with this `cache`,
    /// `instance` and `constants` have arguments of the same types.
    pub unsafe fn serve(
        self,
        cache: &'static KernelCache,
        instance: TypeId,
        constants: impl Constant,
        arguments: &[Argument<'_>],
        trace: impl FnOnce() -> Result<Kernel, Diagnostics>,
    ) -> Outcome {
        let call = Call { cache, instance, constants, arguments, trace };
        match self {
            // SAFETY: a traced kernel reaches memory only through a `KernelTensor`, whose windows
            // have the parameter's own extents and strides. The caller promises the rest.
            Request::Launch(options) => unsafe { call.launch(options) }.map(|()| None),
            // SAFETY: the caller's promise.
            Request::WarmUp(options) => unsafe { call.warm_up(options) },
            Request::Compile(options) => call.compile(options).map(Some),
            // SAFETY: as for a launch.
            Request::Tune(visit) => unsafe { visit.accept(cache, call) }.map(|()| None),
        }
    }
}

/// Tells the instances of a generic function apart.
pub fn type_id_of<F: 'static>(_: F) -> TypeId {
    TypeId::of::<F>()
}

/// What `launch!` calls. The options come first so that they are evaluated first.
pub fn launch<A>(options: LaunchOptions, call: KernelCall<A>) -> Result<(), Error> {
    (call.serve)(call.arguments, Request::Launch(&options)).map(drop)
}

/// What `tune!` calls, whenever the tuner wants a candidate's call.
pub fn visit<A>(visit: Visit<'_>, call: KernelCall<A>) -> Result<(), Error> {
    (call.serve)(call.arguments, Request::Tune(visit)).map(drop)
}

/// What `warm_up!` calls.
pub fn warm_up<A>(options: LaunchOptions, call: KernelCall<A>) -> Outcome {
    (call.serve)(call.arguments, Request::WarmUp(&options))
}

/// What `compile!` calls.
pub fn compile<A>(options: CompileOptions, call: KernelCall<A>) -> Result<Compiled, Error> {
    Ok((call.serve)(call.arguments, Request::Compile(&options))?.expect("a compilation gives code"))
}
