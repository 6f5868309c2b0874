//! The arguments of a case. A tensor is a view of a larger one, whose margins no kernel may touch.

use std::convert::identity;

use fastrand::Rng;
use half::{bf16, f16};
use serde_json::{Map, Value, from_value, json};
use tile_ir::{Dtype, Param, ParamKind, Scalar, reference};
use tile_runtime::{Argument, Device, Element, Error, Tensor, ViewMut, e4m3, e5m2};

use super::{Case, Data, Memory};

pub const MAX_TENSOR_RANK: usize = 3;

/// The types that the fields of a compound element can have. There are two to four of them.
pub const FIELD_TYPES: [Dtype; 4] = [Dtype::U8, Dtype::F16, Dtype::F32, Dtype::F64];

/// How one argument is made. A scalar is made as a tensor of no axes is.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub data: Data,
    pub seed: u64,
    pub extents: Vec<usize>,
    /// The margins along each axis.
    pub before: [usize; MAX_TENSOR_RANK],
    pub after: [usize; MAX_TENSOR_RANK],
    /// The axes from the outermost in memory to the innermost.
    pub order: Vec<usize>,
    pub flipped: [bool; MAX_TENSOR_RANK],
    /// How many unused elements follow each one.
    pub gap: usize,
    /// How many come before all the rest.
    pub misalignment: usize,
    /// Whether the kernel writes zeros that may have either sign.
    pub has_loose_zeros: bool,
    /// Whether it is the next field of the argument before, and so is viewed as that is.
    pub is_next_field: bool,
}

macro_rules! json_fields {
    ($($field:ident)*) => {
        impl Spec {
            /// It leaves out what is as by default.
            pub(super) fn to_json(&self) -> Value {
                let mut fields = Map::from_iter([("data".into(), json!(format!("{:?}", self.data)))]);
                $(if self.$field != Spec::default().$field {
                    fields.insert(stringify!($field).into(), json!(self.$field));
                })*
                fields.into()
            }

            pub(super) fn from_json(json: &Value) -> Spec {
                let data = Data::ALL.into_iter().find(|data| json["data"] == format!("{data:?}"));
                let mut spec = Spec { data: data.unwrap(), ..Spec::default() };
                $(if let Some(field) = json.get(stringify!($field)) {
                    spec.$field = from_value(field.clone()).unwrap();
                })*
                spec
            }
        }
    };
}

json_fields!(seed extents before after order flipped gap misalignment has_loose_zeros is_next_field);

impl Spec {
    fn stored_extent(&self, axis: usize) -> usize {
        self.before[axis] + self.extents[axis] + self.after[axis]
    }

    pub(super) fn elements(&self, dtype: Dtype) -> Vec<Scalar> {
        let stored: usize = self.order.iter().map(|&axis| self.stored_extent(axis)).product();
        let (mut rng, count) = (Rng::with_seed(self.seed), stored * (1 + self.gap));
        (0..self.misalignment + count).map(|_| self.data.element(dtype, &mut rng)).collect()
    }

    /// The view of `elements`, worked out without the runtime's help.
    pub fn view(&self, elements: Vec<Scalar>) -> reference::Tensor {
        let (mut offset, mut step) = (self.misalignment, 1 + self.gap);
        let mut strides = vec![0; self.extents.len()];
        for &axis in self.order.iter().rev() {
            let last = if self.flipped[axis] { self.extents[axis].saturating_sub(1) } else { 0 };
            offset += (self.before[axis] + last) * step;
            strides[axis] = if self.flipped[axis] { -(step as i64) } else { step as i64 };
            step *= self.stored_extent(axis);
        }
        let extents = self.extents.iter().map(|&extent| extent as u64).collect();
        reference::Tensor { elements, offset, extents, strides }
    }

    pub(super) fn argument(&self, param: &Param, elements: Vec<Scalar>) -> reference::Argument {
        match param.kind {
            ParamKind::Scalar => reference::Argument::Scalar(elements[0]),
            ParamKind::Tensor { .. } => reference::Argument::Tensor(self.view(elements)),
        }
    }

    /// The same view as the runtime makes it, with axes of extent 1 after its own.
    fn view_of<'a, T: Element>(
        &self,
        all: &'a mut Tensor<T, 1>,
    ) -> Result<ViewMut<'a, T, 4>, Error> {
        let (mut shape, mut ranges) = ([1, 1, 1, 1 + self.gap], [0; 4].map(|_| 0..1));
        let mut order = [0, 1, 2, 3];
        for (place, &axis) in self.order.iter().enumerate() {
            shape[place] = self.stored_extent(axis);
            ranges[place] = self.before[axis]..self.before[axis] + self.extents[axis];
            order[axis] = place;
        }
        let view = all.slice_mut([self.misalignment..])?.reshape(shape)?.slice(ranges)?;
        let mut flipped = (0..MAX_TENSOR_RANK).filter(|&axis| self.flipped[axis]);
        flipped.try_fold(view.permute(order)?, ViewMut::flip)
    }
}

/// An element type, and its bits as a [`Scalar`] has them.
trait Number: Element {
    fn from_scalar(scalar: Scalar) -> Self;
    fn to_scalar(self) -> Scalar;
}

macro_rules! numbers {
    ($($dtype:ident $ty:ty: $from:expr, $to:expr;)*) => {
        $(impl Number for $ty {
            fn from_scalar(scalar: Scalar) -> $ty {
                $from(scalar.bits() as _)
            }
            fn to_scalar(self) -> Scalar {
                Scalar::from_bits(Dtype::$dtype, $to(self) as u64)
            }
        })*

        /// One argument, given the elements of each of its fields.
        fn store(device: &Device, param: &Param, fields: &[Vec<Scalar>]) -> Result<Box<dyn Stored>, Error> {
            match (param.dtype, fields.len()) {
                $((Dtype::$dtype, 1) => store_as::<$ty>(device, param, fields),)*
                (Dtype::U8, _) => store_compound::<u8>(device, fields),
                (Dtype::F16, _) => store_compound::<f16>(device, fields),
                (Dtype::F32, _) => store_compound::<f32>(device, fields),
                (Dtype::F64, _) => store_compound::<f64>(device, fields),
                _ => panic!("a field is one of {FIELD_TYPES:?}"),
            }
        }
    };
}

numbers! {
    Bool bool: |bits: u8| bits != 0, u8::from;
    I8 i8: u8::cast_signed, i8::cast_unsigned;
    I16 i16: u16::cast_signed, i16::cast_unsigned;
    I32 i32: u32::cast_signed, i32::cast_unsigned;
    I64 i64: u64::cast_signed, i64::cast_unsigned;
    U8 u8: identity::<u8>, identity;
    U16 u16: identity::<u16>, identity;
    U32 u32: identity::<u32>, identity;
    U64 u64: identity::<u64>, identity;
    E4M3 e4m3: e4m3::from_bits, e4m3::to_bits;
    E5M2 e5m2: e5m2::from_bits, e5m2::to_bits;
    F16 f16: f16::from_bits, f16::to_bits;
    BF16 bf16: bf16::from_bits, bf16::to_bits;
    F32 f32: f32::from_bits, f32::to_bits;
    F64 f64: f64::from_bits, f64::to_bits;
}

fn store_as<T: Number>(
    device: &Device,
    param: &Param,
    fields: &[Vec<Scalar>],
) -> Result<Box<dyn Stored>, Error> {
    match param.kind {
        ParamKind::Scalar => Ok(Box::new(Single(T::from_scalar(fields[0][0])))),
        ParamKind::Tensor { .. } => store_fields::<T, 1>(device, fields),
    }
}

fn store_fields<T: Number, const N: usize>(
    device: &Device,
    fields: &[Vec<Scalar>],
) -> Result<Box<dyn Stored>, Error> {
    let element = |at: usize| std::array::from_fn(|field| T::from_scalar(fields[field][at]));
    let elements: Vec<[T; N]> = (0..fields[0].len()).map(element).collect();
    Ok(Box::new(Tensor::from_slice(device, &elements, [elements.len()])?))
}

fn store_compound<T: Number>(
    device: &Device,
    fields: &[Vec<Scalar>],
) -> Result<Box<dyn Stored>, Error> {
    [store_fields::<T, 2>, store_fields::<T, 3>, store_fields::<T, 4>][fields.len() - 2](
        device, fields,
    )
}

#[derive(Clone, Copy)]
struct Single<T>(T);

trait Stored {
    fn view(&mut self, spec: &Spec) -> Result<Box<dyn Viewed + '_>, Error>;
    /// The elements of each field.
    fn contents(&self) -> Result<Memory, Error>;
}

impl<T: Number, const N: usize> Stored for Tensor<[T; N], 1> {
    fn view(&mut self, spec: &Spec) -> Result<Box<dyn Viewed + '_>, Error> {
        let view = spec.view_of(self)?;
        Ok(match spec.extents[..] {
            [] => Box::new(view.reshape([])?),
            [x] => Box::new(view.reshape([x])?),
            [x, y] => Box::new(view.reshape([x, y])?),
            [x, y, z] => Box::new(view.reshape([x, y, z])?),
            _ => unreachable!("a tensor has at most {MAX_TENSOR_RANK} axes"),
        })
    }

    fn contents(&self) -> Result<Memory, Error> {
        let elements = self.to_vec()?;
        Ok((0..N).map(|field| elements.iter().map(|x| x[field].to_scalar()).collect()).collect())
    }
}

impl<T: Number> Stored for Single<T> {
    fn view(&mut self, _: &Spec) -> Result<Box<dyn Viewed + '_>, Error> {
        Ok(Box::new(*self))
    }

    fn contents(&self) -> Result<Memory, Error> {
        Ok(vec![vec![self.0.to_scalar()]])
    }
}

trait Viewed {
    fn argument(&mut self, writable: bool) -> Argument<'_>;
}

impl<T: Element, const N: usize> Viewed for ViewMut<'_, T, N> {
    fn argument(&mut self, writable: bool) -> Argument<'_> {
        if writable { Argument::tensor_mut(self) } else { Argument::tensor(self) }
    }
}

impl<T: Element> Viewed for Single<T> {
    fn argument(&mut self, _: bool) -> Argument<'_> {
        Argument::scalar(&self.0)
    }
}

/// The arguments of one launch, on its device.
pub(super) struct Tensors<'a> {
    /// Each with the parameter and the spec of its first field.
    stored: Vec<(&'a Param, &'a Spec, Box<dyn Stored>)>,
}

impl<'a> Tensors<'a> {
    pub fn new(device: &Device, case: &'a Case, memory: &Memory) -> Result<Tensors<'a>, Error> {
        let (mut stored, mut first) = (Vec::new(), 0);
        for specs in case.arguments.chunk_by(|_, next| next.is_next_field) {
            let (_, param) = case.kernel.params().nth(first).expect("each spec has a parameter");
            stored.push((param, &specs[0], store(device, param, &memory[first..][..specs.len()])?));
            first += specs.len();
        }
        Ok(Tensors { stored })
    }

    pub fn with_arguments<R>(
        &mut self,
        launch: impl FnOnce(&[Argument<'_>]) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let mut views = Vec::new();
        for (param, spec, stored) in &mut self.stored {
            views.push((stored.view(spec)?, param.is_writable()));
        }
        launch(&Vec::from_iter(views.iter_mut().map(|(view, writes)| view.argument(*writes))))
    }

    pub fn contents(&self) -> Result<Memory, Error> {
        let fields = self.stored.iter().map(|(.., stored)| stored.contents());
        Ok(fields.collect::<Result<Vec<_>, _>>()?.concat())
    }
}
