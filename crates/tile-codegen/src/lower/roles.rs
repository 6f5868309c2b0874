//! The outline of a block: who produces, who computes, and how many logical blocks they run.
//!
//! ```text
//! one thread sets up the rings' mbarriers; everyone waits for it
//! producer, one thread:  for each logical block { the kernel's scalar skeleton, with its fetches }
//! the others:            for each logical block { the kernel }
//! ```

use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype, Kernel};

use super::{Lowered, Lowering, grid};
use crate::layout::{LANE_BITS, WARPGROUP_BITS};
use crate::thread::{Builder, Hopper, Kind, Outline, Reg, Scope};
use crate::{Feature, GpuCode, Target};

/// The registers of a multiprocessor.
const REGISTER_FILE: usize = 1 << 16;

/// The registers that each thread of a producer's warpgroup keeps.
const PRODUCER_REGISTERS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Producer,
    Consumer,
}

impl Lowering<'_> {
    pub(super) fn whole_block(&mut self) -> Lowered<Outline> {
        let (settings, channels) = (self.plan.settings, &self.plan.channels);
        let consumers = settings.block_threads();
        let barrier = if settings.spread > 1 { Scope::Cluster } else { Scope::Block };
        let mut outline = Outline {
            threads: consumers,
            registers: None,
            cluster: [channels.cluster(), settings.spread],
            barrier,
        };
        if settings.spread > 1 {
            self.used = self.used.with(Feature::Spread);
        }
        if settings.target == Target::Sm90a || !channels.rings.is_empty() {
            self.warp = Some(self.b.emit(Kind::Hopper(Hopper::WarpId), &[], Dtype::U32, 1)[0]);
        }
        if channels.rings.is_empty() {
            return self.consume().map(|()| outline);
        }

        // Registers are traded by whole warpgroups, and only where the consumers would lack them.
        let trades = settings.target == Target::Sm90a && settings.warps >= 8;
        outline.threads += 1 << if trades { WARPGROUP_BITS } else { LANE_BITS };
        outline.registers = trades.then_some(REGISTER_FILE / outline.threads / 8 * 8);
        outline.barrier = Scope::First(consumers);
        let everyone =
            Kind::Barrier(if channels.cluster() > 1 { Scope::Cluster } else { Scope::Block });
        self.open_rings();
        self.b.act(everyone, &[]);

        let set_registers = |b: &mut Builder, count, raises| {
            b.act(Kind::Hopper(Hopper::SetRegisters { count, raises }), &[])
        };
        let (warp, producer_warp) = (self.warp(), settings.warps as u32);
        let is_consumer = self.b.is(warp, CompareOp::Lt, producer_warp);
        self.b.open_arm();
        if let Some(each) = outline.registers {
            set_registers(
                &mut self.b,
                (each * outline.threads - (PRODUCER_REGISTERS << WARPGROUP_BITS)) / consumers / 8
                    * 8,
                true,
            );
        }
        self.consume()?;
        let consuming = self.b.close(&[]);

        self.b.open_arm();
        if trades {
            set_registers(&mut self.b, PRODUCER_REGISTERS, false);
        }
        self.role = Role::Producer;
        self.in_one_thread(producer_warp, |this| {
            this.start_rings();
            this.each_logical_block()
        })?;
        let producing = self.b.close(&[]);
        self.b.branch(is_consumer, consuming, producing);
        // A block must outlast its partner's arrivals at its mbarriers.
        if channels.cluster() > 1 {
            self.b.act(Kind::Hopper(Hopper::SyncWarp), &[]);
            self.b.act(everyone, &[]);
        }
        Ok(outline)
    }

    fn consume(&mut self) -> Lowered {
        self.start_rings();
        self.start_turns();
        self.each_logical_block()?;
        self.finish_turns();
        if !self.plan.channels.stores.is_empty() {
            self.await_bulk_stores();
        }
        Ok(())
    }

    fn each_logical_block(&mut self) -> Lowered {
        let (b, launch) = (&mut self.b, &self.kernel.facts);
        let first = grid::first_number(b, launch);
        if !self.plan.channels.persistent {
            self.block_number = first;
            return self.region(Kernel::BODY);
        }
        self.used = self.used.with(Feature::Persistent);
        let [rows, columns, layers] = grid::extents(b, launch, Dtype::U32);
        let plane = b.binary(BinaryOp::Mul, rows, columns);
        let (blocks, always) = (b.binary(BinaryOp::Mul, plane, layers), b.truth(true));
        let stride =
            b.input(Kind::BlockCount, Dtype::U32, IntFacts::between(1, GpuCode::MAX_BLOCKS.into()));
        let number = b.open_loop_of_blocks(&[first])[0];
        b.assume(number, b.facts(first));
        self.block_number = number;
        self.region(Kernel::BODY)?;
        let next = self.b.add(number, stride);
        let again = self.b.compare(CompareOp::Lt, next, blocks);
        self.b.close_loop(always, &[first], again, &[next]);
        Ok(())
    }

    /// The warp's number, on a target that has warpgroups or a producer.
    pub(super) fn warp(&self) -> Reg {
        self.warp.expect("the block has asked for its warps' numbers")
    }

    /// Runs `work` in one thread of one warp: the same thread each time.
    pub(super) fn in_one_thread<T>(&mut self, warp: u32, work: impl FnOnce(&mut Self) -> T) -> T {
        let is_own = self.b.is(self.warp(), CompareOp::Eq, warp);
        self.only_if(is_own, |this| {
            let elected = this.b.emit(Kind::Hopper(Hopper::Elect), &[], Dtype::Bool, 1)[0];
            this.only_if(elected, work)
        })
    }

    pub(super) fn only_if<T>(&mut self, condition: Reg, work: impl FnOnce(&mut Self) -> T) -> T {
        self.b.open_arm();
        let result = work(self);
        let then = self.b.close(&[]);
        self.b.branch(condition, then, Default::default());
        result
    }
}
