//! One instantiation of a kernel: its IR, how its parameters come from arguments, and its variants.

use tile_cpu::Program;
use tile_ir::{
    Diagnostic, Diagnostics, Dtype, Kernel, Lowered, MAX_RANK, Mistake, OpKind, ParamKind, Span,
    Window, passes,
};

use super::dump::Dump;
use super::signature::{GridClass, Signature};
use super::variants::Variants;
use super::{Argument, Compiled};
use crate::trie::Trie;
use crate::{Device, Error, Field, Schedule, Target};

/// For each axis of a tensor, the least common multiple of the extents of the tiles that are
/// loaded or stored along it.
pub(super) type TileMultiples = [u32; MAX_RANK];

/// Where a parameter of the kernel comes from: one field of one argument's elements.
pub(super) struct Binding {
    pub argument: usize,
    pub field: Field,
    /// The size of an element, in fields of this type.
    pub spacing: u32,
}

impl Binding {
    pub fn address(&self, arguments: &[Argument<'_>]) -> u64 {
        arguments[self.argument].address + self.field.offset as u64
    }

    pub fn stride(&self, arguments: &[Argument<'_>], axis: usize) -> i64 {
        arguments[self.argument].stride(axis) * i64::from(self.spacing)
    }
}

pub(super) struct Traced {
    pub kernel: Kernel,
    /// One for each parameter.
    pub bindings: Vec<Binding>,
    /// One for each argument.
    pub tiles: Vec<TileMultiples>,
    cpu: Variants<Program>,
    gpu: Trie<((Target, Schedule), Variants<Compiled>)>,
}

impl Traced {
    pub fn new(kernel: Kernel, arguments: &[Argument<'_>]) -> Result<Traced, Diagnostics> {
        let bindings = bind(&kernel, arguments)?;
        let tiles = tile_multiples(&kernel, &bindings, arguments.len());
        Ok(Traced { kernel, bindings, tiles, cpu: Variants::new(), gpu: Trie::new() })
    }

    /// The one device that holds every tensor, and is the `chosen` one if there is such.
    pub fn device_of<'a>(
        &self,
        arguments: &[Argument<'a>],
        mut chosen: Option<&'a Device>,
    ) -> Result<&'a Device, Error> {
        for (index, argument) in arguments.iter().enumerate() {
            let Some(found) = argument.device else { continue };
            let expected = *chosen.get_or_insert(found);
            if found != expected {
                return Err(self.wrong_device(index, found, expected));
            }
        }
        chosen.ok_or_else(|| Error::NoDevice { kernel: self.kernel.name.clone() })
    }

    #[cold]
    fn wrong_device(&self, argument: usize, found: &Device, expected: &Device) -> Error {
        let mut params = self.kernel.params().zip(&self.bindings);
        let param = params.find(|(_, binding)| binding.argument == argument);
        Error::WrongDevice {
            kernel: self.kernel.name.clone(),
            argument: param.map(|((_, param), _)| param.name.clone()).unwrap_or_default(),
            found: found.to_string(),
            expected: expected.to_string(),
        }
    }

    pub fn for_cpu(&self, arguments: &[Argument<'_>]) -> Result<&Program, Error> {
        let mut signature = Signature::new(GridClass::ANY);
        signature.describe_for_cpu(arguments, &self.tiles);
        self.cpu.get(&signature, |signature| {
            let ir = self.lower(signature)?;
            Dump::start(&ir, "cpu", Schedule::default())?;
            Ok(Program::new(&ir)?)
        })
    }

    pub fn for_gpu(
        &self,
        target: Target,
        schedule: Schedule,
        arguments: &[Argument<'_>],
        grid: GridClass,
    ) -> Result<&Compiled, Error> {
        let key = (target, schedule);
        let (_, variants) = self.gpu.entry(key, |known| known.0 == key, || (key, Variants::new()));
        let mut signature = Signature::new(grid);
        signature.describe_for_gpu(arguments, &self.tiles);
        variants.get(&signature, |signature| {
            let ir = self.lower(signature)?;
            let dump = Dump::start(&ir, target.name(), schedule)?;
            let code = tile_codegen::compile(&ir, target, &schedule)?;
            dump.map_or(Ok(()), |dump| dump.write("ptx", &code.text))?;
            Ok(Compiled::new(ir, code))
        })
    }

    #[cold]
    fn lower(&self, signature: &Signature) -> Result<Lowered, Diagnostics> {
        let mut kernel = self.kernel.clone();
        kernel.facts = signature.facts(&kernel, &self.bindings);
        passes::lower(&kernel)
    }
}

fn bind(kernel: &Kernel, arguments: &[Argument<'_>]) -> Result<Vec<Binding>, Diagnostics> {
    let mut bindings = Vec::new();
    for (index, Argument { element, .. }) in arguments.iter().enumerate() {
        bindings.extend(element.fields().into_iter().map(|field| {
            let spacing = (element.size() / field.dtype.size()) as u32;
            Binding { argument: index, field, spacing }
        }));
    }
    let taken: Vec<_> = kernel.params().map(|(_, param)| spell(param.dtype, param.kind)).collect();
    let given = |binding: &Binding| spell(binding.field.dtype, arguments[binding.argument].kind);
    let given: Vec<_> = bindings.iter().map(given).collect();
    if taken == given {
        return Ok(bindings);
    }
    let (name, taken, given) = (&kernel.name, taken.join(", "), given.join(", "));
    let message = format!("`{name}` takes ({taken}), but was given ({given})");
    Err(kernel.report([Diagnostic::new(Mistake::Malformed, Span::UNKNOWN, message)]))
}

/// A parameter's type as Rust would have it.
fn spell(dtype: Dtype, kind: ParamKind) -> String {
    match kind {
        ParamKind::Scalar => dtype.to_string(),
        ParamKind::Tensor { rank, writable: false } => format!("&Tensor<{dtype}, {rank}>"),
        ParamKind::Tensor { rank, writable: true } => format!("&mut Tensor<{dtype}, {rank}>"),
    }
}

fn tile_multiples(kernel: &Kernel, bindings: &[Binding], arguments: usize) -> Vec<TileMultiples> {
    let mut multiples = vec![[1; MAX_RANK]; arguments];
    kernel.walk(Kernel::BODY, &mut |op| {
        let shape = match (op.kind, op.operands.last()) {
            (OpKind::Load(_, shape), _) => shape,
            (OpKind::Store(_), Some(&tile)) => kernel.shape(tile),
            _ => return,
        };
        let extents = Window::of(&op.operands).extents;
        for (&extent, &tile) in extents.iter().rev().zip(shape.iter().rev()) {
            if let Some(OpKind::Extent(tensor, axis)) = kernel.producer(extent).map(|op| op.kind) {
                let multiple = &mut multiples[bindings[tensor.index()].argument][axis];
                *multiple = least_common_multiple(*multiple, tile as u32).unwrap_or(*multiple);
            }
        }
    });
    multiples
}

fn least_common_multiple(a: u32, b: u32) -> Option<u32> {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).checked_mul(b)
}
