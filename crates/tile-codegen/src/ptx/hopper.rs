//! The PTX of Hopper's instructions.

use tile_ir::Dtype;

use super::names::{multiplied, value};
use super::{Printer, statement};
use crate::layout::WARPGROUP_BITS;
use crate::thread::{Hopper, Inst, WarpgroupProduct};

impl Printer<'_> {
    pub(super) fn hopper(&mut self, kind: Hopper, inst: &Inst) {
        let x = &inst.operands;
        match kind {
            Hopper::WarpId => {
                let warp = self.names.of(inst.results[0]);
                statement!(self, "mov.u32 {warp}, %tid.x");
                statement!(self, "shr.u32 {warp}, {warp}, 5");
                statement!(self, "shfl.sync.idx.b32 {warp}, {warp}, 0, 31, -1");
            }
            Hopper::Elect => {
                let (lane, elected) =
                    (self.names.temporary(Dtype::U32), self.names.of(inst.results[0]));
                statement!(self, "elect.sync {lane}|{elected}, -1");
            }
            Hopper::SyncWarp => statement!(self, "bar.warp.sync -1"),
            Hopper::SetRegisters { count, raises } => statement!(
                self,
                "setmaxnreg.{}.sync.aligned.u32 {count}",
                if raises { "inc" } else { "dec" }
            ),
            Hopper::ProxyFence => statement!(self, "fence.proxy.async.shared::cta"),
            Hopper::InitBarrier(count) => {
                let barrier = self.register(x[0]);
                statement!(self, "mbarrier.init.shared::cta.b64 [{barrier}], {count}");
            }
            Hopper::PublishBarriers => statement!(self, "fence.mbarrier_init.release.cluster"),
            Hopper::AwaitPhase => {
                let (barrier, parity, over, retry) = (
                    self.register(x[0]),
                    self.register(x[1]),
                    self.names.temporary(Dtype::Bool),
                    self.label(),
                );
                self.text += &format!("{retry}:\n");
                statement!(
                    self,
                    "mbarrier.try_wait.parity.shared::cta.b64 {over}, [{barrier}], {parity}"
                );
                statement!(self, "@!{over} bra {retry}");
            }
            Hopper::Arrive { remote } => {
                let (guard, barrier) = (self.guard(x[0]), self.register(x[1]));
                statement!(
                    self,
                    "{guard}mbarrier.arrive.shared::{}.b64 _, [{barrier}]",
                    if remote { "cluster" } else { "cta" }
                );
            }
            Hopper::ExpectBytes(bytes) => {
                let barrier = self.register(x[0]);
                statement!(
                    self,
                    "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{barrier}], {bytes}"
                );
            }
            Hopper::PrefetchMap => {
                let map = self.register(x[0]);
                statement!(self, "prefetch.tensormap [{map}]");
            }
            Hopper::LoadBox { blocks } => self.load_box(blocks, inst),
            Hopper::StoreBox => {
                let (map, from, at) =
                    (self.register(x[0]), self.register(x[1]), self.registers(&x[2..]));
                statement!(
                    self,
                    "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [{map}, {at:#}], [{from}]",
                    x.len() - 2
                );
            }
            Hopper::CommitStores => statement!(self, "cp.async.bulk.commit_group"),
            Hopper::AwaitStoreReads => statement!(self, "cp.async.bulk.wait_group.read 0"),
            Hopper::StoreMatrices { offset } => {
                let (address, words) = (self.register(x[0]), self.registers(&x[1..]));
                statement!(
                    self,
                    "stmatrix.sync.aligned.m8n8.x4.shared.b16 [{address}+{offset}], {words:#}"
                );
            }
            Hopper::ProductFence => statement!(self, "wgmma.fence.sync.aligned"),
            Hopper::Product(product) => self.warpgroup_product(product, inst),
            Hopper::CommitProducts => statement!(self, "wgmma.commit_group.sync.aligned"),
            Hopper::AwaitProducts(unfinished) => {
                statement!(self, "wgmma.wait_group.sync.aligned {unfinished}");
            }
            Hopper::TakeTurn | Hopper::PassTurn => {
                let barrier = self.names.of(x[0]);
                statement!(
                    self,
                    "bar.{} {barrier}, {}",
                    if kind == Hopper::TakeTurn { "sync" } else { "arrive" },
                    2 << WARPGROUP_BITS
                );
            }
        }
    }

    fn load_box(&mut self, blocks: usize, inst: &Inst) {
        let ([map, to, barrier], at) = (
            [0, 1, 2].map(|index| self.register(inst.operands[index])),
            self.registers(&inst.operands[3..]),
        );
        let (mut mode, mut mask) = ("", String::new());
        if blocks > 1 {
            let receivers = self.names.temporary(Dtype::U16);
            statement!(self, "mov.b16 {receivers}, {}", (1 << blocks) - 1);
            (mode, mask) = (".multicast::cluster", format!(", {receivers}"));
        }
        let rank = inst.operands.len() - 3;
        statement!(
            self,
            "cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes{mode} [{to}], [{map}, {at:#}], [{barrier}]{mask}"
        );
    }

    fn warpgroup_product(&mut self, product: WarpgroupProduct, inst: &Inst) {
        let WarpgroupProduct { dtype, columns, left_transposed, right_transposed, accumulates } =
            product;
        let (operands, sums) = inst.operands.split_at(inst.operands.len() - columns / 2);
        let (left, right) = operands.split_at(operands.len() - 1);
        let (sum, element, depth) =
            (value(self.dtype(sums[0])), multiplied(dtype), 32 / dtype.size());
        let [sums, left, right] = [sums, left, right].map(|regs| self.list(regs));
        // Whether to accumulate, the signs of float operands, then which 16-bit ones to transpose.
        let signs = dtype.is_float().then_some([true; 2]).into_iter().flatten();
        let transposes =
            left_transposed.into_iter().chain([right_transposed]).filter(|_| dtype.size() == 2);
        let flags: String = [accumulates]
            .into_iter()
            .chain(signs)
            .chain(transposes)
            .map(|flag| if flag { ", 1" } else { ", 0" })
            .collect();
        statement!(
            self,
            "wgmma.mma_async.sync.aligned.m64n{columns}k{depth}.{sum}.{element}.{element} {sums:#}, {left:#}, {right}{flags}"
        );
    }
}
