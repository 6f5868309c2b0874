//! The macros of `tile-kernel`. Use them through that crate.
//!
//! They turn a kernel's body into ordinary Rust that builds IR when run. They know syntax and
//! scopes, and leave names, types and traits to rustc.

mod body;
mod function;
mod launch;
mod signature;
mod source;
mod syntax;
mod types;

use proc_macro::TokenStream;

/// Makes a function a kernel, which `launch!` runs once for each block of a grid.
///
/// Its parameters are `&Tensor` inputs, `&mut Tensor` outputs, run-time scalars, and compile-time
/// values marked `#[constant]`. It may have type and const generics, and returns nothing.
#[proc_macro_attribute]
pub fn tile_kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(options.into(), item.into(), function::kernel).into()
}

/// Makes a function a helper, which kernels and other helpers can call.
///
/// It takes and returns scalars, tiles, and tuples and arrays of them, and takes tensors and
/// closures too. A scalar is run-time unless its parameter is marked `#[constant]`. The same mark
/// on the function makes its result a compile-time value.
#[proc_macro_attribute]
pub fn tile_fn(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(options.into(), item.into(), function::helper).into()
}

/// Runs a kernel: `launch!(kernel(arguments), grid = [x, y])`, giving `Result<(), Error>`.
///
/// `grid` has one to three extents. `schedule = ..` overrides the GPU schedule, `queue = &..`
/// chooses a queue, and `device = &..` says where a kernel with no tensor runs. Options are
/// evaluated before the arguments.
#[proc_macro]
pub fn launch(input: TokenStream) -> TokenStream {
    launch::expand(&launch::LAUNCH, input.into()).into()
}

/// Does all that `launch!` would with the same text, but run the kernel. It gives
/// `Result<Option<Compiled>, Error>`, with no code on the CPU.
#[proc_macro]
pub fn warm_up(input: TokenStream) -> TokenStream {
    launch::expand(&launch::WARM_UP, input.into()).into()
}

/// Compiles a kernel for a GPU that need not be there: `compile!(kernel(arguments), target = ..)`,
/// giving `Result<Compiled, Error>`.
///
/// It also takes `schedule` and `grid`. The tensors' contents are neither read nor written.
#[proc_macro]
pub fn compile(input: TokenStream) -> TokenStream {
    launch::expand(&launch::COMPILE, input.into()).into()
}
