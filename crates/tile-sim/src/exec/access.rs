//! One thread's access to memory, with every check that applies to it.

use std::rc::Rc;

use super::history::{Accessor, Kind};
use super::ledger::Ledger;
use super::proxy::Operation;
use super::{Launch, Outcome, Place, in_block, owner};
use crate::memory::{GRANULE, GlobalMemory, Region, byte_mask, is_variable};
use crate::program::{Op, Program, SHARED_BASE};
use crate::{Space, ViolationKind};

/// Up to 16 bytes within one granule.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub space: Space,
    pub address: u64,
    pub bytes: usize,
}

impl Span {
    pub fn shared(address: u64, bytes: usize) -> Span {
        Span { space: Space::Shared, address, bytes }
    }

    pub fn aligned(self, at: Place) -> Outcome<Span> {
        let Span { space, address, bytes } = self;
        if address & (bytes as u64 - 1) != 0 {
            return Err(at.fault(ViolationKind::Misaligned {
                space,
                address,
                bytes: bytes as u32,
            }));
        }
        Ok(self)
    }

    fn offset(self) -> usize {
        self.address as usize % GRANULE
    }

    pub fn mask(self) -> u16 {
        byte_mask(self.offset(), self.bytes)
    }

    fn value_mask(self) -> u128 {
        u128::MAX >> (8 * (GRANULE - self.bytes))
    }

    fn extract(self, granule: [u8; GRANULE]) -> u128 {
        u128::from_le_bytes(granule) >> (8 * self.offset()) & self.value_mask()
    }

    pub fn insert(self, granule: [u8; GRANULE], value: u128) -> [u8; GRANULE] {
        let difference = (self.extract(granule) ^ value) << (8 * self.offset());
        (u128::from_le_bytes(granule) ^ difference).to_le_bytes()
    }
}

/// The bytes of a shared granule that a `cp.async` has not finished writing.
#[derive(Clone)]
struct Flight {
    bytes: u16,
    issuer: Place,
}

/// The spaces, as one cluster sees them.
struct Spaces<'a> {
    global: &'a mut GlobalMemory,
    /// For each block.
    shared: Vec<Region>,
    constants: Region,
}

impl Spaces<'_> {
    /// The region that holds `span`, and the index of its granule there.
    #[inline]
    fn locate(&mut self, span: Span, at: Place) -> Outcome<(&mut Region, usize)> {
        let Span { space, address, bytes } = span;
        let region = match space {
            Space::Global => self.global.region(address),
            Space::Shared => self.shared.get_mut(owner(address)),
            Space::Const => Some(&mut self.constants),
        };
        let found = region.and_then(|region| {
            let granule = region.range(address, bytes)?.start / GRANULE;
            Some((region, granule))
        });
        let stray = || ViolationKind::StrayAddress { space, address, bytes: bytes as u32 };
        found.ok_or_else(|| at.fault(stray()))
    }
}

pub(super) struct Memory<'a> {
    spaces: Spaces<'a>,
    pub ledger: Ledger,
    /// For each granule of each block's shared memory.
    flights: Vec<Vec<Vec<Flight>>>,
    /// Whether the async proxy may read what `cp.async` wrote with no fence.
    excuses_copies: bool,
}

impl<'a> Memory<'a> {
    pub fn new(global: &'a mut GlobalMemory, program: &Program, launch: &Launch) -> Self {
        let (team, bytes) = (launch.team(), launch.shared_bytes as usize);
        let region =
            |rank| Region::new(in_block(SHARED_BASE, rank), bytes).expect("a small allocation");
        let shared = (0..team.blocks).map(region).collect();
        let constants = Region::of_variables(Space::Const, &program.variables);
        Memory {
            spaces: Spaces { global, shared, constants },
            ledger: Ledger::new(program, team),
            flights: vec![vec![Vec::new(); bytes.div_ceil(GRANULE)]; team.blocks],
            excuses_copies: launch.lenient && program.has(|op| matches!(op, Op::Wgmma(_))),
        }
    }

    pub fn start_cluster(&mut self) {
        self.spaces.shared.iter_mut().for_each(|region| region.written.fill(0));
        self.flights.iter_mut().flatten().for_each(Vec::clear);
        self.ledger.clear();
    }

    #[inline]
    pub fn read(&mut self, by: Accessor, span: Span, coherent: bool) -> Outcome<u128> {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        self.ledger.generic(by, Kind::Read, span, || 0)?;
        check_written(region, granule, span, by.place)?;
        if !coherent && region.stored.get(granule).is_some_and(|bytes| bytes & span.mask() != 0) {
            return Err(by.place.fault(ViolationKind::StaleLoad { address: span.address }));
        }
        Ok(span.extract(region.granules[granule]))
    }

    #[inline]
    pub fn write(&mut self, by: Accessor, kind: Kind, span: Span, value: u128) -> Outcome {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        overwrite(&mut self.ledger, by, kind, (region, granule), span, value)
    }

    /// Updates a value atomically, and gives the old one.
    pub fn update(&mut self, by: Accessor, span: Span, new: impl Fn(u64) -> u64) -> Outcome<u64> {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        check_written(region, granule, span, by.place)?;
        let old = span.extract(region.granules[granule]) as u64;
        overwrite(&mut self.ledger, by, Kind::Atomic, (region, granule), span, new(old).into())?;
        Ok(old)
    }

    /// Reads atomically. A word may stand for a byte or half-word within it, so the rest of it may
    /// be unwritten, or past the end of the allocation.
    pub fn probe(&mut self, by: Accessor, span: Span) -> Outcome<u128> {
        let needed = if span.bytes > 4 { span } else { Span { bytes: 1, ..span } };
        let (region, granule) = self.spaces.locate(needed, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        self.ledger.generic(by, Kind::Probe, span, || 0)?;
        if span.bytes > 4 || region.written[granule] & span.mask() == 0 {
            check_written(region, granule, span, by.place)?;
        }
        Ok(span.extract(region.granules[granule]))
    }

    /// A compare-and-swap of up to a word, which writes only the bytes that it changes.
    pub fn swap(&mut self, by: Accessor, span: Span, new: impl Fn(u64) -> u64) -> Outcome<u64> {
        let old = self.probe(by, span)? as u64;
        let bytes = old.to_le_bytes().into_iter().zip(new(old).to_le_bytes());
        for (address, (_, byte)) in (span.address..).zip(bytes).filter(|(_, (old, new))| old != new)
        {
            self.update(by, Span { address, bytes: 1, ..span }, |_| byte.into())?;
        }
        Ok(old)
    }

    /// Starts an asynchronous write. Only another thread's copy of the same data may overlap it.
    pub fn take_off(&mut self, by: Accessor, span: Span, value: u128) -> Outcome {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        let old = region.granules[granule];
        check_landed(&self.flights, granule, span, by.place, |flight| {
            same_thread(flight.issuer, by.place)
                || flight.bytes & differing(old, span.insert(old, value)) != 0
        })?;
        self.flights[owner(span.address)][granule]
            .push(Flight { bytes: span.mask(), issuer: by.place });
        overwrite(&mut self.ledger, by, Kind::Write, (region, granule), span, value)
    }

    /// Finishes an asynchronous write, which counts as its issuer's write at this moment.
    pub fn land(&mut self, by: Accessor, span: Span) -> Outcome {
        let (_, granule) = self.spaces.locate(span, by.place)?;
        let own =
            |flight: &Flight| same_thread(flight.issuer, by.place) && flight.bytes == span.mask();
        self.flights[owner(span.address)][granule].retain(|flight| !own(flight));
        self.ledger.generic(by, Kind::Write, span, || 0)?;
        if self.excuses_copies {
            self.ledger.proxy.forget(span);
        }
        Ok(())
    }

    /// Reads for an operation, which needs the bytes to stay as they are until it completes.
    pub fn read_for(
        &mut self,
        by: Accessor,
        operation: &Rc<Operation>,
        span: Span,
    ) -> Outcome<u128> {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        self.ledger.asynchronous(by, operation, Kind::Read, span, false)?;
        check_written(region, granule, span, by.place)?;
        Ok(span.extract(region.granules[granule]))
    }

    /// Writes for an operation, which owns the bytes until it completes.
    pub fn write_for(
        &mut self,
        by: Accessor,
        operation: &Rc<Operation>,
        span: Span,
        value: u128,
    ) -> Outcome {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        let new = span.insert(region.granules[granule], value & span.value_mask());
        let repeats = span.space == Space::Global && new == region.granules[granule];
        self.ledger.asynchronous(by, operation, Kind::Write, span, repeats)?;
        put((region, granule), span, new, by.place)
    }

    /// Overwrites bytes with something opaque, which no load may read.
    pub fn scramble(&mut self, by: Accessor, span: Span) -> Outcome {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        region.written[granule] &= !span.mask();
        self.ledger.generic(by, Kind::Write, span, || span.mask())
    }

    /// Looks at a value that was read before, without that counting as an access.
    pub fn peek(&mut self, span: Span, at: Place) -> Outcome<u128> {
        let (region, granule) = self.spaces.locate(span, at)?;
        Ok(span.extract(region.granules[granule]))
    }
}

fn same_thread(a: Place, b: Place) -> bool {
    (a.warp, a.lane) == (b.warp, b.lane)
}

fn differing(a: [u8; GRANULE], b: [u8; GRANULE]) -> u16 {
    (0..GRANULE).fold(0, |bytes, index| bytes | u16::from(a[index] != b[index]) << index)
}

#[inline]
fn check_landed(
    flights: &[Vec<Vec<Flight>>],
    granule: usize,
    span: Span,
    at: Place,
    conflicts: impl Fn(&Flight) -> bool,
) -> Outcome {
    let Span { space, address, .. } = span;
    let flights = if space == Space::Shared { &flights[owner(address)][granule][..] } else { &[] };
    match flights.iter().find(|flight| flight.bytes & span.mask() != 0 && conflicts(flight)) {
        Some(flight) => {
            Err(at.fault_against(flight.issuer, ViolationKind::CopyInFlight { space, address }))
        }
        None => Ok(()),
    }
}

#[inline]
fn check_written(region: &Region, granule: usize, span: Span, at: Place) -> Outcome {
    if span.mask() & !region.written[granule] != 0 {
        let Span { space, address, .. } = span;
        return Err(at.fault(ViolationKind::UnwrittenRead { space, address }));
    }
    Ok(())
}

#[inline]
fn overwrite(
    ledger: &mut Ledger,
    by: Accessor,
    kind: Kind,
    (region, granule): (&mut Region, usize),
    span: Span,
    value: u128,
) -> Outcome {
    let old = region.granules[granule];
    let new = span.insert(old, value);
    ledger.generic(by, kind, span, || differing(old, new))?;
    put((region, granule), span, new, by.place)
}

#[inline]
fn put(
    (region, granule): (&mut Region, usize),
    span: Span,
    new: [u8; GRANULE],
    at: Place,
) -> Outcome {
    region.granules[granule] = new;
    region.written[granule] |= span.mask();
    if span.space == Space::Global {
        if region.stored.is_empty() {
            at.require(
                !is_variable(span.address),
                "writes to a module's variables are not simulated",
            )?;
            region.stored = vec![0; region.written.len()];
        }
        region.stored[granule] |= span.mask();
    }
    Ok(())
}
