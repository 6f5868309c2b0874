//! `cp.async.bulk`, with or without a tensor map.

use super::{Decoded, Decoder};
use crate::Space;
use crate::arch::Version;
use crate::number::Type;
use crate::program::Op;
use crate::program::hopper::{Bulk, FarSide};
use crate::ptx::Operand;

const RANKS: &[&str] = &["1d", "2d", "3d", "4d", "5d"];
const SPACES: &[&str] = &["global", "shared::cta", "shared::cluster"];

impl Decoder<'_, '_> {
    pub(super) fn bulk(&mut self) -> Decoded<Op> {
        self.since(90, Version(8, 0))?;
        self.one_of(&["async"])?;
        if self.flag("commit_group") {
            return Ok(Op::CommitBulk);
        }
        if self.flag("wait_group") {
            return Ok(Op::WaitBulk {
                pending: self.pending_groups()?,
                reads_only: self.flag("read"),
            });
        }
        let rank = self.flag("tensor").then(|| self.one_of(RANKS)).transpose()?;
        let rank = rank.map(|name| usize::from(name.as_bytes()[0] - b'0'));
        let bulk = match (self.one_of(SPACES)?, self.one_of(SPACES)?) {
            ("global", "shared::cta") => self.bulk_store(rank)?,
            ("shared::cta", "global") => {
                self.since(90, Version(8, 6))?;
                self.bulk_load(rank, "shared::cta", "global")?
            }
            (to @ "shared::cluster", from @ "global") => self.bulk_load(rank, to, from)?,
            (to @ "shared::cluster", from @ "shared::cta") if rank.is_none() => {
                self.bulk_load(rank, to, from)?
            }
            _ => return Err("cannot copy between these spaces".into()),
        };
        if self.flag("L2::cache_hint") {
            self.value(Type::U64)?;
        }
        Ok(Op::Bulk(Box::new(bulk)))
    }

    fn bulk_load(&mut self, rank: Option<usize>, to: &str, from: &str) -> Decoded<Bulk> {
        self.one_of(&["mbarrier::complete_tx::bytes"])?;
        let shared = self.address_named(to)?;
        let far = match rank {
            Some(rank) => self.tensor(rank)?,
            None => {
                FarSide::Linear { start: self.address_named(from)?, bytes: self.value(Type::U32)? }
            }
        };
        let mbarrier = Some(self.address_named(to)?);
        let spreads = shared.cluster && from == "global" && self.flag("multicast::cluster");
        let multicast = spreads.then(|| self.value(Type::B16)).transpose()?;
        Ok(Bulk { shared, far, mbarrier, multicast })
    }

    fn bulk_store(&mut self, rank: Option<usize>) -> Decoded<Bulk> {
        self.one_of(&["bulk_group"])?;
        let (far, shared) = match rank {
            Some(rank) => (self.tensor(rank)?, self.address(Space::Shared)?),
            None => {
                let (start, shared) = (self.address(Space::Global)?, self.address(Space::Shared)?);
                (FarSide::Linear { start, bytes: self.value(Type::U32)? }, shared)
            }
        };
        Ok(Bulk { shared, far, mbarrier: None, multicast: None })
    }

    fn tensor(&mut self, rank: usize) -> Decoded<FarSide> {
        self.flag("tile");
        match self.operand()? {
            Operand::Tensor(map, corner) if corner.len() == rank => {
                let corner = corner.iter().map(|index| self.readable(index, Type::S32));
                let corner = corner.collect::<Decoded<_>>()?;
                Ok(FarSide::Tensor { map: self.address_in(map, Space::Global)?, corner })
            }
            _ => Err(format!("expected a tensor map and {rank} coordinates")),
        }
    }

    pub(super) fn prefetch_map(&mut self) -> Decoded<Op> {
        self.since(90, Version(8, 0))?;
        self.one_of(&["tensormap"])?;
        Ok(Op::PrefetchMap(self.address(Space::Global)?))
    }
}
