//! Plans what a producer warp fetches, and how it hands that to the warps that compute.
//!
//! The producer runs the kernel's scalar skeleton: its branches, its loops and the windows of its
//! resident loads. Loads that are used together form a *delivery*, which takes one slot of a *ring*
//! from its first use to its last. A ring is a queue, so it carries on through any control flow, and
//! deliveries that are never needed at once share it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tile_ir::{Effect, Kernel, Op, OpId, OpKind, ParamId, RegionId, Value};

use super::Plan;
use super::lockstep::Following;
use super::resident::{Feed, only_multiplied};
use super::scalars::{Reach, control_reach, is_alike_in_full_blocks};
use super::transfer::Transfer;
use crate::layout::{Panels, VECTOR_BYTES};
use crate::{Feature, GpuCode, Target};

/// The largest tile to store by TMA, as its buffer is taken from the rings.
const STORE_BYTES: usize = 64 * 1024;

pub(crate) struct Delivery<'a> {
    pub loads: Vec<(&'a Op, Transfer)>,
    /// The first and last op in the loads' region that uses them, or holds one that does.
    pub first_use: OpId,
    pub last_use: OpId,
    pub ring: usize,
}

pub(crate) struct Ring {
    /// The tensor, bytes and number of fetching blocks of each load of its deliveries.
    contents: Vec<(ParamId, usize, usize)>,
    /// When each delivery holds a slot, in ops from the start of the kernel.
    busy: Vec<Range<usize>>,
    /// Whether a loop uses it, so that it needs more than one slot.
    pub streams: bool,
    pub follows: Option<Following>,
}

impl Ring {
    /// Where each load starts in a slot, then where the slot ends.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let ends = self.contents.iter().scan(0, |end, &(_, bytes, _)| {
            *end += bytes.next_multiple_of(Panels::ALIGNMENT);
            Some(*end)
        });
        [0].into_iter().chain(ends)
    }

    pub fn slot_bytes(&self) -> usize {
        self.offsets().last().unwrap_or(0)
    }

    /// How many blocks must be done with a slot before it is filled again.
    pub fn blocks(&self) -> usize {
        self.contents.iter().map(|&(.., parts)| parts).max().unwrap_or(1)
    }
}

#[derive(Default)]
pub(crate) struct Channels<'a> {
    pub deliveries: Vec<Delivery<'a>>,
    pub rings: Vec<Ring>,
    /// For the result of each delivered load: its delivery, and its place in that.
    pub places: FxHashMap<Value, (usize, usize)>,
    /// The stores that go by TMA, by their tensors.
    pub stores: FxHashMap<ParamId, Transfer>,
    pub persistent: bool,
    /// Whether threads read any delivery, and not `wgmma` alone.
    pub read_by_threads: bool,
}

/// Where a region stands.
#[derive(Clone, Copy)]
struct Context {
    reach: Reach,
    in_loop: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn plan_channels(&mut self) {
        let (kernel, settings) = (self.kernel, self.settings);
        if !settings.allows(Feature::Wgmma) && !settings.allows(Feature::Tma) {
            return;
        }
        let (mut exits, mut widest, mut feeds) = (false, Reach::Launch, Vec::new());
        let (mut is_even, mut counters) = (true, Vec::new());
        let multiplied = only_multiplied(kernel);
        kernel.walk(Kernel::BODY, &mut |op| match op.kind {
            OpKind::Exit => exits = true,
            OpKind::For | OpKind::Loop | OpKind::If if self.holds_product(op) => {
                widest = widest.max(control_reach(kernel, op, &self.reaches));
                is_even &= is_alike_in_full_blocks(kernel, op, &self.reaches, &counters);
                counters.extend((op.kind == OpKind::For).then(|| kernel[op.regions[0]].params[0]));
            }
            OpKind::Mma(_) => feeds.extend(
                (0..2).filter_map(|index| Some((op, index, self.trace_feed(op.operands[index])?))),
            ),
            _ => {}
        });
        feeds.retain(|(.., feed)| multiplied[feed.load.result()]);
        let (in_place, by_threads): (Vec<&(_, _, Feed<'_>)>, Vec<_>) =
            feeds.iter().partition(|(op, index, feed)| {
                self.product(op).by_warpgroups && feed.suits_warpgroups(*index)
            });
        self.residents = in_place.iter().map(|&&(.., feed)| feed.load.result()).collect();
        // A producer cannot be stopped, and a block has at most 1024 threads. Beside eight warps it
        // takes registers that they need, unless it can hand them back.
        let crowds = settings.warps > 16 || settings.warps >= 8 && settings.target != Target::Sm90a;
        if !settings.allows(Feature::Tma) || exits || crowds {
            return;
        }

        // With eight warps or more, registers leave room for just one block on a multiprocessor.
        let is_alone =
            settings.warps >= 8 && kernel.facts.blocks.max() <= GpuCode::MAX_BLOCKS.into();
        let in_step = widest <= Reach::Column
            && kernel.facts.grid[0].is_multiple_of(2)
            && settings.group.is_multiple_of(2);
        let pairs = settings.allows(Feature::Multicast) && is_alone && in_step;
        let uses: Vec<_> =
            feeds.iter().map(|(op, _, feed)| (op.result(), feed.load.result())).collect();
        self.find_deliveries(
            Kernel::BODY,
            Context { reach: Reach::Launch, in_loop: false },
            &uses,
            pairs,
            &mut 0,
        );
        self.residents.extend(self.channels.places.keys());
        self.channels.read_by_threads = by_threads
            .iter()
            .any(|(.., feed)| self.channels.places.contains_key(&feed.load.result()));
        if !self.channels.rings.is_empty() {
            // Blocks of unequal length are better left to the hardware to share out.
            self.channels.persistent = settings.allows(Feature::Persistent) && is_alone && is_even;
            self.find_stores();
            self.find_followers();
        }
    }

    fn holds(&self, op: &Op, wanted: impl Fn(&Op) -> bool) -> bool {
        let mut found = false;
        op.regions
            .iter()
            .for_each(|&region| self.kernel.walk(region, &mut |inner| found |= wanted(inner)));
        found
    }

    fn holds_product(&self, op: &Op) -> bool {
        self.holds(op, |inner| matches!(inner.kind, OpKind::Mma(_)))
    }

    /// Whether the loop `op` leaves all its products to loops inside it.
    pub fn holds_loops_of_products(&self, op: &Op) -> bool {
        self.holds_product(op)
            && !self.kernel.ops(op.regions[0]).any(|inner| matches!(inner.kind, OpKind::Mma(_)))
    }

    pub fn holds_delivery(&self, op: &Op) -> bool {
        self.holds(op, |inner| {
            inner.results.iter().any(|result| self.channels.places.contains_key(result))
        })
    }

    /// `uses` pairs the result of each product with that of a load that it could read in place.
    fn find_deliveries(
        &mut self,
        region: RegionId,
        context: Context,
        uses: &[(Value, Value)],
        pairs: bool,
        time: &mut usize,
    ) {
        let kernel = self.kernel;
        // For each load: when it is defined, the ops that use it first and last, and when that ends.
        let mut found: Vec<(&Op, Transfer, Range<usize>, Vec<OpId>)> = Vec::new();
        for &id in &kernel[region].ops {
            let (op, start) = (&kernel[id], *time);
            *time += 1;
            if matches!(op.kind, OpKind::Load(..))
                && uses.iter().any(|&(_, load)| load == op.result())
            {
                let reach = op
                    .operands
                    .iter()
                    .map(|&operand| self.reaches[operand])
                    .fold(context.reach, Reach::max);
                let shared =
                    (pairs && reach <= Reach::Column).then(|| self.transfer(op, 2)).flatten();
                let transfer =
                    shared.or_else(|| self.transfer(op, 1)).filter(|_| reach <= Reach::Thread);
                found.extend(transfer.map(|transfer| (op, transfer, start..start, Vec::new())));
            }
            let mut products = Vec::from_iter(op.results.first().copied());
            if self.holds_product(op) {
                let inner = Context {
                    reach: context.reach.max(control_reach(kernel, op, &self.reaches)),
                    in_loop: context.in_loop || op.kind != OpKind::If,
                };
                for &region in &op.regions {
                    self.find_deliveries(region, inner, uses, pairs, time);
                    kernel.walk(region, &mut |op| products.extend(op.results.first()));
                }
            }
            for (load, _, held, users) in &mut found {
                if uses
                    .iter()
                    .any(|(product, used)| *used == load.result() && products.contains(product))
                {
                    held.end = *time;
                    users.push(id);
                }
            }
        }
        while let Some((.., held, users)) = found.first() {
            let (held, first_use, last_use) = (held.clone(), users[0], users[users.len() - 1]);
            let together = found.extract_if(.., |(.., users)| {
                users[0] == first_use && users.last() == Some(&last_use)
            });
            let loads: Vec<_> = together.map(|(load, transfer, ..)| (load, transfer)).collect();
            self.channels.add(
                Delivery { loads, first_use, last_use, ring: 0 },
                held,
                context.in_loop,
            );
        }
    }

    /// TMA finishes a store in its own time, so nothing else may touch the tensor.
    fn find_stores(&mut self) {
        let kernel = self.kernel;
        let mut accesses = vec![0; kernel.params().len()];
        kernel.walk(Kernel::BODY, &mut |op| match op.kind.effect() {
            Effect::Reads(tensor) | Effect::Writes(tensor) => accesses[tensor.index()] += 1,
            Effect::Synchronises(_) => accesses.iter_mut().for_each(|count| *count += 2),
            _ => {}
        });
        for op in kernel.ops(Kernel::BODY).filter(|_| self.settings.allows(Feature::TmaStore)) {
            let (OpKind::Store(tensor), Some(&tile)) = (op.kind, op.operands.last()) else {
                continue;
            };
            let suits = |Transfer { matrix, .. }: &Transfer| {
                // How TMA clips within 16 bytes is not documented.
                let extent = self.facts[tile_ir::Window::of(&op.operands).extents[matrix.along]];
                extent.is_multiple_of((VECTOR_BYTES / matrix.panels.element_bytes) as u64)
                    && matrix.panels.bytes() <= STORE_BYTES
            };
            let transfer = (self.is_from_product(tile) && accesses[tensor.index()] == 1)
                .then(|| self.transfer(op, 1))
                .flatten()
                .filter(suits);
            self.channels.stores.extend(transfer.map(|transfer| (tensor, transfer)));
        }
    }

    /// The bytes of shared memory that TMA takes for each stage, and besides.
    pub fn tma_bytes(&self) -> (usize, usize) {
        let slots = |streams| {
            self.channels
                .rings
                .iter()
                .filter(|ring| ring.streams == streams)
                .map(Ring::slot_bytes)
                .sum::<usize>()
        };
        let stores: usize =
            self.channels.stores.values().map(|store| store.matrix.panels.bytes()).sum();
        (
            slots(true),
            slots(false)
                + stores
                + if self.channels.rings.is_empty() { 0 } else { Panels::ALIGNMENT },
        )
    }
}

impl<'a> Channels<'a> {
    fn add(&mut self, delivery: Delivery<'a>, held: Range<usize>, streams: bool) {
        let content = |(_, transfer): &(_, Transfer)| {
            (transfer.map.tensor, transfer.matrix.panels.bytes(), transfer.parts)
        };
        let contents: Vec<_> = delivery.loads.iter().map(content).collect();
        let is_free = |ring: &Ring| {
            ring.contents == contents
                && ring.busy.iter().all(|busy| busy.end <= held.start || held.end <= busy.start)
        };
        let ring = self.rings.iter().position(is_free).unwrap_or_else(|| {
            self.rings.push(Ring { contents, busy: Vec::new(), streams, follows: None });
            self.rings.len() - 1
        });
        self.rings[ring].busy.push(held);
        self.rings[ring].streams |= streams;
        self.places.extend(
            delivery
                .loads
                .iter()
                .enumerate()
                .map(|(place, (load, _))| (load.result(), (self.deliveries.len(), place))),
        );
        self.deliveries.push(Delivery { ring, ..delivery });
    }

    /// The blocks in a cluster that shares operands.
    pub fn cluster(&self) -> usize {
        self.rings.iter().map(Ring::blocks).max().unwrap_or(1)
    }
}
