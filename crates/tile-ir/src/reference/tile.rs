//! Tiles as lists of scalars, with their padding as lists of `bool`.

use std::rc::Rc;

use smallvec::SmallVec;

use super::test::{Axis, Test, union};
use crate::{BinaryOp, Dtype, MAX_RANK, OpKind, Permutation, Precision, ReduceOp, Scalar, Shape};

#[derive(Clone)]
pub(super) struct Tile {
    pub shape: Shape,
    /// In row-major order.
    pub lanes: Rc<[Scalar]>,
    pub tests: Vec<Test>,
    /// The depth of the innermost loop whose iteration it depends on; 0 for none.
    pub varies: usize,
}

/// An index for each axis of a tile, and then zeros.
pub(super) type Position = [usize; MAX_RANK];

/// The position of each lane of `shape`, in row-major order.
pub(super) fn positions(shape: Shape) -> impl Iterator<Item = Position> {
    let mut next = [0; MAX_RANK];
    (0..shape.elements()).map(move |_| {
        let position = next;
        for axis in (0..shape.rank()).rev() {
            next[axis] += 1;
            if next[axis] < shape[axis] {
                break;
            }
            next[axis] = 0;
        }
        position
    })
}

/// The lane at `position`. An axis of extent 1 repeats.
pub(super) fn lane_at(shape: &[usize], position: &[usize]) -> usize {
    (shape.iter().zip(position)).fold(0, |lane, (extent, &at)| lane * extent + at.min(extent - 1))
}

/// For each axis, the run that it falls in when both shapes are cut wherever their products agree.
/// An axis of extent 1 is a run of its own, told from others at that place by a count. Leading
/// ones count down.
fn runs(shape: Shape, other: Shape) -> Vec<(usize, usize)> {
    let (mut product, mut start, mut units) = (1, 1, 0);
    let leading = shape.iter().take_while(|&&extent| extent == 1).count();
    let run = |&extent: &usize| {
        if extent == 1 {
            units += 1;
            return (product, if product == 1 { leading + 1 - units } else { units });
        }
        if (0..=other.rank()).any(|axes| other[..axes].iter().product::<usize>() == product) {
            start = product;
        }
        (product, units) = (product * extent, 0);
        (start, 0)
    };
    shape.iter().map(run).collect()
}

/// What `axes` become in `shape`, whose axis `new` comes from `old` if `follows(old, new)`.
fn followed(axes: &[Axis], shape: Shape, follows: impl Fn(usize, usize) -> bool) -> Vec<Axis> {
    let (own, of_maps) = axes.split_at(axes.partition_point(|&axis| axis < MAX_RANK));
    let moved = (0..shape.rank()).filter(|&new| own.iter().any(|&old| follows(old, new)));
    moved.chain(of_maps.iter().copied()).collect()
}

/// `sum` plus the product of each pair in turn, with every product and sum rounded.
fn dot<'a>(sum: Scalar, pairs: impl Iterator<Item = (&'a Scalar, &'a Scalar)>) -> Scalar {
    let single = |x: &Scalar| f32::from_bits(x.bits() as u32);
    let bits = match sum.dtype() {
        Dtype::F32 => {
            pairs.fold(single(&sum), |sum, (x, y)| sum + single(x) * single(y)).to_bits().into()
        }
        Dtype::F64 => {
            pairs.fold(sum.to_f64(), |sum, (x, y)| sum + x.to_f64() * y.to_f64()).to_bits()
        }
        _ => {
            pairs.fold(sum.bits(), |sum, (x, y)| sum.wrapping_add(x.bits().wrapping_mul(y.bits())))
        }
    };
    Scalar::from_bits(sum.dtype(), bits)
}

impl Tile {
    pub fn new(shape: Shape, lane: impl FnMut(usize) -> Scalar) -> Tile {
        Tile {
            shape,
            lanes: (0..shape.elements()).map(lane).collect(),
            tests: Vec::new(),
            varies: 0,
        }
    }

    pub fn is_data(&self, lane: usize) -> bool {
        self.tests.iter().all(|test| test.holds(lane))
    }

    /// This tile with `tests` as well as its own.
    pub fn carrying(mut self, tests: impl IntoIterator<Item = Test>) -> Tile {
        for test in tests {
            if !self.tests.contains(&test) {
                self.tests.push(test);
            }
        }
        self
    }

    /// The tile made of these lanes, whose axis `new` comes from `old` if `follows(old, new)`.
    fn gather(&self, shape: Shape, from: &[usize], follows: impl Fn(usize, usize) -> bool) -> Tile {
        let moved = |test: &Test| Test {
            passes: from.iter().map(|&lane| test.passes[lane]).collect(),
            axes: followed(&test.axes, shape, &follows),
            along: followed(&test.along, shape, &follows),
            ..test.clone()
        };
        let tile = Tile { varies: self.varies, ..Tile::new(shape, |lane| self.lanes[from[lane]]) };
        tile.carrying(self.tests.iter().map(moved))
    }

    pub fn broadcast(&self, shape: Shape) -> Tile {
        if shape == self.shape {
            return self.clone();
        }
        let added = shape.rank() - self.shape.rank();
        let from: Vec<_> = positions(shape).map(|at| lane_at(&self.shape, &at[added..])).collect();
        self.gather(shape, &from, |old, new| old + added == new)
    }

    pub fn reshape(&self, shape: Shape) -> Tile {
        let (before, after) = (runs(self.shape, shape), runs(shape, self.shape));
        let follows = |old: usize, new: usize| before[old] == after[new];
        let is_whole = |&axis: &Axis| {
            let alone = |runs: &[_]| runs.iter().filter(|&&run| run == before[axis]).count() == 1;
            axis >= MAX_RANK || alone(&before) && alone(&after)
        };
        let spread = |test: &Test| match test.along.iter().all(is_whole) {
            true => test.clone(),
            false => {
                let long = |axis: &Axis| self.shape.get(*axis).is_some_and(|&extent| extent > 1);
                let spanned = Vec::from_iter(test.axes.iter().copied().filter(long));
                let lanes = (0..self.lanes.len()).map(|lane| test.holds(lane));
                Test { along: union(&test.along, &spanned), ..test.derived(lanes) }
            }
        };
        let spread = Tile { tests: self.tests.iter().map(spread).collect(), ..self.clone() };
        spread.gather(shape, &Vec::from_iter(0..shape.elements()), follows)
    }

    pub fn permute(&self, order: Permutation) -> Tile {
        let shape = self.shape.permuted(order);
        let source = |at: Position| {
            let mut before = [0; MAX_RANK];
            order.iter().zip(at).for_each(|(old, index)| before[old] = index);
            lane_at(&self.shape, &before)
        };
        self.gather(shape, &Vec::from_iter(positions(shape).map(source)), |old, new| {
            order.source(new) == old
        })
    }

    /// The tiles broadcast to one shape, each with the tests of all.
    pub fn together(tiles: &[Tile]) -> Vec<Tile> {
        let shape = tiles.iter().try_fold(Shape::SCALAR, |shape, x| shape.broadcast(x.shape));
        let tiles: Vec<_> =
            tiles.iter().map(|x| x.broadcast(shape.expect("they broadcast"))).collect();
        let varies = tiles.iter().map(|x| x.varies).max().unwrap_or(0);
        let tests = || tiles.iter().flat_map(|x| x.tests.clone());
        tiles.iter().map(|x| Tile { varies, ..x.clone() }.carrying(tests())).collect()
    }

    pub fn elementwise(kind: OpKind, operands: &[Tile], shape: Shape) -> Tile {
        let operands: Vec<_> = operands.iter().map(|x| x.broadcast(shape)).collect();
        let mut lanes: SmallVec<[_; 3]> = operands.iter().map(|x| x.lanes[0]).collect();
        let result = Tile::new(shape, |lane| {
            lanes.iter_mut().zip(&operands).for_each(|(own, x)| *own = x.lanes[lane]);
            Scalar::evaluate(kind, &lanes).expect("every other op is elementwise")
        });
        result.carrying(operands.into_iter().flat_map(|x| x.tests))
    }

    /// A step of a variable of the loop at `depth`, which is operand number `acc`.
    pub fn accumulate(
        kind: OpKind,
        operands: &[Tile],
        acc: usize,
        shape: Shape,
        depth: usize,
    ) -> Tile {
        let is_skipped = |test: &Test| {
            if test.axes.is_empty() { test.varies >= depth } else { test.varies_in(depth) }
        };
        let terms = operands.iter().enumerate().filter(|&(at, _)| at != acc);
        let tests = terms.flat_map(|(_, x)| x.broadcast(shape).tests);
        let (mut skipped, kept): (Vec<_>, Vec<_>) = tests.partition(is_skipped);
        skipped.retain(|test| !kept.contains(&Test { guards: Vec::new(), ..test.clone() }));
        let (acc, next) =
            (operands[acc].broadcast(shape), Tile::elementwise(kind, operands, shape));
        let result = Tile::new(shape, |lane| match kind {
            _ if skipped.iter().all(|test| test.holds(lane)) => next.lanes[lane],
            // As in any sum, a -0 may become +0.
            OpKind::Binary(BinaryOp::Add) if acc.lanes[lane].dtype() != Dtype::E5M2 => {
                acc.lanes[lane].binary(BinaryOp::Add, Scalar::from_bits(acc.lanes[lane].dtype(), 0))
            }
            _ => acc.lanes[lane],
        });
        result.carrying(acc.tests).carrying(kept)
    }

    /// For each lane that is left when `axis` is contracted, the lanes that go into it.
    pub fn fibres(&self, axis: usize) -> Vec<Vec<usize>> {
        let step: usize = self.shape[axis + 1..].iter().product();
        let firsts = positions(self.shape.with_extent(axis, 1)).map(|at| lane_at(&self.shape, &at));
        firsts
            .map(|first| (0..self.shape[axis]).map(|index| first + index * step).collect())
            .collect()
    }

    /// The chosen tests with `axis` contracted, on a tile whose values mean nothing.
    fn projected(&self, axis: usize, chosen: impl Fn(&[usize]) -> bool) -> Tile {
        let fibres = self.fibres(axis);
        let project = |test: &Test| {
            let any = fibres.iter().map(|fibre| fibre.iter().any(|&lane| test.holds(lane)));
            let mut left = match test.along.contains(&axis) {
                true => test.derived(any),
                false => Test {
                    passes: fibres.iter().map(|fibre| test.passes[fibre[0]]).collect(),
                    ..test.clone()
                },
            };
            left.axes.retain(|&own| own != axis);
            left.along.retain(|&own| own != axis);
            left
        };
        let tests = self.tests.iter().filter(|test| chosen(&test.axes)).map(project);
        Tile::new(self.shape.with_extent(axis, 1), |_| self.lanes[0]).carrying(tests)
    }

    /// The tests that outlast a contraction of `axis`. Those of the same other axes that a slice
    /// has made to differ along this one count as one.
    pub fn lasting(&self, axis: usize) -> Tile {
        let is_partial = |test: &&Test| test.along.contains(&axis) && !test.axes.contains(&axis);
        let joined = |test: Test| {
            let parts = self.tests.iter().filter(is_partial).filter(|it| it.axes == test.axes);
            let all = parts.cloned().reduce(|a, b| a.and(&b));
            all.filter(|_| is_partial(&&test)).unwrap_or(test)
        };
        let joined =
            Tile { tests: self.tests.iter().cloned().map(joined).collect(), ..self.clone() };
        joined.projected(axis, |axes| axes.iter().any(|&own| own != axis))
    }

    pub fn reduce(&self, reduce: ReduceOp, axis: usize) -> Tile {
        let dtype = self.lanes[0].dtype();
        let wide = if dtype.is_narrow_float() { Dtype::F32 } else { dtype };
        let combine = |fibre: &Vec<usize>| {
            let counted = fibre.iter().filter(|&&lane| self.is_data(lane));
            let counted = counted.map(|&lane| self.lanes[lane].cast(wide));
            counted
                .fold(reduce.identity(wide), |sum, x| sum.binary(reduce.combiner(), x))
                .cast(dtype)
        };
        Tile { lanes: self.fibres(axis).iter().map(combine).collect(), ..self.lasting(axis) }
    }

    /// A lane counts as zero if it is padding, or if the other operand has none at its `k`.
    pub fn mma(precision: Precision, a: &Tile, b: &Tile, acc: &Tile) -> Tile {
        let (last, dtype) = (acc.shape.rank() - 1, acc.lanes[0].dtype());
        let (rows, depth, columns) = (a.shape[last - 1], a.shape[last], b.shape[last]);
        let a_has = a.projected(last - 1, |axes| axes.is_empty() || axes.contains(&last));
        let b_has = b.projected(last, |axes| axes.is_empty() || axes.contains(&(last - 1)));
        let factor = |x: &Tile, lane: usize, faced: bool| match precision {
            _ if !faced || !x.is_data(lane) => Scalar::from_bits(dtype, 0),
            Precision::Full => x.lanes[lane].cast(dtype),
            Precision::Tf32 => x.lanes[lane].to_tf32(),
        };
        let left = Tile::new(a.shape, |lane| {
            factor(a, lane, b_has.is_data(lane / (rows * depth) * depth + lane % depth))
        });
        let right = Tile::new(b.shape, |lane| factor(b, lane, a_has.is_data(lane / columns)));
        let result = Tile::new(acc.shape, |lane| {
            let row = &left.lanes[lane / columns * depth..][..depth];
            let column = &right.lanes[lane / (rows * columns) * depth * columns + lane % columns..];
            dot(acc.lanes[lane], row.iter().zip(column.iter().step_by(columns)))
        });
        let kept = [a.lasting(last), b.lasting(last - 1), acc.clone()];
        result.carrying(kept.into_iter().flat_map(|x| x.broadcast(acc.shape).tests))
    }
}
