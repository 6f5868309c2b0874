//! The macros of `tile-kernel`. Use them through that crate.
//!
//! They turn a kernel's body into ordinary Rust that builds IR when run. They know syntax and
//! scopes, and leave names, types and traits to rustc.

mod body;
mod element;
mod function;
mod launch;
mod run_time;
mod signature;
mod source;
mod syntax;
mod tune;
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
/// on the function makes its result a compile-time value. It can be a method, of a type or a trait.
#[proc_macro_attribute]
pub fn tile_fn(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(options.into(), item.into(), function::helper).into()
}

/// Lets a struct whose fields hold tiles be a variable, an argument or a result in kernels.
#[proc_macro_derive(RunTime)]
pub fn run_time(item: TokenStream) -> TokenStream {
    run_time::derive(syn::parse_macro_input!(item)).into()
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

/// Runs a kernel once, with the fastest of some `#[constant]` values, const generics and schedules:
/// `tune!(kernel(&x, &mut y, n), n in [256, 1024], grid = [len.div_ceil(n)])`, giving
/// `Result<Tuned<_>, Error>`.
///
/// The first launch of each size searches, on copies of the outputs. `docs/tuning.md` has the options.
#[proc_macro]
pub fn tune(input: TokenStream) -> TokenStream {
    tune::expand(input.into()).into()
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

/// Lets a kernel take a `#[constant]` of a type that is `Clone`, `Eq` and `Hash`. Equal values
/// share compiled code.
#[proc_macro_derive(Constant)]
pub fn constant(item: TokenStream) -> TokenStream {
    let syn::DeriveInput { ident, generics, .. } = syn::parse_macro_input!(item);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let derived = quote::quote! {
        impl #parameters ::tile_kernel::Constant for #ident #arguments #bounds {
            type Key = Self;

            fn key(&self) -> Self {
                ::core::clone::Clone::clone(self)
            }
        }
    };
    derived.into()
}

/// Lets tensors hold a struct whose fields are all elements, and kernels take it as a scalar.
///
/// The struct must be `Copy`. For a struct `Name` this also declares `NameTiles`, which is what it
/// loads as: the same fields, each as a tile.
#[proc_macro_derive(Element)]
pub fn element(item: TokenStream) -> TokenStream {
    element::derive(syn::parse_macro_input!(item)).into()
}
