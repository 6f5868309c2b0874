//! Launching and compiling kernels that are written in the IR's text form.

use std::any::TypeId;
use std::sync::atomic::{AtomicUsize, Ordering};

use tile_ir::{Diagnostic, Diagnostics, Kernel, Mistake, Span};
use tile_runtime::{
    Argument, Call, CompileOptions, Constant, Device, Error, KernelCache, LaunchOptions, Schedule,
    Target, Tensor, TensorMut,
};

use crate::{Particle, assert_error, devices};

const SCALE: &str = "kernel scale
    param x: tensor<f32, 2>
    param factor: f32
    param y: mut tensor<f32, 2>
    {
      %i = block_id 0
      %j = block_id 1
      %row = mul %i, 4
      %column = mul %j, 8
      %x: f32[4, 8] = load x[%row, %column]
      %factor = argument factor
      %y = mul %x, %factor
      store y[%row, %column], %y
    }";

/// What `#[tile_kernel]` would make.
struct TextKernel {
    text: &'static str,
    cache: KernelCache,
    traces: AtomicUsize,
}

impl TextKernel {
    fn new(text: &'static str) -> TextKernel {
        TextKernel { text, cache: KernelCache::new(), traces: AtomicUsize::new(0) }
    }

    fn call<'a, C>(
        &'a self,
        constants: C,
        arguments: &'a [Argument<'a>],
    ) -> Call<'a, C, impl FnOnce() -> Result<Kernel, Diagnostics>> {
        let trace = || {
            self.traces.fetch_add(1, Ordering::Relaxed);
            Ok(tile_ir::text::parse(self.text).unwrap())
        };
        Call { cache: &self.cache, instance: TypeId::of::<()>(), constants, arguments, trace }
    }

    fn launch(&self, arguments: &[Argument<'_>], options: LaunchOptions) -> Result<(), Error> {
        // SAFETY: each window in these tests is a whole tensor.
        unsafe { self.call((), arguments).launch(&options) }
    }

    fn scale(
        &self,
        x: &Tensor<f32, 2>,
        factor: f32,
        y: &mut impl TensorMut<f32, 2>,
    ) -> Result<(), Error> {
        let options = LaunchOptions::new([x.dim(0).div_ceil(4), x.dim(1).div_ceil(8)]);
        self.launch(
            &[Argument::tensor(x), Argument::scalar(&factor), Argument::tensor_mut(y)],
            options,
        )
    }

    fn traces(&self) -> usize {
        self.traces.load(Ordering::Relaxed)
    }
}

fn counting(device: &Device, shape: [usize; 2]) -> Tensor<f32, 2> {
    let values: Vec<f32> = (0..shape[0] * shape[1]).map(|n| n as f32).collect();
    Tensor::from_slice(device, &values, shape).unwrap()
}

#[test]
fn one_trace_serves_every_view_on_every_device() -> Result<(), Error> {
    let (kernel, mut rng) = (TextKernel::new(SCALE), fastrand::Rng::with_seed(3));
    for device in devices() {
        let x = counting(&device, [20, 20]);
        // More kinds of view than there may be variants.
        for _ in 0..80 {
            let [rows, columns] = [(); 2].map(|()| rng.choice([0, 1, 4, 7, 8, 9, 16]).unwrap());
            let [top, left] = [(); 2].map(|()| rng.usize(0..=4));
            let ranges = [top..top + rows, left..left + columns];
            let order = if rng.bool() { [0, 1] } else { [1, 0] };
            let input = if rng.bool() { x.flip(rng.usize(0..2))? } else { x.view() };
            let input = input.permute(order)?.slice(ranges.clone())?;
            let mut y = Tensor::from_slice(&device, &[-1.0; 400], [20, 20])?;
            kernel.scale(&input, 2.0, &mut y.slice_mut(ranges.clone())?)?;

            let expected: Vec<f32> = input.to_vec()?.iter().map(|x| x * 2.0).collect();
            assert_eq!(y.slice(ranges)?.to_vec()?, expected, "{input:?}");
            assert_eq!(y.to_vec()?.iter().filter(|&&y| y == -1.0).count(), 400 - rows * columns);
        }
    }
    assert_eq!(kernel.traces(), 1);
    Ok(())
}

#[test]
fn threads_share_inputs_and_one_trace() {
    for device in devices() {
        let (kernel, x) = (&TextKernel::new(SCALE), &counting(&device, [1, 3]));
        std::thread::scope(|scope| {
            for factor in (0..16_u8).map(f32::from) {
                scope.spawn(move || {
                    let mut y = Tensor::zeros(x.device(), [1, 3]).unwrap();
                    kernel.scale(x, factor, &mut y).unwrap();
                    assert_eq!(y.to_vec().unwrap(), [0.0, factor, 2.0 * factor]);
                });
            }
        });
        assert_eq!(kernel.traces(), 1);
    }
}

#[test]
fn each_field_of_a_compound_element_is_a_parameter() -> Result<(), Error> {
    let kernel = TextKernel::new(
        "kernel grow
         param by_kind: u8
         param by_mass: f32
         param kind: mut tensor<u8, 1>
         param mass: mut tensor<f32, 1>
         {
           %kind: u8[4] = load kind[0]
           %by = argument by_kind
           %sum = add %kind, %by
           store kind[0], %sum
           %mass: f32[4] = load mass[0]
           %by = argument by_mass
           %sum = add %mass, %by
           store mass[0], %sum
         }",
    );
    let particle = |kind, mass| Particle { kind, mass };
    for device in devices() {
        let mut x = Tensor::from_slice(&device, &[particle(1, 0.5), particle(2, 1.5)], [2])?;
        let by = particle(10, 0.25);
        kernel.launch(
            &[Argument::scalar(&by), Argument::tensor_mut(&mut x)],
            LaunchOptions::new([1]),
        )?;
        assert_eq!(x.to_vec()?, [particle(11, 0.75), particle(12, 1.75)]);
    }
    Ok(())
}

#[test]
fn constants_and_generics_are_told_apart_by_value() {
    /// Every value has the same hash.
    #[derive(Clone, PartialEq, Eq)]
    struct Colliding(u32);

    impl std::hash::Hash for Colliding {
        fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
    }

    impl Constant for Colliding {
        type Key = Self;

        fn key(&self) -> Self {
            self.clone()
        }
    }

    let kernel = TextKernel::new("kernel nothing {}");
    let options = LaunchOptions::new([1]).device(&Device::cpu());
    let traces_after = |instance, constants: (f32, Colliding)| {
        // SAFETY: the kernel has no window and no argument.
        unsafe { Call { instance, ..kernel.call(constants, &[]) }.launch(&options) }.unwrap();
        kernel.traces()
    };
    let (a, b) = (TypeId::of::<u8>(), TypeId::of::<i8>());
    let floats = [0.0, -0.0, f32::NAN, f32::NAN, 0.0].map(|x| traces_after(a, (x, Colliding(0))));
    assert_eq!(floats, [1, 2, 3, 3, 3]);
    assert_eq!(traces_after(b, (0.0, Colliding(0))), 4);
    let last = (0..100).map(|n| traces_after(a, (1.0, Colliding(n % 50)))).max();
    assert_eq!(last, Some(54));
}

#[test]
fn an_empty_grid_does_nothing_but_report_mistakes() -> Result<(), Error> {
    for device in devices() {
        let (kernel, x) = (TextKernel::new(SCALE), counting(&device, [1, 2]));
        let mut y = Tensor::<f32, 2>::zeros(&device, [1, 2])?;
        let arguments =
            [Argument::tensor(&x), Argument::scalar(&1_f32), Argument::tensor_mut(&mut y)];
        kernel.launch(&arguments, LaunchOptions::new([usize::MAX, usize::MAX, 0]))?;
        let huge = kernel.launch(&arguments, LaunchOptions::new([usize::MAX, 2]));
        assert_error!(huge, Error::GridTooLarge { .. }, "blocks");

        let trace = || {
            let mistake = Diagnostic::new(Mistake::Shape, Span::UNKNOWN, "8 is not 4");
            Err(tile_ir::Builder::new("k").finish().report([mistake]))
        };
        let (cache, instance) = (&KernelCache::new(), TypeId::of::<()>());
        for _ in 0..2 {
            let call = Call { cache, instance, constants: (), arguments: &arguments, trace };
            // SAFETY: there is no kernel to run.
            let launched = unsafe { call.launch(&LaunchOptions::new([0])) };
            assert_error!(launched, Error::Compile(_), "8 is not 4");
        }
        assert_eq!(y.to_vec()?, [0.0; 2]);
    }
    Ok(())
}

#[test]
fn arguments_must_be_the_kernels() {
    let x = Tensor::<f32, 1>::zeros(&Device::cpu(), [4]).unwrap();
    let launched = TextKernel::new(SCALE).launch(&[Argument::tensor(&x)], LaunchOptions::new([1]));
    assert_error!(launched, Error::Compile(_), "but was given (&Tensor<f32, 1>)");
}

#[test]
fn a_kernel_with_no_tensor_needs_a_device() {
    let launched = TextKernel::new("kernel nothing {}").launch(&[], LaunchOptions::new([1]));
    assert_error!(launched, Error::NoDevice { .. }, "`nothing`");
}

#[cfg(feature = "sim")]
#[test]
fn a_tensor_on_another_device_is_named_and_untouched() -> Result<(), Error> {
    let (kernel, gpu) = (TextKernel::new(SCALE), Device::simulated(Target::Sm80, 0)?);
    let (x, mut y) = (counting(&Device::cpu(), [1, 2]), counting(&gpu, [1, 2]));
    let words = format!("argument `y` of `scale` is on {gpu}, but the launch is on cpu");
    assert_error!(kernel.scale(&x, 3.0, &mut y), Error::WrongDevice { .. }, &words);
    let arguments = [Argument::tensor(&x), Argument::scalar(&3_f32), Argument::tensor_mut(&mut y)];
    let launched = kernel.launch(&arguments, LaunchOptions::new([1]).device(&gpu));
    assert_error!(launched, Error::WrongDevice { .. }, "argument `x`");
    assert_eq!(y.to_vec()?, [0.0, 1.0]);
    Ok(())
}

#[test]
fn every_target_compiles_from_tensors_on_the_cpu() -> Result<(), Error> {
    let (kernel, x) = (TextKernel::new(SCALE), counting(&Device::cpu(), [8, 8]));
    let mut y = counting(&Device::cpu(), [8, 8]);
    let arguments = [Argument::tensor(&x), Argument::scalar(&1_f32), Argument::tensor_mut(&mut y)];
    let compile = |options| kernel.call((), &arguments).compile(&options);
    for &target in Target::ALL {
        let compiled = compile(CompileOptions::new(target))?;
        assert!(compiled.text().contains(&format!(".target {target}")));
        assert_eq!(compiled.ir().facts.blocks.max(), i32::MAX.into());
    }
    let options = CompileOptions::new(Target::Sm80).grid([1 << 40]);
    let compiled = compile(options.schedule(Schedule::default().with_warps(2)))?;
    assert_eq!((compiled.threads(), compiled.schedule().warps), (64, Some(2)));
    assert!(compiled.ir().facts.blocks.max() >= 1 << 40);
    Ok(())
}
