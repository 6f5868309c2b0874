//! The instructions that came with Hopper: bulk copies, their barriers, clusters and `wgmma`.

use tile_ir::Dtype;

/// Operands are listed in brackets. None of these is moved or dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hopper {
    /// The warp's number in the block, in a form that the assembler knows to be the same in every lane.
    WarpId,
    /// True in one lane of the warp, always the same one.
    Elect,
    SyncWarp,
    /// Gives up registers, or waits for them, until each thread of the warpgroup has this many.
    SetRegisters {
        count: usize,
        raises: bool,
    },
    /// Orders this thread's earlier writes to shared memory before later reads by TMA or `wgmma`.
    ProxyFence,

    /// `[mbarrier]`: each of its phases will take this many arrivals.
    InitBarrier(usize),
    /// Shows new mbarriers to the rest of the cluster.
    PublishBarriers,
    /// `[mbarrier, parity]`: waits until the phase with that parity is over.
    AwaitPhase,
    /// `[predicate, mbarrier]`. A remote one's address is a [`Kind::InBlock`](super::Kind::InBlock).
    Arrive {
        remote: bool,
    },
    /// `[mbarrier]`: arrives, and keeps the phase open until these many bytes have come.
    ExpectBytes(usize),

    /// `[map]`
    PrefetchMap,
    /// `[map, shared address, mbarrier, coordinate..]`, into that place in this many blocks.
    LoadBox {
        blocks: usize,
    },
    /// `[map, shared address, coordinate..]`
    StoreBox,
    CommitStores,
    /// Waits until this thread's stores have read their shared memory.
    AwaitStoreReads,
    /// `[address, word..]`: the warp's `stmatrix` of four matrices.
    StoreMatrices {
        offset: i32,
    },

    /// Comes between writing registers and a product that reads them.
    ProductFence,
    /// `[a.., b, accumulator..]`: changes the accumulators in place, in its own time. B is a
    /// descriptor; A is one too, or four words.
    Product(WarpgroupProduct),
    CommitProducts,
    /// `[accumulator..]`: the same registers, once at most this many groups of products are unfinished.
    AwaitProducts(usize),
    /// `[barrier]`: waits for the other warpgroup to pass the turn.
    TakeTurn,
    /// `[barrier]`
    PassTurn,
}

/// A `wgmma` of 64 rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WarpgroupProduct {
    pub dtype: Dtype,
    pub columns: usize,
    /// Whether A's lines run along its rows' axis; `None` if it is in registers.
    pub left_transposed: Option<bool>,
    pub right_transposed: bool,
    /// Whether it adds to the accumulators, rather than sets them.
    pub accumulates: bool,
}
