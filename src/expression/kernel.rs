//! The kernel of an expression: a block loads a tile of each tensor, computes, and stores one.
//!
//! The grid has one axis. A block's number is its tile's position among the kept axes, and above
//! that, which share of a reduction it has. Each tensor has only the axes that it moves along.

use tile_ir::{CompareOp, MAX_RANK, OpKind, ParamKind, Shape};
use tile_runtime::Argument;

use super::launch::Form;
use super::node::TilesOf;
use super::reduction::Reducer;
use super::shapes::{AxisSet, outwards};
use crate::create::indices_along;
use crate::memory::{Layout, declare, scalar_fields};
use crate::parts::{assemble, parts};
use crate::trace::{self, Handle};
use crate::{Element, Tile, Tiles, Traced, block_id, scalar, select, tile_fn};

/// A tile's position along each axis.
type Index = [Tile<usize>; MAX_RANK];

enum Parameter {
    Scalar(Vec<Handle>),
    Tensor(Layout),
}

/// One block of the kernel that is being traced.
pub(super) struct Block<'a> {
    form: &'a Form,
    parameters: Vec<Parameter>,
    /// Zero along the reduced axes.
    index: Index,
    share: Tile<usize>,
}

/// What a block has loaded at one index.
pub(super) struct Loaded {
    pub leaves: Vec<Vec<Handle>>,
    /// Each lane's position along the last reduced axis.
    pub position: Tile<usize>,
}

impl<'a> Block<'a> {
    pub fn new(form: &'a Form, arguments: &[Argument<'_>]) -> Block<'a> {
        let parameters = arguments.iter().enumerate().map(parameter).collect();
        let zero = scalar(0_usize);
        let mut block = Block { form, parameters, index: [zero; MAX_RANK], share: zero };
        (block.index, block.share) = block.locate(block_id(0), !form.tiling.reduced);
        block
    }

    /// The block's index with tile `number` along `axes`, and how often that has run through them all.
    fn locate(&self, mut number: Tile<usize>, axes: AxisSet) -> (Index, Tile<usize>) {
        let (mut index, axes) = (self.index, axes & self.form.tiling.cut);
        let has_shares = self.form.is_shared && axes & self.form.tiling.reduced == 0;
        for axis in outwards(axes) {
            if !has_shares && outwards(axes).last() == Some(axis) {
                index[axis] = number;
            } else {
                let (tiles, all) = (self.tiles(axis), number);
                number = all / tiles;
                index[axis] = all - number * tiles;
            }
        }
        (index, number)
    }

    fn tensors(&self) -> impl Iterator<Item = (&Layout, AxisSet)> {
        let parameters = self.parameters.iter().zip(&self.form.axes);
        parameters.filter_map(|(parameter, &axes)| match parameter {
            Parameter::Tensor(layout) => Some((layout, axes)),
            Parameter::Scalar(_) => None,
        })
    }

    /// The number of tiles along `axis`.
    fn tiles(&self, axis: usize) -> Tile<usize> {
        let extent = |(layout, axes): (&Layout, AxisSet)| {
            let mut own = outwards(axes).zip(layout.extents.iter().rev());
            own.find_map(|(own, &extent)| (own == axis).then_some(extent))
        };
        let extent = self.tensors().find_map(extent).expect("each axis is some tensor's");
        extent.div_ceil(self.form.tiling.extent(axis))
    }

    /// The shape of a tile, with extent 1 but along `axes`.
    fn shape(&self, axes: AxisSet) -> Shape {
        let tiling = &self.form.tiling;
        let extents: Vec<_> = (0..tiling.rank.into()).map(|axis| tiling.extent(axis)).collect();
        let whole = Shape::new(&extents).expect("a tiling is within the limits");
        whole.keeping(|axis| axes >> axis & 1 == 1)
    }

    /// Where the tile at `index` is in a tensor of `axes`, after an axis of `shares` if it has one.
    fn window(&self, index: &Index, axes: AxisSet, shares: bool) -> (Vec<Tile<usize>>, Shape) {
        let own = (0..MAX_RANK)
            .filter(|axis| axes >> axis & 1 == 1)
            .map(|axis| (index[axis], self.form.tiling.extent(axis)));
        let (index, extents): (_, Vec<_>) =
            shares.then_some((self.share, 1)).into_iter().chain(own).unzip();
        (index, Shape::new(&extents).expect("a tiling is within the limits"))
    }

    fn load(&self, index: &Index) -> Loaded {
        let leaf = |&source: &u32| match &self.parameters[source as usize] {
            Parameter::Scalar(fields) => fields.clone(),
            Parameter::Tensor(layout) => {
                let axes = self.form.axes[source as usize];
                let (index, shape) = self.window(index, axes, false);
                each(&layout.load(&index, shape), OpKind::Reshape(self.shape(axes)))
            }
        };
        let position = outwards(self.form.tiling.reduced).next().map_or(scalar(0), |axis| {
            let first = index[axis] * self.form.tiling.extent(axis);
            first + indices_along(self.shape(AxisSet::MAX), axis)
        });
        Loaded { leaves: self.form.sources.iter().map(leaf).collect(), position }
    }

    fn store(&self, value: &[Handle]) {
        let (output, axes) = self.tensors().next().expect("the output comes first");
        let (index, shape) = self.window(&self.index, axes, self.form.is_shared);
        let value = each(value, OpKind::Broadcast(self.shape(axes)));
        output.store(&index, shape, &each(&value, OpKind::Reshape(shape)));
    }

    /// Stores what `compute` makes of the block's tile.
    pub fn elementwise(&self, compute: &dyn Fn(Loaded) -> Vec<Handle>) {
        self.store(&compute(self.load(&self.index)));
    }

    /// Reduces the states that `start` makes of the block's tiles. It stores the result, or its
    /// share's state. The last two parameters are the elements of a result, and the tiles of a share.
    pub fn reduce<R: Reducer<T>, T: Element>(&self, start: &dyn Fn(Loaded) -> TilesOf<R::State>) {
        let [.., Parameter::Scalar(count), Parameter::Scalar(steps)] = &self.parameters[..] else {
            unreachable!("a reduction is launched with these")
        };
        let (count, steps): (Tile<usize>, Tile<usize>) =
            (assemble(count.clone()), assemble(steps.clone()));
        let (tiling, is_shared) = (&self.form.tiling, self.form.is_shared);
        let across = |state| outwards(tiling.reduced).fold(state, R::along);
        let state_at = |step| {
            let loaded = self.load(&self.locate(step, tiling.reduced).0);
            let everywhere = with_padding_of(&loaded.leaves);
            let state = start(loaded);
            select::<R::State>(everywhere, state, state)
        };
        let looped = outwards(tiling.reduced & tiling.cut);
        let total = looped.map(|axis| self.tiles(axis)).reduce(|a, b| a * b);
        let range = |total: Tile<usize>| match is_shared {
            true => (self.share * steps, total.min(self.share * steps + steps)),
            false => (scalar(0), total),
        };
        let state = match total.map(range) {
            None => across(state_at(scalar(0))),
            Some(range) if tiling.defers => across(fold(range, R::identity(), |state, step| {
                R::combine(state, state_at(step).fill(R::identity()))
            })),
            Some(range) => {
                fold(range, R::identity(), |state, step| R::combine(state, across(state_at(step))))
            }
        };
        self.store(&if is_shared { parts(state) } else { parts(R::finish(state, count)) });
    }
}

fn parameter((at, argument): (usize, &Argument<'_>)) -> Parameter {
    let name = if at == 0 { "output".into() } else { format!("operand_{at}") };
    match argument.kind() {
        ParamKind::Scalar => Parameter::Scalar(scalar_fields(&name, argument.element())),
        kind @ ParamKind::Tensor { rank, .. } => {
            Parameter::Tensor(Layout::of_parameter(&declare(&name, argument.element(), kind), rank))
        }
    }
}

fn each(fields: &[Handle], kind: OpKind) -> Vec<Handle> {
    fields.iter().map(|&field| trace::emit(kind, &[field])).collect()
}

/// `true`, with the shape and the padding of all `leaves`, which a `map` that ignores one would lose.
fn with_padding_of(leaves: &[Vec<Handle>]) -> Tile<bool> {
    leaves.iter().fold(scalar(true), |all, leaf| {
        let like_leaf = Tile::emit(OpKind::Compare(CompareOp::Eq), &[leaf[0], leaf[0]]);
        select::<bool>(true, all, like_leaf)
    })
}

#[tile_fn]
fn fold<S: Traced + Copy>(
    range: (usize, usize),
    first: S,
    next: impl Fn(S, Tile<usize>) -> S,
) -> S {
    let mut state = first;
    for step in range.0..range.1 {
        state = next(state, step);
    }
    state
}
