//! Random well-typed kernels, each with a launch whose result the language fixes to the last bit.
//!
//! [`exact`] keeps floats away from what devices may do differently, and [`params`] keeps blocks
//! from racing. Every choice comes from a [`Tape`], and the first of each is the simplest.

mod across_lanes;
mod control;
mod elementwise;
mod exact;
mod indices;
mod memory;
mod params;
mod products;
mod tape;
mod views;

use std::collections::HashMap;

use tile_ir::{BinaryOp, Builder, Dtype, OpKind, Scalar, Shape, Type, Value};
use tile_runtime::{Feature, Schedule};

use self::exact::Note;
use self::params::Argument;
pub use self::tape::Tape;
use crate::case::Case;

/// The kinds of kernel. Most are small, since those are as rich and far cheaper.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// Tiles of a few lanes, in many statements.
    Tiny,
    /// Tiles that several warps share.
    Medium,
    /// Mostly products, of shapes and tensors that suit tensor cores.
    Products,
    /// Tiles too large for one warp's registers, which are split or spread over a cluster.
    Long,
}

/// One of the three axes that a kernel's tiles mostly have, so that shapes and positions often meet.
#[derive(Clone, Copy)]
struct Axis {
    lanes: usize,
    /// The extent of a tensor along it.
    length: usize,
    /// Which tile along it the kernel is working on.
    index: Value,
}

/// What the statements of a region may use and do. It is put back when the region ends.
#[derive(Clone, Default)]
struct Scope {
    tiles: Vec<Value>,
    /// Scalars of type `u64`.
    indices: Vec<Value>,
    axes: Vec<Axis>,
    /// That of the innermost loop.
    counter: Option<Value>,
    /// In a map, the tiles from outside it.
    outer: Vec<Value>,
    /// In a map, its parameters.
    lanes: Vec<Value>,
    /// In a map, whether its lanes may exit. They may then not write, as their order is not fixed.
    may_exit: bool,
}

/// Ways to make a `T`, each with its share of the chances.
type Choices<G, T, const N: usize> = [(usize, fn(&mut G) -> T); N];

struct Generator<'a> {
    tape: &'a mut Tape,
    b: Builder,
    scale: Scale,
    grid: [usize; 3],
    /// The element types that the kernel mostly uses.
    dtypes: [Dtype; 2],
    guards_origins: bool,
    arguments: Vec<Argument>,
    notes: HashMap<Value, Note>,
    scope: Scope,
    /// How many more statements there may be.
    budget: usize,
}

pub fn case(tape: &mut Tape) -> Case {
    let scales = [(40, Scale::Tiny), (18, Scale::Medium), (5, Scale::Products), (1, Scale::Long)];
    let scale = tape.weighted(&scales);
    let (grid, schedule) = (grid(tape, scale), schedule(tape, scale));
    let mut generator = Generator {
        dtypes: [(); 2].map(|()| any_dtype(tape)),
        guards_origins: tape.one_in(2),
        tape,
        b: Builder::new("random"),
        scale,
        grid,
        arguments: Vec::new(),
        notes: HashMap::new(),
        scope: Scope::default(),
        budget: match scale {
            Scale::Tiny => 14,
            Scale::Medium => 7,
            Scale::Products | Scale::Long => 4,
        },
    };
    generator.choose_axes();
    if scale == Scale::Products {
        let product = generator.product_loop();
        generator.scope.tiles.push(product);
    }
    generator.statements(if scale == Scale::Products { 2 } else { 10 });
    if generator.scope.tiles.is_empty() {
        generator.statement();
    }
    generator.store_unused(0);
    let arguments = generator.arguments.into_iter().map(|argument| argument.spec).collect();
    Case { kernel: generator.b.finish(), grid, schedule, arguments }
}

fn grid(tape: &mut Tape, scale: Scale) -> [usize; 3] {
    match scale {
        Scale::Tiny => {
            [&[1, 1, 2, 3][..], &[1, 1, 1, 2], &[1, 1, 1, 1, 1, 2]].map(|it| tape.pick(it))
        }
        _ => tape.pick(&[
            [1, 1, 1],
            [1, 1, 1],
            [1, 1, 1],
            [2, 1, 1],
            [2, 1, 1],
            [1, 2, 1],
            [3, 1, 1],
            [2, 2, 1],
        ]),
    }
}

fn schedule(tape: &mut Tape, scale: Scale) -> Schedule {
    let warps: &[usize] = match scale {
        Scale::Tiny => &[0, 0, 0, 0, 1, 2, 2, 4],
        Scale::Medium => &[0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 4, 4, 8, 16, 32],
        Scale::Products => &[0, 0, 0, 4, 8, 8, 2],
        Scale::Long => &[1, 1, 1, 0],
    };
    let mut schedule = Schedule::default();
    [schedule.warps, schedule.stages, schedule.group] =
        [warps, &[0, 0, 0, 1, 2, 3, 5], &[0, 0, 1, 2, 3]]
            .map(|choices| Some(tape.pick(choices)).filter(|&choice| choice > 0));
    schedule.disabled = Feature::ALL.iter().copied().filter(|_| tape.one_in(12)).collect();
    schedule
}

fn any_dtype(tape: &mut Tape) -> Dtype {
    tape.pick(&[&[Dtype::I32, Dtype::F32, Dtype::F32, Dtype::F16], Dtype::ALL].concat())
}

impl Generator<'_> {
    fn choose_axes(&mut self) {
        for axis in 0..3 {
            let lanes = self.tape.pick(match (self.scale, axis) {
                (Scale::Tiny, _) => &[1, 2, 3, 4, 4, 5, 8, 8, 12, 16][..],
                (Scale::Medium, _) => &[1, 2, 4, 7, 8, 16, 16, 24, 32, 32, 33, 64, 100, 128, 256],
                (Scale::Products, 0) => &[16, 32, 48, 64, 64, 64, 64, 128, 128, 128],
                (Scale::Products, _) => &[8, 16, 16, 32, 32, 32, 32, 48, 64, 64],
                (Scale::Long, 0) => &[1, 2, 3],
                (Scale::Long, _) => &[2048, 4097, 5000, 8192],
            });
            let tiles = match self.scale {
                Scale::Long => 1,
                Scale::Products if axis < 2 => 1,
                _ => self.tape.pick(&[1, 2, 3, 4]),
            };
            let length = self.length(lanes, tiles.max(self.grid[axis]));
            let index = if self.grid[axis] > 1 {
                self.op(OpKind::BlockId(axis), &[])
            } else {
                self.index(0)
            };
            self.scope.axes.push(Axis { lanes, length, index });
        }
    }

    /// Statements, about `mean` of them less one.
    fn statements(&mut self, mean: usize) {
        loop {
            let start = self.tape.position;
            if self.budget == 0 || self.tape.below(mean) == 0 {
                return;
            }
            self.budget -= 1;
            self.statement();
            self.tape.statements.push(start..self.tape.position);
        }
    }

    fn statement(&mut self) {
        let nests = usize::from(
            self.b.open_regions().len()
                <= if self.scale == Scale::Tiny || self.in_map() { 3 } else { 1 },
        );
        let (in_map, small) = (self.in_map(), usize::from(self.scale != Scale::Long));
        let (whole, writes) = (usize::from(!in_map), usize::from(!self.scope.may_exit));
        // What is particular to a map is its lanes' own control flow and effects.
        let in_lane = if in_map { 4 } else { 1 };
        let kinds: Choices<Self, Option<Value>, _> = [
            (4, |it| Some(it.leaf())),
            (14, |it| Some(it.elementwise())),
            (3, |it| Some(it.padding())),
            (6, |it| Some(it.reduction())),
            (5, |it| Some(it.rearranged())),
            (3, |it| Some(it.slice())),
            (2, |it| Some(it.take())),
            (3, |it| Some(it.scan())),
            (2 * small, |it| Some(it.sort())),
            (whole, |it| Some(it.histogram())),
            (3 * small, |it| Some(it.product())),
            (2, |it| Some(it.gather())),
            (2 * whole, Self::store_recent),
            (3 * whole, Self::update),
            (2 * writes * in_lane, Self::tally),
            (4 * nests * in_lane, Self::branch),
            (5 * nests + nests * in_lane, |it| Some(it.repeat())),
            (2 * whole, |it| Some(it.unrolled())),
            (2 * nests * whole * small, |it| Some(it.product_loop())),
            (3 * nests * small, |it| Some(it.map())),
            (usize::from(!in_map || self.scope.may_exit) * in_lane, Self::exit),
        ];
        let tile = self.tape.weighted(&kinds)(self);
        self.scope.tiles.extend(tile);
    }

    fn in_map(&self) -> bool {
        !self.scope.outer.is_empty()
    }

    fn type_of(&self, value: Value) -> Type {
        self.b.kernel().type_of(value)
    }

    fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.op(OpKind::Binary(op), &[x, y])
    }

    fn number(&mut self, dtype: Dtype, value: i128) -> Value {
        self.op(OpKind::Constant(Scalar::from_int(dtype, value)), &[])
    }

    fn index(&mut self, value: usize) -> Value {
        self.number(Dtype::U64, value as i128)
    }

    fn cast(&mut self, tile: Value, dtype: Dtype) -> Value {
        if self.type_of(tile).dtype == dtype { tile } else { self.op(OpKind::Cast(dtype), &[tile]) }
    }

    fn reshape(&mut self, tile: Value, extents: &[usize]) -> Value {
        let shape = Shape::new(extents).unwrap();
        if self.type_of(tile).shape == shape {
            tile
        } else {
            self.op(OpKind::Reshape(shape), &[tile])
        }
    }

    fn broadcast(&mut self, tile: Value, shape: Shape) -> Value {
        if self.type_of(tile).shape == shape {
            tile
        } else {
            self.op(OpKind::Broadcast(shape), &[tile])
        }
    }

    /// An element type that `suits`, which is most often one of the kernel's own.
    fn dtype(&mut self, suits: impl Fn(Dtype) -> bool) -> Dtype {
        let wanted =
            if self.tape.one_in(5) { any_dtype(self.tape) } else { self.tape.pick(&self.dtypes) };
        let others = Vec::from_iter(Dtype::ALL.iter().copied().filter(|&dtype| suits(dtype)));
        if suits(wanted) { wanted } else { self.tape.pick(&others) }
    }

    /// The most elements that a new tile may have.
    fn room(&self) -> usize {
        match self.scale {
            _ if self.in_map() => 4,
            Scale::Tiny => 256,
            Scale::Medium => 2048,
            Scale::Products => 8192,
            Scale::Long => 3 * 8192,
        }
    }

    fn shape(&mut self) -> Shape {
        let rank = self.tape.pick(if self.in_map() {
            &[0, 0, 0, 1, 1, 2]
        } else {
            &[1, 2, 2, 2, 2, 3, 0]
        });
        let mut extents = Vec::new();
        for axis in self.tape.permutation(3).into_iter().take(rank) {
            let (lanes, room) =
                (self.scope.axes[axis].lanes, self.room() / extents.iter().product::<usize>());
            extents.push(if lanes <= room { lanes } else { room.min(2) });
        }
        Shape::new(&extents).unwrap()
    }

    /// Most often the latest tile.
    fn recent(&mut self) -> Value {
        let back = self.tape.pick(&[0, 0, 0, 0, 1, 1, 2, 3]);
        let tiles = &self.scope.tiles;
        tiles.iter().rev().nth(back).or(tiles.last()).copied().unwrap_or_else(|| self.leaf())
    }

    /// A recent tile that has an axis, and one of its axes.
    fn recent_with_axis(&mut self) -> (Value, usize) {
        let mut tile = self.recent();
        if self.type_of(tile).is_scalar() {
            let (dtype, lanes) =
                (self.type_of(tile).dtype, self.scope.axes[1].lanes.min(self.room()));
            let others = self.fresh(dtype, Shape::new(&[lanes]).unwrap());
            tile = self.binary(BinaryOp::Max, tile, others);
        }
        (tile, self.tape.below(self.type_of(tile).shape.rank()))
    }

    fn leaf(&mut self) -> Value {
        let (dtype, shape) = (self.dtype(|_| true), self.shape());
        self.fresh(dtype, shape)
    }

    /// A new tile of this type.
    fn fresh(&mut self, dtype: Dtype, shape: Shape) -> Value {
        let tile = match self.tape.below(12) {
            8 if !shape.is_empty() => self.ramp(shape),
            9 if !shape.is_empty() => self.table(dtype, shape[shape.rank() - 1]),
            10 => self.scalar_argument(dtype),
            11 if self.in_map() => self.outer_lane(),
            _ => self.load(dtype, shape),
        };
        let tile = self.cast(tile, dtype);
        self.broadcast(tile, shape)
    }

    /// A tile of `dtype` that broadcasts to `shape`.
    fn fitting(&mut self, dtype: Dtype, shape: Shape) -> Value {
        let fits = |&tile: &Value| self.type_of(tile).shape.broadcast(shape) == Some(shape);
        let known = Vec::from_iter(self.scope.tiles.iter().rev().copied().filter(fits).take(3));
        match self.tape.below(8) {
            0 => self.constant(dtype),
            1..5 if !known.is_empty() => {
                let tile = self.tape.pick(&known);
                self.cast(tile, dtype)
            }
            5 if !shape.is_empty() => {
                let axis = self.tape.below(shape.rank());
                self.fresh(dtype, shape.with_extent(axis, 1))
            }
            _ => self.fresh(dtype, shape),
        }
    }

    /// A tile of just this type.
    fn matching(&mut self, Type { dtype, shape }: Type) -> Value {
        let tile = self.fitting(dtype, shape);
        self.broadcast(tile, shape)
    }
}
