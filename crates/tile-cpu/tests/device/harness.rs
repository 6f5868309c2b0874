//! Builds a kernel together with its arguments, and checks what it does to them.

use tile_cpu::{Argument, Program, SimdLevel};
use tile_ir::{
    BinaryOp, Builder, Dtype, Lowered, OpKind, Param, ParamId, ParamKind, Permutation, Scalar,
    Shape, Stage, Value, reference,
};

/// Elements on either side of every tensor, which must stay as they are.
const GUARD: usize = 40;

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Dense,
    /// With a gap after each row.
    Padded,
    /// With a gap of two after each element.
    Spread,
    /// With a gap of one, as the parts of complex numbers have.
    Paired,
    Reversed,
    ColumnMajor,
    /// With a stride of zero along the last axis, so not for writing.
    Repeated,
}

impl Layout {
    pub const WRITABLE: [Layout; 6] = [
        Layout::Dense,
        Layout::Padded,
        Layout::Spread,
        Layout::Paired,
        Layout::Reversed,
        Layout::ColumnMajor,
    ];

    /// The strides, the first element, and the elements spanned.
    fn arrange(self, extents: &[usize]) -> (Vec<i64>, usize, usize) {
        let mut axes: Vec<usize> = (0..extents.len()).collect();
        if !matches!(self, Layout::ColumnMajor) {
            axes.reverse();
        }
        let mut strides = vec![0; extents.len()];
        let mut span = match self {
            Layout::Spread => 3,
            Layout::Paired => 2,
            _ => 1,
        };
        for &axis in axes.iter().skip(matches!(self, Layout::Repeated).into()) {
            strides[axis] = if matches!(self, Layout::Reversed) { -1 } else { 1 } * span as i64;
            span = span * extents[axis].max(1) + usize::from(matches!(self, Layout::Padded));
        }
        (strides, if matches!(self, Layout::Reversed) { span - 1 } else { 0 }, span)
    }
}

#[derive(Clone)]
pub struct Tensor {
    dtype: Dtype,
    bytes: Vec<u8>,
    first: usize,
    extents: Vec<u64>,
    strides: Vec<i64>,
}

impl Tensor {
    pub fn argument(&mut self) -> Argument<'_> {
        let address = self.bytes.as_mut_ptr().wrapping_add(self.first * self.dtype.size());
        Argument::Tensor { address, extents: &self.extents, strides: &self.strides }
    }

    /// The bits of everything in its memory, guards and gaps included.
    fn memory(&self) -> impl Iterator<Item = u64> {
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.bytes.chunks(self.dtype.size()).map(bits)
    }

    fn for_reference(&self) -> reference::Argument {
        reference::Argument::Tensor(reference::Tensor {
            elements: self.memory().map(|bits| Scalar::from_bits(self.dtype, bits)).collect(),
            offset: self.first,
            extents: self.extents.clone(),
            strides: self.strides.clone(),
        })
    }

    /// The elements of a dense tensor.
    pub fn elements(&self) -> Vec<Scalar> {
        let count = self.extents.iter().product::<u64>() as usize;
        let bits = self.memory().skip(GUARD).take(count);
        bits.map(|bits| Scalar::from_bits(self.dtype, bits)).collect()
    }
}

pub fn shape(extents: &[usize]) -> Shape {
    Shape::new(extents).unwrap()
}

/// Whole numbers small enough that sums of them are exact in any order.
pub fn small(dtype: Dtype, seed: u64) -> impl FnMut(usize) -> Scalar {
    let mut random = fastrand::Rng::with_seed(seed);
    move |_| match dtype {
        Dtype::Bool => Scalar::from_bool(random.bool()),
        _ => Scalar::from_int(dtype, random.i128(-9..=9)),
    }
}

pub struct Case {
    pub builder: Builder,
    tensors: Vec<Tensor>,
    /// Whether strides are constants, and not arguments.
    pub knows_strides: bool,
    /// Whether new tensors are read-only.
    pub read_only: bool,
}

impl Case {
    pub fn new() -> Case {
        Case {
            builder: Builder::new("case"),
            tensors: Vec::new(),
            knows_strides: false,
            read_only: false,
        }
    }

    /// Adds a parameter. `element` is asked for each element of its memory, in order of address.
    pub fn tensor_of(
        &mut self,
        extents: &[usize],
        layout: Layout,
        mut element: impl FnMut(usize) -> Scalar,
    ) -> ParamId {
        let (dtype, (strides, first, span)) = (element(0).dtype(), layout.arrange(extents));
        let guard = [Scalar::from_int(dtype, 77); GUARD];
        let memory = guard.into_iter().chain((0..span).map(element)).chain(guard);
        let bytes = memory.flat_map(|x| x.bits().to_le_bytes().into_iter().take(dtype.size()));
        let (bytes, rank) = (bytes.collect(), extents.len());
        let extents = extents.iter().map(|&extent| extent as u64).collect();
        self.tensors.push(Tensor { dtype, bytes, first: GUARD + first, extents, strides });
        let writable = !self.read_only && !matches!(layout, Layout::Repeated);
        let kind = ParamKind::Tensor { rank, writable };
        self.builder.param(Param { name: format!("t{}", self.tensors.len()), dtype, kind })
    }

    /// Adds a parameter that holds [`small`] numbers.
    pub fn tensor(&mut self, dtype: Dtype, extents: &[usize], layout: Layout) -> ParamId {
        self.tensor_of(extents, layout, small(dtype, self.tensors.len() as u64))
    }

    pub fn op(&mut self, kind: OpKind, operands: &[Value]) -> Value {
        self.builder.value(kind, operands)
    }

    pub fn permute(&mut self, value: Value, order: &[usize]) -> Value {
        self.op(OpKind::Permute(Permutation::new(order).unwrap()), &[value])
    }

    pub fn splat(&mut self, scalar: Scalar, extents: &[usize]) -> Value {
        let constant = self.builder.constant(scalar);
        self.builder.broadcast(constant, shape(extents))
    }

    pub fn origins(&mut self, origins: &[u64]) -> Vec<Value> {
        origins.iter().map(|&origin| self.builder.index(origin)).collect()
    }

    /// The origins of this block's tile.
    pub fn block_origins(&mut self, tile: &[usize]) -> Vec<Value> {
        let origin = |(axis, &lanes): (usize, &usize)| {
            let (id, lanes) = (self.op(OpKind::BlockId(axis), &[]), self.builder.index(lanes as _));
            self.builder.binary(BinaryOp::Mul, id, lanes)
        };
        tile.iter().enumerate().map(origin).collect()
    }

    fn window(&mut self, tensor: ParamId, origins: &[Value]) -> Vec<Value> {
        let mut window = vec![self.builder.constant(Scalar::from_int(Dtype::I64, 0))];
        window.extend(origins);
        window.extend((0..origins.len()).map(|axis| self.op(OpKind::Extent(tensor, axis), &[])));
        for (axis, stride) in self.tensors[tensor.index()].strides.clone().into_iter().enumerate() {
            let known = OpKind::Constant(Scalar::from_int(Dtype::I64, stride.into()));
            window.push(
                self.op(if self.knows_strides { known } else { OpKind::Stride(tensor, axis) }, &[]),
            );
        }
        window
    }

    pub fn load(&mut self, tensor: ParamId, origins: &[Value], tile: &[usize]) -> Value {
        let window = self.window(tensor, origins);
        self.op(OpKind::Load(tensor, shape(tile)), &window)
    }

    pub fn store(&mut self, tensor: ParamId, origins: &[Value], value: Value) {
        let operands = [self.window(tensor, origins), vec![value]].concat();
        self.builder.op(OpKind::Store(tensor), &operands, &[]);
    }

    /// The whole of a new tensor.
    pub fn input_of(
        &mut self,
        tile: &[usize],
        layout: Layout,
        element: impl FnMut(usize) -> Scalar,
    ) -> Value {
        let (tensor, origins) =
            (self.tensor_of(tile, layout, element), self.origins(&vec![0; tile.len()]));
        self.load(tensor, &origins, tile)
    }

    pub fn input(&mut self, dtype: Dtype, tile: &[usize], layout: Layout) -> Value {
        self.input_of(tile, layout, small(dtype, self.tensors.len() as u64))
    }

    /// Stores `value` as the whole of a new tensor.
    pub fn output(&mut self, value: Value) {
        let ty = self.builder.kernel().type_of(value);
        let tensor = self.tensor(ty.dtype, &ty.shape, Layout::Dense);
        let origins = self.origins(&vec![0; ty.shape.rank()]);
        self.store(tensor, &origins, value);
    }

    pub fn finish(self) -> (Lowered, Vec<Tensor>) {
        (Lowered::new(self.builder.finish()).unwrap(), self.tensors)
    }

    /// Runs the kernel at every SIMD level, and compares all memory with the interpreter's.
    pub fn check(self, grid: [u64; 3], label: impl std::fmt::Debug) {
        let (kernel, before) = self.finish();
        let mut wanted: Vec<_> = before.iter().map(Tensor::for_reference).collect();
        reference::run(&kernel, Stage::Lowered, grid, &mut wanted);
        for level in SimdLevel::available() {
            let mut got = before.clone();
            run(&Program::with_level(&kernel, level).unwrap(), grid, &mut got);
            for (index, (got, wanted)) in got.iter().zip(&wanted).enumerate() {
                let reference::Argument::Tensor(wanted) = wanted else { unreachable!() };
                let scalar = |bits| Scalar::from_bits(got.dtype, bits);
                let is_nan = |bits| scalar(bits).to_f64().is_nan();
                for (at, (x, y)) in
                    got.memory().zip(wanted.elements.iter().map(|x| x.bits())).enumerate()
                {
                    assert!(
                        x == y || (is_nan(x) && is_nan(y)),
                        "{label:?} on {}: element {} of tensor {index} is {:?}, not {:?}",
                        level.name(),
                        at as isize - GUARD as isize,
                        scalar(x),
                        scalar(y),
                    );
                }
            }
        }
    }
}

pub fn run(program: &Program, grid: [u64; 3], tensors: &mut [Tensor]) {
    let arguments: Vec<_> = tensors.iter_mut().map(Tensor::argument).collect();
    // SAFETY: each tensor was made for its parameter.
    unsafe { program.run(grid, &arguments) }.unwrap();
}
