//! Counts what one warp's request costs the memory system.

use super::{ALL_LANES, Lanes, each};
use crate::Counts;
use crate::program::{Row, WARP_SIZE};

const SECTOR_BYTES: u64 = 32;
const BANK_BYTES: usize = 4;
const BANKS: usize = 32;

/// The distinct 32-byte sectors that `lanes` touch.
pub(super) fn sectors(addresses: &Row, lanes: Lanes) -> u64 {
    let mut count = 0;
    for_distinct(addresses, lanes, SECTOR_BYTES.ilog2(), |_| count += 1);
    count
}

/// The banks serve 128 bytes at a time, so a request goes in phases: the whole warp for accesses
/// of up to 4 bytes, halves for 8, quarters for 16. Lanes conflict only within a phase, which takes
/// one wavefront for each distinct word in its busiest bank.
pub(super) fn count_shared(counts: &mut Counts, addresses: &Row, lanes: Lanes, bytes: usize) {
    // An aligned access covers a group of banks whole, so it stands for all its words.
    let unit = bytes.max(BANK_BYTES);
    let groups = BANKS * BANK_BYTES / unit;
    for start in (0..WARP_SIZE).step_by(groups) {
        let phase = lanes & (ALL_LANES >> (WARP_SIZE - groups)) << start;
        let (mut load, mut busiest) = ([0_u8; BANKS], 0);
        for_distinct(addresses, phase, unit.ilog2(), |index| {
            let group = &mut load[index as usize & (groups - 1)];
            *group += 1;
            busiest = busiest.max(*group);
        });
        counts.shared_wavefronts += u64::from(busiest);
        counts.bank_conflicts += u64::from(busiest.saturating_sub(1));
    }
}

/// Visits each distinct value of `address >> shift`.
fn for_distinct(addresses: &Row, lanes: Lanes, shift: u32, mut visit: impl FnMut(u64)) {
    let (mut seen, mut count) = ([0; WARP_SIZE], 0);
    // A value whose low bits are new is new, which saves most searches.
    let mut low_bits = 0_u64;
    for value in each(lanes).map(|lane| addresses[lane] >> shift) {
        let bit = 1 << (value % 64);
        if low_bits & bit == 0 || !seen[..count].iter().rev().any(|&other| other == value) {
            low_bits |= bit;
            seen[count] = value;
            count += 1;
            visit(value);
        }
    }
}
