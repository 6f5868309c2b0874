//! One thread's access to memory, with every check that applies to it.

use super::history::{Accessor, History, Kind};
use super::{Outcome, Place};
use crate::memory::{GRANULE, GlobalMemory, Region, byte_mask, is_variable};
use crate::program::{SHARED_BASE, Variable};
use crate::{Space, ViolationKind};

/// Up to 16 bytes within one granule.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub space: Space,
    pub address: u64,
    pub bytes: usize,
}

impl Span {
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

    fn mask(self) -> u16 {
        byte_mask(self.offset(), self.bytes)
    }

    fn value_mask(self) -> u128 {
        u128::MAX >> (8 * (GRANULE - self.bytes))
    }

    fn extract(self, granule: [u8; GRANULE]) -> u128 {
        u128::from_le_bytes(granule) >> (8 * self.offset()) & self.value_mask()
    }

    fn insert(self, granule: [u8; GRANULE], value: u128) -> [u8; GRANULE] {
        let difference = (self.extract(granule) ^ value) << (8 * self.offset());
        (u128::from_le_bytes(granule) ^ difference).to_le_bytes()
    }
}

/// The bytes of a shared granule that a `cp.async` has not finished writing.
struct Flight {
    bytes: u16,
    issuer: Place,
}

/// The two spaces, as one block sees them.
struct Spaces<'a> {
    global: &'a mut GlobalMemory,
    shared: Region,
    constants: Region,
}

impl Spaces<'_> {
    /// The region that holds `span`, and the index of its granule there.
    #[inline]
    fn locate(&mut self, span: Span, at: Place) -> Outcome<(&mut Region, usize)> {
        let Span { space, address, bytes } = span;
        let region = match space {
            Space::Global => self.global.region(address),
            Space::Shared => Some(&mut self.shared),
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
    pub history: History,
    /// For each granule of shared memory.
    flights: Vec<Vec<Flight>>,
}

impl<'a> Memory<'a> {
    pub fn new(global: &'a mut GlobalMemory, shared_bytes: u32, variables: &[Variable]) -> Self {
        let constants = Region::of_variables(Space::Const, variables);
        let shared = Region::new(SHARED_BASE, shared_bytes as usize).expect("a small allocation");
        let flights = shared.written.iter().map(|_| Vec::new()).collect();
        Memory {
            spaces: Spaces { global, shared, constants },
            history: History::default(),
            flights,
        }
    }

    pub fn start_block(&mut self) {
        self.spaces.shared.written.fill(0);
        self.flights.iter_mut().for_each(Vec::clear);
        self.history.clear();
    }

    #[inline]
    pub fn read(&mut self, by: Accessor, span: Span, coherent: bool) -> Outcome<u128> {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        record(&mut self.history, by, Kind::Read, span, || 0)?;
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
        overwrite(&mut self.history, by, kind, (region, granule), span, value)
    }

    /// Updates a value atomically, and gives the old one.
    pub fn update(&mut self, by: Accessor, span: Span, new: impl Fn(u64) -> u64) -> Outcome<u64> {
        let (region, granule) = self.spaces.locate(span, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        check_written(region, granule, span, by.place)?;
        let old = span.extract(region.granules[granule]) as u64;
        overwrite(&mut self.history, by, Kind::Atomic, (region, granule), span, new(old).into())?;
        Ok(old)
    }

    /// Reads atomically. A word may stand for a byte or half-word within it, so the rest of it may
    /// be unwritten, or past the end of the allocation.
    pub fn probe(&mut self, by: Accessor, span: Span) -> Outcome<u128> {
        let needed = if span.bytes > 4 { span } else { Span { bytes: 1, ..span } };
        let (region, granule) = self.spaces.locate(needed, by.place)?;
        check_landed(&self.flights, granule, span, by.place, |_| true)?;
        record(&mut self.history, by, Kind::Probe, span, || 0)?;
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
        self.flights[granule].push(Flight { bytes: span.mask(), issuer: by.place });
        overwrite(&mut self.history, by, Kind::Write, (region, granule), span, value)
    }

    /// Finishes an asynchronous write, which counts as its issuer's write at this moment.
    pub fn land(&mut self, by: Accessor, span: Span) -> Outcome {
        let (_, granule) = self.spaces.locate(span, by.place)?;
        let own =
            |flight: &Flight| same_thread(flight.issuer, by.place) && flight.bytes == span.mask();
        self.flights[granule].retain(|flight| !own(flight));
        record(&mut self.history, by, Kind::Write, span, || 0)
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
    flights: &[Vec<Flight>],
    granule: usize,
    span: Span,
    at: Place,
    conflicts: impl Fn(&Flight) -> bool,
) -> Outcome {
    let Span { space, address, .. } = span;
    let flights = if space == Space::Shared { &flights[granule][..] } else { &[] };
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
fn record(
    history: &mut History,
    by: Accessor,
    kind: Kind,
    span: Span,
    changes: impl Fn() -> u16,
) -> Outcome {
    let Span { space, address, .. } = span;
    history.access(by, kind, address, span.mask(), changes).map_err(|(hazard, other)| {
        by.place.fault_against(other, ViolationKind::Race { space, hazard, address })
    })
}

#[inline]
fn overwrite(
    history: &mut History,
    by: Accessor,
    kind: Kind,
    (region, granule): (&mut Region, usize),
    span: Span,
    value: u128,
) -> Outcome {
    let old = region.granules[granule];
    let new = span.insert(old, value);
    record(history, by, kind, span, || differing(old, new))?;
    region.granules[granule] = new;
    region.written[granule] |= span.mask();
    if span.space == Space::Global {
        if region.stored.is_empty() {
            if is_variable(span.address) {
                let reason = "writes to a module's variables are not simulated";
                return Err(by.place.fault(ViolationKind::InvalidOperand { reason }));
            }
            region.stored = vec![0; region.written.len()];
        }
        region.stored[granule] |= span.mask();
    }
    Ok(())
}
