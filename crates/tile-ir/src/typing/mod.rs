//! The type rule of each op. The builder and the verifier share it, and its errors are the ones
//! that users read when shapes do not agree.

mod regions;

use smallvec::{SmallVec, smallvec};

use crate::{
    AtomicOp, Diagnostic, Dtype, Kernel, Lanes, Mistake, OpKind, Param, ParamId, ParamKind,
    Precision, RegionId, Shape, Span, Type, Value, Window,
};

type Checked<T> = Result<T, Box<Diagnostic>>;
type Types = SmallVec<[Type; 1]>;

/// An op to be checked.
pub(crate) struct Typing<'a> {
    pub kernel: &'a Kernel,
    pub kind: OpKind,
    pub operands: &'a [Value],
    pub regions: &'a [RegionId],
    pub span: Span,
}

impl Typing<'_> {
    pub fn result_types(&self) -> Checked<Types> {
        match self.kind {
            OpKind::If => self.branch(),
            OpKind::For => self.counted_loop(),
            OpKind::Loop => self.open_loop(),
            OpKind::Map => self.map(),
            OpKind::Scan(axis, _) | OpKind::Fold(axis) => self.scan(axis),
            _ if !self.regions.is_empty() => Err(self.malformed("takes no regions")),
            OpKind::Store(tensor) => self.store(tensor).map(|()| Types::new()),
            OpKind::Scatter(tensor) => self.indexed(tensor, 1).map(|_| Types::new()),
            OpKind::Exit => self.types::<0>().map(|[]| Types::new()),
            OpKind::Sort(axis) => self.sort(axis),
            _ => Ok(smallvec![self.result_type()?]),
        }
    }

    fn result_type(&self) -> Checked<Type> {
        let tile = |dtype, shape| Type { dtype, shape };
        match self.kind {
            OpKind::Constant(scalar) => self.leaf(scalar.dtype()),
            OpKind::Argument(id) => {
                let param = self.param(id)?;
                self.require(param.kind == ParamKind::Scalar, "needs a scalar parameter")?;
                self.leaf(param.dtype)
            }
            OpKind::Extent(tensor, axis) => {
                self.tensor_axis(tensor, axis).and(self.leaf(Dtype::U64))
            }
            OpKind::Stride(tensor, axis) => {
                self.tensor_axis(tensor, axis).and(self.leaf(Dtype::I64))
            }
            OpKind::BlockId(axis) | OpKind::NumBlocks(axis) => {
                self.axis(axis, 3, "the grid").and(self.leaf(Dtype::U64))
            }
            OpKind::Iota(lanes) => Ok(tile(self.leaf(Dtype::U64)?.dtype, self.shape(&[lanes])?)),
            OpKind::LanesBelow(lanes) => {
                self.require(self.types()? == [Type::scalar(Dtype::U64)], "takes a u64 scalar")?;
                Ok(tile(Dtype::Bool, self.shape(&[lanes])?))
            }
            OpKind::Unary(op) => self.uniform::<1>(|dtype| op.accepts(dtype)),
            OpKind::Math(function) if function.arity() == 2 => {
                self.uniform::<2>(|dtype| function.accepts(dtype))
            }
            OpKind::Math(function) => self.uniform::<1>(|dtype| function.accepts(dtype)),
            OpKind::Binary(op) => self.uniform::<2>(|dtype| op.accepts(dtype)),
            OpKind::Compare(op) => {
                Ok(tile(Dtype::Bool, self.uniform::<2>(|dtype| op.accepts(dtype))?.shape))
            }
            OpKind::MulAdd => self.uniform::<3>(Dtype::is_float),
            OpKind::Fill | OpKind::Step(_) => self.uniform::<2>(|_| true),
            OpKind::Valid => Ok(tile(Dtype::Bool, self.uniform::<1>(|_| true)?.shape)),
            OpKind::Select => {
                let [mask, x, y] = self.types()?;
                self.require(
                    mask.dtype == Dtype::Bool && x.dtype == y.dtype,
                    "takes a mask and two tiles of one type",
                )?;
                Ok(tile(x.dtype, self.common_shape()?))
            }
            OpKind::Cast(dtype) => Ok(tile(dtype, self.uniform::<1>(|_| true)?.shape)),
            OpKind::Bitcast(dtype) => {
                let fits = |from: Dtype| {
                    from.size() == dtype.size() && ![from, dtype].contains(&Dtype::Bool)
                };
                Ok(tile(dtype, self.uniform::<1>(fits)?.shape))
            }
            OpKind::Broadcast(shape) => self.broadcast(shape),
            OpKind::Reshape(shape) => self.reshape(shape),
            OpKind::Permute(order) => {
                let [x] = self.types()?;
                if order.rank() != x.shape.rank() {
                    let message = format!(
                        "cannot reorder {} axes of a tile of shape {}",
                        order.rank(),
                        x.shape
                    );
                    return Err(self
                        .error(Mistake::Rank, message)
                        .help("name each axis of the tile once")
                        .into());
                }
                Ok(tile(x.dtype, x.shape.permuted(order)))
            }
            OpKind::Reduce(op, axis) => {
                let x = self.uniform::<1>(|dtype| op.accepts(dtype))?;
                self.tile_axis(axis, x.shape)?;
                Ok(tile(x.dtype, x.shape.with_extent(axis, 1)))
            }
            OpKind::Mma(precision) => self.mma(precision),
            OpKind::Slice(lanes) => self.slice(lanes),
            OpKind::Take => {
                let [x, positions] = self.types()?;
                self.require(positions.dtype == Dtype::U64, "takes u64 positions")?;
                Ok(tile(x.dtype, positions.shape))
            }
            OpKind::Table(id) => {
                let table = self
                    .kernel
                    .tables
                    .get(id.index())
                    .ok_or_else(|| self.malformed("names no table"))?;
                Ok(tile(self.leaf(table.dtype)?.dtype, self.shape(&[table.bits.len()])?))
            }
            OpKind::Histogram(bins) => {
                self.uniform::<1>(|dtype| dtype == Dtype::U64)?;
                Ok(tile(Dtype::U32, self.shape(&[bins])?))
            }
            OpKind::Gather(tensor) => self.indexed(tensor, 0),
            OpKind::Atomic(tensor, op, _) => {
                let old =
                    self.indexed(tensor, if op == AtomicOp::CompareExchange { 2 } else { 1 })?;
                self.defined_for(old.dtype, op.accepts(old.dtype)).map(|()| old)
            }
            OpKind::Load(tensor, shape) => {
                Ok(tile(self.access(tensor, shape, self.operands)?.dtype, shape))
            }
            _ => unreachable!("`{}` is typed by `result_types`", self.kind.name()),
        }
    }

    fn leaf(&self, dtype: Dtype) -> Checked<Type> {
        self.types::<0>().map(|[]| Type::scalar(dtype))
    }

    /// `N` operands of one element type, which broadcast to the result.
    fn uniform<const N: usize>(&self, accepts: impl Fn(Dtype) -> bool) -> Checked<Type> {
        let types = self.types::<N>()?;
        let dtype = types[0].dtype;
        if let Some(other) = types.iter().find(|ty| ty.dtype != dtype) {
            let message = format!("`{}` cannot mix {dtype} and {}", self.kind.name(), other.dtype);
            return Err(self
                .error(Mistake::ElementType, message)
                .help("convert one side with `.cast::<T>()`")
                .into());
        }
        self.defined_for(dtype, accepts(dtype))?;
        Ok(Type { dtype, shape: self.common_shape()? })
    }

    fn defined_for(&self, dtype: Dtype, is_defined: bool) -> Checked<()> {
        if is_defined {
            return Ok(());
        }
        let message = format!("`{}` is not defined for {dtype}", self.kind.name());
        Err(self.error(Mistake::ElementType, message).help("convert it with `.cast::<T>()`").into())
    }

    fn common_shape(&self) -> Checked<Shape> {
        let mut shapes = self.operands.iter().map(|&operand| self.kernel.shape(operand));
        let first = shapes.next().unwrap_or(Shape::SCALAR);
        shapes.try_fold(first, |left, right| {
            if left == right {
                return Ok(left);
            }
            self.shape(&left.broadcast_extents(right).map_err(|(a, b)| {
                let error = self.error(Mistake::Shape, format!("shapes {left} and {right} do not match"));
                self.showing(error, self.operands)
                    .label(format!("{a} against {b}"))
                    .help("counting from the last axis, extents must be equal or 1; change a shape, or use `reshape` or `transpose`")
            })?)
        })
    }

    fn broadcast(&self, shape: Shape) -> Checked<Type> {
        let [x] = self.types()?;
        if x.shape.broadcast(shape) != Some(shape) {
            let error = self
                .error(Mistake::Shape, format!("cannot broadcast shape {} to {shape}", x.shape));
            return Err(self
                .showing(error, self.operands)
                .help("only an axis of extent 1 can grow")
                .into());
        }
        Ok(Type { shape, ..x })
    }

    fn reshape(&self, shape: Shape) -> Checked<Type> {
        let [x] = self.types()?;
        let (from, to) = (x.shape.elements(), shape.elements());
        if from != to {
            let error =
                self.error(Mistake::Shape, format!("cannot reshape {} to {shape}", x.shape));
            let error =
                self.showing(error, self.operands).label(format!("{from} elements against {to}"));
            return Err(error.help(format!("choose extents whose product is {from}")).into());
        }
        Ok(Type { shape, ..x })
    }

    fn mma(&self, precision: Precision) -> Checked<Type> {
        let [a, b, acc] = self.types()?;
        let ([batch @ .., _, k], [other_batch @ .., rows, n]) = (&*a.shape, &*b.shape) else {
            let message =
                format!("`mma` multiplies matrices, but has shapes {} and {}", a.shape, b.shape);
            let error = self.showing(self.error(Mistake::Rank, message), &self.operands[..2]);
            return Err(error.help("give both two axes with `reshape`").into());
        };
        if k != rows {
            let error = self.error(
                Mistake::Shape,
                format!("`mma` cannot multiply shapes {} and {}", a.shape, b.shape),
            );
            let fix = if k == n {
                "transpose the second with `.transpose()`"
            } else {
                "the shapes must be [M, K] and [K, N]"
            };
            let error = self.showing(error, &self.operands[..2]).help(fix);
            return Err(error
                .label(format!("the first has {k} columns, but the second has {rows} rows"))
                .into());
        }
        if batch != other_batch {
            let message =
                format!("`mma` cannot pair the matrices of shapes {} and {}", a.shape, b.shape);
            let error = self.showing(self.error(Mistake::Shape, message), &self.operands[..2]);
            return Err(error
                .help("all axes but the last two must be equal; repeat one side with `broadcast`")
                .into());
        }
        let product = [&a.shape[..=batch.len()], &[*n]].concat();
        if *acc.shape != product {
            let message = format!(
                "this `mma` gives shape {product:?}, but its accumulator has shape {}",
                acc.shape
            );
            let error = self.showing(self.error(Mistake::Shape, message), &self.operands[2..]);
            return Err(error
                .help(format!("start the accumulator as `zeros({product:?})`"))
                .into());
        }
        self.defined_for(a.dtype, precision.accepts(a.dtype))?;
        if a.dtype != b.dtype || a.dtype.accumulator() != Some(acc.dtype) {
            let message = format!(
                "`mma` cannot sum products of {} and {} in {}",
                a.dtype, b.dtype, acc.dtype
            );
            let error = self.error(Mistake::ElementType, message);
            return Err(error
                .help("give both operands one type `T`, and the accumulator `T::Acc`")
                .into());
        }
        Ok(acc)
    }

    fn slice(&self, lanes: Lanes) -> Checked<Type> {
        let [x] = self.types()?;
        self.tile_axis(lanes.axis, x.shape)?;
        let mut extents = x.shape.to_vec();
        extents[lanes.axis] = lanes.len;
        Ok(Type { shape: self.shape(&extents)?, ..x })
    }

    fn sort(&self, axis: usize) -> Checked<Types> {
        let (keys, shape) = (self.types_of(self.operands), self.common_shape()?);
        let is_key = |key: &Type| {
            key.shape == shape && key.dtype.int_range().0 == 0 && !key.dtype.is_float()
        };
        self.require(
            !keys.is_empty() && keys.iter().all(is_key),
            "takes unsigned keys of one shape",
        )?;
        self.tile_axis(axis, shape).map(|()| keys)
    }

    /// A gather, or an access that writes this many `values`. It gives the type of what is read.
    fn indexed(&self, tensor: ParamId, values: usize) -> Checked<Type> {
        let param = self.param(tensor)?;
        let wanted =
            [Dtype::Bool, Dtype::I64].into_iter().chain(std::iter::repeat_n(param.dtype, values));
        let typed = wanted.eq(self.operands.iter().map(|&operand| self.kernel.dtype(operand)));
        self.require(
            typed && param.kind != ParamKind::Scalar,
            "needs a tensor, a mask, offsets and values of its type",
        )?;
        self.require(values == 0 || param.is_writable(), "needs a writable tensor")?;
        Ok(Type { dtype: param.dtype, shape: self.common_shape()? })
    }

    /// Checks that `window` can place a tile of `shape` in `tensor`.
    fn access(&self, tensor: ParamId, shape: Shape, window: &[Value]) -> Checked<&Param> {
        let param = self.param(tensor)?;
        self.require(
            param.kind != ParamKind::Scalar && window.len() % 3 == 1,
            "needs a tensor and a window",
        )?;
        let Window { offset, origins, extents, strides } = Window::of(window);
        let all = |values: &[Value], dtype| {
            values.iter().all(|&value| self.kernel.type_of(value) == Type::scalar(dtype))
        };
        let typed = all(&[offset], Dtype::I64)
            && all(origins, Dtype::U64)
            && all(extents, Dtype::U64)
            && all(strides, Dtype::I64);
        self.require(typed, "has a window of the wrong types")?;
        if shape.rank() != origins.len() {
            let (name, rank) = (&param.name, origins.len());
            let view = if rank == param.rank() { "" } else { "this view of " };
            let message =
                format!("{view}`{name}` has rank {rank}, but this tile has shape {shape}");
            let error =
                self.showing(self.error(Mistake::Rank, message), &self.operands[window.len()..]);
            return Err(error.help("a tile needs one extent for each axis of the tensor; `reshape` adds or drops axes of extent 1").into());
        }
        Ok(param)
    }

    fn store(&self, tensor: ParamId) -> Checked<()> {
        let (&value, window) =
            self.operands.split_last().ok_or_else(|| self.malformed("needs a value"))?;
        let param = self.access(tensor, self.kernel.shape(value), window)?;
        self.require(
            param.is_writable() && param.dtype == self.kernel.dtype(value),
            "needs a writable tensor of the value's type",
        )
    }

    fn tile_axis(&self, axis: usize, shape: Shape) -> Checked<()> {
        self.axis(axis, shape.rank(), format_args!("a tile of shape {shape}"))
    }

    fn tensor_axis(&self, tensor: ParamId, axis: usize) -> Checked<()> {
        let param = self.param(tensor)?;
        self.axis(axis, param.rank(), format_args!("`{}`", param.name))
    }

    fn axis(&self, axis: usize, rank: usize, owner: impl std::fmt::Display) -> Checked<()> {
        if axis < rank {
            return Ok(());
        }
        let help = match rank {
            0 => "it is a scalar, and has no axes".to_string(),
            1 => "its one axis is 0".to_string(),
            _ => format!("its axes are 0 to {}", rank - 1),
        };
        Err(self.error(Mistake::Rank, format!("{owner} has no axis {axis}")).help(help).into())
    }

    fn param(&self, id: ParamId) -> Checked<&Param> {
        self.kernel.params.get(id.index()).ok_or_else(|| self.malformed("names no parameter"))
    }

    fn shape(&self, extents: &[usize]) -> Checked<Shape> {
        Shape::new(extents).map_err(|error| Diagnostic::bad_shape(self.span, &error).into())
    }

    fn types<const N: usize>(&self) -> Checked<[Type; N]> {
        let operands: [Value; N] =
            self.operands.try_into().map_err(|_| self.malformed(&format!("takes {N} operands")))?;
        Ok(operands.map(|operand| self.kernel.type_of(operand)))
    }

    fn types_of(&self, values: &[Value]) -> Types {
        values.iter().map(|&value| self.kernel.type_of(value)).collect()
    }

    /// Points out where each tile among `values` got its shape.
    fn showing(&self, error: Diagnostic, values: &[Value]) -> Diagnostic {
        values.iter().fold(error, |error, &value| {
            match (self.kernel.producer(value), self.kernel.shape(value)) {
                (Some(op), shape) if !shape.is_empty() => {
                    error.related(op.span, format!("this has shape {shape}"))
                }
                _ => error,
            }
        })
    }

    fn require(&self, holds: bool, rule: &str) -> Checked<()> {
        if holds { Ok(()) } else { Err(self.malformed(rule)) }
    }

    fn malformed(&self, rule: &str) -> Box<Diagnostic> {
        self.error(Mistake::Malformed, format!("`{}` {rule}", self.kind.name())).into()
    }

    fn error(&self, kind: Mistake, message: String) -> Diagnostic {
        Diagnostic::new(kind, self.span, message)
    }
}
