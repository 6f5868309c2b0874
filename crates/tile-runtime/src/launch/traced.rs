//! One instantiation of a kernel: its IR, how its parameters come from arguments, and its variants.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHasher;
use tile_cpu::Program;
use tile_ir::check::{has_reshapes, impossible_reshape};
use tile_ir::races::Suspects;
use tile_ir::{
    Diagnostic, Diagnostics, Dtype, Kernel, MAX_RANK, Mistake, OpKind, ParamId, ParamKind, Scalar,
    Span, Value, Window,
};

use super::check::Rehearsals;
use super::logs::logs_of;
use super::order::Order;
use super::signature::{GridClass, Pairs, Signature};
use super::variants::{Cause, MAX_VARIANTS, Variants};
use super::{Argument, Compiled};
use crate::trie::Trie;
use crate::{Device, DiskCache, Error, Feature, Field, Schedule, Target, VulkanProfile};

/// For each axis of a tensor, the least common multiple of the extents of the tiles that are
/// loaded or stored along it.
pub(super) type TileMultiples = [u32; MAX_RANK];

/// Where a parameter of the kernel comes from: one field of one argument's elements.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub argument: usize,
    pub field: Field,
    /// The size of an element, in fields of this type.
    pub spacing: u32,
}

impl Binding {
    /// To a `u64`, or a tensor of them, that follows the user's arguments.
    pub fn of_words(argument: usize) -> Binding {
        Binding { argument, field: Field { dtype: Dtype::U64, offset: 0 }, spacing: 1 }
    }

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
    /// One for each of the user's arguments.
    pub tiles: Vec<TileMultiples>,
    /// Whether logs follow those arguments.
    pub has_logs: bool,
    pub suspects: Suspects,
    pub rehearsals: Rehearsals,
    /// If it reshapes a tensor, a hash of the last sizes and scalars with which it could.
    reshapes_passed: Option<AtomicU64>,
    /// Whether it has a product, whose operands a pair of blocks might share.
    multiplies: bool,
    pairs: Pairs,
    cpu: Variants<Arc<Program>>,
    /// By target, schedule and the address of the profile.
    gpu: Trie<((Target, Schedule, usize), Variants<Compiled>)>,
}

impl Traced {
    pub fn new(kernel: Kernel, arguments: &[Argument<'_>]) -> Result<Traced, Diagnostics> {
        let bindings = bind(&kernel, arguments)?;
        let tiles = tile_multiples(&kernel, &bindings, arguments.len());
        let mut multiplies = false;
        kernel.walk(Kernel::BODY, &mut |op| multiplies |= matches!(op.kind, OpKind::Mma(_)));
        let (pairs, has_logs) = (Pairs::of(&kernel), logs_of(&kernel).next().is_some());
        let (cpu, gpu) = (Variants::new(), Trie::new());
        let (suspects, rehearsals) = (Suspects::of(&kernel), Rehearsals::default());
        let reshapes_passed = has_reshapes(&kernel).then(AtomicU64::default);
        Ok(Traced {
            kernel,
            bindings,
            tiles,
            has_logs,
            suspects,
            rehearsals,
            reshapes_passed,
            pairs,
            multiplies,
            cpu,
            gpu,
        })
    }

    /// It is an error if a launch over `grid`, which is not empty, is sure to race.
    #[cold]
    pub fn refuse_collisions(
        &self,
        arguments: &[Argument<'_>],
        grid: [u64; 3],
    ) -> Result<(), Error> {
        let given = |kind| self.given(arguments, kind);
        let collisions = self.suspects.collisions(&self.kernel, grid, &given);
        if collisions.is_empty() {
            Ok(())
        } else {
            Err(Error::Race(self.kernel.report(collisions)))
        }
    }

    /// It is an error if a launch over `grid`, which is not empty, is sure to ask for an impossible
    /// reshape. One like the last that passed is not followed again.
    #[inline]
    pub fn refuse_reshapes(&self, arguments: &[Argument<'_>], grid: [u64; 3]) -> Result<(), Error> {
        let Some(passed) = &self.reshapes_passed else { return Ok(()) };
        let mut hasher = FxHasher::default();
        grid.hash(&mut hasher);
        for Binding { argument, field, .. } in &self.bindings {
            match arguments.get(*argument) {
                // SAFETY: it is a scalar, and the binding is to one of its fields.
                Some(it) if it.buffer.is_none() => unsafe { it.bits(*field) }.hash(&mut hasher),
                tensor => tensor.map(Argument::axes).hash(&mut hasher),
            }
        }
        if passed.load(Ordering::Relaxed) != hasher.finish() {
            let given = |kind| self.given(arguments, kind);
            if let Some(mistake) = impossible_reshape(&self.kernel, grid, &given) {
                return Err(Error::View(self.kernel.report([mistake])));
            }
            passed.store(hasher.finish(), Ordering::Relaxed);
        }
        Ok(())
    }

    /// The value of an `argument`, an `extent` or a `stride`.
    fn given(&self, arguments: &[Argument<'_>], kind: OpKind) -> Option<Scalar> {
        let (OpKind::Argument(param) | OpKind::Extent(param, _) | OpKind::Stride(param, _)) = kind
        else {
            return None;
        };
        let binding = &self.bindings[param.index()];
        // A log is not among the arguments yet.
        let argument = arguments.get(binding.argument)?;
        Some(match kind {
            OpKind::Extent(_, axis) => Scalar::from_bits(Dtype::U64, argument.extents[axis] as u64),
            OpKind::Stride(_, axis) => {
                Scalar::from_int(Dtype::I64, binding.stride(arguments, axis).into())
            }
            _ => {
                // SAFETY: only a scalar parameter is an `argument`, and the binding is to one of its fields.
                Scalar::from_bits(binding.field.dtype, unsafe { argument.bits(binding.field) })
            }
        })
    }

    /// The one device that holds every tensor, and is the `chosen` one if there is such. It is an
    /// error if imported memory makes an output overlap another argument.
    #[inline]
    pub fn device_of<'a>(
        &self,
        arguments: &[Argument<'a>],
        mut chosen: Option<&'a Device>,
    ) -> Result<&'a Device, Error> {
        let mut imported = false;
        for (index, argument) in arguments.iter().enumerate() {
            let Some(buffer) = argument.buffer else { continue };
            let expected = *chosen.get_or_insert(buffer.device());
            if buffer.device() != expected {
                return Err(self.wrong_device(self.name_of(index), buffer.device(), expected));
            }
            imported |= buffer.is_foreign();
        }
        if imported {
            self.check_apart(arguments)?;
        }
        chosen.ok_or_else(|| Error::NoDevice { kernel: self.kernel.name.clone() })
    }

    fn check_apart(&self, arguments: &[Argument<'_>]) -> Result<(), Error> {
        let spans = || arguments.iter().enumerate().filter_map(|(at, own)| Some((at, own.span()?)));
        for (output, own) in spans().filter(|&(at, _)| arguments[at].is_output()) {
            let mut others = spans().filter(|&(other, _)| other != output);
            if let Some((other, _)) =
                others.find(|(_, it)| it.start < own.end && own.start < it.end)
            {
                let [output, other] = [output, other].map(|at| self.name_of(at).into());
                return Err(Error::Overlap { kernel: self.kernel.name.clone(), output, other });
            }
        }
        Ok(())
    }

    fn name_of(&self, argument: usize) -> &str {
        let mut params = self.kernel.params().zip(&self.bindings);
        let param = params.find(|(_, binding)| binding.argument == argument);
        param.map_or("", |((_, param), _)| &param.name)
    }

    #[cold]
    pub fn wrong_device(&self, argument: &str, found: &Device, expected: &Device) -> Error {
        Error::WrongDevice {
            kernel: self.kernel.name.clone(),
            argument: argument.into(),
            found: found.to_string(),
            expected: expected.to_string(),
        }
    }

    pub fn for_cpu(&self, arguments: &[Argument<'_>]) -> Result<&Arc<Program>, Error> {
        let mut signature = Signature::new(GridClass::ANY);
        signature.describe_for_cpu(arguments, &self.tiles);
        signature.compare_extents(arguments, &self.bindings, &self.pairs);
        self.cpu.get(&signature, |new, cause| self.order(new, cause).for_cpu().map(Arc::new))
    }

    /// `disk` is asked for a cache only if the variant is new to this process.
    #[inline]
    pub fn for_gpu(
        &self,
        (target, schedule): (Target, Schedule),
        profile: Option<&'static VulkanProfile>,
        arguments: &[Argument<'_>],
        grid: GridClass,
        disk: impl FnOnce() -> Option<DiskCache>,
    ) -> Result<&Compiled, Error> {
        let key = (target, schedule, profile.map_or(0, |it| std::ptr::from_ref(it).addr()));
        let (_, variants) = self.gpu.entry(key, |known| known.0 == key, || (key, Variants::new()));
        let mut signature =
            Signature::new(grid.paired_if(self.multiplies && Feature::Multicast.is_on(target)));
        signature.describe_for_gpu(arguments, &self.tiles);
        signature.compare_extents(arguments, &self.bindings, &self.pairs);
        let make = |new: &_, cause: Cause<'_>| {
            self.order(new, cause).for_gpu(target, profile, schedule, disk())
        };
        variants.get(&signature, make)
    }

    #[cold]
    fn order(&self, signature: &Signature, cause: Cause<'_>) -> Order {
        let mut kernel = self.kernel.clone();
        kernel.facts = signature.facts(&kernel, &self.bindings);
        signature.note_equal_extents(&self.pairs, &mut kernel.facts);
        let reason = match cause {
            Cause::First => "first use of these generics, constants, target and schedule".into(),
            Cause::Full => format!("there are {MAX_VARIANTS} variants, so this is the general one"),
            Cause::After(latest) => {
                format!("changed: {}", signature.differences(latest, |at| self.name_of(at)))
            }
        };
        Order { kernel, reason }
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
    let logs = logs_of(kernel).count();
    let taken = kernel.params().take(kernel.params().len() - logs);
    let taken: Vec<_> = taken.map(|(_, param)| spell(param.dtype, param.kind)).collect();
    let given = |binding: &Binding| spell(binding.field.dtype, arguments[binding.argument].kind);
    let given: Vec<_> = bindings.iter().map(given).collect();
    if taken == given {
        bindings.extend((arguments.len()..).take(logs).map(Binding::of_words));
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
            if let Some((tensor, axis)) = whole_axis(kernel, extent) {
                let multiple = &mut multiples[bindings[tensor.index()].argument][axis];
                *multiple = least_common_multiple(*multiple, tile as u32).unwrap_or(*multiple);
            }
        }
    });
    multiples
}

/// The parameter's axis whose extent this is, unless a view has made it 0 instead.
fn whole_axis(kernel: &Kernel, extent: Value) -> Option<(ParamId, usize)> {
    let op = kernel.producer(extent)?;
    match op.kind {
        OpKind::Extent(tensor, axis) => Some((tensor, axis)),
        OpKind::Select => whole_axis(kernel, op.operands[1]),
        _ => None,
    }
}

fn least_common_multiple(a: u32, b: u32) -> Option<u32> {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).checked_mul(b)
}
