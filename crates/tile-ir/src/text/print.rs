//! Writes a kernel as text: one op a line, with values numbered in the order they appear.

use std::fmt::{self, Display, Formatter};

use super::tokens::is_identifier;
use crate::facts::{IntFacts, LaunchFacts, TensorAxis, TensorFacts};
use crate::{
    Carried, Kernel, Lanes, Location, Lowered, Op, OpKind, ParamId, ParamKind, RegionId, Scalar,
    Table, Value, ValueMap, Window,
};

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        header(self, f)?;
        let mut printer = Printer { kernel: self, f, numbers: self.value_map(None), defined: 0 };
        printer.region(Kernel::BODY, 0)?;
        writeln!(f)
    }
}

impl Display for Lowered {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(&**self, f)
    }
}

fn name(text: &str) -> String {
    if is_identifier(text) { text.to_string() } else { format!("{text:?}") }
}

/// Its name, or its number if an earlier parameter has that name.
fn param_name(kernel: &Kernel, id: ParamId) -> String {
    let own = &kernel[id].name;
    let hidden = kernel.params().take(id.index()).any(|(_, param)| param.name == *own);
    if hidden { id.index().to_string() } else { name(own) }
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// Its value, or its bits if that would not be read back as it is.
fn literal(scalar: Scalar) -> String {
    let value = scalar.to_f64();
    if value.is_nan() || value.is_infinite() && scalar.dtype().size() == 1 {
        format!("{:#x}", scalar.bits())
    } else {
        scalar.to_string()
    }
}

fn int_facts(facts: IntFacts, unknown: IntFacts) -> String {
    let bounds = match facts.value() {
        Some(value) => return value.to_string(),
        None if (facts.min(), facts.max()) == (unknown.min(), unknown.max()) => "_".to_string(),
        None => format!("{}..={}", facts.min(), facts.max()),
    };
    if facts.divisor() == 1 { bounds } else { format!("{bounds} by {}", facts.divisor()) }
}

/// `label [..]` between `before` and `after`, or nothing if nothing is known.
fn axis_facts(before: &str, facts: &[IntFacts], unknown: &[IntFacts], after: &str) -> String {
    if facts == unknown {
        return String::new();
    }
    let entries = facts.iter().zip(unknown).map(|(&facts, &unknown)| int_facts(facts, unknown));
    format!("{before} [{}]{after}", joined(entries))
}

fn header(kernel: &Kernel, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "kernel {}", name(&kernel.name))?;
    for ((_, param), facts) in kernel.params().zip(&kernel.facts.tensors) {
        write!(f, "param {}: ", name(&param.name))?;
        match param.kind {
            ParamKind::Scalar => write!(f, "{}", param.dtype)?,
            ParamKind::Tensor { rank, writable } => {
                write!(f, "{}tensor<{}, {rank}>", if writable { "mut " } else { "" }, param.dtype)?;
            }
        }
        let unknown = TensorFacts::unknown(param.dtype, param.rank());
        if facts.alignment != unknown.alignment {
            write!(f, " align {}", facts.alignment)?;
        }
        f.write_str(&axis_facts(" extents", &facts.extents, &unknown.extents, ""))?;
        f.write_str(&axis_facts(" strides", &facts.strides, &unknown.strides, ""))?;
        if facts.equal_extents != unknown.equal_extents {
            let entry = |equal: &Option<TensorAxis>| match equal {
                Some((tensor, axis)) => format!("{} {axis}", param_name(kernel, *tensor)),
                None => "_".to_string(),
            };
            write!(f, " like [{}]", joined(facts.equal_extents.iter().map(entry)))?;
        }
        writeln!(f, "{}", if facts.is_next_field { " next" } else { "" })?;
    }
    let unknown = LaunchFacts::default();
    f.write_str(&axis_facts("grid", &kernel.facts.grid, &unknown.grid, "\n"))?;
    if kernel.facts.blocks != unknown.blocks {
        writeln!(f, "blocks {}", int_facts(kernel.facts.blocks, unknown.blocks))?;
    }
    if f.alternate() {
        for source in kernel.sources().sources() {
            writeln!(f, "source {:?} {} {:?}", source.file, source.first_line, source.text)?;
        }
    }
    Ok(())
}

struct Printer<'a, 'f> {
    kernel: &'a Kernel,
    f: &'a mut Formatter<'f>,
    numbers: ValueMap<Option<usize>>,
    defined: usize,
}

impl Printer<'_, '_> {
    fn region(&mut self, region: RegionId, indent: usize) -> fmt::Result {
        let (kernel, inner) = (self.kernel, indent + 2);
        writeln!(self.f, "{{")?;
        for op in kernel.ops(region) {
            write!(self.f, "{:inner$}", "")?;
            self.op(op, inner)?;
        }
        if !kernel[region].yields.is_empty() {
            writeln!(self.f, "{:inner$}yield {}", "", self.uses(&kernel[region].yields))?;
        }
        write!(self.f, "{:indent$}}}", "")
    }

    fn op(&mut self, op: &Op, indent: usize) -> fmt::Result {
        if !op.results.is_empty() {
            let results = joined(op.results.iter().map(|&result| self.define(result)));
            write!(self.f, "{results} = ")?;
        }
        let arguments = self.arguments(op);
        write!(self.f, "{}", format!("{} {arguments}", op.kind.name()).trim_end())?;
        for (index, &region) in op.regions.iter().enumerate() {
            let Some(prefix) = self.region_prefix(index, region) else { continue };
            self.f.write_str(prefix)?;
            self.region(region, indent)?;
        }
        if self.f.alternate() {
            for &Location { source, start, end, .. } in self.kernel.sources().call_chain(op.span) {
                write!(self.f, " @ {}:{}:{}", source.index(), start.line, start.column)?;
                write!(self.f, "..{}:{}", end.line, end.column)?;
            }
        }
        writeln!(self.f)
    }

    /// What goes before an op's region, unless that is an `else` with nothing in it.
    fn region_prefix(&self, index: usize, region: RegionId) -> Option<&'static str> {
        let empty = self.kernel[region].ops.is_empty() && self.kernel[region].yields.is_empty();
        if index == 0 { Some(" ") } else { (!empty).then_some(" else ") }
    }

    fn arguments(&mut self, op: &Op) -> String {
        let (kernel, operands) = (self.kernel, &op.operands[..]);
        match op.kind {
            OpKind::Constant(scalar) => literal(scalar),
            OpKind::Argument(param) => self.param(param),
            OpKind::Extent(tensor, axis) | OpKind::Stride(tensor, axis) => {
                format!("{}, {axis}", self.param(tensor))
            }
            OpKind::BlockId(axis) | OpKind::NumBlocks(axis) => axis.to_string(),
            OpKind::Permute(order) => {
                format!("{}, {:?}", self.uses(operands), order.iter().collect::<Vec<_>>())
            }
            OpKind::Reduce(_, axis) => format!("{}, {axis}", self.uses(operands)),
            OpKind::Load(tensor, _) => self.window(tensor, operands),
            OpKind::Store(tensor) => {
                let (window, value) = operands.split_at(operands.len() - 1);
                format!("{}, {}", self.window(tensor, window), self.uses(value))
            }
            OpKind::For => {
                let params = &kernel[op.regions[0]].params;
                let (start, end) = (self.uses(&operands[..1]), self.uses(&operands[1..2]));
                let range = format!("{} in {start}..{end}", self.define(params[0]));
                format!("{range} {}", self.carry(op))
            }
            OpKind::Loop => self.carry(op),
            OpKind::Scan(axis, true) => format!("{axis} reversed {}", self.scanned(op)),
            OpKind::Scan(axis, _) | OpKind::Fold(axis) => format!("{axis} {}", self.scanned(op)),
            OpKind::Step(at) => format!("{}, {}, {}", at.series, at.index, self.uses(operands)),
            OpKind::Sort(axis) => format!("{axis}, {}", self.uses(operands)),
            OpKind::Slice(Lanes { axis, start, len, reversed }) => {
                let order = if reversed { "reversed" } else { "" };
                format!("{}, {axis}, {start}, {len} {order}", self.uses(operands))
            }
            OpKind::Table(id) => {
                let Table { dtype, bits } = &kernel[id];
                let elements = bits.iter().map(|&bits| literal(Scalar::from_bits(*dtype, bits)));
                format!("[{}]", joined(elements))
            }
            OpKind::Gather(tensor) | OpKind::Scatter(tensor) => {
                format!("{}, {}", self.param(tensor), self.uses(operands))
            }
            OpKind::Atomic(tensor, _, ordering) => {
                format!("{} {}, {}", ordering.name(), self.param(tensor), self.uses(operands))
            }
            OpKind::Map => self.assignments(&kernel[op.regions[0]].params, operands),
            _ => self.uses(operands),
        }
    }

    fn carry(&mut self, op: &Op) -> String {
        match self.kernel.carried(op) {
            Carried { initial: [], .. } => String::new(),
            Carried { initial, variables, .. } => {
                format!("carry {}", self.assignments(variables, initial))
            }
        }
    }

    fn scanned(&mut self, op: &Op) -> String {
        let (params, count) = (&self.kernel[op.regions[0]].params, op.results.len());
        joined((0..count).map(|slot| {
            let pair = [slot, count + slot];
            let [first, next] = pair.map(|index| self.define(params[index]));
            let [tile, identity] = pair.map(|index| self.uses(&[op.operands[index]]));
            format!("({first}, {next}) = {tile} from {identity}")
        }))
    }

    fn assignments(&mut self, params: &[Value], values: &[Value]) -> String {
        let pairs = params.iter().zip(values);
        joined(pairs.map(|(&param, &x)| format!("{} = {}", self.define(param), self.uses(&[x]))))
    }

    fn window(&self, tensor: ParamId, operands: &[Value]) -> String {
        let Window { offset, origins, extents, strides } = Window::of(operands);
        let [offset, origins, extents, strides] =
            [&[offset], origins, extents, strides].map(|values| self.uses(values));
        format!("{}[{origins}] within [{extents}] by [{strides}] from {offset}", self.param(tensor))
    }

    fn param(&self, id: ParamId) -> String {
        param_name(self.kernel, id)
    }

    fn define(&mut self, value: Value) -> String {
        self.numbers[value] = Some(self.defined);
        self.defined += 1;
        format!("{}: {}", self.uses(&[value]), self.kernel.type_of(value))
    }

    fn uses(&self, values: &[Value]) -> String {
        joined(values.iter().map(|&value| match self.numbers[value] {
            Some(number) => format!("%{number}"),
            None => "%undefined".to_string(),
        }))
    }
}
