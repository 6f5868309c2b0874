//! Chooses the axes of a sweep that vectors run along, from what is known of its strides.

use smallvec::{SmallVec, smallvec};

use super::Compiler;
use super::access::Track;
use super::builder::MOST_COPIES;
use super::isa::Word;
use crate::plan::{Port, Reg, Role, Sweep};

/// Strides are built into instructions only up to this.
const LONGEST_STRIDE: u64 = 1 << 20;

/// A row runs along one axis, and each of its units has all the lanes of some others.
#[derive(Clone)]
pub struct Nest {
    pub along: usize,
    pub within: std::ops::Range<usize>,
}

impl Nest {
    /// The lanes of a unit: a power of two.
    pub fn unit(&self, sweep: &Sweep) -> usize {
        sweep.shape[self.within.clone()].iter().product()
    }

    /// The axes that are looped over.
    pub fn outer(&self, sweep: &Sweep) -> SmallVec<[usize; 4]> {
        let is_outer = |axis: &usize| *axis != self.along && !self.within.contains(axis);
        (0..sweep.shape.len()).filter(|axis| sweep.shape[*axis] > 1 && is_outer(axis)).collect()
    }
}

impl Compiler<'_> {
    /// The ways to run a sweep, the best first.
    pub(super) fn nests(&self, sweep: &Sweep) -> Vec<Nest> {
        let (rank, lanes) = (sweep.shape.len(), self.isa.sizes().lanes);
        let is_known = |axis: usize| {
            sweep.ports.iter().all(|port| self.known(port.strides[axis]).usually().is_some())
        };
        let is_short = |axis: usize| {
            let extent = self.known(sweep.extents[axis]).always();
            extent == Some(sweep.shape[axis] as u64) && sweep.shape[axis].is_power_of_two()
        };
        let packed =
            (1..rank).map(|first| Nest { along: first - 1, within: first..rank }).filter(|nest| {
                nest.unit(sweep) <= MOST_COPIES * lanes
                    && sweep.shape[nest.along] > 1
                    && nest.within.clone().all(is_short)
                    && (nest.along..rank).all(is_known)
            });
        // Short rows waste most of each vector, unless there is no other kind.
        let longest = sweep.shape.iter().copied().fold(1, usize::max);
        let worthy = |&axis: &usize| sweep.shape[axis] >= (lanes / 4).max(2).min(longest);
        let mut axes: Vec<usize> = (0..rank).rev().filter(worthy).collect();
        let may_be_adjacent = |port: &Port| {
            let known = |axis: usize| self.known(port.strides[axis]).usually();
            known(rank - 1).is_some()
                || (0..rank).all(|axis| known(axis).is_none_or(|bits| bits == 0))
        };
        axes.retain(|&axis| {
            is_known(axis) || (axis + 1 == rank && sweep.ports.iter().all(may_be_adjacent))
        });
        axes.sort_by_key(|&axis| (!is_known(axis), sweep.shape[axis] < lanes / 2));
        packed.chain(axes.into_iter().map(|along| Nest { along, within: rank..rank })).collect()
    }

    /// The strides that a nest is made for. One that is not known is taken to be an element.
    pub(super) fn assumed(&self, nest: &Nest, port: &Port) -> impl Iterator<Item = (Reg, u64)> {
        [nest.along].into_iter().chain(nest.within.clone()).map(|axis| {
            (
                port.strides[axis],
                self.known(port.strides[axis]).usually().unwrap_or(port.size as u64),
            )
        })
    }

    /// Where a port's lanes are, if the nest can reach them.
    pub(super) fn track(
        &self,
        sweep: &Sweep,
        nest: &Nest,
        port: &Port,
        base: Word,
    ) -> Option<Track> {
        let modest = |(_, bits): (_, u64)| {
            (bits.cast_signed().unsigned_abs() <= LONGEST_STRIDE).then_some(bits as i32)
        };
        let strides: SmallVec<[i32; 4]> =
            self.assumed(nest, port).map(modest).collect::<Option<_>>()?;
        let mut offsets: SmallVec<[i32; 4]> = smallvec![0];
        for (axis, &stride) in nest.within.clone().zip(&strides[1..]) {
            let lanes =
                |&first: &i32| (0..sweep.shape[axis] as i32).map(move |lane| first + lane * stride);
            offsets = offsets.iter().flat_map(lanes).collect();
        }
        // Lanes of one vector cannot share a total, unless they all do.
        if port.role == Role::Accumulate && strides.iter().all(|&stride| stride == 0) {
            offsets.truncate(1);
        }
        let shares = port.role == Role::Accumulate && offsets.len() > 1 && strides.contains(&0);
        (!shares).then(|| Track { base, size: port.size, step: strides[0], offsets })
    }
}
