//! Loads, stores, atomics and asynchronous copies. Cache hints are checked, then dropped.

use super::{Decoded, Decoder};
use crate::Space;
use crate::arch::Version;
use crate::memory::GRANULE;
use crate::number::{Class, Conversion, Rounding, Type, flush};
use crate::program::{Atomic, CopyAsync, Input, LoadMode, Op, Reg};
use crate::ptx::Operand;

const ELEMENTS: &[&str] = &[
    "b8", "b16", "b32", "b64", "u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f32", "f64",
];
/// The state spaces that threads can write.
const SPACES: &[&str] = &["shared", "shared::cta", "shared::cluster", "global"];
pub(super) const OWN_SHARED: &[&str] = &["shared", "shared::cta"];
const EVICTION_HINTS: &[&str] =
    &["L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"];
const PREFETCH_HINTS: &[&str] = &["L2::64B", "L2::128B", "L2::256B"];

impl<'a> Decoder<'a, '_> {
    /// Whether a load or store is one that does not race with atomics.
    fn strong(&mut self, ordering: &str) -> Decoded<bool> {
        match self.any_of(&["weak", "volatile", "relaxed", ordering]) {
            None | Some("weak") => Ok(false),
            Some("volatile") => Ok(true),
            Some(_) => self.one_of(self.scopes()).map(|_| true),
        }
    }

    pub(super) fn scopes(&self) -> &'static [&'static str] {
        &["cta", "gpu", "sys", "cluster"][..if self.module.dialect.sm >= 90 { 4 } else { 3 }]
    }

    fn hint(&mut self, names: &[&str]) -> Decoded<()> {
        self.any_of(names).map_or(Ok(()), |_| self.since(0, Version(7, 4)))
    }

    /// The element type and the number of elements.
    fn shape(&mut self) -> Decoded<(Type, usize)> {
        let length = match self.any_of(&["v2", "v4"]) {
            Some("v2") => 2,
            Some(_) => 4,
            None => 1,
        };
        let element = self.type_among(ELEMENTS)?;
        if length * element.bytes() > GRANULE {
            return Err("a vector holds at most 128 bits".into());
        }
        Ok((element, length))
    }

    /// The data of a load or store. A single element needs no braces.
    fn data(&mut self, length: usize) -> Decoded<&'a [Operand<'a>]> {
        match self.operands.as_slice() {
            [Operand::Vector(_), ..] => self.vector(length),
            _ if length == 1 => self.operand().map(std::slice::from_ref),
            _ => self.vector(length),
        }
    }

    /// The registers of a vector may be wider than its elements, but all equally so.
    fn register_type(&self, data: &[Operand], element: Type) -> Type {
        let types = data.iter().map(|operand| self.widened(operand, element));
        types.max_by_key(|ty| ty.bits).unwrap_or(element)
    }

    pub(super) fn load(&mut self) -> Decoded<Op> {
        if self.flag("param") {
            return self.load_param();
        }
        let space = self.any_of(&["const"]).map_or_else(|| self.one_of(SPACES), Ok)?;
        let mode = match space {
            "global" if self.flag("nc") => LoadMode::NonCoherent,
            _ if space != "const" && self.strong("acquire")? => LoadMode::Strong,
            _ => LoadMode::Plain,
        };
        if space == "global" {
            if self.any_of(&["ca", "cg", "cs"]).is_none() {
                self.hint(EVICTION_HINTS)?;
            }
            self.hint(PREFETCH_HINTS)?;
        }
        let (element, length) = self.shape()?;
        let targets = self.data(length)?;
        let register = self.register_type(targets, element);
        let results = targets.iter().map(|target| self.element_result(target, register));
        let results = results.collect::<Decoded<_>>()?;
        Ok(Op::Load {
            results,
            from: self.address_named(space)?,
            element,
            keep: register.mask(),
            mode,
        })
    }

    /// A parameter is a row, so loading it only extends it to the register's width.
    fn load_param(&mut self) -> Decoded<Op> {
        let element = self.type_among(ELEMENTS)?;
        let target = self.operand()?;
        let register = self.widened(target, element);
        let &Operand::Address(name, within) = self.operand()? else {
            return Err("expected the address of a parameter".into());
        };
        let param = self.entry.params.iter().find(|param| param.name == name);
        let param = param.ok_or_else(|| format!("`{name}` is not a parameter"))?;
        let bytes = element.bytes();
        if within.saturating_add(bytes as u64) > param.size as u64 {
            return Err(format!("reads outside the {} bytes of `{name}`", param.size));
        }
        let offset = param.offset + within as usize;
        if !offset.is_multiple_of(bytes) {
            return Err(format!("the address in `{name}` is misaligned"));
        }
        let ty = if element.is_float() { Type { class: Class::Bits, ..element } } else { element };
        Ok(Op::Convert {
            result: self.writable(target, register)?,
            lower: self.rows.input(Input::Param { offset, bytes }),
            upper: None,
            conversion: Conversion::plain(ty, ty, Rounding::Nearest),
            keep: register.mask(),
        })
    }

    pub(super) fn store(&mut self) -> Decoded<Op> {
        if self.flag("async") {
            return self.store_async();
        }
        let (space, strong) = (self.one_of(SPACES)?, self.strong("release")?);
        if space == "global" && self.any_of(&["wb", "cg", "cs", "wt"]).is_none() {
            self.hint(EVICTION_HINTS)?;
        }
        let (element, length) = self.shape()?;
        let to = self.address_named(space)?;
        Ok(Op::Store { values: self.stored(element, length)?, to, element, strong })
    }

    fn stored(&mut self, element: Type, length: usize) -> Decoded<Vec<Reg>> {
        let values = self.data(length)?;
        let register = self.register_type(values, element);
        let values = values.iter().map(|value| match value {
            Operand::Name(_) => self.readable(value, register),
            _ => self.readable(value, element),
        });
        values.collect()
    }

    fn store_async(&mut self) -> Decoded<Op> {
        self.since(90, Version(8, 1))?;
        self.flag("weak");
        self.all_of(&["shared::cluster", "mbarrier::complete_tx::bytes"])?;
        let (element, length) = self.shape()?;
        if element.bits < 32 {
            return Err("needs elements of 32 or 64 bits".into());
        }
        let (to, values) = (self.address_named("shared::cluster")?, self.stored(element, length)?);
        Ok(Op::StoreAsync { values, to, element, mbarrier: self.address_named("shared::cluster")? })
    }

    pub(super) fn atomic(&mut self) -> Decoded<Op> {
        let returns = self.name == "atom";
        let space = self.one_of(SPACES)?;
        self.any_of(&["relaxed", "release", "acquire", "acq_rel"][..if returns { 4 } else { 2 }]);
        self.any_of(self.scopes());
        let operations = ["add", "min", "max", "and", "or", "xor", "exch", "cas"];
        let operation = self.one_of(&operations[..if returns { 8 } else { 6 }])?;
        let halves = operation == "add" && self.flag("noftz");
        let name = self.one_of(match operation {
            "add" if halves => &["f16", "f16x2", "bf16", "bf16x2"],
            "add" => &["u32", "s32", "u64", "f32", "f64"],
            "min" | "max" => &["u32", "s32", "u64", "s64"],
            "cas" => &["b16", "b32", "b64"],
            _ => &["b32", "b64"],
        })?;
        if name.starts_with("bf16") {
            self.since(90, Version(7, 8))?;
        }
        let element = Type::parse(name).unwrap_or(Type::B32);
        let target = if returns { self.operand()? } else { &Operand::Name("_") };
        let result = self.element_result(target, element)?;
        let (at, first) = (self.address_named(space)?, self.value(element)?);
        let second = if operation == "cas" { self.value(element)? } else { first };
        let update: fn(Type, u64, [u64; 2]) -> u64 = match name {
            "f16x2" => |_, old, [value, _]| add_pairs(Type::F16, old, value),
            "bf16x2" => |_, old, [value, _]| add_pairs(Type::BF16, old, value),
            _ => atomic_update(operation, element, at.space),
        };
        let (operands, compares) = ([first, second], operation == "cas");
        Ok(Op::Atomic(Atomic { result, at, element, operands, update, compares }))
    }

    pub(super) fn copy_async(&mut self) -> Decoded<Op> {
        self.one_of(&["async"])?;
        self.since(80, Version(7, 0))?;
        let sizes: &[u64] =
            match self.one_of(&["ca", "cg", "commit_group", "wait_group", "wait_all"])? {
                "commit_group" => return Ok(Op::CommitCopies),
                "wait_all" => return Ok(Op::WaitCopies { pending: 0, commit: true }),
                "wait_group" => {
                    let pending = self.pending_groups()?;
                    return Ok(Op::WaitCopies { pending, commit: false });
                }
                "ca" => &[4, 8, 16],
                _ => &[16],
            };
        let shared = self.one_of(OWN_SHARED)?;
        self.one_of(&["global"])?;
        self.hint(PREFETCH_HINTS)?;
        let (to, from) = (self.address_named(shared)?, self.address(Space::Global)?);
        let bytes = self.immediate()?;
        if !sizes.contains(&bytes) {
            return Err(format!("the size must be among {sizes:?}"));
        }
        self.limit_constant(0, bytes)?;
        let (mut source_bytes, mut ignore_source) =
            (self.rows.constant(bytes), self.rows.constant(0));
        if self.next_is_predicate() {
            self.since(80, Version(7, 5))?;
            ignore_source = self.value(Type::PRED)?;
        } else if self.operands.len() > 0 {
            source_bytes = self.value(Type::U32)?;
        }
        Ok(Op::CopyAsync(CopyAsync {
            to,
            from,
            bytes: bytes as usize,
            source_bytes,
            ignore_source,
        }))
    }
}

fn atomic_update(operation: &str, element: Type, space: Space) -> fn(Type, u64, [u64; 2]) -> u64 {
    match operation {
        "add" if element == Type::F32 && space == Space::Global => |_, old, [value, _]| {
            let [old, value] = [old, value].map(|bits| flush(f32::from_bits(bits as u32)));
            flush(old + value).to_bits().into()
        },
        "add" if element.is_float() => |ty, old, [value, _]| add_floats(ty, old, value),
        "add" => |ty, old, [value, _]| old.wrapping_add(value) & ty.mask(),
        "min" => |ty, old, [value, _]| std::cmp::min_by_key(old, value, |&bits| ty.integer(bits)),
        "max" => |ty, old, [value, _]| std::cmp::max_by_key(old, value, |&bits| ty.integer(bits)),
        "and" => |_, old, [value, _]| old & value,
        "or" => |_, old, [value, _]| old | value,
        "xor" => |_, old, [value, _]| old ^ value,
        "exch" => |_, _, [value, _]| value,
        _ => |_, old, [expected, value]| if old == expected { value } else { old },
    }
}

/// An f64 sum is precise enough that rounding it again changes nothing.
fn add_floats(ty: Type, a: u64, b: u64) -> u64 {
    ty.encode(ty.float(a) + ty.float(b), Rounding::Nearest)
}

fn add_pairs(ty: Type, a: u64, b: u64) -> u64 {
    add_floats(ty, a >> 16, b >> 16) << 16 | add_floats(ty, a & 0xffff, b & 0xffff)
}
