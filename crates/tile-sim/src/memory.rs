//! Memory that knows which of its bytes have been written.
//!
//! A thread's access is aligned and at most 16 bytes, so it lies in one 16-byte *granule*, and
//! everything known about a granule's bytes is a 16-bit mask.

use std::fmt;
use std::ops::Range;

use bytemuck::allocation::try_zeroed_vec;
use rustc_hash::FxHashMap;

use crate::program::Variable;
use crate::{Error, Space};

pub(crate) const GRANULE: usize = 16;

/// The mask of `bytes` bytes that start at `offset` within a granule.
pub(crate) fn byte_mask(offset: usize, bytes: usize) -> u16 {
    (((1_u32 << bytes) - 1) << offset) as u16
}

/// One allocation, or a block's shared memory.
pub(crate) struct Region {
    base: u64,
    len: usize,
    pub granules: Vec<[u8; GRANULE]>,
    pub written: Vec<u16>,
    /// The bytes that the running launch has stored to. Empty until it stores to any.
    pub stored: Vec<u16>,
}

impl Region {
    /// `None` if the host has no room. Pages are not touched until they are used.
    pub fn new(base: u64, len: usize) -> Option<Self> {
        let count = len.div_ceil(GRANULE);
        let (granules, written) = (try_zeroed_vec(count).ok()?, try_zeroed_vec(count).ok()?);
        Some(Region { base, len, granules, written, stored: Vec::new() })
    }

    /// A module's variables in one space, with unwritten gaps between them.
    pub fn of_variables(space: Space, variables: &[Variable]) -> Self {
        let (base, _) = variable_space(space);
        let own = variables.iter().filter(|variable| variable.space == space);
        let end = own.clone().next_back().map_or(base, Variable::end);
        let mut region = Region::new(base, (end - base) as usize).expect("a small allocation");
        for variable in own {
            let range = (variable.address - base) as usize..(variable.end() - base) as usize;
            region.overwrite(range).copy_from_slice(&variable.bytes);
        }
        region
    }

    fn overwrite(&mut self, range: Range<usize>) -> &mut [u8] {
        let start = range.start.next_multiple_of(GRANULE).min(range.end);
        let end = (range.end / GRANULE * GRANULE).max(start);
        self.written[start / GRANULE..end / GRANULE].fill(u16::MAX);
        let ends = granules_of(range.start..start).chain(granules_of(end..range.end));
        ends.for_each(|(index, mask)| self.written[index] |= mask);
        &mut self.granules.as_flattened_mut()[range]
    }

    /// The offsets of `bytes` bytes at `address`, if all lie inside.
    pub fn range(&self, address: u64, bytes: usize) -> Option<Range<usize>> {
        let start = usize::try_from(address.checked_sub(self.base)?).ok()?;
        start.checked_add(bytes).filter(|&end| end <= self.len).map(|end| start..end)
    }
}

/// The index and byte mask of each granule in a range of offsets.
fn granules_of(range: Range<usize>) -> impl Iterator<Item = (usize, u16)> {
    (range.start / GRANULE..range.end.div_ceil(GRANULE)).map(move |index| {
        let start = range.start.max(index * GRANULE);
        let end = range.end.min((index + 1) * GRANULE);
        (index, byte_mask(start % GRANULE, end - start))
    })
}

/// Each allocation has a 256 GiB slot of the address space to itself, so that no 32-bit slip in
/// an index reaches a neighbour, and an address names its allocation in one look-up.
const SLOT_BITS: u32 = 38;
const SLOTS: u64 = 1 << (63 - SLOT_BITS);
const MAX_ALLOCATION: u64 = 1 << (SLOT_BITS - 1);
/// Aligned to no more than the driver promises, and close under a carry out of the low 32 bits.
const START_IN_SLOT: u64 = (1 << (SLOT_BITS - 2)) - 256;

/// Where a module's variables start, and how many bytes they may take. No allocation has slot 0.
pub(crate) fn variable_space(space: Space) -> (u64, u64) {
    if space == Space::Global { (START_IN_SLOT, 16 << 20) } else { (1 << 30, 64 << 10) }
}

/// Whether a global address lies among the module's variables.
pub(crate) fn is_variable(address: u64) -> bool {
    address >> SLOT_BITS == 0
}

/// The device's allocations.
pub(crate) struct GlobalMemory {
    pub capacity: usize,
    allocated: usize,
    last_slot: u64,
    regions: FxHashMap<u64, Region>,
}

impl GlobalMemory {
    pub fn new(capacity: usize) -> Self {
        GlobalMemory { capacity, allocated: 0, last_slot: 0, regions: FxHashMap::default() }
    }

    pub fn allocated(&self) -> usize {
        self.allocated
    }

    pub fn alloc(&mut self, bytes: usize) -> Result<u64, Error> {
        if bytes == 0 {
            return Err(Error::EmptyAllocation);
        }
        let available = self.capacity.saturating_sub(self.allocated);
        let slot = (self.last_slot + 1..SLOTS)
            .chain(1..=self.last_slot)
            .find(|slot| !self.regions.contains_key(slot))
            .filter(|_| bytes <= available && bytes as u64 <= MAX_ALLOCATION);
        let region = slot.and_then(|slot| Region::new((slot << SLOT_BITS) + START_IN_SLOT, bytes));
        let region = region.ok_or(Error::OutOfMemory { requested: bytes, available })?;
        let address = region.base;
        self.last_slot = address >> SLOT_BITS;
        self.allocated += bytes;
        self.regions.insert(self.last_slot, region);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        let region = self.region(address).filter(|region| region.base == address);
        self.allocated -= region.ok_or(Error::InvalidFree { address })?.len;
        self.regions.remove(&(address >> SLOT_BITS));
        Ok(())
    }

    /// The only allocation that could hold `address`.
    pub fn region(&mut self, address: u64) -> Option<&mut Region> {
        self.regions.get_mut(&(address >> SLOT_BITS))
    }

    /// Marks a range as written, and lends it to the host to fill.
    pub fn overwrite(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], Error> {
        if bytes == 0 {
            return Ok(&mut []);
        }
        let invalid = || Error::InvalidRange { address, bytes };
        let region = self.region(address).ok_or_else(invalid)?;
        let range = region.range(address, bytes).ok_or_else(invalid)?;
        Ok(region.overwrite(range))
    }

    /// Lends a range to the host to read.
    pub fn written_bytes(&self, address: u64, bytes: usize) -> Result<&[u8], Error> {
        if bytes == 0 {
            return Ok(&[]);
        }
        let invalid = || Error::InvalidRange { address, bytes };
        let region = self.regions.get(&(address >> SLOT_BITS)).ok_or_else(invalid)?;
        let range = region.range(address, bytes).ok_or_else(invalid)?;
        for (index, mask) in granules_of(range.clone()) {
            let missing = mask & !region.written[index];
            if missing != 0 {
                let offset = (index * GRANULE) as u64 + u64::from(missing.trailing_zeros());
                return Err(Error::UnwrittenCopy { address: region.base + offset });
            }
        }
        Ok(&region.granules.as_flattened()[range])
    }

    pub fn start_launch(&mut self, variables: &[Variable]) {
        self.regions.insert(0, Region::of_variables(Space::Global, variables));
    }

    pub fn end_launch(&mut self) {
        self.regions.remove(&0);
        self.regions.values_mut().for_each(|region| region.stored = Vec::new());
    }
}

impl fmt::Debug for GlobalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes allocated", self.allocated, self.capacity)
    }
}
