//! What a variant of a kernel assumes of its launches: the few properties of the arguments that
//! change the code, and that most programs keep from one launch to the next.
//!
//! A `[300, 256]` tensor of `f16` that is loaded in tiles of `[128, 64]` is "aligned to 16 bytes,
//! adjacent along axis 1, other strides multiples of 8, all small, extents multiples of 1 and 64".

use smallvec::SmallVec;
use tile_codegen::GpuCode;
use tile_ir::facts::{IntFacts, LaunchFacts, TensorAxis, TensorFacts, paired_axes};
use tile_ir::{Kernel, MAX_RANK};

use super::Argument;
use super::traced::{Binding, TileMultiples};

/// The widest access is `1 << 4` bytes.
const VECTOR_LOG2: u32 = 4;

/// The greatest small extent or stride.
const SMALL: u64 = i32::MAX as u64;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Signature {
    grid: GridClass,
    /// One for each argument.
    arguments: SmallVec<[TensorClass; 24]>,
    /// A bit for each of the kernel's [`Pairs`] whose extents are equal.
    equal_pairs: u64,
}

/// The first axes that a kernel walks in step, as many as a signature has bits for.
pub(super) struct Pairs(Vec<[TensorAxis; 2]>);

impl Pairs {
    pub fn of(kernel: &Kernel) -> Pairs {
        Pairs(paired_axes(kernel).into_iter().take(u64::BITS as usize).collect())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct GridClass {
    /// The axes after this many have extent 1.
    axes: u8,
    /// Whether one hardware launch holds it.
    small: bool,
    /// Whether axis 0 is even, so that its blocks can pair up.
    paired: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct TensorClass {
    /// A power of two that divides the address.
    alignment: u8,
    unit_axis: Option<u8>,
    /// A power of two that divides every other stride.
    stride_multiple: u8,
    /// Whether they are in `0..=SMALL`.
    small_strides: bool,
    small_extents: bool,
    extent_multiples: [u32; MAX_RANK],
}

impl Signature {
    pub fn new(grid: GridClass) -> Signature {
        Signature { grid, arguments: SmallVec::new(), equal_pairs: 0 }
    }

    /// Adds all that a GPU's code can use.
    pub fn describe_for_gpu(&mut self, arguments: &[Argument<'_>], tiles: &[TileMultiples]) {
        for (argument, tiles) in arguments.iter().zip(tiles) {
            self.arguments.push(TensorClass::of(argument, tiles));
        }
    }

    /// Adds what makes masks fold, and which way to run. The CPU finds out the rest for itself.
    pub fn describe_for_cpu(&mut self, arguments: &[Argument<'_>], tiles: &[TileMultiples]) {
        for (argument, tiles) in arguments.iter().zip(tiles) {
            let extent_multiples = whole_tiles(argument.extents, tiles);
            let unit_axis = argument.unit_axis().map(|axis| axis as u8);
            self.arguments.push(TensorClass { extent_multiples, unit_axis, ..TensorClass::ANY });
        }
    }

    /// Adds which of `pairs` have equal extents.
    pub fn compare_extents(
        &mut self,
        arguments: &[Argument<'_>],
        bindings: &[Binding],
        pairs: &Pairs,
    ) {
        let extent =
            |(tensor, axis): TensorAxis| arguments[bindings[tensor.index()].argument].extents[axis];
        for (bit, &[first, second]) in pairs.0.iter().enumerate() {
            self.equal_pairs |= u64::from(extent(first) == extent(second)) << bit;
        }
    }

    /// Adds to `facts` what was found of `pairs`.
    pub fn note_equal_extents(&self, pairs: &Pairs, facts: &mut LaunchFacts) {
        let equal = pairs.0.iter().enumerate().filter(|(bit, _)| self.equal_pairs >> bit & 1 == 1);
        for (_, &[first, second]) in equal {
            let [first, second] = [first, second].map(|axis| facts.first_equal(axis));
            let (tensor, axis) = first.max(second);
            facts.tensors[tensor.index()].equal_extents[axis] =
                (first != second).then_some(first.min(second));
        }
    }

    /// The signature that covers every launch of the same kernel.
    pub fn general(&self) -> Signature {
        let arguments = SmallVec::from_elem(TensorClass::ANY, self.arguments.len());
        Signature { grid: GridClass::ANY, arguments, equal_pairs: 0 }
    }

    /// Whether all that this one assumes follows from `launch`.
    pub fn covers(&self, launch: &Signature) -> bool {
        self.grid.covers(launch.grid)
            && self.equal_pairs & !launch.equal_pairs == 0
            && self.arguments.iter().zip(&launch.arguments).all(|(own, other)| own.covers(other))
    }

    /// How this differs from `earlier`, for people. `name` gives an argument's name.
    pub fn differences<'a>(&self, earlier: &Signature, name: impl Fn(usize) -> &'a str) -> String {
        let mut found = Vec::new();
        if self.grid != earlier.grid {
            found.push("the grid's axes or size".into());
        }
        if self.equal_pairs != earlier.equal_pairs {
            found.push("which tensors' extents are equal".into());
        }
        for (index, (new, old)) in self.arguments.iter().zip(&earlier.arguments).enumerate() {
            let aspects = [
                (new.alignment != old.alignment, "alignment"),
                (new.unit_axis != old.unit_axis, "axis of stride 1"),
                (new.stride_multiple != old.stride_multiple, "divisor of the strides"),
                (new.small_strides != old.small_strides, "sign or size of the strides"),
                (new.small_extents != old.small_extents, "size of the extents"),
                (new.extent_multiples != old.extent_multiples, "divisors of the extents"),
            ];
            let changed = aspects.into_iter().filter(|&(changed, _)| changed);
            found.extend(changed.map(|(_, aspect)| format!("the {aspect} of `{}`", name(index))));
        }
        found.join(", ")
    }

    /// The same, in the compiler's terms, for each parameter of `kernel`.
    pub fn facts(&self, kernel: &Kernel, bindings: &[Binding]) -> LaunchFacts {
        let mut tensors: Vec<_> = (kernel.params().zip(bindings))
            .map(|((_, param), binding)| {
                // Nothing is assumed of a log.
                self.arguments
                    .get(binding.argument)
                    .unwrap_or(&TensorClass::ANY)
                    .facts(binding, param.rank())
            })
            .collect();
        for (facts, [before, own]) in tensors.iter_mut().skip(1).zip(bindings.array_windows()) {
            facts.is_next_field = !facts.extents.is_empty()
                && (before.argument, before.field.dtype) == (own.argument, own.field.dtype)
                && before.field.offset + own.field.dtype.size() == own.field.offset;
        }
        let most = if self.grid.small { GpuCode::MAX_BLOCKS } else { u64::MAX };
        let blocks = IntFacts::between(1, most.into());
        let axis = |axis| if axis < self.grid.axes.into() { blocks } else { IntFacts::exactly(1) };
        let mut grid: [IntFacts; 3] = std::array::from_fn(axis);
        grid[0] = grid[0].multiple_of(if self.grid.paired { 2 } else { 1 });
        LaunchFacts { tensors, grid, blocks }
    }
}

impl GridClass {
    pub const ANY: GridClass = GridClass { axes: 3, small: false, paired: false };
    pub const SMALL: GridClass = GridClass { axes: 3, small: true, paired: false };

    /// Axis 0 always counts, so that a single block needs no variant of its own.
    pub fn of(grid: [u64; 3], blocks: u64) -> GridClass {
        let last = grid.iter().rposition(|&extent| extent != 1).unwrap_or(0);
        GridClass {
            axes: last as u8 + 1,
            small: blocks <= GpuCode::MAX_BLOCKS,
            paired: grid[0].is_multiple_of(2),
        }
    }

    /// Forgets whether blocks can pair up, unless that is `useful`.
    pub fn paired_if(self, useful: bool) -> GridClass {
        GridClass { paired: self.paired && useful, ..self }
    }

    fn covers(self, launch: GridClass) -> bool {
        self.axes >= launch.axes && self.small <= launch.small && self.paired <= launch.paired
    }
}

/// For each axis its tile multiple, if that divides the extent, or else 1.
fn whole_tiles(extents: &[usize], tiles: &TileMultiples) -> [u32; MAX_RANK] {
    let mut multiples = [1; MAX_RANK];
    for ((multiple, &extent), &tile) in multiples.iter_mut().zip(extents).zip(tiles) {
        if extent.is_multiple_of(tile as usize) {
            *multiple = tile;
        }
    }
    multiples
}

impl TensorClass {
    const ANY: TensorClass = TensorClass {
        alignment: 1,
        unit_axis: None,
        stride_multiple: 1,
        small_strides: false,
        small_extents: false,
        extent_multiples: [1; MAX_RANK],
    };

    #[inline]
    fn of(argument: &Argument<'_>, tiles: &TileMultiples) -> TensorClass {
        if argument.buffer.is_none() {
            return TensorClass::ANY;
        }
        let (extents, unit_axis) = (argument.extents, argument.unit_axis());
        // An `or` of numbers is as small, and as divisible by two, as they all are.
        let other_strides = (0..extents.len()).filter(|&axis| Some(axis) != unit_axis);
        let strides = other_strides.fold(0, |all, axis| all | argument.stride(axis) as u64);
        let vector_log2 = VECTOR_LOG2.saturating_sub(argument.element.size().trailing_zeros());
        let in_vectors = |count: u64| 1 << count.trailing_zeros().min(vector_log2);

        let mut extent_multiples = whole_tiles(extents, tiles);
        if let Some(axis) = unit_axis.filter(|&axis| extent_multiples[axis] == 1) {
            extent_multiples[axis] = in_vectors(extents[axis] as u64).into();
        }
        TensorClass {
            alignment: 1 << argument.address.trailing_zeros().min(VECTOR_LOG2),
            unit_axis: unit_axis.map(|axis| axis as u8),
            stride_multiple: in_vectors(strides),
            small_strides: strides <= SMALL,
            small_extents: extents.iter().fold(0, |all, &extent| all | extent as u64) <= SMALL,
            extent_multiples,
        }
    }

    fn covers(&self, launch: &TensorClass) -> bool {
        let strides = match self.unit_axis {
            None if launch.unit_axis.is_some() => self.stride_multiple == 1,
            own => own == launch.unit_axis && self.stride_multiple <= launch.stride_multiple,
        };
        let mut extents = self.extent_multiples.iter().zip(launch.extent_multiples);
        strides
            && self.alignment <= launch.alignment
            && self.small_strides <= launch.small_strides
            && self.small_extents <= launch.small_extents
            && extents.all(|(&own, other)| other.is_multiple_of(own))
    }

    /// What holds for one field of the elements, seen as a tensor of its own.
    fn facts(&self, binding: &Binding, rank: usize) -> TensorFacts {
        let mut facts = TensorFacts::unknown(binding.field.dtype, rank);
        let field_start = usize::from(self.alignment) | binding.field.offset;
        facts.alignment = facts.alignment.max(1 << field_start.trailing_zeros());
        let narrow = |known: IntFacts, small: bool, multiple: u64, scale: u64| {
            let most = SMALL / multiple * multiple * scale;
            let bounds = if small { IntFacts::between(0, most.into()) } else { known };
            bounds.multiple_of(multiple * scale)
        };
        for axis in 0..rank {
            let (extent, stride) = (&mut facts.extents[axis], &mut facts.strides[axis]);
            *extent = narrow(*extent, self.small_extents, self.extent_multiples[axis].into(), 1);
            *stride = if self.unit_axis == Some(axis as u8) {
                IntFacts::exactly(binding.spacing.into())
            } else {
                narrow(
                    *stride,
                    self.small_strides,
                    self.stride_multiple.into(),
                    binding.spacing.into(),
                )
            };
        }
        facts
    }
}
