//! A kernel with its arguments, on the way to the runtime.
//!
//! `#[tile_kernel]` makes a function with the kernel's name and generics, so rustc checks a launch
//! as it does any call. That function returns a closure over its arguments, which `launch!` or
//! `compile!` then calls.

use std::any::TypeId;

use tile_ir::{Diagnostics, Kernel};
use tile_runtime::{Argument, Call, CompileOptions, KernelCache, LaunchOptions};

use crate::{Compiled, Constant, Error};

/// What calling a kernel gives. It does nothing outside `launch!` or `compile!`.
#[must_use = "a kernel runs only when launched: write `launch!(kernel(..), grid = [..])?`"]
pub struct KernelCall<F>(#[doc(hidden)] pub F);

/// What to do with a call.
pub enum Request<'a> {
    /// Run it.
    Launch(&'a LaunchOptions),
    /// Compile it.
    Compile(&'a CompileOptions),
}

/// The answer to a [`Request`], which holds code if that was asked for.
pub type Outcome = Result<Option<Compiled>, Error>;

impl Request<'_> {
    /// Hands a call to the runtime.
    ///
    /// # Safety
    /// `trace` returns what [`trace`](crate::trace::trace) does, and all calls with this `cache` and
    /// `instance` have arguments of the same types.
    pub unsafe fn serve(
        self,
        cache: &KernelCache,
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
            Request::Compile(options) => call.compile(options).map(Some),
        }
    }
}

/// Tells the instances of a generic function apart.
pub fn type_id_of<F: 'static>(_: F) -> TypeId {
    TypeId::of::<F>()
}

/// What `launch!` calls. The options come first so that they are evaluated first.
pub fn launch(
    options: LaunchOptions,
    call: KernelCall<impl FnOnce(Request<'_>) -> Outcome>,
) -> Result<(), Error> {
    call.0(Request::Launch(&options)).map(drop)
}

/// What `compile!` calls.
pub fn compile(
    options: CompileOptions,
    call: KernelCall<impl FnOnce(Request<'_>) -> Outcome>,
) -> Result<Compiled, Error> {
    Ok(call.0(Request::Compile(&options))?.expect("a compilation gives code"))
}
