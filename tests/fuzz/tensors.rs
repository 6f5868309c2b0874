//! Random views of tensors of small whole numbers, with a margin that no kernel may touch.

use fastrand::Rng;
use half::{bf16, f16};
use tile_ir::{Dtype, Scalar, reference};
use tile_runtime::{Argument, Device, Element, Tensor, ViewMut};

/// No element starts further from zero.
pub const MAGNITUDE: i128 = 3;

/// How one tensor is made.
#[derive(Clone, Debug)]
pub struct Spec {
    pub dtype: Dtype,
    pub writable: bool,
    shape: [usize; 2],
    start: [usize; 2],
    end: [usize; 2],
    transposed: bool,
    flipped: Option<usize>,
    seed: u64,
}

impl Spec {
    fn elements(&self) -> impl Iterator<Item = Scalar> {
        let mut rng = Rng::with_seed(self.seed);
        let least =
            if self.dtype.is_float() || self.dtype.is_signed_int() { -MAGNITUDE } else { 0 };
        (0..self.shape[0] * self.shape[1])
            .map(move |_| Scalar::from_int(self.dtype, rng.i128(least..=MAGNITUDE)))
    }

    /// The view, worked out without the runtime's help.
    pub fn for_reference(&self) -> reference::Argument {
        let mut offset = (self.start[0] * self.shape[1] + self.start[1]) as i64;
        let mut axes = [(0, self.shape[1] as i64), (1, 1)]
            .map(|(axis, stride)| ((self.end[axis] - self.start[axis]) as u64, stride));
        if self.transposed {
            axes.reverse();
        }
        if let Some((extent, stride)) =
            self.flipped.map(|axis| &mut axes[axis]).filter(|(extent, _)| *extent > 0)
        {
            offset += (*extent as i64 - 1) * *stride;
            *stride = -*stride;
        }
        let (extents, strides) = axes.into_iter().unzip();
        reference::Argument::Tensor(reference::Tensor {
            elements: self.elements().collect(),
            offset: offset as usize,
            extents,
            strides,
        })
    }
}

/// Two inputs of one type for products, another input, and two outputs.
pub fn choose(rng: &mut Rng, for_tensor_cores: bool) -> Vec<Spec> {
    let dtypes = [
        Dtype::F16,
        Dtype::F16,
        Dtype::BF16,
        Dtype::I8,
        Dtype::F32,
        Dtype::F32,
        Dtype::I32,
        Dtype::F64,
        Dtype::U8,
        Dtype::I64,
        Dtype::Bool,
    ];
    let operand = rng
        .choice(if for_tensor_cores { &dtypes[..4] } else { &dtypes[..dtypes.len() - 1] })
        .copied()
        .unwrap();
    // The choices that spoil alignment come last.
    let pick = |rng: &mut Rng, choices: &[usize], aligned: usize| {
        *rng.choice(if for_tensor_cores { &choices[..aligned] } else { choices }).unwrap()
    };
    let spec = |index: usize| {
        let shape = [(); 2].map(|()| pick(rng, &[144, 176, 128, 96, 64, 16, 100, 67, 130], 4));
        let start = [(); 2].map(|()| pick(rng, &[0, 0, 0, 0, 8, 2, 1], 5));
        let end = shape.map(|extent| extent - rng.choice([0, 0, 0, 8, 3]).unwrap());
        let dtype = if index < 2 { operand } else { rng.choice(dtypes).unwrap() };
        let flipped = (!for_tensor_cores && rng.u8(..8) == 0).then(|| rng.usize(..2));
        Spec {
            dtype,
            writable: index >= 3,
            shape,
            start,
            end,
            transposed: rng.u8(..3) == 0,
            flipped,
            seed: rng.u64(..),
        }
    };
    (0..5).map(spec).collect()
}

trait Number: Element {
    fn from_scalar(scalar: Scalar) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($dtype:ident $ty:ty: $from:expr, $to:expr;)*) => {
        $(impl Number for $ty {
            fn from_scalar(scalar: Scalar) -> $ty {
                $from(scalar.to_f64())
            }
            fn to_f64(self) -> f64 {
                $to(self)
            }
        })*

        fn make(device: &Device, spec: &Spec) -> Box<dyn Stored> {
            match spec.dtype {
                $(Dtype::$dtype => Box::new(filled::<$ty>(device, spec)),)*
                other => unreachable!("no tensor holds {other}"),
            }
        }
    };
}

numbers! {
    Bool bool: |x| x != 0.0, f64::from;
    I8 i8: |x| x as i8, f64::from;
    U8 u8: |x| x as u8, f64::from;
    I32 i32: |x| x as i32, f64::from;
    I64 i64: |x| x as i64, |x| x as f64;
    F16 f16: f16::from_f64, f64::from;
    BF16 bf16: bf16::from_f64, f64::from;
    F32 f32: |x| x as f32, f64::from;
    F64 f64: |x| x, f64::from;
}

fn filled<T: Number>(device: &Device, spec: &Spec) -> Tensor<T, 2> {
    Tensor::from_slice(device, &spec.elements().map(T::from_scalar).collect::<Vec<_>>(), spec.shape)
        .unwrap()
}

trait Stored {
    fn view(&mut self, spec: &Spec) -> Box<dyn Viewed + '_>;
    fn contents(&self) -> Vec<f64>;
}

impl<T: Number> Stored for Tensor<T, 2> {
    fn view(&mut self, spec: &Spec) -> Box<dyn Viewed + '_> {
        let mut view = self.slice_mut([0, 1].map(|axis| spec.start[axis]..spec.end[axis])).unwrap();
        if spec.transposed {
            view = view.permute([1, 0]).unwrap();
        }
        Box::new(spec.flipped.into_iter().fold(view, |view, axis| view.flip(axis).unwrap()))
    }

    fn contents(&self) -> Vec<f64> {
        self.to_vec().unwrap().into_iter().map(T::to_f64).collect()
    }
}

trait Viewed {
    fn argument(&mut self, writable: bool) -> Argument<'_>;
}

impl<T: Number> Viewed for ViewMut<'_, T, 2> {
    fn argument(&mut self, writable: bool) -> Argument<'_> {
        if writable { Argument::tensor_mut(self) } else { Argument::tensor(self) }
    }
}

/// The tensors of one launch.
pub struct Tensors<'a> {
    specs: &'a [Spec],
    stored: Vec<Box<dyn Stored>>,
}

impl<'a> Tensors<'a> {
    pub fn new(device: &Device, specs: &'a [Spec]) -> Tensors<'a> {
        Tensors { specs, stored: specs.iter().map(|spec| make(device, spec)).collect() }
    }

    pub fn with_arguments<R>(&mut self, launch: impl FnOnce(&[Argument<'_>]) -> R) -> R {
        let mut views: Vec<_> = self
            .stored
            .iter_mut()
            .zip(self.specs)
            .map(|(stored, spec)| stored.view(spec))
            .collect();
        launch(
            &views
                .iter_mut()
                .zip(self.specs)
                .map(|(view, spec)| view.argument(spec.writable))
                .collect::<Vec<_>>(),
        )
    }

    /// Every element of every tensor, margins included.
    pub fn contents(&self) -> Vec<Vec<f64>> {
        self.stored.iter().map(|stored| stored.contents()).collect()
    }
}

pub fn first_difference(expected: &[Vec<f64>], got: &[Vec<f64>]) -> Option<String> {
    expected.iter().zip(got).enumerate().find_map(|(tensor, (expected, got))| {
        let at = expected.iter().zip(got).position(|(expected, got)| expected != got)?;
        Some(format!("element {at} of tensor {tensor} is {}, not {}", got[at], expected[at]))
    })
}
