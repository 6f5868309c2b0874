//! Reads a kernel's ops into a [`Builder`], which checks their types.

use rustc_hash::FxHashMap;

use super::tokens::{Parsed, Tokens, dtype_named};
use crate::math::MathFn;
use crate::{
    AtomicOp, BinaryOp, Builder, CompareOp, Dtype, Iteration, Kernel, Lanes, Location, OpKind,
    Ordering, ParamId, Permutation, Position, Precision, ReduceOp, RegionId, Scalar, SourceId,
    Span, Table, Type, UnaryOp, Value,
};

/// Regions are read by recursion, so their nesting is bounded.
const MAX_NESTING: usize = 64;

pub(super) fn parse(tokens: Tokens<'_>, builder: Builder) -> Parsed<Kernel> {
    let mut parser = Parser { tokens, builder, scopes: vec![FxHashMap::default()] };
    parser.tokens.expect("{")?;
    while !parser.tokens.eat("}") {
        parser.statement()?;
    }
    if !parser.tokens.peek().is_empty() {
        return Err(parser.tokens.expected("the end of the text"));
    }
    Ok(parser.builder.finish())
}

struct Parser<'t> {
    tokens: Tokens<'t>,
    builder: Builder,
    /// The names of each open region. A later name hides an earlier one.
    scopes: Vec<FxHashMap<&'t str, Value>>,
}

/// A name for a new value, and the type claimed for it.
#[derive(Clone, Copy)]
struct Binding<'t> {
    at: usize,
    name: &'t str,
    ty: Option<Type>,
}

/// An op whose type is yet to be checked.
type Unchecked = (OpKind, Vec<Value>, Vec<RegionId>);

/// `1`, `-0.5_f16`, `true`, `inf`, or bits as `0x7fc00000`. With no suffix it is of type `dtype`.
fn literal(token: &str, dtype: Dtype) -> Option<Scalar> {
    let (digits, dtype) = match token.split_once('_') {
        Some((digits, suffix)) => (digits, dtype_named(suffix)?),
        None => (token, dtype),
    };
    if let Ok(truth) = digits.parse() {
        return Some(Scalar::from_bool(truth));
    }
    if let Some(hex) = digits.strip_prefix("0x") {
        let bits = u64::from_str_radix(hex, 16).ok()?;
        return Some(Scalar::from_bits(dtype, bits)).filter(|scalar| scalar.bits() == bits);
    }
    match dtype {
        Dtype::F32 => Some(Scalar::from_f64(dtype, digits.parse::<f32>().ok()?.into())),
        _ if dtype.is_float() => Some(Scalar::from_f64(dtype, digits.parse().ok()?)),
        _ => {
            let value = digits.parse().ok()?;
            Some(Scalar::from_int(dtype, value)).filter(|scalar| scalar.to_int() == value)
        }
    }
}

/// The op called `name`, of those that have only operands.
fn plain_kind(name: &str) -> Option<OpKind> {
    (UnaryOp::ALL.iter().map(|&op| OpKind::Unary(op)))
        .chain(MathFn::ALL.iter().map(|&function| OpKind::Math(function)))
        .chain(BinaryOp::ALL.iter().map(|&op| OpKind::Binary(op)))
        .chain(CompareOp::ALL.iter().map(|&op| OpKind::Compare(op)))
        .chain([OpKind::MulAdd, OpKind::Select, OpKind::Fill, OpKind::Valid, OpKind::Take])
        .chain(Precision::ALL.iter().map(|&precision| OpKind::Mma(precision)))
        .find(|kind| kind.name() == name)
}

impl<'t> Parser<'t> {
    fn statement(&mut self) -> Parsed<()> {
        let mut bindings = Vec::new();
        if self.tokens.peek().starts_with('%') {
            bindings = self.separated(Parser::binding)?;
            self.tokens.expect("=")?;
        }
        let at = self.tokens.offset();
        let (kind, operands, regions) = self.op(bindings.first().and_then(|first| first.ty))?;
        self.builder.span = self.span()?;
        let op = self.builder.try_op(kind, &operands, &regions);
        let results = op.map_err(|error| self.tokens.error_at(at, error.message))?.results.clone();
        self.builder.span = Span::UNKNOWN;
        if results.len() != bindings.len() {
            let (made, named) = (results.len(), bindings.len());
            let message =
                format!("`{}` needs a name for each result: {made}, not {named}", kind.name());
            return Err(self.tokens.error_at(at, message));
        }
        self.bind(&bindings, &results)
    }

    fn op(&mut self, ty: Option<Type>) -> Parsed<Unchecked> {
        let at = self.tokens.offset();
        let name = self.tokens.take("an op or `}`", Some)?;
        let typed = |tokens: &Tokens<'_>| {
            ty.ok_or_else(|| tokens.error_at(at, format!("`{name}` needs the type of its result")))
        };
        let lanes = |tokens: &Tokens<'_>| typed(tokens).map(|ty| ty.shape.elements());
        let (kind, operands) = match name {
            "if" => return self.branch(),
            "for" => return self.counted_loop(),
            "loop" => {
                self.carry()?;
                return self.controlled(OpKind::Loop, Vec::new(), Vec::new());
            }
            "scan" | "fold" => return self.scan(name),
            "exit" => (OpKind::Exit, Vec::new()),
            "slice" => self.slice()?,
            "table" => (self.table(typed(&self.tokens)?.dtype)?, Vec::new()),
            "sort" => {
                let axis = self.tokens.number()?;
                self.tokens.expect(",")?;
                (OpKind::Sort(axis), self.operands(None)?)
            }
            "step" => {
                let iteration =
                    Iteration { series: self.tokens.number()?, index: self.attribute()? };
                self.tokens.expect(",")?;
                (OpKind::Step(iteration), self.operands(ty)?)
            }
            "histogram" => (OpKind::Histogram(lanes(&self.tokens)?), self.operands(None)?),
            "gather" => self.indexed(OpKind::Gather)?,
            "scatter" => self.indexed(OpKind::Scatter)?,
            _ if let Some(&op) = AtomicOp::ALL.iter().find(|op| op.name() == name) => {
                let named = |token| Ordering::ALL.iter().find(|order| order.name() == token);
                let ordering = *self.tokens.take("an ordering", named)?;
                self.indexed(|tensor| OpKind::Atomic(tensor, op, ordering))?
            }
            "map" => return self.controlled(OpKind::Map, Vec::new(), Vec::new()),
            "constant" => {
                let dtype = ty.map_or(Dtype::U64, |ty| ty.dtype);
                (OpKind::Constant(self.scalar(dtype)?), Vec::new())
            }
            "argument" => (OpKind::Argument(self.param()?), Vec::new()),
            "extent" => (OpKind::Extent(self.param()?, self.attribute()?), Vec::new()),
            "stride" => (OpKind::Stride(self.param()?, self.attribute()?), Vec::new()),
            "block_id" => (OpKind::BlockId(self.tokens.number()?), Vec::new()),
            "num_blocks" => (OpKind::NumBlocks(self.tokens.number()?), Vec::new()),
            "iota" => (OpKind::Iota(lanes(&self.tokens)?), Vec::new()),
            "lanes_below" => (OpKind::LanesBelow(lanes(&self.tokens)?), self.operands(None)?),
            "cast" => (OpKind::Cast(typed(&self.tokens)?.dtype), self.operands(None)?),
            "bitcast" => (OpKind::Bitcast(typed(&self.tokens)?.dtype), self.operands(None)?),
            "broadcast" => (OpKind::Broadcast(typed(&self.tokens)?.shape), self.operands(ty)?),
            "reshape" => (OpKind::Reshape(typed(&self.tokens)?.shape), self.operands(ty)?),
            "permute" => self.permute()?,
            "load" => {
                let (shape, tensor) = (typed(&self.tokens)?.shape, self.param()?);
                (OpKind::Load(tensor, shape), self.window(tensor)?)
            }
            "store" => self.store()?,
            _ => match (plain_kind(name), ReduceOp::ALL.iter().find(|op| op.name() == name)) {
                (Some(kind), _) => (kind, self.operands(ty)?),
                (_, Some(&op)) => {
                    let x = self.operand(Dtype::U64)?;
                    (OpKind::Reduce(op, self.attribute()?), vec![x])
                }
                _ => return Err(self.tokens.error_at(at, format!("there is no op `{name}`"))),
            },
        };
        Ok((kind, operands, Vec::new()))
    }

    fn attribute<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        self.tokens.expect(",")?;
        self.tokens.number()
    }

    fn permute(&mut self) -> Parsed<(OpKind, Vec<Value>)> {
        let x = self.operand(Dtype::U64)?;
        self.tokens.expect(",")?;
        let at = self.tokens.offset();
        let order = Permutation::new(&self.tokens.list(Tokens::number)?);
        let order = order.ok_or_else(|| self.tokens.error_at(at, "name each axis once"))?;
        Ok((OpKind::Permute(order), vec![x]))
    }

    fn slice(&mut self) -> Parsed<(OpKind, Vec<Value>)> {
        let x = self.operand(Dtype::U64)?;
        let (axis, start, len) = (self.attribute()?, self.attribute()?, self.attribute()?);
        let reversed = self.tokens.eat("reversed");
        Ok((OpKind::Slice(Lanes { axis, start, len, reversed }), vec![x]))
    }

    fn table(&mut self, dtype: Dtype) -> Parsed<OpKind> {
        let what = format!("a value of type {dtype}");
        let element = |token| literal(token, dtype).filter(|scalar| scalar.dtype() == dtype);
        let elements = self.tokens.list(|tokens| tokens.take(&what, element))?;
        let bits = elements.into_iter().map(Scalar::bits).collect();
        Ok(OpKind::Table(self.builder.table(Table { dtype, bits })))
    }

    /// `tensor, mask, offsets`, then any values.
    fn indexed(&mut self, kind: impl Fn(ParamId) -> OpKind) -> Parsed<(OpKind, Vec<Value>)> {
        let (tensor, mut operands) = (self.param()?, Vec::new());
        let dtypes = [Dtype::Bool, Dtype::I64, self.builder.kernel()[tensor].dtype];
        while self.tokens.eat(",") {
            operands.push(self.operand(dtypes[operands.len().min(2)])?);
        }
        Ok((kind(tensor), operands))
    }

    fn store(&mut self) -> Parsed<(OpKind, Vec<Value>)> {
        let tensor = self.param()?;
        let mut operands = self.window(tensor)?;
        self.tokens.expect(",")?;
        operands.push(self.operand(self.builder.kernel()[tensor].dtype)?);
        Ok((OpKind::Store(tensor), operands))
    }

    /// `[origins] within [extents] by [strides] from offset`. What is left out is the tensor's own.
    fn window(&mut self, tensor: ParamId) -> Parsed<Vec<Value>> {
        let at = self.tokens.offset();
        let origins = self.operand_list(Dtype::U64)?;
        let rank = self.builder.kernel()[tensor].rank();
        let mut part = |keyword, dtype, own: fn(ParamId, usize) -> OpKind| {
            let values = if self.tokens.eat(keyword) {
                self.operand_list(dtype)?
            } else {
                (0..rank).map(|axis| self.builder.value(own(tensor, axis), &[])).collect()
            };
            if values.len() == origins.len() {
                return Ok(values);
            }
            Err(self.tokens.error_at(at, "each origin needs one extent and one stride"))
        };
        let extents = part("within", Dtype::U64, OpKind::Extent)?;
        let strides = part("by", Dtype::I64, OpKind::Stride)?;
        let offset = if self.tokens.eat("from") {
            self.operand(Dtype::I64)?
        } else {
            self.builder.constant(Scalar::from_int(Dtype::I64, 0))
        };
        Ok([vec![offset], origins, extents, strides].concat())
    }

    fn branch(&mut self) -> Parsed<Unchecked> {
        let condition = self.operand(Dtype::Bool)?;
        let then = self.region(&[], &[])?;
        let otherwise = if self.tokens.eat("else") {
            self.region(&[], &[])?
        } else {
            self.builder.open_region(&[]);
            self.builder.close_region(&[])
        };
        Ok((OpKind::If, vec![condition], vec![then, otherwise]))
    }

    fn counted_loop(&mut self) -> Parsed<Unchecked> {
        let counter = self.binding()?;
        self.tokens.expect("in")?;
        let start = self.operand(counter.ty.map_or(Dtype::U64, |ty| ty.dtype))?;
        self.tokens.expect("..")?;
        let end = self.operand(self.builder.kernel().dtype(start))?;
        self.carry()?;
        self.controlled(OpKind::For, vec![start, end], vec![counter])
    }

    fn carry(&mut self) -> Parsed<()> {
        if self.tokens.peek() == "{" { Ok(()) } else { self.tokens.expect("carry") }
    }

    /// `AXIS reversed (%first, %next) = %tile from IDENTITY, .. { .. }`
    fn scan(&mut self, name: &str) -> Parsed<Unchecked> {
        let axis = self.tokens.number()?;
        let kind = match name {
            "fold" => OpKind::Fold(axis),
            _ => OpKind::Scan(axis, self.tokens.eat("reversed")),
        };
        let slots = self.separated(|parser| {
            parser.tokens.expect("(")?;
            let first = parser.binding()?;
            parser.tokens.expect(",")?;
            let next = parser.binding()?;
            [")", "="].iter().try_for_each(|token| parser.tokens.expect(token))?;
            let tile = parser.operand(Dtype::U64)?;
            parser.tokens.expect("from")?;
            let identity = parser.operand(parser.builder.kernel().dtype(tile))?;
            Ok([(first, tile), (next, identity)])
        })?;
        let halves = (0..2).flat_map(|half| slots.iter().map(move |slot| slot[half]));
        let (params, operands): (Vec<_>, Vec<_>) = halves.unzip();
        let kernel = self.builder.kernel();
        let types: Vec<_> = operands.iter().map(|&x| Type::scalar(kernel.dtype(x))).collect();
        Ok((kind, operands, vec![self.region(&params, &types)?]))
    }

    /// Reads `%param = operand, .. { .. }`, after the operands and parameters already given.
    fn controlled(
        &mut self,
        kind: OpKind,
        mut operands: Vec<Value>,
        mut params: Vec<Binding<'t>>,
    ) -> Parsed<Unchecked> {
        if self.tokens.peek() != "{" {
            self.separated(|parser| {
                let param = parser.binding()?;
                parser.tokens.expect("=")?;
                operands.push(parser.operand(param.ty.map_or(Dtype::U64, |ty| ty.dtype))?);
                params.push(param);
                Ok(())
            })?;
        }
        let kernel = self.builder.kernel();
        let types: Vec<_> = match kind {
            OpKind::For => operands[1..].iter().map(|&x| kernel.type_of(x)).collect(),
            OpKind::Loop => operands.iter().map(|&x| kernel.type_of(x)).collect(),
            _ => operands.iter().map(|&x| Type::scalar(kernel.dtype(x))).collect(),
        };
        Ok((kind, operands, vec![self.region(&params, &types)?]))
    }

    fn region(&mut self, params: &[Binding<'t>], types: &[Type]) -> Parsed<RegionId> {
        if self.scopes.len() > MAX_NESTING {
            return Err(self.tokens.expected(&format!("at most {MAX_NESTING} nested regions")));
        }
        self.tokens.expect("{")?;
        self.scopes.push(FxHashMap::default());
        let values = self.builder.open_region(types);
        self.bind(params, &values)?;
        while !["}", "yield"].contains(&self.tokens.peek()) {
            self.statement()?;
        }
        let yields = if self.tokens.eat("yield") {
            self.separated(|parser| parser.operand(Dtype::U64))?
        } else {
            Vec::new()
        };
        self.tokens.expect("}")?;
        self.scopes.pop();
        Ok(self.builder.close_region(&yields))
    }

    /// `@ source:line:column..line:column`, then the same for each helper call, innermost first.
    fn span(&mut self) -> Parsed<Span> {
        let position = |tokens: &mut Tokens<'_>| {
            let line = tokens.number()?;
            tokens.expect(":")?;
            Ok(Position { line, column: tokens.number()? })
        };
        let (mut chain, sources) = (Vec::new(), self.builder.kernel().sources().sources().len());
        while self.tokens.eat("@") {
            let source = self.tokens.take("the number of a source", |token| {
                token.parse().ok().filter(|&index| (index as usize) < sources).map(SourceId)
            })?;
            self.tokens.expect(":")?;
            let start = position(&mut self.tokens)?;
            self.tokens.expect("..")?;
            chain.push((source, start, position(&mut self.tokens)?));
        }
        Ok(chain.into_iter().rfold(Span::UNKNOWN, |caller, (source, start, end)| {
            self.builder.sources_mut().span(Location { source, start, end, caller })
        }))
    }

    fn param(&mut self) -> Parsed<ParamId> {
        self.tokens.param(self.builder.kernel())
    }

    fn binding(&mut self) -> Parsed<Binding<'t>> {
        let at = self.tokens.offset();
        let name = self.tokens.take("a `%name`", |token| token.strip_prefix('%'))?;
        let ty = if self.tokens.eat(":") { Some(self.tokens.value_type()?) } else { None };
        Ok(Binding { at, name, ty })
    }

    fn bind(&mut self, bindings: &[Binding<'t>], values: &[Value]) -> Parsed<()> {
        for (&Binding { at, name, ty }, &value) in bindings.iter().zip(values) {
            let actual = self.builder.kernel().type_of(value);
            if let Some(claimed) = ty.filter(|&claimed| claimed != actual) {
                let message = format!("`%{name}` is {actual}, not {claimed}");
                return Err(self.tokens.error_at(at, message));
            }
            self.scopes.last_mut().expect("the body has a scope").insert(name, value);
        }
        Ok(())
    }

    fn scalar(&mut self, dtype: Dtype) -> Parsed<Scalar> {
        self.tokens.take(&format!("a value of type {dtype}"), |token| literal(token, dtype))
    }

    /// A named value, or a literal that is of type `dtype` unless it says otherwise.
    fn operand(&mut self, dtype: Dtype) -> Parsed<Value> {
        let Some(name) = self.tokens.peek().strip_prefix('%') else {
            return self.scalar(dtype).map(|scalar| self.builder.constant(scalar));
        };
        let value = self.scopes.iter().rev().find_map(|scope| scope.get(name).copied());
        self.tokens.take("a value that is in scope", |_| value)
    }

    /// Operands, of which a literal has the element type of the one before it, or else of `result`.
    fn operands(&mut self, result: Option<Type>) -> Parsed<Vec<Value>> {
        let mut dtype = result.map_or(Dtype::U64, |ty| ty.dtype);
        self.separated(|parser| {
            let value = parser.operand(dtype)?;
            let own = parser.builder.kernel().dtype(value);
            dtype = if own == Dtype::Bool { dtype } else { own };
            Ok(value)
        })
    }

    fn operand_list(&mut self, dtype: Dtype) -> Parsed<Vec<Value>> {
        self.tokens.expect("[")?;
        if self.tokens.eat("]") {
            return Ok(Vec::new());
        }
        let values = self.separated(|parser| parser.operand(dtype))?;
        self.tokens.expect("]").map(|()| values)
    }

    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.tokens.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }
}
