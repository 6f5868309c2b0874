//! The rows that are filled before a warp starts: constants, parameters and special registers.

use super::{Launch, coordinates, in_block, volume};
use crate::number::little_endian;
use crate::program::{Input, Row, SHARED_BASE, WARP_SIZE};

/// Whether an input differs from one cluster to the next.
pub(super) fn varies(input: Input) -> bool {
    matches!(input, Input::BlockIndex(_) | Input::ClusterIndex(_))
}

pub(super) fn row(input: Input, launch: &Launch, cluster: [u32; 3], warp: usize) -> Row {
    let team = launch.team();
    let (rank, first_thread) = (team.rank(warp), warp % team.warps_per_block * WARP_SIZE);
    let thread = |lane| coordinates((first_thread + lane) as u64, launch.block);
    let uniform = match input {
        Input::ThreadIndex(axis) => return std::array::from_fn(|lane| thread(lane)[axis].into()),
        Input::Lane => return std::array::from_fn(|lane| lane as u64),
        Input::Constant(value) => value,
        Input::Param { offset, bytes } => little_endian(&launch.params[offset..offset + bytes]),
        Input::BlockSize(axis) => launch.block[axis].into(),
        Input::BlockIndex(axis) => launch.block_index(cluster, rank)[axis].into(),
        Input::GridSize(axis) => launch.grid[axis].into(),
        Input::SharedBytes => launch.shared_bytes.into(),
        Input::SharedBase => in_block(SHARED_BASE, rank),
        Input::ClusterIndex(axis) => cluster[axis].into(),
        Input::ClusterCount(axis) => launch.clusters()[axis].into(),
        Input::ClusterSize(axis) => launch.cluster[axis].into(),
        Input::IndexInCluster(axis) => coordinates(rank as u64, launch.cluster)[axis].into(),
        Input::Rank => rank as u64,
        Input::Ranks => volume(launch.cluster),
    };
    [uniform; WARP_SIZE]
}
