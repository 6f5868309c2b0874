//! `wgmma`, its groups and its waits.
//!
//! Each warp computes its own 16 rows, from its rows of A and all of B, and its wait covers only
//! its own reads. The four warps of a warpgroup must run the same instructions in the same order.

use std::collections::VecDeque;
use std::rc::Rc;

use super::access::Span;
use super::claims::Role;
use super::clock::Stamp;
use super::history::Accessor;
use super::product::{accumulate, accumulator_position, widen};
use super::proxy::Operation;
use super::step::Step;
use super::{ALL_LANES, Outcome, Place, in_block};
use crate::ViolationKind::Divergence;
use crate::memory::GRANULE;
use crate::program::hopper::{LeftFactor, Matrix, Wgmma};
use crate::program::{MmaElement, Pc, Reg, WARP_SIZE};
use crate::tensor_map::swizzle;

pub(super) const WARPGROUP: usize = 4;
/// The rows of the result that one warp holds.
const ROWS: usize = 16;
/// The depth of every product.
const DEPTH_BYTES: usize = 32;
const SPLIT: &str = "the threads of a warpgroup give different operands";

/// A warp's counts of fences and groups, and its unfinished operations with their groups.
#[derive(Default)]
pub(super) struct WgmmaGroups {
    pub fences: u32,
    pub committed: u32,
    pub completed: u32,
    pending: Vec<(u32, Rc<Operation>)>,
}

/// The instructions that some warps of a warpgroup have run and the rest have not.
#[derive(Default)]
pub(super) struct Lockstep {
    /// Where the leader ran each, and what the rest must match.
    steps: VecDeque<(Place, Option<Pc>, [u64; 3])>,
    /// How many of them each warp has run.
    progress: [usize; WARPGROUP],
}

impl Lockstep {
    fn follow(&mut self, member: usize, at: Place, pc: Option<Pc>, operands: [u64; 3]) -> Outcome {
        match self.steps.get(self.progress[member]) {
            None => self.steps.push_back((at, pc, operands)),
            Some(&(leader, own, _)) if own != pc => {
                let reason = "the warps of a warpgroup run different instructions";
                return Err(at.fault_against(leader, Divergence { reason }));
            }
            Some(&(leader, _, own)) if own != operands => {
                return Err(at.fault_against(leader, Divergence { reason: SPLIT }));
            }
            Some(_) => {}
        }
        self.progress[member] += 1;
        if !self.progress.contains(&0) {
            self.steps.pop_front();
            self.progress = self.progress.map(|count| count - 1);
        }
        Ok(())
    }

    pub fn finish(&self) -> Outcome {
        let reason = "only some warps of a warpgroup run this instruction";
        self.steps.front().map_or(Ok(()), |(at, ..)| Err(at.fault(Divergence { reason })))
    }
}

/// How a descriptor lays a matrix out.
struct Layout {
    start: u64,
    leading: u64,
    stride: u64,
    /// The span of the swizzle, which is one granule for none.
    span: u64,
}

impl Layout {
    fn new(descriptor: u64, at: Place) -> Outcome<Self> {
        let known = 0xc000_3fff_3fff_3fff;
        at.require(descriptor >> 49 & 7 == 0, "a descriptor's base offset is not simulated")?;
        at.require(descriptor & !known == 0, "a descriptor has bits set outside its fields")?;
        let [start, leading, stride] = [0, 16, 32].map(|bit| (descriptor >> bit & 0x3fff) << 4);
        Ok(Layout { start, leading, stride, span: [16, 128, 64, 32][(descriptor >> 62) as usize] })
    }

    /// The address of a granule of a line. Lines run along K, or along M or N if `transposed`.
    fn address(&self, transposed: bool, line: u64, granule: u64) -> u64 {
        let Layout { start, leading, stride, span } = *self;
        let (between_eights, between_spans) =
            if transposed && span == 16 { (leading, stride) } else { (stride, leading) };
        let byte = granule * GRANULE as u64;
        let along = (byte >> span.ilog2()) * between_spans + (byte & (span - 1));
        swizzle(start + line / 8 * between_eights + line % 8 * span + along, span)
    }
}

impl Step<'_, '_> {
    /// The warp's place in its warpgroup.
    pub fn member(&self) -> usize {
        self.warp.clock.warp % self.units.team.warps_per_block % WARPGROUP
    }

    fn keep_in_step(&mut self, operands: [u64; 3]) -> Outcome {
        self.agree(Some(self.pc), operands)
    }

    /// Checks that the rest of the warpgroup takes the same step.
    pub fn agree(&mut self, instruction: Option<Pc>, operands: [u64; 3]) -> Outcome {
        self.require_whole_warp()?;
        let (member, at) = (self.member(), self.place(0));
        self.units.locksteps[at.warp - member].follow(member, at, instruction, operands)
    }

    pub fn wgmma_fence(&mut self) -> Outcome {
        self.warp.wgmma.fences += 1;
        self.keep_in_step([0; 3])
    }

    pub fn commit_wgmma(&mut self) -> Outcome {
        self.warp.wgmma.committed += 1;
        self.keep_in_step([0; 3])
    }

    pub fn wait_for_wgmma(&mut self, pending: u32) -> Outcome {
        let (groups, clock) = (&mut self.warp.wgmma, &mut self.warp.clock);
        groups.completed = groups.completed.max(groups.committed.saturating_sub(pending));
        let (agent, completed) = (self.units.team.tensor_core(clock.warp), groups.completed);
        for (group, operation) in groups.pending.extract_if(.., |(group, _)| *group < completed) {
            operation.done.set(Some(Stamp::whole(agent, group)));
            clock.knowledge.learn(Stamp::whole(agent, group));
        }
        self.keep_in_step([0; 3])
    }

    pub fn wgmma(&mut self, wgmma: &Wgmma) -> Outcome {
        let a_descriptor = match wgmma.a {
            LeftFactor::Shared(a) => a.descriptor,
            LeftFactor::Registers(_) => wgmma.b.descriptor,
        };
        let [a, b, accumulates] = [a_descriptor, wgmma.b.descriptor, wgmma.accumulates]
            .map(|reg| self.uniform(reg, SPLIT));
        let accumulates = accumulates?;
        self.keep_in_step([a?, b?, accumulates])?;
        self.claim(&wgmma.d, Role::Accumulator(wgmma.d.len()))?;
        let (operation, columns) = (Operation::new(self.place(0)), 2 * wgmma.d.len());
        let a = match &wgmma.a {
            LeftFactor::Registers(regs) => self.register_factor(regs, wgmma.elements[0])?,
            LeftFactor::Shared(a) => {
                self.shared_factor(&operation, *a, wgmma.elements[0], ROWS * self.member(), ROWS)?
            }
        };
        let b = self.shared_factor(&operation, wgmma.b, wgmma.elements[1], 0, columns)?;
        self.warp.wgmma.pending.push((self.warp.wgmma.committed, operation));
        self.add_products(wgmma, &multiply(&a, &b, columns, wgmma.negated), accumulates != 0)
    }

    fn add_products(
        &mut self,
        wgmma: &Wgmma,
        products: &[[f32; ROWS]],
        accumulates: bool,
    ) -> Outcome {
        self.require_defined(if accumulates { &wgmma.d } else { &[] }, ALL_LANES)?;
        for (index, &d) in wgmma.d.iter().enumerate() {
            let old = if accumulates { &self.warp.registers[d] } else { &[0; WARP_SIZE] };
            let new = std::array::from_fn(|lane| {
                let (row, column) = accumulator_position(index, lane);
                accumulate(wgmma.elements[0], wgmma.saturate, old[lane], products[column][row])
            });
            self.warp.registers.write(d, ALL_LANES, &new);
        }
        Ok(())
    }

    fn register_factor(&mut self, regs: &[Reg], element: MmaElement) -> Outcome<Vec<f32>> {
        self.claim(regs, Role::Factor)?;
        self.require_defined(regs, ALL_LANES)?;
        let words: [u32; 8 * ROWS] = std::array::from_fn(|index| {
            let (row, word) = (index / 8, index % 8);
            self.warp.registers[regs[row / 8 + 2 * (word / 4)]][4 * (row % 8) + word % 4] as u32
        });
        Ok(elements(element, &words))
    }

    /// Reads `count` rows of A or columns of B, from the `first`. Each is contiguous in the result.
    fn shared_factor(
        &mut self,
        operation: &Rc<Operation>,
        matrix: Matrix,
        element: MmaElement,
        first: usize,
        count: usize,
    ) -> Outcome<Vec<f32>> {
        let by = Accessor { clock: &self.warp.clock, lanes: ALL_LANES, place: operation.issuer };
        let layout = Layout::new(self.warp.registers[matrix.descriptor][0], by.place)?;
        let (lines, granules) = match matrix.transposed {
            false => (first..first + count, 0..DEPTH_BYTES / GRANULE),
            true => (0..DEPTH_BYTES / 2, first / 8..(first + count) / 8),
        };
        let mut data = Vec::with_capacity(2 * count);
        for line in lines {
            for granule in granules.clone() {
                let address = layout.address(matrix.transposed, line as u64, granule as u64);
                let span = Span::shared(in_block(address, self.warp.rank), GRANULE);
                data.push(self.memory.read_for(by, operation, span)?);
            }
        }
        let values = elements(element, bytemuck::cast_slice(&data));
        Ok(match matrix.transposed {
            false => values,
            true => {
                (0..values.len()).map(|index| values[index % 16 * count + index / 16]).collect()
            }
        })
    }
}

fn elements(element: MmaElement, words: &[u32]) -> Vec<f32> {
    let mut values = vec![0.0; 4 * words.len() / element.bytes()];
    widen(element, words, &mut values);
    values
}

/// Each column of the product of 16 rows and some columns.
fn multiply(a: &[f32], b: &[f32], columns: usize, negated: bool) -> Vec<[f32; ROWS]> {
    let (depth, sign) = (b.len() / columns, if negated { -1.0 } else { 1.0 });
    let a: Vec<[f32; ROWS]> =
        (0..depth).map(|k| std::array::from_fn(|row| sign * a[row * depth + k])).collect();
    let column = |b: &[f32]| {
        a.iter()
            .zip(b)
            .fold([0.0; ROWS], |sums, (a, b)| std::array::from_fn(|row| sums[row] + a[row] * b))
    };
    b.chunks_exact(depth).map(column).collect()
}
